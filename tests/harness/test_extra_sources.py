"""Local code that no import statement leads to is never mixed in two versions either."""

import json
import shutil
from pathlib import Path

import pytest

from sparse_harness import UsageError, evaluate, load_records
from sparse_harness.reporting.results import gather

METHOD = "from sparse_harness import Model\ndef fit(problem):\n    return Model([[1] * problem.n_obs])\n"
HEAD = (
    "import importlib, importlib.util, pathlib, runpy, sys\n"
    "SRC = pathlib.Path(__file__).parent / '..' / 'src'\n"
)
WAYS = {
    "sys.path": "sys.path.insert(0, str(SRC))\nimport method\nlearn = method.fit",
    "computed name": (
        "def learn(problem):\n"
        "    sys.path.append(str(SRC))\n"
        "    return importlib.import_module('meth' + 'od').fit(problem)"
    ),
    "by its path": (
        "spec = importlib.util.spec_from_file_location('anything', SRC / 'method.py')\n"
        "module = importlib.util.module_from_spec(spec)\n"
        "spec.loader.exec_module(module)\n"
        "learn = module.fit"
    ),
    "while decoding": (
        "from sparse_harness import Model\n"
        "learn = lambda problem: Model(lambda o: runpy.run_path(str(SRC / 'method.py')) and o)"
    ),
}


def project(learner):
    for name, text in {"lab/src/method.py": METHOD, "lab/scripts/go.py": HEAD + learner}.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)


def run(worlds=1, root="lab", **options):
    options = {"out": "r.jsonl", **options}
    return evaluate(f"{root}/scripts/go.py", tasks=["increment-5"], worlds=worlds, **options)


def edit(root="lab"):
    Path(root, "src/method.py").write_text(METHOD + "# edited\n")


@pytest.mark.parametrize(
    "way", [way if way == "sys.path" else pytest.param(way, marks=pytest.mark.slow) for way in WAYS]
)
def test_an_edit_is_refused_before_any_run_also_in_a_copy_of_the_project(folder, way):
    project(WAYS[way])
    [record] = run()
    assert record.status == "ok" and [label[:10] for label in record.extra_sources] == ["method.py#"]
    assert "/" not in Path("r.jsonl").read_text()
    shutil.copytree("lab", "copy")
    edit("lab")
    assert run(root="copy") == [record]
    for worlds in (1, 2):
        with pytest.raises(UsageError, match=r"another version of 'method\.py'.*--rerun all"):
            run(worlds)
    assert load_records("r.jsonl") == [record]


@pytest.mark.slow
def test_a_file_without_its_folder_is_protected_too_and_a_rerun_starts_again(folder):
    project(WAYS["sys.path"])
    old = run()
    shutil.rmtree("r.jsonl.runs")
    edit()
    with pytest.raises(UsageError, match=r"'method\.py' has changed"):
        run(2)
    assert load_records("r.jsonl") == old
    first, second = run(2, rerun="all")
    assert first.extra_sources == second.extra_sources != old[0].extra_sources


def test_an_edit_during_a_command_stops_it(folder):
    project(WAYS["sys.path"] + "\nwith open(SRC / 'method.py', 'a') as file: file.write('# more')")
    with pytest.raises(UsageError, match=r"'method\.py' has changed"):
        run(2)
    assert len(load_records("r.jsonl")) == 1


@pytest.mark.slow
def test_a_file_from_before_these_hashes_resumes(folder):
    project(WAYS["sys.path"])
    fields = json.loads(run()[0].line())
    del fields["extra_sources"]
    Path("r.jsonl").write_text(json.dumps(fields) + "\n")
    assert [bool(record.extra_sources) for record in run(2)] == [False, True]


@pytest.mark.slow
def test_generated_code_and_installed_libraries_do_not_count(folder):
    project(
        "def learn(problem):\n"
        "    importlib.import_module('job' + 'lib')\n"
        "    (SRC / 'made.py').write_text((SRC / 'method.py').read_text() + f'# {problem.seed}')\n"
        "    return runpy.run_path(str(SRC / 'made.py'))['fit'](problem)"
    )
    assert [(record.status, record.extra_sources) for record in run(2)] == [("ok", {})] * 2


@pytest.mark.slow
def test_the_module_that_the_learner_puts_first_wins_over_a_namesake_beside_it(folder):
    project(WAYS["sys.path"])
    Path("lab/scripts/method.py").write_text("raise RuntimeError('the wrong module')")
    assert run()[0].status == "ok"


def test_a_report_refuses_shards_of_two_versions(made_up):
    old = made_up("mine", True, extra_sources={"method.py#abc": "1"})
    assert gather(old[:6] + made_up("mine", True)[6:])[0].n_missing == 0
    with pytest.raises(UsageError, match=r"different versions of 'method\.py'"):
        gather(old[:6] + made_up("mine", True, extra_sources={"method.py#abc": "2"})[6:])
