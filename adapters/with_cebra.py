"""Contrastive embeddings of time series, by the package CEBRA.

It claims the latents only up to a linear map, also behind a non-linear mixing. Its positive pairs are
neighbours in time, and it reads no inputs.
"""

from unittest.mock import patch

import numpy as np
import torch
from cebra import CEBRA
from cebra.distributions.base import HasGenerator
from sklearn.preprocessing import StandardScaler

from sparse_harness import Model, Problem


def learn(
    problem: Problem, distance: str = "cosine", temperature: float = 0.03, n_steps: int = 1000
) -> Model:
    torch.set_flush_denormal(True)  # Far negatives give numbers so small that they would slow it severalfold.
    data = problem.collect()
    scaler = StandardScaler().fit(data.observations)
    cebra = CEBRA(
        model_architecture={"cosine": "offset1-model", "euclidean": "offset1-model-mse"}[distance],
        distance=distance,
        output_dimension=problem.n_latents or min(problem.n_obs, 32),
        num_hidden_units=64,
        temperature=temperature,
        batch_size=256,
        learning_rate=0.003,
        max_iterations=n_steps,
        # CEBRA takes one series. At this offset it pairs each observation with its next one, and no other.
        time_offsets=len(data),
        device="cpu",
    )
    torch.manual_seed(problem.seed)
    # CEBRA's own generator of batches takes no seed, so they are drawn from torch's global one.
    with patch.object(HasGenerator, "randint", torch.randint):
        cebra.fit(scaler.transform(np.vstack([data.observations, data.next_observations])))
    return Model(lambda observations: cebra.transform(scaler.transform(observations)))
