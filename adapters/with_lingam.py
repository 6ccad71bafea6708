"""The two stages of VAR-LiNGAM, by the package lingam. It needs an older SciPy, and so runs under `--python`.

It claims the causal order among observed variables with independent shocks that are not Gaussian. Undoing
those instant effects gives the latents only if the mixing is triangular, and otherwise a linear map of them.
The package's own first stage takes one series without inputs, so that regression is done here.
"""

import lingam
import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression


def learn(data: dict, method: str = "DirectLiNGAM", n_rows: int = 3000):
    rank = max(np.linalg.matrix_rank(np.cov(data["next_observations"].T), hermitian=True), 1)
    size = min(data["n_latents"], rank) if data["n_latents"] else "mle"
    pca = PCA(size, random_state=data["seed"]).fit(data["next_observations"])
    # It is meant for the observed variables, so those are kept unless there are more than latents.
    reduce = pca.transform if pca.n_components_ < data["n_obs"] else np.asarray
    before, after = reduce(data["observations"]), reduce(data["next_observations"])
    causes = np.hstack([before, data["inputs"]])
    shocks = after - LinearRegression().fit(causes, after).predict(causes)
    if shocks.var(axis=0).min() < 1e-10 * after.var():
        shocks = after - before  # A world without noise has no residuals, and its actions are the shocks.
    rows = np.random.default_rng(data["seed"]).permutation(len(shocks))[:n_rows]
    effects = getattr(lingam, method)(random_state=data["seed"]).fit(shocks[rows]).adjacency_matrix_
    return lambda observations: reduce(observations) @ (np.eye(len(effects)) - effects).T
