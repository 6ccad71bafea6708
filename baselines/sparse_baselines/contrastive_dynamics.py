"""Dynamics contrastive learning, after González Laiz, Schmidt and Schneider (2025).

The features of one step, carried forward by a learned linear model, must tell the next step's from negatives.
That identifies the latents up to an affine map, and leaves the basis open. docs/baselines.md lists the
departures.
"""

import torch
from torch import Tensor, nn

from sparse_baselines._shared.neural.encoders import Networks, Transition, learn_trunk
from sparse_baselines._shared.neural.training import descend, seeded, tensors
from sparse_envs import check_count, check_number
from sparse_harness import Model, Problem


def learn(
    problem: Problem,
    *,
    learning_rate: float = 0.03,
    n_negatives: int = 0,
    encoder: str = "auto",
    n_mlp_steps: int = 2000,
    n_steps: int = 150,
    n_components: int | None = None,
) -> Model:
    """Reimplementation of González Laiz et al. 2025: InfoNCE through a linear latent model.

    Args:
        n_negatives: the negatives drawn for each batch, beside the batch's own next steps.
        encoder: `"linear"`, `"mlp"`, or `"auto"`: convolutional for images, and else chosen from the data.
        n_mlp_steps: the length of the network's training, where there is one.
        n_steps: the length of the last layer's training.
        n_components: how many principal components the encoder reads, up to 256. It starts from their best
            predicted mixtures, and images get no convolutions. By default it reads one for each feature.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: if the observations never change, or span over 256 dimensions.
    """
    check_number("learning_rate", learning_rate, 0, 1)
    check_count("n_negatives", n_negatives, 0, 100_000)
    check_count("n_mlp_steps", n_mlp_steps, 1)
    check_count("n_steps", n_steps, 1)

    def train(networks: Networks) -> nn.Module:
        network = networks.encoder()
        _contrast(networks, network, n_negatives, n_mlp_steps, learning_rate)
        return network

    with seeded(problem.seed):
        trunk = learn_trunk(problem, encoder, train, n_components)
        features = Networks.mlps(trunk.steps, trunk.steps)
        head = _contrast(features, nn.Identity(), n_negatives, n_steps, learning_rate)
    return trunk.model(head.double().numpy())


def _contrast(
    networks: Networks, network: nn.Module, n_negatives: int, n_steps: int, learning_rate: float
) -> Tensor:
    """Train `network` and a linear layer after it by InfoNCE, and return that layer.

    The score of a candidate `y` is `-|predicted - h(y)|^2 - alpha(y)`, where the potential `alpha` makes up
    for an uneven density of the candidates.
    """
    shown = networks.shown
    before, inputs, after = tensors(shown.before, shown.inputs, shown.after)
    batch_size = networks.batch_size
    size = networks.white.before.shape[1]
    transition = Transition(networks.white)
    head = nn.Parameter(torch.linalg.qr(torch.randn(size, size))[0].contiguous())
    log_gain = nn.Parameter(torch.tensor(0.0))
    potential = nn.Linear(size, size)  # Minus half its squared output is the log-density of any Gaussian.

    def info_nce(progress: float) -> Tensor:
        rows = torch.randint(len(inputs), (batch_size + n_negatives,))
        batch = rows[:batch_size]
        features = network(torch.cat([before[batch], after[rows]]))
        layer = head.T * log_gain.exp()
        candidates = features[batch_size:]
        predicted = transition(features[:batch_size], inputs[batch]) @ layer
        placed = candidates @ layer
        # The predictions' own squared lengths are left out, since the softmax ignores them.
        offsets = 0.5 * potential(candidates).square().sum(dim=1) - placed.square().sum(dim=1)
        scores = torch.addmm(offsets, predicted, placed.T, alpha=2)
        return nn.functional.cross_entropy(scores, torch.arange(batch_size))

    modules = nn.ModuleList([network, transition, potential])
    descend(info_nce, [head, log_gain, *modules.parameters()], n_steps, learning_rate * networks.rate_factor)
    return head.detach()
