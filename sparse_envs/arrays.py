"""The array types of the three packages."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def as_array(values: Any) -> NDArray[Any]:
    """Do what `np.asarray` does, but give numbers and not objects for a data frame of unlike numeric types.

    >>> as_array(np.array([0.5, True], dtype=object))
    array([0.5, 1. ])
    """
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object and array.size else array


def frozen(values: ArrayLike) -> Array:
    """Return a read-only float64 copy."""
    array = np.array(values, dtype=np.float64, order="C")
    array.flags.writeable = False
    return array


class ReadOnlyArrays:
    """Keeps the arrays of a frozen dataclass read-only. They come out of a copy or a pickle writable."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for value in state.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        self.__dict__.update(state)
