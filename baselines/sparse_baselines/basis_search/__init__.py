"""`basis-search`: fit the dynamics in any basis, then search for the basis in which they are sparsest.

Its stages are `explore`, `decode`, `fit` and `search`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.misfit import Misfit
from sparse_baselines._shared.standard import Standard, standardise
from sparse_baselines._shared.steps import Steps
from sparse_baselines._shared.whitening import is_wide, whiten_features
from sparse_baselines.basis_search.decode import can_train, flow_decoder, keypoint_decoder, network_decoder
from sparse_baselines.basis_search.decode.hidden_states import HiddenStates, hidden_states
from sparse_baselines.basis_search.explore import explore
from sparse_baselines.basis_search.fit import count_latents
from sparse_baselines.basis_search.search import sparse_model
from sparse_baselines.basis_search.search.approximate import is_approximate
from sparse_harness import Model, Problem, Transitions, UsageError

MAX_EFFORT = 1000
# A window holds only this many of the leading components of each frame.
MAX_SENSORS = 32
# Where the leading components of images leave this share unpredicted, they can be too poor to show a bend.
LOST_SHARE = 0.25


def learn(problem: Problem, *, effort: float = 1.0) -> Model:
    """Searches for the basis in which the fitted dynamics are sparsest, behind a network if need be.

    Where a task has a window, it first finds the states that no one frame shows.

    Images and curved mixings need the `torch` extra. Without it, they get a warning and a poorer model.

    Args:
        effort: multiplies the bounds on the work, which are counts, so that a run repeats.

    Raises:
        UsageError: if `effort` is not above 0 and at most 1,000.
        Unsupported: if the observations never change.
    """
    if isinstance(effort, bool) or not isinstance(effort, int | float) or not 0 < effort <= MAX_EFFORT:
        raise UsageError(f"effort={effort!r} is not a number above 0 and up to {MAX_EFFORT}. Try effort=1.")
    rng = np.random.default_rng(problem.seed)
    explored = explore(problem, rng)
    standard, data = standardise(explored, problem.n_latents)
    steps = Steps.of(data)
    steps.check_varies()
    projection = whiten_features(steps)
    n_predicted = count_latents(steps.mapped(projection))
    sensors = projection[: min(n_predicted, MAX_SENSORS)]
    projection = projection[: problem.n_latents or n_predicted]
    steps = steps.mapped(projection)
    misfit = Misfit.of(steps, rng)
    decode = places = None
    is_curved = is_wide(problem.observation_shape) or n_predicted > len(projection)
    is_image = len(problem.observation_shape) > 1
    is_lost = is_image and steps.fit().residuals.var() > LOST_SHARE
    if is_curved and (misfit.may_be_mixing or is_lost) and can_train(steps):
        decode = places = (
            keypoint_decoder(explored, steps, problem.window, problem.seed, effort) if is_image else None
        )
        if decode is None and misfit.may_be_mixing:
            decode = network_decoder(explored, steps, problem.seed, effort)
    if decode is None and misfit.may_be_mixing:
        decode = flow_decoder(
            lambda observations: standard(observations) @ projection.T, steps, misfit, rng, effort
        )
    if decode is not None:
        steps = replace(Steps.of(explored).mapped(decode), inputs=steps.inputs)
    if problem.window > 1:
        sense = places or (lambda observations: standard(observations) @ sensors.T)
        sensed = steps if places else Steps.of(data).mapped(sensors)
        readings = Transitions(sensed.before, data.inputs, sensed.after, episodes=data.episodes)
        states = hidden_states(readings, problem.window, problem.n_latents)
        if states is not None and states.improve_on(steps, is_same_input=decode is places):
            return _with_memory(states, standard, sense, rng, effort)
    if decode is None:
        basis, dynamics = sparse_model(steps, rng, effort, is_approximate=is_approximate(steps, misfit))
        rows = basis @ projection
        return Model(standard.decoder(rows), **standard.dynamics(dynamics, rows)._asdict(), refit=True)
    basis, dynamics = sparse_model(steps, rng, effort, is_learned=True)
    return Model(
        lambda observations: decode(observations) @ basis.T,
        **standard.dynamics(dynamics)._asdict(),
        refit=True,
    )


def _with_memory(
    states: HiddenStates,
    standard: Standard,
    sense: Callable[[Array], Array],
    rng: np.random.Generator,
    effort: float,
) -> Model:
    """Return the sparsest model of `states`, which are read from what `sense` makes of each observation."""
    basis, dynamics = sparse_model(states.steps, rng, effort, is_learned=True)
    read = states.decode

    def decode(observations: Array, inputs: Array) -> Array:
        values = sense(np.concatenate(observations)).reshape(*observations.shape[:2], -1)
        return read(values, standard.inputs(inputs)) @ basis.T

    return Model(decode, window=states.window, **standard.dynamics(dynamics)._asdict(), refit=True)
