"""What the classical and neural learners do on any problem, in or out of the benchmark."""

from functools import partial
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest

from sparse_harness import Problem, Transitions, Unsupported

BRIEF = {"n_steps": 21, "n_mlp_steps": 21}
LEARNERS = {
    "ica": {},
    "dictionary": {"n_restarts": 1},
    "mechanism_sparsity": {**BRIEF, "n_rounds": 2, "n_restarts": 2},
    "ivae": BRIEF,
    "contrastive_dynamics": BRIEF,
}


@pytest.fixture(
    params=[(name, {}) for name in LEARNERS] + [(name, {"encoder": "mlp"}) for name in list(LEARNERS)[2:]],
    ids=lambda param: "-".join([param[0], *param[1].values()]),
)
def learn(request):
    name, settings = request.param
    if "n_steps" in LEARNERS[name]:
        pytest.importorskip("torch")
    return partial(import_module(f"sparse_baselines.{name}").learn, **LEARNERS[name], **settings)


def recording(n_rows=300, n_latents=3, n_inputs=2, input_scale=1.0):
    rng = np.random.default_rng(0)
    states = rng.standard_normal((n_rows, n_latents))
    inputs = rng.uniform(-1, 1, (n_rows, n_inputs))
    after = 0.5 * states + inputs @ rng.standard_normal((n_inputs, n_latents))
    after += 0.3 * rng.laplace(size=states.shape)
    encoder = rng.standard_normal((n_latents, n_latents + 2))
    return Transitions(states @ encoder + 10, inputs * input_scale, after @ encoder + 10)


def features(learn, data, seed=0):
    return learn(Problem.from_transitions(data, seed=seed)).decode(data.observations)


@pytest.mark.parametrize("n_latents", [1, 3])
def test_a_hidden_dimension_is_found_under_continuous_inputs(learn, n_latents):
    found = features(learn, recording(n_latents=n_latents))
    assert found.shape[1] == np.linalg.matrix_rank(found - found.mean(axis=0), tol=1e-3) == n_latents


def test_a_result_repeats_from_the_seed_in_any_units_of_the_inputs(learn):
    first = features(learn, recording(), seed=7)
    assert np.array_equal(first, features(learn, recording(input_scale=2.0**20), seed=7))
    assert not np.array_equal(first, features(learn, recording(), seed=8))


def test_a_system_without_inputs_is_learned_by_all_but_the_dictionary(learn):
    if learn.func.__module__.endswith("dictionary"):
        with pytest.raises(Unsupported, match="inputs"):
            features(learn, recording(n_inputs=0))
    else:
        assert features(learn, recording(n_inputs=0)).shape == (300, 3)


@pytest.mark.parametrize(("name", "size"), [("CartPole-v1", 4), ("Pendulum-v1", 3)])
def test_other_environments_are_learned_row_by_row(learn, name, size):
    problem = Problem.from_env(gym.make(name), 300, n_latents=size)
    model = learn(problem)
    seen = problem.history.observations
    assert model.decode(seen).shape == (300, size)
    np.testing.assert_allclose(model.decode(seen[5:6]), model.decode(seen)[5:6], atol=1e-9)


def test_the_shortest_recording_gives_finite_features(learn):
    assert np.isfinite(features(learn, recording(n_rows=9))).all()


def test_constant_observations_are_refused(learn):
    with pytest.raises(Unsupported, match="never change"):
        features(learn, Transitions(np.ones((20, 2)), recording(n_rows=20).inputs, np.ones((20, 2))))


def test_too_many_dimensions_are_refused(learn):
    before, after = np.random.default_rng(0).standard_normal((2, 400, 257))
    with pytest.raises(Unsupported, match="at most 256"):
        features(learn, Transitions(before, after[:, :1], after))


def test_a_bad_setting_is_named_before_any_step_is_spent(learn):
    setting = "n_steps" if "n_steps" in learn.keywords else "n_iterations"
    problem = Problem.from_transitions(recording())
    with pytest.raises(ValueError, match=f"{setting}=0"):
        learn(problem, **{setting: 0})
    assert problem.remaining == problem.budget


def test_torchs_own_generator_is_left_alone(learn):
    torch = pytest.importorskip("torch")
    state = torch.get_rng_state()
    features(learn, recording())
    assert torch.equal(state, torch.get_rng_state())
