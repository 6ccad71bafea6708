import itertools
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import RGBImgObsWrapper, RGBImgPartialObsWrapper

import sparse_envs  # noqa: F401
from sparse_harness.tasks.task import PUBLIC_KEY, run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.suites import load_suite


def stepper(env_id):
    env, actions = gym.make(env_id), list(np.random.default_rng(0).integers(2, size=2000))
    env.reset(seed=0)

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return play


def vector_stepper(env_id, n_copies):
    envs = gym.make_vec(env_id, n_copies, "vector_entry_point")
    actions = list(np.random.default_rng(0).integers(2, size=(105, n_copies)))
    envs.reset(seed=0)

    def play():
        for batch in actions:
            envs.step(batch)

    return play


def test_one_copy_against_cartpole(ratio):
    assert ratio(stepper("VectorIncrement-v0"), stepper("CartPole-v1"), rounds=50) >= 1.5


@pytest.mark.parametrize(("n_copies", "target"), [(64, 3), (4096, 1)])
def test_the_vector_form_against_native_cartpole(ratio, n_copies, target):
    ours, cartpole = (vector_stepper(env_id, n_copies) for env_id in ("VectorIncrement-v0", "CartPole-v1"))
    assert ratio(ours, cartpole, rounds=100) >= target


@pytest.mark.parametrize("wrapper", [RGBImgObsWrapper, RGBImgPartialObsWrapper])
def test_frames_of_eight_sprites_against_minigrids(ratio, wrapper):
    ours = gym.make_vec("SparseLinear-v0", 64, n_latents=16, mixing="sprites")
    minigrid = gym.make_vec("MiniGrid-Empty-5x5-v0", 64, "sync", wrappers=[wrapper])
    actions = np.random.default_rng(0).integers(3, size=(10, 64))

    def player(envs):
        envs.reset(seed=0)
        return lambda: [envs.step(batch) for batch in actions]

    assert ratio(player(ours), player(minigrid), rounds=5) >= 5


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
