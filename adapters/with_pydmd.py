"""Dynamic mode decomposition with control, by the package PyDMD.

It claims the eigenvalues and modes of linear dynamics. The features are the modes' coordinates, which are the
latents only where those do not affect each other. Otherwise they are a linear map of the latents.
"""

import numpy as np
from pydmd import DMD, DMDc
from pydmd.utils import compute_rank

from sparse_harness import Model, Problem


def learn(problem: Problem, centre: bool = False, variant: str = "modes") -> Model:
    data = problem.collect()
    origin = data.observations.mean(axis=0) * centre
    before, after = (data.observations - origin).T, (data.next_observations - origin).T
    inputs = (data.inputs - data.inputs.mean(axis=0) * centre).T
    rank = min(problem.n_latents or compute_rank(before), np.linalg.matrix_rank(before))
    n_effects = np.linalg.matrix_rank(inputs) if inputs.size else 0
    options = {"svd_rank": int(rank), "tlsq_rank": int(rank + n_effects) * (variant == "total")}
    if n_effects:
        n_kept = min(rank + n_effects, np.linalg.matrix_rank(np.vstack([before, inputs])))
        # DMDc takes one series. At this lag it pairs each observation with its own next one, and no other.
        dmd = DMDc(**options, svd_rank_omega=int(n_kept), lag=len(data)).fit(
            np.hstack([before, after]), inputs
        )
    else:
        dmd = DMD(**options).fit(before, after)
    # The real and the imaginary part of a mode span the plane of a complex pair.
    real_modes = np.where(dmd.eigs.imag >= 0, dmd.modes.real, dmd.modes.imag)
    if variant == "subspace":
        return Model(np.linalg.svd(real_modes, full_matrices=False)[0].T)
    return Model(np.linalg.pinv(real_modes))
