"""A normalising flow, grown a layer at a time, which flattens the surface on which the observations lie.

It reads no dynamics. It matters most where a step moves the state little: nearly any features then predict
themselves, so prediction alone cannot tell straight features from bent ones.
"""

import torch
from torch import Tensor, nn

from sparse_baselines._shared.neural.training import descend

BATCH_SIZE = 256
# The half-width of a bend, in deviations of its input.
SOFTNESS = 0.1
FIRST_BEND = 0.3
# Below 1, so that no slope reaches 0.
MAX_BEND = 0.95
# Noise that keeps the likelihood bounded on observations that are discrete or exact.
JITTER = 0.003
NEW_LAYER_RATE = 0.03
JOINT_RATE = 0.008
N_WHITENED_ROWS = 32_768


class Bends(nn.Module):
    """An invertible layer: a whitening of `rows`, a square matrix, and a learned bend of each entry."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        size = rows.shape[1]
        self.register_buffer("mean", rows.mean(dim=0))
        self.register_buffer("whitening", _whitening(rows))
        self.directions = nn.Parameter(torch.linalg.qr(torch.randn(size, size))[0].contiguous())
        self.places = nn.Parameter(torch.zeros(size))
        self.bends = nn.Parameter(torch.full((size,), FIRST_BEND))

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new rows, and the mean log-determinant of the Jacobian up to a constant."""
        directions = self.directions / self.directions.norm(dim=0)
        inner = torch.addmm(self.places, rows - self.mean, self.whitening @ directions)
        sizes = (inner * inner + SOFTNESS**2).sqrt()
        bends = MAX_BEND * self.bends.tanh()
        stretch = (bends * inner / sizes).log1p().sum() / len(rows) + torch.linalg.slogdet(directions)[1]
        return torch.addcmul(inner, bends, sizes), stretch


class Unfolding(nn.Module):
    """Maps rows to every stage of a flow, each whitened: its output first, and the rows themselves last.

    The output's columns are ordered by how much of the observations they explain.

    Args:
        rows: `(n_rows, size)` white rows, to which the outputs are standardised.
        spreads: `(size,)`, the deviation of each column before it was whitened.
    """

    matrix: Tensor
    mean: Tensor

    def __init__(self, layers: list[Bends], rows: Tensor, spreads: Tensor) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers).requires_grad_(False)
        stages = self._stages(_sample(rows, N_WHITENED_ROWS))
        whitenings = [_whitening(stage) for stage in stages]
        flat = (stages[-1] - stages[-1].mean(dim=0)) @ whitenings[-1]
        # The flow's other directions hold amplified noise, which explains nothing of the observations.
        axes = torch.linalg.svd(flat.T @ (stages[0] * spreads))[0]
        whitenings[-1] = whitenings[-1] @ axes
        self.register_buffer("matrix", torch.block_diag(*reversed(whitenings)))
        self.register_buffer("mean", torch.cat(stages[::-1], dim=1).mean(dim=0))

    def forward(self, rows: Tensor) -> Tensor:
        """Map `(n_rows, size)` to `(n_rows, (n_layers + 1) * size)`."""
        return (torch.cat(self._stages(rows)[::-1], dim=1) - self.mean) @ self.matrix

    def _stages(self, rows: Tensor) -> list[Tensor]:
        stages = [rows]
        for layer in self.layers:
            stages.append(layer(stages[-1])[0])
        return stages


def grow_flow(rows: Tensor, n_layers: int, n_steps: int) -> list[Bends]:
    """Return layers that make `(n_rows, size)` white rows as likely as they can under a Gaussian.

    Each new layer is first trained alone, and then with those before it. A flow that is trained whole from
    the start spreads its bends over all layers, and finds none of them exactly.

    Args:
        n_steps: of the last joint training. Each earlier training has a fifth of that.
    """
    layers: list[Bends] = []
    n_brief = max(1, n_steps // 5)
    for depth in range(n_layers):
        with torch.no_grad():
            flowed = _through(layers, _sample(rows, N_WHITENED_ROWS))[0]
        layers.append(Bends(flowed))
        _train(layers[-1:], flowed, n_brief, NEW_LAYER_RATE)
        _train(layers, rows, n_steps if depth == n_layers - 1 else n_brief, JOINT_RATE)
    return layers


def _train(layers: list[Bends], rows: Tensor, n_steps: int, learning_rate: float) -> None:
    def loss(progress: float) -> Tensor:
        flowed, stretch = _through(layers, _sample(rows, BATCH_SIZE))
        return torch.linalg.slogdet(_covariance(flowed))[1] / 2 - stretch

    descend(loss, nn.ModuleList(layers).parameters(), n_steps, learning_rate)


def _sample(rows: Tensor, n_rows: int) -> Tensor:
    return rows[torch.randint(len(rows), (n_rows,))] + JITTER * torch.randn(n_rows, rows.shape[1])


def _through(layers: list[Bends], rows: Tensor) -> tuple[Tensor, Tensor]:
    total = torch.zeros(())
    for layer in layers:
        rows, stretch = layer(rows)
        total = total + stretch
    return rows, total


def _covariance(rows: Tensor) -> Tensor:
    centred = (rows - rows.mean(dim=0)).double()
    return centred.T @ centred / len(rows) + 1e-9 * torch.eye(rows.shape[1])


def _whitening(rows: Tensor) -> Tensor:
    """Return the matrix by which centred rows are multiplied to get unit covariance."""
    return torch.linalg.inv(torch.linalg.cholesky(_covariance(rows))).T.to(rows.dtype)
