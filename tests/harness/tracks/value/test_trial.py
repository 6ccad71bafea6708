from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from sparse_harness import Model, Record, Unsupported
from sparse_harness.contract.transitions import COLUMNS
from sparse_harness.errors import InvalidModel, UsageError
from sparse_harness.reporting.plots import draw_run
from sparse_harness.running.evaluate import run_here
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.suites import find_task
from sparse_harness.tracks.value import trial as value
from sparse_harness.tracks.value.trial import fresh_samples, load_truth

TASKS = ["mountain-car", "puddle-world", "acrobot"]


def raw(problem):
    return Model(np.eye(problem.n_obs))


@pytest.mark.parametrize(("name", "n_obs"), list(zip(TASKS, [2, 2, 4], strict=True)))
def test_the_learner_gets_the_budget_and_no_environment(name, n_obs):
    problem = value.value_trial(find_task(name), run_seeds("dev", name, 0)).problem()
    data = problem.collect()
    assert data.observations.shape == (5_000, n_obs)
    assert (problem.remaining, problem.discount) == (0, 1)
    ends = np.append(np.diff(data.episodes) > 0, True)
    np.testing.assert_array_equal(data.terminated ^ data.truncated, ends)
    assert not data.truncated[:-1].any()
    with pytest.raises(Unsupported):
        problem.env.reset()


def test_no_test_value_or_fresh_return_reaches_the_learner(monkeypatch):
    """Replace every secret: all that the learner and its decoder are given stays the same, bit for bit."""

    def everything_seen():
        seen = []

        def spy(problem):
            data = problem.collect()
            seen.extend(getattr(data, column) for column in COLUMNS)
            seen.extend(item for name, item in vars(problem).items() if not name.startswith("_"))

            def decode(*arguments):
                seen.extend(arguments)
                return arguments[0]

            return Model(decode)

        return run_here(spy, "puddle-world").scores["mapve"], seen

    def other_returns(domain, rng):
        samples = fresh_samples(domain, rng)
        return samples._replace(returns=samples.returns[::-1] - 7)

    score, seen = everything_seen()
    truth = load_truth("puddle-world")
    monkeypatch.setattr(value, "load_truth", lambda name: truth._replace(values=truth.values[::-1] - 7))
    monkeypatch.setattr(value, "fresh_samples", other_returns)
    other_score, other_seen = everything_seen()
    assert score != other_score
    np.testing.assert_equal(seen, other_seen)


def test_the_secrets_do_not_exist_while_the_learner_runs(monkeypatch):
    monkeypatch.delattr(value, "load_truth")
    monkeypatch.delattr(value, "fresh_samples")
    seeds = run_seeds("dev", "puddle-world", 0)
    first, second = (
        value.value_trial(find_task("puddle-world"), each).problem().collect()
        for each in (seeds, replace(seeds, probes=1))
    )
    np.testing.assert_array_equal(first.rewards, second.rewards)


def test_the_decoder_gets_new_states_in_an_order_that_says_nothing():
    batches, own = [], []

    def spy(problem):
        own.extend(map(tuple, problem.collect().observations))
        return Model(lambda states: batches.append(states) or states)

    run_here(spy, "puddle-world")
    states = batches[-1]
    assert len(states) == 10_032
    assert set(own).isdisjoint(map(tuple, states))
    # Along a trajectory, the position in the batch would give away the steps that remain.
    assert abs(np.corrcoef(states[:-1, 0], states[1:, 0])[0, 1]) < 0.05
    tests = set(map(tuple, load_truth("puddle-world").states))
    # The test states have all been decoded by now. A few come again, to be compared.
    assert tests == set(map(tuple, next(batch for batch in batches if len(batch) > 1)))
    assert sum(tuple(state) in tests for state in states) == 32


def test_a_decoder_that_studies_its_batch_is_refused():
    with pytest.raises(InvalidModel, match="row by row"):
        run_here(lambda problem: Model(lambda states: states - states.mean(axis=0)), "mountain-car")


def peeking(remembers_batches):
    """Its decoder is far better once it has seen fresh states, and repeats its earlier answers."""
    truth = load_truth("mountain-car")
    nearest = KDTree(truth.states / truth.states.std(axis=0))
    answers = {}

    def decode(states):
        # The true values stand in for the returns that chaining the fresh states gives away.
        values = truth.values[nearest.query(states / truth.states.std(axis=0))[1]]
        found = values if len(states) > 6000 else 30 * (values // 30)
        if len(states) == 1 or remembers_batches:
            return [[answers.setdefault(tuple(s), value)] for s, value in zip(states, found, strict=True)]
        return [[answers.get(tuple(s), value)] for s, value in zip(states, found, strict=True)]

    return lambda problem: Model(decode)


def test_a_decoder_that_learns_from_the_fresh_states_is_refused_or_gains_nothing():
    with pytest.raises(InvalidModel, match="changes with the batch"):
        run_here(peeking(remembers_batches=False), "mountain-car")
    assert run_here(peeking(remembers_batches=True), "mountain-car").scores["mapve"] > 0.2


def test_too_many_features_are_refused_after_one_state():
    sizes = []

    def wide(states):
        sizes.append(len(states))
        return np.ones((len(states), 5_000))

    with pytest.raises(InvalidModel, match="5,000 features"):
        run_here(lambda problem: Model(wide), "mountain-car")
    assert sizes == [1]


def test_a_world_repeats_and_differs_from_the_next():
    first, again, other = (run_here(raw, "mountain-car", world).scores for world in (0, 0, 1))
    assert first == again
    assert first["mapve"] != other["mapve"]
    assert len(first["curve"]) == 100
    assert first["curve"][-1] == round(first["mapve"], 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "../cart-pole"}, "Use one of mountain-car"),
        ({"settings": {"gravity": 1}}, "take none"),
        ({"budget": 2_000_000}, "1,000,000 steps"),
    ],
)
def test_a_task_that_the_track_cannot_run_is_refused(change, message):
    with pytest.raises(UsageError, match=message):
        run_here(raw, find_task("acrobot").model_copy(update=change))


@pytest.mark.parametrize("scale", [1.0, 0.0])
def test_a_run_is_drawn_with_its_name_as_text(tmp_path, scale):
    outcome = run_here(lambda problem: Model(scale * np.eye(2)), "puddle-world")
    run = {"task": "puddle-world", "world": 0, "repeat": 0, "track": "value", "status": "ok"}
    record = Record.model_construct(learner=r"$\oops$", **run, **outcome.scores)
    figure = draw_run(record, outcome.arrays)
    figure.savefig(tmp_path / "run.png", dpi=30)
    assert figure.get_suptitle().startswith(r"$\oops$ on puddle-world")
    assert figure.axes[0].lines[0].get_xydata()[-1].tolist() == [5_000, record.curve[-1]]
