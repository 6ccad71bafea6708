"""Linear latent dynamics, as a layer."""

import torch
from torch import Tensor, nn

from sparse_baselines.neural.training import tensors
from sparse_baselines.steps import Steps


class Transition(nn.Module):
    """Predicts the next features from the last ones and the input. It starts at the fit to `steps`.

    Attributes:
        residuals: `(n_steps, n_features)`, of that least-squares fit.
    """

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        fitted = steps.fit()
        n_inputs = steps.inputs.shape[1]
        weights = torch.cat(tensors(fitted.state_weights.T, fitted.action_weights.T))
        n_regressors = steps.before.shape[1] + n_inputs
        self.weights = nn.Parameter(weights[:n_regressors].clone())
        self.bias = nn.Parameter(weights[n_regressors:].sum(dim=0))
        self.residuals = fitted.residuals

    def forward(self, before: Tensor, inputs: Tensor) -> Tensor:
        """Predict `(n_rows, n_features)` from features of that shape and `(n_rows, n_inputs)` inputs."""
        return torch.addmm(self.bias, torch.cat([before, inputs], dim=1), self.weights)
