"""Independent component analysis, for the learners that unmix residuals."""

import warnings

from sparse_baselines._shared.arrays import Array


def independent_rotation(
    white: Array, seed: int, *, contrast: str = "logcosh", n_iterations: int = 200, tolerance: float = 1e-6
) -> Array:
    """Return the `(n, n)` rotation whose rows make `(n_rows, n)` white rows most independent, by FastICA."""
    from sklearn.decomposition import FastICA  # Takes longer to import than most runs take.
    from sklearn.exceptions import ConvergenceWarning

    ica = FastICA(whiten=False, fun=contrast, max_iter=n_iterations, tol=tolerance, random_state=seed)
    # Gaussian directions have no best rotation, so the iteration need not settle.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        rotation: Array = ica.fit(white).components_
    return rotation
