"""The paper's sparse model learner: Adam on a loss design, a round at a time."""

from typing import Protocol

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.optimisers import Adam
from sparse_baselines._shared.steps import fit_observation_model
from sparse_baselines.curious.sparsity import Sparsity, Thermostat
from sparse_harness import Dynamics, Transitions

# The paper calls a run a success if `nnz` is low enough at any of this many last steps.
N_WATCHED_STEPS = 100
THERMOSTAT_PERIOD = 100

# Of the paper's own `nnz`. The harness's scores are stricter, and do not use it.
THRESHOLD = 0.01


class Design(Protocol):
    """One way to pose the fit loss `L_f`, the sparsity `S(M)` and the non-degeneracy loss `L_d`.

    Attributes:
        parameters: all that is trained, as one vector that is changed in place. It starts with the decoder.
    """

    decoder: Array
    parameters: Array
    sparsity: Sparsity

    def observe(self, data: Transitions) -> None:
        """Pose the losses on a new buffer."""

    def gradients(self) -> tuple[Array, Array]:
        """Return the gradients of `L_f + S(M)` and of `L_d`."""

    def constrain(self) -> None:
        """Project the parameters after a step."""

    def model(self) -> Array:
        """Return `[M_s, M_a]`, `(n_features, n_features + n_inputs)`."""

    def reconstructor(self) -> Array:
        """Return the `(n_obs, n_features)` map from features back to observations."""

    def degeneracy(self) -> float:
        """Return `L_d`."""


class DescentModel:
    """Trains a `Design` by `n_steps` of Adam in all, in proportion to the budget spent.

    Args:
        n_optimisers: 1 for the sum of the losses, or 2 to give `L_d` an Adam of its own.
        degeneracy_weight: the weight of `L_d`.
        temperature: whether the loss tightens and relaxes sparsity.
    """

    def __init__(
        self,
        design: Design,
        *,
        n_steps: int,
        n_optimisers: int,
        learning_rate: float,
        degeneracy_weight: float,
        temperature: bool,
    ) -> None:
        self.design = design
        self.decoder = design.decoder
        self._n_steps = n_steps
        self._n_taken = 0
        self._optimisers = [Adam(design.parameters.shape) for _ in range(n_optimisers)]
        self._learning_rate = learning_rate
        self._degeneracy_weight = degeneracy_weight
        self._thermostat = Thermostat() if temperature else None
        self._predictor: Array | None = None

    def refit(self, data: Transitions, progress: float) -> dict[str, float]:
        """Train on `data` until `progress`, from 0 to 1, of the steps are taken. Return metrics to log."""
        design = self.design
        counts = []
        design.observe(data)
        last = max(self._n_taken + 1, round(progress * self._n_steps))
        for step in range(self._n_taken + 1, last + 1):
            fit, degeneracy = self._step()
            if step > last - N_WATCHED_STEPS:
                counts.append(count_nonzero(design.model()))
            if self._thermostat and step % THERMOSTAT_PERIOD == 0:
                design.sparsity.strength = self._thermostat.adjust(
                    design.sparsity.strength, self._excess(data)
                )
        self._n_taken = last
        self._predictor = self._in_observations(design.model())
        predicted = self.dynamics().predict(data.observations @ self.decoder.T, data.inputs)
        return {
            "cos": cosine(fit[: self.decoder.size], degeneracy[: self.decoder.size]),
            "nnz": counts[-1],
            "lowest_nnz": min(counts),
            "fit_loss": ((data.next_observations @ self.decoder.T - predicted) ** 2).sum(axis=1).mean(),
            "rec_loss": design.degeneracy(),
            **({"strength": design.sparsity.strength} if self._thermostat else {}),
        }

    def predict(self, batch: Transitions) -> Array:
        """Return the next observations by the last round's model, or zero before the first round."""
        if self._predictor is None:
            return np.zeros_like(batch.observations)
        return np.hstack([batch.observations, batch.inputs]) @ self._predictor.T

    def dynamics(self) -> Dynamics:
        """Return the design's present model, without a bias."""
        model = self.design.model()
        n = len(self.decoder)
        return Dynamics(model[:, :n], model[:, n:], np.zeros(n))

    def _step(self) -> tuple[Array, Array]:
        design = self.design
        rate = self._learning_rate
        weight = self._degeneracy_weight
        fit, degeneracy = design.gradients()
        if len(self._optimisers) == 1:
            design.parameters -= self._optimisers[0].step(fit + weight * degeneracy, rate)
        else:  # Adam ignores the scale of a gradient, so the weight goes on the second learning rate.
            design.parameters -= self._optimisers[0].step(fit, rate)
            design.parameters -= self._optimisers[1].step(degeneracy, weight * rate)
        design.constrain()
        return fit, degeneracy

    def _in_observations(self, model: Array) -> Array:
        n = len(model)
        return self.design.reconstructor() @ np.hstack([model[:, :n] @ self.decoder, model[:, n:]])

    def _excess(self, data: Transitions) -> float:
        """Return the counted entries' squared error beyond `W`'s, over that of predicting zero."""
        model = self.design.model()
        targets = data.next_observations
        predictor = self._in_observations(model * (abs(model) >= THRESHOLD))
        errors = targets - np.hstack([data.observations, data.inputs]) @ predictor.T
        least = fit_observation_model(data.observations, data.inputs, targets).residuals
        return ((errors**2).sum() - (least**2).sum()) / max((targets**2).sum(), 1e-300)


def count_nonzero(model: Array) -> int:
    """Return the paper's `nnz`: the entries of size 0.01 or more, whatever the scale of the features."""
    return int(np.count_nonzero(abs(model) >= THRESHOLD))


def cosine(first: Array, second: Array) -> float:
    """Return the cosine between two gradients, or 0 if one of them is zero. At -1 they cancel."""
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.vdot(first, second) / norms) if norms else 0.0
