"""What the judge learns of a model's dynamics, whether they are matrices or a transition."""

from typing import NamedTuple

from sparse_envs.arrays import Array
from sparse_harness.tracks.recovery.features import Alignment

N_ROLLOUTS = 1000
N_ROLLOUT_STEPS = 10


class Assessment(NamedTuple):
    """A model's dynamics, set against the truth.

    Attributes:
        alignment: of the features in which the losses are measured.
        fit_losses, rollout_losses: `(n_latents,)`, after one step and after `N_ROLLOUT_STEPS`.
        pruned, unpruned: the model's `[state | inputs | bias]` weights, a row for each feature.
        truth: the same for the latents.
        arrays: whatever else its picture needs.
    """

    alignment: Alignment
    fit_losses: Array
    rollout_losses: Array
    pruned: Array
    unpruned: Array
    truth: Array
    arrays: dict[str, Array]
