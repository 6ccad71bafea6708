import copy
import pickle

import numpy as np
import pyspiel
import pytest
from gymnasium.error import ResetNeeded
from pettingzoo.test import api_test, seed_test

import sparse_envs
from sparse_envs import ground_truth

BOARD = ["tic_tac_toe", "connect_four", "clobber(rows=4,columns=4)", "hex(board_size=4)", "mancala"]
CARD = ["kuhn_poker", "leduc_poker", "kuhn_poker(players=3)", "blackjack"]
DICE = ["pig(winscore=20)", "liars_dice", "backgammon"]
SIMULTANEOUS = ["matrix_rps", "goofspiel(num_cards=4)", "oshi_zumo(coins=6)", "markov_soccer"]
# The first pays as it goes, and the second draws chance events from a generator of its own.
OTHER = ["cliff_walking", "negotiation"]

each_game = pytest.mark.parametrize("game", BOARD + CARD + DICE + SIMULTANEOUS + OTHER)


def play(env, rng, n_steps=10_000):
    """Return (agent, observation, reward, action) for each turn, with no action once the game is over."""
    turns = []
    for agent in env.agent_iter(n_steps):
        seen, reward, terminated, truncated, _ = env.last()
        action = None if terminated or truncated else rng.choice(np.flatnonzero(seen["action_mask"]))
        turns.append((agent, seen["observation"].tolist(), reward, action))
        env.step(action)
    return turns


@each_game
@pytest.mark.filterwarnings("ignore::UserWarning")  # Its advice on dictionary observations.
def test_pettingzoo_accepts_the_game(game):
    api_test(sparse_envs.games.env(game=game), num_cycles=40)
    seed_test(lambda: sparse_envs.games.env(game=game), num_cycles=40)


@each_game
def test_every_agent_gets_its_final_observation_and_its_return(game, matches):
    env, rng = sparse_envs.games.env(game), np.random.default_rng(0)
    world = ground_truth(env)
    for seed in range(5):
        env.reset(seed=seed)
        turns, state = play(env, rng), matches[-1].state
        assert state.is_terminal()
        for seat, agent in enumerate(env.possible_agents):
            own = [turn for turn in turns if turn[0] == agent]
            tensor = np.array(state.observation_tensor(0 if world.rules.perfect else seat))
            assert own[-1][3] is None
            np.testing.assert_allclose(world.decode(own[-1][1]), tensor[world.entries], atol=1e-9)
            assert sum(turn[2] for turn in own) == pytest.approx(state.returns()[seat])


@each_game
def test_one_seed_fixes_the_unseeded_resets_after_it(game):
    def games(seed):
        env, rng = sparse_envs.games.env(game), np.random.default_rng(0)
        env.reset(seed=seed)
        return [(env.reset(), play(env, rng, 30)) for _ in range(6)]

    assert games(0) == games(0)
    if pyspiel.load_game(game).get_type().chance_mode != pyspiel.GameType.ChanceMode.DETERMINISTIC:
        assert games(0) != games(1)


@each_game
def test_a_copy_goes_on_from_the_same_position(game):
    env = sparse_envs.games.env(game)
    env.reset(seed=3)
    play(env, np.random.default_rng(0), 1)
    first, *others = [
        play(one, np.random.default_rng(1), 50)
        for one in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env)
    ]
    assert others == [first, first]


@each_game
def test_actions_out_of_range_are_refused(game):
    env = sparse_envs.games.env(game)
    env.reset(seed=0)
    for action in (-1, env.action_space("player_0").n, 0.5, None):
        with pytest.raises(ValueError, match="is not in Discrete"):
            env.step(action)


def test_parameters_survive_resets_and_pickles():
    env = pickle.loads(pickle.dumps(sparse_envs.games.env("hex(board_size=4)")))
    for _ in range(2):
        env.reset()
        assert env.last()[0]["action_mask"].sum() == 16


def test_a_won_game_of_tic_tac_toe():
    env = sparse_envs.games.env("tic_tac_toe")
    env.reset()
    for cell in (0, 3, 1, 4, 2):
        env.step(cell)
    assert env.rewards == {"player_0": 1.0, "player_1": -1.0}
    for agent in env.agents:
        noughts, crosses = ground_truth(env).decode(env.observe(agent)["observation"]).round().reshape(2, 9)
        assert (np.flatnonzero(crosses).tolist(), np.flatnonzero(noughts).tolist()) == ([0, 1, 2], [3, 4])


def test_an_illegal_move_changes_nothing_until_the_cap_ends_the_game():
    env = sparse_envs.games.env("tic_tac_toe", horizon=3)
    with pytest.raises(ResetNeeded):
        env.step(0)
    env.reset()
    env.step(4)
    before = env.last()[0]["observation"]
    for _ in range(3):
        assert env.agent_selection == "player_1"
        assert not any(env.truncations.values())
        env.step(4)
    assert all(env.truncations.values())
    np.testing.assert_array_equal(env.last()[0]["observation"], before)


def test_a_poker_player_sees_its_own_card_and_no_other(matches):
    env, seen = sparse_envs.games.env("kuhn_poker"), {}
    for seed in range(60):
        env.reset(seed=seed)
        for agent, card in zip(env.agents, matches[-1].state.history(), strict=True):
            seen.setdefault((agent, card), set()).add(env.observe(agent)["observation"].tobytes())
    assert [len(views) for views in seen.values()] == [1] * 6
    assert len(set.union(*seen.values())) == 6


def test_a_simultaneous_move_is_hidden_from_the_next_player():
    env, views = sparse_envs.games.env("goofspiel(num_cards=4)"), set()
    for bid in range(4):
        env.reset(seed=0)
        env.step(bid)
        views.add(env.observe("player_1")["observation"].tobytes())
    assert len(views) == 1


def test_noise_is_drawn_once_for_each_step():
    env = sparse_envs.games.env("tic_tac_toe", observation_noise=0.1)
    env.reset(seed=0)
    first = env.observe("player_0")["observation"]
    assert 0.03 < first.std() < 0.3  # The empty board is the origin.
    np.testing.assert_array_equal(env.observe("player_0")["observation"], first)
