"""A model's features, put in the order and the units of the user's columns."""

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.contract.model import Model
from sparse_harness.errors import InvalidModel
from sparse_harness.tracks.decoding import dense
from sparse_harness.tracks.recovery.composition import affine_weights, deviations

MAX_FEATURES = 200


class Basis:
    """The features that vary, each scaled so that the observation which weighs most in it has the weight 1.

    Args:
        observations: `(N, n_obs)`, on which the features are examined.

    Attributes:
        weights, offsets: `(n_features, n_obs)` and `(n_features,)`, the decoder or its best affine likeness.
        effects: the weights, each times the deviation of its observation.
        explained: the share of each feature's variance that they account for. It is 1 for a linear decoder.

    Raises:
        InvalidModel: if no feature varies, or there are over `MAX_FEATURES`.
    """

    def __init__(self, model: Model, observations: Array) -> None:
        if (n_features := model.decode(observations[:1]).shape[1]) > MAX_FEATURES:
            raise InvalidModel(f"It gives {n_features:,} features, and fit takes at most {MAX_FEATURES}.")
        self.model = model
        own = dense(model.decode(observations))
        if not (varies := deviations(own) > 0).any():
            raise InvalidModel("None of its features varies.")
        weights = affine_weights(observations, own) if callable(model.decoder) else model.decoder
        spread = deviations(observations)
        main = abs(weights * spread).argmax(axis=1)
        self._kept = np.flatnonzero(varies)[np.argsort(main[varies], kind="stable")]
        self._scale = weights[self._kept, main[self._kept]]
        self._scale[self._scale == 0] = 1
        self._resting = own[0]
        features = self.from_own(own)
        self.weights: Array = weights[self._kept] / self._scale[:, None]
        self.effects: Array = self.weights * spread
        residuals = features - observations @ self.weights.T
        self.offsets: Array = residuals.mean(axis=0)
        self.explained: Array = 1 - residuals.var(axis=0) / features.var(axis=0)

    def decode(self, observations: Array) -> Array:
        """Turn `(N, n_obs)` observations into `(N, n_features)` features."""
        return self.from_own(dense(self.model.decode(observations)))

    def from_own(self, own: Array) -> Array:
        """Turn rows of the model's own features into these."""
        return own[:, self._kept] / self._scale

    def predict(self, features: Array, inputs: Array) -> Array:
        """Return the next features by the model's own matrices or transition."""
        own = np.tile(self._resting, (len(features), 1))
        own[:, self._kept] = features * self._scale
        return self.from_own(self.model.predict(own, inputs))
