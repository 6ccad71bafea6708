"""The two-stage descent beside the same loss under autograd and `torch.optim.Adam`, at n = 5."""

import gymnasium as gym
import numpy as np
import torch

from sparse_baselines._shared.steps import fit_observation_model
from sparse_baselines.curious.sparse_model import DescentModel
from sparse_baselines.curious.sparsity import Sparsity
from sparse_baselines.curious.two_stage import TwoStage
from sparse_harness import Problem

N_STEPS = 1000


def test_a_round_of_the_sparse_stage(ratio):
    data = Problem.from_env(gym.make("sparse_envs:VectorIncrement-v0", encoder="gaussian"), 5000).collect()
    start = np.eye(5) + 5 * np.random.default_rng(0).standard_normal((5, 5))

    def ours():
        design = TwoStage(start.copy(), Sparsity(form="penalty", weight=1, p=1, n_nonzero=10, radius=10))
        settings = {"learning_rate": 5e-3, "degeneracy_weight": 1, "temperature": False}
        DescentModel(design, n_steps=N_STEPS, n_optimisers=1, **settings).refit(data, 1.0)

    def plain_torch():
        fitted = fit_observation_model(data.observations, data.inputs, data.next_observations)
        w_o, w_a = map(torch.tensor, fitted[:2])
        decoder = torch.tensor(start, requires_grad=True)
        optimiser = torch.optim.Adam([decoder], lr=5e-3)
        for _ in range(N_STEPS):
            inverse = decoder.inverse()
            optimiser.zero_grad()
            sum(part.abs().sum() for part in (decoder @ w_o @ inverse, decoder @ w_a, inverse)).backward()
            optimiser.step()

    assert ratio(ours, plain_torch, rounds=5) > 3
