import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import InvalidModel, Model, Problem, Transitions


def counted(starts, episodes=None):
    """Steps from each of `starts` to the next number, with ten times the start as the input."""
    starts = np.array(starts, dtype=float)[:, None]
    return Transitions(starts, 10 * starts, starts + 1, episodes=episodes)


def test_windows_worked_by_hand():
    frames, inputs = counted([0, 1, 2, 7, 8]).windows(3)
    assert frames[..., 0].tolist() == [[0, 1, 2], [1, 2, 3], [7, 8, 9]]
    assert inputs[..., 0].tolist() == [[0, 10], [10, 20], [70, 80]]
    assert counted([0, 1, 7]).windows(1)[0].ravel().tolist() == [0, 1, 2, 7, 8]
    assert [part.shape for part in counted([0, 1]).windows(4)] == [(0, 4, 1), (0, 3, 1)]


@given(st.lists(st.sampled_from(["step", "gap", "reset"]), min_size=1, max_size=30), st.integers(2, 5))
def test_the_windows_are_all_those_that_cross_no_reset_and_no_gap(events, window):
    # A reset leaves the observations unbroken here, so that only the episodes' ids show it.
    starts = np.cumsum([3 if event == "gap" else 1 for event in events])
    data = counted(starts, np.cumsum([event == "reset" for event in events]))
    expected = [
        list(range(starts[first], starts[first] + window))
        for first in range(len(events) + 2 - window)
        if set(events[first + 1 : first + window - 1]) <= {"step"}
    ]
    assert data.windows(window)[0][..., 0].tolist() == expected


def test_rounding_within_an_episode_is_no_gap():
    starts = np.array([[0.0], [1], [2], [3.01]])
    data = Transitions(starts, starts, starts + 1 + 1e-6, episodes=[0] * 4)
    assert data.continues().tolist() == [False, True, True, False]
    assert data[:0].continues().tolist() == []


def test_the_steps_of_copies_that_took_turns_give_windows_of_one_episode_each():
    problem = Problem.from_env(gym.make("sparse_envs:VectorIncrement-v0", horizon=4), window=3)
    envs = problem.vector_env(3)
    envs.reset()
    for _ in range(9):
        envs.step([0, 1, 2])
    frames, inputs = problem.history.windows(3)
    assert problem.window == 3 and len(frames) == 3 * 2 * 3
    assert (inputs[:, 0] == inputs[:, 1]).all()
    np.testing.assert_allclose(frames[:, 2] - frames[:, 1], frames[:, 1] - frames[:, 0], atol=1e-12)


class Speed(torch.nn.Module):
    def forward(self, frames, inputs):
        return frames[:, 1] - frames[:, 0] + inputs[:, 0]


@pytest.mark.parametrize("decoder", [Speed(), Speed().forward])
def test_a_decoder_gets_the_newest_frames_of_a_longer_window(decoder):
    model = Model(decoder, window=2)
    frames, inputs = counted([0, 1, 2]).windows(3)
    assert model.decode(frames, inputs).tolist() == [[11], [21]]
    assert model.decode(frames[1], inputs[1]).tolist() == [21]
    assert Model([[2.0]]).decode(frames, inputs).tolist() == [[4], [6]]


def test_what_does_not_fit_a_window_is_named():
    frames, inputs = counted([0, 1, 2]).windows(2)
    for arguments in ([frames], [frames[:, 0]], [frames, inputs], [frames, inputs[:1]]):
        with pytest.raises(InvalidModel, match=r"Transitions.windows\(3\)"):
            Model(lambda frames, inputs: frames[:, 0], window=3).decode(*arguments)
    for decoder in (np.eye(2), lambda frames: frames):
        with pytest.raises(InvalidModel, match=r"decoder\(observations, inputs\)"):
            Model(decoder, window=2)
    for window in (0, 1.5, 101):
        with pytest.raises(ValueError, match="window"):
            Problem.from_transitions(counted([0, 1]), window=window)
