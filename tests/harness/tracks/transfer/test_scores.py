"""What `repaired` and `goal_error` reward, and what a model is shown on the way."""

from dataclasses import replace

import numpy as np
import pytest

from sparse_baselines import basis_search, controls
from sparse_harness import Dynamics, InvalidModel, Model
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import Task, run_seeds
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import load_suite
from sparse_harness.tracks.transfer.judge import judge
from sparse_harness.tracks.transfer.trial import task_changes

SETTINGS = {"n_latents": 4, "actions": "continuous", "process_noise": 0.1}
TASK = Task(name="small", track="transfer", env="SparseLinear-v0", settings=SETTINGS, budget=2000)
SEEDS = run_seeds("dev", "small", 0)
CHANGING = task_changes(TASK, SEEDS)
WORLD = CHANGING.world
NO_STEPS = StepArrays(np.empty((0, 4)), np.empty((0, 8)), np.empty((0, 4)))


def scores(model, changing=CHANGING):
    return judge(model, changing, NO_STEPS, np.random.default_rng(0)).scores


def ridge(features, inputs, next_features):
    x = np.hstack([features, inputs])
    errors = next_features - WORLD.transition(features, inputs)
    change = np.linalg.solve(x.T @ x + 0.05 * np.eye(12), x.T @ errors).T
    return Dynamics(WORLD.A_s + change[:, :4], WORLD.A_a + change[:, 4:], np.zeros(4))


def test_no_change_repairs_nothing_the_truth_all_and_half_the_way_three_quarters():
    drawn = []

    def draw(seed):
        drawn.append(CHANGING.draw(seed))
        return drawn[-1]

    def part_way(share):
        def adapt(*steps):
            return lambda *x: share * drawn[-1].transition(*x) + (1 - share) * WORLD.transition(*x)

        return scores(Model(WORLD.decode, adapt=adapt), replace(CHANGING, draw=draw))

    still, half, whole = map(part_way, (0, 0.5, 1))
    assert [each["repaired"] for each in (still, half, whole)] == pytest.approx([0, 0.75, 1], abs=1e-9)
    assert [each["steps_to_repair"] for each in (still, half, whole)] == [None, None, 2]
    assert still["goal_error"] > 10 * whole["goal_error"]


def test_a_model_and_a_linear_map_of_it_score_alike():
    rng = np.random.default_rng(0)
    matrix, shift = rng.normal(size=(4, 4)) * [1, 10, 100, 0.1], rng.normal(size=4)

    def back(features):
        return (features - shift) @ np.linalg.inv(matrix)

    def adapt(features, inputs, next_features):
        dynamics = ridge(back(features), inputs, back(next_features))
        return lambda features, inputs: dynamics.predict(back(features), inputs) @ matrix + shift

    plain = scores(Model(WORLD.decode, adapt=ridge))
    mapped = scores(Model(lambda rows: WORLD.decode(rows) @ matrix + shift, adapt=adapt))
    assert 0.4 < plain["repaired"] < 0.9 and not plain["adapted_by_harness"]
    for name in ("repair_curve", "steps_to_repair", "goal_error"):
        assert mapped[name] == pytest.approx(plain[name], abs=1e-4)


def test_all_that_a_model_is_shown_before_it_adapts_is_the_steps_it_adapts_on():
    """Two judges differ in their changes alone. A row that differs between them tells of a change."""

    def shown(changing):
        events = []

        def decode(rows):
            events.append(("decode", WORLD.decode(rows)))
            return events[-1][1]

        def transition(features, inputs):
            events.append(("predict", np.hstack([features, inputs])))
            return WORLD.transition(features, inputs)

        def adapt(features, inputs, next_features):
            events.append(("adapt", np.vstack([features, next_features])))
            return transition

        judge(Model(decode, adapt=adapt), changing, NO_STEPS, np.random.default_rng(0), plans=False)
        return events

    other = replace(CHANGING, draw=lambda seed: CHANGING.draw(seed + 1))
    pending, sizes = set(), []
    for (kind, rows), (_, other_rows) in zip(shown(CHANGING), shown(other), strict=True):
        if kind == "adapt":
            assert pending <= set(map(tuple, rows))
            pending = set()
            sizes.append(len(rows) // 2)
        elif kind == "predict":
            assert not pending and (rows == other_rows).all()
        else:
            pending |= set(map(tuple, rows[(rows != other_rows).any(axis=1)]))
    assert sizes == [2, 4, 8, 16, 32, 64, 128] * 8


def test_a_transition_that_goes_on_learning_while_it_steers_is_refused():
    def adapt(*steps):
        calls = []
        return lambda *x: (calls.append(1), WORLD.transition(*x) * (1 + (len(calls) > 5)))[1]

    with pytest.raises(InvalidModel, match="other answers after planning"):
        scores(Model(WORLD.decode, adapt=adapt))


@pytest.mark.parametrize(
    ("adapt", "message"),
    [
        (lambda *steps: None, "adapt returned a NoneType"),
        (lambda *steps: Dynamics(np.eye(3), np.ones((3, 8)), np.ones(3)), "action_matrix has shape"),
        (lambda *steps: lambda features, inputs: inputs, "turned features of shape"),
        (lambda features: features, "adapt must be a function"),
    ],
)
def test_a_bad_adapt_is_named(adapt, message):
    with pytest.raises(InvalidModel, match=message):
        scores(Model(WORLD.decode, adapt=adapt))


@pytest.mark.parametrize(
    "model",
    [
        Model(np.zeros((1, 4))),
        Model(np.eye(4)),
        Model(np.eye(4)[[0, 0, 1]] * 1e100),
        Model(np.eye(4), adapt=lambda *steps: lambda features, inputs: features * np.nan),
        Model(np.eye(4), transition=lambda features, inputs: features * 1e300),
    ],
    ids=["constant", "no steps", "huge twins", "no number", "overflow"],
)
def test_a_useless_model_gets_finite_scores(model):
    found = scores(model)
    assert 0 <= found["repaired"] < 0.6 and np.isfinite(found["goal_error"])


@pytest.mark.parametrize("settings", [SETTINGS, {"n_latents": 4, "observation_noise": 0.02}])
def test_the_harness_repairs_the_true_basis_fastest_and_a_dense_one_in_the_end(settings):
    trial = open_trial(TASK.model_copy(update={"settings": settings}), SEEDS)
    dense, truth = trial.judge(controls.pca(trial.problem())).scores, trial.references["oracle"]().scores
    assert truth["repaired"] > dense["repaired"] and dense["repair_curve"][-1] > 0.9
    assert dense["adapted_by_harness"] and truth["recovery"] == pytest.approx(1)


@pytest.mark.slow
def test_the_figures_of_change_20():
    assert run_here(basis_search.learn, "change-20").scores["repaired"] > 0.75
    assert run_here(controls.pca, "change-20").scores["repaired"] > 0.35


@pytest.mark.slow
@pytest.mark.parametrize("task", load_suite("transfer").tasks, ids=lambda task: task.name)
def test_the_oracle_repairs_most_of_each_shipped_task_in_the_end(task):
    found = open_trial(task, run_seeds("public", task.name, 0)).references["oracle"]().scores
    assert found["repair_curve"][-1] > 0.85 and found["goal_error"] < 0.3
