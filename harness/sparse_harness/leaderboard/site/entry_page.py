"""What the page of an entry shows."""

from typing import Any

from sparse_harness.leaderboard.boards import SuiteBoard
from sparse_harness.leaderboard.commands import shell_script
from sparse_harness.leaderboard.defaults import pinned_signature
from sparse_harness.leaderboard.entries import Card
from sparse_harness.leaderboard.site import places
from sparse_harness.leaderboard.site.grids import plain_grid, remarked_grid
from sparse_harness.leaderboard.sources import THIS_REPOSITORY
from sparse_harness.reporting import layout
from sparse_harness.reporting.standings import Standing
from sparse_harness.text import printable


def entry_facts(each: SuiteBoard, row: Standing, repository_url: str | None) -> dict[str, Any]:
    """Return the variables of the template of an entry's page."""
    entry = each.entries[row.result.name]
    records = row.result.records
    packages = {("sparse-envs", record.version) for record in records}
    packages.update(pair for record in records for pair in record.dependencies.items())
    scores = remarked_grid(layout.learner_table(row))
    for line, task in zip(scores.rows, row.result.tasks, strict=False):  # The mean comes last.
        line.cells[0].link = places.task_page(task)
    occasional = layout.occasional_table([row])
    signature = pinned_signature(entry)
    changed = records[0].settings
    defaults = signature.defaults if signature else {}
    return {
        "each": each,
        "row": row,
        "entry": entry,
        "link": repository_url if entry.card.link == THIS_REPOSITORY else entry.card.link,
        "authorship": authorship(entry.card),
        "scores": scores,
        "occasional": occasional and plain_grid(occasional),
        "commands": shell_script(entry, repository_url),
        "signature": signature,
        "changed": [printable(f"{name}={value!r}") for name, value in changed.items()],
        "defaults": [f"{name}={text}" for name, text in defaults.items() if name not in changed],
        "hardware": sorted({record.hardware for record in records}),
        "packages": [" ".join(pair) for pair in sorted(packages)],
    }


def authorship(card: Card) -> str:
    """Say in a sentence who wrote an entry's code."""
    if card.code is None:
        return "The entry does not say whether the method's authors wrote its code."
    if card.code == "authors":
        return "This is the code of the method's own authors."
    whose = "our" if card.link == THIS_REPOSITORY or card.install.startswith(THIS_REPOSITORY) else "a"
    return f"This is {whose} reimplementation, and not the code of the method's authors."
