"""Sparse identification of non-linear dynamics after principal components, by the package PySINDy.

It claims sparse equations in the coordinates that it is given, and does not look for better ones. So its
features are the latents only up to a linear map, and its model is as sparse as that basis allows.
"""

import numpy as np
import pysindy
from sklearn.decomposition import PCA

from sparse_harness import Model, Problem


def learn(problem: Problem, threshold: float = 0.05, degree: int = 1) -> Model:
    data = problem.collect()
    rank = max(np.linalg.matrix_rank(np.cov(data.next_observations.T), hermitian=True), 1)
    size = min(problem.n_latents, rank) if problem.n_latents else "mle"
    pca = PCA(size, whiten=True, random_state=problem.seed)
    after = pca.fit_transform(data.next_observations)
    # Products of many columns would be more terms than the steps can fit.
    is_small = after.shape[1] + problem.n_inputs <= 30
    library = pysindy.PolynomialLibrary(degree if is_small else 1)
    sindy = pysindy.DiscreteSINDy(pysindy.STLSQ(threshold), library)
    sindy.fit(pca.transform(data.observations), 1, x_next=after, u=data.inputs if problem.n_inputs else None)

    def transition(features: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(sindy.predict(features, inputs if problem.n_inputs else None))

    return Model(pca.transform, transition=transition)
