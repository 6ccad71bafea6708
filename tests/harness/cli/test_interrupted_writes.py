"""Every command that writes is killed, or meets a full disk, at random moments: 200 times in all.

A command runs in a fork of this process, where an audit hook sees each change to a file before it is made.
The system's limit on a file's size then cuts a write short at a chosen byte, with an error or a fatal signal.
Runs, scores, pictures and pages are computed once, which writes nothing, and are then only written.
"""

import errno
import io
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import traceback
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from sparse_harness import Transitions, cli, load_records
from sparse_harness import files as writing
from sparse_harness.leaderboard import rerun
from sparse_harness.leaderboard.site import pages
from sparse_harness.outside import exporting, rescoring
from sparse_harness.reporting import plots
from sparse_harness.reporting.plots import save_figure
from sparse_harness.reporting.statistics.results import gather
from sparse_harness.running.workers import Worker

resource = pytest.importorskip("resource")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")]

N_STRIKES = 10
SUITE = '[[tasks]]\nname = "small"\nenv = "SparseLinear-v0"\nbudget = 100\nsettings = { n_latents = 3 }'
LEARNER = """
import numpy as np
from sparse_harness import Model

def learn(problem, scale=1):
    print("Learning")
    return Model(scale * np.eye(problem.n_obs))
"""
RUN = "run method.py:learn --suite suite.toml --out runs.jsonl"
SWEEP = "sweep method.py:learn --suite suite.toml --worlds 1 --out grid --save-models"
EXPORT = "export --suite suite.toml --worlds 2"
SCORE = "score export --out scores.jsonl"
FIT = "fit log.csv --learner raw --features f.csv --graph g.png"
SUBMIT = f"submit --author A --install this-repository@{'a' * 40}"
SITE = "leaderboard --out site"
ENTRY = "leaderboards/quick/mine"


@dataclass(frozen=True)
class Case:
    """Steps, each a command line or a function of the fixture `lab`. The last is the one that is struck.

    Attributes:
        results: the pattern of the results files that it writes, where what is old must stay somewhere.
        together: a folder whose files are all old or all new after a strike.
        is_site: that holds only on a full disk, since a kill can fall between the renames of two pages.
    """

    steps: tuple
    results: str | None = None
    together: str | None = None
    is_site: bool = False


def write_features(lab, power=1):
    for test in Path("export").glob("*/test.npz"):
        np.save(test.with_name("features.npy"), np.load(test)["observations"] ** power)


def write_log(lab):
    steps = np.random.default_rng(0).normal(size=(200, 2)).cumsum(axis=0)
    np.savetxt("log.csv", steps, delimiter=",", header="a,b", comments="")


def write_results(lab):
    lab.saved(lab.made_up("mine", True), "old.jsonl")
    lab.saved(lab.made_up("mine", False), "new.jsonl")
    lab.saved(lab.made_up("other", True), "other.jsonl")
    lab.saved(lab.made_up("mine", True, suite="ladder", tasks=2, worlds=2), "ladder.jsonl")


def draw(command, lab):
    save_figure(Figure((1, 1)), Path("picture.png"), command)


def rerun_on(hardware, lab):
    (agreeing,) = gather(lab.made_up("mine", True, hardware=hardware))
    lab.patch.setattr(rerun, "run_again", lambda *arguments: agreeing)


def lack_exchange(lab):
    lab.patch.setattr(writing, "exchange", lambda *paths: False)


def save_steps(size, lab):
    Transitions(*np.random.default_rng(0).normal(size=(3, size, 2))).save("steps.npz")


ENTERED = (write_results, f"{SUBMIT} old.jsonl")
VERIFIED = (*ENTERED, partial(rerun_on, "one machine"), f"verify {ENTRY} --rerun")
SAVED = f"{RUN} --worlds 2 --save-models"
CASES = {
    "run": Case((SAVED,), "runs.jsonl"),
    "resume": Case((f"{RUN} --worlds 1 --save-models", SAVED), "runs.jsonl"),
    "rerun": Case((SAVED, f"{RUN} --worlds 2 --rerun all"), "runs.jsonl"),
    "rerun with models": Case((SAVED, f"{SAVED} --rerun all", f"{SAVED} --rerun all"), "runs.jsonl"),
    "sweep": Case((f"{SWEEP} --vary scale=1,2", f"{SWEEP} --vary scale=2,3 --rerun all"), "grid/*.jsonl"),
    "export": Case((EXPORT,)),
    "export again": Case((EXPORT, write_features, EXPORT)),
    "score": Case((EXPORT, write_features, SCORE), "scores.jsonl"),
    "score again": Case(
        (EXPORT, write_features, SCORE, partial(write_features, power=3), SCORE), "scores.jsonl"
    ),
    "fit": Case((write_log, f"{FIT} --observations a", f"{FIT} --observations a,b")),
    "report": Case((write_results, partial(draw, "report"), "report ladder.jsonl --plot picture.png")),
    "show": Case((f"{RUN} --worlds 1", partial(draw, "show"), "show runs.jsonl --out picture.png")),
    "submit": Case((*ENTERED, f"{SUBMIT} other.jsonl"), together="leaderboards/quick/other"),
    "replace": Case((*VERIFIED, f"{SUBMIT} new.jsonl --replace"), together=ENTRY),
    "replace in two renames": Case(
        (*VERIFIED, lack_exchange, f"{SUBMIT} new.jsonl --replace"), together=ENTRY
    ),
    "verify": Case((*VERIFIED, partial(rerun_on, "another"), f"verify {ENTRY} --rerun"), together=ENTRY),
    "readme": Case((*ENTERED, lambda lab: shutil.rmtree(ENTRY), "leaderboard --readme")),
    "site": Case((*ENTERED, SITE), together="site", is_site=True),
    "site again": Case(
        (*ENTERED, f"{SUBMIT} other.jsonl", SITE, lambda lab: shutil.rmtree(ENTRY), SITE),
        together="site",
        is_site=True,
    ),
    "save transitions": Case((partial(save_steps, 10), partial(save_steps, 1000))),
}


class Disk:
    """An audit hook that lists a command's changes in the working directory, and strikes at one of them.

    Args:
        moment: the number of that change, from 0.
        size: for a write, the size of its file at which the strike falls. With None it falls beforehand.

    Attributes:
        changes: the path of each that writes a file, or else None, and whether it needs room.
        sizes: the range of sizes through which each took its file.
    """

    def __init__(self, moment=None, size=None, kills=False):
        self.moment, self.size, self.kills = moment, size, kills
        self.changes, self.sizes = [], []
        self._root = os.getcwd()

    def __call__(self, event, arguments):
        if event not in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate"):
            return
        if isinstance(arguments[0], int) or not Path(os.path.abspath(arguments[0])).is_relative_to(
            self._root
        ):
            return
        path = Path(arguments[0])
        if (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)) or (
            event == "os.mkdir" and path.exists()
        ):
            return
        self.measure()
        number = len(self.changes)
        is_new = event in ("open", "os.mkdir") and not path.exists()
        is_appended = event == "open" and not is_new and arguments[2] & os.O_APPEND
        self.changes.append((path if event == "open" else None, is_new))
        self.sizes.append(range(path.stat().st_size if is_appended else 0, 0))
        if self.moment is None or number < self.moment:
            return
        if number == self.moment and self.size is not None:
            limit(resource.RLIMIT_FSIZE, self.size)
        elif self.kills:
            os.kill(os.getpid(), signal.SIGKILL)
        else:
            limit(resource.RLIMIT_FSIZE, 0)
            if is_new:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    def measure(self):
        """Note how far the last change took its file."""
        if self.changes and (path := self.changes[-1][0]) and path.exists():
            self.sizes[-1] = range(self.sizes[-1].start, path.stat().st_size)


def limit(kind, value):
    resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


def take(step, lab):
    """Take a step as the command line does, and return the exit code."""
    if callable(step):
        try:
            step(lab)
        except OSError as error:
            print(error)
            return 2
        return 0
    lab.patch.setattr(sys, "argv", ["sparse-envs", *step.split()])
    with pytest.raises(SystemExit) as stop:
        cli.main()
    return stop.value.code


def in_fork(step, lab, disk):
    """Return a step's exit code, its output and its `disk`. A killed one has only the code."""

    def child():
        sys.stdout = sys.stderr = io.StringIO()
        sys.dont_write_bytecode = True
        limit(resource.RLIMIT_CORE, 0)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if disk.kills else signal.SIG_IGN)
        sys.addaudithook(disk)
        try:
            code = take(step, lab)
        except Exception:
            sender.send((None, traceback.format_exc(), None))
            raise
        disk.measure()
        if disk.kills:  # The last write was a few bytes shorter this time.
            os.kill(os.getpid(), signal.SIGKILL)
        sender.send((code, sys.stdout.getvalue(), disk))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        return process.exitcode, "", None
    finally:
        process.join()
        receiver.close()


def read_files():
    paths = (path for path in Path().rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.as_posix(): path.read_bytes() for path in paths}


def reset(files):
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def visible(files):
    """Return the files without drafts. An entry that waits for its successor counts in its usual place."""
    if not any(name.startswith(ENTRY) for name in files):
        files = {name.replace("/.mine.previous/", "/mine/"): content for name, content in files.items()}
    return {name: content for name, content in files.items() if "/." not in f"/{name}"}


def check_nothing_lost(case, old, new, is_killed):
    now = visible(read_files())
    if case.results:
        lines = {line for name in now if name.endswith(".jsonl") for line in now[name].splitlines()}
        for name, content in old.items():
            if name.endswith(".jsonl"):
                assert set(content.splitlines()) <= lines, name
            else:
                assert content in now.values(), name
        return
    for name in {*old, *new, *now}:
        assert now.get(name) in (old.get(name), new.get(name)), name
    if case.together and not (case.is_site and is_killed):
        names = [name for name in {*old, *new} if name.startswith(case.together)]
        assert any(all(now.get(name) == files.get(name) for name in names) for files in (old, new))


def outcome(case):
    """Return what must be the same after any command that succeeds."""
    files = read_files()
    if not case.results:
        return files
    scores = {path: sorted((r.run, r.mcc) for r in load_records(path)) for path in Path().glob(case.results)}
    return scores, {name for name in files if "/replaced-" not in name}


@pytest.fixture(scope="module")
def once():
    """Wrap a function so that it is called once for each `key` of its arguments, in all of these tests."""
    computed = {}

    def wrap(function, key):
        def cached(*arguments):
            if (known := (function.__name__, repr(key(*arguments)))) not in computed:
                computed[known] = function(*arguments)
            return computed[known]

        return cached

    return wrap


@pytest.fixture
def lab(folder, monkeypatch, made_up, saved, once):
    """A learner and a suite, and commands that compute everything slow only once."""
    run = once(Worker.run, lambda _, job: (job.run, job.settings, job.key, job.save_model, job.checks))
    savefig, numbers = Figure.savefig, itertools.count(1)

    def marked_run(worker, job):
        # No two runs leave the same record and files, so that a new one never hides the loss of an old one.
        result, mark = run(worker, job), f"{os.getpid()}.{next(numbers)}"
        return replace(
            result,
            fields=result.fields | {"wall_time_s": float(mark)},
            output=result.output + mark.encode(),
            model=result.model and result.model + mark.encode(),
        )

    def render(figure, options):
        savefig(figure, picture := io.BytesIO(), **options)
        return picture.getvalue()

    def save_once(figure, file, **options):
        if options["format"] != "png":
            return savefig(figure, file, **options)
        return file.write(once(render, lambda *_: (sys.argv, len(figure.axes), options))(figure, options))

    monkeypatch.setattr(Worker, "run", marked_run)
    monkeypatch.setattr(pages, "world_pictures", lambda name: [])
    monkeypatch.setattr(Figure, "savefig", save_once)
    for module, name, key in [
        (exporting, "questions", lambda trial, rng: rng.bit_generator.state),
        (rescoring, "score_run", lambda plan, run, path: (run, hash(path.read_bytes()))),
        (plots, "draw_saved_run", lambda results, record: record.run),
    ]:
        monkeypatch.setattr(module, name, once(getattr(module, name), key))
    site_files = pages.site_files
    listed = once(lambda *given: list(site_files(*given)), lambda *_: os.listdir(Path(ENTRY).parent))
    monkeypatch.setattr(pages, "site_files", listed)
    Path("suite.toml").write_text(SUITE)
    Path("method.py").write_text(LEARNER)
    return SimpleNamespace(patch=monkeypatch, made_up=made_up, saved=saved)


def strikes(disk, rng):
    """Yield kills and full disks in turn. Any change can be killed, and any that needs room can lack it."""
    before = [(moment, None) for moment in range(len(disk.changes))]
    within = [(moment, sizes) for moment, sizes in enumerate(disk.sizes) if sizes]
    creations = [(moment, None) for moment, (_, is_new) in enumerate(disk.changes) if is_new]
    kinds = [(True, before + within), (False, creations + within)]
    orders = [itertools.cycle(rng.sample(moments, len(moments))) for _, moments in kinds]
    for number in range(N_STRIKES):
        moment, sizes = next(orders[number % 2])
        yield Disk(moment, sizes and rng.choice(sizes), kills=kinds[number % 2][0])


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("name", CASES)
def test_a_struck_command_loses_nothing_and_can_be_repeated(name, lab):
    case = CASES[name]
    *earlier, command = case.steps
    assert [take(step, lab) for step in earlier] == [0] * len(earlier)
    old = read_files()
    assert take(command, lab) == 0  # Here, so that each fork has all that it imports and computes.
    new, expected = read_files(), outcome(case)
    reset(old)
    *_, unstruck = in_fork(command, lab, Disk())
    for disk in strikes(unstruck, random.Random(name)):
        print(
            "Kill" if disk.kills else "Full disk", "at", unstruck.changes[disk.moment], disk.moment, disk.size
        )
        reset(old)
        code, output, _ = in_fork(command, lab, disk)
        if disk.kills:
            assert code in (-signal.SIGKILL, -signal.SIGXFSZ), output
        else:
            assert code is not None, output
            assert os.strerror(errno.ENOSPC) in output or os.strerror(errno.EFBIG) in output, output
        check_nothing_lost(case, old, new, disk.kills)
        code, output, _ = in_fork(command, lab, Disk())
        assert code == 0, output
        check_nothing_lost(case, old, new, is_killed=False)
        assert outcome(case) == expected
