"""`fit_log`, which does the work of `sparse-envs fit`, and the model that it returns."""

from collections.abc import Callable, Iterable
from functools import cached_property
from importlib.metadata import entry_points
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, IntArray
from sparse_harness.contract.model import Model, checked_model
from sparse_harness.contract.problem import Problem
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import InvalidModel, Unsupported, UsageError
from sparse_harness.files import user_path
from sparse_harness.logs import orders, output
from sparse_harness.logs.analysis import Analysis, analyse, free_run
from sparse_harness.logs.simulation import FreeRun, Runs, System
from sparse_harness.logs.steps import TableSteps, name_list, table_steps
from sparse_harness.logs.summary import held_out_errors, summary
from sparse_harness.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_LEARNER = "basis-search"
MAX_COLUMNS = 100
MAX_SAVED_STATES = 2000


class LogModel:
    """The model `x' = A x + B u + b`, `y = C x + d` of a log, in its own units. `print` shows its equations.

    `fit_log` returns one. Its first states are the printed features. The rest hold the past values of each
    delayed input in turn, the newest first. Its matrices raise `UsageError` if the learner's are not linear.

    Attributes:
        observation_names, input_names: the columns behind `y` and `u`.
        period: the time that one step takes, or None if the log has no times.
        time_unit: `"s"` where those are dates or clocks, and otherwise the title of their column, or None.
        one_step_error, free_run_error: `(n_obs,)` root mean squared errors on the held-out steps.
    """

    def __init__(self, analysis: Analysis, steps: TableSteps, learner: str, delay: int) -> None:
        self.observation_names = analysis.given.observation_names or ()
        self.input_names = analysis.given.input_names or ()
        self.period = steps.period
        self.time_unit = steps.time_unit
        self.one_step_error, _, self.free_run_error, _ = held_out_errors(analysis)
        self._analysis = analysis
        self._steps = steps
        self._learner = learner
        self._delay = delay

    @property
    def state_matrix(self) -> Array:
        """`A`, of shape `(n_states, n_states)`."""
        return self._system.weights[:, : self._system.n_states]

    @property
    def action_matrix(self) -> Array:
        """`B`, of shape `(n_states, n_inputs)`."""
        return self._system.weights[:, self._system.n_states : -1]

    @property
    def bias(self) -> Array:
        """`b`, of shape `(n_states,)`."""
        return self._system.weights[:, -1]

    @property
    def readout(self) -> Array:
        """`C`, of shape `(n_obs, n_states)`."""
        return self._system.readout[:, :-1]

    @property
    def readout_bias(self) -> Array:
        """`d`, of shape `(n_obs,)`."""
        return self._system.readout[:, -1]

    def figure(self) -> "Figure":
        """Draw the held-out observations, as measured and as simulated in free run."""
        return output.free_run_figure(self._analysis)

    def graph(self) -> "Figure":
        """Draw the equations, with an edge for each term."""
        return output.graph_figure(self._analysis)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the matrices, the names and the period as JSON, at full precision, to `path`.

        Raises:
            UsageError: if the model is not linear, or `path` holds anything but an earlier such file.
        """
        out = user_path(path)
        output.check_outputs([], {"model": out})
        names = ["observation_names", "input_names", "period", "time_unit"]
        names += ["state_matrix", "action_matrix", "bias", "readout", "readout_bias"]
        output.save_model({name: getattr(self, name) for name in names}, out)

    def save_features(self, path: str | PathLike[str]) -> None:
        """Write a CSV file to `path`, with the features of each row at which a step starts or ends.

        Raises:
            UsageError: if `path` holds anything but an earlier such file.
        """
        out = user_path(path)
        output.check_outputs([], {"features": out})
        analysis, whole = self._analysis, Transitions(**self._steps.arguments)
        data = orders.delayed(whole, analysis.delays)
        places = self._steps.places[orders.delay_spans(whole, analysis.delays)[:, -1]]
        firsts = np.flatnonzero(~data.continues())
        if analysis.basis is None:
            starts = self._first_states(data, firsts)
            later = free_run(analysis.equations.model, starts, data)
        else:
            starts, later = map(analysis.basis.decode, (data.observations[firsts], data.next_observations))
        rows = np.insert(places[:, [0, 2]], firsts, places[firsts, :2], axis=0)
        output.save_features(np.insert(later, firsts, starts, axis=0), rows, out)

    def __repr__(self) -> str:
        period = "" if self.period is None else f"{self.period:g}"
        if period and self.time_unit:
            period += " s" if self.time_unit == "s" else f" in {printable(self.time_unit)!r:.60}"
        return summary(self._analysis, self._learner, period)

    def _own_system(self) -> System:
        if (dynamics := self._analysis.equations.model.dynamics) is None:
            raise UsageError(f"The transition of {self._learner} is not linear, so it has no matrices.")
        return System(np.column_stack(dynamics), self._analysis.readout)

    def _first_states(self, data: Transitions, firsts: IntArray) -> Array:
        """Return the hidden state at the start of each run, from its first rows."""
        ends = np.minimum(firsts + orders.MAX_WARM_UP, np.append(firsts[1:], len(data)))
        runs = Runs.of([data[first:end] for first, end in zip(firsts, ends, strict=True)])
        return FreeRun(self._own_system(), runs).states[:, 0]

    @cached_property
    def _system(self) -> System:
        """The printed equations, and a chain of further states for each delayed input."""
        (weights, readout), every = self._own_system(), self._steps.every
        delays = self._analysis.delays + self._delay // every
        if self._delay % every or delays.sum() > MAX_SAVED_STATES:
            raise UsageError(
                f"A delay of {self._delay} rows cannot be part of the state. Use a multiple of the {every} "
                f"row(s) that a step spans, and at most {MAX_SAVED_STATES:,} steps for all inputs together."
            )
        n, size = len(weights), len(weights) + int(delays.sum())
        whole = np.zeros((size, size + len(delays) + 1))
        whole[:n, :n], whole[:n, -1] = weights[:, :n], weights[:, -1]
        for number, (delay, end) in enumerate(zip(delays, n + delays.cumsum(), strict=True)):
            chain = [size + number, *range(end - delay, end)]
            whole[chain[1:], chain[:-1]] = 1
            whole[:n, chain[-1]] = weights[:, n + number]
        return System(whole, np.insert(readout, [n] * (size - n), 0, axis=1))


def fit_log(
    log: Any,
    observations: str | Iterable[str],
    inputs: str | Iterable[str] = (),
    *,
    episode: str | None = None,
    time: str | None = None,
    every: int = 1,
    delay: int | None = None,
    decimal: str | None = None,
    learner: Callable[[Problem], Model] | None = None,
    n_latents: int | None = None,
    seed: int = 0,
) -> LogModel:
    """Do what `sparse-envs fit` does: fit sparse linear equations to a log, and test them on its last 30%.

    Args:
        log: a data frame, a file's path, or a list of those.
        observations, inputs, episode, time, every, decimal: as for `Transitions.from_table`.
        delay: the rows that the inputs take to act. By default it is found for each.
        learner: a function from a `Problem` to a `Model`, which finds the basis. By default `basis-search`
            does, unless the observations themselves are as sparse.
        n_latents: the number of features. By default it is chosen.
        seed: the learner's.

    Raises:
        UsageError: for a log that cannot be read or fitted. The learner's own errors pass through.
    """
    seen, driving = name_list(observations), name_list(inputs)
    if (n_columns := len(seen) + len(driving)) > MAX_COLUMNS:
        raise UsageError(f"{n_columns} columns are named, and fit takes at most {MAX_COLUMNS}.")
    if n_latents is not None and check_count("n_latents", n_latents, 1) > max(len(seen), orders.MAX_STATES):
        raise UsageError(f"--n-latents is {n_latents}, but at most {orders.MAX_STATES} states can be hidden.")
    learn = learner or entry_points(group="sparse_envs.learners")[DEFAULT_LEARNER].load()
    name = getattr(learner, "__name__", "the learner") if learner else DEFAULT_LEARNER
    steps = table_steps(
        log, seen, driving, episode=episode, time=time, every=every, delay=delay or 0, decimal=decimal
    )
    try:
        analysis = analyse(
            Transitions(**steps.arguments),
            lambda problem: checked_model(learn(problem)),
            n_latents=n_latents,
            seed=seed,
            finds_delays=delay is None,
            prefers_columns=learner is None,
        )
    except Unsupported as error:
        raise UsageError(f"{name} declines this log: {error} Choose another --learner.") from None
    except InvalidModel as error:
        raise UsageError(f"The model of {name} cannot be used. {error}") from None
    return LogModel(analysis, steps, name, delay or 0)
