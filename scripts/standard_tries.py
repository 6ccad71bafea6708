"""Learners that try the field's standard method on the rungs that stay open. docs/ladder.md lists the tries.

Each finds features as that method does, and leaves the sparse basis to `basis-search`. Run them from the root
of the repository:

    sparse-envs run scripts/standard_tries.py:cebra --task curved-25 --key dev --worlds 1
"""

from collections.abc import Callable

import numpy as np

from sparse_baselines import basis_search
from sparse_baselines.basis_search.decode.keypoints import tracked_places
from sparse_baselines.basis_search.explore import explore
from sparse_harness import Model, Problem, Transitions


def cebra(problem: Problem) -> Model:
    """Explores as `basis-search` does, and embeds the observations with the package CEBRA."""
    from adapters.with_cebra import learn

    data = explore(problem, np.random.default_rng(problem.seed))
    # Its features lie on a sphere, which has one direction fewer than they have entries.
    recorded = Problem.from_transitions(data, n_latents=(problem.n_latents or 31) + 1, seed=problem.seed)
    return _then_sparse(problem, data, learn(recorded, n_steps=5000).decode)


def keypoints(problem: Problem, n_keypoints: int = 8) -> Model:
    """Tracks more keypoints than the latents need, for three times as long, and keeps the best predicted."""
    data = problem.collect()
    places = tracked_places(data, n_keypoints, 1, problem.seed, effort=3)
    causes = np.hstack([places(data.observations), data.inputs])
    after = places(data.next_observations)
    shares = (after - causes @ np.linalg.lstsq(causes, after)[0]).var(axis=0) / after.var(axis=0)
    best = np.argsort(shares.reshape(-1, 2).sum(axis=1))[: (problem.n_latents or 2) // 2]
    return _then_sparse(problem, data, lambda rows: places(rows)[:, np.r_[2 * best, 2 * best + 1]])


def _then_sparse(problem: Problem, data: Transitions, decode: Callable[[np.ndarray], np.ndarray]) -> Model:
    before, after = decode(data.observations), decode(data.next_observations)
    steps = Transitions(before, data.inputs, after, episodes=data.episodes)
    sparse = basis_search.learn(
        Problem.from_transitions(steps, n_latents=problem.n_latents, seed=problem.seed)
    )
    return Model(lambda observations: sparse.decode(decode(observations)))
