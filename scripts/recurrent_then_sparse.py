"""A try at the top of the `hidden` ladder: a recurrent model's states, unmixed by sparse-jacobians.

From the repository's root: sparse-envs run scripts/recurrent_then_sparse.py --task hidden-mechanisms
"""

import numpy as np

from examples import recurrent_model
from sparse_baselines import sparse_jacobians
from sparse_harness import Model, Problem, Transitions


def learn(problem: Problem, n_steps: int = 20_000) -> Model:
    """Train the recurrent example for `n_steps`, and run sparse-jacobians on its states."""
    recurrent = recurrent_model.learn(problem, n_steps=n_steps)
    parts = []
    for episode in problem.history.split_episodes():
        states = recurrent.decode(*episode.windows(recurrent.window))
        parts.append((states[:-1], episode.inputs[recurrent.window - 1 :], states[1:]))
    steps = Transitions(*map(np.concatenate, zip(*parts, strict=True)))
    sparse = sparse_jacobians.learn(
        Problem.from_transitions(steps, n_latents=problem.n_latents, seed=problem.seed)
    )
    return Model(
        lambda frames, inputs: sparse.decode(recurrent.decode(frames, inputs)),
        window=recurrent.window,
        transition=sparse.transition,
    )
