"""Turns a sweep into a plan for each learner and point, checks them all, and does their runs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from sparse_harness.errors import UsageError
from sparse_harness.files import user_path
from sparse_harness.records.record import Record, RunId
from sparse_harness.records.results_file import slug
from sparse_harness.reporting.statistics.results import led_by
from sparse_harness.running.execution import Execution
from sparse_harness.running.job import Result
from sparse_harness.running.plan import Plan, make_plan
from sparse_harness.running.provenance import public_settings
from sparse_harness.running.resuming import Store, open_stores
from sparse_harness.sweeps.points import (
    Point,
    check_together,
    folder_records,
    grid_points,
    point_file,
    setting_part,
    task_part,
    tasks_at,
)
from sparse_harness.sweeps.summary import Sweep
from sparse_harness.tasks.task import DEV_KEY, MAX_RUNS, Task
from sparse_harness.text import digest
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.trial import REFERENCES

LearnerLike = str | Callable[..., Any]


def sweep(
    learner: LearnerLike | Sequence[LearnerLike],
    vary: Mapping[str, Iterable[Any]],
    *,
    out: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    metric: str | None = None,
    key: str = DEV_KEY,
    jobs: int = 1,
    rerun: Literal["failed", "all"] | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Sweep:
    """Do what `sparse-envs sweep` does, and return the scores at every point.

    Args:
        learner: as in `evaluate`, or a list of those.
        vary: the values of each axis: a learner's setting, `"budget"`, or `"env.ARGUMENT"`.
        out: the folder of the results files. It is resumed, and the sweeps that it holds join the result.
            Without one, nothing is written.
        plot: where to save the curves, as .png, .pdf, .svg or .jpg.
        metric: the score that picks the best setting; by default the suite's.
        key, jobs, rerun, cluster, options: the other arguments of `evaluate`.

    Raises:
        UsageError: before any run, for a bad name, value or argument, or a grid past the limit.
    """
    new: list[Record] = []
    execution = Execution(jobs=jobs, rerun=rerun, cluster=cluster, on_record=new.append)
    learners = list(learner) if isinstance(learner, list | tuple) else [learner]
    grid = plan_grid(learners, vary, metric, plot, key=key, **options)
    folder = None if out is None else user_path(out)
    grid.run(folder, execution)
    result = Sweep(new if folder is None else folder_records(folder), metric=metric, axes=list(vary))
    result._save_figure(plot)
    return result


@dataclass(frozen=True)
class Grid:
    """Each learner's plan without any axis, and the points with the tasks that they give."""

    learners: list[Plan]
    points: list[Point]
    tasks: list[dict[str, Task]]

    def plans(self, base: Plan) -> list[Plan]:
        """Return one of `learners` at each point. Shards take turns through the runs of all the points."""
        index, n_shards = base.shard
        n_runs = len(base.tasks) * base.n_worlds * base.n_repeats
        return [
            replace(
                base,
                point=dict(point),
                settings=base.settings | setting_part(point),
                tasks=tasks,
                shard=((index - number * n_runs) % n_shards, n_shards),
            )
            for number, (point, tasks) in enumerate(zip(self.points, self.tasks, strict=True))
        ]

    def files(self, base: Plan, folder: Path) -> dict[Path, Plan]:
        """Return the same plans, by their results files."""
        return {
            point_file(folder, base.name, public_settings(plan.point), base.shard_suffix): plan
            for plan in self.plans(base)
        }

    def run(self, folder: Path | None, execution: Execution) -> None:
        """Check the learners' settings and the folder, and only then do the runs that it lacks."""
        plans = [plan for base in self.learners for plan in self.plans(base)]
        if folder is None:
            if plans[0].save_models:
                raise UsageError(
                    "Models are saved beside the results files. Give save_models an out as well."
                )
            _check_settings(plans, execution)
            execution.finish(plans, [None] * len(plans))
            return
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder. A sweep writes a results file for each point.")
        files = {path: plan for base in self.learners for path, plan in self.files(base, folder).items()}
        others = folder_records(folder, but=files)
        check_together([*others, *map(_sample_record, plans)])
        _check_settings([plan for path, plan in files.items() if not path.exists()], execution)
        with ExitStack() as stack:
            stores: list[Store] = []
            for base in self.learners:  # A lock for each, so that other learners can share the folder.
                lock = folder / f"{slug(base.name)}{base.shard_suffix}"
                own = self.files(base, folder)
                opened = open_stores(own, execution.rerun, lock, runs_here=execution.cluster is None)
                stores += stack.enter_context(opened)
            execution.finish(plans, stores, others)


def plan_grid(
    learners: Sequence[Any], vary: Mapping[str, Iterable[Any]], metric: str | None, plot: Any, **options: Any
) -> Grid:
    """Plan a sweep from the arguments of `sweep`, and check all that needs no learner's code.

    Raises:
        UsageError: for a bad argument or axis, or a task that cannot be built at some point.
    """
    points = grid_points(vary)
    bases = [make_plan(learner, **options) for learner in learners]
    if not bases or len({base.name for base in bases}) < len(bases):
        raise UsageError("Give each learner once, and a --name only to one. Sweeps can share an --out.")
    first = bases[0]
    for axis in setting_part(points[0]):
        if axis in first.settings:
            raise UsageError(f"{axis} is both set and varied. Keep one.")
        if reference := next((base for base in bases if base.learner.entry_point in REFERENCES), None):
            raise UsageError(f"{reference.name} has no setting {axis!r}. Vary budget or env.ARGUMENT.")
    n_runs = len(bases) * len(points) * len(first.tasks) * first.n_worlds * first.n_repeats
    if n_runs > MAX_RUNS:
        raise UsageError(f"The sweep has {n_runs:,} runs, and the limit is {MAX_RUNS:,}. Use fewer worlds.")
    if metric is not None:
        led_by(metric, {task.track: TRACKS[task.track] for task in first.tasks.values()})
    if plot is not None:
        from sparse_harness.sweeps.curves import check_plot  # matplotlib is slow to load.

        check_plot(user_path(plot), len(bases) * len({digest([*point.values()][1:]) for point in points}))
    parts = {digest(task_part(point)): task_part(point) for point in points}
    tasks = {
        name: tasks_at(first.tasks, part, first.key) if part else first.tasks for name, part in parts.items()
    }
    return Grid(bases, points, [tasks[digest(task_part(point))] for point in points])


def _first_run(plan: Plan) -> RunId:
    return RunId(next(iter(plan.tasks)), 0, 0)


def _sample_record(plan: Plan) -> Record:
    """Return a record with the identity that the plan's own will have."""
    return plan.record(plan.job(_first_run(plan)), Result(status="unsupported"))


def _check_settings(plans: list[Plan], execution: Execution) -> None:
    """Have each learner loaded where its runs will be, and its settings checked there."""
    jobs = []
    for name in dict.fromkeys(plan.name for plan in plans if plan.settings):
        own = [plan for plan in plans if plan.name == name]
        checks = tuple({digest(plan.settings): plan.settings for plan in own}.values())
        job = own[0].job(_first_run(own[0]))
        jobs.append(replace(job, checks=checks, learner=replace(job.learner, preload=())))
    try:
        execution.dispatch(iter(jobs), len(jobs), lambda job, result: None)
    except UsageError as error:
        raise UsageError(f"{error} An axis is a setting, budget, or env.ARGUMENT.") from None
