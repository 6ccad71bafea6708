"""The learners that live in the harness. They read the truth, so they mark the scale and are never ranked."""

# Returns the true model.
ORACLE = "oracle"
# Is trained on the true latents, to show what a task's budget and limits allow.
SUPERVISED = "supervised"
# The modules of its code, the first of which has its `learn`.
SUPERVISED_MODULES = (
    "sparse_harness.tracks.recovery.supervised.learner",
    "sparse_harness.tracks.recovery.supervised.networks",
    "sparse_harness.tracks.recovery.supervised.training",
)
# Each is both a name for `sparse-envs run` and the `entry_point` of its records.
REFERENCES = (ORACLE, SUPERVISED)
# The `entry_point` of features that outside code wrote for exported files. It is no learner that can be run.
OUTSIDE = "outside"
