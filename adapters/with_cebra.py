"""Contrastive embeddings of time series, by the package CEBRA.

It claims the latents only up to a linear map, also behind a non-linear mixing. Its positive pairs are
neighbours in time, or else two observations that follow the same action.
"""

import numpy as np
import torch
from cebra import CEBRA
from sklearn.preprocessing import StandardScaler

from sparse_harness import Model, Problem


def learn(problem: Problem, pairs: str = "time", temperature: float = 1.0, n_steps: int = 800) -> Model:
    torch.set_flush_denormal(True)  # Far negatives give numbers so small that they would slow it severalfold.
    data = problem.collect()
    scaler = StandardScaler().fit(data.observations)
    before, after = scaler.transform(data.observations), scaler.transform(data.next_observations)
    by_action = pairs == "action" and data.actions.ndim == 1 and len(np.unique(data.actions)) > 1
    cebra = CEBRA(
        model_architecture="offset1-model-mse",
        distance="euclidean",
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
    if by_action:
        cebra.fit(after, np.unique(data.actions, return_inverse=True)[1])
    else:
        cebra.fit(np.vstack([before, after]))
    return Model(lambda observations: cebra.transform(scaler.transform(observations)))
