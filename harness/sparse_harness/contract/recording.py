"""Hands out recorded steps as if they were being collected."""

from typing import NoReturn

import numpy as np

from sparse_harness.contract.facts import Facts
from sparse_harness.contract.images import is_image
from sparse_harness.contract.ledger import Ledger
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import BudgetExhausted, Unsupported


class Recording(Ledger):
    """A ledger whose steps have all been taken already, and are read in order."""

    def __init__(self, facts: Facts, data: Transitions) -> None:
        super().__init__(facts, refuse_interaction)
        self._data = data

    def read(self, n_steps: int | None, n_episodes: int | None) -> Transitions:
        """Return the next `n_steps`, or else the next `n_episodes`. Raise `BudgetExhausted` past the end."""
        first = self.n_steps
        if n_steps is None:
            episodes = self._data.episodes[first:]
            lengths = np.append(np.flatnonzero(np.diff(episodes)) + 1, len(episodes))
            if n_episodes is None or n_episodes > len(lengths):
                raise BudgetExhausted(f"The recording has only {len(lengths)} episode(s) left.")
            n_steps = int(lengths[n_episodes - 1])
        self.n_steps += n_steps
        return self.history(first)

    def history(self, first_step: int = 0) -> Transitions:
        """Return a copy of the steps read so far, from `first_step` on."""
        return self._data[np.arange(first_step, self.n_steps)]


def refuse_interaction(n_copies: int = 1) -> NoReturn:
    """Raise `Unsupported`, in place of opening an environment."""
    raise Unsupported("This problem is a recording: it has no environment, and collect takes no policy.")


def recording_facts(data: Transitions, *, n_latents: int | None, discount: float, seed: int) -> Facts:
    """Describe a recording, or raise `ValueError` if it is too short to fit a model to."""
    if not isinstance(data, Transitions):
        raise ValueError(
            f"Expected Transitions, but got a {type(data).__name__}. "
            "Use Transitions(observations, inputs, next_observations) or Transitions.load(path)."
        )
    n_obs, n_inputs = data.observations.shape[1], data.inputs.shape[1]
    # No model of images is a regression on their pixels.
    if len(data) < (needed := n_inputs + 2 + (0 if is_image(data.observation_shape) else n_obs)):
        raise ValueError(
            f"The recording has too few rows: {len(data)}. A model of {n_obs} observations and {n_inputs} "
            f"inputs needs at least {needed}."
        )
    return Facts(
        observation_shape=data.observation_shape,
        n_actions=data.action_masks.shape[1],
        n_inputs=n_inputs,
        n_latents=n_latents,
        horizon=int(np.unique(data.episodes, return_counts=True)[1].max()),
        budget=len(data),
        discount=discount,
        seed=seed,
    )
