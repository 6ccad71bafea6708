"""Finds one run in a results file."""

from pathlib import Path

from sparse_harness.errors import UsageError, unknown
from sparse_harness.records import Record, load_records


def find_run(results: Path, task: str | None, world: int | None, repeat: int) -> Record:
    """Return the record of a run. None stands for the file's only task, and for the task's first world.

    Raises:
        UsageError: if the file cannot be read, or has no such run.
    """
    records = load_records(results)
    tasks = list(dict.fromkeys(record.task for record in records))
    if task is None and len(tasks) != 1:
        raise UsageError(f"{results} has runs of {len(tasks)} tasks, so name one: {', '.join(tasks):.200}.")
    task = tasks[0] if task is None else task
    runs = {(record.world, record.repeat): record for record in records if record.task == task}
    if not runs:
        raise unknown(f"task in {results} named", task, tasks)
    worlds = sorted({world for world, _ in runs})
    world = worlds[0] if world is None else world
    if world not in worlds:
        raise UsageError(
            f"{results} has no run of {task!r} on world {world!r}. It has {len(worlds)} world(s) of it, from "
            f"{worlds[0]} to {worlds[-1]}."
        )
    if (world, repeat) not in runs:
        repeats = sorted(number for index, number in runs if index == world)
        raise UsageError(f"{results} has no repeat {repeat} of {task!r} on world {world}. It has {repeats}.")
    return runs[world, repeat]
