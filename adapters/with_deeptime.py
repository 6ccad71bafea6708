"""Time-lagged independent component analysis, or its relative VAMP, by the package deeptime.

It claims the most persistent linear features. They are the latents where those do not affect each other and
persist to different degrees. Otherwise they are a linear map of the latents. It reads no inputs.
"""

import numpy as np
from deeptime.decomposition import TICA, VAMP

from sparse_harness import Model, Problem, Unsupported


def learn(problem: Problem, method: str = "TICA", lag: int = 4) -> Model:
    data = problem.collect()
    windows = data.windows(lag + 1)[0].astype(float)
    if not len(windows):
        raise Unsupported(f"No episode has {lag} steps.")
    size = {"dim": problem.n_latents} if problem.n_latents else {"var_cutoff": 0.99}
    estimator = {"TICA": TICA, "VAMP": VAMP}[method](lagtime=lag, scaling=None, **size)
    pairs = np.ascontiguousarray(windows[:, 0]), np.ascontiguousarray(windows[:, -1])
    return Model(estimator.fit(pairs).fetch_model().transform)
