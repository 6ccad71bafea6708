"""What the rest of the harness may know about a track."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import gymnasium as gym
from pydantic import BaseModel, ConfigDict

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.portrait import Panel
from sparse_harness.tracks.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The fields of a run's record, by name.
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class Trait:
    """A column of a leaderboard that says yes or no about how a learner works.

    Attributes:
        of_run: gives the answer for one scored run, or None where the question does not arise.
        otherwise: where the scores depend on it, the start of a note in reports, which ends with the names of
            the learners that lack it.
    """

    name: str
    meaning: str
    of_run: Callable[[Fields], bool | None]
    otherwise: str | None = None


class Wording(NamedTuple):
    """Plain words for one kind of `reason`.

    Attributes:
        pattern: a regular expression for the whole reason, whose groups are numbers.
        summary: starts a sentence, such as "Too dense".
        detail: ends it, with `{}` for each group.
    """

    pattern: str
    summary: str
    detail: str


class Options(BaseModel):
    """The keys that a track adds to its tasks in a suite file. A subclass declares them, with defaults."""

    model_config = ConfigDict(extra="ignore", frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def of(cls, task: Task) -> Self:
        """Return a task's values of them."""
        return cls.model_validate(task.options)


@dataclass(frozen=True, eq=False, kw_only=True)
class Track:
    """A kind of task, with its own scores.

    Attributes:
        metrics: its scores by name, in the order of a record. A metric named `reason` holds why a run fell
            short, and a failed run gives its error there.
        revision: rises whenever the same model on the same world could get another value of a score that
            records already have. A new metric leaves it as it is.
        options: what its tasks may set besides the keys of every task.
        ranked_by: the metric that ranks learners. A track's own needs a `better` and a `failed` value.
        beside: the metrics that tables show beside it.
        exported: the metrics that CSV and JSON files give for each task.
        occasional: the metrics that only some runs have. Reports show them side by side, where any run does.
        open_trial: builds the world of a run.
        check_task: raises `UsageError` for a task that it cannot run, before any run starts.
        make_env: builds the environment of a run, or raises `UsageError` if it has none.
        contradiction: says what is impossible about a record's fields, if anything. It also gets the task,
            where that is known.
        wordings: how reports put its reasons. Any other reason is shown as it is.
        inapplicable: names, from a run's fields, the scores that no learner could earn on its task.
        draw: draws a scored run from its title, its fields and its arrays. It raises `KeyError` if an array
            is missing. Without it, a run's picture shows the scores and the training curves.
        explain_task: says in plain paragraphs what a task tests, for its page on the site.
        draw_world: gives that page's pictures of one world.
        traits: the columns that its leaderboards add.
        suite_files: suites that get a leaderboard, beside the shipped ones.
    """

    name: str
    metrics: dict[str, Metric]
    revision: int = 1
    options: type[Options] = Options
    ranked_by: Metric
    beside: Sequence[Metric] = ()
    exported: Sequence[Metric] = ()
    occasional: Sequence[Metric] = ()
    open_trial: Callable[[Task, Seeds], Trial]
    check_task: Callable[[Task, Seeds], object] = lambda task, seeds: None
    make_env: Callable[[Task, Seeds], gym.Env[Any, Any]] | None = None
    contradiction: Callable[[Fields, Task | None], str | None] = lambda fields, task: None
    wordings: Sequence[Wording] = ()
    inapplicable: Callable[[Fields], Collection[str]] = lambda fields: ()
    draw: "Callable[[str, Fields, Mapping[str, Array]], Figure] | None" = None
    explain_task: Callable[[Task], list[str]] = lambda task: []
    draw_world: Callable[[Task, Seeds], list[Panel]] = lambda task, seeds: []
    traits: Sequence[Trait] = ()
    suite_files: Sequence[Path] = ()

    @cached_property
    def failed_scores(self) -> dict[str, Any]:
        """The scores of a run that failed, which stays in every mean."""
        return {name: metric.failed for name, metric in self.metrics.items() if metric.failed is not None}

    @property
    def headline(self) -> list[Metric]:
        """The metric that ranks, and then those beside it that a failed run has too. Rankings show these."""
        return [self.ranked_by, *(metric for metric in self.beside if metric.failed is not None)]

    @property
    def rate(self) -> Metric | None:
        """The first headline metric that a run has or has not, such as `solved`. It decides a rung."""
        return next((metric for metric in self.headline if metric.is_rate and metric.better), None)

    def led_by(self, metric: Metric) -> "Track":
        """Return this track with one of its metrics in first place, and the present first beside it."""
        if metric is self.ranked_by:
            return self
        beside, exported = (
            [each for each in (self.ranked_by, *others) if each is not metric]
            for others in (self.beside, self.exported)
        )
        return replace(self, ranked_by=metric, beside=beside, exported=exported)

    def verdict(self, scores: Fields) -> str:
        """Say in a few words how a scored run did, such as "solved" or "MAPVE 0.125"."""
        metric = self.ranked_by
        value = scores[metric.name]
        if not metric.is_rate:
            return f"{metric.label} {metric.text(value)}"
        words = metric.label if value else f"not {metric.label}"
        if not (reason := scores.get("reason")):
            return words
        if found := self.wording_of(reason):
            wording, figures = found
            return f"{words} ({wording.summary.lower()}): {wording.detail.format(*figures)}"
        return f"{words}: {reason}"

    def wording_of(self, reason: str) -> tuple[Wording, tuple[str, ...]] | None:
        """Return the plain words for a reason, with the figures that go in them, or None if it has none."""
        for wording in self.wordings:
            if match := re.fullmatch(wording.pattern, reason):
                return wording, match.groups()
        return None

    def figures(self, scores: Fields) -> list[str]:
        """Return the name and the value of each number among a run's scores, such as "nnz 12"."""
        values = {name: scores.get(name) for name in self.metrics}
        return [
            f"{name} {value:{'.4g' if isinstance(value, float) else ''}}"
            for name, value in values.items()
            if type(value) in (int, float)
        ]
