"""The script behind docs/curious.md, on its quick parts."""

import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[2] / "examples" / "paper_figures.py")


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
