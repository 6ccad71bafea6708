"""Five-fold cross-validation of the weight on SCoPE's dictionary and value weights."""

import numpy as np

from sparse_baselines.episode_returns import Returns
from sparse_baselines.scope.readings import Reading
from sparse_baselines.scope.settings import Settings
from sparse_harness import Unsupported

N_FOLDS = 5
# The paper's grid also holds 0, at which the objective has no minimum.
BETAS = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
RELATIVE_RIDGE = 0.1


def choose_beta(reading: Reading, data: Returns, settings: Settings, seed: int) -> float:
    """Return the weight whose features predict the returns of held-out episodes best."""
    return min(BETAS, key=lambda beta: held_out_error(reading, data, settings, beta, seed))


def held_out_error(reading: Reading, data: Returns, settings: Settings, beta: float, seed: int) -> float:
    """Return the mean squared return error over five folds of whole episodes.

    Held-out states are coded as new states are, without their returns. The value weights are refitted on
    such codes too, as they will be in use.

    Raises:
        Unsupported: if `data` has fewer than five episodes.
    """
    n_episodes = data.episodes[-1] + 1
    if n_episodes < N_FOLDS:
        raise Unsupported(
            f"beta='cv' needs {N_FOLDS} whole episodes, not {n_episodes}. Set beta to a number."
        )
    total = 0.0
    for fold in range(N_FOLDS):
        held = data.episodes % N_FOLDS == fold
        features = reading(data.take(~held), settings, beta, seed).decode(data.states)
        seen = features[~held]
        ridge = RELATIVE_RIDGE * np.vdot(seen, seen) / len(seen) or 1.0
        weights = np.linalg.solve(seen.T @ seen + ridge * np.eye(seen.shape[1]), seen.T @ data.returns[~held])
        total += np.sum((features[held] @ weights - data.returns[held]) ** 2)
    return total / len(data.returns)
