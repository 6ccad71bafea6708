"""Mechanisms made of bounded smooth curves, one for each edge, some of which multiply each other."""

from dataclasses import dataclass

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray, ReadOnlyArrays
from sparse_envs.dynamics.equations import EquationDynamics

N_SHAPES = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Curves(ReadOnlyArrays):
    """The curves `(shape(slope x + shift) - centre) / spread`. Each attribute has an entry for each curve.

    Attributes:
        shapes: 0 for `tanh(y)`, 1 for `sin(y)` and 2 for the bump `exp(-y^2 / 2)`.
    """

    shapes: IntArray
    slopes: Array
    shifts: Array
    centres: Array
    spreads: Array

    def __call__(self, values: Array) -> Array:
        """Apply each curve to its own column of the `(..., n_curves)` values."""
        inner = self.slopes * values + self.shifts
        outer = np.choose(self.shapes, [np.tanh(inner), np.sin(inner), np.exp(-(inner**2) / 2)])
        return (outer - self.centres) / self.spreads


@dataclass(frozen=True, eq=False, kw_only=True)
class CurveMechanisms(EquationDynamics):
    """Each next latent is a weighted sum of its edges' curves, and perhaps of the product of two of them.

    Attributes:
        edges: `(n_edges, 2)`, each edge's child, and its parent among the latents and then the inputs.
        curves: one for each edge, of its parent's value.
        pairs: `(n_products, 2)`, the edges whose curves are multiplied. Both have the same child.
        weights: `(n_edges + n_products, n_latents)`, of each curve and then each product, in its child.
    """

    edges: IntArray
    curves: Curves
    pairs: IntArray
    weights: Array

    @property
    def graph(self) -> BoolArray:
        """`(n_latents, n_latents + n_inputs)`: which latents and inputs each next latent reads."""
        graph = np.zeros((self.n_latents, self.n_latents + self.n_inputs), dtype=bool)
        graph[self.edges[:, 0], self.edges[:, 1]] = True
        return graph

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise, given `(..., n_inputs)` inputs."""
        terms = self.curves(np.concatenate([states, inputs], axis=-1)[..., self.edges[:, 1]])
        products = terms[..., self.pairs[:, 0]] * terms[..., self.pairs[:, 1]]
        return np.concatenate([terms, products], axis=-1) @ self.weights
