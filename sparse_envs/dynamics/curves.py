"""Random mechanisms made of bounded smooth curves, one for each edge, some of which multiply each other.

They are drawn to meet the conditions under which Lachapelle et al. identify the latents.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray, ReadOnlyArrays, frozen
from sparse_envs.dynamics.base import EquationDynamics

MAX_DRAWS = 200
# Replacing a parent's value moves its child by at least this share of the child's deviation.
MIN_STRENGTH = 0.3
# No child's response to a parent is closer to a mixture of the other children's, as a singular value.
MIN_VARIABILITY = 0.2
N_SCREENED_EPISODES = 10
# Curves have mean 0 and deviation 1 on this grid, which keeps every latent at about that size.
_GRID = np.linspace(-2, 2, 101)[:, None]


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
        outer = self.slopes * values
        outer += self.shifts
        for columns, shape in zip(self._columns, _SHAPES, strict=True):
            outer.T[columns] = shape(outer.T[columns])
        outer -= self.centres
        outer /= self.spreads
        return outer

    @cached_property
    def _columns(self) -> list[IntArray]:
        return [np.flatnonzero(self.shapes == shape) for shape in range(len(_SHAPES))]


def _bump(values: Array) -> Array:
    return np.exp(values * values * -0.5)


_SHAPES: tuple[Callable[[Array], Array], ...] = (np.tanh, np.sin, _bump)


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
        # Edge by edge, so that each is one block of memory.
        terms = self.curves(np.concatenate([states.T, inputs.T])[self.edges[:, 1]].T).T
        every = np.concatenate([terms, terms[self.pairs[:, 0]] * terms[self.pairs[:, 1]]])
        # The layout of a product decides its rounding, which is part of every released episode.
        return np.ascontiguousarray(every.T) @ self.weights


def draw_graph(
    stream: np.random.RandomState,
    n_latents: int,
    n_actions: int,
    n_parents: int,
    n_targets: int,
    *,
    even: bool = False,
) -> BoolArray:
    """Draw a `(n_latents, n_latents + n_actions)` graph with every self-loop and no cycle of two latents.

    Each latent has `n_parents` other latents for parents, which must be fewer than half of them. Each action
    has `n_targets` children, among the latents that the fewest actions have reached so far. In an `even`
    graph, all latents also have equally many children.
    """
    graph = np.eye(n_latents, n_latents + n_actions, dtype=bool)
    # Latents stand on a ring, and parents come from the half of it that lies behind their child.
    ring = stream.permutation(n_latents)
    for place, child in enumerate(ring):
        if place == 0 or not even:
            distances = 1 + stream.permutation((n_latents - 1) // 2)[:n_parents]
        graph[child, ring[place - distances]] = True
    for column in range(n_latents, n_latents + n_actions):
        load = graph[:, n_latents:].sum(axis=1) + stream.random_sample(n_latents)
        graph[np.argsort(load)[:n_targets], column] = True
    return graph


def draw_mechanisms(stream: np.random.RandomState, graph: BoolArray, **fields: Any) -> CurveMechanisms | None:
    """Draw mechanisms on `graph`, and redraw the curves of any parent that is weak or varies too little.

    Args:
        fields: those of an `EquationDynamics`, under which the screen plays its episodes.

    Returns:
        None if some parent still fails after `MAX_DRAWS` rounds.
    """
    edges = _read_only(np.argwhere(graph))
    pairs = _draw_pairs(stream, edges, len(graph))
    weights = _draw_weights(stream, np.concatenate([edges[:, 0], edges[pairs[:, 0], 0]]), len(graph))
    parameters = _draw_parameters(stream, len(edges))
    for _ in range(MAX_DRAWS):
        drawn = CurveMechanisms(
            edges=edges, curves=_curves(parameters), pairs=pairs, weights=weights, **fields
        )
        redrawn = _failing_parents(drawn, stream)[edges[:, 1]]
        if not redrawn.any():
            return drawn
        parameters[redrawn] = _draw_parameters(stream, int(redrawn.sum()))
    return None


def draw_curves(stream: np.random.RandomState, n_curves: int) -> Curves:
    """Draw curves like those of `draw_mechanisms`, without a screen."""
    return _curves(_draw_parameters(stream, n_curves))


def _draw_pairs(stream: np.random.RandomState, edges: IntArray, n_latents: int) -> IntArray:
    """Return two edges into each of half of the latents, leaving out any latent with one parent."""
    children = stream.permutation(n_latents)[: (n_latents + 1) // 2]
    pairs = [stream.permutation(np.flatnonzero(edges[:, 0] == child))[:2] for child in children]
    return _read_only(np.array([pair for pair in pairs if len(pair) == 2], dtype=np.int64).reshape(-1, 2))


def _draw_weights(stream: np.random.RandomState, children: IntArray, n_latents: int) -> Array:
    """Return `(n_terms, n_latents)` weights of like size, whose squares sum to 1 for each latent."""
    sizes = stream.uniform(0.7, 1.3, len(children)) * stream.choice([-1, 1], len(children))
    weights = np.eye(n_latents)[children] * sizes[:, None]
    return frozen(weights / np.linalg.norm(weights, axis=0))


def _draw_parameters(stream: np.random.RandomState, n_curves: int) -> Array:
    """Return a row of shape, slope and shift for each curve."""
    return stream.uniform([0, 0.8, -1.2], [len(_SHAPES), 1.6, 1.2], (n_curves, 3))


def _curves(parameters: Array) -> Curves:
    raw = Curves(
        shapes=_read_only(parameters[:, 0].astype(np.int64)),
        slopes=frozen(parameters[:, 1]),
        shifts=frozen(parameters[:, 2]),
        centres=np.zeros(len(parameters)),
        spreads=np.ones(len(parameters)),
    )
    values = np.ascontiguousarray(raw(_GRID))
    return replace(raw, centres=frozen(values.mean(axis=0)), spreads=frozen(values.std(axis=0)))


def _failing_parents(dynamics: CurveMechanisms, stream: Any) -> BoolArray:
    """Return, for each latent and input, whether its edges fail the screen on some episodes."""
    states, inputs = dynamics.play(dynamics.draw_episodes([stream] * N_SCREENED_EPISODES), stream)
    causes = np.hstack([states, inputs])
    children, parents = dynamics.edges.T
    terms = dynamics.curves(causes[:, parents])
    # A child is linear in each of its curves, with a gain that holds the other curve of any product.
    weights = dynamics.weights.sum(axis=1)
    gains = np.tile(weights[: len(parents)], (len(causes), 1))
    for one, other in (dynamics.pairs.T, dynamics.pairs.T[::-1]):
        gains[:, one] += weights[len(parents) :] * terms[:, other]
    changes = gains * (dynamics.curves(stream.permutation(causes)[:, parents]) - terms)
    sizes = np.sqrt(np.mean(changes**2, axis=0))
    strengths = sizes / dynamics.transition(states, inputs).std(axis=0)[children]
    changes /= sizes
    correlations = changes.T @ changes / len(causes)
    failing = np.zeros(causes.shape[1], dtype=bool)
    for parent in range(len(failing)):
        own = np.flatnonzero(parents == parent)
        least = np.linalg.eigvalsh(correlations[own][:, own])[0]
        failing[parent] = strengths[own].min() < MIN_STRENGTH or least < MIN_VARIABILITY**2
    return failing


def _read_only(indices: IntArray) -> IntArray:
    indices.flags.writeable = False
    return indices
