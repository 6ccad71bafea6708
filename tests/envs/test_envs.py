import copy
import json
import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from scipy import stats

from sparse_envs import ground_truth

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*space m..imum value is -?infinity")
SIMULATED = [
    spec.id for spec in gym.registry.values() if str(spec.entry_point).startswith("sparse_envs.envs")
]
# These have files of their own.
IDS = [env_id for env_id in SIMULATED if not env_id.startswith(("SparseMechanisms", "Lag", "HiddenRing"))]
NOISY = {"n_obs": 8, "observation_noise": 0.1, "process_noise": 0.1}
SPRITES = {"mixing": "sprites", "n_latents": 4, "image_size": 24}
every_id = pytest.mark.parametrize("env_id", IDS)


def rollout(env, n_steps, seed=0):
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n_steps):
        rows.append(env.step(rng.integers(env.action_space.n)))
        if rows[-1][3]:
            env.reset()
    return rows


def test_all_six_ids_are_swept():
    assert len(IDS) == 6


@every_id
@pytest.mark.parametrize(
    "arguments", [{}, {**NOISY, "mixing": "nonlinear"}, {**NOISY, "mixing": "curved", "depth": 3}, SPRITES]
)
def test_gymnasium_accepts_it(env_id, arguments):
    check_env(gym.make(env_id, **arguments).unwrapped)


@pytest.mark.parametrize("env_id", ["SparseBandit-v0", "SparseLinear-v0"])
@pytest.mark.parametrize("arguments", [{}, {"keep_dynamics": True, "mixing": "curved"}, SPRITES])
def test_gymnasium_accepts_continuous_actions(env_id, arguments):
    check_env(gym.make(env_id, actions="continuous", **arguments).unwrapped)


@every_id
def test_long_rollouts_stay_in_the_space_and_share_no_memory(env_id):
    env = gym.make(env_id, **NOISY)
    env.reset(seed=0)
    rows = rollout(env, 500)
    assert all(env.observation_space.contains(row[0]) and type(row[1]) is float for row in rows)
    assert {key for row in rows for key in row[4]} <= {"inputs", "action_mask"}
    arrays = [array for row in rows[:30] for array in (row[0], *row[4].values())]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


@every_id
@pytest.mark.parametrize("mixing", ["linear", "nonlinear", "curved"])
def test_steps_follow_the_true_equations(env_id, mixing):
    env = gym.make(env_id, process_noise=0, n_obs=7, mixing=mixing)
    world = ground_truth(env)
    state = world.decode(env.reset(seed=1)[0])
    for observation, _, _, _, info in rollout(env, world.horizon):
        state = world.A_s @ state + world.A_a @ info["inputs"]
        np.testing.assert_allclose(world.decode(observation), state, atol=1e-9)
        if mixing != "curved":
            assert np.allclose(observation, world.E @ state) == (mixing == "linear")
    assert world.linear_encoder == (mixing == "linear")


def test_a_world_seed_gives_one_world_everywhere():
    code = (
        "import gymnasium as gym, json, sys\n"
        "envs = [gym.make('sparse_envs:' + name, world_seed=3) for name in sys.argv[1:]]\n"
        "from sparse_envs import ground_truth\n"
        "print(json.dumps([ground_truth(env).E.tolist() for env in envs]))"
    )
    elsewhere = json.loads(subprocess.check_output([sys.executable, "-c", code, *IDS]))
    for env_id, encoder in zip(IDS, elsewhere, strict=True):
        env = gym.make(env_id, world_seed=3)
        env.reset(seed=99)
        for mode in ("sync", "vector_entry_point"):
            assert ground_truth(gym.make_vec(env_id, 2, mode, world_seed=3)).E.tolist() == encoder
        assert ground_truth(env).E.tolist() == encoder != ground_truth(gym.make(env_id)).E.tolist()


@every_id
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_the_episode(env_id, clone):
    env = gym.make(env_id, **NOISY)
    env.reset(seed=0)
    rollout(env, 7)
    twin = clone(env)
    np.testing.assert_equal(rollout(twin, 70), rollout(env, 70))
    with pytest.raises(ValueError, match="read-only"):
        ground_truth(twin).E[0, 0] = 0


@pytest.mark.parametrize("arguments", [{"mixing": "curved"}, {"actions": "continuous", **SPRITES}])
def test_a_pickled_world_is_the_same_and_read_only(arguments):
    world = ground_truth(gym.make("SparseLinear-v0", **arguments))
    twin = pickle.loads(pickle.dumps(world))
    np.testing.assert_array_equal(*(each.encode(np.ones(world.n_latents)) for each in (world, twin)))
    assert not twin.E.flags.writeable and not twin.A_s.flags.writeable


def test_the_truth_is_read_only():
    world = ground_truth(gym.make("SparseLinear-v0"))
    with pytest.raises(ValueError, match="read-only"):
        world.A_s[0, 0] = 1
    with pytest.raises(AttributeError):
        world.E = None
    with pytest.raises(ValueError, match="no ground truth"):
        ground_truth(gym.make("CartPole-v1"))


def test_a_spec_with_numpy_arguments_survives_json():
    a_s = np.array([[0.5, 0.0], [0.0, -0.4]])
    env = gym.make("SparseLinear-v0", A_s=a_s, A_a=np.eye(2), world_seed=np.int64(4))
    again = ground_truth(gym.make(EnvSpec.from_json(env.spec.to_json())))
    np.testing.assert_array_equal(again.A_s, a_s)
    np.testing.assert_array_equal(again.E, ground_truth(env).E)


@pytest.mark.parametrize("name", ["VectorIncrement", "LockedIncrement", "SparseBandit", "SparseLinear"])
def test_a_spec_saved_by_the_first_release_loads(name):
    saved = json.loads(gym.make(f"{name}-v0", world_seed=2).spec.to_json())
    saved["entry_point"] = f"sparse_envs.linear.envs:{name}Env"
    saved["vector_entry_point"] = f"sparse_envs.linear.envs:{name}VectorEnv"
    spec = EnvSpec.from_json(json.dumps(saved))
    expected = ground_truth(gym.make(f"{name}-v0", world_seed=2)).E
    for env in (gym.make(spec), gym.make_vec(spec, 2)):
        np.testing.assert_array_equal(ground_truth(env).E, expected)


def test_the_increment_reward_by_hand():
    env = gym.make("VectorIncrement-v0", n_latents=3)
    env.reset()
    # The states before each step: 000, 100, 200, 210, 220.
    assert [env.step(action)[1] for action in (0, 0, 1, 1, 2)] == [0, 0, 1, 0.5, 1]


@pytest.mark.parametrize(("n", "best"), [(2, 10), (3, 13), (5, 16), (10, 18)])
def test_taking_turns_earns_the_best_return(n, best):
    env = gym.make("VectorIncrement-v0", n_latents=n)
    env.reset()
    steps = [env.step(t % n) for t in range(20)]
    assert sum(step[1] for step in steps) == best
    assert [step[3] for step in steps] == [False] * 19 + [True]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_a_lock_opens_at_four_and_an_illegal_action_only_costs_a_step():
    env = gym.make("LockedIncrement-v0", n_latents=3)
    env.reset()
    for _ in range(3):
        before, *_, info = env.step(0)
    assert info["action_mask"].tolist() == [True, False, False]
    after, reward, _, _, info = env.step(1)
    assert after.tolist() == before.tolist() and reward == 0 and not info["inputs"].any()
    assert env.step(0)[4]["action_mask"].tolist() == env.action_masks().tolist() == [True, True, False]
    assert [env.step(2)[3] for _ in range(35)] == [False] * 34 + [True]


@pytest.mark.parametrize("action", [-1, 5, 1.0, "0", None, np.array([1, 2])])
def test_an_action_outside_the_space_is_refused(action):
    env = gym.make("VectorIncrement-v0")
    env.reset()
    with pytest.raises(ValueError, match="not in Discrete"):
        env.step(action)


def innovations(env_id, **arguments):
    envs = gym.make_vec(env_id, 20_000, horizon=2, **arguments)
    world = ground_truth(envs)
    start = world.decode(envs.reset(seed=0)[0])
    after, reward, _, _, info = envs.step(np.zeros(20_000, int))
    return start, world.decode(after) - start @ world.A_s.T - info["inputs"] @ world.A_a.T, reward


def test_noise_starts_and_rewards_are_dense_in_the_latents():
    start, noise, reward = innovations("SparseLinear-v0")
    for sample, deviation in ((start, 0.3), (noise, 0.05)):
        assert np.sqrt(sample.var(axis=0).mean()) == pytest.approx(deviation, rel=0.03)
        assert np.linalg.cond(np.corrcoef(sample.T)) > 4
    weights, residual = np.linalg.lstsq(start, reward)[:2]
    assert residual < 1e-18 and np.all(weights != 0)


def test_a_passive_graph_has_independent_laplace_innovations():
    _, noise, _ = innovations("SparsePassive-v0", n_parents=2)
    np.testing.assert_allclose(np.cov(noise.T), 0.09 * np.eye(5), atol=0.005)
    assert stats.kstest(noise[:, 0], stats.laplace(scale=0.3 / np.sqrt(2)).cdf).pvalue > 0.001


@every_id
def test_rendering_shows_the_observation(env_id):
    text, picture = (gym.make(env_id, render_mode=mode) for mode in ("ansi", "rgb_array"))
    for env in (text, picture):
        env.reset(seed=0)
        observation = env.step(ground_truth(env).A_a[0].argmax())[0]
    assert [float(line.split()[1]) for line in text.render().splitlines()] == pytest.approx(
        observation, abs=1e-3
    )
    image = picture.render()
    raised = (image[:115, 48::96] != 255).any(axis=(0, 2))
    assert image.dtype == np.uint8 and raised[observation > 0.1 * abs(observation).max()].all()
    assert not raised[observation < 0].any()


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("VectorIncrement-v0", {"n_obs": 3}, "n_obs=3 is below n_latents=5"),
        ("VectorIncrement-v0", {"n_latents": 10**9}, "from 1 to 512"),
        ("VectorIncrement-v0", {"n_latents": 2.5}, "whole number"),
        ("VectorIncrement-v0", {"n_latent": 2}, "Did you mean 'n_latents'"),
        ("VectorIncrement-v0", {"mixing": "cubic"}, "'linear', 'nonlinear'"),
        ("VectorIncrement-v0", {"process_noise": float("nan")}, "process_noise=nan"),
        ("VectorIncrement-v0", {"world_seed": -1}, "world_seed=-1"),
        ("VectorIncrement-v0", {"mixing": "sprites"}, "n_latents=5 .* Use an even n_latents from 2 to 32"),
        ("VectorIncrement-v0", {**SPRITES, "n_latents": 34}, "from 2 to 32"),
        ("VectorIncrement-v0", {**SPRITES, "image_size": 15}, "image_size=15 .* from 16 to 128"),
        ("VectorIncrement-v0", {**SPRITES, "image_size": 10**6}, "from 16 to 128"),
        ("VectorIncrement-v0", {**SPRITES, "n_obs": 9}, "n_obs=9 means nothing with mixing='sprites'"),
        ("VectorIncrement-v0", {**SPRITES, "observation_noise": 0.1}, "these are images"),
        ("VectorIncrement-v0", {"image_size": 32}, "or use mixing='sprites'"),
        ("VectorIncrement-v0", {"depth": 2, "mixing": "nonlinear"}, "or use mixing='curved'"),
        ("VectorIncrement-v0", {"depth": 0, "mixing": "curved"}, "depth=0 .* from 1 to 8"),
        ("VectorIncrement-v0", {"n_obs": 5, "mixing": "curved"}, "Use n_obs > 5"),
        ("VectorIncrement-v0", {"n_latents": 1, "mixing": "curved"}, "Use 2 to 128"),
        ("VectorIncrement-v0", {"actions": "continuous"}, "no argument 'actions'"),
        ("CombinationLock-v0", {"n_latents": 72}, "from 1 to 71"),
        ("SparseLinear-v0", {"actions": "box"}, "'discrete', 'continuous'"),
        ("SparseLinear-v0", {"keep_dynamics": "no"}, "True or False"),
        ("OpenSpiel-v0", {"mixing": "sprites"}, "Use one of 'linear', 'nonlinear'"),
        ("SparseBandit-v0", {"n_actions": 5}, "nothing can be identified"),
        ("SparseBandit-v0", {"n_targets": 5}, "passed the screen"),
        ("SparseLinear-v0", {"n_latents": 100}, "from 1 to 64"),
        ("SparseLinear-v0", {"A_s": np.eye(2)}, "both A_s and A_a"),
        ("SparseLinear-v0", {"A_s": np.eye(2), "A_a": np.eye(3)}, r"shape \(2, 2\) and A_a \(3, 3\)"),
        ("SparseLinear-v0", {"A_s": [[1, 2], [3]], "A_a": np.eye(2)}, "rows of equal length"),
        ("SparseLinear-v0", {"A_s": [[np.nan]], "A_a": [[1]]}, "NaN"),
        ("SparseLinear-v0", {"A_s": [[9.0]], "A_a": [[1]]}, "stable A_s"),
    ],
)
def test_bad_arguments_name_their_cause(env_id, arguments, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **arguments)
