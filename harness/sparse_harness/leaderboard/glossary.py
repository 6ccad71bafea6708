"""The glossary: the words of the benchmark and its boards, and the scores that the tracks declare.

The site has a page of it, and `make glossary` writes the manual's.
"""

import re
from typing import NamedTuple

from sparse_harness.tracks.metric import Metric
from sparse_harness.tracks.registry import TRACKS
from sparse_harness.tracks.track import Track, Trait

_OPENING = """<!-- Written by `make glossary`. Do not edit it by hand. -->
# Glossary

These are the words of the manual, the reports and the boards. [Scores](scores.md) and
[the transfer](transfer.md) and [value](value-track.md) tracks' pages say exactly how each score is measured.
"""
_BENCHMARK = {
    "world": "One random draw of a task: its hidden dynamics, and the encoder through which they are seen. "
    "All learners meet the same worlds.",
    "latent": "One number of a world's hidden state.",
    "observation": "What a learner sees of the hidden state: a vector or an image that mixes the latents.",
    "input": "The numbers through which an action drives a step, such as the one-hot code of the action.",
    "encoder": "The world's map from latents to observations. It is also called the mixing.",
    "decoder": "The learner's map from observations to features.",
    "feature": "One output of a decoder. Ideally it equals one latent, up to scale and origin.",
    "share": "The fraction of a feature's variance that comes from one latent, from 0 to 1. Features and "
    "latents are matched one to one, so that the sum of these shares is largest.",
    "weight": "One coefficient of the dynamics. A non-zero weight is an edge of the causal graph, from a "
    "latent or an input to a latent one step later.",
    "parent": "A latent or an input on which a latent's next value depends. A task's number of parents "
    "leaves out the latent itself and the inputs.",
    "learner": "A function that gets a problem, gathers steps from it, and returns a model.",
    "model": "What a learner returns: a decoder, and perhaps dynamics and a policy.",
    "harness": "The program that runs a learner, and scores its model against the truth.",
    "probe": "A held-out state on which a model is scored.",
    "task": "A kind of world or a recording, with a budget, limits and a tolerance. A released task never "
    "changes.",
    "budget": "The number of steps that a learner may take in one run.",
    "tolerance": "The largest squared error that a task allows for any latent, where the latent has "
    "variance 1.",
    "run": "One learner on one world of one task. Its result is a record.",
    "suite": "A set of tasks with a number of worlds each.",
    "track": "A kind of task with its own scores. The recovery track asks for the latents and their "
    "dynamics, the transfer track for a model that adapts to a change, and the value track for features that "
    "predict returns.",
    "ladder": "A series of tasks that grow harder in one way.",
    "rung": "A task's place on a ladder, from 1 up. A learner solves a rung when it solves more than half of "
    "its runs there. A rung is open while no ranked entry solves it.",
    "key": "The word from which all worlds are drawn. Boards use the key public, and tuning uses dev.",
    "revision": "The version of the rules that scored a run. Compare solved rates only within one revision.",
}
_BOARDS = {
    "entry": "One learner's published runs of one suite, with its authors and its pinned code.",
    "score": "The figure that a suite ranks by: each task's mean over its runs, averaged over the tasks.",
    "rank": "A learner's place. One ranks above another only where the 95% interval of their difference on "
    "the same worlds leaves out zero, so a range of places is a tie.",
    "95% CI": "The 95% confidence interval of the score on new worlds of the same tasks, or on new "
    "recordings. That of a rate has a width even where every run is solved. Any other score has none where "
    "all the worlds agree exactly.",
    "deviation": "The standard deviation of a score over worlds, which tables write after ±. "
    "For a mean over tasks, it is that of a mean that has one world of each task.",
    "CPU s/run": "The mean processor time of a run in seconds, on the submitter's own machine. Declined runs "
    "are left out.",
    "state": "An entry is self-reported until reruns with the public key and with a fresh key agree with it. "
    "Then it is verified.",
    "code": "Who wrote the entry's code. An outside package is that of the method's own authors. A "
    "reimplementation follows a paper, and may do worse than the original would. Our own methods were "
    "devised in this project, and have had the most tuning.",
    "assumes": "What the submitter says that the method takes for granted of a task.",
    "limits": "The time and the memory that a run may take. An entry that needed more than its tasks allow "
    "is unranked.",
    "reference": "A learner that reads the truth, and so has no rank. The oracle returns the true model, and "
    "supervised is trained on the true latents.",
    "control": "A learner that makes no attempt to unmix. It marks the bottom of the scale, and has no rank.",
    "n/a": "The learner declined the task. In a mean over tasks, that counts as failing it.",
    "some": "The answer is yes for some of the entry's scored runs, and no for the others.",
}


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
    found = {"The benchmark": [Term(*pair) for pair in _BENCHMARK.items()]}
    defined: set[str] = set()  # A score that tracks share stands under the first.
    for track in TRACKS.values():
        new = [metric for name, metric in track.metrics.items() if name not in defined]
        found[f"Scores of the {track.name} track"] = [_score(track, each) for each in new]
        defined.update(track.metrics)
    traits = [_trait(trait) for track in TRACKS.values() for trait in track.traits]
    return found | {"The boards": [*(Term(*pair) for pair in _BOARDS.items()), *traits]}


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
