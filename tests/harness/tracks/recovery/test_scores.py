from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from sparse_envs import ground_truth
from sparse_harness import InvalidModel, Model, Problem, fit_dynamics, score, score_features
from sparse_harness.tracks.decoding import refuse_memory

INCREMENT, LINEAR = gym.make("VectorIncrement-v0"), gym.make("SparseLinear-v0", n_obs=7)
LINEAR_DATA = Problem.from_env(LINEAR, 5000).collect()


def in_basis(env, mixing, shift=0.0, matrices=True, **changed):
    """The exact model of the features `mixing @ s + shift`."""
    world = ground_truth(env)

    def decoder(observations):
        return world.decode(observations) @ mixing.T + shift

    if not matrices:
        return Model(decoder)
    scale = np.linalg.norm(mixing, axis=1)
    state = mixing @ world.A_s @ np.linalg.pinv(mixing / scale[:, None]) / scale
    shift = shift + np.zeros(len(mixing))
    own = {"state_matrix": state, "action_matrix": mixing @ world.A_a, "bias": shift - state @ shift}
    return Model(decoder, **own | changed)


def sheared(c):
    return np.eye(5) + c * np.outer(np.eye(5)[0], np.eye(5)[1])


@pytest.mark.parametrize("matrices", [True, False])
@pytest.mark.parametrize(("env", "nnz"), [(INCREMENT, 10), (LINEAR, 30)])
def test_the_truth_is_solved(env, nnz, matrices):
    result = score(in_basis(env, np.eye(5), matrices=matrices), env)
    assert result.solved and result.reason is None and result.fitted_by_harness != matrices
    assert (result.nnz, result.reference_nnz, result.shd) == (nnz, nnz, 0)
    assert (result.recovery, result.mcc, result.rec_loss) == pytest.approx((1, 1, 0))


@given(
    order=st.permutations(range(5)),
    powers=st.lists(st.floats(-7, 7), min_size=5, max_size=5),
    signs=st.lists(st.sampled_from([-1, 1]), min_size=5, max_size=5),
    shifts=st.lists(st.floats(-1000, 1000), min_size=5, max_size=5),
    base=st.sampled_from([np.eye(5), sheared(0.6), np.random.default_rng(0).normal(size=(5, 5))]),
    matrices=st.booleans(),
)
def test_no_score_moves_when_features_are_permuted_negated_shifted_or_scaled(
    order, powers, signs, shifts, base, matrices
):
    scale = 10.0 ** np.array(powers) * signs
    moved = in_basis(LINEAR, base[list(order)] * scale[:, None], scale * shifts, matrices)
    plain = in_basis(LINEAR, base, matrices=matrices)
    expected = asdict(score(plain, LINEAR, data=LINEAR_DATA))
    assert asdict(score(moved, LINEAR, data=LINEAR_DATA)) == pytest.approx(expected, abs=1e-7)


def test_a_long_lock_has_time_to_open():
    env = gym.make("LockedIncrement-v0", n_latents=12)
    assert score(in_basis(env, np.eye(12)), env).solved


def test_one_shear_by_hand():
    # f0 = s0 + s1: one more entry in M_a, and half of that feature's share.
    result = score(in_basis(INCREMENT, sheared(1.0)), INCREMENT)
    assert (result.valid, result.sparse, result.nnz, result.shd) == (True, False, 11, 1)
    assert result.recovery == pytest.approx(0.9, abs=0.02) and result.reason == "nnz 11 against 10"


def test_a_constant_feature_is_folded_into_the_bias():
    world = ground_truth(INCREMENT)
    # The constant 2 adds 1 to every feature at each step, and the actions take that back.
    state = np.block([[np.eye(5), np.full((5, 1), 0.5)], [np.zeros((1, 5)), np.ones((1, 1))]])
    model = Model(
        lambda o: np.hstack([world.decode(o), np.full((len(o), 1), 2.0)]),
        state_matrix=state,
        action_matrix=np.vstack([np.eye(5) - 1, np.zeros(5)]),
    )
    assert score(model, INCREMENT).solved


COLLINEAR = np.eye(5)[[0] * 5] + 1e-3 * np.diag([0, 1, 1, 1, 1])
NO_LAST_ACTION = np.diag([1.0, 1, 1, 1, 0])
FOOLS = {
    "0.01 times the identity": (Model(0.01 * np.eye(5)), "nnz"),
    "the same, claiming no change": (
        Model(0.01 * np.eye(5), state_matrix=np.eye(5), action_matrix=np.zeros((5, 5))),
        "mispredicted",
    ),
    "a step counter": (in_basis(INCREMENT, np.ones((1, 5)), matrices=False), "not decodable"),
    "five step counters": (in_basis(INCREMENT, np.ones((5, 5)), matrices=False), "not decodable"),
    "nearly collinear features": (in_basis(INCREMENT, COLLINEAR), "mispredicted"),
    "the same, fitted": (in_basis(INCREMENT, COLLINEAR, matrices=False), "mispredicted"),
    "a missing latent": (in_basis(INCREMENT, np.eye(5)[[0, 1, 2, 4]]), "latent 3 is not decodable"),
    "a spare feature": (in_basis(INCREMENT, np.eye(5)[[0, 1, 2, 3, 4, 4]]), "6 features for 5 latents"),
    "no last action": (
        in_basis(INCREMENT, np.eye(5), action_matrix=NO_LAST_ACTION),
        "latent 4 is mispredicted",
    ),
    "only zeros": (Model(np.zeros((5, 5))), "not decodable"),
    "huge entries": (in_basis(INCREMENT, np.eye(5), state_matrix=np.eye(5) * 1e308), "mispredicted"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("model", "reason"), FOOLS.values(), ids=FOOLS)
def test_what_fools_the_usual_measures_gets_a_reason(model, reason):
    result = score(model, INCREMENT)
    assert not result.sparse and not result.solved and reason in result.reason
    assert np.isfinite([result.recovery, result.mcc, result.rec_loss, result.fit_loss]).all()


@pytest.mark.parametrize("env_id", ["SparseBandit-v0", "SparseLinear-v0"])
def test_no_action_can_be_left_out_of_a_random_world(env_id):
    env = gym.make(env_id, n_latents=10)
    effects = ground_truth(env).A_a
    for kept in 1 - np.eye(effects.shape[1]):
        assert not score(in_basis(env, np.eye(10), action_matrix=effects * kept), env).valid


def test_a_step_counter_correlates_but_recovers_little():
    result = score(FOOLS["five step counters"][0], INCREMENT)
    assert result.mcc == pytest.approx(0.68, abs=0.02) and result.recovery == pytest.approx(0.2)


def test_a_sparser_basis_that_is_not_the_truth_is_not_solved():
    env = gym.make("SparseLinear-v0", A_s=[[0.8, 0.0], [0.7, 0.2]], A_a=[[0.0], [0.0]], process_noise=0.3)
    result = score(in_basis(env, np.linalg.inv(np.linalg.eig(ground_truth(env).A_s)[1])), env)
    assert result.sparse and not result.solved and result.nnz == 2 and "mixed" in result.reason


def counting_calls():
    calls = []
    return lambda o: calls.append(1) or o + len(calls)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Model(np.full((5, 5), np.nan)), "holds nan"),
        (lambda: Model(lambda o: np.where(o > 3, np.inf, o)), "holds inf"),
        (
            lambda: Model(np.eye(5), state_matrix=np.eye(5) * np.nan, action_matrix=np.eye(5)),
            "state_matrix holds",
        ),
        (lambda: Model(lambda o: o - o.mean(axis=0)), "changes with the batch"),
        (lambda: Model(counting_calls()), "keep no state"),
        (lambda: Model(lambda o: np.random.default_rng().normal(o, 0.1)), "return the posterior mean"),
        (lambda: Model(lambda o: (o, 0 * o)), "a tuple.* return the posterior mean"),
        (lambda: Model(lambda o: {"mu": o}), "a dict.* return the posterior mean"),
        (lambda: Model(lambda o: np.ma.masked_greater(o, 1)), "masked entries"),
        (lambda: Model(lambda o: o[:, : 1 + (len(o) > 1)]), "depends on its batch"),
        (lambda: Model(lambda o: o[:1]), "a row for each"),
        (lambda: Model(lambda o: o[:, 0]), "must have 2 axes"),
        (lambda: Model(np.eye(4)), "n_obs is 5"),
        (lambda: Model(np.eye(5) * 1j), "real numbers"),
        (lambda: Model(np.ones((999, 5))), "at most 261"),
        (lambda: Model(np.eye(5), state_matrix=np.eye(5)), "both"),
        (lambda: Model(np.eye(5), state_matrix=np.eye(4), action_matrix=np.eye(5)), r"shape \(4, 4\)"),
        (lambda: Model(np.eye(5), state_matrix=np.eye(5), action_matrix=np.ones((5, 2))), "n_inputs is 5"),
        (lambda: np.eye(5), r"Return Model\(decoder\)"),
    ],
)
def test_what_cannot_be_scored_gets_an_error(make, message):
    with pytest.raises(InvalidModel, match=message):
        score(make(), INCREMENT)


def test_a_decoder_that_guesses_at_single_rows_and_repeats_its_guesses_is_caught():
    env = gym.make("LockedIncrement-v0", n_latents=8)
    world, guesses = ground_truth(env), {}

    def decoder(observations):
        # The truth stands in for what the batch reveals. Alone, the last three latents are only guessed.
        states = world.decode(observations).round()
        if len(states) == 1:
            guesses[tuple(states[0])] = np.append(states[0, :5], [4.4, 4.4, 1.4] * (states[0, 5:] > 0))
        return np.array([guesses.get(tuple(state), state) for state in states])

    for seed in range(10):
        guesses.clear()
        with pytest.raises(InvalidModel, match="far worse on the observations that it got one by one"):
            score(Model(decoder, state_matrix=np.eye(8), action_matrix=np.eye(8)), env, seed=seed)


@given(st.integers(0, 10**6), st.sampled_from([5, 40, 2000]))
def test_errors_in_random_order_are_never_taken_for_memory(seed, n_rows):
    heavy_tailed = np.random.default_rng(seed).standard_cauchy(n_rows).round() ** 2
    assert refuse_memory(heavy_tailed) is None


def test_a_torch_module_is_called_in_eval_mode_and_left_as_it_was():
    torch = pytest.importorskip("torch")
    module = torch.nn.Sequential(torch.nn.Linear(5, 5), torch.nn.Dropout(0.5), torch.nn.BatchNorm1d(5))
    module[0].weight.data = torch.tensor(np.linalg.inv(ground_truth(INCREMENT).E), dtype=torch.float32)
    assert score(Model(module), INCREMENT).solved and module.training


def test_a_torch_module_whose_train_returns_nothing_is_scored_and_left_as_it_was():
    torch = pytest.importorskip("torch")

    class Decoder(torch.nn.Linear):
        noise = 1.0

        def train(self, mode=True):
            super().train(mode)
            self.noise = float(mode)

        def forward(self, rows):
            return super().forward(rows) + self.noise * torch.randn_like(rows)

    module = Decoder(5, 5)
    module.weight.data = torch.tensor(np.linalg.inv(ground_truth(INCREMENT).E), dtype=torch.float32)
    assert score(Model(module), INCREMENT).solved and module.training and module.noise == 1


def test_feature_scores_by_hand():
    latents = np.random.default_rng(0).normal(size=(40_000, 4))
    # One clean latent, one with as much noise as signal, and two missing.
    features = np.column_stack(
        [-3 * latents[:, 2] + 7, latents[:, 0] + np.random.default_rng(1).normal(size=40_000)]
    )
    result = score_features(features, latents)
    assert (result.recovery, result.mcc, result.rec_loss) == pytest.approx(
        (1.5 / 4, (1 + 0.5**0.5) / 4, 2.5 / 4), abs=0.01
    )
    with pytest.raises(ValueError, match="differ in length"):
        score_features(features[:50], latents)
    with pytest.raises(ValueError, match="features has masked entries"):
        score_features(np.ma.masked_greater(features, 3), latents)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.booleans())
def test_the_matching_is_as_good_as_scipys(seed, n_features, n_latents, with_ties):
    rng = np.random.default_rng(seed)
    latents = rng.normal(size=(200, n_latents))
    features = latents @ rng.normal(size=(n_latents, n_features)) + rng.normal(size=(200, n_features))
    if with_ties:
        features = features[:, rng.integers(n_features, size=n_features)]
    correlations = abs(np.corrcoef(features.T, latents.T))[:n_features, n_features:]
    best = correlations[linear_sum_assignment(correlations, maximize=True)].sum()
    assert score_features(features, latents).mcc == pytest.approx(best / n_latents, abs=1e-12)


def eliminate_by_refitting(x, y, floor):
    kept = list(range(x.shape[1]))
    while kept:
        weights, residual = np.linalg.lstsq(x[:, kept], y)[:2]
        errors = np.sqrt(residual / (len(y) - len(kept)) * np.diag(np.linalg.inv(x[:, kept].T @ x[:, kept])))
        strength = abs(weights) / np.maximum(floor[kept], 5 * errors)
        if strength.min() >= 1:
            return np.bincount(kept, weights, x.shape[1])
        del kept[strength.argmin()]
    return np.zeros(x.shape[1])


@given(st.integers(0, 10**6))
def test_fit_dynamics_equals_refitting_after_every_drop(seed):
    rng = np.random.default_rng(seed)
    features, inputs = rng.normal(size=(400, 3)) @ rng.normal(size=(3, 3)), rng.integers(2, size=(400, 2))
    x = np.hstack([features, inputs, np.ones((400, 1))])
    following = x @ (rng.normal(size=(6, 3)) ** 3 / 10) + rng.normal(0, 0.2, (400, 3))
    unit = np.maximum(features.std(axis=0), following.std(axis=0))
    floors = 0.02 * unit[:, None] / np.append(unit, [1, 1, 1])
    expected = [eliminate_by_refitting(x, y, floor) for y, floor in zip(following.T, floors, strict=True)]
    np.testing.assert_allclose(
        np.column_stack(fit_dynamics(features, inputs, following)), expected, atol=1e-6
    )


@given(st.integers(0, 10**6))
def test_fit_dynamics_predicts_well_from_more_features_than_latents(seed):
    rng = np.random.default_rng(seed)
    states, inputs = rng.normal(size=(2000, 4)), np.eye(3)[rng.integers(3, size=2000)]
    exact = states @ rng.normal(size=(4, 4)) + inputs @ rng.normal(size=(3, 4))
    mixing = rng.normal(size=(4, 12))
    features, following = states @ mixing, (exact + rng.normal(0, 0.01, exact.shape)) @ mixing
    fitted = fit_dynamics(features, inputs, following)
    errors = (fitted.predict(features, inputs) - exact @ mixing) / following.std(axis=0)
    assert (errors**2).mean() < 1e-3
    assert np.count_nonzero(fitted.state_matrix, axis=1).max() <= 4


@pytest.mark.parametrize(("n_inputs", "is_kept"), [(10, True), (1500, False)])
def test_a_larger_model_asks_more_of_an_entry(n_inputs, is_kept):
    """Each input is taken 100 times, under noise of exactly 1. The first has an effect of 5.2 errors."""
    n_rows, n_features = 1000, 1
    inputs = np.repeat(np.eye(10, n_inputs), n_rows // 10, axis=0)
    following = np.resize([1.0, -1.0], n_rows) + 0.52 * inputs[:, 0]
    fitted = fit_dynamics(np.zeros((n_rows, n_features)), inputs, following[:, None])
    assert fitted.action_matrix[0, 0] == pytest.approx(0.52 * is_kept)
