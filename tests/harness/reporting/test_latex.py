"""LaTeX tables fit a page of `article`, whatever they hold."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from sparse_harness import report
from sparse_harness.leaderboard.boards import load_boards
from sparse_harness.reporting.tables.formats import Table
from sparse_harness.reporting.tables.latex import latex
from sparse_harness.reporting.tables.layout import learner_table

LEADERBOARDS = Path(__file__).parents[3] / "leaderboards"
NAMES = ["β-VAE", "Łódź née ß²", "学习器 🙂", "Алгоритм", r'[\input{x} & $5% "a"--b', "W" * 150, "m" * 40]
needs_pdflatex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex with booktabs, and pdftotext (Debian: texlive-latex-recommended, poppler-utils)",
)


def compiled_text(tables, size):
    """Compile with only the packages that the tables name, and return the text of the pages."""
    packages = "".join(set(re.findall(r"^% Needs (.*)", tables, re.MULTILINE)))
    source = rf"\documentclass[{size}]{{article}}{packages}\begin{{document}}" f"\n{tables}\\end{{document}}"
    Path("paper.tex").write_text(source, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    log = Path("paper.log").read_text(errors="replace")
    assert re.findall(r"Overfull.*|Float too large.*|Missing character.*", log) == []
    return subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)


def test_a_table_names_its_package_and_spells_out_what_tex_lacks():
    text = latex(Table("Names", ["learner"], [["β-VAE"], ["né"], ["学"], ["a--b"]], "l"))
    assert text.startswith("% Needs \\usepackage{booktabs,graphicx}\n")
    rows = text.partition("\\midrule\n")[2].splitlines()[:4]
    assert rows == [r"\ensuremath{\beta}-VAE \\", r"n\'e \\", r"{[}U+5B66{]} \\", r"a-{}-b \\"]


def test_a_wide_and_long_table_is_split_without_losing_a_cell():
    header = ["learner", *(f"task{column}" for column in range(20))]
    rows = [[f"name{row}", *(f"{row}x{column}" for column in range(20))] for row in range(50)]
    text = latex(Table("Scores", header, rows, "l" + "r" * 20))
    cells = re.findall(r"\d+x\d+", text)
    assert sorted(cells) == sorted(cell for row in rows for cell in row[1:])
    assert all(name == row for name, row in re.findall(r"name(\d+) & (\d+)x", text))
    assert text.count("Scores, continued.") == text.count(r"\begin{table}") - 1 > 2


@pytest.mark.slow
@needs_pdflatex
@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_the_published_tables_fit_the_page(size, folder):
    boards = load_boards(LEADERBOARDS)
    tables = [table for each in boards for table in each.tables()]
    tables += [learner_table(row) for each in boards for row in each.board.rows]
    text = compiled_text("\\clearpage\n".join(map(latex, tables)), size)
    assert re.search(r"basis-search +20/20", text)


@pytest.mark.slow
@needs_pdflatex
@pytest.mark.parametrize("size", ["10pt", "11pt", "12pt"])
def test_awkward_reports_fit_the_page(size, made_up, folder):
    awkward = [made_up(name, "error", suite="core", worlds=2, error=name * 3) for name in NAMES]
    many = [made_up(f"learner-{number}", "crashed", suite="ladder", worlds=2) for number in range(45)]
    reports = [report(records) for records in (*awkward, many[0])]
    reports.append(report([record for records in awkward for record in records], against=NAMES[0]))
    reports.append(report([record for records in many for record in records]))
    text = compiled_text("".join(each.text("latex") for each in reports), size)
    assert "β-VAE" in text and "[U+5B66]" in text and "learner-44" in text


@pytest.mark.slow
@needs_pdflatex
def test_every_character_compiles(folder):
    names = ["".join(map(chr, range(first, first + 4))) for first in range(32, 0x2300, 4)]
    table = Table("Names", ["learner"], [[name] for name in names if name.isprintable()], "l")
    assert "Ω" in compiled_text(
        latex(table).replace(r"\end{table}", r"\end{table}\clearpage"), "10pt"
    ).replace("\u2126", "Ω")
