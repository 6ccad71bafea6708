import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from sparse_envs import ground_truth
from sparse_envs.batch import ALL

GAMES = [
    "tic_tac_toe",
    "connect_four",
    "leduc_poker",
    "pig(winscore=20)",
    "goofspiel(num_cards=4)",
    "negotiation",
]


def make(game="tic_tac_toe", **arguments):
    return gym.make("OpenSpiel-v0", game=game, **arguments)


def finish(env, rng):
    """Play legal moves to the end, and return (observation, reward, inputs) for each step."""
    steps, done = [], False
    while not done:
        seen, reward, terminated, truncated, info = env.step(
            rng.choice(np.flatnonzero(env.unwrapped.action_masks()))
        )
        steps.append((seen.tolist(), reward, info["inputs"].tolist()))
        done = terminated or truncated
    return steps


def lowest_legal(observation, mask):
    return mask.argmax()


@pytest.mark.parametrize("game", GAMES)
def test_gymnasium_accepts_the_game(game):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*space m..imum value is -?infinity")
        check_env(make(game, render_mode="ansi").unwrapped)


@pytest.mark.parametrize("game", [*GAMES, "cliff_walking", "kuhn_poker(players=3)"])
def test_rewards_sum_to_the_return_of_the_seat(game, matches):
    env, rng, seats = make(game), np.random.default_rng(0), set()
    for seed in range(20):
        env.reset(seed=seed)
        total = sum(reward for _, reward, _ in finish(env, rng))
        state = matches[-1].state
        assert state.is_terminal()
        assert total == pytest.approx(state.returns()[env.unwrapped.seat])
        seats.add(env.unwrapped.seat)
    assert len(seats) == state.num_players()


@pytest.mark.parametrize("game", GAMES)
def test_a_copy_goes_on_from_the_same_position(game):
    env = make(game)
    env.reset(seed=1)
    copies = copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env
    first, *others = [finish(one, np.random.default_rng(0)) for one in copies]
    assert others == [first, first]


@pytest.mark.parametrize("game", GAMES)
def test_the_batch_equals_the_single_environment(game):
    env, rng = make(game), np.random.default_rng(0)
    batch = ground_truth(env).batch(1, np.random.default_rng(5))
    env.unwrapped.np_random, done = np.random.default_rng(5), True
    for _ in range(60):
        if done:
            np.testing.assert_allclose(batch.reset(ALL).observations[0], env.reset()[0], atol=1e-12)
        action = rng.choice(np.flatnonzero(env.unwrapped.action_masks())) if rng.random() < 0.7 else 0
        *single, info = env.step(action)
        for column, expected in zip(
            batch.step(ALL, np.array([action])), [*single, *info.values()], strict=True
        ):
            np.testing.assert_allclose(column[0].astype(float), expected, atol=1e-12)
        done = single[2] or single[3]


def test_an_agent_that_ignores_masks_changes_nothing_and_is_truncated():
    env = make()
    env.reset(seed=0)
    before = env.step(int(env.unwrapped.action_masks().argmax()))[0]
    taken = int(env.unwrapped.action_masks().argmin())
    for step in range(2, 10):
        seen, reward, terminated, truncated, info = env.step(taken)
        assert (reward, terminated, truncated, info["inputs"].any()) == (0.0, False, step == 9, False)
        np.testing.assert_array_equal(seen, before)
    with pytest.raises(ResetNeeded):
        env.step(taken)


def test_a_users_opponent_opens_and_replies():
    env, seats = make(opponent=lowest_legal), set()
    for seed in range(6):
        mask = env.reset(seed=seed)[1]["action_mask"]
        seats.add(seat := env.unwrapped.seat)
        assert np.flatnonzero(~mask).tolist() == [0] * seat
        inputs = env.step(8)[4]["inputs"].reshape(2, 9)
        assert (inputs[seat].argmax(), inputs[1 - seat].argmax(), inputs.sum()) == (8, seat, 2)
    assert seats == {0, 1}


def test_an_opponents_illegal_move_is_named():
    env = make(opponent=lambda observation, mask: 4)
    with pytest.raises(ValueError, match="The opponent chose 4"):
        env.reset(seed=0)
        env.step(4)
        env.step(0)


@pytest.mark.parametrize("game", ["goofspiel(num_cards=4)", "phantom_ttt", "blotto(players=3)"])
def test_inputs_keep_the_secret_moves_of_others(game):
    env, rng = make(game), np.random.default_rng(0)
    for seed in range(10):
        env.reset(seed=seed)
        assert all(sum(inputs) == 1 for _, _, inputs in finish(env, rng)[:-1])


def test_the_world_seed_fixes_the_encoder_and_nothing_else():
    first, again, other = (ground_truth(make(world_seed=seed, n_obs=30)) for seed in (1, 1, 2))
    assert first.E.shape == (30, 18)
    np.testing.assert_array_equal(first.E, again.E)
    assert not np.allclose(first.E, other.E)
    np.testing.assert_array_equal(first.A_a, other.A_a)


def test_non_linear_mixing_still_decodes_to_the_board():
    env = make(mixing="nonlinear")
    env.reset(seed=0)
    seen, _, _, _, info = env.step(int(env.unwrapped.action_masks().argmax()))
    board = ground_truth(env).decode(seen).reshape(2, 9)
    np.testing.assert_allclose(board.sum(axis=0), ~info["action_mask"], atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"game": "tic_tac_to"}, "Did you mean 'tic_tac_toe'"),
        ({"game": "hex(size=4)"}, r"'hex\(size=4\)' cannot be played. Unknown parameter 'size'"),
        ({"game": "hex(board_size=100)"}, "limits are 20,000"),
        ({"game": "misere"}, "needs parameters"),
        ({"game": "battleship"}, "no observation tensor"),
        ({"game": 3}, "not a name"),
        ({"n_obs": 5}, "n_obs >= 18"),
        ({"world_sed": 1}, "Did you mean 'world_seed'"),
        ({"opponent": "minimax"}, "Use 'random'"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        make(**arguments)


@pytest.mark.parametrize("missing", ["pyspiel", "pettingzoo"])
def test_without_the_extra_only_games_fail_and_they_name_it(missing):
    script = f"""
import sys
sys.modules[{missing!r}] = None
import gymnasium as gym, sparse_envs
gym.make("VectorIncrement-v0").reset()
for make in (lambda: gym.make("OpenSpiel-v0"), sparse_envs.games.env):
    try:
        make()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count("pip install '.[games]'") == 2
