"""What the picture of a run shows of the observations themselves."""

from typing import Any

import numpy as np

from sparse_envs import World
from sparse_envs.arrays import Array
from sparse_harness.contract.model import Dynamics
from sparse_harness.contract.spec import is_image
from sparse_harness.tracks.recovery import canonical
from sparse_harness.tracks.recovery.judge import N_SAMPLES
from sparse_harness.tracks.recovery.probes import Probes

# A graph of more could not be read, and its fit would take longer than the scores.
MAX_PICTURED_OBS = 128


def observation_arrays(world: World, probes: Probes) -> dict[str, Any]:
    """Return the first probes' `frames` in a world of images, and otherwise the `observation_model`."""
    if is_image(world.observation_shape):
        return {"frames": world.encode(probes.latents[:N_SAMPLES])}
    return {"observation_model": _observation_model(world, probes)}


def _observation_model(world: World, probes: Probes) -> Array:
    """Return the least-squares model of the first 128 observations, undecoded, in canonical form."""
    before = probes.observations[:, :MAX_PICTURED_OBS]
    after = world.encode(probes.next_latents)[:, :MAX_PICTURED_OBS]
    scale = np.maximum(before.std(axis=0), 1e-300)
    x = np.hstack([before / scale, probes.inputs])
    weights = np.linalg.lstsq(x.T @ x, x.T @ after / scale, rcond=1e-12)[0].T
    state_matrix, action_matrix = np.split(weights, [len(scale)], axis=1)
    return canonical.prune(Dynamics(state_matrix, action_matrix, np.zeros(len(scale))), probes.inputs)
