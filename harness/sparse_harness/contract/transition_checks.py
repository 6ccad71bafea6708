"""Checks the arrays that a user hands to `Transitions`, alone and against each other."""

import math
from typing import Any

import numpy as np

from sparse_envs.arrays import Array, BoolArray
from sparse_harness.contract.spec import as_rows, is_image
from sparse_harness.numeric import as_numpy, finite_array


def table(name: str, values: Any) -> Array:
    """Return `values` as a finite float64 array with a row for each step, or raise a `ValueError`."""
    if len(shape := _shape(values)) == 1:
        discrete = ", or np.eye(n_actions)[actions] for discrete actions" if name == "inputs" else ""
        raise ValueError(
            f"{name} has shape {shape}, but needs a row for each step and a column for each quantity. "
            f"Use [{name}] for a single step, np.asarray({name})[:, None] for a single quantity{discrete}."
        )
    return finite_array(name, values, 2)


def observation_table(name: str, values: Any) -> tuple[Array, tuple[int, ...]]:
    """Return vectors or images as rows, and the shape of one observation, or raise a `ValueError`."""
    shape = _shape(values)[1:]
    if not is_image(shape):
        rows = table(name, values)
        return rows, rows.shape[1:]
    images = np.asarray(as_numpy(values))
    if images.dtype == np.uint8 and not np.ma.is_masked(values):
        return as_rows(images), shape
    if images.dtype.kind != "f" or np.ma.is_masked(values) or not ((images >= 0) & (images <= 1)).all():
        raise ValueError(f"The images in {name} must be uint8, or floats from 0 to 1, with none masked.")
    return images.reshape(-1, math.prod(shape)).astype(np.float32, copy=False), shape


def check_same_order(observations: Any, next_observations: Any) -> None:
    """Raise a `ValueError` for two data frames that have the same columns in another order."""
    before, after = (list(getattr(values, "columns", ())) for values in (observations, next_observations))
    if before != after and set(before) == set(after):
        raise ValueError(
            "The columns of next_observations are those of observations in another order. Sort them."
        )


def column_names(argument: str, given: Any, values: Any, n_columns: int) -> tuple[str, ...] | None:
    """Return the `given` names, or else those of `values` if it is a data frame with names, or else None.

    Raises:
        ValueError: unless there is a name for each column.
    """
    if given is None:
        titles = list(getattr(values, "columns", ()))
        return tuple(titles) if titles and all(isinstance(title, str) for title in titles) else None
    names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if len(names) != n_columns:
        raise ValueError(f"{argument} must be a list of {n_columns} names, but is {given!r:.80}.")
    return tuple(map(str, names))


def is_one_hot(inputs: Array) -> BoolArray:
    """Mark the rows that hold a single 1 among zeros."""
    return (np.count_nonzero(inputs, axis=1) == 1) & (inputs.sum(axis=1) == 1)


def check_actions(actions: Any, inputs: Array, masks: BoolArray | None) -> None:
    """Raise a `ValueError` if the actions, the inputs and any masks cannot be those of the same steps.

    Inputs need not be one-hot actions: in a game they count every player's moves. Where they are, they must
    be the actions given.
    """
    n_inputs = inputs.shape[1]
    n_actions = n_inputs if masks is None else masks.shape[1]
    if actions.ndim == 2:
        if actions.shape != inputs.shape or not np.allclose(actions, inputs, rtol=1e-6, atol=0):
            raise ValueError(
                "Continuous actions are the inputs themselves, but these differ. Leave them out."
            )
        if n_actions != n_inputs:
            raise _wrong_width(n_actions, n_inputs)
        return
    one_hot = is_one_hot(inputs)
    # An illegal action leaves its row of inputs at zero.
    illegal = masks is not None and ~inputs.any(axis=1)
    are_actions = one_hot.any() and (one_hot | illegal).all()
    agree = ~one_hot | (inputs.argmax(axis=1) == actions) if are_actions else np.ones(len(actions), bool)
    # A game's inputs have a block of columns for each player.
    if are_actions and agree.all() and (not n_actions or n_inputs % n_actions):
        raise _wrong_width(n_actions, n_inputs)
    limit = n_actions if masks is not None or are_actions else math.inf
    if (outside := (actions < 0) | (actions >= limit)).any():
        span = "at least 0" if limit == math.inf else f"from 0 to {limit - 1}"
        raise ValueError(
            f"actions holds {actions[outside][0]} in row {outside.argmax()}, but must be {span}."
        )
    if n_actions == n_inputs and not agree.all():
        row = agree.argmin()
        raise ValueError(
            f"Row {row} has the action {actions[row]}, but its inputs are one-hot for the action "
            f"{inputs[row].argmax()}. Make them agree, or leave actions out."
        )


def _shape(values: Any) -> tuple[int, ...]:
    """Return the shape of an array, or that which nested lists have if they are all like their first."""
    if isinstance(values, list | tuple):
        return (len(values), *(_shape(values[0]) if values else ()))
    return tuple(getattr(values, "shape", ()))


def _wrong_width(n_columns: int, n_actions: int) -> ValueError:
    return ValueError(
        f"action_masks has {n_columns} columns. Give it one for each of the {n_actions} actions."
    )
