"""`sparse-jacobians` and `mechanism-sparsity-vae`: what they recover, and what they do on any problem."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

torch = pytest.importorskip("torch")

from sparse_baselines import mechanism_sparsity_vae, sparse_jacobians  # noqa: E402
from sparse_harness import Problem, Transitions, Unsupported  # noqa: E402
from sparse_harness.running.evaluate import run_here  # noqa: E402

# Four latents in a chain, each of which reads itself, the one before and an input of its own.
GRAPH = np.hstack([np.eye(4) + np.eye(4, k=-1), np.eye(4)]) > 0


@pytest.fixture(params=[sparse_jacobians, mechanism_sparsity_vae], ids=["jacobians", "vae"])
def learn(request):
    return partial(request.param.learn, n_steps=6)


def rational_mechanisms(states, inputs):
    """Polynomials and their ratios, which no world of the benchmark has."""
    before = np.pad(states, ((0, 0), (1, 0)))[:, :-1]
    return 1.5 * states / (1 + states**2) + before**2 / (1 + before**2) * (1.5 + inputs / 2) + inputs**3 - 0.5


def smooth_mixing(states):
    """A mixing without any kink: nine sums of a line, a quadratic and a saturating term."""
    lines, squares, saturating = np.random.default_rng(1).standard_normal((3, 4, 9)) / 2
    return states @ lines + 0.3 * (states @ squares) ** 2 + np.arctan(2 * states @ saturating)


def chain(n_rows):
    rng = np.random.default_rng(0)
    states = rng.uniform(-1.7, 1.7, (n_rows, 4))
    inputs = rng.uniform(-1, 1, (n_rows, 4))
    after = rational_mechanisms(states, inputs) + rng.normal(0, 0.02, states.shape)
    seen = [smooth_mixing(each) + rng.normal(0, 0.01, (n_rows, 9)) for each in (states, after)]
    return states, Transitions(seen[0], inputs, seen[1])


def matched(features, states):
    """Return each latent's feature, and their correlation."""
    correlations = abs(np.corrcoef(states.T, features.T)[: states.shape[1], states.shape[1] :])
    latents, order = linear_sum_assignment(correlations, maximize=True)
    return order, correlations[latents, order]


def read_graph(model, features, inputs):
    causes = np.hstack([features, inputs])
    moved = (np.hsplit(causes + step, [features.shape[1]]) for step in np.eye(causes.shape[1]))
    return np.array(
        [(model.transition(*each) != model.transition(features, inputs)).any(0) for each in moved]
    ).T


@pytest.mark.slow
def test_sparse_jacobians_recovers_mechanisms_and_a_mixing_of_another_family():
    states, data = chain(20_000)
    model = sparse_jacobians.learn(Problem.from_transitions(data, n_latents=4), n_steps=500)
    features = model.decode(data.observations)
    order, correlations = matched(features, states)
    assert correlations.min() > 0.97
    assert (
        read_graph(model, features[:100], data.inputs[:100])[order][:, [*order, 4, 5, 6, 7]] == GRAPH
    ).all()
    later = model.decode(data.next_observations)
    assert ((later - model.transition(features, data.inputs)).var(axis=0) < 0.05 * later.var(axis=0)).all()


@pytest.mark.slow
def test_the_vae_needs_its_masks_to_find_the_latents():
    rng = np.random.default_rng(0)
    states = np.sin(inputs := rng.uniform(-2, 2, (5001, 2)))
    # Its principal axes, from which the networks start, are 37 degrees off the latents.
    mixing = np.array([[1.6, -0.6, 0], [1.2, 0.8, 0]])
    turn = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3  # So that the sensors share a unit.
    seen = (states @ mixing + rng.normal(0, 0.05, (5001, 3))) @ turn
    data = Transitions(seen[:-1], inputs[1:], seen[1:])
    found = {}
    for sparsity in (0, 0.5):
        problem = Problem.from_transitions(data, n_latents=2)
        model = mechanism_sparsity_vae.learn(problem, sparsity=sparsity, n_steps=700, width=16)
        features = model.decode(seen)
        found[sparsity] = matched(features, states)[1].mean(), read_graph(model, features, inputs).sum()
    assert found[0][0] < 0.95 < found[0.5][0]
    assert found[0.5][1] < found[0][1] == 8


def test_a_result_repeats_from_the_seed_and_leaves_torchs_generator_alone(learn):
    _, data = chain(100)
    state = torch.get_rng_state()
    first, again, other = (learn(Problem.from_transitions(data, n_latents=4, seed=s)) for s in (7, 7, 8))
    features = first.decode(data.observations)
    assert np.array_equal(features, again.decode(data.observations))
    assert np.array_equal(first.transition(features, data.inputs), again.transition(features, data.inputs))
    assert not np.array_equal(features, other.decode(data.observations))
    np.testing.assert_allclose(first.decode(data.observations[5:6]), features[5:6], atol=1e-9)
    assert torch.equal(state, torch.get_rng_state())


ODD_PROBLEMS = {
    "no-inputs": lambda seen: Transitions(seen[:-1], np.zeros((len(seen) - 1, 0)), seen[1:]),
    "one-sensor": lambda seen: Transitions(seen[:-1, :1], seen[:-1, 1:3], seen[1:, :1]),
    "one-start": lambda seen: Transitions(np.zeros_like(seen), seen[:, :2], seen),
    "few-rows": lambda seen: Transitions(seen[:6, :3], seen[:6, 3:4], seen[1:7, :3]),
}


@pytest.mark.parametrize("kind", ODD_PROBLEMS)
def test_an_odd_recording_gives_finite_predictions(learn, kind):
    data = ODD_PROBLEMS[kind](chain(100)[1].observations)
    model = learn(Problem.from_transitions(data))
    features = model.decode(data.next_observations)
    assert np.isfinite(model.transition(features, data.inputs)).all()
    assert np.ptp(features, axis=0).all()


@pytest.mark.slow
def test_images_are_read_through_their_principal_components(learn):
    env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=2, mixing="sprites", image_size=16)
    problem = Problem.from_env(env, 200, n_latents=2)
    assert learn(problem).decode(problem.history.observations).shape == (200, 2)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["locked-8", "tic-tac-toe"])
def test_a_task_of_another_suite_is_scored(learn, task):
    assert 0 < run_here(learn, task).scores["recovery"] <= 1


@pytest.mark.parametrize(
    ("arguments", "settings", "error", "message"),
    [
        ({"n_latents": 33}, {}, Unsupported, "33 latents, but this learner takes at most 32"),
        ({"n_latents": 2}, {"n_steps": 0}, ValueError, "n_steps=0"),
    ],
)
def test_a_refusal_comes_before_any_step_is_spent(learn, arguments, settings, error, message):
    problem = Problem.from_env(gym.make("sparse_envs:VectorIncrement-v0", **arguments), 100, **arguments)
    with pytest.raises(error, match=message):
        learn(problem, **settings)
    assert problem.remaining == problem.budget
