"""Puts a user's own Gymnasium environment behind the batched reset and step, if its spaces allow that."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded

from sparse_envs import World
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import Batch, Copies, Start, Step
from sparse_harness.contract.spec import ProblemSpec, as_rows, is_image
from sparse_harness.errors import Unsupported

# The history keeps every step in float64, so 10,000 steps of this many observations take 10 GB.
MAX_SIZE = 65_536


class OwnEnv:
    """Opens batches of an environment: one copy is the environment itself, and more are deep copies."""

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        budget: int,
        n_latents: int | None,
        discount: float,
        seed: int,
        window: int,
    ):
        _check_spaces(env)
        space = env.action_space
        self.env = env
        self.rng = np.random.default_rng([seed, 1])
        self.holder: object = None
        # Under a wrapper that changes the actions, what the environment says about them is out of date.
        own_actions = space == env.unwrapped.action_space
        # Our own environments say what drove a step, which in a game is more than the agent's action.
        world = getattr(env.unwrapped, "_world", None)
        world = world if isinstance(world, World) else None
        self.reports_inputs = world is not None and own_actions
        self.has_mask_method = hasattr(env, "action_masks") or (
            own_actions and env.has_wrapper_attr("action_masks")
        )
        self._mask_key = _mask_key(env.observation_space) if own_actions else None
        n_actions = gym.spaces.flatdim(space)
        # Other environments' pixels stay the plain numbers that they are.
        shape = env.observation_space.shape or ()
        has_images = world is not None and is_image(shape) and env.observation_space.dtype == np.uint8
        self.spec = ProblemSpec(
            observation_shape=shape if has_images else (gym.spaces.flatdim(env.observation_space),),
            n_actions=n_actions,
            n_inputs=getattr(world, "n_inputs", 0) if self.reports_inputs else n_actions,
            n_latents=n_latents,
            horizon=_longest_episode(env),
            budget=budget,
            window=window,
            discount=discount,
            seed=seed,
            action_seed=seed,
            box=space if isinstance(space, gym.spaces.Box) else None,
            parallel=False,
        )

    def open(self, n_copies: int) -> Batch:
        """Return a batch of `n_copies`, or raise `Unsupported` if the environment cannot be copied."""
        if n_copies == 1:
            return _EnvBatch(self, [self.env])
        try:
            return _EnvBatch(self, [copy.deepcopy(self.env) for _ in range(n_copies)])
        except (TypeError, copy.Error) as error:
            raise Unsupported(
                f"The environment cannot be copied ({error}), so it has no vector form."
            ) from None


class _EnvBatch:
    def __init__(self, source: OwnEnv, envs: list[gym.Env[Any, Any]]) -> None:
        self._source, self._envs = source, envs
        self._indices = np.arange(len(envs))
        self._masked = source.has_mask_method or source._mask_key is not None

    def reset(self, copies: Copies) -> Start:
        if len(self._envs) == 1:
            self._source.holder = self
        starts = [
            self._envs[i].reset(seed=int(self._source.rng.integers(2**31))) for i in self._indices[copies]
        ]
        return Start(*self._read(copies, *zip(*starts, strict=True)))

    def step(self, copies: Copies, actions: Any) -> Step:
        source, space = self._source, self._source.env.action_space
        if len(self._envs) == 1 and source.holder is not self:
            raise ResetNeeded("Another call has used the environment since this episode began. Call reset.")
        if isinstance(space, gym.spaces.Discrete):
            actions = (actions + space.start).tolist()
        # Each gets a copy, since some environments clip their action in place.
        steps = [
            self._envs[i].step(copy.copy(action))
            for i, action in zip(self._indices[copies], actions, strict=True)
        ]
        seen, rewards, terminated, truncated, infos = zip(*steps, strict=True)
        if source.reports_inputs:
            inputs = [info["inputs"] for info in infos]
        else:
            inputs = [gym.spaces.flatten(space, action) for action in actions]
        observations, masks = self._read(copies, seen, infos)
        paid = _finite("a reward", np.array([np.asarray(reward, float).item() for reward in rewards]))
        flags = np.array(terminated, dtype=bool), np.array(truncated, dtype=bool)
        return Step(observations, paid, *flags, np.array(inputs, float), masks)

    def _read(self, copies: Copies, seen: Any, infos: Any) -> tuple[Array, BoolArray | None]:
        space, spec = self._source.env.observation_space, self._source.spec
        observations = np.array([gym.spaces.flatten(space, item) for item in seen], dtype=float)
        if observations.shape[1] != spec.n_obs:
            raise ValueError(
                f"The environment returned an observation of {observations.shape[1]} numbers, but its "
                f"observation_space has {spec.n_obs}. Make the two agree."
            )
        self._masked |= any("action_mask" in info for info in infos)
        masks = self._masks(copies, seen, infos) if self._masked and spec.box is None else None
        if is_image(spec.observation_shape):
            return as_rows(np.array(seen)), masks
        return _finite("an observation", observations), masks

    def _masks(self, copies: Copies, seen: Any, infos: Any) -> BoolArray:
        """Read them from `info` as in Gymnasium, the observation as in PettingZoo, or else the method."""
        masks = np.ones((len(infos), self._source.spec.n_actions), dtype=bool)
        for row, index, observation, info in zip(masks, self._indices[copies], seen, infos, strict=True):
            mask = info.get("action_mask")
            if mask is None and self._source._mask_key:
                mask = observation[self._source._mask_key]
            if mask is None and self._source.has_mask_method:
                mask = self._envs[index].get_wrapper_attr("action_masks")()
            if mask is None:
                continue
            if np.shape(mask) != row.shape:
                raise ValueError(
                    f"The environment's action mask has shape {np.shape(mask)}. Give it an entry for each of "
                    f"the {len(row)} actions."
                )
            row[:] = mask
        return masks


def _check_spaces(env: Any) -> None:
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


def _longest_episode(env: gym.Env[Any, Any]) -> int | None:
    """Return the least of the time limits on an environment, or None if it shows none."""
    # A spec holds only the outermost limit, and an environment that was not made by its id has no spec.
    limits = [getattr(getattr(env.unwrapped, "_world", None), "horizon", None)]
    while isinstance(env, gym.Wrapper):
        limits.append(env._max_episode_steps if isinstance(env, gym.wrappers.TimeLimit) else None)
        env = env.env
    limits.append(env.spec and env.spec.max_episode_steps)
    return min((limit for limit in limits if isinstance(limit, int)), default=None)


def _mask_key(observations: gym.Space[Any]) -> str | None:
    """Return the key under which observations that are dictionaries hold the legal actions, if they do."""
    keys = observations.keys() if isinstance(observations, gym.spaces.Dict) else ()
    return next((key for key in ("action_mask", "action_masks") if key in keys), None)


def _finite(what: str, values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The environment returned {what} with a NaN or an infinity. End the episode before that; "
            "the earlier steps are in problem.history."
        )
    return values
