"""`SparseMechanisms-v0` against its equations, and against the conditions of Lachapelle et al.'s theorem."""

import itertools
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp, kstest

from sparse_envs import ground_truth
from sparse_envs.dynamics.curves import draw_graph
from sparse_envs.dynamics.mechanisms import MECHANISMS
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import shipped_suites, shipped_tasks


def wave(i, x):
    return math.sin((i + 3) / math.pi * x + i)


EQUATIONS = {
    "action-diagonal": lambda i, s, u: math.sin(u[i]),
    "action-cyclic": lambda i, s, u: wave(i, u[i]) + wave(i, u[i - 1]),
    "time-diagonal": lambda i, s, u: s[i] + 0.5 * math.sin(s[i]),
    "time-triangular": lambda i, s, u: s[i] + 0.5 * sum(wave(i, s[j]) for j in range(i + 1)),
}
PUBLIC_WORLDS = [
    pytest.param(task, index, id=f"{task.name}/{index}")
    for task in shipped_suites()["mechanisms"].tasks
    for index in range(5 if task.name == "controlled-10" else 1)
]


def make(mechanism="random", n_latents=10, **arguments):
    return gym.make("SparseMechanisms-v0", mechanism=mechanism, n_latents=n_latents, **arguments)


def changes(world, replace):
    """Return the `(n_parents, N, n_latents)` changes when one argument at a time is replaced."""
    states, inputs, effects = world.probes(2000, np.random.default_rng(0))
    causes = np.hstack([states, inputs])
    moved = [np.where(chosen, replace(causes), causes) for chosen in np.eye(causes.shape[1], dtype=bool)]
    after = [world.transition(*np.hsplit(each, [world.n_latents])) for each in moved]
    return (np.array(after) - effects) / effects.std(axis=0)


@pytest.mark.parametrize("mechanism", EQUATIONS)
def test_a_step_follows_the_published_equation(mechanism):
    env = make(mechanism, process_noise=0, mixing="mlp")
    state = np.linspace(-2, 1.5, 10)
    env.action_space.seed(0)
    action = env.action_space.sample()
    env.reset(options={"state": state})
    observation, _, _, truncated, info = env.step(action)
    expected = [EQUATIONS[mechanism](i, state, info["inputs"]) for i in range(10)]
    np.testing.assert_allclose(ground_truth(env).decode(observation), expected, atol=1e-9)
    assert truncated == mechanism.startswith("time")
    assert env.action_space == (gym.spaces.Discrete(1) if truncated else gym.spaces.Box(-2, 2, (10,)))


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_noise_is_independent_and_of_deviation_one_hundredth(mechanism):
    envs = gym.make_vec("SparseMechanisms-v0", 2000, mechanism=mechanism)
    world = ground_truth(envs)
    states = world.decode(envs.reset(seed=0)[0])
    observations, *_, info = envs.step(envs.action_space.sample())
    noise = world.decode(observations) - world.transition(states, info["inputs"])
    np.testing.assert_allclose(np.cov(noise.T / 0.01), np.eye(5), atol=0.15)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.filterwarnings("ignore:.*space m..imum value is -?infinity")
@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")  # The published actions reach 2.
def test_gymnasiums_checker_passes_and_the_vector_form_equals_single_copies(mechanism):
    arguments = {"mechanism": mechanism, "mixing": "mlp", "observation_noise": 0.01}
    check_env(make(**arguments, render_mode="rgb_array", horizon=3).unwrapped)
    native, peer = (
        gym.make_vec("SparseMechanisms-v0", 3, mode, **arguments) for mode in ("vector_entry_point", "sync")
    )
    np.testing.assert_allclose(native.reset(seed=1)[0], peer.reset(seed=1)[0], atol=1e-9)
    for _ in range(5):
        actions = native.action_space.sample()
        for ours, theirs in zip(native.step(actions)[:4], peer.step(actions)[:4], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("mechanism", ["action-diagonal", "action-cyclic"])
def test_without_memory_the_first_state_is_distributed_as_the_next(mechanism):
    world = ground_truth(make(mechanism, horizon=1))
    probes = world.probes(4000, np.random.default_rng(0))
    assert ks_2samp(probes.states, probes.next_states).pvalue.min() > 1e-3


@pytest.mark.parametrize(("task", "index"), PUBLIC_WORLDS)
def test_a_public_world_has_its_graph_no_weak_edge_and_meets_the_theorem(task, index):
    world = task_world(task, run_seeds(PUBLIC_KEY, task.name, index))
    graph = world.graph
    strengths = np.sqrt(np.mean(changes(world, np.random.default_rng(1).permutation) ** 2, axis=1)).T
    assert ((strengths > 0) == graph).all()
    assert strengths[graph].min() > 0.25
    jacobians = changes(world, lambda causes: causes + 1e-6).transpose(1, 2, 0)[:, graph]
    # The differences are exact to about 1e-6, so dependent Jacobians would fall far below this tolerance.
    assert np.linalg.matrix_rank(jacobians / np.linalg.norm(jacobians, axis=0), tol=1e-3) == graph.sum()
    sets = np.vstack([graph[:, :10], graph.T])  # The parents of each latent, and the children of anything.
    for latent in range(10):
        assert np.flatnonzero(sets[sets[:, latent]].all(axis=0)).tolist() == [latent]


@pytest.mark.parametrize("seed", range(3))
def test_random_mechanisms_are_stable_and_half_are_not_additive(seed):
    world = ground_truth(make(world_seed=seed))
    rng = np.random.default_rng(0)
    states = rng.normal(0, 100, (8, 10))
    for inputs in rng.uniform(-2, 2, (1000, 10)):
        states = world.transition(states, np.tile(inputs, (8, 1)))
    assert abs(states).max() < 10
    assert np.ptp(states, axis=0).max() < 1e-6  # Under the same actions, every start is forgotten.
    first, second = rng.uniform(-2, 2, (2, 20, 20))
    mixed = np.zeros(10)
    for chosen in np.eye(20, dtype=bool):
        corners = [first, second, np.where(chosen, first, second), np.where(chosen, second, first)]
        a, b, c, d = (world.transition(*np.hsplit(corner, [10])) for corner in corners)
        mixed += abs(a + b - c - d).max(axis=0)
    assert np.count_nonzero(mixed > 1e-9) == 5


@pytest.mark.parametrize("even", [False, True])
@settings(max_examples=100)
@given(st.integers(0, 2**32 - 1), st.integers(1, 12), st.integers(0, 3), st.integers(1, 4))
def test_a_random_graph_has_its_sizes_every_self_loop_and_no_cycle_of_two(
    even, seed, n, n_parents, n_targets
):
    n_parents = min(n_parents, (n - 1) // 2)
    n_targets = min(n_targets, n)
    graph = draw_graph(np.random.RandomState(seed), n, n, n_parents, n_targets, even=even)
    among, driven = np.hsplit(graph, [n])
    assert not even or (among.sum(axis=0) == 1 + n_parents).all()
    assert ((among & among.T) == np.eye(n)).all()
    assert (among.sum(axis=1) == 1 + n_parents).all()
    assert (driven.sum(axis=0) == n_targets).all()
    assert (driven.sum(axis=1) == n_targets).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 35, 84])
def test_a_seed_whose_first_graph_gives_a_latent_too_many_children_has_a_world(seed):
    world = ground_truth(make(world_seed=seed))
    assert (world.graph.sum(axis=0) == 2).all()
    strengths = np.sqrt(np.mean(changes(world, np.random.default_rng(1).permutation) ** 2, axis=1)).T
    assert strengths[world.graph].min() > 0.25


def test_the_mechanisms_depend_on_the_seed_alone_and_survive_a_pickle():
    worlds = [ground_truth(make(**arguments)) for arguments in ({}, {"process_noise": 1, "horizon": 2})]
    worlds.append(pickle.loads(pickle.dumps(worlds[0])))
    results = [world.transition(np.ones(10), np.ones(10)) for world in worlds]
    assert all((a == b).all() for a, b in itertools.pairwise(results))
    assert (ground_truth(make(world_seed=1)).graph != worlds[0].graph).any()
    assert worlds[0].A_s is None and worlds[0].A_a is None
    assert not worlds[0].graph.flags.writeable


def test_the_mlp_is_the_published_network_standardised():
    world = ground_truth(make("action-cyclic", mixing="mlp"))
    hidden = states = world.probes(5000, np.random.default_rng(0)).states
    assert [layer.weights.shape for layer in world.encoder.layers] == [(20, 10), (20, 20), (20, 20)]
    for layer in world.encoder.layers:
        np.testing.assert_allclose(layer.weights.T @ layer.weights, np.eye(hidden.shape[1]), atol=1e-12)
        hidden = hidden @ layer.weights.T
        hidden = np.where(hidden > 0, hidden, 0.2 * hidden)
    last = world.E / np.linalg.norm(world.E, axis=1, keepdims=True)
    np.testing.assert_allclose(last.T @ last, np.eye(20), atol=1e-12)
    output = hidden @ last.T
    standardised = (output - output.mean(axis=0)) / output.std(axis=0)
    assert np.sqrt(np.mean((world.encode(states) - standardised) ** 2)) < 0.05
    np.testing.assert_allclose(world.decode(world.encode(states)), states, atol=1e-9)


@pytest.mark.parametrize("env_id", ["SparseLinear-v0", "OpenSpiel-v0"])
def test_a_linear_world_has_a_graph_and_a_transition_too(env_id):
    world = ground_truth(gym.make(env_id))
    assert (world.graph == (np.hstack([world.A_s, world.A_a]) != 0)).all()
    probes = world.probes(50, np.random.default_rng(0))
    np.testing.assert_allclose(world.transition(probes.states, probes.inputs), probes.next_states, atol=1e-12)
    with pytest.raises(ValueError, match=r"Use \(N, "):
        world.transition(probes.states, probes.inputs[1:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mechanism": "sines"}, "Use one of 'random'"),
        ({"n_latents": 33}, "from 1 to 32"),
        ({"n_latents": 4, "n_parents": 2}, "from 0 to 1"),
        ({"n_actions": 0}, "from 1 to 20"),
        ({"horizon": 0}, "from 1 to 1,000"),
        ({"mechanism": "action-cyclic", "n_latents": 2}, "from 3 to 32"),
        ({"mechanism": "time-diagonal", "n_parents": 1}, "n_parents=1 means nothing"),
        ({"mechanism": "action-diagonal", "initial_deviation": 1}, "initial_deviation=1 means nothing"),
        ({"mixing": "mlp", "n_obs": 9}, "from 10 to 1,024"),
        ({"mixing": "mlp", "condition_number": 2}, "means nothing with mixing='mlp'"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)


@pytest.mark.parametrize("name", ["action-cyclic", "time-diagonal"])
def test_collect_plays_uniform_actions_and_whole_episodes(name):
    task = shipped_tasks()[name]
    seeds = run_seeds(PUBLIC_KEY, name, 0)
    problem = open_trial(task, seeds).problem()
    data = problem.collect(3000)
    assert (np.bincount(data.episodes) == problem.horizon).all()
    if name == "action-cyclic":
        assert kstest(data.inputs.ravel(), "uniform", (-2, 4)).pvalue > 1e-3
    world = task_world(task, seeds)
    expected = world.encode(world.transition(world.decode(data.observations), data.inputs))
    assert np.median(abs(data.next_observations - expected)) < 0.1
