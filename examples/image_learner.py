"""A whole learner for images. Score it with: sparse-envs run examples/image_learner.py:learn --suite ladder

A sprite's place is close to a linear function of the pixels. Many such functions follow the latents in some
way, but where the latents have linear dynamics with a memory, a linear model predicts them best. This learner
keeps the most predictable directions, and lets `basis-search` unmix them.
"""

import numpy as np
from sklearn.decomposition import PCA

from sparse_baselines import basis_search
from sparse_harness import Model, Problem, Transitions, Unsupported


def learn(problem: Problem, n_components: int = 100) -> Model:
    if len(problem.observation_shape) != 3 or problem.n_latents is None:
        raise Unsupported("This learner needs images, and the number of latents.")
    data = problem.collect()

    # Compress first: a regression of the pixels on themselves would have n_obs ** 2 weights.
    pca = PCA(n_components, whiten=True, svd_solver="randomized", random_state=problem.seed)
    after = pca.fit_transform(data.next_observations)
    before = pca.transform(data.observations)

    # The components have unit variance, so the predictions vary most where they are best.
    x = np.hstack([before, data.inputs, np.ones((len(data), 1))])
    predictions = x @ np.linalg.lstsq(x, after)[0]
    directions = np.linalg.eigh(np.cov(predictions.T))[1][:, -problem.n_latents :]

    steps = Transitions(before @ directions, data.inputs, after @ directions, episodes=data.episodes)
    unmixed = basis_search.learn(
        Problem.from_transitions(steps, n_latents=problem.n_latents, seed=problem.seed)
    )
    return Model(lambda rows: unmixed.decode(pca.transform(rows) @ directions))
