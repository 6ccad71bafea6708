from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sparse_harness import BudgetExhausted, Problem, Transitions, Unsupported
from sparse_harness.contract.transitions import COLUMNS

ROOT = Path(__file__).parents[3]

ONE_HOT = {"inputs": np.eye(3)[[0, 1, 2] * 4]}


def arrays(n_rows=12):
    """One episode of a counter with two views, under continuous inputs."""
    seen = np.arange(n_rows + 1.0)[:, None] * [1, -2]
    return {"observations": seen[:-1], "inputs": np.full((n_rows, 1), 0.5), "next_observations": seen[1:]}


def contents(data):
    return {name: (getattr(data, name).tolist(), getattr(data, name).dtype.kind) for name in COLUMNS}


def test_a_version_1_file_still_loads():
    assert contents(Transitions.load(ROOT / "tests/fixtures/transitions_v1.npz")) == {
        "observations": ([[0, 1], [2, 3], [7, 8]], "f"),
        "inputs": ([[1, 0], [0, 1], [0, 1]], "f"),
        "next_observations": ([[2, 3], [4, 5.5], [9, 9]], "f"),
        "actions": ([0, 1, 1], "i"),
        "action_masks": ([[True, True], [False, True], [True, True]], "b"),
        "rewards": ([0.5, -1, 0], "f"),
        "terminated": ([False, True, False], "b"),
        "truncated": ([False, False, True], "b"),
        "episodes": ([4, 4, 9], "i"),
    }


@pytest.mark.parametrize("name", ["LockedIncrement-v0", "Pendulum-v1", "OpenSpiel-v0"])
def test_what_was_saved_comes_back(name, tmp_path):
    data = Problem.from_env(gym.make(name), 100).collect()
    data.save(path := tmp_path / "my steps é")
    assert contents(Transitions.load(path)) == contents(data)
    assert contents(Problem.from_transitions(Transitions.load(path)).collect()) == contents(data)


@pytest.mark.parametrize("name", ["LockedIncrement-v0", "OpenSpiel-v0"])
def test_illegal_actions_and_a_games_inputs_are_not_taken_for_faults(name):
    problem = Problem.from_env(gym.make(name), 30)
    data = problem.collect(policy=lambda observations, masks: np.full(len(masks), problem.remaining % 3))
    assert contents(Transitions(**{column: getattr(data, column) for column in COLUMNS})) == contents(data)


def test_a_saved_file_opens_whole_even_with_actions_that_are_now_refused(tmp_path):
    data = Transitions(**arrays() | ONE_HOT)
    data.actions = data.actions + 7
    data.save(tmp_path / "odd.npz")
    assert contents(Transitions.load(tmp_path / "odd.npz")) == contents(data)


def test_a_plain_npz_file_of_three_arrays_is_enough(tmp_path):
    np.savez(path := tmp_path / "plain.npz", **arrays())
    assert contents(Transitions.load(path)) == contents(Transitions(**arrays()))


def test_episodes_and_actions_are_read_off_the_arrays():
    data = Transitions(
        [[0], [1], [0], [5]], np.eye(3)[[2, 0, 1, 1]], [[1], [2], [5], [6]], terminated=[0, 0, 1, 0]
    )
    assert data.actions.tolist() == [2, 0, 1, 1]
    assert [episode.observations.tolist() for episode in data.split_episodes()] == [[[0], [1]], [[0]], [[5]]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": np.where(np.arange(12) == 7, np.nan, 0)[:, None]}, r"inputs holds nan at \[7, 0\]"),
        ({"observations": np.full((12, 2), np.inf)}, "observations holds inf"),
        ({"rewards": [np.nan] * 12}, "rewards holds nan"),
        ({"observations": np.ma.masked_equal(np.eye(12, 2), 1)}, "masked entries"),
        ({"inputs": np.zeros((13, 1))}, "observations has 12, inputs has 13"),
        ({"rewards": np.zeros(11)}, "rewards has 11"),
        ({"next_observations": np.zeros((12, 3))}, "the same columns"),
        ({"inputs": np.zeros(12, int)}, r"np.eye\(n_actions\)\[actions\]"),
        ({"inputs": [["on"]] * 12}, "real numbers"),
        ({"observations": np.ones((12, 2), complex)}, "real numbers"),
        ({"episodes": [0, 1] * 6}, "Sort them by episode"),
        ({"terminated": [2] * 12}, "must hold booleans"),
        ({"actions": [0.5] * 12}, "must hold whole numbers"),
        ({"rewards": np.ma.masked_equal(np.arange(12.0), 1)}, "rewards has masked entries"),
        ({"episodes": np.ma.masked_equal(np.arange(12), 1)}, "episodes has masked entries"),
        (ONE_HOT | {"actions": [0, 1, 3] * 4}, "holds 3 in row 2, but must be from 0 to 2"),
        (ONE_HOT | {"actions": [0, -1, 2] * 4}, "holds -1 in row 1"),
        (ONE_HOT | {"actions": [0, 2, 1] * 4}, "Row 1 has the action 2, but its inputs are one-hot for .* 1"),
        (ONE_HOT | {"action_masks": np.ones((12, 2), bool)}, "has 2 columns.* each of the 3 actions"),
        (ONE_HOT | {"action_masks": np.ones((12, 6), bool)}, "has 6 columns"),
        ({"actions": np.full((12, 1), 0.7)}, "Continuous actions are the inputs"),
        ({"actions": np.full((12, 2), 0.5)}, "Continuous actions are the inputs"),
        ({"action_masks": np.ones((12, 2), bool)}, "has 2 columns"),
        (arrays(4), "too few rows: 4.* at least 5"),
        (arrays(0), "too few rows: 0"),
    ],
)
def test_a_bad_recording_is_refused_with_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        Problem.from_transitions(Transitions(**arrays() | change))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"obs": np.zeros(3)}, r"no array 'observations', only \['obs'\]"),
        (arrays() | {"reward": np.zeros(12)}, "'reward' is none of"),
        (arrays() | {"format_version": 3}, "format_version is 3, .* Upgrade"),
        (arrays() | {"format_version": "1"}, "the text .1.. Write the number without quotes"),
        (arrays() | {"inputs": np.full((12, 1), np.nan)}, "inputs holds nan"),
        (arrays() | {"inputs": np.full((12, 1), None)}, "Object arrays cannot be loaded"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(saved, message, tmp_path):
    np.savez(path := tmp_path / "bad.npz", **saved)
    with pytest.raises(ValueError, match=f"bad.npz .*{message}"):
        Transitions.load(path)


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda _: b"a,b\n1,2\n", lambda b: b[:900], lambda b: b[:250] + bytes(99) + b[349:]],
)
def test_a_damaged_file_is_named(damage, tmp_path):
    Transitions(**arrays()).save(path := tmp_path / "cut.npz")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"cut\.npz is damaged"):
        Transitions.load(path)


def test_a_recording_is_read_in_order_until_it_runs_out():
    problem = Problem.from_transitions(
        Transitions(**arrays(), episodes=[5] * 3 + [2] * 4 + [8] * 5), n_latents=1
    )
    assert (problem.n_obs, problem.n_inputs, problem.n_latents, problem.horizon) == (2, 1, 1, 5)
    assert len(problem.history) == 0
    assert problem.collect(n_episodes=1).episodes.tolist() == [5] * 3
    assert problem.collect(4).observations[:, 0].tolist() == [3, 4, 5, 6]
    for too_much in ({"n_episodes": 2}, {"n_steps": 6}):
        with pytest.raises(BudgetExhausted):
            problem.collect(**too_much)
    assert (len(problem.collect()), len(problem.history), problem.remaining) == (5, 12, 0)


def test_a_learner_can_neither_act_in_a_recording_nor_change_it():
    data = Transitions(**arrays())
    problem = Problem.from_transitions(data)
    for act in (
        lambda: problem.env,
        lambda: problem.vector_env(2),
        lambda: problem.collect(policy=np.argmax),
    ):
        with pytest.raises(Unsupported, match="recording"):
            act()
    problem.collect().observations[:] = 0
    assert contents(problem.history) == contents(data) == contents(Transitions(**arrays()))


def test_a_single_row_is_taken_as_a_slice():
    with pytest.raises(TypeError, match=r"data\[3:4\]"):
        Transitions(**arrays())[3]
