"""The declaration of a score, from which records, tables and reruns all derive."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, get_origin

from pydantic import Field

Count = Annotated[int, Field(ge=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1 + 1e-9)]


class Tolerance(NamedTuple):
    """A rerun's value agrees with the published one within `absolute + relative * abs(value)`."""

    absolute: float = 0.0
    relative: float = 0.0


EQUAL = Tolerance()


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One score of a run.

    Attributes:
        name: its field in a record.
        meaning: what it measures, in a sentence.
        type: the type of its value, as pydantic checks it. The mean of a `bool` is a rate.
        better: which way is better, or None for a score that only describes a run.
        failed: the value of a run that failed, which then counts in means. None leaves such runs out.
        heading: its heading in tables, where that is not its name.
        format: how `format` writes its mean. A rate is always a percentage.
        close: the tolerance of a rerun that rounds alike, or None if it is not compared.
        revised: the revision that last changed how it is measured, if any did.
        shades: five values from worst to best. A cell of a heatmap is one shade darker for each that its
            score beats.
        flattered: says, from the fields of a run's record, why this score flatters it, or gives None. A
            learner with such a run may show the score, and must not be ranked by it.
    """

    name: str
    meaning: str
    type: Any
    better: Literal["higher", "lower"] | None = None
    failed: Any = None
    heading: str | None = None
    format: str = ".3g"
    close: Tolerance | None = EQUAL
    revised: int = 1
    shades: tuple[float, ...] = (0, 0.25, 0.5, 0.75, 1 - 1e-10)
    flattered: Callable[[Mapping[str, Any]], str | None] = lambda fields: None

    @property
    def label(self) -> str:
        """Its heading in tables."""
        return self.heading or self.name

    @property
    def title(self) -> str:
        """What its mean is called at the start of a title, such as "Solved rate" or "Mean mcc"."""
        if "_" in self.label or len(self.label) <= 3:  # A capital would spoil a name that is not a word.
            return f"Mean {self.label}"
        return self.label[0].upper() + self.label[1:] + (" rate" if self.is_rate else "")

    @property
    def has_mean(self) -> bool:
        """Whether its values can be averaged, which a text or a curve cannot."""
        return self.type is not str and get_origin(self.type) is not list

    @property
    def is_rate(self) -> bool:
        """Whether each run has it or not, so that its mean is a rate."""
        return self.type is bool

    @property
    def is_share(self) -> bool:
        """Whether its values lie between 0 and 1, as those of a rate do."""
        return self.is_rate or self.type is Share

    @property
    def is_non_negative(self) -> bool:
        """Whether its values are never below 0."""
        return self.is_share or self.type is NonNegative or self.type is Count

    @property
    def sign(self) -> int:
        """-1 where lower is better, and otherwise 1."""
        return -1 if self.better == "lower" else 1

    def alike_in(self, revision: int, other: int) -> bool:
        """Whether records of these two revisions of the scores hold the same measure under its name."""
        return revision == other or min(revision, other) >= self.revised

    def text(self, mean: float) -> str:
        """Write a mean. A rate shows as 0% only for none, and as 100% only for all."""
        if not self.is_rate:
            return format(mean, self.format if abs(mean) < 1000 else ".3g")
        percent = round(100 * mean)
        return f"{percent if mean in (0, 1) else min(max(percent, 1), 99)}%"

    def shade(self, mean: float) -> int:
        """Return a mean's shade in a heatmap, from 0 for the worst to 5 for the best."""
        return sum(self.sign * round(mean, 10) > self.sign * step for step in self.shades)


def by_name(*metrics: Metric) -> dict[str, Metric]:
    """Return the metrics under their names, in order."""
    return {metric.name: metric for metric in metrics}
