"""What the rest of the harness may know about a track."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import Formatter
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import gymnasium as gym
from pydantic import BaseModel, ConfigDict

from sparse_envs.arrays import Array
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.trial import Trial

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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


@dataclass(frozen=True)
class Reason:
    """One kind of reason why a run falls short. Its templates are for `str.format`, and name its figures.

    Attributes:
        code: stands for it in records.
        text: the template of a record's `reason`. Older records are recognised by it, so it never changes.
        summary: starts its sentence in reports, such as "Too dense". Without one, they show the text.
        detail: the template of the rest of that sentence.
    """

    code: str
    text: str
    summary: str = ""
    detail: str = ""

    @cached_property
    def figure_names(self) -> list[str]:
        """The names of its figures, in the order of its text."""
        return [name for _, name, _, _ in Formatter().parse(self.text) if name]

    def fields(self, **figures: float) -> dict[str, Any]:
        """Return the three fields of a record that gives this reason."""
        return {"reason": self.text.format(**figures), "reason_code": self.code, "reason_figures": figures}


class Panel(NamedTuple):
    """One picture of a world: its title, how to read it, and the function that draws it."""

    title: str
    caption: str
    draw: Callable[["Axes"], object]


class Curve(NamedTuple):
    """A metric that holds a share after each of some numbers of steps, and the labels of its two axes."""

    metric: str
    steps: tuple[int, ...]
    steps_label: str
    share_label: str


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
        lenient: a metric that leaderboards add, for methods that claim less than the one that ranks asks for.
        curve: what pictures of several learners draw, unless their tasks form ladders.
        open_trial: builds the world of a run.
        check_task: raises `UsageError` for a task that it cannot run, before any run starts.
        make_env: builds the environment of a run, or raises `UsageError` if it has none.
        contradiction: says what is impossible about a record's fields, if anything. It also gets the task,
            where that is known.
        reasons: why its runs fall short. Any other `reason` is shown as it is.
        inapplicable: names, from a run's fields, the scores that no learner could earn on its task.
        is_recording: says from those fields whether all the worlds of the run's task have the same steps.
        recordings_rank_by: the metric that ranks a suite of recordings, unless the suite names one.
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
    lenient: Metric | None = None
    curve: Curve | None = None
    open_trial: Callable[[Task, Seeds], Trial]
    check_task: Callable[[Task, Seeds], object] = lambda task, seeds: None
    make_env: Callable[[Task, Seeds], gym.Env[Any, Any]] | None = None
    contradiction: Callable[[Fields, Task | None], str | None] = lambda fields, task: None
    reasons: Sequence[Reason] = ()
    inapplicable: Callable[[Fields], Collection[str]] = lambda fields: ()
    is_recording: Callable[[Fields], bool] = lambda fields: False
    recordings_rank_by: str | None = None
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
        if (reason := self.reason_of(scores)) and reason.summary:
            return f"{words} ({reason.summary.lower()}): {reason.detail.format(**scores['reason_figures'])}"
        return f"{words}: {scores['reason']}" if scores.get("reason") else words

    def reason_of(self, fields: Fields) -> Reason | None:
        """Return the kind of reason that a run gives, or None if it gives none that this track declares."""
        return next((reason for reason in self.reasons if reason.code == fields.get("reason_code")), None)

    def figures(self, scores: Fields) -> list[str]:
        """Return the name and the value of each number among a run's scores, such as "nnz 12"."""
        values = {name: scores.get(name) for name in self.metrics}
        return [
            f"{name} {value:{'.4g' if isinstance(value, float) else ''}}"
            for name, value in values.items()
            if type(value) in (int, float)
        ]
