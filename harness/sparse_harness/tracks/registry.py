"""The installed tracks: the shipped ones, and those of the entry-point group `sparse_envs.tracks`."""

from importlib.metadata import entry_points

from sparse_harness.seeds import Seeds
from sparse_harness.tasks import Task
from sparse_harness.tracks.recovery.track import RECOVERY
from sparse_harness.tracks.track import Track
from sparse_harness.tracks.trial import Trial
from sparse_harness.tracks.value.track import VALUE

_INSTALLED = [entry.load() for entry in entry_points(group="sparse_envs.tracks")]
TRACKS: dict[str, Track] = {track.name: track for track in (RECOVERY, VALUE, *_INSTALLED)}


def open_trial(task: Task, seeds: Seeds) -> Trial:
    """Build the world of a run on the task's track, or raise `UsageError` if the task is at fault."""
    return TRACKS[task.track].open_trial(task, seeds)
