"""A transition made of free curves, one for each edge, whose sums may interact through hidden units."""

import torch
from torch import Tensor, nn

# A curve is a line plus Gaussian bumps at these places, in deviations of its argument.
KNOTS = torch.linspace(-3, 3, 13)
RIDGE = 1e-3


class Mechanisms(nn.Module):
    """Each next feature is a sum of curves of its parents, plus `n_hidden` units that read other such sums.

    Without hidden units the mechanisms are additive, and with enough of them they are any smooth function.

    Args:
        graph: `(n_features, n_features + n_inputs)` booleans, the parents that each feature may read.
        straight_inputs: whether the inputs' curves are lines, which is enough for inputs of two values.
    """

    graph: Tensor
    mask: Tensor

    def __init__(self, graph: Tensor, n_hidden: int, *, straight_inputs: bool = False) -> None:
        super().__init__()
        n_features, n_causes = graph.shape
        n_terms = torch.full((n_causes,), 1 + len(KNOTS))
        if straight_inputs:
            n_terms[n_features:] = 1
        self.straight_inputs = straight_inputs
        self.register_buffer("graph", graph)
        mask = graph.T.repeat_interleave(n_terms, dim=0).repeat(1, 1 + n_hidden)
        self.register_buffer("mask", mask.float())
        self.weights = nn.Parameter(torch.randn(mask.shape) / self.mask.sum(dim=0).clamp(min=1).sqrt())
        self.biases = nn.Parameter(torch.zeros(mask.shape[1]))
        self.gains = nn.Parameter(torch.zeros(1, n_hidden, n_features))

    def forward(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Map `(n_rows, n_features)` features and `(n_rows, n_inputs)` inputs to the next features."""
        sums = torch.addmm(self.biases, self._terms(features, inputs), self.weights * self.mask)
        sums = sums.unflatten(1, (-1, len(self.graph)))
        return sums[:, 0] + (self.gains * nn.functional.silu(sums[:, 1:])).sum(dim=1)

    @torch.no_grad()
    def fit_curves(self, features: Tensor, inputs: Tensor, next_features: Tensor) -> None:
        """Set the additive part by ridge regression."""
        terms = self._terms(features, inputs).double()
        means = terms.mean(dim=0)
        terms -= means
        gram = terms.T @ terms / len(terms) + RIDGE * torch.eye(len(means))
        for child, target in enumerate(next_features.double().T):
            read = self.mask[:, child] > 0
            weights = torch.linalg.solve(gram[read][:, read], (target @ terms)[read] / len(terms))
            self.weights[read, child] = weights.to(self.weights.dtype)
            self.biases[child] = target.mean() - means[read] @ weights

    def jacobians(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Return each row's `(n_features, n_features + n_inputs)` derivatives."""
        causes = torch.cat([features, inputs], dim=1).requires_grad_()
        totals = self(*causes.tensor_split([len(self.graph)], dim=1)).sum(dim=0)
        return torch.stack([torch.autograd.grad(total, causes, retain_graph=True)[0] for total in totals], 1)

    @torch.no_grad()
    def strengths(self, features: Tensor, inputs: Tensor, basis: Tensor) -> Tensor:
        """Return, in the graph's shape, how far each child moves when a parent takes another row's value.

        Args:
            basis: `(n_features, n_features)`. Children and parents are the features `basis @ f`.
        """
        causes = torch.cat([features @ basis.T, inputs], dim=1)
        inverse = torch.linalg.inv(basis)
        effects = self(features, inputs)
        columns = []
        for parent in torch.eye(causes.shape[1], dtype=torch.bool):
            replaced = torch.where(parent, causes.roll(1, dims=0), causes)
            changes = self(replaced[:, : len(basis)] @ inverse.T, replaced[:, len(basis) :]) - effects
            columns.append((changes @ basis.T).square().mean(dim=0).sqrt())
        return torch.stack(columns, dim=1)

    def _terms(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Return the line and the bumps of each feature, and then those of each input."""
        of_inputs = inputs if self.straight_inputs else _line_and_bumps(inputs)
        return torch.cat([_line_and_bumps(features), of_inputs], dim=1)


def _line_and_bumps(values: Tensor) -> Tensor:
    values = values[:, :, None]
    # Far from a knot, the exponential would reach the subnormal numbers, which are slow.
    bumps = (-2 * (values - KNOTS).square()).clamp(min=-20).exp()
    return torch.cat([values, bumps], dim=2).flatten(1)
