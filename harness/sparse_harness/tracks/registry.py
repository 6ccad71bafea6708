"""The installed tracks: the shipped ones, and those of the entry-point group `sparse_envs.tracks`."""

from functools import cache
from importlib.metadata import entry_points

from sparse_harness.errors import unknown
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.recovery.track import RECOVERY
from sparse_harness.tracks.track import Track
from sparse_harness.tracks.transfer.track import TRANSFER
from sparse_harness.tracks.trial import Trial
from sparse_harness.tracks.value.track import VALUE

_INSTALLED = [entry.load() for entry in entry_points(group="sparse_envs.tracks")]
TRACKS: dict[str, Track] = {track.name: track for track in (RECOVERY, TRANSFER, VALUE, *_INSTALLED)}
# Holds the `learn` of the supervised reference, for every track whose trials can be labelled.
SUPERVISED_MODULE = "sparse_harness.tracks.recovery.supervised.learner"


@cache
def track_of(name: str, rank_by: str | None) -> Track:
    """Return a track that ranks by the metric `rank_by`, with its own beside it. None changes nothing.

    Raises:
        UsageError: if the track is not installed, or that metric cannot rank: one that a failed run lacks
            would reward failing.
    """
    if name not in TRACKS:
        raise unknown("track", name, TRACKS, "Install the package that brings it.")
    track = TRACKS[name]
    if rank_by in (None, track.ranked_by.name):
        return track
    can_rank = {key: each for key, each in track.metrics.items() if each.better and each.failed is not None}
    if rank_by not in can_rank:
        raise unknown("score to rank by called", str(rank_by), can_rank)
    return track.led_by(can_rank[rank_by])


def open_trial(task: Task, seeds: Seeds) -> Trial:
    """Build the world of a run on the task's track, or raise `UsageError` if the task is at fault."""
    return TRACKS[task.track].open_trial(task, seeds)
