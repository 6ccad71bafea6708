"""The one planner that steers with every model. It knows only the model, and the spread of its features.

At each step it plans all the remaining ones, so that the last features come closest to the goal's, and takes
the first. Distances are between white features, so they are alike in every linear basis.
"""

import numpy as np

from sparse_envs.action_spaces import Actions, ContinuousActions
from sparse_envs.arrays import Array
from sparse_harness.tracks.transfer.adapter import Scales, Transition

N_FIRST_PLANS = 16
N_FIRST_ROUNDS = 4
N_LATER_ROUNDS = 2
# Of a deviation, or of an input's bound. It is large enough for a model in single precision.
NUDGE = 0.01
# The price of changing the plan by one bound, against missing the goal by one deviation.
DAMPING = 0.003
STEP_SIZES = np.array([0, 0.1, 0.3, 1])
MAX_NEWTON_STEPS = 30
# A prediction beyond this many deviations counts as that far, so that no plan overflows.
FAR = 1e3


class Planner:
    """Steers several episodes at once, each to its own goal.

    Args:
        scales: of the features in the old world.
        goals: `(n_episodes, n_features)`.
        n_steps: the length of the episodes.
    """

    def __init__(
        self,
        transition: Transition,
        scales: Scales,
        actions: Actions,
        goals: Array,
        n_steps: int,
        rng: np.random.Generator,
    ) -> None:
        self._transition = transition
        self._scales = scales
        self._colouring = np.linalg.pinv(scales.whitening * scales.deviation[:, None]) * scales.deviation
        self._actions = actions
        self._goals = scales.white(goals)
        masks = np.ones((N_FIRST_PLANS * len(goals) * n_steps, actions.n), dtype=bool)
        plans = actions.inputs(actions.uniform(masks, rng)).reshape(N_FIRST_PLANS, len(goals), n_steps, -1)
        if isinstance(actions, ContinuousActions):
            plans *= np.linspace(0, 1, N_FIRST_PLANS)[:, None, None, None]
        self._plans = plans

    def act(self, features: Array) -> np.ndarray:
        """Return the next action of each episode, given its `(n_episodes, n_features)` features."""
        starts = self._scales.white(features)
        is_continuous = isinstance(self._actions, ContinuousActions)
        plan = self._best(starts, self._plans)
        for _ in range(N_FIRST_ROUNDS if len(self._plans) > 1 else N_LATER_ROUNDS):
            plan = self._gauss_newton(starts, plan) if is_continuous else self._step_by_step(starts, plan)
        self._plans = plan[None, :, 1:]
        return plan[:, 0] if is_continuous else plan[:, 0].argmax(axis=1)

    def _step(self, states: Array, inputs: Array) -> Array:
        """Apply the transition to white states, in arrays with any leading axes."""
        n_rows = inputs.size // inputs.shape[-1]
        features = states.reshape(n_rows, -1) @ self._colouring + self._scales.mean
        moved = self._scales.white(self._transition(features, inputs.reshape(n_rows, -1)))
        return moved.clip(-FAR, FAR).reshape(states.shape)

    def _roll(self, starts: Array, plans: Array) -> list[Array]:
        """Return the states before and after each step of `(..., n_episodes, n_steps, n_inputs)` plans."""
        states = [np.broadcast_to(starts, (*plans.shape[:-2], starts.shape[1]))]
        for inputs in np.moveaxis(plans, -2, 0):
            states.append(self._step(states[-1], inputs))
        return states

    def _best(self, starts: Array, plans: Array) -> Array:
        """Return, for each episode, the one of its `(n_plans, n_episodes, ...)` plans that ends nearest."""
        distances = ((self._roll(starts, plans)[-1] - self._goals) ** 2).sum(axis=2)
        return plans[distances.round(9).argmin(axis=0), np.arange(len(starts))]

    def _step_by_step(self, starts: Array, plan: Array) -> Array:
        """Replace each discrete action by the best one, from the last, which matters most."""
        for time in reversed(range(plan.shape[1])):
            plans = plan[None].repeat(self._actions.n, axis=0)
            plans[:, :, time] = np.eye(self._actions.n)[:, None]
            plan = self._best(starts, plans)
        return plan

    def _gauss_newton(self, starts: Array, plan: Array) -> Array:
        """Move continuous actions towards the best plan of the model's linearisation about this one."""
        assert isinstance(self._actions, ContinuousActions)
        bound, n = self._actions.bound, starts.shape[1]
        states = np.stack(self._roll(starts, plan), axis=1)
        causes = np.concatenate([states[:, :-1], plan], axis=2)
        nudges = np.where(causes > 0, -NUDGE, NUDGE)  # Inwards, so that inputs stay within their bounds.
        nudged = causes[:, :, None] + nudges[..., None] * np.eye(causes.shape[2])
        slopes = (self._step(nudged[..., :n], nudged[..., n:]) - states[:, 1:, None]) / nudges[..., None]
        # From the last step back, `later` holds how the final state moves with the state after this step.
        effects = np.empty((*plan.shape, n))
        later = np.eye(n)
        for time in reversed(range(plan.shape[1])):
            later, effects[:, time] = np.split((slopes[:, time] @ later).clip(-FAR, FAR), [n], axis=1)
        flat = plan.reshape(len(plan), -1) / bound
        moved = bounded_least_squares(
            bound * effects.reshape(*flat.shape, n), self._goals - states[:, -1], flat
        )
        change = bound * moved.reshape(plan.shape) - plan
        return self._best(starts, (plan + STEP_SIZES[:, None, None, None] * change).clip(-bound, bound))


def bounded_least_squares(effects: Array, gaps: Array, starts: Array) -> Array:
    """Minimise `|(x - start) @ effects - gap|^2 + DAMPING |x - start|^2` for `x` from -1 to 1, in a batch.

    It takes Newton steps on the dual, which has only as many unknowns as a gap has entries.

    Args:
        effects: `(n_problems, n_unknowns, n)`.
        gaps: `(n_problems, n)`.
        starts: `(n_problems, n_unknowns)`.
    """
    duals = np.zeros_like(gaps)
    sizes = np.append(0.35 ** np.arange(10), 0)[:, None, None]
    for _ in range(MAX_NEWTON_STEPS):
        pushes = (effects @ duals[..., None])[..., 0]
        is_free = abs(starts + pushes) <= 1
        moves = (starts + pushes).clip(-1, 1) - starts
        slopes = gaps - (moves[:, None] @ effects)[:, 0] - DAMPING * duals
        if abs(slopes).max(initial=0) < 1e-6:
            break
        curvature = (effects * is_free[..., None]).mT @ effects + DAMPING * np.eye(gaps.shape[1])
        step = np.linalg.solve(curvature, slopes[..., None])
        tried = duals + sizes * step[..., 0]
        pushes = pushes + sizes * (effects @ step)[..., 0]
        moves = (starts + pushes).clip(-1, 1) - starts
        values = np.vecdot(tried, gaps - DAMPING / 2 * tried) + np.vecdot(moves, moves / 2 - pushes)
        duals = tried[values.argmax(axis=0), np.arange(len(gaps))]
    return (starts + (effects @ duals[..., None])[..., 0]).clip(-1, 1)
