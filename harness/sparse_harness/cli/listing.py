"""`sparse-envs list`."""

import ast

from rich.console import Console
from rich.table import Table

from sparse_harness.errors import UsageError
from sparse_harness.references import ORACLE
from sparse_harness.running.learners.finding import find_learner, listed_learners
from sparse_harness.suites import shipped_suites, shipped_tasks


def list_all() -> None:
    """List the suites, their tasks, and the installed learners."""
    suites = Table("suite", "track", "worlds", "tasks", box=None, pad_edge=False)
    for suite in shipped_suites().values():
        suites.add_row(
            suite.name, suite.track, str(suite.n_worlds), " ".join(task.name for task in suite.tasks)
        )
    tasks = Table("task", "steps", "what it is", box=None, pad_edge=False)
    for task in shipped_tasks().values():
        tasks.add_row(task.name, f"{task.budget:,}", task.description)
    learners = Table("learner", "what it does", box=None, pad_edge=False)
    for name in listed_learners():
        learners.add_row(name, _summary(name))
    console = Console(markup=False, emoji=False, highlight=False)
    for table in (suites, tasks, learners):
        table.columns[0].no_wrap = True
        console.print(table, "")


def _summary(name: str) -> str:
    """Return the first line of a learner's docstring, read from its source so that torch need not load."""
    if name == ORACLE:
        return "Reads the world, to show that a task can be solved. Never ranked."
    try:
        learner = find_learner(name)
        for module in sorted(learner.sources, key=lambda module: module != learner.module):
            for node in ast.parse(learner.sources[module].text).body:
                if isinstance(node, ast.FunctionDef) and node.name == learner.function:
                    return (ast.get_docstring(node) or "").partition("\n")[0]
    except (UsageError, SyntaxError) as error:
        return f"Cannot be loaded: {error}"
    return ""
