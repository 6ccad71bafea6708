"""Subspace identification: the states of a linear system whose sensors do not show them all."""

import numpy as np
from scipy.linalg import solve_triangular

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import Windows, flat_rows, spans

MAX_WINDOWS = 50_000
MAX_COLUMNS = 4096
# Of a standardised column's variance. It lets columns repeat each other, as those without noise do.
_RIDGE = 1e-9


def subspace_states(data: Transitions, window: int, n_future: int) -> tuple[Array, Array]:
    """Find the mixtures of a window that best predict later observations, beyond what later inputs do.

    This is Larimore's canonical variate analysis. If the system is linear with `n` states, the first `n`
    mixtures estimate the state at the window's newest frame, in some basis. They give that frame itself no
    weight, so its noise is no state. It reads up to 50,000 windows.

    Args:
        data: steps, of which some unbroken ones must hold `window + n_future` frames.
        window: the frames that a state is read from.
        n_future: the later frames that it must predict, beside the newest.

    Returns:
        The `(n_mixtures, n_columns)` weights, which give mixtures of deviation 1, and the correlation of each
        with the future, from the highest. The columns are the two arrays of `data.windows(window)`, flattened
        and set side by side.

    Raises:
        ValueError: if there are too few windows, or they hold over 4,096 numbers each.
    """
    n_steps = check_count("window", window, 2) + check_count("n_future", n_future, 0) - 1
    steps = spans(data.continues(), n_steps)
    n_columns = (n_steps + 1) * data.observations.shape[1] + n_steps * data.inputs.shape[1]
    if not n_columns <= min(len(steps) - 1, MAX_COLUMNS):
        raise ValueError(
            f"There are {len(steps):,} windows of {n_steps + 1} frames, with {n_columns:,} numbers each. Use "
            f"shorter ones, so that they hold under {MAX_COLUMNS:,} numbers and fewer than there are windows."
        )
    steps = steps[:: len(steps) // MAX_WINDOWS + 1]
    frames, inputs = Windows(data.observations, data.inputs, data.next_observations, steps).arrays()
    later_inputs = inputs[:, window - 1 :].reshape(len(steps), n_future * inputs.shape[2])
    past = flat_rows(frames[:, : window - 1], inputs[:, : window - 1])
    columns = np.hstack([later_inputs, past, frames[:, window - 1 :].reshape(len(steps), -1)])
    columns -= columns.mean(axis=0)
    deviations = columns.std(axis=0)
    deviations[deviations == 0] = 1
    gram = columns.T @ columns / np.outer(deviations, deviations) / len(steps)
    root = np.linalg.cholesky(gram + _RIDGE * np.eye(len(gram)))
    # Without its first block, the factor is that of what the later inputs leave unexplained.
    of_past = slice(later_inputs.shape[1], later_inputs.shape[1] + past.shape[1])
    of_future = root[of_past.stop :, of_past.start :]
    white_future = np.linalg.qr(of_future.T)[0].T
    _, correlations, axes = np.linalg.svd(white_future[:, : past.shape[1]], full_matrices=False)
    weights = solve_triangular(root[of_past, of_past], axes.T, lower=True, trans="T").T / deviations[of_past]
    n_obs = frames.shape[2]
    return np.insert(weights, [(window - 1) * n_obs] * n_obs, 0, axis=1), correlations
