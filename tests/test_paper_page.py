"""docs/paper.md works from top to bottom. `.ci/run` runs this on every change."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "paper.md"


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="uses bash")
def test_every_step_runs_and_shows_what_the_page_says(folder):
    pytest.importorskip("torch")
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for language, code in re.findall(
        r"^```(\w+)\n(.*?)^```", PAGE.read_text("utf-8"), re.MULTILINE | re.DOTALL
    ):
        if code.startswith("# mine.py"):
            Path("mine.py").write_text(code)
            continue
        assert len(code.splitlines()) < 10
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, capture_output=True, text=True, env=variables)
        assert done.returncode == 0, done.stderr
        printed += done.stdout
    assert "The best for mine is rate=0.03." in printed
    assert re.search(r"\npca +-0\.\d+ +-0\.\d+ to -0\.\d+ +5 +worse", printed)
    assert re.search(r"\| mine \| \+0\.\d+ .* better \|", printed)
    assert len(re.findall(r"world \d: 0\.\d\d", printed)) == 5
    assert "basis-search &" in Path("table.tex").read_text("utf-8")
    assert Path("budgets.png").exists() and Path("run.pdf").exists()
