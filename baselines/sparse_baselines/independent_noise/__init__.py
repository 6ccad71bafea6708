"""Features whose noise is independent, given their past: the assumption of Yao et al.'s LEAP and TDRL.

A flow maps each frame to features, and is trained by the likelihood of whole clips of frames. The prior over
steps grows in three stages: linear dynamics, a network's mean, and then noise that is independent. Trained
with the last from the start, the flow would stay bent.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from sparse_baselines._shared.arrays import Array, regress, unit_rows
from sparse_baselines._shared.neural.components import Components, collect_steps, components_of
from sparse_baselines._shared.neural.flow import Bends, grow_flow, jittered_sample, through
from sparse_baselines._shared.neural.training import descend, seeded, tensors
from sparse_baselines._shared.sources import independent_rotation
from sparse_baselines._shared.whitening import whiten_moments
from sparse_baselines.independent_noise.priors import Lags, Prior, StepCost, linear_cost
from sparse_envs import check_count
from sparse_harness import Model, Problem, Transitions, Unsupported

MAX_LAGS = 4
MAX_FRAMES = 10
MIN_CLIPS = 200
# Of all the clips together, which repeat each frame.
MAX_NUMBERS = 2**25
BATCH_CLIPS = 192
BATCH_STEPS = 512
N_FITTED_CLIPS = 20_000
PRIOR_RATE = 0.008
JOINT_RATE = 0.004
# Older frames are left out unless they add this much to each feature's log-likelihood.
MIN_LAG_GAIN = 0.02


def learn(problem: Problem, *, n_steps: int = 2500, n_layers: int = 5) -> Model:
    """A flow to features whose noise is independent, given up to four earlier frames.

    Where the task has a window, and more latents than a frame has directions, it reads the rest off the past.

    Args:
        n_steps: of the optimiser in the last stage. All other work is in proportion.
        n_layers: of the flow, from 0 to 16.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: for under 200 steps, observations that never change, or over 32 latents or 128 inputs.
    """
    check_count("n_steps", n_steps, 5)
    check_count("n_layers", n_layers, 0, 16)
    data = collect_steps(problem)
    components = components_of(data, problem.n_latents)
    size = components.n_latents
    clips = _clips(components, data)
    with seeded(problem.seed):
        lags = Lags(min(MAX_LAGS, clips.shape[1] - 1), size)
        cost = partial(lags.clip_cost, linear_cost)
        layers = grow_flow(
            clips, n_layers, n_steps, cost=cost, batch_size=BATCH_CLIPS, any_softness=True, size=size
        )
        flow = Flow(layers, size, clips)
        training = Training(clips, _needed_lags(flow, clips, lags))
        training.straighten(flow, 3 * n_steps // 5)
        flow, prior = training.best_axes(flow, n_steps // 2, problem.seed)
        training.fit_both(flow, prior, n_steps)
        problem.log(n_lags=training.lags.n_lags)
    decode = components.decoder(nn.Sequential(Leading(size), flow))
    window = min(problem.window, max(training.lags.n_lags, 2), clips.shape[1] - 1)
    n_hidden = (problem.n_latents or size) - size
    if n_hidden and window > 1:
        return _with_hidden_features(decode, data, window, n_hidden)
    return Model(decode)


class Leading(nn.Module):
    """Keeps the first `size` columns."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, rows: Tensor) -> Tensor:
        """Map `(n_rows, n_columns)` to `(n_rows, size)`."""
        return rows[:, : self.size]


class Flow(nn.Module):
    """Bending layers and then a square matrix, on the first `size` columns. Any others stay as they are."""

    def __init__(self, layers: list[Bends], size: int, clips: Tensor) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.axes = nn.Parameter(torch.eye(size))
        self.origin = nn.Parameter(torch.zeros(size))
        self.standardise(clips)

    def forward(self, rows: Tensor) -> Tensor:
        """Map `(..., n_columns)` to the same shape."""
        return self.with_stretch(rows)[0]

    def with_stretch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new rows, and the mean log-determinant of the Jacobian up to a constant."""
        rows, stretch = through(list(self.layers), rows)  # type: ignore[arg-type]
        flowed, others = rows.tensor_split([len(self.axes)], dim=-1)
        features = (flowed - self.origin) @ self.axes
        return torch.cat([features, others], dim=-1), stretch + torch.linalg.slogdet(self.axes)[1]

    @torch.no_grad()
    def standardise(self, clips: Tensor) -> None:
        """Give each feature a mean of 0 and a deviation of 1."""
        features = self(jittered_sample(clips, N_FITTED_CLIPS)).flatten(end_dim=1)[:, : len(self.axes)]
        self.origin.add_(features.mean(dim=0) @ self.axes.inverse())
        self.axes.div_(features.std(dim=0))


class Training:
    """The stages that follow the flow's growth, on `(n_clips, n_frames, n_columns)` clips."""

    def __init__(self, clips: Tensor, lags: Lags) -> None:
        self.clips = clips
        self.lags = lags

    def straighten(self, flow: Flow, n_steps: int) -> None:
        """Train the flow with a network for the dynamics, and noise of any correlation."""
        prior = Prior(*self._steps(flow))
        parameters = [*flow.layers.parameters(), *prior.mean.parameters()]
        descend(lambda _: self._loss(flow, prior.correlated_cost), parameters, n_steps, JOINT_RATE)
        flow.standardise(self.clips)

    def best_axes(self, flow: Flow, n_steps: int, seed: int) -> tuple[Flow, Prior]:
        """Return the likelier of two flows, with its prior: this one, and one turned by ICA of its noise.

        ICA fails on noise that is nearly Gaussian. The axes of the last bends may then be the latents'.
        """
        past, now = self._steps(flow)
        prior = Prior(past, now)
        self._fit_prior(prior.correlated_cost, prior.mean, past, now, n_steps)
        turned = deepcopy(flow)
        with torch.no_grad():
            noise = (now - prior.mean(past)).double().numpy()
            noise -= noise.mean(axis=0)
            to_white, missed = whiten_moments(noise)
            rows = np.vstack([independent_rotation(noise @ to_white.T, seed) @ to_white, missed])
            turned.axes.copy_(flow.axes @ tensors(unit_rows(rows).T)[0])
        candidates = []
        for candidate in (flow, turned):
            past, now = self._steps(candidate)
            prior = Prior(past, now)
            self._fit_prior(prior.independent_cost, prior, past, now, n_steps)
            with torch.no_grad():
                loss = float(self._loss(candidate, prior.independent_cost, N_FITTED_CLIPS))
            candidates.append((loss, candidate, prior))
        return min(candidates, key=lambda found: found[0])[1:]

    def fit_both(self, flow: Flow, prior: Prior, n_steps: int) -> None:
        """Train the flow and the prior together, with independent noise."""
        parameters = [*flow.parameters(), *prior.parameters()]
        descend(lambda _: self._loss(flow, prior.independent_cost), parameters, n_steps, JOINT_RATE)

    def _loss(self, flow: Flow, cost: StepCost, n_clips: int = BATCH_CLIPS) -> Tensor:
        clips, stretch = flow.with_stretch(jittered_sample(self.clips, n_clips))
        return self.lags.clip_cost(cost, clips) - stretch

    @torch.no_grad()
    def _steps(self, flow: Flow) -> tuple[Tensor, Tensor]:
        return self.lags.steps(flow(jittered_sample(self.clips, N_FITTED_CLIPS)))

    @staticmethod
    def _fit_prior(cost: StepCost, network: nn.Module, past: Tensor, now: Tensor, n_steps: int) -> None:
        def loss(progress: float) -> Tensor:
            rows = torch.randint(len(past), (BATCH_STEPS,))
            return cost(past[rows], now[rows])

        descend(loss, network.parameters(), n_steps, PRIOR_RATE)


def _clips(components: Components, data: Transitions) -> Tensor:
    """Return `(n_clips, n_frames, n_columns)`: each frame's leading components, and the inputs after it.

    A clip is as long as most steps' episodes allow.
    """
    if len(data) < MIN_CLIPS:
        raise Unsupported(f"This problem has {len(data)} steps, but this learner needs {MIN_CLIPS}.")
    size = components.n_latents
    chains = np.cumsum(~data.continues())
    n_frames = min(MAX_FRAMES, int(np.median(np.bincount(chains)[chains])) + 1)
    white = Transitions(
        components.before[:, :size], components.inputs, components.after[:, :size], episodes=chains
    )
    n_kept = MAX_NUMBERS // (n_frames * (size + components.inputs.shape[1]))
    frames, inputs = white[:n_kept].windows(n_frames)
    return tensors(np.concatenate([frames, np.pad(inputs, [(0, 0), (0, 1), (0, 0)])], axis=2))[0]


@torch.no_grad()
def _needed_lags(flow: Flow, clips: Tensor, most: Lags) -> Lags:
    """Return the fewest lags that predict the features about as well as the most do."""
    past, now = most.steps(flow(jittered_sample(clips, N_FITTED_CLIPS)))
    costs = [float(linear_cost(past[:, -n * clips.shape[2] :], now)) for n in range(1, most.n_lags + 1)]
    good_enough = costs[-1] + MIN_LAG_GAIN * most.size
    return most._replace(n_lags=next(n for n, cost in enumerate(costs, 1) if not cost > good_enough))


def _with_hidden_features(
    decode: Callable[[Array], Array], data: Transitions, window: int, n_hidden: int
) -> Model:
    """Return a model with more features: what the older frames and inputs add most to a linear prediction."""

    def parts(observations: Array, inputs: Array) -> tuple[Array, Array]:
        features = decode(np.concatenate(observations)).reshape(*observations.shape[:2], -1)
        older = np.concatenate([features[:, :-1], inputs], axis=2)
        return features[:, -1], older.reshape(len(older), -1)

    frames, inputs = data[: MAX_NUMBERS // (window * data.observations.shape[1])].windows(window + 1)
    newest, older = parts(frames[:, :-1], inputs[:, :-1])
    columns = np.hstack([older, newest, inputs[:, -1], np.ones((len(older), 1))])
    weights = regress(columns, decode(frames[:, -1]))[0][: older.shape[1]]
    axes = np.linalg.svd((older - older.mean(axis=0)) @ weights, full_matrices=False)[2]
    weights = weights @ axes[:n_hidden].T

    def decode_window(observations: Array, inputs: Array) -> Array:
        newest, older = parts(observations, inputs)
        return np.hstack([newest, older @ weights])

    return Model(decode_window, window=window)
