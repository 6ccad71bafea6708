"""The non-linear dynamics of `SparseMechanisms-v0`, in which each latent reads only its parents.

They are random curves, or the sines of Lachapelle et al., "Disentanglement via Mechanism Sparsity
Regularization".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sparse_envs.action_spaces import ContinuousActions, DiscreteActions
from sparse_envs.arguments import check_choice, check_count, check_number
from sparse_envs.arrays import Array, BoolArray, IntArray, frozen
from sparse_envs.draws import MAX_DEVIATION, MAX_HORIZON, Settings, world_stream
from sparse_envs.dynamics.base import Episodes, EquationDynamics
from sparse_envs.dynamics.curves import draw_graph, draw_mechanisms

MECHANISMS = ("random", "action-diagonal", "action-cyclic", "time-diagonal", "time-triangular")
MAX_LATENTS = 32
MAX_PARENTS = 3
MAX_TARGETS = 4
LONG_HORIZON = 100
PROCESS_NOISE = 0.01

ACTION_BOUND = 2.0
STEP_SIZE = 0.5
_erf = np.vectorize(math.erf, otypes=[np.float64])


def mechanisms(
    settings: Settings,
    *,
    mechanism: str = "random",
    n_actions: int | None = None,
    n_parents: int | None = None,
    n_targets: int | None = None,
) -> EquationDynamics:
    """Each next latent is a smooth, non-linear function of a few latents and inputs, plus its own noise.

    Args:
        mechanism: `"random"`, or one of Lachapelle et al.'s: `"action-diagonal"`, `"action-cyclic"`,
            `"time-diagonal"` or `"time-triangular"`. The other arguments shape only random mechanisms.
        n_actions: the length of an action, up to twice `n_latents`; by default `n_latents`.
        n_parents: the other latents that drive each latent, up to 3 and under half of them; by default 1.
        n_targets: the latents that each action moves, up to 4; by default 2.

    Raises:
        ValueError: for an argument that is out of range or means nothing, or if no draw passes the screen.
    """
    check_choice("mechanism", mechanism, MECHANISMS)
    n = settings.size(MAX_LATENTS)
    if mechanism == "random":
        return _random(settings, n, n_actions, n_parents, n_targets)
    unused: dict[str, object] = {"n_actions": n_actions, "n_parents": n_parents, "n_targets": n_targets}
    if mechanism.startswith("action"):
        unused["initial_deviation"] = settings.initial_deviation
    for name, value in unused.items():
        if value is not None:
            raise ValueError(f"{name}={value!r} means nothing with mechanism={mechanism!r}. Leave it out.")
    return _published(settings, n, mechanism)


@dataclass(frozen=True, eq=False, kw_only=True)
class Sines(EquationDynamics):
    """Dynamics made of the sums `sum_j G_ij sin(w_i x_j + p_i)`.

    Attributes:
        G: `(n_latents, n_latents)` of 0 and 1.
        frequencies, phases: `(n_latents,)`, the `w_i` and `p_i`.
    """

    G: Array
    frequencies: Array
    phases: Array

    def sums(self, values: Array) -> Array:
        """Return the `(..., n_latents)` sums for `(..., n_latents)` values of `x`."""
        parents, frequencies, phases, firsts = self._terms
        terms = np.asarray(values, np.float64)[..., parents]
        terms *= frequencies
        terms += phases
        return np.add.reduceat(np.sin(terms, out=terms), firsts, axis=-1)

    @cached_property
    def _terms(self) -> tuple[IntArray, Array, Array, IntArray]:
        """Each term's parent, frequency and phase, and the place of each latent's first term."""
        children, parents = np.nonzero(self.G)
        firsts = np.searchsorted(children, np.arange(self.n_latents))
        return parents, self.frequencies[children], self.phases[children], firsts


@dataclass(frozen=True, eq=False, kw_only=True)
class ActionSines(Sines):
    """`s' = sums(u)`. The state has no memory, and an episode starts from the result of a uniform action."""

    @property
    def graph(self) -> BoolArray:
        """`(n_latents, 2 * n_latents)`: no latent is read, and the inputs are read as `G` says."""
        return np.hstack([np.zeros_like(self.G), self.G]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise, given `(..., n_latents)` inputs."""
        return self.sums(inputs)

    def draw_episodes(self, generators: Sequence[np.random.Generator], n_noisy: int = 0) -> Episodes:
        """Draw one episode from each generator in turn, whose first state is distributed as later ones."""
        episodes = super().draw_episodes(generators, n_noisy)
        uniform = _erf(episodes.starts / math.sqrt(2))  # From standard normal to uniform on [-1, 1].
        return episodes._replace(starts=self.sums(ACTION_BOUND * uniform))


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeSines(Sines):
    """`s' = s + 0.5 sums(s)`. The one action does nothing."""

    @property
    def graph(self) -> BoolArray:
        """`(n_latents, n_latents + 1)`: the latents are read as `G` says, and the input is not."""
        return np.hstack([self.G, np.zeros((self.n_latents, 1))]) != 0

    def transition(self, states: Array, inputs: Array) -> Array:
        """Return the `(..., n_latents)` next states without noise. `inputs` is not read."""
        return states + STEP_SIZE * self.sums(states)

    def sample_states(self, world_seed: int) -> Array:
        """Return states from before and after steps, which in short episodes are spread differently."""
        before = super().sample_states(world_seed)
        return np.concatenate([before, self.transition(before, np.ones((len(before), 1)))])


def _published(settings: Settings, n: int, mechanism: str) -> EquationDynamics:
    waves = {"G": np.eye(n), "frequencies": np.ones(n), "phases": np.zeros(n)}
    if not mechanism.endswith("diagonal"):
        waves["frequencies"] = (np.arange(n) + 3) / np.pi
        waves["phases"] = np.arange(n, dtype=np.float64)
    if mechanism == "action-cyclic":
        check_count("n_latents", n, 3, MAX_LATENTS)  # With fewer, every latent would read every input.
        waves["G"] = np.eye(n) + np.roll(np.eye(n), 1, axis=0)
    if mechanism == "time-triangular":
        waves["G"] = np.tri(n)
    fields: dict[str, Any] = {name: frozen(array) for name, array in waves.items()}
    if mechanism.startswith("time"):
        return TimeSines(actions=DiscreteActions(1), **fields, **_fields(settings, n, horizon=1))
    actions = ContinuousActions(n, ACTION_BOUND)
    return ActionSines(actions=actions, **fields, **_fields(settings, n, LONG_HORIZON))


def _random(
    settings: Settings, n: int, n_actions: int | None, n_parents: int | None, n_targets: int | None
) -> EquationDynamics:
    most_parents = min(MAX_PARENTS, (n - 1) // 2)
    n_actions = check_count("n_actions", n if n_actions is None else n_actions, 1, 2 * n)
    n_parents = min(1, most_parents) if n_parents is None else n_parents
    n_parents = check_count("n_parents", n_parents, 0, most_parents)
    n_targets = check_count(
        "n_targets", min(2, n) if n_targets is None else n_targets, 1, min(n, MAX_TARGETS)
    )
    wanted = _fields(settings, n, LONG_HORIZON)
    stream = world_stream(settings.world_seed, "dynamics")
    # Screened at the defaults, so that the mechanisms stay the same in a sweep of the noise or the horizon.
    defaults = _fields(Settings(world_seed=settings.world_seed), n, LONG_HORIZON)
    actions = ContinuousActions(n_actions, ACTION_BOUND)
    # By chance a latent can get more children than the curves can tell apart, which an even graph avoids.
    for even in (False, True):
        graph = draw_graph(stream, n, n_actions, n_parents, n_targets, even=even)
        if (drawn := draw_mechanisms(stream, graph, actions=actions, **defaults)) is not None:
            return replace(drawn, **wanted)
    raise ValueError(
        "In every draw, some edge was weak or too like another of its parent's. "
        "Use a smaller n_parents, n_actions or n_targets."
    )


def _fields(settings: Settings, n: int, horizon: int) -> dict[str, Any]:
    """Return the fields of an `EquationDynamics` whose start and noise are independent across latents."""
    n_steps = horizon if settings.horizon is None else settings.horizon
    return {
        "n_latents": n,
        "horizon": check_count("horizon", n_steps, 1, MAX_HORIZON),
        "start_factor": _independent("initial_deviation", settings.initial_deviation, 1.0, n),
        "noise_factor": _independent("process_noise", settings.process_noise, PROCESS_NOISE, n),
        "reward_weights": settings.reward_weights(n),
    }


def _independent(name: str, given: float | None, default: float, n: int) -> Array | None:
    deviation = check_number(name, default if given is None else given, 0, MAX_DEVIATION)
    return frozen(deviation * np.eye(n)) if deviation else None
