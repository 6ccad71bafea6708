"""The glossary, from the tracks' declarations. The site has a page of it.

`make glossary` writes the manual's.
"""

import re
from typing import NamedTuple

from sparse_harness.leaderboard import terms
from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.track import Track, Trait

_OPENING = """<!-- Written by `make glossary`. Do not edit it by hand. -->
# Glossary

These are the words of the manual, the reports and the boards. [Scores](scores.md) and
[the value track](value-track.md) say exactly how each score is measured.
"""


class Term(NamedTuple):
    """A word, as tables write it, and its meaning in full sentences."""

    name: str
    meaning: str

    @property
    def anchor(self) -> str:
        """The name of its place in a page, which is the one that GitHub gives to a heading.

        >>> Term("95% CI", "").anchor
        '95-ci'
        """
        return re.sub(r"[^\w -]", "", self.name.lower()).replace(" ", "-")


def sections() -> dict[str, list[Term]]:
    """Return the terms under their headings."""
    found = {"The benchmark": [Term(*pair) for pair in terms.BENCHMARK.items()]}
    for track in TRACKS.values():
        found[f"Scores of the {track.name} track"] = [_score(track, each) for each in track.metrics.values()]
    traits = [_trait(trait) for track in TRACKS.values() for trait in track.traits]
    return found | {"The boards": [*(Term(*pair) for pair in terms.BOARDS.items()), *traits]}


def terms_by_name() -> dict[str, Term]:
    """Return each term under the heading that it has in tables."""
    return {term.name: term for section in sections().values() for term in section}


def glossary_markdown() -> str:
    """Return the manual's page."""
    parts = [_OPENING]
    for title, section in sections().items():
        parts += [f"## {title}\n", *(f"### {term.name}\n\n{term.meaning}\n" for term in section)]
    return "\n".join(parts)


def _score(track: Track, metric: Metric) -> Term:
    sentences = [metric.meaning]
    if metric.better and metric.is_rate:
        sentences.append(f"Tables give the number or the percentage of runs that are {metric.label}.")
    elif metric.better:
        sentences.append(f"{metric.better.capitalize()} is better.")
    if metric.failed is not None:
        value = f"not {metric.label}" if metric.is_rate else f"{metric.failed:g}"
        sentences.append(f"A failed run counts as {value}.")
    if metric is track.ranked_by:
        sentences.append("It ranks the learners, unless a suite names another score.")
    if metric.label != metric.name:
        sentences.append(f"Records call it {metric.name}.")
    return Term(metric.label, " ".join(sentences))


def _trait(trait: Trait) -> Term:
    return Term(trait.name, f"An entry has yes if {trait.meaning}. It has some if only some runs did.")


if __name__ == "__main__":
    print(glossary_markdown(), end="")
