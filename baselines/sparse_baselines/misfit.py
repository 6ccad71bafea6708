"""Tells why a linear model does not fit: whether the mixing is bent, or the system itself is not linear.

Behind a bent mixing the latents still follow a linear model of one step, so a network can undo the misfit.
A real system has friction, lags and drifting disturbances, which no decoder undoes.
"""

from dataclasses import dataclass

import numpy as np

from sparse_baselines.linearity import MAX_TESTED_STEPS, nonlinearity
from sparse_baselines.regression import regress
from sparse_baselines.steps import Steps
from sparse_baselines.whitening import whiten_features

# Parts of the residuals' variance, beyond chance.
CLEAR = 0.03
STRONG = 0.25
GONE = 0.01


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
