"""The latent states that `reset(options={"state": s})` asks for."""

from typing import Any

import numpy as np

from sparse_envs.arrays import Array, as_array

MAX_STATE = 1e12


def chosen_state(options: dict[str, Any] | None, *shapes: tuple[int, ...]) -> Array | None:
    """Return a float64 copy of `options["state"]`, or None if there is none.

    Raises:
        ValueError: unless it has one of `shapes`, and holds real numbers of size at most `MAX_STATE`.
    """
    given = (options or {}).get("state")
    if given is None:
        return None
    wanted = f"Use real numbers in the shape {' or '.join(map(str, shapes))}."
    try:
        state = as_array(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError(f"options['state'] is not an array of real numbers. {wanted}") from None
    if state.shape not in shapes:
        raise ValueError(f"options['state'] has shape {state.shape}. {wanted}")
    if not (abs(state) <= MAX_STATE).all():
        raise ValueError(f"options['state'] holds a NaN or a value past {MAX_STATE:g}. Use smaller numbers.")
    return state
