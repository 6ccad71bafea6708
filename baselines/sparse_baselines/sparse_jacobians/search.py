"""Searches for the linear basis of the features in which a transition's Jacobians have the fewest entries."""

import torch
from torch import Tensor

N_STARTS = 8
N_PATTERNS = 96
LEARNING_RATE = 0.05
# An entry counts a half where its root mean square is at a floor, which falls from the first to the last.
FIRST_FLOOR = 1.0
LAST_FLOOR = 0.2
# Without this charge for correlated features, all could become the one that has the fewest parents.
SPREAD = 3.0
# The present basis is kept unless another saves this many edges.
LEAST_GAIN = 1.0


def sparsest_basis(jacobians: Tensor, covariance: Tensor, n_steps: int) -> Tensor:
    """Return the `(n, n)` matrix whose rows give the new features, each of deviation 1.

    The present basis is one start, and random rotations are the others.

    Args:
        jacobians: `(n_rows, n, n + n_inputs)`, of the next features, at some states and inputs.
        covariance: `(n, n)`, of the features.
        n_steps: of gradient descent from each start, at least 1.
    """
    n = len(covariance)
    patterns = _patterns(jacobians)
    covariance = covariance + 1e-5 * covariance.trace() * torch.eye(n)
    factor = torch.linalg.cholesky(covariance)
    whitening = torch.linalg.inv(factor)
    # In white coordinates, a row of length 1 is a feature of deviation 1.
    rows = torch.cat([factor[None], torch.linalg.qr(torch.randn(N_STARTS - 1, n, n))[0]]).requires_grad_()
    optimiser = torch.optim.Adam([rows], betas=(0.9, 0.98))
    for step in range(n_steps):
        progress = step / n_steps
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - progress)
        bases = torch.nn.functional.normalize(rows, dim=2) @ whitening
        costs = _costs(bases, patterns, FIRST_FLOOR * (LAST_FLOOR / FIRST_FLOOR) ** progress)
        optimiser.zero_grad()
        costs.sum().backward()
        optimiser.step()
    bases = torch.cat([covariance.diagonal().rsqrt().diag()[None], bases.detach()])
    costs = _costs(bases, patterns, LAST_FLOOR).nan_to_num(torch.inf)
    costs[0] -= LEAST_GAIN
    return bases[costs.argmin()]


def _patterns(jacobians: Tensor) -> Tensor:
    """Return a few matrices whose sum of squares is nearly the Jacobians' mean square, in every basis."""
    _, sizes, directions = torch.linalg.svd(jacobians.flatten(1) / len(jacobians) ** 0.5, full_matrices=False)
    return (sizes[:, None] * directions)[:N_PATTERNS].unflatten(1, jacobians.shape[1:])


def _costs(bases: Tensor, patterns: Tensor, floor: float) -> Tensor:
    """Return a soft count of the edges in each of the `(n_starts, n, n)` bases."""
    n = bases.shape[1]
    of_features, of_inputs = torch.einsum("sij,pjk->sipk", bases, patterns).tensor_split([n], dim=3)
    of_features = torch.einsum("sipk,skl->sipl", of_features, torch.linalg.inv(bases))
    squares = torch.cat([of_features.square().sum(dim=2), of_inputs.square().sum(dim=2)], dim=2)
    return (squares / (squares + floor**2)).sum(dim=(1, 2)) - SPREAD * torch.linalg.slogdet(bases)[1]
