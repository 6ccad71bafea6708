"""The separate random streams of a run."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

PUBLIC_KEY = "public"
# For tuning, so that the public worlds stay unseen.
DEV_KEY = "dev"


@dataclass(frozen=True)
class Seeds:
    """Hashed apart, so that the two which a learner's process sees say nothing about the others."""

    world: int
    episodes: int
    probes: int
    actions: int
    learner: int


def run_seeds(key: str, task: str, world: int, repeat: int = 0) -> Seeds:
    """Return the seeds of a run. Only the learner's depends on the repeat; it fits in 31 bits."""
    streams = ("world", "episodes", "probes", "actions")
    shared = {stream: int(digest(key, task, world, stream), 16) for stream in streams}
    return Seeds(**shared, learner=int(digest(key, task, world, "learner", repeat), 16) % 2**31)


def digest(*parts: Any) -> str:
    """Return 16 hexadecimal digits that stand for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
