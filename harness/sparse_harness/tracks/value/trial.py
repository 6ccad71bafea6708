"""One world of a value task: the steps that the learner gets, and the judge that keeps the rest."""

import numpy as np

from sparse_envs.control import DOMAINS, Domain
from sparse_harness.contract.ledger import recording_spec
from sparse_harness.contract.model import Model
from sparse_harness.contract.transitions import Transitions
from sparse_harness.errors import UsageError
from sparse_harness.tasks.task import Seeds, Task
from sparse_harness.tracks.trial import Outcome, Trial
from sparse_harness.tracks.value.scorer import check_size, fresh_samples, score_features
from sparse_harness.tracks.value.truth import load_truth

MIN_BUDGET, MAX_BUDGET = 10, 1_000_000


def value_trial(task: Task, seeds: Seeds) -> Trial:
    """Draw a world's trajectories. The domain and its test states are the same in every world."""
    domain = task_domain(task)
    data = on_policy_transitions(domain, task.budget, np.random.default_rng(seeds.episodes))

    def judge(model: Model) -> Outcome:
        check_size(model.decode(data.observations[:1]))
        # The fresh returns are drawn, and the true values read, only once the learner has returned.
        rng = np.random.default_rng(seeds.probes)
        fitting = fresh_samples(domain, rng)
        held_out = fresh_samples(domain, rng)
        return Outcome(*score_features(model, fitting, held_out, load_truth(task.env), rng))

    return Trial(recording_spec(data, n_latents=None, discount=1.0, seed=seeds.learner), data, judge)


def task_domain(task: Task) -> Domain:
    """Return the domain of a value task, or refuse a task that this track cannot run."""
    if task.env not in DOMAINS:
        raise UsageError(f"Task {task.name!r} has env={task.env!r}. Use one of {', '.join(DOMAINS)}.")
    if task.settings:
        raise UsageError(f"Task {task.name!r} has settings, but the value domains take none. Remove them.")
    if not MIN_BUDGET <= task.budget <= MAX_BUDGET:
        raise UsageError(
            f"Task {task.name!r} has budget={task.budget}. Use {MIN_BUDGET} to {MAX_BUDGET:,} steps."
        )
    return DOMAINS[task.env]


def on_policy_transitions(domain: Domain, n_steps: int, rng: np.random.Generator) -> Transitions:
    """Return exactly `n_steps` steps of the domain's policy. An unfinished last episode is truncated."""
    steps = domain.sample(n_steps, rng)
    # Taken by index, since a slice would be a view that still holds the steps past the budget.
    steps = steps.take(np.arange(n_steps))
    return Transitions(
        steps.states,
        np.eye(domain.n_actions)[steps.actions],
        steps.next_states,
        actions=steps.actions,
        rewards=steps.rewards,
        terminated=steps.terminated,
        truncated=(np.arange(n_steps) == n_steps - 1) & ~steps.terminated,
        episodes=steps.episodes,
    )
