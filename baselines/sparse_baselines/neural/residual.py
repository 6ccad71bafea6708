"""A residual network that starts as a linear map."""

import torch
from torch import Tensor, nn


class Residual(nn.Module):
    """A linear map plus `depth` residual layers of `width` ReLUs. At first it copies its leading inputs."""

    def __init__(self, n_in: int, n_out: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(n_in, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.skip = nn.Parameter(torch.eye(n_in, n_out))
        self.last = nn.Parameter(torch.zeros(width, n_out))
        self.bias = nn.Parameter(torch.zeros(n_out))

    def forward(self, rows: Tensor) -> Tensor:
        """Map `(n_rows, n_in)` to `(n_rows, n_out)`."""
        hidden = self.first(rows).relu()
        for layer in self.layers:
            hidden = hidden + layer(hidden).relu()
        return torch.addmm(torch.addmm(self.bias, rows, self.skip), hidden, self.last)

    @torch.no_grad()
    def change_basis(self, basis: Tensor) -> None:
        """Follow the network by the `(n_out, n_out)` matrix `basis`, whose rows give the new outputs."""
        for parameter in (self.skip, self.last, self.bias):
            parameter.copy_(parameter @ basis.T)
