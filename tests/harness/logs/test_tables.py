"""`Transitions.from_table`, on data frames and on files as people save them."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_harness import Transitions
from sparse_harness.logs import tables

LOG = "level,pump\n1.5,10\n2.25,20\n-3.125,30\n4,40\n"
STEPS = [[1.5, 10, 2.25], [2.25, 20, -3.125], [-3.125, 30, 4]]


def rows_of(data):
    return np.hstack([data.observations, data.inputs, data.next_observations]).tolist()


@pytest.fixture
def read(folder):
    warnings.simplefilter("error")  # pytest restores the filters.

    def read(text, observations="level", inputs="pump", **options):
        Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Transitions.from_table("log.csv", observations, inputs, **options)

    return read


def test_a_falling_temperature_is_no_time(read):
    assert len(read("T,pump\n" + "".join(f"{90 - row},0\n" for row in range(30)), "T")) == 29


def test_every_and_delay_by_hand():
    frame = pd.DataFrame({"x": range(9), "u": [0, 10, 20, 30, 40, 50, 60, 70, 80]})
    assert rows_of(Transitions.from_table(frame, "x", "u", every=3)) == [[0, 10, 3], [3, 40, 6]]
    assert rows_of(Transitions.from_table(frame, "x", "u", every=3, delay=2)) == [[2, 10, 5], [5, 40, 8]]
    assert Transitions.from_table(frame, ["u", "x"]).inputs.shape == (8, 0)


@pytest.mark.filterwarnings("ignore:The cell")
@given(st.lists(st.sampled_from("......xu|"), min_size=1, max_size=60), st.integers(1, 3), st.integers(0, 2))
def test_no_step_crosses_a_gap_or_the_end_of_an_episode(marks, every, delay):
    marks = np.array([*marks, "|", *"......"])
    time = np.arange(len(marks), dtype=float)
    run = (marks == "|").cumsum()
    frame = {"x": np.where(marks == "x", np.nan, time), "u": np.where(marks == "u", np.inf, time), "run": run}
    data = Transitions.from_table(frame, "x", "u", episode="run", every=every, delay=delay)
    for start, mean, end in rows_of(data):
        first = int(start) - delay
        assert (end, mean) == (start + every, first + (every - 1) / 2) and run[first] == run[int(end)]
        assert "x" not in marks[int(start) : int(end) + 1] and "u" not in marks[first : first + every]
    continues = data.observations[1:, 0] == data.next_observations[:-1, 0]
    assert np.array_equal(np.diff(data.episodes) == 0, continues)


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        LOG.replace(",", "\t"),
        LOG.replace(",", "|"),
        LOG.replace(",", ", "),
        LOG.replace(",", ";").replace(".", ","),
        'level,pump\n"1,5",10\n"2,25",20\n"-3,125",30\n4,40\n',
        "\N{BYTE ORDER MARK}" + LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        f'"Tank 3, level\nand pump",\nexported today\n,\n\n{LOG}\n,\n',
        "sep=;\n" + LOG.replace(",", ";"),
        LOG.replace("level,pump", " LEVEL\N{NO-BREAK SPACE},Pump"),
        "".join(
            f"{'when' if i == 0 else f'0{i}/02/2024 10:00'},{row}\n" for i, row in enumerate(LOG.split())
        ),
        LOG.replace("\n", ",\n"),
        LOG.replace("-", "\N{MINUS SIGN}").replace("40", "4.0E+01"),
        f"Füllstand\n{LOG}".encode("cp1252"),
        LOG.encode("utf-16"),
        LOG.replace(",", "   "),
        "# " + LOG.replace(",", " "),
        LOG.replace("pump", "pump,note").replace("0\n", '0,"\n'),
        LOG.replace("pump", "pump,note").replace("20\n", '20,"two\nlines"\n'),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_steps(read, text):
    data = read(text)
    assert rows_of(data) == STEPS and (data.observation_names, data.input_names) == (("level",), ("pump",))


def test_a_name_may_differ_in_case_spacing_and_underscores_unless_another_fits_exactly(read):
    assert rows_of(read(LOG.replace("level", '"Water\nLevel"'), "water_level")) == STEPS
    assert rows_of(read(LOG.replace("level,pump", "t,T"), "t", "T")) == STEPS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_name_with_a_degree_sign(encoding, read):
    assert rows_of(read(LOG.replace("level", "T (°C)").encode(encoding), "T (°C)")) == STEPS


@pytest.mark.parametrize("separator", [",", "\t", "  ", " \t "])
@pytest.mark.parametrize("names", [("1", "2"), ("column 1", "Column_2")])
def test_columns_go_by_their_numbers_with_or_without_a_header(separator, names, read):
    for text in (LOG, LOG.partition("\n")[2]):
        assert rows_of(read(text.replace(",", separator), *names)) == STEPS
    assert rows_of(read(LOG.replace("level,pump", "0,1"), "0", "1")) == STEPS


def test_workbooks_and_parquet_files_give_the_same_steps(folder):
    frame = pd.read_csv(io.StringIO(LOG))
    frame.to_parquet("log.parquet")
    with pd.ExcelWriter("log.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Log", startrow=2, startcol=1, index=False)
    for name in ("log.parquet", "log.xlsx"):
        assert rows_of(Transitions.from_table(name, "level", "pump")) == STEPS
        Path(name).write_text(LOG)
        with pytest.raises(ValueError, match="damaged"):
            Transitions.from_table(name, "level", "pump")


def test_words_and_spaced_thousands_are_numbers(read):
    text = "level;pump\n1\N{NO-BREAK SPACE}217,08;open\n999,5;Closed\n2'000,25;ON\n"
    assert rows_of(read(text)) == [[1217.08, 1, 999.5], [999.5, 0, 2000.25]]


@pytest.mark.parametrize(
    ("labels", "n_episodes"),
    [
        (["1.1", "1.1", "1.10", "1.10"], 2),
        (["12345678901234567"] * 2 + ["12345678901234568"] * 2, 2),
        (["NA", "NA", "EU", "EU"], 2),
        (["Run A", "run  a ", "Run A", "Run A"], 1),
        (["a", "a", "A", "A"], 2),
    ],
)
def test_labels_are_text(labels, n_episodes, read):
    rows = (f"{row},{label}" for row, label in zip(LOG.split(), ["run", *labels], strict=True))
    data = read("\n".join(rows), episode="run")
    assert len(data) == 4 - n_episodes and data.episodes[-1] == n_episodes - 1


def test_empty_rows_are_skipped_and_the_first_is_named(read):
    with pytest.warns(match="Empty rows .* first row 3"):
        assert rows_of(read(LOG.replace("0\n", "0\n\n,\n"))) == STEPS


@pytest.mark.parametrize("cell", ["", "NaN", "#DIV/0!", "inf", "2.25 m", "=A1+1"])
def test_a_bad_cell_is_named_by_its_row_in_the_spreadsheet(read, cell):
    with pytest.warns(match="row 5 of the column 'level' " + ("holds" if cell else "is empty")):
        assert rows_of(read("Title\n\n" + LOG.replace("2.25", cell))) == STEPS[2:]


def test_in_a_frame_a_row_without_values_is_a_gap_and_booleans_are_numbers():
    frame = pd.DataFrame(
        {"x": [1, None, 3, 4, 5], "fan": [True, None, False, True, False]}, index=list("abcde")
    )
    for form in (frame, frame.convert_dtypes()):
        with pytest.warns(match="row 1 of the column '(x|fan)' is empty"):
            assert rows_of(Transitions.from_table(form, "x", "fan")) == [[3, 0, 4], [4, 1, 5]]


def test_a_comma_that_might_separate_thousands_needs_the_decimal_mark(read):
    text = "level;pump\n1,250;1\n43,457;2\n"
    with pytest.raises(ValueError, match=r"row 2 of the column 'level' holds '1,250'.* thousands"):
        read(text)
    assert rows_of(read(text, decimal=",")) == [[1.25, 1, 43.457]]
    assert rows_of(read(text, decimal=".")) == [[1250, 1, 43457]]
    mixed = "level;pump\n1,5;1.000\n1.002,5;2.500\n"
    with pytest.raises(ValueError, match="other cells have a decimal point"):
        read(mixed)
    assert rows_of(read(mixed, decimal=",")) == [[1.5, 1000, 1002.5]]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("", {}, "is empty"),
        ("level,pump\n", {}, "no whole step"),
        (LOG, {"every": 4}, "takes 5 rows .* there are 4"),
        (LOG, {"every": 0}, "every=0"),
        (LOG, {"delay": -1}, "delay=-1"),
        (LOG, {"inputs": "PUMPS"}, "no column 'PUMPS'. Did you mean 'pump'"),
        (LOG.replace("pump", "Pump (% of full)"), {"inputs": "pump"}, "Did you mean 'Pump .% of full.'"),
        (LOG, {"inputs": "pumps"}, "no column 'pumps'. Did you mean 'pump'"),
        (LOG, {"inputs": "Level"}, "asked for twice"),
        (LOG.replace("level,pump\n", ""), {}, "Add a header"),
        (LOG.replace("pump", "pump,pump"), {}, "fits the columns 2 and 3"),
        (LOG.replace("2.25", "2,25"), {}, "Expected 2 fields in line 3, saw 3"),
        (LOG.replace(".", ","), {}, "rows do not fit its header"),
        (b"\x81\x8d\xff" * 9, {}, "not text"),
        ("Time (s) " + LOG.replace(",", " ").replace("\n", "\n0 ")[:-2], {}, "most rows have fewer"),
        (
            "level,pump\n2024-01-01,1\n2024-01-02,2\n",
            {},
            "holds '2024-01-01', and no other cell there is a number",
        ),
        (
            "level,pump,run\n1,1,a\n2,2,b\n3,3,a\n",
            {"episode": "run"},
            "comes back in row 4 of the column 'run'",
        ),
    ],
)
def test_a_fault_is_named(read, text, options, words):
    with pytest.raises(ValueError, match=words):
        read(text, **options)


@pytest.mark.parametrize(
    ("cell", "unit"),
    [("64%", "%"), ("6,4 %", "%"), ("-$5.50", "$"), ("21.5 °C", "°C"), ("1e-3m/s2", "m/s2"), ("12:30", None)],
)
def test_a_number_with_a_unit_is_explained(read, cell, unit):
    with pytest.raises(ValueError) as whole_column:
        read(f"level;pump\n1;{cell}\n2;{cell}\n")
    with pytest.warns() as one_cell:
        assert rows_of(read(f"level;pump\n1;{cell}\n2;5\n3;6\n")) == [[2, 5, 3]]
    for message in str(whole_column.value), str(one_cell[0].message):
        assert f"If {unit!r} is a unit, remove it" in message if unit else "unit" not in message


def test_a_file_past_either_limit_is_refused_before_it_is_parsed(read, monkeypatch):
    monkeypatch.delattr(pd, "read_csv")
    with open("huge.csv", "wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 500,000,000"):
        Transitions.from_table("huge.csv", "level")
    monkeypatch.setattr(tables, "MAX_CELLS", 7)
    with pytest.raises(ValueError, match="over 3 rows of 2 columns"):
        read(LOG)


def test_names_survive_slicing_and_saving(folder):
    names = ["=1+1", "<b>°C</b>", "$x^$"]
    frame = pd.DataFrame(np.arange(12).reshape(4, 3), columns=names)
    for data in (
        Transitions.from_table(frame, names[:2], names[2:]),
        Transitions(frame[names[:2]], frame[names[2:]], frame[names[:2]]),
    ):
        data[1:].save("steps.npz")
        loaded = Transitions.load("steps.npz")
        assert [*loaded.observation_names, *loaded.input_names] == names
        assert np.load("steps.npz")["format_version"] == 2
    with pytest.raises(ValueError, match="input_names must be a list of 1 names"):
        Transitions(data.observations, data.inputs, data.next_observations, input_names=names)


def test_a_saved_file_with_names_opens_whole():
    data = Transitions.load(Path(__file__).parents[2] / "fixtures" / "transitions_v2_named.npz")
    assert (rows_of(data), data.observation_names, data.input_names) == (STEPS, ("level (cm)",), ("Kühler",))
