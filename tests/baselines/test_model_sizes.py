"""A saved model holds its weights, and none of the steps that it was trained on."""

from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from sparse_baselines import (
    basis_search,
    contrastive_dynamics,
    curious,
    dictionary,
    ica,
    ivae,
    mechanism_sparsity,
    mechanism_sparsity_vae,
    sparse_jacobians,
)
from sparse_baselines.basis_search.decode.network import trained_decoder
from sparse_harness import Model, Problem

LEARNERS = {
    "sparse-jacobians": partial(sparse_jacobians.learn, n_steps=3, n_layers=1),
    "mechanism-sparsity-vae": partial(mechanism_sparsity_vae.learn, n_steps=3),
    "mechanism-sparsity-linear": partial(
        mechanism_sparsity.learn, encoder="mlp", n_mlp_steps=3, n_steps=3, n_rounds=1, n_restarts=1
    ),
    "ivae": partial(ivae.learn, encoder="mlp", n_mlp_steps=3, n_steps=3),
    "contrastive-dynamics": partial(contrastive_dynamics.learn, encoder="mlp", n_mlp_steps=3, n_steps=3),
    "basis-search": partial(basis_search.learn, effort=0.01),
    "basis-search's network": lambda problem: Model(trained_decoder(problem.collect(), 2, 0, 0.002)),
    "curious": partial(curious.learn, n_optimiser_steps=10),
    "curious-plus": partial(curious.learn_plus, n_restarts=1, n_annealing_steps=3),
    "dictionary": dictionary.learn,
    "ica": ica.learn,
}


@pytest.mark.parametrize("name", LEARNERS)
def test_a_models_size_does_not_grow_with_its_data(name):
    env = gym.make("VectorIncrement-v0", n_latents=2)
    small, large = (LEARNERS[name](Problem.from_env(env, budget, n_latents=2)) for budget in (500, 2500))
    saved = cloudpickle.dumps(large)
    assert len(saved) - len(cloudpickle.dumps(small)) < 2000  # Less than a byte for each further step.
    rows = np.eye(2)
    np.testing.assert_array_equal(cloudpickle.loads(saved).decode(rows), large.decode(rows))
