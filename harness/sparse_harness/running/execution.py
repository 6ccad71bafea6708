"""Does the runs that some plans still lack, and keeps each in its plan's results file."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sparse_envs.arguments import check_choice, check_count
from sparse_harness.errors import MissingExtraWarning, UsageError
from sparse_harness.records.record import Record, RunId, change_in
from sparse_harness.records.results_file import run_file
from sparse_harness.running.cluster import run_on_cluster
from sparse_harness.running.job import Job, Result
from sparse_harness.running.plan import Plan
from sparse_harness.running.resuming import Store
from sparse_harness.running.workers import run_locally

MAX_JOBS = 1024


@dataclass(frozen=True, kw_only=True)
class Execution:
    """Where runs are done, and who hears of them.

    Attributes:
        jobs, rerun, cluster: as in `evaluate`.
        on_start: gets the number of the runs that are already finished, and the number in all.
        on_record: gets each new record, once it is on disk.

    Raises:
        UsageError: for a bad `jobs` or `rerun`.
    """

    jobs: int = 1
    rerun: str | None = None
    cluster: str | None = None
    on_start: Callable[[int, int], None] = lambda n_finished, n_planned: None
    on_record: Callable[[Record], None] = lambda record: None

    def __post_init__(self) -> None:
        try:
            check_count("jobs", self.jobs, 1, MAX_JOBS)
            check_choice("rerun", self.rerun, (None, "failed", "all"))
        except ValueError as error:
            raise UsageError(str(error)) from None

    def finish(
        self, plans: Sequence[Plan], stores: Sequence[Store | None], others: Iterable[Record] = ()
    ) -> None:
        """Do each plan's runs that its store does not hold yet. A plan without a store writes nothing.

        Args:
            others: earlier runs in other files, which a learner's new runs must agree with as well.

        Raises:
            UsageError: for a fault that later runs would meet too, or a file that cannot be written.
        """
        pending: list[tuple[int, RunId]] = []
        used: dict[str, dict[str, str]] = defaultdict(dict)
        for record in others:
            used[record.learner] |= record.used
        for number, (plan, store) in enumerate(zip(plans, stores, strict=True)):
            pending += [(number, run) for run in plan.runs() if store is None or run not in store.finished]
            if store is not None:
                used[plan.name] |= store.used
                _warn_of_absent_models(plan, store)
        n_planned = sum(1 for plan in plans for _ in plan.runs())
        self.on_start(n_planned - len(pending), n_planned)

        def keep(job: Job, result: Result) -> None:
            plan = plans[job.plan_number]
            self.on_record(_keep(plan, stores[job.plan_number], job, result, used[plan.name]))

        self.dispatch((plans[number].job(run, number) for number, run in pending), len(pending), keep)

    def dispatch(self, jobs: Iterator[Job], n_jobs: int, keep: Callable[[Job, Result], None]) -> None:
        """Do `n_jobs` jobs, here or on the cluster, and hand each result to `keep`."""
        if n_jobs and self.cluster is not None:
            run_on_cluster(jobs, keep, self.cluster)
        elif n_jobs:
            run_locally(jobs, keep, min(self.jobs, n_jobs))


def _keep(plan: Plan, store: Store | None, job: Job, result: Result, used: dict[str, str]) -> Record:
    """Make a run's record and store it. `used` is the account of the learner's runs so far."""
    record = plan.record(job, result)
    if change := change_in(used, record.used):
        raise UsageError(
            f"This run used another version of {change} than the earlier runs, which are kept. Undo the "
            "change, use another --out, or add --rerun all to start again."
        )
    used.update(record.used)
    if store is not None:
        store.append(record, result, plan.found_files(job, result))
    if result.unsaved:
        warnings.warn(f"A model of {plan.name} is scored, but not saved. {result.unsaved}", stacklevel=1)
    if record.lacked:
        advice = "Such runs are not ranked, and repeating the command does them again."
        warnings.warn(f"{record.lacked} {advice}", MissingExtraWarning, stacklevel=1)
    return record


def _warn_of_absent_models(plan: Plan, store: Store) -> None:
    scored = (run for run in plan.runs() if run in store.scored) if plan.save_models else ()
    if n_absent := sum(not run_file(store.path, run, ".pkl").exists() for run in scored):
        warnings.warn(
            f"{n_absent} finished run(s) in {store.path} have no saved model. --rerun all does them again.",
            stacklevel=1,
        )
