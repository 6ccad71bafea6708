"""The learner contract, the scores and the runner of sparse-envs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparse_harness.contract.model import Dynamics, Model
    from sparse_harness.contract.problem import Problem
    from sparse_harness.contract.transitions import Transitions
    from sparse_harness.errors import (
        BudgetExhausted,
        InvalidModel,
        MissingExtraWarning,
        Unsupported,
        UsageError,
    )
    from sparse_harness.finished_runs import load_model, task_env
    from sparse_harness.records import Record, load_records
    from sparse_harness.reporting.reports import Report, report
    from sparse_harness.running.evaluate import evaluate
    from sparse_harness.sweeps.grid import sweep
    from sparse_harness.sweeps.summary import Sweep
    from sparse_harness.tracks.recovery.features import FeatureScore, score_features
    from sparse_harness.tracks.recovery.fit import fit_dynamics
    from sparse_harness.tracks.recovery.graph import draw_graph
    from sparse_harness.tracks.recovery.judge import Score
    from sparse_harness.tracks.recovery.score import score

__all__ = [
    "BudgetExhausted",
    "Dynamics",
    "FeatureScore",
    "InvalidModel",
    "MissingExtraWarning",
    "Model",
    "Problem",
    "Record",
    "Report",
    "Score",
    "Sweep",
    "Transitions",
    "Unsupported",
    "UsageError",
    "draw_graph",
    "evaluate",
    "fit_dynamics",
    "load_model",
    "load_records",
    "report",
    "score",
    "score_features",
    "sweep",
    "task_env",
]

# Loaded on first use, so that neither `--help` nor a learner's process waits for SciPy and matplotlib.
_HOMES = {
    "errors": ("BudgetExhausted", "InvalidModel", "MissingExtraWarning", "Unsupported", "UsageError"),
    "contract.model": ("Dynamics", "Model"),
    "contract.problem": ("Problem",),
    "records": ("Record", "load_records"),
    "reporting.reports": ("Report", "report"),
    "finished_runs": ("load_model", "task_env"),
    "sweeps.grid": ("sweep",),
    "sweeps.summary": ("Sweep",),
    "tracks.recovery.graph": ("draw_graph",),
    "running.evaluate": ("evaluate",),
    "tracks.recovery.fit": ("fit_dynamics",),
    "tracks.recovery.features": ("FeatureScore", "score_features"),
    "tracks.recovery.judge": ("Score",),
    "tracks.recovery.score": ("score",),
    "contract.transitions": ("Transitions",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
