"""Where each page lies, from the root of the site."""

from sparse_harness.records.results_file import slug

TASKS = "tasks"
GLOSSARY = "glossary.html"


def board_page(suite: str) -> str:
    """Return the path of a suite's board."""
    return f"{suite}.html"


def entry_page(suite: str, learner: str) -> str:
    """Return the path of an entry's page."""
    return f"{suite}/{slug(learner)}.html"


def task_page(task: str) -> str:
    """Return the path of a task's page."""
    return f"{TASKS}/{slug(task)}.html"


def ladder_picture(suite: str, ladder: str, metric: str, theme: str) -> str:
    """Return the path of one metric's curves on a ladder, for the `light` or the `dark` theme."""
    return f"{suite}/{slug(ladder)}.{metric}.{theme}.svg"
