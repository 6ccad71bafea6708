"""The agent, which is REINFORCE with a linear softmax policy on the decoder's features, and its curiosity."""

import numpy as np
import torch

from sparse_baselines._shared.arrays import Array, BoolArray, IntArray
from sparse_baselines._shared.optimisers import Adam
from sparse_baselines._shared.steps import step_numbers
from sparse_harness import Transitions

_RIDGE = 1e-9


class Agent:
    """The paper's agent. Plain SGD trains the policy, and with it the decoder, in place.

    Attributes:
        decoder: `(n_features, n_obs)`, shared with the sparse model.
        head: `(n_actions, n_features + 1)`, the policy's weights and then its biases.
    """

    def __init__(
        self, decoder: Array, head: Array, *, learning_rate: float, discount: float, rng: np.random.Generator
    ) -> None:
        self.decoder = decoder
        self.head = head
        self.learning_rate = learning_rate
        self.discount = discount
        self._centre = np.zeros(decoder.shape[1])
        self._rng = rng

    def act(self, observations: Array, masks: BoolArray) -> IntArray:
        """Sample `(n_copies,)` legal actions. The largest logit under Gumbel noise is a softmax draw.

        Args:
            observations: `(n_copies, n_obs)`.
            masks: `(n_copies, n_actions)`, true for the legal actions.
        """
        noisy = self._logits(observations) + self._rng.gumbel(size=masks.shape)
        return np.where(masks, noisy, -np.inf).argmax(axis=1)

    def act_greedily(self, observations: Array, masks: BoolArray) -> IntArray:
        """Return the likeliest legal actions. The shapes are those of `act`."""
        return np.where(masks, self._logits(observations), -np.inf).argmax(axis=1)

    def update(self, batch: Transitions, rewards: Array) -> float:
        """Take one policy-gradient step on episodes just played, and return REINFORCE's loss.

        Args:
            rewards: `(n_steps,)`, used in place of the batch's own.
        """
        decoder, head = (torch.from_numpy(array).requires_grad_() for array in (self.decoder, self.head))
        returns = self._advantages(returns_to_go(rewards, batch.episodes, self.discount), batch)
        returns = (returns - returns.mean()) / (returns.std() + 1e-8)
        with torch.enable_grad():
            features = torch.from_numpy(batch.observations - self._centre) @ decoder.T
            logits = torch.addmm(head[:, -1], features, head[:, :-1].T)
            legal = logits.masked_fill(torch.from_numpy(~batch.action_masks), torch.finfo(logits.dtype).min)
            surprisals = torch.nn.functional.cross_entropy(
                legal, torch.from_numpy(batch.actions), reduction="none"
            )
            loss = surprisals @ torch.from_numpy(returns) / count_episodes(batch)
        self._descend(*(gradient.numpy() for gradient in torch.autograd.grad(loss, [decoder, head])))
        return loss.item()

    def follow(self, decoder: Array, data: Transitions) -> None:
        """Act from now on through the decoder that the sparse model fitted to `data`."""
        self.decoder = decoder

    def _logits(self, observations: Array) -> Array:
        return (observations - self._centre) @ self.decoder.T @ self.head[:, :-1].T + self.head[:, -1]

    def _advantages(self, returns: Array, batch: Transitions) -> Array:
        return returns

    def _descend(self, decoder_gradient: Array, head_gradient: Array) -> None:
        self.decoder -= self.learning_rate * decoder_gradient
        self.head -= self.learning_rate * head_gradient


class RepairedAgent(Agent):
    """The repaired agent: it has a baseline and Adam, and leaves the decoder to the sparse model."""

    _adam: Adam | None = None

    def follow(self, decoder: Array, data: Transitions) -> None:
        """Rewrite the policy for the new features, since a restart may have reordered or remixed them."""
        if decoder is self.decoder:
            return
        centre = data.observations.mean(axis=0)
        weights = self.head[:, :-1] @ self.decoder @ np.linalg.pinv(decoder)
        self.head = np.column_stack([weights, self._logits(centre)])
        self.decoder = decoder
        self._centre = centre
        self._adam = None

    def _advantages(self, returns: Array, batch: Transitions) -> Array:
        """Compare each return with the others from the same time step, or with all if there are none."""
        times = step_numbers(batch.episodes)
        counts = np.bincount(times)[times]
        sums = np.bincount(times, returns)[times]
        return returns - np.where(counts > 1, (sums - returns) / np.maximum(counts - 1, 1), returns.mean())

    def _descend(self, decoder_gradient: Array, head_gradient: Array) -> None:
        self._adam = self._adam or Adam(self.head.shape)
        self.head -= self._adam.step(head_gradient, self.learning_rate)


def returns_to_go(rewards: Array, episodes: IntArray, discount: float) -> Array:
    """Return, for each step, the discounted sum of its episode's rewards from there on.

    >>> returns_to_go(np.array([1.0, 2.0, 4.0]), np.array([7, 7, 8]), 0.5)
    array([2., 2., 4.])
    """
    times = step_numbers(episodes)
    columns = np.cumsum(times == 0) - 1
    table = np.zeros((times.max() + 1, columns[-1] + 1))
    table[times, columns] = rewards
    for time in range(len(table) - 2, -1, -1):
        table[time] += discount * table[time + 1]
    return table[times, columns]


def count_episodes(batch: Transitions) -> int:
    """Return how many episodes have steps in `batch`."""
    return 1 + int(np.count_nonzero(np.diff(batch.episodes)))


def prediction_error(predictions: Array, next_observations: Array) -> Array:
    """Return the paper's reward for each of `(n_steps, n_obs)` rows: `|o' - prediction| / |o'|`, or 0 at 0.

    >>> prediction_error(np.array([[3.0, 3.0]]), np.array([[3.0, 4.0]]))
    array([0.2])
    """
    errors, sizes = np.linalg.norm([next_observations - predictions, next_observations], axis=2)
    return np.divide(errors, sizes, out=np.zeros(len(sizes)), where=sizes > 0)


class ExpectedError:
    """The standard error of the estimated effect of a step's input, in units of the noise, kept below 1.

    The error actually made is 0 once a noiseless step has been seen, and in a noisy world it is mostly noise.
    This one is `sqrt(v / (1 + v))`, where `v` is the variance of `W_a u` under least squares. It is 1 for an
    action never taken and about `1 / sqrt(1 + k)` for one taken `k` times, and stays high while the state
    predicts the action.
    """

    def __init__(self, n_obs: int, n_inputs: int) -> None:
        self._n_obs = n_obs
        self._gram = np.zeros((n_obs + n_inputs, n_obs + n_inputs))

    def __call__(self, batch: Transitions) -> Array:
        """Return the reward of each step against all earlier batches, and remember this one."""
        x = np.hstack([batch.observations, batch.inputs])
        n = self._n_obs
        before = self._gram
        self._gram = self._gram + x.T @ x
        scale = np.sqrt(np.where(self._gram.diagonal() > 0, self._gram.diagonal(), 1.0))
        inverse = np.linalg.inv(before / np.outer(scale, scale) + _RIDGE * np.eye(len(scale)))
        inputs = batch.inputs / scale[n:]
        variance = abs((inputs @ inverse[n:, n:] * inputs).sum(axis=1))
        return np.sqrt(variance / (1 + variance))
