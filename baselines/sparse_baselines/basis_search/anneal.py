"""Cools noisy descents on a smooth count of the entries, for systems whose actions do not give the basis.

The count has countless shallow minima. A descent that is cooled slowly enough leaves them, as rows settle one
after another. It starts among bases whose features are uncorrelated in the noise and the initial state.
"""

from dataclasses import replace

import numpy as np

from sparse_baselines.basis_search.descent import Chains, Schedule, descend
from sparse_baselines.basis_search.system import System, are_alike, is_well_conditioned, unit_rows
from sparse_envs.arrays import Array

# Successive batches vary the count, since a false basis that wins under one seldom wins under all.
WIDTHS = 0.08, 0.065, 0.1
VOLUME_WEIGHTS = 1.1, 1.0, 0.8
NOISE = 0.92, 0.48
# Of the first batch, for each entry of the basis. Each later batch takes as many more, up to the bound.
STEPS_PER_ENTRY = 3
MIN_STEPS = 100
MAX_STEPS = 12_000
# Small systems need many starts, and large ones slow cooling.
ENTRIES_PER_BATCH = 2400
# The determinant keeps the rows apart while they search, but it also bends them, so it fades at the end.
FINE = Schedule(n_steps=200, widths=(0.08, 0.02), noise=(0.3, 0.0), volume_weight=0.1, spares_strongest=False)
N_KEPT = 3


def schedule(n: int, batch: int) -> Schedule:
    """Return the cooling of a batch, counted from 0, for a system of size `n`."""
    return Schedule(
        n_steps=min((batch + 1) * max(STEPS_PER_ENTRY * n**2, MIN_STEPS), MAX_STEPS),
        widths=(WIDTHS[batch % 3],) * 2,
        noise=NOISE,
        volume_weight=VOLUME_WEIGHTS[batch % 3],
        spares_strongest=batch % 4 != 3,
    )


def search_frame(system: System, starts: Array) -> Array:
    """Return the basis that best whitens the noise, and the `(n_episodes, n)` initial states if enough."""
    if len(starts) < 3 * system.size:
        return _mean_whitening([system.noise])
    return _mean_whitening([system.noise, np.atleast_2d(np.cov(starts.T))])


def annealed(
    system: System,
    frame: Array,
    plan: Schedule,
    rng: np.random.Generator,
    *,
    origin_pull: float | None = None,
) -> tuple[Array, Array]:
    """Return the `(n_kept, n, n)` best few bases of one batch that differ, and their `(n_kept, n)` drifts.

    Args:
        frame: `(n, n)`, a basis in which the latents are thought to be roughly orthogonal.
        origin_pull: if given, a drift to take from every action's effect is searched for too, with this price
            on its square. Otherwise the drifts are zero.
    """
    n = system.size
    effects = frame @ system.action_matrix
    scale = max(np.linalg.norm(effects) / np.sqrt(max(effects.shape[1], 1)), 1e-9)
    state = frame @ system.state_matrix @ np.linalg.inv(frame)
    model = np.hstack([state, effects / scale]).astype(np.float32)
    n_chains = max(ENTRIES_PER_BATCH // max(n, 4) ** 2, 1)
    bases = np.linalg.qr(rng.standard_normal((n_chains, n, n), dtype=np.float32))[0]
    chains = Chains(bases, None if origin_pull is None else np.zeros((n_chains, n, 1), np.float32))
    try:
        chains = descend(model, chains, replace(plan, origin_pull=origin_pull or 0.0), rng)
        chains = descend(model, chains, FINE, rng)
    except np.linalg.LinAlgError:  # Huge entries can drive two rows together. The batch then finds nothing.
        return np.zeros((0, n, n)), np.zeros((0, n))
    kept = _distinct(chains.bases)
    bases = chains.bases[kept] @ frame
    shifts = np.zeros((len(kept), n, 1)) if chains.shifts is None else chains.shifts[kept]
    return unit_rows(bases), -scale * np.linalg.solve(bases, shifts)[..., 0]


def _distinct(bases: Array) -> list[int]:
    """Return the first few of `(n_bases, n, n)` that are well conditioned, and unlike those before them."""
    kept: list[int] = []
    for index, basis in enumerate(bases):
        if is_well_conditioned(basis) and not any(are_alike(basis, bases[other]) for other in kept):
            kept.append(index)
        if len(kept) == N_KEPT:
            break
    return kept


def _mean_whitening(covariances: list[Array]) -> Array:
    """Return the matrix that whitens the geometric mean of covariances. One that is zero counts as white."""
    n = len(covariances[0])
    frame = np.eye(n)
    full = [c + (1e-3 * np.trace(c) / n + 1e-9) * np.eye(n) for c in covariances]
    for _ in range(5):
        spectra = [np.linalg.eigh(frame @ c @ frame.T) for c in full]
        values, axes = np.linalg.eigh(np.mean([v * np.log(w) @ v.T for w, v in spectra], axis=0))
        frame = (axes * np.exp(-values / 2)).T @ frame
    return frame
