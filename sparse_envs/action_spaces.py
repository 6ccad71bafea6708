"""Gymnasium's discrete spaces, whose `sample` also takes our boolean masks. Its own take only `int8`."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


class Discrete(spaces.Discrete):  # type: ignore[type-arg,unused-ignore]
    """The actions of one environment."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Return a random action, which is a legal one if the `(n,)` `mask` marks any."""
        return super().sample(_as_int8(mask), probability)


class MultiDiscrete(spaces.MultiDiscrete):  # type: ignore[type-arg,unused-ignore]
    """An action for each copy in a vector environment."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        """Return a random action for each copy. `mask` is an array or a tuple, with a row for each."""
        return super().sample(None if mask is None else tuple(map(_as_int8, mask)), probability)


@batch_space.register(Discrete)
def _batched(space: Discrete, n: int = 1) -> MultiDiscrete:
    return MultiDiscrete(np.full(n, space.n), start=np.full(n, space.start), seed=deepcopy(space.np_random))


def _as_int8(mask: Any) -> Any:
    return np.asarray(mask, np.int8) if np.asarray(mask).dtype == bool else mask
