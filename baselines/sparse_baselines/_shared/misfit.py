"""Tells whether a linear model fits, by how much of its residuals random ReLUs predict, and if not, why.

Behind a bent mixing the latents still follow a linear model of one step, so a network can undo the misfit.
A real system has friction, lags and drifting disturbances, which no decoder undoes. `looks_linear` finds a
strong bend in the mean of the next step. `nonlinearity` also finds weak ones, and those in the spread.
"""

from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array, regress
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import whiten_features

# Parts of the residuals' variance, beyond chance.
CLEAR = 0.03
STRONG = 0.25
GONE = 0.01

MAX_TESTED_STEPS = 20_000


@dataclass(frozen=True)
class Misfit:
    """The parts of a linear model's residuals that can be predicted, each from 0 to 1.

    Attributes:
        bend: by non-linear functions of the same step.
        memory: by the steps before it.
    """

    bend: float
    memory: float

    @classmethod
    def of(cls, steps: Steps, rng: np.random.Generator) -> "Misfit":
        """Measure the first 20,000 of `steps`, which may be in any features."""
        first = steps.first(MAX_TESTED_STEPS)
        if not np.ptp(first.all_features(), axis=0).any():
            return cls(0.0, 0.0)
        return cls(max(nonlinearity(first, rng), 0.0), max(_memory(first), 0.0))

    @property
    def is_clear(self) -> bool:
        """Whether a linear model of one step is wrong, even if the observations are noisy."""
        return max(self.bend, self.memory) > CLEAR

    @property
    def may_be_mixing(self) -> bool:
        """Whether a network is worth trying. A bent mixing shows as memory too, but mostly as a bend."""
        return self.bend > max(CLEAR, self.memory / 2)

    def is_undone(self, left: "Misfit") -> bool:
        """Whether a network that leaves this much has undone a mixing.

        A strong bend must halve, and take most of the memory along. A weak one must all but vanish, since a
        network can also absorb most of a friction.
        """
        if self.bend > STRONG:
            return left.bend < self.bend / 2 and left.memory < max(CLEAR, self.memory / 3)
        return left.bend + left.memory < max(GONE, self.bend / 10)


def _memory(steps: Steps) -> float:
    """Return the part of the residuals that the two steps before explain, beyond chance.

    The model is fitted with those steps as instruments, so white noise in the observations does not count.
    """
    rows = steps.continued[1:][np.diff(steps.continued) == 1]
    white = steps.mapped(whiten_features(steps))
    x = np.hstack([white.before - white.before.mean(axis=0), white.inputs, np.ones((len(white.inputs), 1))])
    instruments = np.hstack([x[rows - 1, :-1], x[rows - 2, :-1], x[rows, white.before.shape[1] :]])
    n_instruments = instruments.shape[1]
    if len(rows) < 2 * n_instruments or np.mean(regress(x, white.after)[1] ** 2) < 1e-10:
        return 0.0
    predicted = x[rows] - regress(instruments, x[rows])[1]
    residuals = white.after[rows] - x[rows] @ regress(predicted, white.after[rows])[0]
    variance = np.mean(residuals**2)
    unexplained = np.mean(regress(instruments, residuals)[1] ** 2)
    chance = (n_instruments + 3 * np.sqrt(2 * n_instruments)) / len(rows)
    return float((variance * (1 - chance) - unexplained) / (variance + 1e-6))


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
