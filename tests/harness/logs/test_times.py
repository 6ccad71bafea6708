"""Times order a log's rows, and set its gaps, its runs and its period. False values are set aside."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import Transitions
from sparse_harness.logs.steps import table_steps

pytestmark = pytest.mark.filterwarnings("error")


def steps_of(table, observations="x", inputs=(), **options):
    options = {"episode": None, "time": None, "every": 1, "delay": 0, "decimal": None} | options
    return table_steps(table, observations, inputs, **options)


def pairs(table, **options):
    data = Transitions.from_table(table, "x", **options)
    return np.hstack([data.observations, data.next_observations]).tolist()


def chain(*values):
    return [[value, value + 1] for value in values]


@pytest.mark.parametrize(
    ("title", "form", "period"),
    [
        ("t", "{}", 1),
        ("Time (s)", "{},5", 1),
        ("time_stamp", "2024-03-01T10:{:02}:00Z", 60),
        ("Date", "{:02}/03/2024", 86_400),
        ("Date", "03/{:02}/2024", 86_400),
        ("when", "01.03.2024 10:00:{:02},5", 1),
        ("time", "10:00:{:02}", 1),
        ("Date;Time", "01/03/2024;10:{:02}", 60),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_column_of_times_orders_the_rows_and_shows_a_gap(title, form, period, direction, folder):
    rows = [f"{form.format(row)};{row}" for row in range(1, 12) if row != 5]
    Path("log.csv").write_text("\n".join([f"{title};x", *rows[::direction]]))
    assert pairs("log.csv") == chain(1, 2, 3, 6, 7, 8, 9, 10)
    assert steps_of("log.csv").period == period


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(12),
        pd.date_range("2024-03-31", periods=12, freq="h", tz="Europe/Berlin"),
        pd.timedelta_range(0, periods=12, freq="10ms"),
        pd.Index(np.arange(12) / 10, name="time"),
    ],
)
def test_an_index_does_the_same(index):
    frame = pd.DataFrame({"x": range(12)}, index)
    assert pairs(frame[frame.x != 5][::-1]) == chain(0, 1, 2, 3, 6, 7, 8, 9, 10)
    assert pairs(frame[frame.x != 5], time="none")[4] == [4, 6]


@given(st.lists(st.sampled_from([0, 1, 1, 1, 1, 1, 2]), max_size=30), st.integers(0, 99), st.booleans())
def test_whatever_rows_are_lost_doubled_or_shuffled_the_steps_are_the_true_ones(counts, seed, shuffles):
    warnings.filterwarnings("ignore", "A later row")
    counts = [1] * 30 + counts
    times = np.repeat(np.arange(len(counts)), counts).tolist()
    if shuffles:
        np.random.default_rng(seed).shuffle(times)
    whole = [time for time in range(len(counts) - 1) if counts[time] and counts[time + 1]]
    assert pairs({"time": times, "x": times}) == chain(*whole)


@pytest.mark.parametrize("jitter", [0, 0.05])
def test_time_that_restarts_starts_a_run_and_so_does_a_file(jitter):
    times = np.tile(np.arange(6), 2) + np.random.default_rng(0).uniform(-jitter, jitter, 12)
    frame = pd.DataFrame({"time": times, "x": range(12)})
    assert pairs(frame) == pairs([frame[:6], frame[6:]]) == chain(0, 1, 2, 3, 4, 6, 7, 8, 9, 10)


def test_runs_that_take_turns_need_their_labels_and_a_coarse_clock_does_not():
    turns = {"time": np.arange(8) // 2, "x": [0, 50, 1, 51, 2, 52, 3, 53], "rig": list("ab" * 4)}
    with pytest.raises(ValueError, match="option episode"):
        pairs(turns)
    assert pairs(turns, episode="rig") == chain(0, 1, 2, 50, 51, 52)
    with pytest.warns(match="taken as they stand"):
        assert pairs({"time": np.arange(12) // 4, "x": range(12)}) == chain(*range(11))


def test_midnight_may_be_a_date_alone():
    times = ["01.03.2024 23:58", "01.03.2024 23:59", "02.03.2024", "02.03.2024 00:01"]
    assert pairs({"when": times, "x": range(4)}) == chain(0, 1, 2)


def test_an_unclear_time_is_asked_for():
    for others in (
        {"time left": range(9, 0, -1)},
        {"time": range(9), "timestamp": [0, 1, 2, 3, 9, 10, 11, 12, 13]},
    ):
        with pytest.raises(ValueError, match="option time"):
            pairs({"x": range(9), **others})
    assert len(pairs({"x": range(9), **others}, time="timestamp")) == 7
    assert len(pairs({"x": range(9), "response time": [3, 1, 4, 1, 5, 9, 2, 6, 5]})) == 8
    with pytest.raises(ValueError, match="one rate"):
        pairs([pd.DataFrame({"time": np.arange(5) * step, "x": range(5)}) for step in (1, 2)])


def test_uneven_steps_are_resampled_and_inputs_keep_their_sum():
    times = np.random.default_rng(0).uniform(0.3, 1.7, 200).cumsum()
    flows = np.random.default_rng(1).uniform(size=200)
    levels = np.append(0, np.cumsum(flows[:-1] * np.diff(times)))
    with pytest.warns(match="resampled to a period of 1"):
        steps = steps_of({"time": times, "x": levels, "u": flows}, inputs="u")
    rises = steps.arguments["next_observations"] - steps.arguments["observations"]
    np.testing.assert_allclose(rises, steps.period * steps.arguments["inputs"], atol=1e-9)
    assert len(rises) == int(np.ptp(times) / steps.period)


@pytest.mark.parametrize("holds", [False, True])
def test_a_slow_sensor_sets_the_step(holds):
    slow = pd.Series(np.arange(200.0)).where(np.arange(200) % 4 == 1)
    with pytest.warns(match="every 4 rows, so a step spans 4"):
        steps = steps_of(
            {"time": range(200), "x": slow.ffill() if holds else slow, "y": range(200)}, ["x", "y"]
        )
    before, after = steps.arguments["observations"], steps.arguments["next_observations"]
    assert steps.period == 4 and (before[:, 0] == before[:, 1]).all() and (after - before == 4).all()


WAVE = np.sin(np.arange(200) / 5)


@pytest.mark.parametrize(
    ("rows", "value"), [([50], 9), ([50, 51], -9), ([199], 300), (range(50, 90), -9999)], ids=str
)
def test_false_values_are_set_aside_and_their_rows_named(rows, value):
    values = WAVE.copy()
    values[list(rows)] = value
    with pytest.warns(match=f"row {rows[0]} of the column 'x' holds {value}"):
        found = pairs({"x": values})
    assert found == [[WAVE[row], WAVE[row + 1]] for row in range(199) if not {row, row + 1} & set(rows)]


def test_a_jump_that_stays_a_pulses_answer_and_a_true_999_are_kept():
    pulse = np.arange(200) == 50
    for values in (WAVE + 9 * (np.arange(200) > 50), WAVE + 9 * np.roll(pulse, 1), (999 + 20 * WAVE).round()):
        assert len(pairs({"x": values, "u": pulse}, inputs="u")) == 199


@pytest.mark.parametrize(("turn", "least"), [(360, 0), (360, -180), (2 * np.pi, -np.pi)])
def test_an_angle_is_unwrapped(turn, least):
    angles = turn * (0.1 + np.arange(200) / 37 + WAVE / 20)
    with pytest.warns(match="unwrapped"):
        found = pairs({"x": (angles - least) % turn + least})
    np.testing.assert_allclose(found, np.column_stack([angles[:-1], angles[1:]]))
