"""Completes the `spec` that Gymnasium gives an environment."""

import sys
from dataclasses import fields, replace
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec


class HorizonSpec(EnvSpec):
    """A spec whose `max_episode_steps` is the world's horizon, unless a limit was set on top of that.

    Gymnasium gives that field two meanings. Wrappers and users read it as the length of an episode. `make`
    and `make_vec` read it as a limit to impose, which would cut off an environment that is remade with a
    longer horizon. The environment ends its own episodes, so they are told only of a limit that was set.
    """

    horizon: int | None = None
    _limit: int | None = None

    @property
    def max_episode_steps(self) -> int | None:
        is_making = sys._getframe(1).f_globals.get("__name__") == EnvSpec.__module__
        return self._limit if is_making else self._limit or self.horizon

    @max_episode_steps.setter
    def max_episode_steps(self, limit: int | None) -> None:
        self._limit = limit

    def to_json(self) -> str:
        """Write the spec for a later `make`, so with only a limit that was set."""
        return EnvSpec.to_json(replace(self, max_episode_steps=self._limit))


class WorldSpec:
    """Tells the spec how long episodes are, which no id fixes, and keeps its arguments writable as JSON."""

    _spec: EnvSpec | None = None
    _world: Any

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = None
        if spec is not None:
            given = {field.name: getattr(spec, field.name) for field in fields(spec) if field.init}
            given["kwargs"] = {name: _plain(value) for name, value in spec.kwargs.items()}
            given["max_episode_steps"] = None
            self._spec = HorizonSpec(**given)
            self._spec.horizon = self._longest_episode()

    def _longest_episode(self) -> int:
        return self._world.horizon


def _plain(value: Any) -> Any:
    """Turn arrays, data frames, NumPy's numbers and enums into lists and Python's plain values."""
    if isinstance(value, Enum):
        return value.value
    is_array = hasattr(value, "__array__") or isinstance(value, list | tuple)
    return np.asarray(value).tolist() if is_array else value
