"""The scores of the transfer track. docs/transfer.md says why they are defined so."""

from sparse_harness.tracks.metric import Count, Metric, NonNegative, Share, Tolerance, by_name
from sparse_harness.tracks.recovery.metrics import METRICS as RECOVERY_METRICS

# The numbers of steps of a changed world on which a model adapts.
SIZES = (2, 4, 8, 16, 32, 64, 128)
GOOD_ENOUGH = 0.9

METRICS = by_name(
    Metric(
        name="repaired",
        meaning="The share of a change's error that adapting removes, from 0 to 1. It is the mean over "
        "eight changes of the world, and over 2, 4, ... 128 steps of adapting.",
        type=Share,
        better="higher",
        failed=0.0,
        format=".2f",
        close=Tolerance(0.005),
    ),
    Metric(
        name="steps_to_repair",
        meaning="The fewest of those steps after which nine tenths are repaired. A run has none if 128 are "
        "too few.",
        type=Count,
        better="lower",
        close=Tolerance(0, 1),
        flattered=lambda fields: None if fields.get("steps_to_repair") else "some run never gets there",
    ),
    Metric(
        name="repair_curve",
        meaning="The share that is repaired after each of those numbers of steps.",
        type=list[float],
        close=Tolerance(0.02),
    ),
    Metric(
        name="goal_error",
        meaning="The squared distance from its goal at which a planner ends, with the model after 16 steps "
        "of adapting. It is 1 or more for a policy that ignores the goal.",
        type=NonNegative,
        better="lower",
        format=".2f",
        close=Tolerance(0.02, 0.2),
        shades=(1, 0.5, 0.25, 0.1, 0.05),
    ),
    Metric(
        name="adapted_by_harness",
        meaning="The model came without an adapt of its own, so the harness adapted it.",
        type=bool,
    ),
    RECOVERY_METRICS["recovery"],
)
