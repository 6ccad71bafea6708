import os
import subprocess
import sys
from pathlib import Path

import pytest

from sparse_harness import load_records
from sparse_harness.cli import main
from sparse_harness.cli.options import parse_settings
from sparse_harness.running.learners.finding import listed_learners
from sparse_harness.tracks.suites import shipped_tasks

EXAMPLE = f"{Path(__file__).parents[3] / 'examples' / 'least_squares.py'}:learn"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture
def call(folder, monkeypatch, capsys):
    """Run the command line in this process, and return its exit code and all that it printed."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sparse-envs", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_list_names_every_task_and_describes_every_learner(call, monkeypatch):
    monkeypatch.setenv("COLUMNS", "250")
    code, text = call("list")
    rows = {words[0]: words[1:] for line in text.splitlines() if (words := line.split())}
    assert code == 0 and all(len(rows[name]) > 3 for name in [*shipped_tasks(), *listed_learners()])
    assert "Cannot be loaded" not in text


def test_run_prints_plain_lines_and_a_table_then_resumes(cli):
    first = cli("run", EXAMPLE)
    assert first.returncode == 0 and "\x1b" not in first.stdout + first.stderr
    assert "[1/12] increment-5, world 0: solved" in first.stderr and "The wrong size" in first.stdout
    assert len(load_records("results/quick/least_squares.jsonl")) == 12
    again = cli("run", EXAMPLE)
    assert again.stdout == first.stdout and "12 of 12 runs are already finished" in again.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.slow
def test_a_terminal_gets_a_bar(folder):
    reader, writer = os.openpty()
    command = [
        sys.executable,
        "-m",
        "sparse_harness",
        "run",
        "oracle",
        "--task",
        "increment-5",
        "--name",
        "[/x]",
    ]
    subprocess.run(
        command, stderr=writer, stdout=subprocess.DEVNULL, check=True, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(reader, 100_000).decode(errors="replace")
    os.close(reader)
    os.close(writer)
    assert "[/x]" in shown and "0/3" in shown and "[1/3]" not in shown


def test_a_name_cannot_lead_out_of_the_results_folder(call, folder):
    assert call("run", "oracle", "--task", "increment-5", "--worlds", "1", "--name", "../../<b>")[0] == 0
    (file,) = (folder / "results" / "increment-5").glob("*.jsonl")
    assert load_records(file)[0].learner == "../../<b>" and load_records(file)[0].solved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eigenbasys"], "Did you mean 'eigenbasis'"),
        (["raw", "--task", "linear10"], "Did you mean 'linear-10'"),
        (["raw", "--suite", "cor"], "Did you mean 'core'"),
        (["raw", "--task", "linear-10", "--task", "acrobot"], "different tracks"),
        (["raw", "--worlds", "0"], "worlds=0"),
        (["raw", "--worlds", "100000", "--repeats", "99"], "1,000,000"),
        (["raw", "--jobs", "0"], "jobs=0"),
        (["raw", "--time-limit", "nan"], "time limit"),
        (["raw", "--shard", "3/2"], "not I/N"),
        (["raw", "--set", "x"], "NAME=VALUE"),
        (["raw", "--set", "x=inf"], "finite JSON"),
        (["raw", "--set", "x=1"], "no setting of raw called 'x'"),
        slow(["scope", "--task", "acrobot", "--set", "atoms=9"], "no setting of scope called 'atoms'"),
        (["raw", "--set", "x=" + "[" * 5000], "at most 100 deep"),
        (["raw", "--set", "x=" + "[" * 101 + "]" * 101], "at most 100 deep"),
        (["raw", "--out", "~no-such-user/r.jsonl"], "unknown user"),
        (["raw", "--suite", "~no-such-user/s.toml"], "unknown user"),
        (["~no-such-user/mine.py"], "unknown user"),
        (["raw", "--out", "x" * 300], "too long"),
        (["raw", "--out", "x" * 254], "too long"),
        (["raw", "--suite", "x" * 300], "too long"),
        (["x" * 300 + ".py"], "too long"),
        (["raw", "--out", "mine.py/r.jsonl"], "Not a directory"),
        (["raw", "--name", "a\nb"], "one line"),
        (["raw", "--out", "."], "not a file"),
        (["raw", "--suite", "small.toml"], "n_obs=3 is below n_latents=5"),
        (["mnie.py:learn"], "Did you mean 'mine.py'"),
        slow(["mine.py:lern"], "Did you mean 'learn'"),
        slow(["broken.py:learn"], "SyntaxError"),
        (["no_such_module:learn"], "no module 'no_such_module'"),
    ],
)
def test_a_bad_argument_gets_one_line_and_no_records(call, folder, arguments, message):
    Path("mine.py").write_text("def learn(problem): pass")
    Path("broken.py").write_text("def learn(problem:")
    Path("small.toml").write_text(
        '[[tasks]]\nname = "t"\nenv = "VectorIncrement-v0"\nsettings = { n_obs = 3 }'
    )
    code, text = call("run", *arguments)
    assert code == 2 and text.startswith("Error: ") and text.count("\n") == 1 and message in text
    assert not list(folder.rglob("*.jsonl"))


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        ("problem.collect(); return Model(np.eye(5))", 0, "Not solved (too dense): 22 non-zero"),
        slow("return np.eye(5)", 1, "Return Model(decoder)"),
        slow("return Model(np.eye(3))", 1, "n_obs is 5"),
        ("return 1 / 0", 1, 'mine.py", line 3, in learn'),
    ],
)
def test_check_says_what_is_wrong(cli, body, code, message):
    Path("mine.py").write_text(
        f"import numpy as np\nfrom sparse_harness import Model\ndef learn(problem): {body}"
    )
    done = cli("check", "mine.py:learn")
    assert (
        done.returncode == code
        and message in done.stdout + done.stderr
        and "sparse_harness/" not in done.stderr
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [(["--help"], 0, "leaderboard"), (["run", "--help"], 0, "Dask"), (["run"], 2, "Missing argument")],
)
def test_usage_is_explained(call, arguments, code, message):
    done = call(*arguments)
    assert done[0] == code and message in done[1]


def test_settings_are_read_as_people_type_them():
    typed = ["a=1", "b=1e-3", "c=.5", "d=False", "e=true", "f=l1", "g=[1, 2]", 'h="7"', "i=x=y"]
    assert list(parse_settings(typed).values()) == [1, 0.001, 0.5, False, True, "l1", [1, 2], "7", "x=y"]


def test_the_deepest_setting_can_be_read_again(made_up, saved, folder):
    settings = parse_settings(["x=" + "[" * 100 + "]" * 100])
    assert load_records(saved(made_up("mine", True, settings=settings)))[0].settings == settings


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
def test_ctrl_c_while_the_libraries_load_gets_one_line():
    code = (
        "import runpy, signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def interrupt(event, arguments):\n"
        "    if event == 'import' and arguments[0] == 'numpy':\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(interrupt)\n"
        "runpy.run_module('sparse_harness', run_name='__main__')"
    )
    done = subprocess.run([sys.executable, "-c", code, "list"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "Interrupted.\n")
