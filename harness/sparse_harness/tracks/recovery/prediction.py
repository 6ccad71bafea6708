"""How well a model in canonical form predicts the latents, one step ahead and many."""

import numpy as np

from sparse_envs.arrays import Array
from sparse_harness.tracks.recovery.features import Alignment
from sparse_harness.tracks.recovery.probes import Graph, Probes

N_ROLLOUTS = 1000
N_ROLLOUT_STEPS = 10


class Predictions:
    """Tests canonical matrices over the aligned features, on the held-out probes.

    Attributes:
        regressors: `(N, n_features + n_inputs + 1)`, every probe's features and inputs, and ones.
    """

    def __init__(self, alignment: Alignment, probes: Probes) -> None:
        self.alignment = alignment
        self.inputs = probes.inputs
        self.regressors = np.hstack([alignment.features, probes.inputs, np.ones((len(probes.inputs), 1))])
        self._probes = probes

    def losses(self, matrix: Array) -> Array:
        """Return each latent's squared error one step ahead."""
        rows = self.alignment.held_out
        return self.alignment.losses(self.regressors[rows] @ matrix.T, self._probes.next_latents[rows])

    def rollout_losses(self, matrix: Array, graph: Graph) -> Array:
        """Return each latent's squared error after the model and the truth have both run on by themselves.

        Both start at a probe, and take the inputs of that probe and of the next ones, without noise.
        """
        features = self.alignment.features[self.alignment.held_out][:N_ROLLOUTS]
        latents = self._probes.latents[: len(features)]
        state_matrix, action_matrix, bias = np.split(matrix, [len(matrix), -1], axis=1)
        for step in range(N_ROLLOUT_STEPS):
            inputs = self.inputs[step : step + len(latents)]
            features = features @ state_matrix.T + inputs @ action_matrix.T + bias.T
            latents = latents @ graph.A_s.T + inputs @ graph.A_a.T
        return self.alignment.losses(features, latents)
