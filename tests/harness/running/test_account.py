"""A record names the files and the packages that its run used, and two versions of any are never mixed."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import sparse_baselines
import sparse_envs
import sparse_harness
from sparse_harness import MissingExtraWarning, UsageError, evaluate, load_records, report, sweep
from sparse_harness.records.results_file import read_run_file
from sparse_harness.reporting.statistics.results import gather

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


def files(record):
    return sorted(label.partition("#")[0] for label in record.sources)


def install(version, text="GAIN = 1", place="libraries"):
    """Lay out the package `gain-lib`, whose module is `gains`, as pip does."""
    shutil.rmtree(place, ignore_errors=True)
    info = Path(place, f"gain_lib-{version}.dist-info")
    info.mkdir(parents=True)
    Path(place, "gains").mkdir()
    Path(place, "gains/__init__.py").write_text(text)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: Gain_Lib\nVersion: {version}\n")
    hashed = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    (info / "RECORD").write_text(f"gains/__init__.py,sha256={hashed},{len(text)}\n{info.name}/RECORD,,\n")
    return info


def edit(root="lab"):
    Path(root, "src/method.py").write_text(METHOD + "# edited\n")


@pytest.mark.parametrize(
    "way", [way if way == "sys.path" else pytest.param(way, marks=pytest.mark.slow) for way in WAYS]
)
def test_an_edit_is_refused_before_any_run_also_in_a_copy_of_the_project(folder, way):
    project(WAYS[way])
    [record] = run()
    assert record.status == "ok" and files(record) == ["go.py", "method.py"]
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
    with pytest.raises(UsageError, match=r"run used another version of 'method\.py'"):
        run(2)
    assert load_records("r.jsonl") == old
    first, second = run(2, rerun="all")
    assert first.sources == second.sources != old[0].sources


def test_an_edit_during_a_command_stops_it(folder):
    project(WAYS["sys.path"] + "\nwith open(SRC / 'method.py', 'a') as file: file.write('# more')")
    with pytest.raises(UsageError, match=r"run used another version of 'method\.py'"):
        run(2)
    assert len(load_records("r.jsonl")) == 1


@pytest.mark.slow
def test_a_file_from_before_these_hashes_resumes(folder):
    project(WAYS["sys.path"])
    fields = json.loads(run()[0].line()) | {"schema_version": 2}
    del fields["sources"]
    Path("r.jsonl").write_text(json.dumps(fields) + "\n")
    assert [bool(record.sources) for record in run(2)] == [False, True]


@pytest.mark.slow
def test_generated_code_is_no_file_of_the_learners_and_a_library_counts_by_its_version(folder):
    project(
        "def learn(problem):\n"
        "    importlib.import_module('job' + 'lib')\n"
        "    (SRC / 'made.py').write_text((SRC / 'method.py').read_text() + f'# {problem.seed}')\n"
        "    return runpy.run_path(str(SRC / 'made.py'))['fit'](problem)"
    )
    records = run(2)
    assert [(record.status, files(record)) for record in records] == [("ok", ["go.py", "method.py"])] * 2
    assert records[0].dependencies["joblib"] == version("joblib")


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


def test_a_report_refuses_two_versions_of_a_package_only_if_the_runs_loaded_it(made_up):
    def shards(schema_version, one, other):
        first, second = (
            made_up("a", True, schema_version=schema_version, dependencies=d) for d in (one, other)
        )
        return first[:6] + second[6:]

    assert gather(shards(2, {"torch": "2.4"}, {"torch": "2.5"}))  # That format lists what was installed.
    assert gather(shards(3, {"python": "3.11.7", "jax": "0.4"}, {"python": "3.11.9"}))
    with pytest.raises(UsageError, match=r"package 'jax' \(0\.4 against 0\.5\)"):
        gather(shards(3, {"jax": "0.4"}, {"jax": "0.5"}))


USES_GAINS = """
def learn(problem, size=1):
    import gains
    return runpy.run_path(str(SRC / 'method.py'))['fit'](problem)
"""


@pytest.mark.parametrize(
    "change", ["upgrade", *(pytest.param(how, marks=pytest.mark.slow) for how in ("edit", "commit"))]
)
def test_a_changed_package_is_refused_by_its_name_until_the_change_is_undone(folder, monkeypatch, change):
    def first_version():
        info = install("1.0")
        if change == "commit":
            (info / "direct_url.json").write_text("{}")

    project(USES_GAINS)
    first_version()
    monkeypatch.syspath_prepend(folder / "libraries")
    [record] = run()
    assert record.dependencies.keys() == {"python", "numpy", "scipy", "gymnasium", "gain-lib"}
    assert (record.dependencies["gain-lib"] == "1.0") == (change != "commit")
    assert files(record) == ["go.py", "method.py"]
    if change == "edit":
        Path("libraries/gains/__init__.py").write_text("GAIN = 2")
    elif change == "commit":
        (install("1.0", "GAIN = 2") / "direct_url.json").write_text("{}")
    else:
        install("1.1")
    for worlds in (1, 2):
        with pytest.raises(UsageError, match=r"holds runs with another version of the package 'gain-lib'"):
            run(worlds)
    first_version()
    assert run() == [record]


@pytest.mark.slow
def test_a_package_in_a_folder_that_the_learner_adds_is_followed_there(folder, monkeypatch):
    project("sys.path.insert(0, 'own')\n" + USES_GAINS)
    install("2.0", place="own")
    install("1.0")
    monkeypatch.syspath_prepend(folder / "libraries")
    assert run()[0].dependencies["gain-lib"] == "2.0" and len(run(2)) == 2
    install("2.1", place="own")
    with pytest.raises(UsageError, match=r"2\.0 against 2\.1"):
        run(2)


@pytest.mark.slow
def test_a_new_point_of_a_sweep_must_use_the_packages_of_the_others(folder, monkeypatch):
    project(USES_GAINS)
    install("1.0")
    monkeypatch.syspath_prepend(folder / "libraries")
    options = {"tasks": ["increment-5"], "worlds": 1, "out": "grid"}
    sweep("lab/scripts/go.py", vary={"size": [1, 2]}, **options)
    install("1.1")
    with pytest.raises(UsageError, match="the package 'gain-lib'"):
        sweep("lab/scripts/go.py", vary={"size": [3, 4]}, **options)


def test_a_file_of_settings_counts_and_what_a_run_keeps_for_itself_does_not(folder):
    project(
        "def learn(problem):\n"
        "    for name in ('settings.json', 'counter.txt', '.cache/notes'):\n"
        "        text = pathlib.Path(name).read_text()\n"
        "    pathlib.Path('counter.txt').write_text(str(problem.seed))\n"
        "    return runpy.run_path(str(SRC / 'method.py'))['fit'](problem)"
    )
    Path(".cache").mkdir()
    for name in ("settings.json", "counter.txt", ".cache/notes"):
        Path(name).write_text("1")
    assert [files(record) for record in run(2)] == [["go.py", "method.py", "settings.json"]] * 2
    Path("settings.json").write_text("2")
    with pytest.raises(UsageError, match=r"another version of 'settings\.json'"):
        run(2)


@pytest.mark.parametrize(
    "way",
    [
        "warnings.simplefilter('ignore'); warnings.warn('It needs gains.', MissingExtraWarning)",
        pytest.param("raise", marks=pytest.mark.slow),
        pytest.param("raise Unsupported('It needs gains.')", marks=pytest.mark.slow),
    ],
)
def test_a_run_that_lacks_a_package_is_not_ranked_and_is_done_again(folder, monkeypatch, way):
    project(
        "import warnings\nfrom sparse_harness import MissingExtraWarning, Unsupported\n"
        "def learn(problem):\n"
        f"    try: import gains\n    except ImportError: {way}\n"
        "    return runpy.run_path(str(SRC / 'method.py'))['fit'](problem)"
    )
    with pytest.warns(MissingExtraWarning, match="gains.*not ranked"):
        [lacking] = run()
    assert not lacking.ranked and "unranked" in str(report("r.jsonl"))
    install("1.0")
    monkeypatch.syspath_prepend(folder / "libraries")
    [record] = run()
    assert (record.status, record.ranked, record.lacked) == ("ok", True, None)
    assert load_records("r.jsonl.runs/replaced-1.jsonl") == [lacking]


def test_a_file_of_an_older_revision_is_not_resumed(folder):
    options = {"tasks": ["increment-5"], "worlds": 1, "out": "r.jsonl"}
    fields = json.loads(evaluate("oracle", **options)[0].line())
    old = json.loads((Path(__file__).parents[2] / "fixtures/records_v1.jsonl").read_text().splitlines()[0])
    Path("r.jsonl").write_text(json.dumps(old | {name: fields[name] for name in ("learner", "task")}) + "\n")
    with pytest.raises(UsageError, match=r"revision 1 of the scores.*--rerun all"):
        evaluate("oracle", **options)


@pytest.mark.parametrize("way", ["PYTHONPATH", pytest.param(".pth", marks=pytest.mark.slow)])
def test_libraries_outside_site_packages_are_still_no_source_of_the_learners(folder, way):
    libraries = folder / "libraries"
    libraries.symlink_to(sysconfig.get_path("purelib"))
    ours = [Path(each.__file__).parents[1] for each in (sparse_envs, sparse_harness, sparse_baselines)]
    folders = list(map(str, [*ours, libraries]))
    venv.create("bare", symlinks=True)
    if way == ".pth":
        next(Path("bare").glob("lib/*/site-packages")).joinpath("a.pth").write_text("\n".join(folders))
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(folders) if way == "PYTHONPATH" else ""}
    command = ["-m", "sparse_harness", "run", "ica", "--task", "increment-5", "--worlds", "1", "--out"]
    for python, out, env in [("bare/bin/python", "a.jsonl", variables), (sys.executable, "b.jsonl", None)]:
        subprocess.run([python, *command, out], env=env, check=True, capture_output=True)
    (there,), (here,) = load_records("a.jsonl"), load_records("b.jsonl")
    assert there.used == here.used and "scikit-learn" in here.dependencies and len(here.sources) < 30


@pytest.mark.slow
def test_a_jax_learner_has_one_thread_and_its_record_names_jax(folder):
    pytest.importorskip("jax")
    Path("mine.py").write_text(
        "import jax.numpy as jnp\nimport numpy as np, psutil\n"
        "from sparse_harness import Model\n"
        "def learn(problem):\n"
        "    square = jnp.ones((1500, 1500))\n"
        "    (square @ square).block_until_ready()\n"
        "    before = {t.id: t.user_time for t in psutil.Process().threads()}\n"
        "    for _ in range(20): (square @ square).block_until_ready()\n"
        "    spent = [t.user_time - before.get(t.id, 0) for t in psutil.Process().threads()]\n"
        "    assert max(spent) > 0.8 * sum(spent), spent\n"
        "    return Model(np.eye(problem.n_obs))"
    )
    [record] = evaluate("mine.py", tasks=["increment-5"], worlds=1)
    assert record.status == "ok", record.error
    assert record.dependencies["jax"] == version("jax") and "torch" not in record.dependencies


def test_a_library_that_a_learner_imports_on_demand_is_loaded_only_where_it_is_used(folder):
    Path("mine.py").write_text(
        "import sys\nimport numpy as np\nfrom sparse_harness import Model\n"
        "def learn(problem):\n"
        "    problem.log(was_loaded='sklearn' in sys.modules)\n"
        "    if problem.n_obs == 5:\n        import sklearn\n"
        "    return Model(np.eye(problem.n_obs))\n"
    )
    records = evaluate("mine.py", tasks=["increment-5", "bandit-10"], worlds=2, out="out.jsonl")
    assert ["scikit-learn" in record.dependencies for record in records] == [True, True, False, False]
    files = (io.BytesIO(read_run_file(Path("out.jsonl"), record, ".npz")) for record in records)
    assert [np.load(file)["curve/was_loaded"][0, 1] for file in files] == [0, 1, 0, 0]


def test_basis_search_on_a_linear_task_loads_only_numpy_and_scipy():
    (record,) = evaluate("basis-search", tasks=["linear-10"], worlds=1)
    assert {"torch", "scikit-learn", "pandas", "matplotlib"}.isdisjoint(record.dependencies)


def test_a_control_loads_no_scipy():
    code = "import sys, sparse_baselines.controls; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
