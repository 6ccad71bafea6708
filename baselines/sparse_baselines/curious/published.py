"""The paper's learner, with its settings as the defaults."""

import numpy as np

from sparse_baselines.curious.agent import Agent, prediction_error
from sparse_baselines.curious.joint import JOINT_DESIGNS, Joint
from sparse_baselines.curious.loop import Buffer, check_columns, check_features, steps_per_update, train
from sparse_baselines.curious.sparse_model import DescentModel, Design
from sparse_baselines.curious.sparsity import FORMS, Sparsity
from sparse_baselines.curious.two_stage import TwoStage
from sparse_envs import check_choice, check_count, check_flag, check_number
from sparse_harness import Model, Problem

MIN_UPDATES = 25
EPISODES_PER_UPDATE = 20
UPDATES_PER_ROUND = 10


def learn(
    problem: Problem,
    *,
    curiosity: float = 1.0,
    design: str = "two-stage",
    n_optimisers: int = 1,
    sparsity: str = "penalty",
    p: float = 1.0,
    sparsity_weight: float = 1.0,
    n_nonzero: int | None = None,
    radius: float | None = None,
    temperature: bool = False,
    degeneracy_weight: float = 1.0,
    n_optimiser_steps: int | None = None,
    learning_rate: float = 5e-3,
    start_deviation: float = 5.0,
    policy_learning_rate: float = 1e-3,
    buffer_size: int = 5000,
) -> Model:
    """Volodin's curiosity-driven sparse learner, as published.

    Args:
        curiosity: the weight of the model's error in the agent's reward. 0 turns it off.
        design: `"two-stage"`, or a design that trains the decoder `D` and the model `M` together.
            `"joint-features"` fits `D o' - M [D o, u]`, and keeps `D` from degenerating by the loss
            `R D o - o` of a trained `R`. `"joint-observations"` fits `o' - R M [D o, u]` instead.
            `"joint-inverse"` is as the first, with the l1 norm of `pinv(D)` in place of that loss.
        n_optimisers: 1 for the sum of the losses, or 2 to give the non-degeneracy loss its own.
        sparsity: `"penalty"` is the sum of `abs(m)^p`, and `"tail"` leaves the largest entries out of it.
            `"count"` keeps only those entries, and `"ball"` projects onto an l1 ball.
        p: the exponent of `"penalty"` and `"tail"`, from 0.01 to 1.
        sparsity_weight, degeneracy_weight: the weights of the two losses.
        n_nonzero, radius: the entries that `"count"` and `"tail"` keep, and the size of `"ball"`. By
            default, one for each feature and each input.
        temperature: every 100 steps, tighten sparsity by 5% if the counted entries' relative squared error
            is within 0.001 of the observation model's. Relax it by a third if it is not, and has stalled
            for 3 checks.
        n_optimiser_steps: in all. By default one for every 4 steps of the budget, and at least 10,000.
        learning_rate, policy_learning_rate: of Adam on the sparse model, and of SGD on the agent.
        start_deviation: the decoder starts at the identity plus Gaussian noise of this size.
        buffer_size: the steps that are kept for fitting.

    Raises:
        ValueError: if a setting is out of range.
        Unsupported: beyond 128 features, or 1,024 observations and inputs together.
    """
    check_columns(problem)
    check_choice("design", design, ("two-stage", *JOINT_DESIGNS))
    check_choice("sparsity", sparsity, FORMS)
    check_flag("temperature", temperature)
    curiosity = check_number("curiosity", curiosity, 0, 1e6)
    rng = np.random.default_rng(problem.seed)
    buffer = Buffer(problem, buffer_size, rng)
    shape = check_features(min(problem.n_latents or problem.n_obs, problem.n_obs)), problem.n_obs
    decoder = np.eye(*shape) + rng.normal(0, check_number("start_deviation", start_deviation, 0, 1e6), shape)
    n_entries = len(decoder) + problem.n_inputs
    form = Sparsity(
        form=sparsity,
        weight=check_number("sparsity_weight", sparsity_weight, 0, 1e6),
        p=check_number("p", p, 0.01, 1),
        n_nonzero=n_entries if n_nonzero is None else check_count("n_nonzero", n_nonzero, 1),
        radius=n_entries if radius is None else check_number("radius", radius, 1e-6),
    )
    losses: Design = (
        TwoStage(decoder, form)
        if design == "two-stage"
        else Joint(design, decoder, problem.n_inputs, form, rng)
    )
    n_steps = max(10_000, problem.remaining // 4) if n_optimiser_steps is None else n_optimiser_steps
    model = DescentModel(
        losses,
        n_steps=check_count("n_optimiser_steps", n_steps, 1),
        n_optimisers=check_count("n_optimisers", n_optimisers, 1, 2),
        learning_rate=check_number("learning_rate", learning_rate, 0, 10),
        degeneracy_weight=check_number("degeneracy_weight", degeneracy_weight, 0, 1e6),
        temperature=temperature,
    )
    agent = Agent(
        model.decoder,
        rng.normal(0, 0.01, (problem.n_actions, len(decoder) + 1)),
        learning_rate=check_number("policy_learning_rate", policy_learning_rate, 0, 10),
        discount=problem.discount,
        rng=rng,
    )
    return train(
        problem,
        agent,
        model,
        buffer,
        lambda batch: (
            batch.rewards + curiosity * prediction_error(model.predict(batch), batch.next_observations)
        ),
        steps_per_update=steps_per_update(problem, MIN_UPDATES, EPISODES_PER_UPDATE),
        updates_per_round=UPDATES_PER_ROUND,
    )
