"""The scripts behind docs/replication-volodin.md, on their quick parts."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[2] / "scripts" / "volodin_figures.py")


def test_the_script_starts_and_lists_its_parts(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT, "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(SCRIPT, run_name="__main__")
    assert "landscape" in capsys.readouterr().out


@pytest.mark.slow
def test_the_script_prints_the_locks_table_and_draws_the_landscape(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT, "lock", "landscape", "--worlds", "1"])
    runpy.run_path(SCRIPT, run_name="__main__")
    printed = capsys.readouterr().out
    assert "| reward-and-curiosity | 1 of 1 | 1.00 |" in printed
    assert "| neither | 0 of 1 |" in printed
    assert Path("curious-landscape.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_script_of_the_lock_ladder_prints_a_row_for_each_learner(folder):
    script = Path(SCRIPT).with_name("curiosity_on_locks.py")
    command = [sys.executable, script, "--task", "lock-6", "--worlds", "1"]
    rows = [line.split(" | ") for line in subprocess.check_output(command, text=True).splitlines()[1:]]
    assert [row[0] for row in rows] == ["| `curious`", "| `curious-plus`"]
    for row in rows:
        assert row[2] == row[3] == "0% (0% to 79%)"
        assert all(1 <= float(n_opened) < 6 for n_opened in row[4].split(" / "))
