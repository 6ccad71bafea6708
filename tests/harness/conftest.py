from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pytest
from typer.testing import CliRunner

from sparse_harness import Record
from sparse_harness.cli import app
from sparse_harness.tasks.task import Suite, Task
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import load_suite, shipped_suites


def _scores(track, score, world, revision):
    if isinstance(score, str):
        scores = track.failed_scores | {"status": score, "error": "it broke"}
    elif track.name == "value":
        scores = {"mapve": score, "rmse": 2.0, "msre": 9.0, "n_active": 4.0, "curve": [1.0, score]}
    else:
        nnz = 10 if score else 30 + world
        scores = dict.fromkeys(track.failed_scores, 1.0 if score else 0.5)
        scores |= {"solved": score, "sparse": score, "valid": True, "nnz": nnz, "reference_nnz": 10}
        scores |= {"mcc": 0.9, "rec_loss": 0.0, "fit_loss": 0.0, "fitted_by_harness": True}
        scores |= {"reason": None if score else f"nnz {nnz} against 10"}
    later = {"rank_recovery", "rank_mcc"} if revision == 1 else set()
    return {name: value for name, value in scores.items() if name not in later}


def _made_up(name, scores, *, suite="quick", tasks=None, worlds=None, repeats=1, **fields):
    suite = load_suite(suite)
    chosen = suite.tasks[:tasks]
    worlds = worlds or suite.n_worlds
    revision = fields.get("score_revision", TRACKS[suite.track].revision)
    records = []
    for (number, task), world, repeat in product(enumerate(chosen), range(worlds), range(repeats)):
        score = scores(number, world) if callable(scores) else scores
        result = _scores(TRACKS[suite.track], score, world, revision)
        run = {"learner": name, "task": task.name, "world": world, "repeat": repeat, "status": "ok"}
        run |= {"steps": 100, "wall_time_s": 1.0, "cpu_time_s": 0.5, "track": suite.track, "key": "public"}
        run |= {"entry_point": "lab.method:learn", "settings": {}, "source_hash": "abc", "ranked": True}
        run |= {"task_hash": task.hash, "budget": task.budget, "time_limit_s": task.time_limit_s}
        run |= {"memory_limit_mb": task.memory_limit_mb, "suite": suite.name, "planned_worlds": worlds}
        run |= {"planned_tasks": [each.name for each in chosen], "planned_repeats": repeats}
        run |= {"version": "0.1.0", "dependencies": {"numpy": "2.0"}, "hardware": "a laptop"}
        if revision > 1:
            run |= {"schema_version": 2, "score_revision": revision, "ladder": task.ladder, "rung": task.rung}
            run |= {"rank_by": task.rank_by}
        records.append(Record(**run | result | fields))
    return records


@contextmanager
def _ladder_suite(ladders):
    tasks = [
        Task(name=f"{ladder}-{rung}", env="SparseLinear-v0", ladder=ladder, rung=rung)
        for ladder in ladders
        for rung in range(1, 5)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            shipped_suites(), "climb", Suite(name="climb", track="recovery", n_worlds=5, tasks=tasks)
        )
        yield "climb"


def _saved(records, path="results.jsonl"):
    Path(path).write_bytes(b"".join(record.line() for record in records))
    return Path(path)


def _invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def _build_site(*options):
    from sparse_harness.leaderboard.site import pages, task_page  # matplotlib is slow to load.

    draw = task_page.world_pictures
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pages, "world_pictures", lambda name: draw(name) if name == "increment-5" else [])
        return _invoke("leaderboard", *options)


@pytest.fixture(scope="session")
def made_up():
    """Make up a learner's records. `scores(task number, world)` gives solved, a MAPVE, or a failed status."""
    return _made_up


@pytest.fixture(scope="session")
def ladder_suite():
    """A context in which this process has a shipped suite of these ladders, with 4 rungs and 5 worlds."""
    return _ladder_suite


@pytest.fixture(scope="session")
def saved():
    """Write records as a results file."""
    return _saved


@pytest.fixture(scope="session")
def invoke():
    """Run the command line in this process, so that a `UsageError` is raised."""
    return _invoke


@pytest.fixture(scope="session")
def build_site():
    """Run `leaderboard` with these options, but draw a world of only one task, since all take seconds."""
    return _build_site


@pytest.fixture
def enter(folder):
    """Submit records to `leaderboards/` in an empty folder, and return the entry's own."""

    def submit(records, *options):
        pin = f"git+https://example.org/lab/method@{'a' * 40}"
        output = _invoke("submit", _saved(records), "--author", "A lab", "--install", pin, *options).output
        return Path(output.removeprefix("Wrote ").partition(", which is")[0])

    return submit
