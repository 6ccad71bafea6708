"""Each neural learner, on a case that suits its assumptions."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sparse_baselines import contrastive_dynamics, ivae, mechanism_sparsity  # noqa: E402
from sparse_baselines._shared.misfit import looks_linear  # noqa: E402
from sparse_baselines._shared.neural.training import descend  # noqa: E402
from sparse_baselines._shared.whitening import whiten  # noqa: E402
from sparse_harness import Problem, Transitions, score_features  # noqa: E402
from sparse_harness.running.evaluate import run_here  # noqa: E402

N_STEPS = 6000
# Each action moves two of three latents, so each latent is all that some two actions have in common.
EFFECTS = np.array([[1.0, -0.8, 0.0], [0.0, 0.9, 0.7], [-0.6, 0.0, 1.0], [0, 0, 0], [0.5, 0.9, 0.0]])


def mix(states, bent):
    """A dense, invertible map, which is far from linear if `bent`."""
    rng = np.random.default_rng(1)
    first, second = (np.linalg.qr(rng.standard_normal((3, 3)))[0] for _ in range(2))
    hidden = (states - states.mean(axis=0)) / states.std(axis=0) @ first
    return (np.maximum(hidden, 0.2 * hidden) if bent else hidden) * [0.5, 1.0, 2.0] @ second


def simulate(step, n_actions, bent):
    """Return the latents of `s' = step(s, action, noise)` under uniform play, and their recording."""
    rng = np.random.default_rng(0)
    actions = rng.integers(n_actions, size=N_STEPS)
    states = np.zeros((N_STEPS + 1, 3))
    for t, noise in enumerate(rng.standard_normal((N_STEPS, 3))):
        states[t + 1] = step(states[t], actions[t], noise)
    seen = mix(states, bent)
    return states[:-1], Transitions(seen[:-1], np.eye(n_actions)[actions], seen[1:])


def sparse_step(state, action, noise):
    return [0.8, -0.5, 0.3] * state + EFFECTS[action] + 0.1 * noise


def learned(learn, states, data, **settings):
    model = learn(Problem.from_transitions(data, n_latents=3), **settings)
    return score_features(model.decode(data.observations), states)


@pytest.mark.parametrize("bent", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_mechanism_sparsity_identifies_sparse_mechanisms_with_independent_noise(bent):
    states, data = simulate(sparse_step, len(EFFECTS), bent)
    scores = learned(mechanism_sparsity.learn, states, data, independence=1.0, n_mlp_steps=600, n_rounds=1)
    assert scores.recovery > 0.98
    assert scores.rec_loss < 0.01


def test_mechanism_sparsity_needs_its_masks():
    # With one deviation for all the noises, the likelihood is the same under every rotation.
    states, data = simulate(sparse_step, len(EFFECTS), False)
    assert learned(mechanism_sparsity.learn, states, data, independence=1.0, sparsity=1e-6).recovery < 0.95


def test_mechanism_sparsity_solves_a_bandit_whose_noise_is_correlated():
    assert run_here(mechanism_sparsity.learn, "bandit-10", n_rounds=1).scores["solved"]


def test_mechanism_sparsity_is_not_charged_for_the_bias_of_centred_inputs():
    pytest.importorskip("pyspiel")
    # A step holds one move or two, so the inputs are centred, and that gives every counter a bias.
    assert run_here(mechanism_sparsity.learn, "tic-tac-toe").scores["solved"]


@pytest.mark.parametrize("bent", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_ivae_identifies_latents_whose_variances_the_input_modulates(bent):
    rng = np.random.default_rng(2)
    means = rng.uniform(-1, 1, (20, 3))
    deviations = rng.uniform(0.2, 1.7, (20, 3))
    states, data = simulate(lambda _, action, noise: means[action] + deviations[action] * noise, 20, bent)
    settings = {"auxiliary": "input", "prior": "gaussian", "n_mlp_steps": 600}
    assert learned(ivae.learn, states, data, encoder="mlp" if bent else "linear", **settings).recovery > 0.95


def test_contrastive_dynamics_identifies_a_linear_system_up_to_an_affine_map():
    turn = 0.97 * np.linalg.qr(np.random.default_rng(3).standard_normal((3, 3)))[0]
    states, data = simulate(lambda state, _, noise: turn @ state + 0.1 * noise, 1, True)
    assert score_features(data.observations, states).rec_loss > 0.1
    assert learned(contrastive_dynamics.learn, states, data, n_mlp_steps=500, n_steps=20).rec_loss < 0.01


@pytest.mark.parametrize("bent", [False, True])
def test_the_encoder_is_chosen_from_the_data(bent):
    _, data = simulate(sparse_step, len(EFFECTS), bent)
    assert looks_linear(whiten(data, 3)[1], 0) != bent


def test_descend_solves_least_squares():
    generator = torch.Generator().manual_seed(0)
    rotation = torch.linalg.qr(torch.randn(8, 8, generator=generator))[0]
    x = torch.randn(200, 8, generator=generator) * torch.logspace(0, -1, 8) @ rotation
    truth = 0.3 * torch.randn(8, 3, generator=generator)
    weights = torch.zeros(8, 3, requires_grad=True)
    bias = torch.zeros(3, requires_grad=True)
    descend(lambda _: (x @ (weights - truth) + bias).square().mean(), [weights, bias], 400, 0.1)
    assert (weights - truth).abs().max() < 0.001
