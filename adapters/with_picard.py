"""Independent component analysis of the residuals of a linear model, by the package python-picard.

It claims the latents, where the mixing is linear and their shocks are independent and not Gaussian.
"""

import numpy as np
from picard import picard
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

from sparse_harness import Model, Problem, Unsupported


def learn(problem: Problem, source: str = "residuals", ortho: bool = True, extended: bool = True) -> Model:
    data = problem.collect()
    rank = np.linalg.matrix_rank(np.cov(data.next_observations.T), hermitian=True)
    if not rank:
        raise Unsupported("The observations never change.")
    pca = PCA(min(problem.n_latents or rank, rank), whiten=True, random_state=problem.seed)
    after = pca.fit_transform(data.next_observations)
    before = pca.transform(data.observations)
    causes = np.hstack([before, data.inputs])
    residuals = after - LinearRegression().fit(causes, after).predict(causes)
    signals = {"residuals": residuals, "changes": after - before, "observations": after}[source]
    if is_exact := np.linalg.eigvalsh(np.atleast_2d(np.cov(signals.T)))[0] < 1e-10:
        signals = after - before  # A world without noise has no residuals, and its actions are the shocks.
    whitening, rotation, _ = picard(
        signals.T, ortho=ortho, extended=extended, centering=not is_exact, random_state=problem.seed
    )
    return Model(lambda observations: pca.transform(observations) @ (rotation @ whitening).T)
