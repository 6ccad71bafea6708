"""The command that reproduces an entry. Its page shows it, and `verify` runs it."""

import json
import shlex

from sparse_harness.leaderboard.entries import Entry
from sparse_harness.leaderboard.sources import parse_source
from sparse_harness.records import slug


def run_arguments(entry: Entry, learner: str | None = None) -> list[str]:
    """Return the arguments of `sparse-envs` that do the entry's runs again, without `--out`."""
    record = entry.result.records[0]
    arguments = ["run", learner or record.entry_point, "--suite", entry.suite.name, "--name", record.learner]
    for key, value in record.settings.items():
        arguments += ["--set", f"{key}={json.dumps(value)}"]
    for option, limit in (("--time-limit", "time_limit_s"), ("--memory-limit", "memory_limit_mb")):
        own = {task.name: getattr(task, limit) for task in entry.suite.tasks}
        if any(each[limit] != own[each.task] for each in entry.result.records):
            arguments += [option, str(max(each[limit] for each in entry.result.records))]
    n_repeats = 1 + max(record.repeat for record in entry.result.records)
    return arguments + (["--repeats", str(n_repeats)] if n_repeats > 1 else [])


def shell_lines(entry: Entry) -> list[str]:
    """Return POSIX shell commands that fetch the entry's code and run it."""
    pin = parse_source(entry.card.install)
    if isinstance(pin, str):
        lines = [shlex.join(["pip", "install", pin])]
    elif pin.url is None:
        lines = [f"git checkout {pin.commit}  # in a clone of sparse-envs", "pip install '.[all]'"]
    elif ".py:" in entry.card.entry_point:
        lines = [
            shlex.join(["git", "clone", pin.url, "learner"]),
            f"cd learner && git checkout {pin.commit}  # then enter the file's folder",
        ]
    else:
        lines = [shlex.join(["pip", "install", entry.card.install])]
    return [
        *lines,
        shlex.join(["sparse-envs", *run_arguments(entry), "--out", f"{slug(entry.card.name)}.jsonl"]),
    ]
