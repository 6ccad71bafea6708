"""Completes the `spec` that Gymnasium gives an environment."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec


class WorldSpec:
    """Tells the spec how long episodes are, which no id fixes, and keeps its arguments writable as JSON."""

    _spec: EnvSpec | None = None
    _world: Any

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(
            spec,
            max_episode_steps=self._longest_episode(),
            kwargs={name: _plain(value) for name, value in spec.kwargs.items()},
        )

    def _longest_episode(self) -> int:
        return self._world.horizon


def _plain(value: Any) -> Any:
    """Turn arrays, data frames and NumPy's numbers into lists and Python's."""
    is_array = hasattr(value, "__array__") or isinstance(value, list | tuple)
    return np.asarray(value).tolist() if is_array else value
