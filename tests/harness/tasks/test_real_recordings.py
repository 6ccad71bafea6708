"""The real suite's source files: their download from a local server, and life without them."""

import hashlib
import io
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError, load_records
from sparse_harness.tasks import real_recordings as source_files
from sparse_harness.tasks.real_recordings import (
    GO2,
    SOURCE_FILES,
    TCLAB_PRBS,
    ArrayUnpickler,
    SourceFile,
    checked_bytes,
)
from sparse_harness.tracks.suites import find_task

CONTENT = b"made-up numbers\n" * 20_000
FILE = SourceFile("lab/rig", "c0ffee", "data", "rig.csv", hashlib.sha256(CONTENT).hexdigest())
LEADERBOARDS = Path(__file__).parents[3] / "leaderboards"
# Starts a script with the server and the cache that its first two arguments name.
PREAMBLE = """
import pathlib, sys
from sparse_harness.tasks import real_recordings as source_files
source_files.HOST, cache = sys.argv.pop(1), sys.argv.pop(1)
source_files.user_cache_path = lambda name: pathlib.Path(cache)
"""
COMMAND_LINE = "import runpy; runpy.run_module('sparse_harness', run_name='__main__')"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files.get(self.path.rpartition("/")[2])
        if content is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        if self.server.goes_on():
            self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def cache(folder, monkeypatch):
    monkeypatch.delenv("SPARSE_ENVS_DATA")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(source_files, "user_cache_path", lambda name: folder / "cache")
    return folder / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    """Takes the host's place. It notes each request, and asks `goes_on` halfway through each of `files`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.files, server.goes_on = [], {FILE.name: CONTENT}, lambda: True
        monkeypatch.setattr(source_files, "HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def start(server, cache):
    """Start a script in a process that knows only the local server."""

    def run(script, *arguments):
        command = [sys.executable, "-P", "-c", PREAMBLE + script, source_files.HOST, cache, *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return run


@pytest.fixture
def command(start):
    """Run the command line likewise, and return its exit code and all that it printed."""

    def run(*arguments):
        process = start(COMMAND_LINE, *arguments)
        printed, _ = process.communicate(timeout=300)
        return process.returncode, printed

    return run


def test_tests_cannot_reach_the_real_host():
    assert os.environ["SPARSE_ENVS_DATA"] and not GO2.url.startswith("http")


def test_the_manual_gives_each_files_commit_and_hash():
    page = (LEADERBOARDS.parent / "docs" / "real.md").read_text(encoding="utf-8")
    for file in SOURCE_FILES:
        assert file.url.removeprefix(source_files.HOST) in page and file.sha256 in page


def test_a_file_is_downloaded_once_from_its_commit(server, cache):
    assert checked_bytes(FILE) == checked_bytes(FILE) == CONTENT
    assert server.asked == ["/lab/rig/c0ffee/data/rig.csv"]
    assert [path.name for path in cache.iterdir()] == ["rig.csv"]


def test_a_damaged_file_in_the_cache_is_downloaded_again(server, cache):
    cache.mkdir()
    (cache / FILE.name).write_bytes(CONTENT[:100])
    assert checked_bytes(FILE) == CONTENT == (cache / FILE.name).read_bytes()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"files": {FILE.name: CONTENT.upper()}}, "what arrived has another SHA-256"),
        ({"goes_on": lambda: False}, "download failed"),
        ({"files": {}}, "404"),
    ],
    ids=["wrong bytes", "cut off", "not found"],
)
def test_a_failed_download_keeps_nothing_and_a_later_one_works(server, cache, monkeypatch, fault, cause):
    with monkeypatch.context() as patch, pytest.raises(UsageError, match=cause) as caught:
        for name, value in fault.items():
            patch.setattr(server, name, value)
        checked_bytes(FILE)
    assert all(part in str(caught.value) for part in (FILE.url, FILE.sha256, str(cache), "SPARSE_ENVS_DATA"))
    assert list(cache.iterdir()) == [] and len(server.asked) == 1
    assert checked_bytes(FILE) == CONTENT


@pytest.mark.parametrize("listens", [False, True], ids=["no server", "a silent one"])
def test_without_an_answer_every_lacking_file_is_named(cache, monkeypatch, listens):
    monkeypatch.setattr(source_files, "TIMEOUTS_S", (0.1, 0.1))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        monkeypatch.setattr(source_files, "HOST", f"http://127.0.0.1:{port.getsockname()[1]}")
        with pytest.raises(UsageError, match="download failed") as caught:
            checked_bytes(GO2)
    assert [str(caught.value).count(f"  {file.url}\n") for file in SOURCE_FILES] == [1, 1, 1]


def test_a_cache_that_cannot_be_written_names_the_variable(server, cache):
    cache.write_text("a file, where the folder should be")
    with pytest.raises(UsageError, match="SPARSE_ENVS_DATA"):
        checked_bytes(FILE)


def test_two_commands_download_at_once(server, cache, start):
    both_are_halfway = threading.Barrier(2, timeout=120)
    server.goes_on = lambda: both_are_halfway.wait() >= 0
    script = f"print(len(source_files.checked_bytes(source_files.{FILE!r})))"
    for process in [start(script), start(script)]:
        assert process.communicate(timeout=300)[0].split()[-1] == str(len(CONTENT))
    assert {path.name: path.read_bytes() for path in cache.iterdir()} == {FILE.name: CONTENT}


def test_a_users_folder_is_only_read(server, folder, monkeypatch):
    monkeypatch.setenv("SPARSE_ENVS_DATA", "my data")
    with pytest.raises(UsageError, match=r"rig\.csv, which is not in .*my data"):
        checked_bytes(FILE)
    assert list(folder.iterdir()) == []
    mine = folder / "my data" / FILE.name
    mine.parent.mkdir()
    mine.write_bytes(b"my own notes")
    with pytest.raises(UsageError, match=r"rig\.csv, which has another SHA-256"):
        checked_bytes(FILE)
    assert mine.read_bytes() == b"my own notes"
    mine.write_bytes(CONTENT)
    assert checked_bytes(FILE) == CONTENT
    assert server.asked == [] and list(mine.parent.iterdir()) == [mine]


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_a_pickle_with_another_hash_is_never_opened(folder, monkeypatch):
    monkeypatch.setenv("SPARSE_ENVS_DATA", str(folder))
    Path(TCLAB_PRBS.name).write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(UsageError, match="another SHA-256"):
        find_task("tclab-prbs").recording.cut.steps()
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("value", [MakesAFolder(), np.load, np.array([{}]), Path()])
def test_the_pickle_may_hold_nothing_but_arrays_of_numbers(value, folder):
    with pytest.raises(pickle.UnpicklingError, match="only arrays"):
        ArrayUnpickler(io.BytesIO(pickle.dumps({"u": value}, protocol=5))).load()
    assert list(folder.iterdir()) == []


def test_suites_and_hashes_need_no_file(start, server):
    Path("mine.toml").write_text('include = ["go2-leg", "increment-5"]')
    script = """
import json
from sparse_harness.tracks.suites import load_suite
tasks = [*load_suite("real").tasks, *load_suite("mine.toml").tasks]
print(json.dumps({task.name: task.hash for task in tasks if repr(task)}))
"""
    hashes = json.loads(start(script).communicate(timeout=300)[0])
    pins = json.loads((Path(__file__).parents[2] / "fixtures" / "released_tasks.json").read_text())
    assert len(hashes) == 6 and hashes == {name: pins[name]["hash"] for name in hashes}
    assert server.asked == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["run", "pca"], ["check", "pca"], ["sweep", "pca", "--vary", "budget=40,50"], ["export"]]
)
def test_a_command_that_needs_the_files_says_what_to_fetch(command, cache, folder, arguments):
    code, printed = command(*arguments, "--suite", "real")
    assert code == 2 and "Traceback" not in printed and str(cache) in printed
    assert all(file.url in printed and file.sha256 in printed for file in SOURCE_FILES)
    assert list(folder.iterdir()) == [cache]


@pytest.mark.slow
def test_every_other_command_works_without_asking_for_them(command, server, cache):
    Path("mine.toml").write_text('include = ["go2-leg", "increment-5"]')
    records = LEADERBOARDS / "real" / "pca" / "records.jsonl"
    shutil.copytree(records.parent, "boards/real/pca")
    card = ["--author", "A", "--install", f"this-repository@{'a' * 40}", "--description", "PCA."]
    for arguments in [
        ["list"],
        ["report", records, "--published"],
        ["submit", records, *card],
        ["verify", "leaderboards/real/pca"],
        ["leaderboard", "--source", "boards", "--out", "site"],
        ["run", "pca", "--suite", "mine.toml", "--task", "increment-5", "--worlds", "1"],
    ]:
        code, printed = command(*arguments)
        assert code == 0, printed
    assert "1,679 steps" in Path("site/tasks/go2-leg.html").read_text(encoding="utf-8")
    assert server.asked == [] and not cache.exists()


@pytest.mark.slow
def test_a_first_run_downloads_the_three_files_and_repeats_the_published_scores(
    real_sources, server, command
):
    server.files = {file.name: (real_sources / file.name).read_bytes() for file in SOURCE_FILES}
    code, printed = command("run", "pca", "--suite", "real", "--worlds", "2", "--out", "r.jsonl")
    assert code == 0 and len(server.asked) == 3, printed
    published = {record.run: record for record in load_records(LEADERBOARDS / "real/pca/records.jsonl")}
    records = load_records("r.jsonl")
    assert len(records) == 10
    for record in records:
        assert record.task_hash == published[record.run].task_hash
        assert record.recovery == pytest.approx(published[record.run].recovery, abs=1e-6)
