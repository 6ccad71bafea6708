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
    size = min(problem.n_latents, rank) if problem.n_latents else "mle"
    pca = PCA(size, whiten=True, random_state=problem.seed)
    after = pca.fit_transform(data.next_observations)
    before = pca.transform(data.observations)
    # The actions' effects stay in the residuals, as shocks. The innovations are without them.
    causes = np.hstack([before, data.inputs]) if source == "innovations" else before
    residuals = after - LinearRegression().fit(causes, after).predict(causes)
    signals = after if source == "observations" else residuals
    if is_exact := np.linalg.eigvalsh(np.atleast_2d(np.cov(signals.T)))[0] < 1e-10:
        signals = after - before  # A world without noise has no residuals, and its actions are the shocks.
    whitening, rotation, _ = picard(
        signals.T, ortho=ortho, extended=extended, centering=not is_exact, random_state=problem.seed
    )
    return Model(lambda observations: pca.transform(observations) @ (rotation @ whitening).T)
