"""Learns an invertible decoder whose features follow linear dynamics, where the observations do not.

The loss is the negative log-likelihood of the next observation, with the dynamics fitted to each batch by
least squares: `log det(covariance of the residuals) / 2 - log |det Jacobian|`.
"""

from collections.abc import Callable
from copy import deepcopy

import numpy as np

from sparse_baselines.basis_search.flow import Flow
from sparse_baselines.basis_search.soap import Soap
from sparse_baselines.linearity import MAX_TESTED_STEPS, nonlinearity
from sparse_baselines.reduction import pieces
from sparse_baselines.regression import regress
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features
from sparse_envs.arrays import Array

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


def suits_flow(steps: Steps) -> bool:
    """Whether `steps` are of a size and a variety that the flow can take."""
    n_rows, n = steps.before.shape
    if n > MAX_FEATURES or n_rows < MIN_STEPS:
        return False
    # A handful of distinct observations has no density, and a flow's likelihood on them has no bound.
    n_distinct = len(np.unique(steps.before[:MAX_TESTED_STEPS, 0].round(9)))
    return n_distinct > 10 * n


def unwarp(steps: Steps, rng: np.random.Generator, effort: float) -> Callable[[Array], Array]:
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
