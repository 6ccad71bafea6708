import numpy as np
import pytest

from sparse_baselines import fourier, rbf_value, scope, tile_coding
from sparse_baselines._shared.values import RadialBasis, collect_returns
from sparse_baselines.scope import readings
from sparse_envs.control import DOMAINS
from sparse_harness import Problem, Transitions, Unsupported
from sparse_harness.running.evaluate import run_here
from sparse_harness.tracks.value.trial import on_policy_transitions

SMALL = {"n_atoms": 12, "n_centres": 20, "n_rounds": 3}


def small_problem(name="puddle-world", n_steps=400):
    return Problem.from_transitions(on_policy_transitions(DOMAINS[name], n_steps, np.random.default_rng(0)))


def corners(n_obs=2):
    states = np.tile([[0.0], [1.0]], (10, n_obs))
    return Problem.from_transitions(Transitions(states, np.ones((20, 1)), states))


@pytest.mark.parametrize(
    ("learn", "task", "limit"),
    [
        (scope.learn_encoder, "mountain-car", 0.10),
        pytest.param(scope.learn_encoder, "puddle-world", 0.15, marks=pytest.mark.slow),
        pytest.param(scope.learn, "mountain-car", 0.16, marks=pytest.mark.slow),
        pytest.param(scope.learn, "puddle-world", 0.16, marks=pytest.mark.slow),
        (rbf_value.learn, "mountain-car", 0.10),
        (tile_coding.learn, "mountain-car", 0.12),
        (fourier.learn, "mountain-car", 0.2),
    ],
)
def test_learners_reach_their_usual_error(learn, task, limit):
    assert np.mean([run_here(learn, task, world).scores["mapve"] for world in range(2)]) <= limit


def test_without_supervision_the_encoder_is_several_times_worse():
    assert run_here(scope.learn_encoder, "mountain-car", loss="none").scores["mapve"] > 0.5


def test_returns_worked_by_hand():
    states = np.arange(6.0)[:, None]
    data = Transitions(
        states,
        np.ones((6, 1)),
        states,
        rewards=[1, 2, 4, 9, 8, 9],
        terminated=[0, 0, 1, 0, 1, 0],
        episodes=[5, 5, 5, 2, 7, 8],
    )
    found = collect_returns(Problem.from_transitions(data, discount=0.5))
    expected = np.array([3, 4, 4, 8])
    np.testing.assert_allclose(found.returns, expected / expected.std())
    np.testing.assert_allclose(found.rewards, np.array([1, 2, 4, 8]) / expected.std())
    assert found.states.ravel().tolist() == [0, 1, 2, 4]
    assert found.discounts.tolist() == [0.5, 0.5, 0, 0]
    assert found.episodes.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("learn", [scope.learn, rbf_value.learn])
def test_learners_that_need_returns_decline_episodes_without_an_end(learn):
    with pytest.raises(Unsupported, match="No episode terminated"):
        learn(corners())


def test_radial_basis_worked_by_hand():
    basis = RadialBasis.covering(np.array([[0.0], [1.0], [4.0], [2.0], [2.0]]), 3, 1.0)
    assert basis.centres.ravel().tolist() == [0, 1, 0.5]
    bumps = np.exp([0, -2, -0.5])
    np.testing.assert_allclose(basis(np.zeros((1, 1)))[0], bumps / bumps.sum())


def test_radial_basis_takes_repeated_states():
    assert RadialBasis.covering(np.ones((9, 2)), 5, 1.0)(np.zeros((1, 2))).tolist() == [[1]]


@pytest.mark.parametrize(("n_obs", "hash_size"), [(2, 1_024), (4, 4_096)])
@pytest.mark.parametrize(("n_tilings", "grid_size"), tile_coding.PAPER_SETTINGS)
def test_tile_codings_have_the_papers_sizes(n_obs, hash_size, n_tilings, grid_size):
    states = np.random.default_rng(0).uniform(-0.5, 1.5, (50, n_obs))
    for hashed, width in [(False, n_tilings * grid_size**n_obs), (True, hash_size)]:
        model = tile_coding.learn(corners(n_obs), n_tilings=n_tilings, grid_size=grid_size, hashed=hashed)
        features = model.decode(states)
        assert features.shape == (50, width)
        assert (features.sum(axis=1) == n_tilings).all()


def test_states_share_tiles_in_proportion_to_their_nearness():
    # Tiles are a third wide, so these states lie 0, a quarter, a half and one tile from the first.
    states = np.array([[0.2 + tiles / 3, 0.4] for tiles in (0, 0.25, 0.5, 1)])
    features = tile_coding.learn(corners(), n_tilings=16, grid_size=4).decode(states).toarray()
    assert (features @ features[0]).tolist() == [16, 12, 8, 0]


def test_fourier_features_worked_by_hand():
    features = fourier.learn(corners(), order=1).decode(np.array([[1.0, 1 / 3]]))
    np.testing.assert_allclose(features, [[1, 0.5, -1, -0.5 / np.sqrt(2)]])
    assert [fourier.learn(corners(n)).decode(np.zeros((1, n))).shape[1] for n in (2, 4)] == [256, 256]


@pytest.mark.parametrize("learn", [tile_coding.learn, fourier.learn])
def test_grids_decline_many_dimensions(learn):
    with pytest.raises(Unsupported, match="more than"):
        learn(corners(15))


@pytest.mark.parametrize("learn", [scope.learn, scope.learn_encoder, scope.learn_literal])
@pytest.mark.parametrize(
    "variant", [{}, {"loss": "bellman"}, {"power": 2}, {"loss": "none", "non_negative": True}]
)
def test_every_variant_descends_and_codes_new_states(learn, variant):
    problem = small_problem()
    codes = learn(problem, **SMALL, **variant).decode(np.random.default_rng(1).random((30, 2)))
    assert codes.shape == (30, 12)
    assert codes.std(axis=0).max() > 0
    assert (np.diff(problem.curves["objective"][:, 1]) < 0).all()
    if learn is not scope.learn_encoder and "non_negative" in variant:
        assert codes.min() == 0


def test_the_unsupervised_ablation_ignores_rewards():
    data = small_problem().collect()
    other = data[:]
    other.rewards = data.rewards[::-1]
    first, second = (
        scope.learn(Problem.from_transitions(each), loss="none", **SMALL).decode(data.observations)
        for each in (data, other)
    )
    np.testing.assert_array_equal(first, second)


def test_the_supervised_only_ablation_stores_the_returns():
    data = collect_returns(small_problem())
    factors = readings.with_encoder(data, scope.Settings(reconstruct=False, **SMALL), 1e-5, 0).factors
    assert factors.dictionary.size == 0
    np.testing.assert_allclose(factors.codes @ factors.weights, data.returns, atol=0.02)


def test_cross_validation_holds_out_each_episode_once_and_finds_the_best_weight():
    data = collect_returns(small_problem(n_steps=1_000))
    trained_on = []

    def reading(seen, settings, beta, seed):
        trained_on.append(set(seen.episodes))
        features = data.returns if beta == 1e-3 else data.states[:, 0]
        return readings.Fit(lambda states: features[:, None], None, [])

    assert readings.choose_beta(reading, data, scope.Settings(), 0) == 1e-3
    assert len(trained_on) == 25
    assert {sum(episode in fold for fold in trained_on[:5]) for episode in data.episodes} == {4}


def test_a_learner_fits_with_the_weight_that_it_cross_validated():
    problem = small_problem()
    states = np.random.default_rng(1).random((5, 2))
    chosen = scope.learn(problem, beta="cv", **SMALL).decode(states)
    beta = problem.curves["beta"][0, 1]
    assert beta in readings.BETAS
    np.testing.assert_array_equal(chosen, scope.learn(small_problem(), beta=beta, **SMALL).decode(states))


def test_cross_validation_needs_five_episodes():
    with pytest.raises(Unsupported, match="5 whole episodes"):
        scope.learn(small_problem(n_steps=100), beta="cv")


@pytest.mark.parametrize(
    ("learn", "settings", "message"),
    [
        (scope.learn, {"loss": "mspbe"}, "'return', 'bellman', 'none'"),
        (scope.learn, {"power": 3}, "1 or 2"),
        (scope.learn, {"beta": 0}, "above 0"),
        (scope.learn, {"beta": "auto"}, "'cv'"),
        (scope.learn, {"beta_codes": -1}, "from 1e-09"),
        (scope.learn, {"n_atoms": 10**6}, "1 to 1,000"),
        (scope.learn, {"reconstruct": False}, "Use scope-encoder"),
        (scope.learn_encoder, {"reconstruct": False, "loss": "none"}, "nothing to fit"),
        (rbf_value.learn, {"width": 0}, "from 1e-09"),
        (tile_coding.learn, {"grid_size": 1}, "grid_size=1"),
        (tile_coding.learn, {"hashed": "no"}, "True or False"),
        (fourier.learn, {"order": 2.5}, "whole number"),
        (tile_coding.learn, {"n_tilings": True}, "n_tilings=True"),
    ],
)
def test_bad_settings_are_named(learn, settings, message):
    with pytest.raises(ValueError, match=message):
        learn(small_problem(), **settings)
