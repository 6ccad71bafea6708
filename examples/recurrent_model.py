"""A world model with a memory. Score it with: sparse-envs run examples/recurrent_model.py --suite memory

A GRU reads a window of frames and the inputs between them, and gives a state. From that state alone, learned
dynamics must predict the next few frames. That finds hidden states, and so a high `r2`. Nothing asks for a
sparse basis, so the features stay mixtures of the latents.
"""

import numpy as np
import torch
from sklearn.decomposition import PCA
from torch import nn

from sparse_harness import Model, Problem, Transitions, Unsupported


def network(n_in: int, n_out: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_in, width), nn.SiLU(), nn.Linear(width, n_out))


class WorldModel(nn.Module):
    def __init__(self, n_sensors: int, n_inputs: int, n_states: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(n_sensors + n_inputs, width, batch_first=True)
        self.state = nn.Linear(width, n_states)
        self.change = network(n_states + n_inputs, n_states, width)
        self.frame = network(n_states, n_sensors, width)

    def forward(self, frames: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        """Return the state at each window's newest frame. Each frame comes with the input that led to it."""
        steps = torch.cat([frames, nn.functional.pad(inputs, (0, 0, 1, 0))], dim=2)
        return self.state(self.gru(steps)[0][:, -1])

    def loss(self, frames: torch.Tensor, inputs: torch.Tensor, window: int) -> torch.Tensor:
        """Read the first `window` frames, and then predict the last of those and all the rest."""
        states = [self(frames[:, :window], inputs[:, : window - 1])]
        for later in inputs[:, window - 1 :].unbind(dim=1):
            states.append(states[-1] + self.change(torch.cat([states[-1], later], dim=1)))
        return nn.functional.mse_loss(self.frame(torch.stack(states, dim=1)), frames[:, window - 1 :])


def learn(problem: Problem, n_steps: int = 2000, n_ahead: int = 6, width: int = 64) -> Model:
    if problem.n_latents is None:
        raise Unsupported("This learner needs the number of latents.")
    data = problem.collect()
    window, n_obs, n_inputs = min(problem.window, 12), problem.n_obs, problem.n_inputs

    # Compress first, since the windows repeat each frame many times.
    pca = PCA(min(n_obs, 16), whiten=True, random_state=problem.seed).fit(data.observations[:5000])
    before, after = pca.transform(data.observations), pca.transform(data.next_observations)
    steps = Transitions(before, data.inputs, after, episodes=data.episodes)
    n_frames = min(window + n_ahead, np.bincount(data.episodes).max() + 1)
    frames, inputs = (torch.tensor(part, dtype=torch.float32) for part in steps.windows(n_frames))

    model = WorldModel(frames.shape[2], n_inputs, problem.n_latents, width)
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=n_steps)
    for _ in range(n_steps):
        rows = torch.randint(len(frames), (128,))
        optimiser.zero_grad()
        model.loss(frames[rows], inputs[rows], window).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    model.double().requires_grad_(False)

    def decode(observations: np.ndarray, inputs: np.ndarray | None = None) -> torch.Tensor:
        """With a window of 1 the harness passes plain rows, and no inputs."""
        sensors = pca.transform(observations.reshape(-1, n_obs)).reshape(len(observations), window, -1)
        inputs = np.empty((len(sensors), 0, n_inputs)) if inputs is None else inputs
        return model(torch.tensor(sensors, dtype=torch.float64), torch.tensor(inputs, dtype=torch.float64))

    return Model(decode, window=window)
