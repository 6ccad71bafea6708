"""The largest problems that the learners take. Each of their steps costs the cube of these sizes."""

from sparse_harness import Problem, Unsupported

MAX_COLUMNS = 1024
MAX_FEATURES = 128


def check_columns(problem: Problem) -> None:
    """Raise `Unsupported` if `problem` has over 1,024 observations and inputs together."""
    if problem.n_obs + problem.n_inputs > MAX_COLUMNS:
        raise Unsupported(
            f"There are {problem.n_obs:,} observations and {problem.n_inputs:,} inputs, and the most is "
            f"{MAX_COLUMNS:,} together. Reduce the observations first, with PCA for instance."
        )


def check_features(n_features: int) -> int:
    """Return `n_features`, or raise `Unsupported` if it is over 128."""
    if n_features > MAX_FEATURES:
        raise Unsupported(
            f"There are {n_features:,} features, and the most is {MAX_FEATURES}. Give a smaller n_latents."
        )
    return n_features
