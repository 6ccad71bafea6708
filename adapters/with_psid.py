"""Subspace identification of a linear system with hidden states, by the package PSID.

It claims the states only up to a linear map. Its Kalman filter reads them from a window of frames.
"""

import numpy as np
import PSID
from sklearn.decomposition import PCA

from sparse_harness import Model, Problem, Unsupported


def learn(problem: Problem, horizon: int = 8, modal: bool = True) -> Model:
    data = problem.collect()
    window, n_inputs = problem.window, problem.n_inputs
    if problem.n_latents is None:
        raise Unsupported("It needs the number of latents.")
    pca = PCA(min(problem.n_obs, 16), whiten=True, random_state=problem.seed).fit(data.observations[:5000])
    starts = np.flatnonzero(~data.continues())[1:]
    before, after = (np.split(pca.transform(x), starts) for x in (data.observations, data.next_observations))
    # Each episode is a series of its own. No input follows its last frame.
    frames = [np.vstack([first, last[-1:]]).astype(float) for first, last in zip(before, after, strict=True)]
    inputs = [np.pad(part, ((0, 1), (0, 0))) for part in np.split(data.inputs, starts)] if n_inputs else None
    horizon = min(max(horizon, -(-problem.n_latents // pca.n_components_) + 1), len(frames[0]) // 2)
    if horizon < 2:
        raise Unsupported("It needs episodes of at least 4 frames.")
    system = PSID.IPSID(frames, U=inputs, nx=problem.n_latents, i=horizon)

    def filtered(row: np.ndarray) -> np.ndarray:
        # Its states are predictions, so the first that has read the newest frame is the one after that.
        sensors, pushes = np.hsplit(np.pad(row.reshape(window, -1), ((0, 1), (0, 0))), [pca.n_components_])
        return system.kalman(sensors, pushes if n_inputs else None, steady_state=False)[0][-1]

    # The filter is linear, so its answers to single impulses give it as one matrix.
    impulses = np.eye(window * (pca.n_components_ + n_inputs))
    weights = np.array([filtered(row) for row in impulses]) - filtered(0 * impulses[0])
    if modal:
        values, modes = np.linalg.eig(system.A)
        weights = weights @ np.linalg.pinv(np.where(values.imag >= 0, modes.real, modes.imag)).T

    def decode(observations: np.ndarray, inputs: np.ndarray | None = None) -> np.ndarray:
        inputs = np.empty((len(observations), 0, n_inputs)) if inputs is None else inputs
        sensors = pca.transform(observations.reshape(-1, problem.n_obs)).reshape(
            len(observations), window, -1
        )
        rows = np.concatenate([sensors, np.pad(inputs, ((0, 0), (0, 1), (0, 0)))], axis=2)
        return rows.reshape(len(rows), -1) @ weights

    return Model(decode, window=window)
