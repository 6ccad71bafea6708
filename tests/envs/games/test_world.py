import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import ground_truth
from sparse_harness import Model, score

CLOBBER, BREAKTHROUGH = "clobber(rows=4,columns=4)", "breakthrough(rows=5,columns=4)"
# Latents, inputs and non-zeros of A_a, counted from the rules.
LINEAR = {
    "tic_tac_toe": (18, 18, 18),
    "mnk(m=4,n=3,k=3)": (24, 24, 24),
    "y(board_size=4)": (20, 20, 20),
    "havannah(board_size=3)": (38, 38, 38),
    "hex(board_size=4,plain_obs_tensor=true)": (32, 32, 32),
    # 48 moves each. The latents are the empty cells and one colour, so its moves change 3 and the other's 2.
    CLOBBER: (32, 96, 48 * 3 + 48 * 2),
    # The seat, two of the three cards, and the two stakes, which only a bet moves.
    "kuhn_poker": (5, 4, 2),
    # 40 steps and 24 captures each, less the 16 arrivals on the far row, which end the game.
    BREAKTHROUGH: (32, 128, 2 * (40 * 2 + 24 * 3 - 16)),
}


def make(game, **arguments):
    return gym.make("OpenSpiel-v0", game=game, **arguments)


@pytest.mark.parametrize("game", LINEAR)
def test_every_transition_of_200_episodes_satisfies_the_derived_dynamics(game):
    env, rng = make(game), np.random.default_rng(0)
    world = ground_truth(env)
    assert (world.n_latents, world.n_inputs, np.count_nonzero(world.A_a)) == LINEAR[game]
    np.testing.assert_array_equal(world.A_s, np.eye(world.n_latents))
    rows = []
    for episode in range(200):
        (seen, info), done = env.reset(seed=episode), False
        while not done:
            legal = np.flatnonzero(info["action_mask"])
            action = rng.choice(legal) if rng.random() < 0.9 else rng.integers(world.n_actions)
            after, _, terminated, truncated, info = env.step(action)
            rows.append((seen, info["inputs"], after))
            seen, done = after, terminated or truncated
    before, inputs, after = map(np.array, zip(*rows, strict=True))
    states, next_states = world.decode(before), world.decode(after)
    np.testing.assert_allclose(states, states.round(), atol=1e-12)
    np.testing.assert_array_equal(states.round() + inputs @ world.A_a.T, next_states.round())
    assert np.linalg.matrix_rank(states - states.mean(axis=0), tol=1e-6) == world.n_latents


@pytest.mark.parametrize(
    "game",
    [
        "connect_four",
        "deep_sea",
        "cliff_walking",
        "hex(board_size=4)",
        "leduc_poker",
        # Linear but for the swap, which one second move in 91 makes.
        pytest.param("havannah(board_size=6,swap=true)", marks=pytest.mark.slow),
    ],
)
def test_a_game_that_is_not_linear_gets_only_the_scores_of_its_features(game):
    env = make(game)
    world = ground_truth(env)
    assert world.A_s is world.A_a is None
    result = score(Model(world.decode), env)
    assert (result.recovery, result.mcc, result.rec_loss) == pytest.approx((1, 1, 0), abs=1e-6)
    assert (result.nnz, result.solved) == (None, False)
    assert "not linear" in result.reason


def test_the_latents_of_tic_tac_toe_are_the_marks():
    world = ground_truth(make("tic_tac_toe"))
    assert world.entries.tolist() == list(range(9, 27))  # The planes are empty, noughts and crosses.
    np.testing.assert_array_equal(world.A_a, np.kron([[0, 1], [1, 0]], np.eye(9)))


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        ("tic_tac_toe", ("000010110110001001", [0, 13], 0.277472)),
        (CLOBBER, ("10010110001000000100100001001111", [11, 86], -0.417056)),
        (BREAKTHROUGH, ("10001010010000000000000001111000", [10, 117], 0.10113)),
        (
            "pig(winscore=20)",
            ("000000000000000000000000100000000000000000000000000000000", [0, 1, 3], -0.359123),
        ),
    ],
)
def test_trajectories_are_the_same_in_every_release(game, expected):
    env = make(game, world_seed=1)
    seen, info = env.reset(seed=7)
    for _ in range(3):
        seen, _, _, _, info = env.step(np.flatnonzero(info["action_mask"])[-1])
    latents = "".join(str(round(value)) for value in ground_truth(env).decode(seen))
    assert (latents, np.flatnonzero(info["inputs"]).tolist(), round(seen[0], 6)) == expected
