"""Computes the true values that ship with the value track again, in place.

python scripts/value_truth.py
"""

import zlib

import numpy as np

from sparse_envs.control import DOMAINS, Domain
from sparse_harness.tracks.value.trial import TRUTH_FOLDER, Truth

N_TEST_STATES = 5_000
N_ROLLOUTS = 1_000
# Test states are drawn from a far longer run of the policy, so that few of them share an episode.
STEPS_PER_TEST_STATE = 100


def estimate_truth(domain: Domain, n_states: int, n_rollouts: int, rng: np.random.Generator) -> Truth:
    """Draw states as often as the policy visits them, and average `n_rollouts` returns from each."""
    visited = domain.sample(STEPS_PER_TEST_STATE * n_states, rng).states
    states = rng.choice(visited, n_states, replace=False)
    returns = np.array([domain.rollout_returns(states, rng) for _ in range(n_rollouts)])
    return Truth(states, returns.mean(axis=0), returns.var(axis=0, ddof=1))


def write_truths() -> None:
    """Estimate every domain's truth, replace the shipped files, and print the error that remains."""
    for name, domain in DOMAINS.items():
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        truth = estimate_truth(domain, N_TEST_STATES, N_ROLLOUTS, rng)
        np.savez_compressed(TRUTH_FOLDER / f"{name}.npz", **truth._asdict())
        # The mean size of a Gaussian error is sqrt(2 / pi) times its deviation.
        own_error = np.mean(np.sqrt(2 / np.pi * truth.variances / N_ROLLOUTS) / np.abs(truth.values))
        print(f"{name}: mean value {truth.values.mean():.1f}, expected MAPVE of these values {own_error:.4f}")


if __name__ == "__main__":
    write_truths()
