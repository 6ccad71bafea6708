from .contract.model import Dynamics, Model
from .contract.problem import Problem
from .contract.transitions import Transitions
from .errors import BudgetExhausted, InvalidModel, MissingExtraWarning, Unsupported, UsageError
from .logs.fitting import LogModel, fit_log
from .records.finished_runs import load_model, task_env
from .records.record import Record
from .records.results_file import load_records
from .reporting.reports import Report, report
from .running.evaluate import evaluate
from .sweeps.grid import sweep
from .sweeps.summary import Sweep
from .tracks.recovery.fitting.regression import fit_dynamics
from .tracks.recovery.fitting.subspace import subspace_states
from .tracks.recovery.pictures.graph import draw_graph
from .tracks.recovery.scoring.features import FeatureScore, score_features
from .tracks.recovery.scoring.judge import Score
from .tracks.recovery.trials.simulated import score

__all__ = [
    "BudgetExhausted",
    "Dynamics",
    "FeatureScore",
    "InvalidModel",
    "LogModel",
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
    "fit_log",
    "load_model",
    "load_records",
    "report",
    "score",
    "score_features",
    "subspace_states",
    "sweep",
    "task_env",
]
