"""No rung of the `ladder` suite can be had without the skill that its ladder is about."""

from dataclasses import replace

import numpy as np
import pytest

from sparse_harness import Model, Transitions
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.recovery.metrics import RecoveryOptions
from sparse_harness.tracks.recovery.scoring.judge import judge
from sparse_harness.tracks.recovery.scoring.probes import draw_probes
from sparse_harness.tracks.recovery.trials.simulated import task_rules, task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import find_task, load_suite

SUITE = load_suite("ladder")


def on_worlds(wanted):
    """Run a test on the public worlds of the wanted tasks. The first of each is among the quick tests."""
    cases = [
        pytest.param(
            task,
            run_seeds(PUBLIC_KEY, task.name, index),
            id=f"{task.name}/{index}",
            marks=pytest.mark.slow if index else [],
        )
        for task in filter(wanted, SUITE.tasks)
        for index in range(SUITE.n_worlds)
    ]
    assert cases
    return pytest.mark.parametrize(("task", "seeds"), cases)


def uniform(n_actions, rng):
    return lambda observations, masks: np.where(masks, rng.random(masks.shape), -1).argmax(axis=1)


def least_tried(n_actions, rng):
    counts = np.zeros(n_actions)

    def policy(observations, masks):
        actions = np.zeros(len(masks), dtype=int)
        for copy in rng.permutation(len(masks)):
            actions[copy] = np.where(masks[copy], counts + rng.random(n_actions), np.inf).argmin()
            counts[actions[copy]] += 1
        return actions

    return policy


def play(task, seeds, player):
    """Return whether the true decoder is solved on a player's steps, and which counters those moved."""
    world = task_world(task, seeds)
    trial = open_trial(task, seeds)
    data = trial.problem().collect(policy=player(world.n_actions, np.random.default_rng(seeds.learner)))
    return trial.judge(Model(world.decode)).scores["solved"], (data.inputs @ world.A_a.T).any(axis=0)


def test_there_are_five_ladders_of_four_ever_larger_rungs():
    ladders = ["dense", "few-actions", "curved", "sprites", "lock"]
    assert [(task.ladder, task.rung) for task in SUITE.tasks] == [
        (ladder, rung) for ladder in ladders for rung in (1, 2, 3, 4)
    ]
    sizes = np.reshape([task.settings["n_latents"] for task in SUITE.tasks], (5, 4))
    assert (np.diff(sizes) > 0).all() and SUITE.n_worlds == 5


@on_worlds(lambda task: task.ladder == "sprites")
def test_the_sprites_true_places_are_not_solved(task, seeds):
    world = task_world(task, seeds)
    rng = np.random.default_rng(seeds.probes)
    probes = draw_probes(world, rng)
    steps = world.probes(task.budget, rng)

    def result(features):
        data = Transitions(features(steps.states), steps.inputs, features(steps.next_states))
        shown = replace(probes, observations=features(probes.latents))
        return judge(Model(np.eye(world.n_latents)), shown, data, task_rules(task, world), rng).scores

    places = result(lambda states: world.encoder.places(states).reshape(states.shape))
    unsquashed_places = result(lambda states: states @ world.E.T)
    assert not places["solved"] and places["recovery"] < 0.8
    assert unsquashed_places["valid"] and not unsquashed_places["sparse"]
    assert result(lambda states: states)["solved"]


@on_worlds(lambda task: task.settings.get("mixing") == "curved")
def test_no_linear_decoder_is_valid_behind_a_curved_mixing(task, seeds):
    world = task_world(task, seeds)
    probes = draw_probes(world, np.random.default_rng(seeds.probes))
    # Least squares on the probes themselves is the best that any linear decoder can do there.
    regressors = np.column_stack([probes.observations, np.ones(len(probes.latents))])
    weights = np.linalg.lstsq(regressors, probes.latents)[0]
    losses = (probes.latents - regressors @ weights).var(axis=0) / probes.latents.var(axis=0)
    # The lock's counters rise together, so their states lie near one curve, and less of the bending shows.
    assert losses.max() > (3 if task.ladder == "curved" else 1) * RecoveryOptions.of(task).tolerance
    model = Model(weights[:-1].T, state_matrix=world.A_s, action_matrix=world.A_a)
    scores = open_trial(task, seeds).judge(model).scores
    assert not scores["valid"] and "is not decodable" in scores["reason"]


@pytest.mark.parametrize("player", [uniform, least_tried])
@on_worlds(lambda task: task.ladder == "lock" and task.rung > 1)
def test_undirected_play_solves_no_lock_past_the_first_even_with_the_true_decoder(task, seeds, player):
    solved, moved = play(task, seeds, player)
    assert not solved and not moved[-2:].any()


def test_least_tried_play_solves_most_worlds_of_the_first_lock():
    task = find_task("lock-3")
    worlds = [run_seeds(PUBLIC_KEY, task.name, index) for index in range(SUITE.n_worlds)]
    assert sum(play(task, seeds, least_tried)[0] for seeds in worlds) >= 3


@on_worlds(lambda task: task.ladder == "lock" and "mixing" not in task.settings)
def test_a_model_of_a_plain_lock_cannot_leave_out_an_action(task, seeds):
    world = task_world(task, seeds)
    probes = draw_probes(world, np.random.default_rng(seeds.probes))
    # Leaving one out costs its counter an error of 1 whenever it is taken.
    losses = probes.inputs.mean(axis=0) / (probes.latents.var(axis=0) @ abs(world.A_a))
    assert losses.min() > RecoveryOptions.of(task).tolerance
    without = world.A_a * (np.arange(world.n_actions) != losses.argmin())
    model = Model(world.decode, state_matrix=world.A_s, action_matrix=without)
    assert "is mispredicted" in open_trial(task, seeds).judge(model).scores["reason"]
