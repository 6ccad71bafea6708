"""A normalising flow, grown a layer at a time, which flattens the surface on which the observations lie.

By default it reads no dynamics. It matters most where a step moves the state little: nearly any features then
predict themselves, so prediction alone cannot tell straight features from bent ones.
"""

from collections.abc import Callable, Sequence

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
    """An invertible layer: a whitening of `rows`, a square matrix, and a learned bend of each entry.

    Args:
        any_softness: whether each bend also learns its width, from a kink to a wide curve.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self, rows: Tensor, *, any_softness: bool = False) -> None:
        super().__init__()
        size = rows.shape[1]
        self.register_buffer("mean", rows.mean(dim=0))
        self.register_buffer("whitening", _whitening(rows))
        self.directions = nn.Parameter(torch.linalg.qr(torch.randn(size, size))[0].contiguous())
        self.places = nn.Parameter(torch.zeros(size))
        self.bends = nn.Parameter(torch.full((size,), FIRST_BEND))
        self.log_widening = nn.Parameter(torch.zeros(size)) if any_softness else None

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the new rows, and the mean log-determinant of the Jacobian up to a constant."""
        directions = self.directions / self.directions.norm(dim=0)
        inner = torch.addmm(self.places, rows - self.mean, self.whitening @ directions)
        log_widening = getattr(self, "log_widening", None)  # The layers of a model saved by 0.1.0 have none.
        softness = SOFTNESS if log_widening is None else SOFTNESS * (0.1 + log_widening.exp())
        sizes = (inner * inner + softness**2).sqrt()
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
        stages = self._stages(jittered_sample(rows, N_WHITENED_ROWS))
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


def gaussian_cost(rows: Tensor) -> Tensor:
    """Return minus the mean log-density of `(n_rows, size)` rows under their Gaussian, up to a constant."""
    return torch.linalg.slogdet(_covariance(rows))[1] / 2


def grow_flow(
    rows: Tensor,
    n_layers: int,
    n_steps: int,
    *,
    cost: Callable[[Tensor], Tensor] = gaussian_cost,
    batch_size: int = BATCH_SIZE,
    any_softness: bool = False,
    size: int | None = None,
) -> list[Bends]:
    """Return layers that make `(n_samples, ..., n_columns)` white rows as likely as they can.

    Each new layer is first trained alone, and then with those before it. A flow that is trained whole from
    the start spreads its bends over all layers, and finds none of them exactly.

    Args:
        n_steps: of the last joint training. Each earlier training has a fifth of that.
        cost: minus the log-density of a batch of samples after the flow, for each of their rows.
        any_softness: as for `Bends`.
        size: if given, only this many leading columns flow. The others reach `cost` as they are.
    """

    def train(layers: list[Bends], rows: Tensor, n_steps: int, learning_rate: float) -> None:
        def loss(progress: float) -> Tensor:
            flowed, stretch = through(layers, jittered_sample(rows, batch_size))
            return cost(flowed) - stretch

        descend(loss, nn.ModuleList(layers).parameters(), n_steps, learning_rate)

    layers: list[Bends] = []
    n_brief = max(1, n_steps // 5)
    for depth in range(n_layers):
        with torch.no_grad():
            flowed = through(layers, jittered_sample(rows, N_WHITENED_ROWS))[0]
        layers.append(Bends(flowed.flatten(end_dim=-2)[:, :size], any_softness=any_softness))
        train(layers[-1:], flowed, n_brief, NEW_LAYER_RATE)
        train(layers, rows, n_steps if depth == n_layers - 1 else n_brief, JOINT_RATE)
    return layers


def jittered_sample(rows: Tensor, n_samples: int) -> Tensor:
    """Return some of the samples, drawn with replacement, with a little noise."""
    return rows[torch.randint(len(rows), (n_samples,))] + JITTER * torch.randn(n_samples, *rows.shape[1:])


def through(layers: Sequence[Bends], rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows after all the layers, and the mean log-determinant of the Jacobian up to a constant.

    Columns beyond the layers' size stay as they are.
    """
    total = torch.zeros(())
    size = len(layers[0].mean) if layers else 0
    flat = rows.flatten(end_dim=-2)
    flowed = flat[:, :size]
    for layer in layers:
        flowed, stretch = layer(flowed)
        total = total + stretch
    return torch.cat([flowed, flat[:, size:]], dim=1).view(rows.shape), total


def _covariance(rows: Tensor) -> Tensor:
    centred = (rows - rows.mean(dim=0)).double()
    return centred.T @ centred / len(rows) + 1e-9 * torch.eye(rows.shape[1])


def _whitening(rows: Tensor) -> Tensor:
    """Return the matrix by which centred rows are multiplied to get unit covariance."""
    return torch.linalg.inv(torch.linalg.cholesky(_covariance(rows))).T.to(rows.dtype)
