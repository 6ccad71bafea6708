"""The data of a learner of non-linear dynamics, and the way back from its networks to a `Model`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sparse_baselines._shared.arrays import Array
from sparse_baselines._shared.neural.training import tensors
from sparse_baselines._shared.standard import sensor_scales
from sparse_baselines._shared.whitening import Whitening, whiten
from sparse_harness import Model, Problem, Transitions, Unsupported

MAX_LATENTS = 32
MAX_INPUTS = 128
MAX_STEPS = 200_000
# A curved mixing spreads the latents over more directions than their number, so more are kept.
N_COMPONENTS = 64
ROWS_PER_PIECE = 8192
# Sensors whose deviations lie within this factor are taken to share a unit.
ALIKE_WITHIN = 4


@dataclass(frozen=True, kw_only=True)
class Components:
    """Steps in the observations' leading principal components, each of mean 0 and deviation 1.

    Attributes:
        before, after: `(n_steps, n_components)`, the strongest component first.
        inputs: `(n_steps, n_varying)`, the inputs that ever change, standardised.
        spreads: `(n_components,)`, each component's deviation in the observations, with a mean square of 1.
        n_latents: the number of features to learn.
        of_observations, of_inputs: the maps that gave these from a problem's own rows.
    """

    before: Tensor
    inputs: Tensor
    after: Tensor
    spreads: Tensor
    n_latents: int
    of_observations: Callable[[Array], Array]
    of_inputs: Whitening

    def sample(self, n_rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return `before`, `inputs` and `after` of `n_rows` steps, drawn with replacement."""
        rows = torch.randint(len(self.before), (n_rows,))
        return self.before[rows], self.inputs[rows], self.after[rows]

    def inputs_are_flags(self) -> bool:
        """Whether each input takes only two values, as those of discrete actions do."""
        inputs = self.inputs
        return bool(((inputs == inputs.amin(dim=0)) | (inputs == inputs.amax(dim=0))).all())

    def through(self, network: torch.nn.Module) -> "Components":
        """Return the steps with a fixed network's outputs as components. It becomes double precision."""
        apply = partial(_apply, network.double())
        first = self.of_observations  # A function that read `self` would carry the steps into a saved model.
        before, after = tensors(apply(self.before.numpy()), apply(self.after.numpy()))
        return replace(
            self,
            before=before,
            after=after,
            spreads=torch.ones(before.shape[1]),
            of_observations=lambda observations: apply(first(observations)),
        )

    def decoder(self, network: torch.nn.Module) -> Callable[[Array], Array]:
        """Return the map from a problem's own observations through `network`, in double precision."""
        network.double()
        first = self.of_observations
        return lambda observations: _apply(network, first(observations))

    def model(self, decoder: torch.nn.Module, transition: torch.nn.Module) -> Model:
        """Return the model of networks that read these components and inputs, in double precision."""
        transition.double()
        of_inputs = self.of_inputs
        return Model(
            self.decoder(decoder),
            transition=lambda features, inputs: _apply(transition, features, of_inputs(inputs)),
        )


def collect_steps(problem: Problem) -> Transitions:
    """Spend the budget on uniform play, up to 200,000 steps, and return those.

    Raises:
        Unsupported: if there are over 32 latents or 128 inputs.
    """
    _check_size("inputs", problem.n_inputs, MAX_INPUTS)
    _check_size("latents", problem.n_latents or 0, MAX_LATENTS)
    return problem.collect(min(max(problem.remaining, 1), MAX_STEPS))


def components_of(data: Transitions, n_latents: int | None, n_components: int = N_COMPONENTS) -> Components:
    """Return `data` in at most `n_components` components. `n_latents` is None where it is not known.

    Raises:
        Unsupported: if the observations never change, or there are over 32 latents.
    """
    scales = sensor_scales(data) if _have_unlike_units(data) else None
    if scales is not None:
        data = Transitions(data.observations * scales, data.inputs, data.next_observations * scales)
    whitening, white = whiten(data, min(n_components, data.observations.shape[1]))
    n_latents = min(n_latents or len(whiten(data, None)[0].matrix), len(whitening.matrix))
    _check_size("latents", n_latents, MAX_LATENTS)
    varying = np.ptp(data.inputs, axis=0) > 0
    scaling = np.eye(len(varying))[varying] / data.inputs.std(axis=0)[varying, None]
    of_inputs = Whitening(scaling, data.inputs.mean(axis=0))
    spreads = 1 / np.linalg.norm(whitening.matrix, axis=1)
    before, inputs, after, relative_spreads = tensors(
        white.before, of_inputs(data.inputs), white.after, spreads / np.sqrt(np.mean(spreads**2))
    )
    return Components(
        before=before,
        inputs=inputs,
        after=after,
        spreads=relative_spreads,
        n_latents=n_latents,
        of_observations=whitening
        if scales is None
        else lambda observations: whitening(observations * scales),
        of_inputs=of_inputs,
    )


def _have_unlike_units(data: Transitions) -> bool:
    """Whether the sensors that vary have very different deviations. Pixels always share a unit."""
    if len(data.observation_shape) > 1:
        return False
    deviations = data.observations.std(axis=0)[np.ptp(data.observations, axis=0) > 0]
    return bool(deviations.max(initial=0) >= ALIKE_WITHIN * deviations.min(initial=np.inf))


def _check_size(things: str, number: int, most: int) -> None:
    if number > most:
        raise Unsupported(f"This problem has {number:,} {things}, but this learner takes at most {most}.")


@torch.no_grad()
def _apply(network: Callable[..., Tensor], *arrays: Array) -> Array:
    pieces = (torch.tensor(array, dtype=torch.float64).split(ROWS_PER_PIECE) for array in arrays)
    return torch.cat([network(*piece) for piece in zip(*pieces, strict=True)]).numpy()
