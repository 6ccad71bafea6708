"""Data frames, lists and single rows work wherever an array is taken."""

from dataclasses import astuple

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, Transitions, draw_graph, fit_dynamics, score_features

RNG = np.random.default_rng(0)
X, U, Y = (np.c_[RNG.normal(size=30), RNG.random(30) < 0.5] for _ in range(3))
MATRIX = np.array([[0.5, 0.0], [0.25, 1.0]])


def frame(rows):
    """A column of floats and one of booleans, under an index that is not the rows' positions."""
    return pd.DataFrame({"heat": rows[:, 0], "fan": rows[:, 1] == 1}, index=np.arange(len(rows))[::-1] + 5)


FORMS = {
    "frame": frame,
    "nullable": lambda rows: frame(rows).convert_dtypes(),
    "objects": lambda rows: frame(rows).to_numpy(),
    "lists": lambda rows: [[heat, bool(fan)] for heat, fan in rows.tolist()],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_what_arrays_give(form):
    def results(form):
        data = Transitions(form(X), form(U), form(Y))
        model = Model(form(MATRIX), state_matrix=form(MATRIX), action_matrix=form(MATRIX))
        world = ground_truth(gym.make("sparse_envs:SparseLinear-v0", A_s=form(MATRIX), A_a=form(np.eye(2))))
        return [
            *(data.observations, data.inputs, data.next_observations, data.actions),
            *fit_dynamics(form(X), form(U), form(Y)),
            np.array(astuple(score_features(form(X), form(Y)))),
            *(
                model.decode(form(X)),
                model.predict(form(X), form(U)),
                model.dynamics.predict(form(X), form(U)),
            ),
            Model(form).decode(X),
            *(world.A_s, world.encode(form(X)), world.decode(form(X))),
        ]

    for given, plain in zip(results(form), results(np.array), strict=True):
        assert type(given) is np.ndarray and given.dtype == float and np.allclose(given, plain)


@pytest.mark.parametrize("row", [np.array([2.0, 1.0]), [2, True], pd.Series({"heat": 2.0, "fan": True})])
def test_a_single_row_gives_a_single_row(row):
    linear = Model(MATRIX, state_matrix=MATRIX, action_matrix=np.eye(2))
    called = Model(lambda rows: rows[:, ::-1], transition=lambda features, inputs: features * inputs[:, :1])
    assert linear.decode(row).tolist() == [1, 1.5] and linear.predict(row, row).tolist() == [3, 2.5]
    assert called.decode(row).tolist() == [1, 2] and called.predict(row, row).tolist() == [4, 2]
    env = gym.make("sparse_envs:VectorIncrement-v0", n_latents=2)
    assert np.allclose(env.reset(options={"state": row})[0], ground_truth(env).encode(row))
    with pytest.raises(ValueError, match=r"Use \[observations\] for a single step"):
        Transitions(row, row, row)


def test_other_columns_may_be_series_or_frames_of_one_column():
    log = pd.DataFrame({"action": [0, 1, 1], "done": [False, False, True], "reward": [1, 2, 3]})
    for pick in (lambda name: log[name], lambda name: log[[name]]):
        columns = {"actions": pick("action"), "terminated": pick("done"), "rewards": pick("reward")}
        data = Transitions(X[:3], pd.get_dummies(log["action"]), Y[:3], **columns)
        assert (data.actions.tolist(), data.terminated.argmax(), data.rewards.sum()) == ([0, 1, 1], 2, 6)


def test_a_list_of_images_is_a_batch_of_images():
    frames = list(np.zeros((3, 4, 4, 3), np.uint8))
    assert Transitions(frames, [[0]] * 3, frames).observation_shape == (4, 4, 3)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (["on"] * 30, "'on'"),
        (pd.date_range("2026-01-01", periods=30), "Timestamp"),
        (pd.array([None] * 30, "Float64"), "<NA>|nan"),
        ([np.nan] * 30, "nan"),
    ],
)
def test_the_column_at_fault_is_named(column, words):
    with pytest.raises(ValueError, match=rf"inputs holds ({words}).* at \[0, 2\], in the column 'mode'"):
        Transitions(X, frame(U).assign(mode=column), Y)


def test_frames_whose_columns_are_in_another_order_are_refused():
    with pytest.raises(ValueError, match="in another order"):
        Transitions(frame(X), U, frame(Y)[["fan", "heat"]])


def test_the_names_of_the_columns_label_the_graph():
    data = Transitions(frame(X), frame(U).add_prefix("set "), frame(Y))
    figure = draw_graph(Model([[0, 3], [1, 1.5], [0, 0]]), data)
    labels = {text.get_text() for text in figure.axes[0].texts}
    assert labels == {"f0: fan", "f1: heat, fan", "f0", "f1", "f2", "set heat", "set fan"}
