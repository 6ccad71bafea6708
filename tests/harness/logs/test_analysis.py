"""`sparse-envs fit`, on logs whose equations are known and on the whole recordings."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from sparse_baselines import controls
from sparse_harness import Model, Transitions, UsageError, fit_log
from sparse_harness.logs import analysis
from sparse_harness.logs.analysis import analyse
from sparse_harness.logs.summary import summary

# The sensors are x = a + b / 4 and y = 1000 (b - a / 2).
SENSORS = np.array([[1, 0.25], [-500, 1000]])
BOARD = ["temperature_1,temperature_2"], ["heater_1,heater_2"]


def tanks(n_rows=400, rates=(0.9, 0.5), gain=1.0):
    """a' = 0.9 a + 2 u + 3, and b' = 0.5 b - v."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(0, 1, (n_rows, 2))
    states = np.tile([40.0, -1.0], (n_rows, 1))
    for row in range(n_rows - 1):
        states[row + 1] = rates * states[row] + gain * ([2, -1] * inputs[row] + [3, 0])
    return pd.DataFrame(np.hstack([states, states @ SENSORS.T, inputs]), columns=list("abxyuv"))


def invert_inputs(problem):
    data = problem.collect()
    regressors = np.c_[data.inputs, data.observations, np.ones(len(data))]
    return Model(np.linalg.inv(np.linalg.lstsq(regressors, data.next_observations)[0][:2].T))


def text_of(frame, learn, observations="ab", inputs="uv"):
    return repr(fit_log(frame, list(observations), list(inputs), learner=learn))


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.filterwarnings("error")
def test_mixed_sensors_are_unmixed_in_the_users_names_and_units():
    frame = tanks()
    lines = lines_of(text_of(frame, invert_inputs, "xy"))
    # These are 1.125 a and 1125 b.
    assert lines[1:3] == ["f0 = x - 0.00025 y", "f1 = y + 500 x"]
    assert lines[5] == "f0' = 0.9 f0 + 2.25 u + 3.375" and lines[6] == "f1' = -1125 v + 0.5 f1"
    still = np.sqrt((np.diff(frame.x[279:]) ** 2).mean())
    assert (
        re.fullmatch(rf"x \S+ {still:.3g} 0.00 \S+ \S+ 0.00", lines[14]) and "120 held-out steps" in lines[12]
    )


def test_an_uncertainty_is_given_only_for_the_constants_that_are_shown():
    found = analyse(
        Transitions.from_table(tanks(), ["a", "b"], ["u", "v"]), controls.raw, n_latents=None, seed=0
    )
    found.equations.model.bias[1] = 1e-20
    lines = lines_of(summary(found, "raw"))
    assert lines[5].endswith("+ 3") and "constant" in lines[9]
    assert lines[6].endswith(" f1") and "constant" not in lines[10]


def test_slow_dynamics_keep_their_small_terms():
    frame = tanks(3000, rates=(0.99987, 0.995), gain=0.001)
    lines = lines_of(text_of(frame, controls.raw))
    assert lines[5:7] == ["f0' = 0.99987 f0 + 0.002 u + 0.003", "f1' = 0.995 f1 - 0.001 v"]


def test_one_hot_inputs_keep_only_the_actions_that_matter():
    actions = np.eye(3)[np.random.default_rng(0).integers(3, size=300)]
    counts = np.vstack([[0, 0], actions[:-1, :2].cumsum(axis=0)])
    frame = pd.DataFrame(np.hstack([counts, actions]), columns=list("abuvw"))
    assert lines_of(text_of(frame, controls.raw, inputs="uvw"))[5:7] == ["f0' = f0 + u", "f1' = f1 + v"]


@pytest.mark.filterwarnings("ignore:Two starts")
def test_a_learners_own_matrices_are_shown_and_tested_as_they_are():
    lines = lines_of(text_of(tanks(), controls.no_change))
    assert "the learner's own, 2 terms" in lines[4] and lines[5:7] == ["f0' = f0", "f1' = f1"]
    assert lines[10].split()[3] == "1.00" and "no better than the mean for a, b." in lines[-1]


@pytest.mark.filterwarnings("ignore:Two starts")
def test_poor_equations_without_inputs_ask_for_them():
    assert "name them with --inputs" in text_of(tanks(), controls.no_change, inputs="")
    assert "--inputs" not in text_of(tanks(), controls.no_change)


@pytest.mark.filterwarnings("ignore:Two starts")
def test_a_curved_decoder_and_a_transition_are_described():
    def learn(problem):
        return Model(lambda o: np.c_[o[:, 1] ** 3, o[:, 0], 0 * o[:, 0]], transition=step)

    def step(f, u):
        return np.c_[(0.5 * np.cbrt(f[:, 0]) - u[:, 1]) ** 3, 0.9 * f[:, 1] + 2 * u[:, 0] + 3, f[:, 2]]

    lines = lines_of(text_of(tanks(), learn))
    assert lines[1] == "f0 = a" and lines[2].startswith("f1 = b ") and "not linear" in lines[2]
    assert lines[5:7] == ["f0' = g0(f0, u)", "f1' = g1(f1, v)"]


def test_it_warns_when_every_basis_is_as_sparse():
    noise = np.random.default_rng(0).normal(size=(2000, 3))
    frame = pd.DataFrame(noise, columns=list("abc")).ewm(alpha=0.3, adjust=False).mean()
    with pytest.warns(match=r"different bases that are equally sparse \(3 and 3 terms.* does not decide"):
        text_of(frame, controls.raw, "abc", "")


def test_a_long_log_is_sampled_in_separate_stretches_of_its_first_70_percent(monkeypatch):
    monkeypatch.setattr(analysis, "MAX_STEPS", 200)
    data = Transitions.from_table(tanks(1001).assign(row=range(1001)), ["a", "row"], "u")
    found = analyse(data, controls.raw, n_latents=None, seed=0)
    assert (
        found.given.observations[[0, -1], 1].tolist() == [0, 699] and found.held_out.observations[0, 1] == 700
    )
    assert [np.ptp(part.observations[:, 1]) for part in found.given.split_episodes()] == [3] * 50


def test_the_command_writes_its_files_and_keeps_hostile_names_as_text(cli):
    names = ["=cmd|' /C calc'!A0", "<b>[red]x, y</b>", "$\\frac{1}{$ \x1b[31m", "f0"]
    frame = tanks()[list("abuv")].set_axis(names, axis=1)
    frame.iloc[10, 0] = np.nan
    frame.to_csv("log.csv", index=False)
    Path("mine.py").write_text(
        "import matplotlib, numpy as np\nfrom sparse_harness import Model\n"
        "matplotlib.rcParams['svg.fonttype'] = 'none'\nlearn = lambda problem: Model(np.eye(2))"
    )
    columns = ["--observations", f'{names[0]},"{names[1]}"', "--inputs", names[2], "--inputs", "F0"]
    done = cli(
        "fit", "log.csv", *columns, "--learner", "mine.py", "--graph", "g.svg", "--features", "o/f.csv"
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith(f"Warning: The cell in row 12 of the column {names[0]!r} is empty")
    escaped = names[2].replace("\x1b", "\\x1b")
    assert f'f1 = "{names[1]}"' in done.stdout and f'2 "{escaped}"' in done.stdout
    assert "\x1b" not in done.stdout and not re.search(r"^\s*[=+@-]", done.stdout, re.MULTILINE)
    drawn = {text.text for text in ElementTree.parse("g.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {f"f0: {names[0]}", f"f1: {names[1]}", escaped, "F0", "4 edges"} <= drawn
    features = pd.read_csv("o/f.csv", index_col="row")
    assert list(features) == ["f0", "f1"] and np.allclose(features, frame.iloc[features.index - 2, :2])
    assert set(range(2, 402)) - set(features.index) == {12}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--graph graph.txt", "kind of picture"),
        ("--n-latents 17", "at most 16 states can be hidden"),
        ("--every 50", "has 7 steps, and these columns need at least 12"),
        ("--decimal ;", "decimal=';'"),
        (f"--inputs {','.join(map(str, range(99)))}", "101 columns are named, and fit takes at most 100"),
        ("--learner oracle", "needs the true latents"),
        ("--learner action-inverse", "action-inverse declines this log: There are no inputs"),
    ],
    ids=range(7),
)
def test_a_fault_is_named_in_one_line(cli, options, words):
    tanks().to_csv("log.csv")
    done = cli("fit", "log.csv", "--observations", "a,b", "--learner", "raw", *options.split())
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and words in done.stderr


def test_no_output_may_replace_the_log(folder, invoke):
    tanks().to_csv("log.csv")
    with pytest.raises(UsageError, match="the log itself"):
        invoke("fit", "log.csv", "--observations", "a", "--features", folder / "log.csv")


@pytest.mark.parametrize(
    ("option", "name"),
    [("--features", "f.csv"), ("--save", "m.json"), ("--plot", "p.png"), ("--graph", "g.png")],
)
def test_an_output_replaces_only_an_earlier_one(option, name, folder, invoke):
    tanks().to_csv("log.csv")
    command = ["fit", "log.csv", "--observations", "a,b", "--learner", "raw", option, name]
    Path(name).write_text("row,f0,my note\n1,2,3\n")
    with pytest.raises(UsageError, match="would be lost"):
        invoke(*command)
    assert Path(name).read_text() == "row,f0,my note\n1,2,3\n"
    Path(name).unlink()
    invoke(*command)
    first = Path(name).read_bytes()
    invoke(*command, "--inputs", "u,v", "--every", "2")
    assert Path(name).read_bytes() != first


def test_the_command_line_loads_without_the_slow_libraries():
    code = "import sys, sparse_harness.cli; assert not {'pandas', 'matplotlib', 'scipy'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "columns", "every"),
    [
        ("tclab_prbs.csv", BOARD, 60),
        ("tclab_2022.csv", BOARD, 60),
        ("go2.csv", (["jpos2,jpos5,jpos8,jpos11"], ["jpos2_des,jpos5_des,jpos8_des,jpos11_des"]), 8),
    ],
)
def test_a_whole_recording_beats_nothing_changes_however_it_is_saved(
    cli, whole_recordings, file, columns, every
):
    header, *rows = (whole_recordings / file).read_text().splitlines()
    dated = [f"27.12.2026;{row.replace(',', ';').replace('.', ',')}" for row in rows]
    lines = ["Run 7", ";;", f"Date;{header.upper().replace(',', ';')}", *dated[:99], "", *dated[99:], ";;"]
    Path("saved.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    options = "--observations", *columns[0], "--inputs", *columns[1], "--every", every
    clean, saved = (cli("fit", path, *options) for path in (whole_recordings / file, "saved.csv"))
    assert clean.returncode == 0 and saved.stdout.lower() == clean.stdout.lower()
    table = clean.stdout.partition("ratio\n")[2].partition("\n\n")[0]
    ratios = [float(line.split()[3]) for line in table.splitlines()]
    assert ratios and max(ratios) < 0.8
