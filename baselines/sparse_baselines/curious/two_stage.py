"""The paper's two-stage loss design: fit the observation model `W`, then train the decoder alone.

    M = [D W_o pinv(D), D W_a]        L = S(M) + |pinv(D)|_1

A full run takes 100,000 steps on matrices of a few dozen entries, so the gradients are written out by hand.
"""

import numpy as np

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.steps import fit_observation_model
from sparse_baselines.curious.sparsity import Sparsity
from sparse_harness import Transitions


class TwoStage:
    """The two-stage `Design`.

    `M` is not free here, so for a set `S` is the squared distance to it, and the nearest point is used.

    Args:
        decoder: `(n_features, n_obs)`, which training changes in place.
    """

    def __init__(self, decoder: Array, sparsity: Sparsity) -> None:
        self.decoder = decoder
        self.sparsity = sparsity
        self.parameters = decoder.reshape(-1)
        self._is_square = decoder.shape[0] == decoder.shape[1]

    def observe(self, data: Transitions) -> None:
        """Fit `W` to `data` by least squares."""
        self._w_o, self._w_a, _ = fit_observation_model(
            data.observations, data.inputs, data.next_observations
        )

    def gradients(self) -> tuple[Array, Array]:
        """Return the gradients of `S(M)` and of `|pinv(D)|_1` by `parameters`."""
        decoder = self.decoder
        inverse = self.reconstructor()
        n = len(self.decoder)
        moved = decoder @ self._w_o
        model: Array = np.concatenate((moved @ inverse, decoder @ self._w_a), axis=1)
        sparsity = self.sparsity
        if sparsity.is_set:
            slopes: Array = 2 * sparsity.weight * (model - sparsity.project(model))
        else:
            slopes = sparsity.gradient(model)
        fit = slopes[:, :n] @ (self._w_o @ inverse).T + slopes[:, n:] @ self._w_a.T
        fit += self._through_inverse(moved.T @ slopes[:, :n], inverse)
        return fit.ravel(), self._through_inverse(np.sign(inverse), inverse).ravel()

    def constrain(self) -> None:
        """Do nothing, since the decoder is unconstrained."""

    def model(self) -> Array:
        """Return `M`, `(n_features, n_features + n_inputs)`, projected if the sparsity is a set."""
        model = self.decoder @ np.hstack([self._w_o @ self.reconstructor(), self._w_a])
        return self.sparsity.project(model)

    def reconstructor(self) -> Array:
        """Return `pinv(D)`, by the formula for independent rows, which needs no singular values."""
        decoder = self.decoder
        return np.linalg.inv(decoder) if self._is_square else decoder.T @ np.linalg.inv(decoder @ decoder.T)

    def degeneracy(self) -> float:
        """Return `|pinv(D)|_1`."""
        return abs(self.reconstructor()).sum()

    def _through_inverse(self, slopes: Array, inverse: Array) -> Array:
        """Turn a gradient by `pinv(D)` into one by `D`."""
        gradient = -(inverse.T @ slopes @ inverse.T)
        if not self._is_square:
            gradient += inverse.T @ inverse @ (slopes - inverse @ (self.decoder @ slopes)).T
        return gradient
