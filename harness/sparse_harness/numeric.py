"""Turns what users hand over into checked arrays."""

import numbers
import sys
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, as_array


def as_numpy(values: Any) -> Any:
    """Return a torch tensor as an array, and anything else as it is. Never imports torch."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(values, torch.Tensor):
        return values
    values = values.detach().cpu()
    return (values.double() if values.is_floating_point() else values).numpy()


def real_array(name: str, values: Any, n_axes: int, error: type[Exception] = ValueError) -> Array:
    """Return `values` in float64, or raise `error` unless they are real numbers along `n_axes` axes."""
    if np.ma.is_masked(values):
        raise error(f"{name} has masked entries. Drop those rows, or fill them in.")
    try:
        values = as_numpy(values)
        array = as_array(values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError):
        if fault := _first_non_number(values):
            raise error(f"{name} {fault}, but must hold real numbers.") from None
        kind = f"array of {values.dtype}" if isinstance(values, np.ndarray) else type(values).__name__
        raise error(
            f"{name} must be a rectangular array of real numbers, which this {kind} is not."
        ) from None
    if array.ndim != n_axes:
        raise error(
            f"{name} has shape {array.shape}, but must have {n_axes} {'axes' if n_axes > 1 else 'axis'}."
        )
    return array


def finite_array(name: str, values: Any, n_axes: int, error: type[Exception] = ValueError) -> Array:
    """Do what `real_array` does, and also raise `error` for a NaN or an infinity."""
    array = real_array(name, values, n_axes, error)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0]
        raise error(
            f"{name} holds {array[tuple(place)]} at {_place(values, place)}, but must be finite (no NaN)."
        )
    return array


def same_length(**arrays: Any) -> None:
    """Refuse arrays that differ in their number of rows."""
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise ValueError(f"The arrays differ in length: {lengths}. Give each the same number of rows.")


def sums_to_one(inputs: Array) -> bool:
    """Whether every row sums to 1, so that a bias cannot be told from the inputs' own effects."""
    return bool(np.all(abs(inputs @ np.ones(inputs.shape[1]) - 1) < 1e-9))


def _first_non_number(values: Any) -> str | None:
    """Say which cell of a table of unlike types is at fault, if one is."""
    if not hasattr(values, "columns") and getattr(values, "dtype", None) != np.dtype(object):
        return None
    for place, cell in np.ndenumerate(np.asarray(values, dtype=object)):
        if not isinstance(cell, numbers.Real | np.bool_):
            return f"holds {cell!r:.40} at {_place(values, place)}"
    return None


def _place(values: Any, place: Any) -> str:
    """Write an index, with the name of its column if `values` is a data frame."""
    named = f", in the column {values.columns[place[1]]!r:.60}" if hasattr(values, "columns") else ""
    return f"{list(map(int, place))}{named}"
