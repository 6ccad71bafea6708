"""Refuses rules so loose that a model which has learned nothing would pass."""

import numpy as np

from sparse_envs import World
from sparse_harness.contract.ledger import StepArrays
from sparse_harness.contract.model import Model
from sparse_harness.errors import UsageError
from sparse_harness.tracks.recovery.features import spread
from sparse_harness.tracks.recovery.judge import Rules, judge
from sparse_harness.tracks.recovery.metrics import DEFAULT_TOLERANCE
from sparse_harness.tracks.recovery.probes import draw_probes, unmixed

# A first look at this few steps clears the rules that are far from letting such a model pass.
_N_FIRST_STEPS = 256
_FAR = 10


def check_rules(world: World, rules: Rules) -> None:
    """Raise `UsageError` if a model that does nothing is `solved` under these rules.

    Where the truth is unique none is, whatever the tolerance, since it must unmix the latents and have every
    true edge.
    """
    if rules.unique_truth or world.graph is None:
        return
    rng = np.random.default_rng(0)
    is_widened = rules.tolerance > DEFAULT_TOLERANCE
    if not is_widened:
        states, _, next_states = world.probes(_N_FIRST_STEPS, rng)
        changes = ((next_states - states) ** 2).mean(axis=0)
        if changes.sum() > _FAR * rules.tolerance * states.var(axis=0).sum():
            return
    probes = unmixed(draw_probes(world, rng))
    if not spread(probes.latents)[0].all():  # A run refuses that, and says why.
        return
    steps = StepArrays(probes.latents, probes.inputs, probes.next_latents)
    identity = np.eye(world.n_latents)
    no_effects = np.zeros((world.n_latents, world.n_inputs))
    models = {
        "claims that nothing changes": Model(identity, state_matrix=identity, action_matrix=no_effects),
        "always predicts zero": Model(identity, state_matrix=0 * identity, action_matrix=no_effects),
    }
    for description, model in models.items():
        if judge(model, probes, steps, rules, rng).scores["solved"]:
            raise _too_loose(rules, description)
    if is_widened and world.linear_encoder and world.A_s is not None:
        raw = Model(world.E[: world.n_latents])

        def is_solved(tolerance: float) -> bool:
            return judge(raw, probes, steps, rules._replace(tolerance=tolerance), rng).scores["solved"]

        # In a small or dense world every basis is as sparse as the truth, which is no fault of the tolerance.
        if is_solved(rules.tolerance) and not is_solved(DEFAULT_TOLERANCE):
            raise _too_loose(rules, "returns the observations as they are")


def _too_loose(rules: Rules, description: str) -> UsageError:
    return UsageError(
        f"With tolerance = {rules.tolerance:g} and no unique truth, a model that {description} would be "
        "solved. Use a smaller tolerance."
    )
