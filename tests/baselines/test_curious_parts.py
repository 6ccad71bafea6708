"""The parts of the curiosity-driven learner, against autograd, torch's Adam and hand-worked cases."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from sparse_baselines._shared.annealing import Objective, best_shears
from sparse_baselines._shared.arrays import unit_rows
from sparse_baselines._shared.optimisers import Adam
from sparse_baselines.curious.agent import (
    Agent,
    ExpectedError,
    RepairedAgent,
    prediction_error,
    returns_to_go,
)
from sparse_baselines.curious.joint import JOINT_DESIGNS, Joint
from sparse_baselines.curious.loop import Buffer
from sparse_baselines.curious.sparse_model import DescentModel
from sparse_baselines.curious.sparsity import SMOOTHING, Sparsity, Thermostat
from sparse_baselines.curious.two_stage import TwoStage
from sparse_harness import Problem, Transitions

seeds = st.integers(0, 10_000)
PENALTIES = {
    "l1": ({}, lambda m: m.abs().sum()),
    "lp": ({"p": 0.5}, lambda m: (m.abs() + SMOOTHING).sqrt().sum()),
    "tail": ({"form": "tail"}, lambda m: m.abs().flatten().sort().values[:-3].sum()),
    "count": ({"form": "count"}, lambda m: m.square().flatten().sort().values[:-3].sum()),
}


def sparsity(**changes):
    return Sparsity(**{"form": "penalty", "weight": 0.7, "p": 1.0, "n_nonzero": 3, "radius": 2.0} | changes)


def linear_steps(rng, n_obs=4, n_inputs=3):
    w_o = rng.standard_normal((n_obs, n_obs))
    w_a = rng.standard_normal((n_obs, n_inputs))
    o = rng.standard_normal((60, n_obs))
    u = np.eye(n_inputs)[np.arange(60) % n_inputs]
    return Transitions(o, u, o @ w_o.T + u @ w_a.T), torch.tensor(w_o), torch.tensor(w_a)


def autograd(loss, *tensors):
    parts = torch.autograd.grad(loss, tensors, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts]).numpy()


def test_adam_takes_the_steps_that_torch_does():
    ours = np.zeros(5)
    adam = Adam((5,))
    theirs = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.Adam([theirs], lr=5e-3)
    for gradient in np.random.default_rng(0).standard_normal((50, 5)) * [1e-9, 1e-3, 1, 1e3, 0]:
        ours -= adam.step(gradient, 5e-3)
        theirs.grad = torch.tensor(gradient)
        optimiser.step()
    np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-9)


@pytest.mark.parametrize("penalty", PENALTIES)
@given(seed=seeds, n_features=st.integers(2, 4))
def test_two_stage_gradients_are_those_of_the_printed_loss(penalty, seed, n_features):
    rng = np.random.default_rng(seed)
    changes, loss = PENALTIES[penalty]
    data, w_o, w_a = linear_steps(rng)
    design = TwoStage(rng.standard_normal((n_features, 4)), sparsity(**changes))
    design.observe(data)
    d = torch.tensor(design.decoder, requires_grad=True)
    losses = 0.7 * loss(torch.hstack([d @ w_o @ d.pinverse(), d @ w_a])), d.pinverse().abs().sum()
    for ours, theirs in zip(design.gradients(), losses, strict=True):
        expected = autograd(theirs, d)
        np.testing.assert_allclose(ours, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("name", JOINT_DESIGNS)
def test_joint_gradients_are_those_of_the_printed_losses_on_the_whole_buffer(name):
    rng = np.random.default_rng(0)
    data = linear_steps(rng)[0]
    design = Joint(name, rng.standard_normal((2, 4)), 3, sparsity(), rng)
    design.observe(data)
    arrays = design.decoder, design.model(), design.parameters[-8:].reshape(4, 2)
    d, m, r = (torch.tensor(array, requires_grad=True) for array in arrays)
    o, u, o_next = (torch.tensor(a.T) for a in (data.observations, data.inputs, data.next_observations))
    predicted = m[:, :2] @ d @ o + m[:, 2:] @ u
    error = o_next - r @ predicted if name == "joint-observations" else d @ o_next - predicted
    degeneracy = d.pinverse().abs().sum() if name == "joint-inverse" else (r @ d @ o - o).square().sum() / 60
    losses = error.square().sum() / 60 + 0.7 * m.abs().sum(), degeneracy
    for ours, theirs in zip(design.gradients(), losses, strict=True):
        np.testing.assert_allclose(ours, autograd(theirs, d, m, r), atol=1e-9)


@given(seed=seeds, width=st.floats(0.01, 1))
def test_the_repaired_objective_and_its_gradient_match_autograd(seed, width):
    rng = np.random.default_rng(seed)
    _, w_o, w_a = linear_steps(rng)
    objective = Objective(w_o.numpy(), w_a.numpy())
    decoders = unit_rows(rng.standard_normal((2, 4, 4)))
    move = torch.zeros(2, 4, 4, dtype=torch.float64, requires_grad=True)
    d = torch.nn.functional.normalize((torch.eye(4) + move) @ torch.tensor(decoders), dim=2)
    m = torch.cat([d @ w_o @ d.inverse() * (1 - torch.eye(4)), d @ w_a], dim=2)
    losses = torch.log1p((m / width) ** 2).sum(dim=(1, 2)) / 2 - 7 / 4 * d.det().abs().log()
    np.testing.assert_allclose(objective.losses(decoders, width), losses.detach())
    gradient = sum(objective.gradients(decoders, width))
    np.testing.assert_allclose(gradient.ravel(), autograd(losses.sum(), move), rtol=1e-5, atol=1e-5)


def test_the_best_shear_undoes_a_row_that_holds_part_of_another():
    effects = np.array([[1.0, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]])
    sheared = unit_rows(np.array([[1.0, 0, 0.7], [0, 1, 0], [0, 0, 1]]))
    best = best_shears(Objective(np.zeros((3, 3)), effects), sheared, 1, np.random.default_rng(0))
    np.testing.assert_allclose(best, [np.eye(3)], atol=1e-12)


def test_a_count_keeps_the_largest_entries_and_strength_shrinks_it():
    model = np.array([[0.5, -3.0, 0.1], [2.0, -0.2, 1.0]])
    assert sparsity(form="count").project(model).tolist() == [[0, -3, 0], [2, 0, 1]]
    assert sparsity(form="count", strength=3).project(model).tolist() == [[0, -3, 0], [0, 0, 0]]


@given(seed=seeds, radius=st.floats(0.1, 8))
def test_the_ball_projection_is_the_nearest_point_by_a_general_solver(seed, radius):
    model = np.random.default_rng(seed).standard_normal((2, 3))
    sizes = abs(model).ravel()
    nearest = minimize(
        lambda x: ((x - sizes) ** 2).sum(),
        np.zeros(6),
        bounds=[(0, None)] * 6,
        constraints={"type": "ineq", "fun": lambda x: radius - x.sum()},
        tol=1e-12,
    ).x
    projected = sparsity(form="ball", radius=radius).project(model)
    np.testing.assert_allclose(projected, np.sign(model) * nearest.reshape(2, 3), atol=1e-4)


def test_the_thermostat_tightens_at_a_low_loss_and_relaxes_only_when_a_high_one_stalls():
    def strengths(losses):
        thermostat = Thermostat()
        return [thermostat.adjust(3.0, loss) for loss in losses]

    assert strengths([0.0, 1e-4]) == pytest.approx([3.15, 3.15])
    assert strengths([1.0, 0.8, 0.6, 0.4, 0.2]) == [3, 3, 3, 3, 3]
    assert strengths([1.0, 1.0, 1.1, 1.0, 1.0]) == pytest.approx([3, 3, 3, 2, 3])


@pytest.mark.parametrize("n_optimisers", [1, 2])
def test_one_optimiser_follows_the_sum_of_the_gradients_and_two_follow_each(n_optimisers):
    rng = np.random.default_rng(0)
    data = linear_steps(rng)[0]
    start = rng.standard_normal((4, 4))
    design = TwoStage(start.copy(), sparsity())
    design.observe(data)
    fit, degeneracy = design.gradients()
    settings = {"learning_rate": 0.01, "degeneracy_weight": 3, "temperature": False}
    DescentModel(design, n_steps=1, n_optimisers=n_optimisers, **settings).refit(data, 1.0)
    # Adam's first step is the learning rate times the gradient's sign.
    signs = np.sign(fit + 3 * degeneracy) if n_optimisers == 1 else np.sign(fit) + 3 * np.sign(degeneracy)
    np.testing.assert_allclose((start - design.decoder).ravel(), 0.01 * signs, atol=1e-7)


@pytest.mark.parametrize("p", [1.0, 0.8])
def test_the_published_loss_has_a_valley_at_the_truth_and_one_that_unmixes_nothing(p):
    rng = np.random.default_rng(0)
    encoder = np.array([[1.0, 0.7], [-0.5, 1.0]])
    states = rng.standard_normal((20, 2))
    inputs = np.eye(2)[np.arange(20) % 2]
    data = Transitions(states @ encoder.T, inputs, (states + inputs) @ encoder.T)
    settings = {"learning_rate": 1e-3, "degeneracy_weight": 1, "temperature": False}

    def nnz_from(decoder):
        design = TwoStage(decoder + rng.normal(0, 0.05, (2, 2)), sparsity(weight=1, p=p))
        return DescentModel(design, n_steps=2000, n_optimisers=1, **settings).refit(data, 1.0)["nnz"]

    assert nnz_from(np.linalg.inv(encoder)) == 4
    assert nnz_from(np.eye(2)) == 6


def test_the_buffer_holds_early_and_late_steps_alike():
    numbers = np.arange(40_000.0)[:, None]
    data = Transitions(numbers, -numbers, numbers + 1)
    buffer = Buffer(Problem.from_transitions(data), 4000, np.random.default_rng(0))
    for start in range(0, 40_000, 400):
        buffer.add(data[start : start + 400])
    kept = buffer.sample()
    assert len(np.unique(kept.observations)) == 4000
    assert (kept.next_observations == 1 - kept.inputs).all()
    np.testing.assert_allclose(np.histogram(kept.observations, 4, (0, 40_000))[0], 1000, atol=100)


def test_returns_do_not_cross_episodes():
    returns = returns_to_go(np.array([1.0, 2, 4, 8, 16]), np.array([3, 3, 3, 0, 0]), 0.5)
    assert returns.tolist() == [3, 4, 4, 16, 16]


def test_the_agent_samples_the_softmax_over_legal_actions():
    head = np.array([[np.log(3), 0], [0, 0], [0, 50]])
    agent = Agent(np.eye(1), head, learning_rate=0, discount=1, rng=np.random.default_rng(0))
    seen = np.ones((20_000, 1))
    masks = np.tile([True, True, False], (20_000, 1))
    assert np.bincount(agent.act(seen, masks)) / 20_000 == pytest.approx([0.75, 0.25], abs=0.01)
    assert not agent.act_greedily(seen, masks).any()


def test_reinforce_trains_the_policy_and_the_shared_decoder_by_a_hand_worked_step():
    decoder = np.array([[1.0]])
    head = np.array([[1.0, -2.0], [0.0, 0.0], [0.0, 0.0]])
    masks = [[True, True, False]] * 2
    batch = Transitions([[2.0], [2.0]], np.eye(3)[:2], [[0.0], [0.0]], action_masks=masks, episodes=[0, 1])
    agent = Agent(decoder, head, learning_rate=0.1, discount=1, rng=np.random.default_rng(0))
    agent.update(batch, np.array([5.0, 3.0]))
    # Both legal logits are 0 and the returns become 1 and -1, so the logits' slopes are 1/2 and -1/2.
    np.testing.assert_allclose(head, [[1.1, -1.95], [-0.1, -0.05], [0, 0]])
    np.testing.assert_allclose(decoder, [[1.1]])


def test_the_repaired_agent_keeps_its_policy_when_the_decoder_jumps():
    rng = np.random.default_rng(0)
    data = linear_steps(rng)[0]
    masks = np.ones((60, 3), dtype=bool)
    agent = RepairedAgent(np.eye(4), rng.standard_normal((3, 5)), learning_rate=0.1, discount=1, rng=rng)
    before = agent.act_greedily(data.observations, masks)
    agent.follow(rng.standard_normal((4, 4)), data)
    assert len(set(before)) > 1
    assert (agent.act_greedily(data.observations, masks) == before).all()


def test_the_papers_curiosity_is_the_relative_error():
    errors = prediction_error(np.array([[3.0, 3], [3, 4], [1, 1]]), np.array([[3.0, 4], [3, 4], [0, 0]]))
    assert errors.tolist() == [0.2, 0, 0]


def test_expected_error_falls_with_the_root_of_an_actions_count():
    def steps(actions):
        return Transitions(np.zeros((len(actions), 1)), np.eye(3)[actions], np.zeros((len(actions), 1)))

    expected_error = ExpectedError(1, 3)
    expected_error(steps([0] * 99 + [1] * 3))
    assert expected_error(steps([0, 1, 2])) == pytest.approx([0.1, 0.5, 1.0])
