"""The repaired sparse model: the paper's two stages, with the second done by annealed restarts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sparse_baselines._shared.annealing import Objective, search
from sparse_baselines._shared.arrays import Array, BoolArray, invertible_gram, refit_on_support
from sparse_baselines._shared.resting_point import about_starts, at_rest, episode_starts
from sparse_baselines._shared.standard import standardise
from sparse_baselines._shared.steps import ObservationModel, Steps, principal_axes
from sparse_baselines._shared.variates import standardise_to_variates
from sparse_baselines._shared.whitening import whiten_covariance, whitening_matrix
from sparse_baselines.curious.loop import check_features
from sparse_baselines.curious.sparse_model import cosine, count_nonzero
from sparse_harness import Dynamics, Transitions, Unsupported

MAX_CYCLES = 6
# Brings the entries of `M_a` to the size of those of `M_s`, so that one width suits both.
ACTION_SCALE = 0.35


class AnnealedModel:
    """Searches anew each time that the data has doubled, and thoroughly on the last of it.

    Args:
        n_latents: the number of features, or None to choose it from the data.
        n_restarts: the decoders that are annealed side by side in the last search.
        n_steps: the length of each annealing.
        n_components: as for `standardise_to_variates`, or None to keep the leading principal components.
        sparsity: whether to search at all.
        starts: gives the episodes' first observations, where the data is a sample that does not show them.

    Attributes:
        decoder: `(n_features, n_obs)`, or one row of zeros before the first search.
    """

    def __init__(
        self,
        n_obs: int,
        n_latents: int | None,
        rng: np.random.Generator,
        *,
        n_restarts: int,
        n_steps: int,
        n_components: int | None = None,
        sparsity: bool = True,
        starts: Callable[[], Array] | None = None,
    ) -> None:
        self.decoder: Array = np.zeros((1, n_obs))
        self._n_latents = n_latents
        self._rng = rng
        self._n_restarts = n_restarts
        self._n_steps = n_steps
        self._n_components = n_components
        self._sparsity = sparsity
        self._starts = starts
        self._searched_at = 0.0

    def refit(self, data: Transitions, progress: float) -> dict[str, float]:
        """Search on `data` if it is time to, and return the metrics to log.

        Args:
            progress: the part of the budget that is spent, from 0 to 1.

        Raises:
            Unsupported: if at the end the observations never change, or give over 128 features.
        """
        if progress < min(1, 2 * self._searched_at):
            return {}
        self._searched_at = progress
        try:
            standard, standard_data = (
                standardise(data)
                if self._n_components is None
                else standardise_to_variates(data, self._n_latents, self._n_components)
            )
            starts = episode_starts(data) if self._starts is None else self._starts()
            standard, standard_data = (
                at_rest(standard, standard_data, starts, self._n_latents, seed=0)
                if progress == 1
                else about_starts(standard, standard_data, starts)
            )
            basis, objective = _observation_stage(standard_data, self._n_latents)
        except Unsupported:
            if progress < 1:  # More data may yet show a change, or tell the signal from the noise.
                return {}
            raise
        n_restarts, n_cycles = (self._n_restarts, MAX_CYCLES) if progress == 1 else (1, 1)
        found: Array = np.eye(len(basis))
        if self._sparsity:
            found = search(
                objective, self._rng, n_restarts=n_restarts, n_steps=self._n_steps, n_cycles=n_cycles
            )
        rows = found @ basis
        rows /= np.sqrt(Steps.of(standard_data).mapped(rows).all_features().var(axis=0).mean())
        self.decoder = standard.decoder(rows)
        support = objective.support(found) | (not self._sparsity)
        dynamics = _fit_on_support(Steps.of(standard_data).mapped(rows), support)
        self._dynamics = standard.dynamics(dynamics, rows)
        steps = Steps.of(data).mapped(self.decoder)
        errors = steps.after - self._dynamics.predict(steps.before, steps.inputs)
        return {
            "cos": cosine(*objective.gradients(found[None])),
            "nnz": count_nonzero(np.hstack(self._dynamics[:2])),
            "fit_loss": (errors**2).sum(axis=1).mean(),
            "rec_loss": -np.linalg.slogdet(found)[1],
        }

    def dynamics(self) -> Dynamics:
        """Return the sparse dynamics that the last search found."""
        return self._dynamics


def _observation_stage(data: Transitions, n_latents: int | None) -> tuple[Array, Objective]:
    """Return a whitened basis of what varies in the observations, and the objective in that basis."""
    steps = Steps.of(data)
    steps.check_varies()
    axes = principal_axes(data, n_latents)
    axes = whitening_matrix(axes, (steps.all_features() @ axes.T).var(axis=0), negligible=1e-14)
    check_features(len(axes))
    sizes = abs(data.inputs).max(axis=0)
    fitted = replace(steps.mapped(axes), inputs=data.inputs / sizes).fit()
    # Without the bias, if one was fitted, the model is the same about any origin.
    fitted = fitted._replace(action_weights=fitted.action_weights[:, : len(sizes)])
    # The memory order decides how products round, which the annealing amplifies. The records use this one.
    whiten = np.asfortranarray(whiten_covariance(_spread(fitted), negligible=0.0))
    state_weights = whiten @ fitted.state_weights @ np.linalg.inv(whiten)
    return whiten @ axes, Objective(state_weights, ACTION_SCALE * whiten @ fitted.action_weights)


def _spread(fitted: ObservationModel) -> Array:
    """Return the covariance that three steps of uniform actions and noise would give.

    The data's own would be led by whatever the policy did most, and by the drift that all counters share.
    """
    w_o, w_a, residuals = fitted
    step = w_a @ w_a.T / max(w_a.shape[1], 1) + residuals.T @ residuals / len(residuals)
    spread = step
    for _ in range(2):
        spread = w_o @ spread @ w_o.T + step
    # A direction that neither actions nor noise move still needs a size.
    return spread + 1e-6 * np.eye(len(w_o))


def _fit_on_support(steps: Steps, support: BoolArray) -> Dynamics:
    """Fit by least squares the entries of `[M_s | M_a]` that the annealing has not driven to zero."""
    n, n_columns = support.shape
    x = np.hstack([steps.before, steps.biased_inputs()])
    with_bias = np.hstack([support, np.ones((n, x.shape[1] - n_columns), dtype=bool)])
    model = refit_on_support(invertible_gram(x), steps.after.T @ x, with_bias)
    return Dynamics(model[:, :n], model[:, n:n_columns], model[:, n_columns:].sum(axis=1))
