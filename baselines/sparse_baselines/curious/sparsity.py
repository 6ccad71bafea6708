"""The paper's four forms of sparsity, and the temperature that tightens or relaxes any of them."""

from dataclasses import dataclass

import numpy as np

from sparse_baselines._shared.arrays import Array, BoolArray

FORMS = ("penalty", "count", "ball", "tail")
# Keeps the slope of |m|^p finite at 0.
SMOOTHING = 1e-4


@dataclass(kw_only=True)
class Sparsity:
    """`S(M)`, as a penalty with a gradient or as a set with a projection.

    Attributes:
        form: `"penalty"` is `weight * sum |m|^p`, and `"tail"` the same without the `n_nonzero` largest
            entries. `"count"` keeps only those entries, and `"ball"` holds `sum |m|` to `radius`.
        strength: multiplies the weight of a penalty, and divides the size of a set.
    """

    form: str
    weight: float
    p: float
    n_nonzero: int
    radius: float
    strength: float = 1.0

    @property
    def is_set(self) -> bool:
        """Whether this form is a constraint, and not a penalty."""
        return self.form in ("count", "ball")

    def gradient(self, model: Array) -> Array:
        """Return the gradient of a penalty by `model`, in the same shape."""
        slopes = np.sign(model)
        if self.p != 1:
            slopes *= self.p * (abs(model) + SMOOTHING) ** (self.p - 1)
        if self.form == "tail":
            slopes[_largest(model, self.n_nonzero)] = 0.0
        slopes *= self.weight * self.strength
        return slopes

    def project(self, model: Array) -> Array:
        """Return the nearest point of a set. A penalty leaves `model` as it is."""
        if self.form == "count":
            return model * _largest(model, max(1, round(self.n_nonzero / self.strength)))
        return _onto_ball(model, self.radius / self.strength) if self.form == "ball" else model


class Thermostat:
    """Tightens sparsity while the loss is low, and relaxes it once a high loss has stopped falling."""

    LOW_LOSS = 1e-3
    PATIENCE = 3
    TIGHTEN = 1.05
    RELAX = 1.5
    MAX_STRENGTH = 1000.0

    def __init__(self) -> None:
        self._lowest = np.inf
        self._n_stalls = 0

    def adjust(self, strength: float, loss: float) -> float:
        """Return the strength to use next, given the present one and the `loss` that it led to."""
        self._n_stalls = 0 if loss < 0.99 * self._lowest else self._n_stalls + 1
        self._lowest = min(self._lowest, loss)
        if loss > self.LOW_LOSS and self._n_stalls < self.PATIENCE:
            return strength
        self._lowest = np.inf
        self._n_stalls = 0
        strength *= self.TIGHTEN if loss <= self.LOW_LOSS else 1 / self.RELAX
        return min(max(strength, 1 / self.MAX_STRENGTH), self.MAX_STRENGTH)


def _largest(model: Array, count: int) -> BoolArray:
    """Mark the `count` entries of largest size."""
    marks = np.zeros(model.shape, dtype=bool)
    marks.flat[np.argsort(-abs(model), axis=None)[:count]] = True
    return marks


def _onto_ball(model: Array, radius: float) -> Array:
    """Shrink all entries by the least amount that brings their sizes' sum within `radius`."""
    sizes = abs(model)
    excess = (np.sort(sizes, axis=None)[::-1].cumsum() - radius) / np.arange(1, sizes.size + 1)
    return np.sign(model) * np.maximum(sizes - max(excess.max(), 0.0), 0.0)
