"""The optimisers: SOAP and Adam to search, and L-BFGS to finish."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.optimisers import Soap


def tensors(*arrays: Array) -> list[Tensor]:
    """Return the arrays in torch's default precision. Those that have it already are not copied."""
    return [torch.as_tensor(array, dtype=torch.get_default_dtype()) for array in arrays]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator, and give the caller's state back afterwards."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(seed)
        yield


def descend(
    loss: Callable[[float], Tensor], parameters: Iterable[Tensor], n_steps: int, learning_rate: float
) -> None:
    """Minimise `loss(progress)`, as progress goes from 0 to 1 and the rate warms up and falls to zero.

    Matrices move by SOAP, and all other parameters by Adam.
    """
    parameters = list(parameters)
    matrices = [(weights, Soap(weights.detach().numpy())) for weights in parameters if weights.ndim == 2]
    adam = torch.optim.Adam([other for other in parameters if other.ndim != 2], betas=(0.9, 0.98), fused=True)
    for step in range(n_steps):
        progress = (step + 0.5) / n_steps
        rate = learning_rate * min(1.0, 20 * progress, 1.5 * (1 - progress))
        adam.param_groups[0]["lr"] = rate
        adam.zero_grad()
        loss(progress).backward()
        adam.step()
        for weights, soap in matrices:
            assert weights.grad is not None
            soap.step(weights.grad.numpy(), rate)
            weights.grad = None


def converge(loss: Callable[[], Tensor], parameters: Iterable[Tensor], n_steps: int) -> None:
    """Run L-BFGS on `loss()` for at most `n_steps` iterations."""
    optimiser = torch.optim.LBFGS(
        list(parameters), max_iter=n_steps, history_size=10, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value

    optimiser.step(evaluate)
