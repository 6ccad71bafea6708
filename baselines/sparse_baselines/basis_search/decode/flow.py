"""Learns an invertible network, in NumPy, whose features follow linear dynamics.

Each layer is an affine map, then `h + bend * sqrt(h^2 + width^2)` on each coordinate. The bend, between -1
and 1, and the width are learned, so a unit can be a line, a smooth curve or a kink with any two slopes.
The loss is the negative log-likelihood of the next observation, with the dynamics fitted to each batch by
least squares: `log det(covariance of the residuals) / 2 - log |det Jacobian|`.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sparse_baselines._shared.arrays import Array, pieces, regress
from sparse_baselines._shared.misfit import MAX_TESTED_STEPS, nonlinearity
from sparse_baselines._shared.optimisers import Soap
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features

FIRST_WIDTH = 0.3
MIN_WIDTH = 0.01
MAX_BEND = 0.99

MAX_FEATURES = 24
MIN_STEPS = 1000
# The part of the residuals' variance, beyond chance, that ends the restarts.
STOP_BELOW = 0.005
DEPTH = 6
N_RESTARTS = 4
N_UPDATES = 1200
BATCH = 256
RATE = 0.02
# Added to the residuals' variance, so that a world without noise has a finite likelihood.
FLOOR = 1e-4
# Eigenvalues closer to 1 than the first need no further training, and those beyond the second rule it out.
NEAR_IDENTITY = 0.003, 0.3


class Pass(NamedTuple):
    """What one layer computed. Each array is `(n, n_samples)`.

    Attributes:
        radius: `sqrt(h^2 + width^2)`, for the affine map's output `h`.
        cosine: `h / radius`.
    """

    inputs: Array
    cosine: Array
    radius: Array
    outputs: Array


class Flow:
    """Maps `(N, n)` to `(N, n)`, and starts as a rotation.

    Attributes:
        affine: `(depth, n, n + 1)`, each layer's matrix and then its bias.
        shapes: `(2 * depth, n, 1)`, each layer's bends and then its widths, before they are bounded.
    """

    def __init__(self, n: int, depth: int, rng: np.random.Generator) -> None:
        self.affine = np.zeros((depth, n, n + 1), np.float32)
        self.affine[:, :, :n] = np.linalg.qr(rng.standard_normal((depth, n, n)))[0]
        self.shapes = np.zeros((2 * depth, n, 1), np.float32)

    def __call__(self, x: Array) -> Array:
        return self.forward(x)[-1].outputs.T

    def forward(self, x: Array) -> list[Pass]:
        """Return what each layer computes from `(n_samples, n)` rows, in the precision of `x`."""
        passes = []
        x = np.ascontiguousarray(x.T)
        for affine, bend, width in zip(self.affine, *self._units(), strict=True):
            hidden = affine[:, :-1] @ x + affine[:, -1:]
            radius = np.sqrt(hidden**2 + width**2)
            passes.append(Pass(x, hidden / radius, radius, hidden + bend * radius))
            x = passes[-1].outputs
        return passes

    def log_volume(self, passes: list[Pass]) -> float:
        """Return the mean over samples of `log |det Jacobian|`, from the result of `forward`."""
        slopes = 1 + self._units()[0] * np.array([layer.cosine for layer in passes])
        return float(np.linalg.slogdet(self.affine[:, :, :-1])[1].sum() + np.log(slopes).mean(axis=2).sum())

    def gradients(self, passes: list[Pass], upstream: Array) -> tuple[Array, Array]:
        """Return the gradients of `sum(upstream * outputs) - log_volume`, for `affine` and for `shapes`.

        Args:
            passes: the result of `forward`.
            upstream: `(n_samples, n)`, a loss's gradient by the outputs.
        """
        on_affine = np.empty_like(self.affine)
        on_shapes = np.empty_like(self.shapes)
        bends, widths = self._units()
        n_samples = len(upstream)
        upstream = np.ascontiguousarray(upstream.T, dtype=self.affine.dtype)
        for k, (x, cosine, radius, _) in reversed(list(enumerate(passes))):
            slope = 1 + bends[k] * cosine
            on_slope = -1 / (n_samples * slope)
            on_cosine = on_slope * bends[k] / radius
            on_shapes[2 * k, :, 0] = np.vecdot(upstream, radius) + np.vecdot(on_slope, cosine)
            on_shapes[2 * k + 1, :, 0] = np.vecdot(upstream * bends[k] - on_cosine * cosine, 1 / radius)
            upstream = upstream * slope + on_cosine * (1 - cosine**2)
            on_affine[k, :, :-1] = upstream @ x.T
            on_affine[k, :, -1] = upstream.sum(axis=1)
            upstream = self.affine[k, :, :-1].T @ upstream
        on_affine[:, :, :-1] -= np.linalg.inv(self.affine[:, :, :-1]).mT
        on_shapes[::2] *= MAX_BEND - bends**2 / MAX_BEND
        on_shapes[1::2] *= widths * (widths - MIN_WIDTH)
        return on_affine, on_shapes

    def _units(self) -> tuple[Array, Array]:
        return MAX_BEND * np.tanh(self.shapes[::2]), MIN_WIDTH + FIRST_WIDTH * np.exp(self.shapes[1::2])


def suits_flow(steps: Steps) -> bool:
    """Whether `steps` are of a size and a variety that the flow can take."""
    n_rows, n = steps.before.shape
    if n > MAX_FEATURES or n_rows < MIN_STEPS:
        return False
    # A handful of distinct observations has no density, and a flow's likelihood on them has no bound.
    n_distinct = len(np.unique(steps.before[:MAX_TESTED_STEPS, 0].round(9)))
    return n_distinct > 10 * n


def learn_flow(steps: Steps, rng: np.random.Generator, effort: float) -> Callable[[Array], Array]:
    """Return a decoder to whitened features: the likeliest of a few flows, or the first that fits.

    Args:
        steps: in `n` white features. The decoder takes `(n_rows, n)` of them.
        effort: multiplies the bound on the restarts.
    """
    centre = steps.before.mean(axis=0)
    centred = steps.mapped(lambda z: z - centre)
    tested = centred.first(MAX_TESTED_STEPS)
    flows = []
    for _ in range(int(np.ceil(effort * N_RESTARTS))):
        flows.append(_trained(Flow(len(centre), DEPTH, rng), centred, rng))
        if nonlinearity(tested.mapped(flows[-1]), rng) < STOP_BELOW:
            break
    flow = _with_persistence(min(flows, key=lambda flow: _loss(flow, tested)), tested, rng)
    white = whiten_features(tested.mapped(flow))
    return lambda z: np.vstack([flow(piece - centre) for piece in pieces(z)]) @ white.T


def _with_persistence(flow: Flow, steps: Steps, rng: np.random.Generator) -> Flow:
    """Where the latents nearly persist, train on with the identity as state matrix, unless that fits worse.

    Beside persistent latents, any exponential of the time follows linear dynamics too, so that only
    sparsity can keep it out of the features.
    """
    features = steps.mapped(flow)
    n = features.before.shape[1]
    weights = regress(_regressors(features.before, features.inputs), features.after)[0]
    if not NEAR_IDENTITY[0] < abs(np.linalg.eigvals(weights[:n]) - 1).max() < NEAR_IDENTITY[1]:
        return flow
    fixed = _trained(deepcopy(flow), steps, rng, persistent=True)
    return fixed if _loss(fixed, steps, persistent=True) < _loss(flow, steps) + 0.1 else flow


def _trained(flow: Flow, steps: Steps, rng: np.random.Generator, *, persistent: bool = False) -> Flow:
    pairs = np.stack([steps.before, steps.after]).astype(np.float32)
    optimisers = Soap(flow.affine), Soap(flow.shapes)
    for update in range(N_UPDATES):
        rows = rng.integers(len(steps.inputs), size=max(BATCH, 4 * steps.inputs.shape[1]))
        passes = flow.forward(pairs[:, rows].reshape(2 * len(rows), -1))
        upstream = residual_loss(
            passes[-1].outputs.T.astype(np.float64), steps.inputs[rows], persistent=persistent
        )[1]
        rate = RATE * min(1, (update + 1) / 30, 2 * (1 - update / N_UPDATES))
        for optimiser, gradient in zip(optimisers, flow.gradients(passes, upstream), strict=True):
            optimiser.step(gradient, rate)
    return flow


def _loss(flow: Flow, steps: Steps, *, persistent: bool = False) -> float:
    passes = flow.forward(steps.all_features())
    loss = residual_loss(passes[-1].outputs.T, steps.inputs, persistent=persistent)[0]
    return loss - flow.log_volume(passes)


def residual_loss(features: Array, inputs: Array, *, persistent: bool = False) -> tuple[float, Array]:
    """Return half the log determinant of the residuals' floored covariance, and its gradient by `features`.

    Args:
        features: `(2 * n_steps, n)`, the rows before a batch's steps and then the rows after them.
        inputs: `(n_steps, n_inputs)`.
        persistent: take the identity as the state matrix, instead of fitting one.
    """
    n_rows = len(inputs)
    n = features.shape[1]
    features = features - features.mean(axis=0)
    before = features[:n_rows]
    after = features[n_rows:]
    weights: Array
    if persistent:
        weights = np.eye(n)
        residuals = regress(_regressors(before[:, :0], inputs), after - before)[1]
    else:
        weights, residuals = regress(_regressors(before, inputs), after)
    covariance = (residuals.T @ residuals + FLOOR / 2 * features.T @ features) / n_rows
    covariance += 1e-12 * np.trace(covariance) * np.eye(n)  # A batch may miss a rare direction altogether.
    precision = np.linalg.inv(covariance) / n_rows
    upstream = residuals @ precision
    gradient = np.vstack([-upstream @ weights[:n].T, upstream]) + features @ (FLOOR / 2 * precision)
    return float(np.linalg.slogdet(covariance)[1] / 2), gradient


def _regressors(before: Array, inputs: Array) -> Array:
    return np.hstack([before, inputs, np.ones((len(inputs), 1))])
