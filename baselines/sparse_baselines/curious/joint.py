"""The paper's three joint loss designs, which train the decoder `D` and the model `M` together on the data.

| design | fit loss `L_f` | non-degeneracy loss `L_d` |
|---|---|---|
| `joint-features` | `D o' - M [D o, u]` | `R D o - o`, for a trained reconstructor `R` |
| `joint-observations` | `o' - R M [D o, u]` | the same |
| `joint-inverse` | `D o' - M [D o, u]` | `|pinv(D)|_1` |
"""

import numpy as np
import torch

from sparse_baselines._shared.arrays import Array
from sparse_baselines.curious.sparsity import Sparsity
from sparse_harness import Transitions

JOINT_DESIGNS = ("joint-features", "joint-observations", "joint-inverse")


class Joint:
    """A joint `Design`. `D`, `M` and `R` are views of the one vector `parameters`, which the tensors share.

    Args:
        design: one of `JOINT_DESIGNS`.
        decoder: `(n_features, n_obs)`, at which `D` starts.
        rng: draws the starts of `M` and `R`.
    """

    def __init__(
        self, design: str, decoder: Array, n_inputs: int, sparsity: Sparsity, rng: np.random.Generator
    ) -> None:
        self.design = design
        self.sparsity = sparsity
        n_features, n_obs = decoder.shape
        shapes = (n_features, n_obs), (n_features, n_features + n_inputs), (n_obs, n_features)
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        self.parameters = 0.1 * rng.standard_normal(ends[-1])
        views = [
            part.reshape(shape) for part, shape in zip(np.split(self.parameters, ends), shapes, strict=False)
        ]
        self.decoder, self._model, self._reconstructor = views
        self.decoder[:] = decoder
        self._tensors = [torch.from_numpy(view).requires_grad_() for view in views]
        self._model_entries = slice(ends[0], ends[1])

    def observe(self, data: Transitions) -> None:
        """Keep a few rows with the same second moments as `data`, and so with the same squared errors."""
        rows = np.hstack([data.observations, data.inputs, data.next_observations])
        few = torch.from_numpy(np.linalg.qr(rows / np.sqrt(len(rows)), mode="r"))
        self._rows = few.tensor_split([data.observations.shape[1], -data.observations.shape[1]], dim=1)

    @torch.enable_grad()
    def losses(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Return `L_f` and `L_d`. Errors are squared, summed over a vector, and averaged over the buffer."""
        decoder, model, reconstructor = self._tensors
        observations, inputs, next_observations = self._rows
        features = observations @ decoder.T
        predicted = torch.cat([features, inputs], dim=1) @ model.T
        if self.design == "joint-observations":
            fit = (next_observations - predicted @ reconstructor.T).square().sum()
        else:
            fit = (next_observations @ decoder.T - predicted).square().sum()
        if self.design == "joint-inverse":
            return fit, torch.linalg.solve(decoder @ decoder.T, decoder).abs().sum()
        return fit, (features @ reconstructor.T - observations).square().sum()

    def gradients(self) -> tuple[Array, Array]:
        """Return the gradients of `L_f + S(M)` and of `L_d` by `parameters`."""
        fit, degeneracy = (self._gradient(loss) for loss in self.losses())
        if not self.sparsity.is_set:
            fit[self._model_entries] += self.sparsity.gradient(self._model).ravel()
        return fit, degeneracy

    def constrain(self) -> None:
        """Project `M` onto the sparsity's set, if it is one."""
        self._model[:] = self.sparsity.project(self._model)

    def model(self) -> Array:
        """Return a copy of `M`, `(n_features, n_features + n_inputs)`."""
        return self._model.copy()

    def reconstructor(self) -> Array:
        """Return the `(n_obs, n_features)` map from features back to observations."""
        return np.linalg.pinv(self.decoder) if self.design == "joint-inverse" else self._reconstructor

    def degeneracy(self) -> float:
        """Return `L_d`."""
        return self.losses()[1].item()

    def _gradient(self, loss: torch.Tensor) -> Array:
        parts = torch.autograd.grad(loss, self._tensors, retain_graph=True, materialize_grads=True)
        return np.concatenate([part.numpy().ravel() for part in parts])
