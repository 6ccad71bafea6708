"""Changed worlds: a few latents get new mechanisms, and all else stays to the last bit.

The latents change one at a time, and each is redrawn until the change passes the screen.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from sparse_envs.arguments import check_count, check_flag
from sparse_envs.arrays import Array, BoolArray, frozen
from sparse_envs.draws import world_stream
from sparse_envs.dynamics.base import N_SAMPLED_STATES, EquationDynamics, scale
from sparse_envs.dynamics.curves import CurveMechanisms, Curves, draw_curves
from sparse_envs.dynamics.linear import LinearDynamics
from sparse_envs.dynamics.screen import SPECTRAL_RADIUS

CHANGE_ARGUMENTS = ("n_changed", "change_seed", "rewire")
MAX_DRAWS = 100
# The old mechanism's squared error on the new one is at least this share of the latent's variance.
MIN_EFFECT = 0.5
# No direction of the state reaches further from the old mean than this many of its old deviations.
MAX_REACH = 1.75
# Of a latent's variance. A direction in which the old states hardly varied may gain this much.
SLACK = 0.1


def draw_change(
    parent: EquationDynamics,
    world_seed: int,
    *,
    n_changed: int = 0,
    change_seed: int = 0,
    rewire: bool = False,
) -> tuple[EquationDynamics, BoolArray]:
    """Return dynamics in which `n_changed` latents have new mechanisms, and the mask of those latents.

    Args:
        change_seed: picks the latents and their mechanisms.
        rewire: whether they also get other parents, as many as before. A latent goes on reading itself.

    Raises:
        ValueError: for an argument that is out of range, or if too few latents have a change that passes.
    """
    check_count("n_changed", n_changed, 0, parent.n_latents)
    stream = world_stream(world_seed, f"change {check_count('change_seed', change_seed, 0)}")
    check_flag("rewire", rewire)
    changed = np.zeros(parent.n_latents, dtype=bool)
    if not n_changed:
        return parent, changed
    if not isinstance(parent, LinearDynamics | CurveMechanisms):
        raise ValueError('The published mechanisms have nothing to redraw. Use mechanism="random".')
    screen = _Screen(parent, world_seed)
    dynamics: Any = parent
    redraw: Any = _new_weights if isinstance(parent, LinearDynamics) else _new_curves
    for latent in stream.permutation(parent.n_latents):
        for _ in range(MAX_DRAWS):
            old = np.flatnonzero(dynamics.graph[latent])
            new = _other_parents(old, latent, parent, stream) if rewire else old
            if rewire and set(new) == set(old):
                continue
            drawn = redraw(dynamics, latent, old, new, screen.units, stream)
            if screen.passes(drawn, latent):
                dynamics = drawn
                changed[latent] = True
                break
        if changed.sum() == n_changed:
            return dynamics, changed
    raise ValueError(
        f"Only {changed.sum()} latents have a change that matters, is stable and keeps the states in their "
        f"range{' under other parents' * rewire}. Use a smaller n_changed, or more latents."
    )


class _Screen:
    """Measures changes against the parent's uniform play.

    Attributes:
        units: the deviation of each latent, and then of each input.
    """

    def __init__(self, parent: EquationDynamics, world_seed: int) -> None:
        self._world_seed = world_seed
        self._states, self._inputs = self._play(parent)
        self._next_states = parent.transition(self._states, self._inputs)
        self._mean = self._states.mean(axis=0)
        self.units = scale(np.hstack([self._states, self._inputs]).std(axis=0))
        moments = self._moments(self._states) + SLACK * np.eye(parent.n_latents)
        self._whitening = np.linalg.inv(np.linalg.cholesky(moments))
        self._most_radius = max(_spectral_radius(parent), SPECTRAL_RADIUS) + 1e-9

    def passes(self, drawn: EquationDynamics, latent: int) -> bool:
        """Whether the change of `latent` matters, and all changes so far are stable and stay in range."""
        if _spectral_radius(drawn) > self._most_radius:
            return False
        errors = (drawn.transition(self._states, self._inputs) - self._next_states)[:, latent]
        if np.mean(errors**2) < MIN_EFFECT * self.units[latent] ** 2:
            return False
        moments = self._whitening @ self._moments(self._play(drawn)[0]) @ self._whitening.T
        return bool(np.linalg.eigvalsh(moments)[-1] <= MAX_REACH**2)

    def _play(self, dynamics: EquationDynamics) -> tuple[Array, Array]:
        stream: Any = world_stream(self._world_seed, "sample")
        n_episodes = N_SAMPLED_STATES // 2 // dynamics.horizon + 1
        return dynamics.play(dynamics.draw_episodes([stream] * n_episodes), stream)

    def _moments(self, states: Array) -> Array:
        standard = (states - self._mean) / self.units[: len(self._mean)]
        return standard.T @ standard / len(states)


def _spectral_radius(dynamics: EquationDynamics) -> float:
    """Curves are bounded, so they count as 0."""
    return 0.0 if dynamics.A_s is None else float(abs(np.linalg.eigvals(dynamics.A_s)).max())


def _other_parents(old: Any, latent: int, dynamics: EquationDynamics, stream: Any) -> Any:
    """Return a parent for each old one: the latent itself, another latent, or an input."""
    n = dynamics.n_latents
    new = old.copy()
    for places, pool in (
        ((old < n) & (old != latent), np.delete(np.arange(n), latent)),
        (old >= n, n + np.arange(dynamics.n_inputs)),
    ):
        new[places] = stream.permutation(pool)[: places.sum()]
    return new


def _new_weights(
    dynamics: LinearDynamics, latent: int, old: Any, new: Any, units: Array, stream: Any
) -> LinearDynamics:
    """Give each edge a random sign, and about the effect that the edge which it replaces had."""
    weights = np.hstack([dynamics.A_s, dynamics.A_a])
    sizes = abs(weights[latent, old]) * units[old] / units[new]
    weights[latent] = 0
    weights[latent, new] = sizes * stream.uniform(0.6, 1.3, len(new)) * stream.choice([-1, 1], len(new))
    a_s, a_a = np.hsplit(weights, [dynamics.n_latents])
    return replace(dynamics, A_s=frozen(a_s), A_a=frozen(a_a))


def _new_curves(
    dynamics: CurveMechanisms, latent: int, old: Any, new: Any, units: Array, stream: Any
) -> CurveMechanisms:
    """Give each edge a new curve and a random sign."""
    own = dynamics.edges[:, 0] == latent
    edges = dynamics.edges.copy()
    edges[own, 1] = new
    drawn = draw_curves(stream, len(edges))
    curves = {
        field.name: np.where(own, getattr(drawn, field.name), getattr(dynamics.curves, field.name))
        for field in fields(Curves)
    }
    weights = dynamics.weights.copy()
    weights[:, latent] *= stream.choice([-1, 1], len(weights))
    for array in (edges, *curves.values()):
        array.flags.writeable = False
    return replace(dynamics, edges=edges, curves=Curves(**curves), weights=frozen(weights))
