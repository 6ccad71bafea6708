"""Tests whether a linear model fits, by how much of its residuals random ReLU features can predict.

The test has two settings. `looks_linear` finds a strong bend in the mean of the next step. `nonlinearity`
also finds weak ones, and those that show only in the spread.
"""

import numpy as np

from sparse_baselines.regression import regress
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features
from sparse_envs.arrays import Array

MAX_TESTED_STEPS = 20_000


def looks_linear(steps: Steps, seed: int) -> bool:
    """Whether 128 ReLUs of the state and the input explain under a tenth of the residuals, beyond chance.

    Args:
        steps: in white features.
        seed: of the ReLUs' weights.
    """
    n_relus = 128
    residuals = steps.fit().residuals
    if np.mean(residuals**2) < 1e-6:
        return True
    spread = np.sqrt(steps.inputs.var(axis=0).sum()) or 1.0
    x = np.hstack([steps.before / np.sqrt(steps.before.shape[1]), steps.inputs / spread])
    rng = np.random.default_rng(seed)
    relus = _relus(x, rng.standard_normal((x.shape[1], n_relus)), rng.standard_normal(n_relus))
    features = np.hstack([x, relus])
    explained = _most_explained(features - features.mean(axis=0), [residuals])
    return explained < 0.1 + 2 * n_relus / len(x)


def nonlinearity(steps: Steps, rng: np.random.Generator) -> float:
    """Return the part of the residuals, or of their squares, that ReLUs explain beyond chance.

    It is at most 1, and about 0 or less for a linear system. It fades to 0 as the residuals' variance falls
    below a thousandth of the features'. Only the first 20,000 steps are read.

    Args:
        steps: in any features.
        rng: draws the ReLUs' weights.
    """
    n_relus = 48
    white = steps.mapped(whiten_features(steps))
    before, inputs, after = (part[:MAX_TESTED_STEPS] for part in (white.before, white.inputs, white.after))
    x = np.hstack([before, inputs, np.ones((len(inputs), 1))])
    residuals = regress(x, after)[1]
    n = before.shape[1]
    weights = rng.normal(0, n**-0.5, (n, n_relus))
    offsets = rng.normal(0, 0.5, n_relus)
    # A non-linear mixing bends both the state and the place that the action takes it to.
    relus = [_relus(z, weights, offsets) for z in (before, after - residuals)]
    # It shows in the residuals' mean, or in their variance where the action alone sets the state.
    targets = [residuals, residuals**2 - np.mean(residuals**2, axis=0)]
    explained = _most_explained(np.hstack([x, *relus]), targets)
    chance = (3 * n_relus + x.shape[1]) / len(x)
    variance = np.mean(residuals**2)
    return float((explained - chance) * variance / (variance + 1e-3))


def _relus(x: Array, weights: Array, offsets: Array) -> Array:
    return np.maximum((x - x.mean(axis=0)) @ weights + offsets, 0)


def _most_explained(features: Array, targets: list[Array]) -> float:
    """Return the largest part of any target's mean square that a regression on `features` explains."""
    rests = np.hsplit(regress(features, np.hstack(targets))[1], len(targets))
    pairs = zip(rests, targets, strict=True)
    return float(max(1 - np.mean(rest**2) / (np.mean(target**2) + 1e-30) for rest, target in pairs))
