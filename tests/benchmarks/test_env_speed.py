"""Every family and mixing, as a single and as a vector environment, and `make` and `collect`.

The floor of a vector form is bare NumPy: the same equations with the same outputs, one generator for all the
copies, and no checks.
"""

import itertools
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import RGBImgObsWrapper, RGBImgPartialObsWrapper

from sparse_envs import ground_truth
from sparse_harness import Problem
from sparse_harness.tasks.task import PUBLIC_KEY, Task, run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.registry import open_trial
from sparse_harness.tracks.suites import load_suite

LINEAR = {
    "increment": ("VectorIncrement-v0", {}),
    "locked": ("LockedIncrement-v0", {}),
    "combination": ("CombinationLock-v0", {"horizon": 100}),
    "bandit": ("SparseBandit-v0", {}),
    "passive": ("SparsePassive-v0", {}),
    "linear": ("SparseLinear-v0", {}),
    "continuous": ("SparseLinear-v0", {"actions": "continuous"}),
    "reach": ("SparseReach-v0", {}),
}
NOT_LINEAR = {
    "mechanisms": ("SparseMechanisms-v0", {}),
    "sines": ("SparseMechanisms-v0", {"mechanism": "action-cyclic"}),
    "lag-linear": ("LagLinear-v0", {"mixing": "linear"}),
    "lag-nonlinear": ("LagNonlinear-v0", {"mixing": "linear"}),
    "ring": ("HiddenRing-v0", {"mixing": "linear"}),
}
FAMILIES = LINEAR | NOT_LINEAR
MIXINGS = ["nonlinear", "curved", "mlp", "leaky", "sprites"]
GENERATORS = pytest.mark.xfail(reason="Each copy's own generator is called for each episode.")
CLOSE = pytest.mark.xfail(reason="The figure lies within the machine's noise of the target.")
GOALS = pytest.mark.xfail(reason="Each episode draws a goal, and each step returns it.")
BOUNDS = pytest.mark.xfail(reason="Each step also checks the bounds, and takes a second product.")
SHORT_OF_NUMPY = dict.fromkeys(["lag-linear", "lag-nonlinear", "ring"], GENERATORS) | {"reach": GOALS}
SHORT_OF_NUMPY |= {"passive-small": CLOSE, "continuous-small": CLOSE, "sines": CLOSE}
SHORT_OF_CARTPOLE = {"reach": GOALS, "continuous-large": BOUNDS}


def every_family(marks):
    """Run a test on each family at both sizes, with the mark that `marks` has for the case or its family."""
    cases = [
        pytest.param(family, size, marks=marks.get(f"{family}-{size}", marks.get(family, ())))
        for family in FAMILIES
        for size in ("small", "large")
    ]
    return pytest.mark.parametrize(("family", "size"), cases)


def made(family, n_latents, n_copies=None, **more):
    env_id, arguments = FAMILIES[family]
    arguments = arguments | more | {"n_latents": n_latents}
    with warnings.catch_warnings(action="ignore"):
        return gym.make_vec(env_id, n_copies, **arguments) if n_copies else gym.make(env_id, **arguments)


def largest(family):
    return 32 if family in NOT_LINEAR or family == "combination" else 50


def some_actions(env, n_steps):
    env.action_space.seed(0)
    return list(itertools.islice(itertools.cycle([env.action_space.sample() for _ in range(7)]), n_steps))


def stepper(env, n_steps=2000):
    actions = some_actions(env, n_steps)
    env.reset(seed=0)

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return play


def vector_stepper(envs, actions):
    envs.reset(seed=0)

    def play():
        for batch in actions:
            envs.step(batch)

    return play


def leaky(values):
    return np.maximum(values, 0.2 * values)


def equation(family, dynamics):
    """Return the next states as a function of the last two, the inputs and the noise."""
    if family in ("increment", "locked"):
        return lambda s, past, u, noise: s + u
    if family == "combination":
        return lambda s, past, u, noise: s + u @ dynamics.A_a.T
    if family in LINEAR:
        return lambda s, past, u, noise: s @ dynamics.A_s.T + u @ dynamics.A_a.T + noise
    if family == "sines":
        children, parents = np.nonzero(dynamics.G)
        w, p, sums = (
            dynamics.frequencies[children],
            dynamics.phases[children],
            np.eye(len(dynamics.G))[children],
        )
        return lambda s, past, u, noise: np.sin(w * u[:, parents] + p) @ sums + noise
    if family == "lag-linear":
        return lambda s, past, u, noise: s @ dynamics.B[0] + past @ dynamics.B[1] + noise
    if family == "lag-nonlinear":
        b1, b2 = dynamics.B
        return lambda s, past, u, noise: leaky(leaky(s @ b1) + leaky(past @ b2) + noise * (s + past) / 2)
    if family == "ring":
        return lambda s, past, u, noise: 0.99 * np.roll(s, 1, axis=1) + noise * s
    curves, (first, second) = dynamics.curves, dynamics.pairs.T

    def mechanisms(s, past, u, noise):
        x = curves.slopes * np.hstack([s, u])[:, dynamics.edges[:, 1]] + curves.shifts
        for shape, function in enumerate([np.tanh, np.sin, lambda y: np.exp(-y * y / 2)]):
            x[:, curves.shapes == shape] = function(x[:, curves.shapes == shape])
        x = (x - curves.centres) / curves.spreads
        return np.hstack([x, x[:, first] * x[:, second]]) @ dynamics.weights + noise

    return mechanisms


def bare(family, world, actions):
    """Return a function that plays these actions in episodes, each of which starts with a step of its own."""
    rng, shape = np.random.default_rng(0), (len(actions[0]), world.n_latents)
    move, one_hot, rows = equation(family, world.dynamics), np.eye(world.n_inputs), np.arange(shape[0])
    draw = (lambda size: rng.laplace(size=size)) if world.dynamics.laplace else rng.standard_normal
    counters = abs(world.A_a).argmax(axis=0) if world.masked else None

    def encode(s):
        if world.linear_encoder or world.sensors is not None:
            return s[:, : world.E.shape[1]] @ world.E.T
        return world.encode(s)

    def play():
        for time, a in enumerate(actions):
            if time % (world.horizon + 1) == 0:
                s = np.zeros(shape) if world.start_factor is None else draw(shape) @ world.start_factor.T
                past = goals = s
                for _ in range(world.horizon * (family == "reach")):
                    goals = move(goals, None, rng.uniform(-1, 1, a.shape), 0)
                masks = counters is not None and np.tile(counters == 0, (len(s), 1))
                shown = [encode(s)]
                continue
            u = one_hot[a] if a.ndim == 1 else a.astype(float)
            if world.masked:
                u[rows, a] = masks[rows, a]
            if family in ("increment", "locked"):
                top = s.max(axis=1)
                rewards = (top - s[rows, a]) / (top - s.min(axis=1) + 1e-300)
            else:
                rewards = s[:, -1] >= 8 if family == "combination" else s @ world.reward_weights
            noise = 0 if world.noise_factor is None else draw(shape) @ world.noise_factor.T
            s, past = move(s, past, u, noise), s
            if family == "reach":
                rewards = -((s - goals) ** 2).sum(axis=1)
            if world.masked:
                masks = (s[:, counters - 1] >= 4) | (counters == 0)
            shown = [encode(s), rewards]
        return shown

    return play


def against_bare(family, envs, n_steps=50):
    world = ground_truth(envs)
    actions = some_actions(envs, (world.horizon + 1) * -(-n_steps // (world.horizon + 1)))
    return vector_stepper(envs, actions), bare(family, world, actions)


@every_family(SHORT_OF_NUMPY)
def test_4096_copies_against_bare_numpy(family, size, ratio):
    envs = made(family, 10 if size == "small" else largest(family), 4096)
    assert ratio(*against_bare(family, envs), rounds=5) >= 0.8


@every_family(SHORT_OF_CARTPOLE)
def test_one_copy_against_cartpole(family, size, ratio):
    env = made(family, 10 if size == "small" else largest(family))
    assert ratio(stepper(env), stepper(gym.make("CartPole-v1")), rounds=15) >= (
        1 if family in LINEAR else 0.1
    )


@pytest.mark.parametrize("n_latents", [6, 24])
@pytest.mark.parametrize("mixing", MIXINGS)
def test_copies_of_a_mixing_against_bare_numpy_with_its_encoder(mixing, n_latents, ratio):
    envs = made("linear", n_latents, 64 if mixing == "sprites" else 4096, mixing=mixing)
    assert ratio(*against_bare("linear", envs), rounds=3) >= 0.8


@pytest.mark.parametrize("n_latents", [6, 24])
@pytest.mark.parametrize("mixing", MIXINGS)
def test_one_copy_of_a_mixing_against_cartpole(mixing, n_latents, ratio):
    ours, cartpole = stepper(made("linear", n_latents, mixing=mixing)), stepper(gym.make("CartPole-v1"))
    assert ratio(ours, cartpole) >= (0.05 if mixing == "sprites" else 0.3)


@pytest.mark.parametrize(("n_copies", "target"), [(64, 2), (4096, 1)])
def test_counters_against_native_cartpole(n_copies, target, ratio):
    actions = list(np.random.default_rng(0).integers(2, size=(105, n_copies)))
    ours, cartpole = (
        vector_stepper(gym.make_vec(env_id, n_copies, "vector_entry_point"), actions)
        for env_id in ("VectorIncrement-v0", "CartPole-v1")
    )
    assert ratio(ours, cartpole, rounds=50) >= target


@pytest.mark.parametrize("wrapper", [RGBImgPartialObsWrapper, RGBImgObsWrapper])
def test_frames_of_eight_sprites_against_minigrids(ratio, wrapper):
    ours = gym.make_vec("SparseLinear-v0", 64, n_latents=16, mixing="sprites")
    minigrid = gym.make_vec("MiniGrid-Empty-5x5-v0", 64, "sync", wrappers=[wrapper])
    actions = np.random.default_rng(0).integers(3, size=(10, 64))
    assert ratio(vector_stepper(ours, actions), vector_stepper(minigrid, actions), rounds=5) >= 5


@pytest.mark.parametrize("n_latents", [7, 28])
@pytest.mark.parametrize("family", ["increment", "linear", "mechanisms"])
def test_make_against_10_000_steps_of_cartpole(family, n_latents, ratio):
    seeds = itertools.count(100)
    cartpole = stepper(gym.make("CartPole-v1"), 10_000)
    assert ratio(lambda: made(family, n_latents, world_seed=next(seeds)), cartpole, rounds=3, pool=sum) > 0.02


@pytest.mark.parametrize("n_steps", [5000, 200_000])
def test_a_tasks_collect_against_the_vector_environment(n_steps, ratio):
    task = Task(name="t", env="SparseLinear-v0", settings={"n_latents": 14}, budget=n_steps)
    trials = [open_trial(task, run_seeds("dev", "t", 0)) for _ in range(5)]
    envs = made("linear", 14, min(n_steps // 50, 1024))
    peer = vector_stepper(envs, some_actions(envs, n_steps // envs.num_envs))
    assert ratio(lambda: trials.pop().problem().collect(), peer, rounds=5) > 0.1


@pytest.mark.parametrize("n_steps", [2000, 20_000])
def test_collect_from_a_users_environment_against_a_plain_loop(n_steps, ratio):
    env = gym.make("CartPole-v1")

    def loop():
        steps, observation = [], env.reset(seed=0)[0]
        for _ in range(n_steps):
            action = env.action_space.sample()
            after, reward, terminated, truncated, _ = env.step(action)
            steps.append((observation, action, after, reward))
            observation = env.reset()[0] if terminated or truncated else after
        return [np.array(column) for column in zip(*steps, strict=True)]

    assert ratio(lambda: Problem.from_env(env, n_steps).collect(), loop, rounds=3) > 0.1


def assert_drawn_within_five_seconds(benchmark, draw, n_worlds):
    indices = itertools.count()
    benchmark.pedantic(lambda: draw(next(indices)), rounds=n_worlds)
    if benchmark.disabled:
        pytest.skip("benchmarks are disabled")
    assert benchmark.stats.stats.max < 5


@pytest.mark.parametrize("task", load_suite("ladder").tasks, ids=lambda task: task.name)
def test_the_worlds_of_every_rung_are_drawn_within_five_seconds(benchmark, task):
    assert_drawn_within_five_seconds(
        benchmark, lambda index: task_world(task, run_seeds(PUBLIC_KEY, task.name, index)), n_worlds=10
    )


LARGE_WORLDS = {
    "continuous": ("SparseLinear-v0", {"n_latents": 40, "actions": "continuous"}),
    "curved": ("SparseLinear-v0", {"n_latents": 40, "mixing": "curved", "depth": 8}),
    "sprites": ("SparseLinear-v0", {"n_latents": 32, "mixing": "sprites", "image_size": 128}),
    "lock": ("CombinationLock-v0", {"n_latents": 32, "mixing": "sprites"}),
}


@pytest.mark.parametrize(("env_id", "arguments"), LARGE_WORLDS.values(), ids=LARGE_WORLDS)
def test_a_world_beyond_the_ladders_is_drawn_within_five_seconds(benchmark, env_id, arguments):
    assert_drawn_within_five_seconds(
        benchmark, lambda seed: gym.make(env_id, world_seed=seed, **arguments), n_worlds=5
    )


def test_the_import_against_gymnasiums(benchmark):
    code = (
        "from time import perf_counter as now; a = now(); import gymnasium; b = now(); "
        "import sparse_envs; print(b - a, now() - b)"
    )
    samples = []
    benchmark.pedantic(
        lambda: samples.append(subprocess.check_output([sys.executable, "-c", code]).split()), rounds=7
    )
    gymnasium_s, added_s = np.array(samples, dtype=float).min(axis=0)
    print(f"\nimport sparse_envs adds {added_s * 1000:.1f} ms to Gymnasium's {gymnasium_s * 1000:.0f} ms")
    assert added_s < 0.05
