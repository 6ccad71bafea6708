"""If the latents, or the shocks that move them, are independent and not Gaussian, ICA finds them.

On residuals this is the first stage of VAR-LiNGAM (Hyvärinen, Zhang, Shimizu and Hoyer 2010).
"""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.sources import independent_rotation
from sparse_baselines._shared.standard import standardise
from sparse_baselines._shared.steps import Steps, fitted_model
from sparse_baselines._shared.whitening import whiten, whiten_moments
from sparse_envs import check_choice, check_count
from sparse_harness import Model, Problem, Unsupported

# Dynamics this close to the identity, in white coordinates, only accumulate their shocks.
_ACCUMULATES = 0.1


def learn(
    problem: Problem, *, source: str = "residuals", contrast: str = "exp", n_iterations: int = 200
) -> Model:
    """FastICA on the autoregression's residuals, as in VAR-LiNGAM, or on the observations.

    Args:
        source: `"residuals"` or `"observations"`.
        contrast: FastICA's measure of non-Gaussianity: `"logcosh"`, `"exp"` or `"cube"`.
        n_iterations: the most that FastICA may take.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the source never varies, or the observations span over 256 dimensions.
    """
    check_choice("source", source, ("residuals", "observations"))
    check_choice("contrast", contrast, ("logcosh", "exp", "cube"))
    check_count("n_iterations", n_iterations, 1)
    observed = problem.collect()
    standard, data = standardise(observed, problem.n_latents)
    white, steps = whiten(data, problem.n_latents)
    signal = _shocks(steps) if source == "residuals" else steps.after - steps.after.mean(axis=0)
    to_white, missed = whiten_moments(signal)
    if not len(to_white):
        raise Unsupported(f"The {source} never vary, so they have no independent components.")
    rotation = independent_rotation(
        signal @ to_white.T, problem.seed, contrast=contrast, n_iterations=n_iterations, tolerance=1e-7
    )
    return fitted_model(standard.decoder(np.vstack([rotation @ to_white, missed]) @ white.matrix), observed)


def _shocks(steps: Steps) -> Array:
    """Return what the last state leaves unexplained: the noise, and the effects of the inputs."""
    state_weights = steps.fit().state_weights
    shocks = steps.after - steps.before @ state_weights.T
    # The mean shock of an accumulating system is a drift, which no choice of origin removes. Centring
    # one-hot shocks would also cost them a dimension.
    if np.linalg.norm(state_weights - np.eye(len(state_weights)), 2) < _ACCUMULATES:
        return shocks
    return shocks - shocks.mean(axis=0)
