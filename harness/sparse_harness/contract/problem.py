"""What a learner is given: the problem, and its Gymnasium environment."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from sparse_envs.arguments import check_count, check_number, refuse_chosen_state
from sparse_envs.arrays import Array, BoolArray
from sparse_envs.batch import ALL, Batch, Start, Step
from sparse_envs.vector import BatchVectorEnv
from sparse_harness.contract.ledger import Ledger, Recording, recording_spec, refuse_interaction
from sparse_harness.contract.model import Policy
from sparse_harness.contract.own_env import OwnEnv
from sparse_harness.contract.play import default_policy, play
from sparse_harness.contract.spec import ProblemSpec
from sparse_harness.contract.transitions import Transitions
from sparse_harness.contract.windows import MAX_WINDOW
from sparse_harness.numeric import as_numpy

MAX_LOGGED = 1_000_000
_FACTS = [
    "n_obs",
    "observation_shape",
    "n_actions",
    "n_inputs",
    "n_latents",
    "horizon",
    "window",
    "discount",
    "seed",
]


class ProxyEnv(gym.Env[Array, Any]):
    """One copy of a hidden world. It has no `spec`, and no seed reaches its episodes."""

    def __init__(self, spec: ProblemSpec, batch: Batch) -> None:
        self.observation_space = spec.observation_space()
        self.action_space = spec.action_space()
        self._batch = batch
        self._n_inputs = spec.n_inputs
        self._mask: BoolArray = np.ones(spec.n_actions, dtype=bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Start an episode. `seed` is ignored, or a learner could replay the same noise and subtract it.

        Raises:
            ValueError: for `options["state"]`, since a learner may not choose a latent state.
        """
        refuse_chosen_state(options, "A learner's environment")
        super().reset(seed=seed)
        start = self._batch.reset(ALL)
        return start.observations[0], {"inputs": np.zeros(self._n_inputs), **self._mask_info(start)}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        """Take a step from the budget, or raise `BudgetExhausted`."""
        step = self._batch.step(ALL, np.asarray(as_numpy(action))[None])
        info = {"inputs": step.inputs[0], **self._mask_info(step)}
        return step.observations[0], step.rewards.item(), step.terminated.item(), step.truncated.item(), info

    def action_masks(self) -> BoolArray:
        """Return which actions are legal now."""
        return self._mask.copy()

    def _mask_info(self, seen: Start | Step) -> dict[str, Any]:
        if seen.masks is None:
            return {}
        self._mask = seen.masks[0]
        return {"action_mask": self.action_masks()}


class Problem:
    """What a learner is given: a hidden world and a budget of steps. It does not name its task.

    `env`, `vector_env` and `collect` all draw on the one budget. Outside a run, build a problem with
    `from_env` or `from_transitions`.

    Attributes:
        n_obs, n_inputs: the lengths of an observation and of an input `u`.
        observation_shape: `(n_obs,)`, or `(height, width, channels)` for images. Those come as flat `float32`
            rows from 0 to 1, which `reshape` turns back.
        n_actions: the number of discrete actions, or the length of a continuous one.
        n_latents: the number of latents, or None where the task hides it.
        horizon: the most steps that an episode takes, or None if that is not known.
        window: the most frames that the decoder may read. Above 1, one frame may not show the whole state.
        seed: a seed for the learner's own randomness.
        budget: the most steps that the learner may take.
        discount: the discount of returns, for learners that estimate values.
    """

    def __init__(self, ledger: Ledger, play_default: Callable[[float, float], None] | None = None) -> None:
        spec = ledger.spec
        self.n_obs = spec.n_obs
        self.observation_shape = spec.observation_shape
        self.n_actions = spec.n_actions
        self.n_inputs = spec.n_inputs
        self.n_latents = spec.n_latents
        self.horizon = spec.horizon
        self.window = spec.window
        self.discount = spec.discount
        self.budget = spec.budget
        self.seed = spec.seed
        self._ledger = ledger
        self._play_default = play_default or partial(play, ledger, default_policy(spec))
        self._n_uniform_steps = 0
        self._curves: dict[str, list[tuple[int, float]]] = {}
        self._n_logged = 0

    @classmethod
    def from_env(
        cls,
        env: gym.Env[Any, Any],
        budget: int = 10_000,
        *,
        n_latents: int | None = None,
        window: int = 1,
        discount: float = 1.0,
        seed: int = 0,
    ) -> "Problem":
        """Make a problem of any Gymnasium environment.

        The input is the one-hot or flattened action. An `action_mask` in the info or in a dictionary
        observation is respected.

        Args:
            env: an environment with `Discrete` or `Box` actions, whose observations can be flattened.
            budget: the most steps that the learner may take.
            n_latents: the number of latents, if the learner is to be told it.
            window: the most frames that the decoder may read, up to 100.
            discount: the discount of returns, from 0 to 1, for learners that estimate values.
            seed: fixes the episodes, uniform play and `problem.seed`.

        Raises:
            ValueError: for a space that is not supported or too large, or an argument out of range.
        """
        own = OwnEnv(
            env, budget=check_count("budget", budget, 1), **_checked(n_latents, window, discount, seed)
        )
        return cls(Ledger(own.spec, own.open))

    @classmethod
    def from_transitions(
        cls,
        data: Transitions,
        *,
        n_latents: int | None = None,
        window: int = 1,
        discount: float = 1.0,
        seed: int = 0,
    ) -> "Problem":
        """Make a problem of recorded steps.

        `collect` reads them in order. `env`, `vector_env` and a `policy` raise `Unsupported`.

        Args:
            data: the steps, whose number is the budget.
            n_latents, window, discount, seed: as in `from_env`.

        Raises:
            ValueError: if the recording has too few rows to fit a model to.
        """
        return cls(Recording(recording_spec(data, **_checked(n_latents, window, discount, seed)), data))

    @property
    def remaining(self) -> int:
        """The steps left in the budget."""
        return self._ledger.remaining

    @property
    def explored(self) -> bool:
        """Whether the learner has chosen any action itself."""
        return self._ledger.n_steps > self._n_uniform_steps

    @property
    def history(self) -> Transitions:
        """A copy of every step taken so far, by any means."""
        return self._ledger.history()

    @property
    def curves(self) -> dict[str, Array]:
        """For each logged metric, its points as rows of (steps taken, value)."""
        return {name: np.array(points) for name, points in self._curves.items()}

    @cached_property
    def env(self) -> gym.Env[Array, Any]:
        """The world as a Gymnasium environment."""
        return ProxyEnv(self._ledger.spec, self._ledger.open(1))

    def vector_env(
        self, n_copies: int, *, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP
    ) -> BatchVectorEnv:
        """Return copies of the world as a Gymnasium vector environment.

        Args:
            n_copies: how many, up to 4,096. Their steps all count against the budget.
            autoreset_mode: when a copy whose episode has ended is reset, as in Gymnasium.
        """
        spec = self._ledger.spec
        batch = self._ledger.open(n_copies)
        return BatchVectorEnv(
            batch, n_copies, spec.observation_space(), self.n_inputs, spec.action_space(), autoreset_mode
        )

    def collect(
        self, n_steps: int | None = None, *, n_episodes: int | None = None, policy: Policy | None = None
    ) -> Transitions:
        """Play new episodes and return their steps.

        Args:
            n_steps: how many steps; by default all that remain. The last episode may be cut short.
            n_episodes: how many whole episodes, instead.
            policy: `policy(observations, masks) -> actions`, batched; by default uniform over legal actions.

        Raises:
            BudgetExhausted: if the steps or the episodes do not fit in what remains.
        """
        if n_episodes is None:
            n_steps = max(self.remaining, 1) if n_steps is None else check_count("n_steps", n_steps, 1)
        elif n_steps is not None:
            raise ValueError("Give n_steps or n_episodes, not both.")
        ledger = self._ledger
        ledger.require(n_steps or check_count("n_episodes", n_episodes, 1))
        before = ledger.n_steps
        try:
            if isinstance(ledger, Recording):
                return ledger.read(n_steps, n_episodes) if policy is None else refuse_interaction()
            player = self._play_default if policy is None else partial(play, ledger, policy)
            player(n_steps or math.inf, n_episodes or math.inf)
            return ledger.history(before)
        finally:
            self._n_uniform_steps += (ledger.n_steps - before) * (policy is None)

    def log(self, **metrics: float) -> None:
        """Add a point to the run's training curves, which `sparse-envs show` draws.

        Args:
            metrics: a number for each curve, as in `log(loss=0.3)`. Points past a million are dropped.

        Raises:
            ValueError: for a value that is not a single number.
        """
        for name, value in metrics.items():
            try:
                point = self._ledger.n_steps, float(as_numpy(value))
            except (TypeError, ValueError):
                raise ValueError(f"problem.log takes single numbers, but {name} is {value!r:.60}.") from None
            if self._n_logged < MAX_LOGGED:
                self._curves.setdefault(name, []).append(point)
                self._n_logged += 1

    def _facts(self) -> dict[str, Any]:
        """Return what outside code is told, which has no problem to ask."""
        return {name: getattr(self, name) for name in _FACTS}


def _checked(n_latents: int | None, window: int, discount: float, seed: int) -> dict[str, Any]:
    return {
        "n_latents": None if n_latents is None else check_count("n_latents", n_latents, 1),
        "window": check_count("window", window, 1, MAX_WINDOW),
        "discount": check_number("discount", discount, 0, 1),
        "seed": check_count("seed", seed, 0, 2**32 - 1),
    }
