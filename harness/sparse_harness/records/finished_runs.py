"""Brings back the environment and the model of a run."""

import io
import pickle
import platform
from collections.abc import Mapping
from os import PathLike
from typing import Any

import gymnasium as gym

from sparse_envs.arguments import check_count
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.records.record import Record
from sparse_harness.records.results_file import find_run, read_run_file, run_file
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.text import check_label
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.suites import choose_tasks, task_at, working_directory_on_path

# Models of release 0.1.0 name modules of `sparse_baselines` that have moved. Later ones hold the code.
_MOVED = {
    "adam": "_shared.optimisers",
    "basis_search.flow": "basis_search.decode.flow",
    "neural.components": "_shared.neural.components",
    "neural.convolutions": "_shared.neural.convolutions",
    "neural.encoders": "_shared.neural.encoders",
    "neural.flow": "_shared.neural.flow",
    "neural.masked_prior": "mechanism_sparsity_vae",
    "neural.residual": "_shared.neural.predictable",
    "reduction": "_shared.arrays",
    "standard": "_shared.standard",
    "state_features": "_shared.values",
    "whitening": "_shared.whitening",
}


def task_env(
    task: str,
    world: int = 0,
    key: str = PUBLIC_KEY,
    *,
    suite: str | PathLike[str] | None = None,
    point: Mapping[str, Any] | None = None,
) -> gym.Env[Any, Any]:
    """Return the environment of a run. `sparse_envs.ground_truth` gives its latents and its graph.

    It has the run's world. Its episodes are its own, and follow the seed that `reset` gets.

    Args:
        task, world, key: as in the run's record.
        suite: the file that declares the task, if it is your own.
        point: the record's `point`, for a run of a sweep.

    Raises:
        UsageError: for a bad argument, or a task whose learner gets recorded steps and no environment.
    """
    (chosen,) = choose_tasks(suite, [task]).tasks.values()
    try:
        seeds = run_seeds(check_label("key", key), chosen.name, check_count("world", world, 0))
    except ValueError as error:
        raise UsageError(str(error)) from None
    if (make_env := TRACKS[chosen.track].make_env) is None:
        raise UsageError(
            f"The task {task!r} has no environment: on the {chosen.track} track a learner gets recorded "
            "steps. `sparse-envs export` writes those of a run."
        )
    with working_directory_on_path():
        return make_env(task_at(chosen, point or {}), seeds)


def load_model(
    file: str | PathLike[str], task: str | None = None, world: int | None = None, *, repeat: int = 0
) -> Model:
    """Return the model that a run with `--save-models` kept beside its results file.

    This unpickles what the learner wrote, which can run any code with your rights. Load only the models of
    learners that you would run, from folders that you trust. Nothing else in sparse-envs reads these files.

    Args:
        file: the results file.
        task: the run's task; by default the file's only one.
        world: the run's world; by default the first that the file has of the task.
        repeat: which of that world's runs.

    Raises:
        UsageError: if there is no such run, it has no saved model, or the model cannot be loaded here.
    """
    results = user_path(file)
    record = find_run(results, task, world, repeat)
    path = run_file(results, record.run, ".pkl")
    where = f"The run of {record.task!r} on world {record.world}"
    if record.status != "ok":
        raise UsageError(f"{where} has no model, since it ended as {record.status}: {record.error}")
    if not path.is_file():
        raise UsageError(
            f"{where} has no saved model, {path}. Do it again with --save-models --rerun all. If it had "
            f"that option, the end of {path.with_suffix('.log').name} says what could not be saved."
        )
    _check_python(record)
    pickled = read_run_file(results, record, ".pkl")
    try:
        with working_directory_on_path():
            return checked_model(_Unpickler(io.BytesIO(pickled)).load())
    except ImportError as error:
        raise UsageError(
            f"{path} needs a module: {error}. Install it, or put its folder on sys.path."
        ) from error
    except Exception as error:
        raise UsageError(
            f"{path} is damaged, or needs the versions in its record ({type(error).__name__}: {error})."
        ) from error


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, _, inner = module.partition(".")
        if package == "sparse_baselines" and inner in _MOVED:
            module = f"{package}.{_MOVED[inner]}"
        return super().find_class(module, name)


def _check_python(record: Record) -> None:
    """A pickled function holds bytecode, which can crash another release of Python."""
    here = platform.python_version()
    saved = record.dependencies.get("python", here)
    if saved.split(".")[:2] != here.split(".")[:2]:
        raise UsageError(f"Python {saved} saved this model, and this is {here}. Load it with that release.")
