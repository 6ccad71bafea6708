"""Refuses rules so loose that a model which has learned nothing would pass."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from sparse_envs import World
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.tracks.recovery.metrics import DEFAULT_TOLERANCE
from sparse_harness.tracks.recovery.scoring.features import spread
from sparse_harness.tracks.recovery.scoring.judge import Rules, judge
from sparse_harness.tracks.recovery.scoring.probes import draw_probes, unmixed

# A first look at this few steps clears the rules that are far from letting such a model pass.
_N_FIRST_STEPS = 256
_FAR = 10


def check_rules(world: World, rules: Rules) -> None:
    """Raise `UsageError` if a model that does nothing is `solved` under these rules.

    Where the truth is unique none is, whatever the tolerance, since it must unmix the latents and have every
    true edge.
    """
    if rules.unique_truth or world.graph is None:
        return
    rng = np.random.default_rng(0)
    is_widened = rules.tolerance > DEFAULT_TOLERANCE
    if not is_widened:
        states, _, next_states = world.probes(_N_FIRST_STEPS, rng)
        changes = ((next_states - states) ** 2).mean(axis=0)
        if changes.sum() > _FAR * rules.tolerance * states.var(axis=0).sum():
            return
    probes = unmixed(draw_probes(world, rng))
    if not spread(probes.latents)[0].all():  # A run refuses that, and says why.
        return
    steps = StepArrays(probes.latents, probes.inputs, probes.next_latents)
    identity = np.eye(world.n_latents)
    no_effects = np.zeros((world.n_latents, world.n_inputs))
    models = {
        "claims that nothing changes": Model(identity, state_matrix=identity, action_matrix=no_effects),
        "always predicts zero": Model(identity, state_matrix=0 * identity, action_matrix=no_effects),
    }
    for description, model in models.items():
        if judge(model, probes, steps, rules, rng).scores["solved"]:
            raise _too_loose(rules, description)
    if is_widened and world.linear_encoder and world.A_s is not None:
        raw = Model(world.E[: world.n_latents])

        def is_solved(tolerance: float) -> bool:
            return judge(raw, probes, steps, rules._replace(tolerance=tolerance), rng).scores["solved"]

        # In a small or dense world every basis is as sparse as the truth, which is no fault of the tolerance.
        if is_solved(rules.tolerance) and not is_solved(DEFAULT_TOLERANCE):
            raise _too_loose(rules, "returns the observations as they are")


def _too_loose(rules: Rules, description: str) -> UsageError:
    return UsageError(
        f"With tolerance = {rules.tolerance:g} and no unique truth, a model that {description} would be "
        "solved. Use a smaller tolerance."
    )


N_COMPARED_STEPS = 1000
# These only check or record, and playing them could write files or open windows.
_PASSIVE = (
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.HumanRendering,
)


def check_wrappers(env: Any, *, whole_steps: bool) -> None:
    """Play copies of a single or vector environment with and without its wrappers, and compare them.

    Args:
        whole_steps: whether rewards and the ends of episodes must agree too, or only observations.

    Raises:
        ValueError: if they differ, with the wrappers' names.
    """
    inner = env.unwrapped
    if isinstance(inner, gym.vector.SyncVectorEnv):
        check_wrappers(inner.envs[0], whole_steps=whole_steps)
    elif isinstance(inner, gym.vector.AsyncVectorEnv):
        check_wrappers(inner.env_fns[0](), whole_steps=whole_steps)
    layers = []
    while env is not inner:
        layers.append(env)
        env = env.env
    active = [layer for layer in layers if type(layer) not in _PASSIVE]
    if not active:
        return
    try:
        wrapped = copy.deepcopy(active[0])
    except (TypeError, RuntimeError, copy.Error) as error:
        fault: str | None = f"cannot be copied to see what it changes ({error})"
    else:
        fault = _difference(wrapped, copy.deepcopy(inner), whole_steps)
    if fault:
        names = " and ".join(type(layer).__name__ for layer in active)
        raise ValueError(
            f"The environment inside {names} {fault}, but scores come from the unwrapped world. Remove the "
            "wrapper, or use the world's own arguments, such as mixing, observation_noise and horizon."
        )


def _difference(wrapped: Any, bare: Any, whole_steps: bool) -> str | None:
    if wrapped.action_space != bare.action_space:
        return "takes other actions"
    bare.action_space.seed(0)
    ended = True
    for number in range(N_COMPARED_STEPS):
        if ended:
            shown, true = (env.reset(seed=number) for env in (wrapped, bare))
        else:
            action = bare.action_space.sample()
            shown, true = (env.step(copy.copy(action)) for env in (wrapped, bare))
        if not _same(shown[0], true[0]):
            return "shows other observations"
        if whole_steps and not _same(shown[1:-1], true[1:-1]):
            return "gives other rewards or ends its episodes at other times"
        ended = np.any([*shown[2:-1], *true[2:-1]]).item()
    return None


def _same(shown: Any, true: Any) -> bool:
    """Whether two values agree, up to the rounding of float32."""
    return np.shape(shown) == np.shape(true) and np.allclose(shown, true, rtol=1e-6, atol=1e-9)
