"""An invertible network with an exact Jacobian, and its gradients, in NumPy.

Each layer is an affine map, then `h + bend * sqrt(h^2 + width^2)` on each coordinate. The bend, between -1
and 1, and the width are learned, so a unit can be a line, a smooth curve or a kink with any two slopes.
"""

from typing import NamedTuple

import numpy as np

from sparse_envs.arrays import Array

FIRST_WIDTH = 0.3
MIN_WIDTH = 0.01
MAX_BEND = 0.99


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
