"""Refuses wrappers that make an environment differ from its world, which is all that the harness plays."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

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
