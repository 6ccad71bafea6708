"""`sparse-jacobians`: non-linear latents, in the basis where their mechanisms read the fewest parents.

It flattens the observations, then trains a decoder and its transition in rounds, with searches between.
"""

import torch
from torch import Tensor

from sparse_baselines._shared.neural.components import Components, collect_steps, components_of
from sparse_baselines._shared.neural.flow import Unfolding, grow_flow
from sparse_baselines._shared.neural.predictable import Residual, train_decoder
from sparse_baselines._shared.neural.training import seeded
from sparse_baselines.sparse_jacobians.mechanisms import Mechanisms
from sparse_baselines.sparse_jacobians.search import sparsest_basis
from sparse_envs import check_count, check_flag, check_number
from sparse_harness import Model, Problem

WIDTH = 64
DEPTH = 2
N_HIDDEN = 4
N_FITTED_ROWS = 16_384
N_PROBED_ROWS = 2048
LEARNING_RATE = 0.004


def learn(
    problem: Problem, *, n_steps: int = 800, n_layers: int = 5, threshold: float = 0.15, sparsity: bool = True
) -> Model:
    """Non-linear latents and dynamics, in the basis where the mechanisms read the fewest parents.

    Args:
        n_steps: of the optimiser in each of the three rounds. All other work is in proportion.
        n_layers: of the flow that flattens the observations, from 0 to 16.
        threshold: an edge is kept if replacing its parent's value moves its child by this many deviations.
        sparsity: without it, the same rounds run with no search for a basis, and with every edge.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or there are over 32 latents or 128 inputs.
    """
    check_count("n_steps", n_steps, 3)
    check_count("n_layers", n_layers, 0, 16)
    check_number("threshold", threshold, 0)
    check_flag("sparsity", sparsity)
    data = components_of(collect_steps(problem), problem.n_latents)
    with seeded(problem.seed):
        layers = grow_flow(data.before, n_layers, 5 * n_steps // 2)
        data = data.through(Unfolding(layers, data.before, data.spreads))
        decoder = Residual(data.before.shape[1], data.n_latents, WIDTH, DEPTH)
        graph = torch.ones(data.n_latents, data.n_latents + data.inputs.shape[1], dtype=torch.bool)
        # Bent features would need interactions, so a first round without any straightens them.
        mechanisms = _train(data, decoder, graph, n_steps, n_hidden=0, whiteness=0.5)
        if sparsity:
            _sparsen(data, decoder, mechanisms, n_steps // 3)
        mechanisms = _train(data, decoder, graph, n_steps)
        if sparsity:
            graph = _sparsen(data, decoder, mechanisms, n_steps // 3) > threshold
        mechanisms = _train(data, decoder, graph, n_steps)
    return data.model(decoder, mechanisms)


def _train(
    data: Components,
    decoder: Residual,
    graph: Tensor,
    n_steps: int,
    n_hidden: int = N_HIDDEN,
    whiteness: float = 0.1,
) -> Mechanisms:
    """Return new mechanisms on `graph`, trained together with the decoder."""
    mechanisms = Mechanisms(graph, n_hidden, straight_inputs=data.inputs_are_flags())
    mechanisms.fit_curves(*_decoded(data, decoder, N_FITTED_ROWS))
    train_decoder(data, decoder, mechanisms, n_steps, learning_rate=LEARNING_RATE, whiteness=whiteness)
    return mechanisms


def _sparsen(data: Components, decoder: Residual, mechanisms: Mechanisms, n_steps: int) -> Tensor:
    """Move the decoder to the sparsest basis of `mechanisms`, and return the edges' strengths there."""
    features, inputs, next_features = _decoded(data, decoder, N_PROBED_ROWS)
    covariance = torch.atleast_2d(torch.cat([features, next_features]).T.cov())
    basis = sparsest_basis(mechanisms.jacobians(features, inputs), covariance, n_steps)
    decoder.change_basis(basis)
    return mechanisms.strengths(features, inputs, basis)


@torch.no_grad()
def _decoded(data: Components, decoder: Residual, n_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    before, inputs, after = data.sample(n_rows)
    return decoder(before), inputs, decoder(after)
