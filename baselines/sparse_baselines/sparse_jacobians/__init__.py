"""`sparse-jacobians`: non-linear latents, in the basis where their mechanisms read the fewest parents."""

from sparse_baselines.sparse_jacobians.learner import learn

__all__ = ["learn"]
