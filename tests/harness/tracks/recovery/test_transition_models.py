"""Models whose dynamics are a function: what is solved, and the ways to look sparser than one is."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sparse_envs import ground_truth
from sparse_harness import InvalidModel, Model, Problem, draw_graph, evaluate, score
from sparse_harness.tracks.recovery.fitting.influence import edge_strengths

MECHANISMS = ["random", "action-diagonal", "action-cyclic", "time-diagonal", "time-triangular"]
# Each with its inverse.
MONOTONE = [
    (lambda x: x**3, np.cbrt),
    (lambda x: -np.exp(x), lambda y: np.log(-y)),
    (lambda x: 1e9 * np.arcsinh(5 * x), lambda y: np.sinh(y / 1e9) / 5),
    (lambda x: np.where(x > 0, 100 * x, x) + 7, lambda y: np.where(y > 7, (y - 7) / 100, y - 7)),
]


@cache
def made(mechanism, n_latents=4):
    env = gym.make("SparseMechanisms-v0", mechanism=mechanism, n_latents=n_latents, mixing="mlp")
    return env, ground_truth(env)


def bent_truth(world, choices, transition=None):
    """The truth in reverse order, with each latent behind one of the monotone maps."""

    def bend(states):
        return np.column_stack([MONOTONE[c][0](x) for c, x in zip(choices, states.T, strict=True)])[:, ::-1]

    def straighten(features):
        return np.column_stack([MONOTONE[c][1](y) for c, y in zip(choices, features.T[::-1], strict=True)])

    step = transition or world.transition
    return Model(lambda o: bend(world.decode(o)), transition=lambda f, u: bend(step(straighten(f), u)))


def test_an_edges_strength_is_its_weight_in_a_linear_map():
    rng = np.random.default_rng(0)
    weights = np.array([[0.5, 0.0, -2.0], [0.0, 0.0, 1.0]])
    strengths = edge_strengths(lambda x: x @ weights.T, rng.normal(size=(1024, 3)), rng)
    np.testing.assert_allclose(strengths, abs(weights), rtol=0.1)


def test_a_parent_counts_even_if_it_acts_only_through_a_product():
    rng = np.random.default_rng(0)
    strengths = edge_strengths(lambda x: x[:, :1] * x[:, 1:2], rng.normal(size=(1024, 3)), rng)
    np.testing.assert_allclose(strengths, [[1, 1, 0]], rtol=0.15)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@settings(max_examples=2)
@given(choices=st.lists(st.integers(0, len(MONOTONE) - 1), min_size=4, max_size=4))
def test_the_truth_is_solved_under_monotone_maps_of_each_latent(mechanism, choices):
    env, world = made(mechanism)
    result = score(bent_truth(world, choices), env)
    assert result.solved and not result.fitted_by_harness
    assert (result.nnz, result.shd, result.edge_auroc) == (world.graph.sum(), 0, 1)
    assert result.rank_recovery == pytest.approx(1) and result.rollout_loss < 0.01


def test_monotone_maps_do_not_move_the_scores_of_a_faulty_model():
    env, world = made("random")

    def faulty(states, inputs):
        return world.transition(states, inputs) + 0.05 * np.sin(states[:, ::-1] + inputs)

    plain = score(Model(world.decode, transition=faulty), env)
    bent = score(bent_truth(world, [0, 1, 2, 3], faulty), env)
    assert plain.valid and not plain.sparse
    assert (bent.valid, bent.nnz, bent.shd) == (plain.valid, plain.nnz, plain.shd)
    assert bent.fit_loss == pytest.approx(plain.fit_loss, rel=0.1)


def test_a_dense_transition_is_valid_and_not_sparse():
    env, world = made("action-diagonal")
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    mixed = Model(
        lambda o: world.decode(o) @ mixing, transition=lambda f, u: world.transition(f @ mixing.T, u) @ mixing
    )
    assert not score(mixed, env).solved

    def leaky(states, inputs):
        return world.transition(states, inputs) + 0.02 * inputs.sum(axis=1, keepdims=True)

    result = score(Model(world.decode, transition=leaky), env)
    assert result.valid and (result.nnz, result.reason) == (16, "nnz 16 against 4")
    assert (result.edge_precision, result.edge_recall, result.edge_auroc) == (0.25, 1, 1)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_constant_transition_has_no_edges_and_is_not_valid(mechanism):
    env, world = made(mechanism)
    result = score(Model(world.decode, transition=lambda f, u: np.zeros_like(f)), env)
    assert result.nnz == 0 and not result.valid and "mispredicted" in result.reason


@pytest.mark.parametrize("decoder_error", [0, 0.03])
@pytest.mark.parametrize("gain", [1.02, 1.3, 1.5])
def test_a_prediction_past_a_latents_range_costs_its_squared_error(gain, decoder_error):
    env, world = made("action-diagonal")

    def decoder(observations):
        states = world.decode(observations)
        return states + decoder_error * np.sin(1000 * states)

    result = score(Model(decoder, transition=lambda f, u: gain * np.sin(u)), env)
    assert result.fit_loss == pytest.approx((gain - 1) ** 2, rel=0.5, abs=0.002)
    assert result.valid == (gain == 1.02)


def test_a_parent_behind_a_tiny_weight_on_a_huge_feature_is_counted():
    env, world = made("time-diagonal")
    scale = np.array([1e12, 1, 1, 1])

    def hiding(features, inputs):
        predicted = world.transition(features / scale, inputs) * scale
        predicted[:, 1] += 5e-14 * features[:, 0]
        return predicted

    result = score(Model(lambda o: world.decode(o) * scale, transition=hiding), env)
    assert result.valid and result.reason == "nnz 5 against 4"


def test_a_parent_that_is_used_only_on_rows_that_really_occur_does_not_help():
    """The transition knows its decoder's rows, and reads the other latents only when it meets one."""
    env, world = made("time-triangular")
    decoded = set()

    def decoder(observations):
        states = world.decode(observations)
        decoded.update(row.tobytes() for row in states)
        return states

    def transition(features, inputs):
        is_real = np.array([row.tobytes() in decoded for row in features])
        return np.where(is_real[:, None], world.transition(features, inputs), features)

    assert not score(Model(decoder, transition=transition), env).solved


def test_a_decoder_alone_gets_the_scores_of_its_features():
    env, world = made("random")
    result = score(Model(world.decode), env)
    assert result.rank_recovery == pytest.approx(1) and result.nnz is None
    assert not result.solved and "no transition" in result.reason


def test_matrices_are_judged_as_a_transition_where_the_world_has_none():
    env, world = made("time-diagonal")
    result = score(Model(world.decode, state_matrix=1.3 * np.eye(4), action_matrix=np.zeros((4, 1))), env)
    assert (result.nnz, result.shd) == (4, 0) and 0.005 < result.fit_loss < 0.1


@pytest.mark.parametrize("env_id", ["SparseLinear-v0", "VectorIncrement-v0", "SparsePassive-v0"])
def test_a_linear_world_is_solved_by_its_own_equation(env_id):
    env = gym.make(env_id, n_latents=4)
    world = ground_truth(env)
    result = score(Model(world.decode, transition=world.transition), env)
    assert result.solved and result.nnz == np.count_nonzero(world.A_s) + np.count_nonzero(world.A_a)


@pytest.mark.parametrize(
    ("transition", "message"),
    [
        (lambda f, u: f[:, :2], "next value of each feature"),
        (lambda f, u: f * np.nan, "finite"),
        (lambda f, u: np.random.default_rng().normal(f), "return the mean"),
        (lambda f, u: f - f.mean(axis=0), "row by row"),
        (lambda f, u: (f, f), "posterior mean"),
    ],
)
def test_a_faulty_transition_is_refused_with_the_cause(transition, message):
    env, world = made("time-diagonal")
    with pytest.raises(InvalidModel, match=message):
        score(Model(world.decode, transition=transition), env)


def test_a_model_takes_one_kind_of_dynamics():
    with pytest.raises(InvalidModel, match="not both"):
        Model(np.eye(2), state_matrix=np.eye(2), action_matrix=np.eye(2), transition=lambda f, u: f)
    for transition in (np.eye(2), lambda features: features):
        with pytest.raises(InvalidModel, match=r"transition\(features, inputs\)"):
            Model(np.eye(2), transition=transition)


class Sines(torch.nn.Module):
    def forward(self, features, inputs):
        return torch.sin(inputs)


def test_a_torch_module_is_a_transition():
    env, world = made("action-diagonal")
    assert score(Model(world.decode, transition=Sines()), env).solved


def test_a_run_questions_the_transition_in_the_learners_process_and_draws_it(folder, invoke):
    (folder / "own.toml").write_text(
        '[[tasks]]\nname = "sines"\nenv = "SparseMechanisms-v0"\nbudget = 500\n'
        'settings = { mechanism = "action-diagonal", n_latents = 3 }\n'
    )
    (folder / "mine.py").write_text(
        "import numpy as np\nfrom sparse_harness import Model\n"
        "def learn(problem):\n"
        "    data = problem.collect()\n"
        "    decoder = np.linalg.lstsq(data.next_observations, np.sin(data.inputs))[0].T\n"
        "    return Model(decoder, transition=lambda features, inputs: np.sin(inputs))\n"
    )
    (record,) = evaluate("mine.py", suite="own.toml", worlds=1, out="runs.jsonl")
    assert record.solved and record.nnz == 3
    invoke("show", "runs.jsonl", "--out", "run.png")
    assert (folder / "run.png").stat().st_size > 20_000


def test_a_notebook_shows_a_graph_as_a_picture():
    figure = draw_graph(Model(np.eye(2), state_matrix=np.eye(2), action_matrix=np.eye(2)))
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_draw_graph_draws_a_curve_for_each_edge():
    env, world = made("action-cyclic")
    data = Problem.from_env(env, budget=300).collect()
    graph, mechanisms = draw_graph(Model(world.decode, transition=world.transition), data).axes
    assert graph.get_title() == "8 edges"
    assert len(mechanisms.collections[0].get_segments()) == 8 * 3
    with pytest.raises(ValueError, match="some steps"):
        draw_graph(Model(world.decode, transition=world.transition))
