"""A linear variant of Lachapelle et al. (2022), "Disentanglement via Mechanism Sparsity Regularization".

Each latent has a Gaussian transition whose mean reads the last latents and the input through binary masks,
and every open mask is charged for. That mean is linear here, where the paper has a network. As in the paper's
proof, the likelihood alone fixes the latents up to a linear map, and the masks choose that map.
docs/baselines.md lists the departures.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.neural.encoders import Networks, Transition, learn_trunk, train_autoencoder
from sparse_baselines._shared.neural.training import converge, descend, seeded, tensors
from sparse_baselines._shared.steps import Steps
from sparse_envs import check_count, check_number
from sparse_harness import Model, Problem

_LEARNING_RATE = 0.1
_FIRST_VARIANCE = 0.5
_LAST_VARIANCE = 0.01
_EXACT_VARIANCE = 0.001
# For each mask of a row, since a row gains that many by copying a sparser one.
_FIRST_BARRIER = 1.5
_LAST_BARRIER = 0.15
# Later rounds start this far into the annealing, with this part of the best layer's rows remixed.
_REHEAT = 0.3
_REMIXED = 0.4
# How much a row may repeat the others, as the length of its column in the layer's inverse.
_MAX_OVERLAP = 7.0


def learn(
    problem: Problem,
    *,
    sparsity: float = 0.03,
    independence: float = 0.0,
    encoder: str = "auto",
    n_mlp_steps: int = 2000,
    n_steps: int = 150,
    n_rounds: int = 4,
    n_restarts: int = 12,
    n_components: int | None = None,
) -> Model:
    """A linear variant of Lachapelle et al. 2022: latent dynamics with learned sparse masks.

    Args:
        sparsity: the charge for an open mask, in nats a step.
        independence: the weight on the paper's assumption that the latents' noises are independent. At 1
            the likelihood is the paper's, and at 0 correlated noise costs nothing.
        encoder: `"linear"`, `"mlp"`, or `"auto"`: convolutional for images, and else chosen from the data.
        n_mlp_steps: the length of the autoencoder's training, where there is one.
        n_steps, n_rounds, n_restarts: the masks are trained in rounds of steps, on many starts at once.
        n_components: how many principal components the encoder reads, up to 256. It starts from their best
            predicted mixtures, and images get no convolutions. By default it reads one for each feature.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_number("sparsity", sparsity, 1e-6)
    check_number("independence", independence, 0, 1)
    lengths = {"n_steps": n_steps, "n_rounds": n_rounds, "n_restarts": n_restarts}
    for name, length in {**lengths, "n_mlp_steps": n_mlp_steps}.items():
        check_count(name, length, 1)

    def train(networks: Networks) -> nn.Module:
        return train_autoencoder(networks, _OpenPrior(networks.white), n_mlp_steps)

    with seeded(problem.seed):
        trunk = learn_trunk(problem, encoder, train, n_components)
        return trunk.model(
            sparsest_head(trunk.steps, sparsity=sparsity, independence=independence, **lengths)
        )


class _OpenPrior(nn.Module):
    """The factorised Gaussian transition, with every mask open."""

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        self.mean = Transition(steps)
        self.log_deviation = nn.Parameter(tensors(0.5 * np.log(self.mean.residuals.var(axis=0) + 0.02))[0])

    def forward(self, before: Tensor, inputs: Tensor, after: Tensor) -> Tensor:
        errors = (after - self.mean(before, inputs)).square().mean(dim=0)
        return (0.5 * errors * (-2 * self.log_deviation).exp() + self.log_deviation).sum()


class MaskedLikelihood:
    """The penalised negative log-likelihood of a last layer, from the data's second moments alone.

    The transition's weights are those of least squares, carried into the layer's basis. Closing the mask of a
    weight `m` then costs `closing_cost = m^2 E[x^2] / (2 variance)` nats, and leaving it open costs
    `sparsity`. A mask that is open by `p` costs `(1 - p)^2 closing_cost + p^2 sparsity`, so the best `p` has
    a closed form.

    Args:
        steps: in white features.
        independence: the weight, from 0 to 1, on the latents' noises being independent.
    """

    def __init__(self, steps: Steps, sparsity: float, independence: float, dtype: torch.dtype) -> None:
        fitted = steps.fit()
        inputs = steps.biased_inputs()
        self.size = steps.before.shape[1]
        self._sparsity = sparsity
        self._independence = independence
        self.n_columns = self.size + inputs.shape[1]
        # Moving the origin adds a constant, which falls on the bias if there is one, or else on all inputs.
        constant = np.ones(inputs.shape[1])
        if inputs.shape[1] > steps.inputs.shape[1]:
            constant[:-1] = 0.0
        powers = np.concatenate([np.ones(self.size), np.mean(inputs**2, axis=0)])
        if steps.inputs.size and np.allclose(steps.inputs.mean(axis=0), 0.0):
            # Centring the inputs gave a bias to every latent that they move, so its mask is free.
            powers[-1] = 0.0
        self._state, self._action, self._drift, self._constant, self._noise, self._powers = (
            torch.tensor(array, dtype=dtype)
            for array in (
                fitted.state_weights,
                fitted.action_weights,
                fitted.state_weights - np.eye(self.size),
                constant,
                fitted.residuals.T @ fitted.residuals / len(inputs),
                powers,
            )
        )

    def __call__(
        self, head: Tensor, origin: Tensor, added_variance: float, barrier: float = 0.0, hardness: float = 1.0
    ) -> Tensor:
        """Return the loss of each layer, in units of one open mask.

        Args:
            head: `(n_restarts, size, size)`.
            origin: `(n_restarts, size, 1)`, the point at which the features are zero.
            added_variance: a variance added to the transition's, so that larger weights look cheap to mask.
            barrier: the weight of `-log|det head|`, which keeps the rows apart.
            hardness: from 0, where the cost of a mask grows as `log(closing_cost)`, to 1, where it saturates.
        """
        head = normalize(head, dim=-1)
        inverse = torch.linalg.inv(head)
        effects = self._action + self._drift @ origin * self._constant
        weights = head @ torch.cat([self._state @ inverse, effects], dim=-1)
        variances = (head @ self._noise * head).sum(dim=-1, keepdim=True)
        closing_cost = weights.square() * (self._powers / (2 * self._sparsity)) / (variances + added_variance)
        masks = torch.expm1(-hardness * torch.log1p(closing_cost)).sum(dim=(1, 2)) / -hardness
        volume = torch.linalg.slogdet(head)[1]
        dependence = 0.5 * (variances + _EXACT_VARIANCE).log().sum(dim=(1, 2)) - volume
        # A far origin would turn the smallest error in a counter's dynamics into a free bias.
        penalties = 0.05 * origin.square().sum(dim=(1, 2)) - barrier * volume
        # Copies of the sparsest row would be sparser still, and could generate nothing.
        penalties += 50 * (inverse.norm(dim=1) / _MAX_OVERLAP).log().relu().square().sum(dim=1)
        return masks + self._independence / self._sparsity * dependence + penalties


def sparsest_head(
    steps: Steps, *, sparsity: float, independence: float, n_restarts: int, n_rounds: int, n_steps: int
) -> Array:
    """Return the `(n_features, n_features)` last layer under which the masks are sparsest.

    It anneals a batch of random layers, then of remixes of the best so far, and polishes the winner.

    Args:
        steps, sparsity, independence: as for `MaskedLikelihood`.
        n_restarts, n_rounds, n_steps: the layers in a batch, the batches, and the steps of each annealing.
    """
    loss = MaskedLikelihood(steps, sparsity, independence, torch.get_default_dtype())
    heads = torch.linalg.qr(torch.randn(n_restarts, loss.size, loss.size))[0]
    best = _anneal(loss, heads, torch.zeros(n_restarts, loss.size, 1), 0.0, n_steps)
    for _ in range(n_rounds - 1):
        _, head, origin = best
        chosen = torch.rand(n_restarts, loss.size, 1) < _REMIXED
        heads = normalize(head + 2 * (torch.randn_like(heads) * chosen * chosen.mT) @ head, dim=-1)
        found = _anneal(loss, heads, origin.expand(n_restarts, -1, -1), _REHEAT, n_steps)
        best = min(best, found, key=lambda result: result[0])
    exact = MaskedLikelihood(steps, sparsity, independence, torch.float64)
    head, origin = (part.double().requires_grad_() for part in best[1:])
    converge(lambda: exact(head, origin, _EXACT_VARIANCE).sum(), [head, origin], 100)
    return head.detach()[0].numpy()


def _anneal(
    loss: MaskedLikelihood, heads: Tensor, origins: Tensor, start: float, n_steps: int
) -> tuple[float, Tensor, Tensor]:
    """Descend while the masks harden, and return the best loss, layer and origin, as a batch of one."""
    heads, origins = (
        part.clone(memory_format=torch.contiguous_format).requires_grad_() for part in (heads, origins)
    )

    def annealed(progress: float) -> Tensor:
        cooled = start + (1 - start) * progress
        added_variance = _FIRST_VARIANCE * (_LAST_VARIANCE / _FIRST_VARIANCE) ** cooled
        barrier = loss.n_columns * _FIRST_BARRIER * (_LAST_BARRIER / _FIRST_BARRIER) ** cooled
        return loss(heads, origins, added_variance, barrier, hardness=cooled).sum()

    descend(annealed, [heads, origins], n_steps, _LEARNING_RATE)
    heads = normalize(heads.detach(), dim=-1)
    origins = origins.detach()
    losses = loss(heads, origins, _EXACT_VARIANCE, barrier=1.0).nan_to_num(torch.inf)
    best = int(losses.argmin())
    return float(losses[best]), heads[[best]], origins[[best]]
