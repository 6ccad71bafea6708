"""Every registered game plays or is refused. A child process does it, since a game can abort or hang."""

import json
import subprocess
import sys

import pyspiel
import pytest

# The surveys are cut short, since at full length they take a minute and a half together.
SWEEP = """
import json, pickle, sys
import gymnasium as gym, numpy as np, pyspiel
import sparse_envs
from sparse_envs.games import survey

survey.MAX_MOVES = survey.N_BRANCHES = 50
survey.MIN_POSITIONS = survey.MAX_POSITIONS = 40

def play(name):
    try:
        env = gym.make("OpenSpiel-v0", game=name)
    except ValueError as error:
        return str(error)
    (seen, info), done = env.reset(seed=0), False
    env, rng = pickle.loads(pickle.dumps(env)), np.random.default_rng(0)
    while not done:
        seen, _, terminated, truncated, info = env.step(rng.choice(np.flatnonzero(info["action_mask"])))
        done = terminated or truncated
    assert seen in env.observation_space
    return "played"

for name in pyspiel.registered_names()[:: int(sys.argv[1])]:
    print(json.dumps([name, play(name)]), flush=True)
"""


@pytest.mark.parametrize("stride", [20, pytest.param(1, marks=pytest.mark.slow)])
def test_every_registered_game_plays_an_episode_or_is_refused_with_the_reason(stride):
    child = subprocess.run(
        [sys.executable, "-c", SWEEP, str(stride)], capture_output=True, text=True, timeout=300
    )
    outcomes = dict(json.loads(line) for line in child.stdout.splitlines() if line.startswith('["'))
    assert child.returncode == 0, f"after {list(outcomes)[-1:]}: {child.stderr[-2000:]}"
    assert len(outcomes) > 100 / stride
    # Other tests may register games in this process, which the child has not met.
    for kind in [kind for kind in pyspiel.registered_games() if kind.short_name in outcomes]:
        outcome = outcomes[kind.short_name]
        mean_field = kind.dynamics == pyspiel.GameType.Dynamics.MEAN_FIELD
        playable = kind.provides_observation_tensor and kind.default_loadable and not mean_field
        if playable and "ObservationTensorShape unimplemented" not in outcome:
            assert outcome == "played"
        else:
            assert outcome.startswith(f"The game {kind.short_name!r} cannot be played. ")
