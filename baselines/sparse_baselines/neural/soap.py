"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of a matrix's gradients, which needs far fewer steps."""

import torch
from torch import Tensor

_MOMENTUM = 0.9
_MEMORY = 0.98
_STEPS_PER_BASIS = 20


class Soap:
    """The optimiser of one matrix, `weights`, which each step changes in place."""

    def __init__(self, weights: Tensor) -> None:
        self._weights = weights
        self._mean = torch.zeros_like(weights)
        self._power = torch.zeros_like(weights)
        self._moments = [torch.zeros(size, size) for size in weights.shape]
        self._bases = [torch.eye(size) for size in weights.shape]
        self._n_steps = 0

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move the matrix against its gradient, and clear that."""
        gradient = self._weights.grad
        self._weights.grad = None
        assert gradient is not None
        self._moments[0].addmm_(gradient, gradient.T, beta=_MEMORY)
        self._moments[1].addmm_(gradient.T, gradient, beta=_MEMORY)
        self._n_steps += 1
        if self._n_steps % _STEPS_PER_BASIS == 0:
            self._turn()
        left, right = self._bases
        turned = left.T @ gradient @ right
        self._mean.lerp_(turned, 1 - _MOMENTUM)
        self._power.lerp_(turned.square_(), 1 - _MEMORY)
        move = self._mean / self._power.sqrt().add_(1e-8)
        self._weights.addmm_(left @ move, right.T, alpha=-learning_rate)

    def _turn(self) -> None:
        """Renew the eigenbases, and carry Adam's averages over to them."""
        bases = [torch.linalg.eigh(moment.double())[1].to(moment.dtype) for moment in self._moments]
        left, right = (new.T @ old for new, old in zip(bases, self._bases, strict=True))
        self._mean = left @ self._mean @ right.T
        self._power = left.square() @ self._power @ right.square().T
        self._bases = bases
