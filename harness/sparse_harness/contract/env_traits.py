"""What the spaces and the wrappers of a user's environment say about it."""

from typing import Any

import gymnasium as gym

# The history keeps every step in float64, so 10,000 steps of this many observations take 10 GB.
MAX_SIZE = 65_536


def check_spaces(env: Any) -> None:
    """Raise a `ValueError` unless `env` is a single environment whose spaces a problem can have."""
    if not isinstance(env, gym.Env):
        raise ValueError(
            f"Expected a single gymnasium.Env, as from gym.make, but got a {type(env).__name__}."
        )
    if not isinstance(env.action_space, gym.spaces.Discrete | gym.spaces.Box):
        raise ValueError(
            f"The action space {env.action_space} is not supported. Use Discrete or Box actions."
        )
    if not env.observation_space.is_np_flattenable:
        raise ValueError(
            f"The observation space {env.observation_space} cannot be flattened to a vector. "
            "Give it a fixed size with an ObservationWrapper."
        )
    for name, space in (("observation", env.observation_space), ("action", env.action_space)):
        if (size := gym.spaces.flatdim(space)) > MAX_SIZE:
            raise ValueError(
                f"The {name} space flattens to {size:,} numbers, and the limit is {MAX_SIZE:,}. "
                "Reduce it with a wrapper."
            )


def longest_episode(env: gym.Env[Any, Any]) -> int | None:
    """Return the least of the time limits on an environment, or None if it shows none."""
    # A spec holds only the outermost limit, and an environment that was not made by its id has no spec.
    limits = [getattr(getattr(env.unwrapped, "_world", None), "horizon", None)]
    while isinstance(env, gym.Wrapper):
        limits.append(env._max_episode_steps if isinstance(env, gym.wrappers.TimeLimit) else None)
        env = env.env
    limits.append(env.spec and env.spec.max_episode_steps)
    return min((limit for limit in limits if isinstance(limit, int)), default=None)


def mask_key(observations: gym.Space[Any]) -> str | None:
    """Return the key under which observations that are dictionaries hold the legal actions, if they do."""
    keys = observations.keys() if isinstance(observations, gym.spaces.Dict) else ()
    return next((key for key in ("action_mask", "action_masks") if key in keys), None)
