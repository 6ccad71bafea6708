"""The flow, the curves and the search of `sparse-jacobians`, each against an independent answer."""

import pytest

torch = pytest.importorskip("torch")

from sparse_baselines._shared.neural.flow import Bends  # noqa: E402
from sparse_baselines._shared.neural.training import seeded  # noqa: E402
from sparse_baselines.sparse_jacobians.mechanisms import Mechanisms  # noqa: E402
from sparse_baselines.sparse_jacobians.search import sparsest_basis  # noqa: E402


@pytest.fixture(autouse=True)
def seed():
    with seeded(0):
        yield


def test_a_layers_stretch_is_the_log_determinant_of_its_jacobian_less_that_of_its_whitening():
    rows = torch.randn(50, 3) @ torch.randn(3, 3)
    layer = Bends(rows)
    jacobian = torch.autograd.functional.jacobian(lambda row: layer(row[None])[0][0], rows[0])
    expected = jacobian.slogdet()[1] - layer.whitening.slogdet()[1]
    assert layer(rows[:1])[1].item() == pytest.approx(expected.item(), abs=1e-4)


def test_curves_fit_an_additive_mechanism_and_read_only_their_parents():
    features, inputs = (4 * torch.rand(4000, 3) - 2).tensor_split([2], dim=1)
    effects = torch.stack([features[:, 0].square() + inputs[:, 0], features[:, 1].tanh()], dim=1)
    graph = torch.tensor([[True, False, True], [False, True, False]])
    mechanisms = Mechanisms(graph, n_hidden=2)
    mechanisms.fit_curves(features, inputs, effects)
    assert (mechanisms(features, inputs) - effects).std() < 0.05
    mechanisms.gains.data.fill_(1e-3)
    strengths = mechanisms.strengths(features, inputs, torch.eye(2))
    assert torch.equal(strengths > 0, graph)
    assert torch.equal(mechanisms.jacobians(features, inputs).abs().amax(dim=0) > 0, graph)
    # Two independent uniform values on [-2, 2] differ by the root of 8 / 3.
    assert strengths[0, 2].item() == pytest.approx((8 / 3) ** 0.5, abs=0.06)


@pytest.mark.parametrize("of_inputs", [True, False])
def test_the_search_undoes_a_mixing_of_sparse_jacobians(of_inputs):
    support = torch.eye(5) + torch.eye(5).roll(1, dims=0)
    varying = support * torch.randn(200, 5, 5)
    mixing = torch.randn(5, 5)
    parts = [0 * varying, varying] if of_inputs else [varying @ mixing.inverse()]
    basis = sparsest_basis(mixing @ torch.cat(parts, dim=2), mixing @ mixing.T, 150)
    sizes, latents = torch.nn.functional.normalize(basis @ mixing).abs().max(dim=1)
    assert sizes.min() > 0.99
    assert sorted(latents.tolist()) == list(range(5))
