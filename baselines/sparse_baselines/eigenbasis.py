"""If no latent drives another, the latents are the eigenvectors of the observations' dynamics."""

import numpy as np
from scipy.linalg import cdf2rdf

from sparse_baselines._shared.standard import standardise
from sparse_baselines._shared.steps import fit_in_subspace
from sparse_harness import Model, Problem


def learn(problem: Problem) -> Model:
    """Diagonalises W_o; a complex pair of eigenvalues becomes a real 2 x 2 block."""
    standard, data = standardise(problem.collect(), problem.n_latents)
    axes, fitted = fit_in_subspace(data, problem.n_latents)
    _, vectors = cdf2rdf(*np.linalg.eig(fitted.state_weights))
    return Model(standard.decoder(np.linalg.pinv(vectors) @ axes))
