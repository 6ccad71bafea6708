import sys
from pathlib import Path

import numpy as np
import pytest

from sparse_harness import UsageError
from sparse_harness.tasks.suite_files import MAX_FILE_BYTES
from sparse_harness.tasks.task import run_seeds
from sparse_harness.tracks.recovery.trials.simulated import task_world
from sparse_harness.tracks.suites import find_task, load_suite

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "suite_v1.toml"
TASK = '[[tasks]]\nname = "t"\nenv = "SparseLinear-v0"\n'
RUNG = 'ladder = "a"\nrung = 1\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my suite.toml"


def test_a_version_1_file_still_loads():
    suite = load_suite(VERSION_1)
    included, chain = suite.tasks
    assert (suite.name, suite.track, suite.n_worlds) == ("kept", "recovery", 2)
    assert suite.description.endswith("Ångström, 温度.")
    assert included == find_task("increment-5")
    assert chain.budget == 2000
    assert chain.options == {"tolerance": 0.02, "hide_n_latents": True, "unique_truth": False}
    assert (chain.time_limit_s, chain.memory_limit_mb) == (30, 1024)


def test_worlds_keep_the_users_matrices_under_their_own_encoders():
    chain = load_suite(VERSION_1).tasks[1]
    worlds = [task_world(chain, run_seeds("dev", chain.name, index)) for index in range(2)]
    for world in worlds:
        assert world.A_s.tolist() == [[0.5, 0], [0.25, -0.75]]
        assert world.A_a.tolist() == [[1, 0, -1], [0, 0.5, 0]]
        assert world.E.shape == (4, 2)
    assert not np.allclose(worlds[0].E, worlds[1].E)


def test_a_place_on_a_ladder_is_no_part_of_a_tasks_hash(path):
    path.write_text(TASK)
    (plain,) = load_suite(path).tasks
    path.write_text(TASK + RUNG)
    (placed,) = load_suite(path).tasks
    assert (placed.ladder, placed.rung, placed.hash) == ("a", 1, plain.hash)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_with_other_line_ends_is_the_same_suite(path, newline):
    path.write_text(VERSION_1.read_text(encoding="utf-8"), encoding="utf-8-sig", newline=newline)
    assert load_suite(path) == load_suite(VERSION_1)


def test_the_least_that_a_file_needs(path):
    path.write_text(TASK)
    suite = load_suite(str(path))
    assert (suite.name, suite.n_worlds, suite.tasks[0].budget) == ("my suite", 3, 10_000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("world = 3\n" + TASK, "no key 'world'. Did you mean 'worlds'"),
        (TASK + "budjet = 5", "no key 'budjet' in task 't'. Did you mean 'budget'"),
        (TASK + "worlds = 5", "no key 'worlds' in task 't'"),
        (TASK + "settings = { n_latent = 3 }", "task 't'.* no argument 'n_latent'. Did you mean 'n_latents'"),
        (TASK + "settings = { n_latents = 3, n_obs = 2 }", "task 't'.* Use n_obs >= 3"),
        (TASK + "settings = { n_latents = '3' }", "n_latents='3' is not allowed"),
        (TASK + "settings = { world_seed = 1 }", "sets world_seed"),
        (TASK + "settings = { max_episode_steps = 5 }", "Use horizon"),
        (TASK + "settings = { horizon = 2026-01-01 }", "settings.horizon"),
        (TASK + "settings = { A_s = [[1, 0], [0]], A_a = [[1], [1]] }", "A_s .* rows of equal length"),
        (TASK + "settings = { A_s = [[0.5]], A_a = [[1], [1]] }", r"A_a \(2, 1\)"),
        (TASK + "settings = { A_s = [[nan]], A_a = [[1]] }", "A_s"),
        (TASK + "settings = { A_s = [[9.0]], A_a = [[1]] }", "Use a stable A_s"),
        (TASK + "budget = 0", "budget = 0 in task 't' is not allowed"),
        (TASK + "budget = '500'", "without quotes"),
        (TASK + "budget = 10,000", "not valid TOML.* line 4"),
        (TASK.replace("SparseLinear", "SparseLiner"), "Did you mean: `SparseLinear`"),
        (TASK.replace("SparseLinear-v0", "CartPole-v1"), "has no ground truth"),
        (TASK.replace("SparseLinear", "OpenSpiel") + "settings = { gme = 'y' }", "no argument 'gme'"),
        ('track = "value"\n' + TASK, "Use one of .*mountain-car"),
        ('[[tasks]]\nname = "t"', "'env' is missing in task 't'"),
        (TASK.replace("[[tasks]]", "[tasks]"), "double brackets"),
        (TASK + TASK, "'t' appears 2 times"),
        ('include = ["increment5"]', "Did you mean 'increment-5'"),
        ('include = ["acrobot"]', "on the value track"),
        ("schema_version = 2\nnovelty = 1", "Upgrade sparse-envs"),
        ('schema_version = "1"\n' + TASK, "the text '1'. Write the number without quotes"),
        (TASK + "rung = 2", "in task 't': rung = 2 needs a ladder"),
        (TASK + "ladder = 'a'", "in task 't': ladder = 'a' needs a rung"),
        (TASK + "ladder = ' '\nrung = 1", "in task 't': the name of the ladder is blank"),
        (TASK + "ladder = 'a'\nrung = 0", "rung = 0 in task 't' is not allowed"),
        (TASK + RUNG + TASK.replace('"t"', '"u"') + RUNG, "'t' and 'u' are both on rung 1 of the ladder 'a'"),
        ('rank_by = "rank_recovry"\n' + TASK, "no score to rank by called 'rank_recovry'. Did you mean"),
        ('rank_by = "nnz"\n' + TASK, "no score to rank by called 'nnz'"),
        (TASK + 'rank_by = "mcc"', "Set it once, before the first task"),
        ("", "has no task"),
        pytest.param("include = " + "[" * 5000, "too deeply|not valid TOML", id="deep"),
        pytest.param("#" * (MAX_FILE_BYTES + 1), "at most 10,000,000 bytes", id="huge"),
    ],
)
def test_a_fault_is_named_with_its_file(path, text, message):
    path.write_text(text)
    with pytest.raises(UsageError, match=message) as refusal:
        load_suite(path)
    assert str(refusal.value).startswith(str(path))
    assert "\n" not in str(refusal.value)


def test_another_encoding_is_refused(path):
    path.write_text(TASK, encoding="utf-16")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        load_suite(path)


def test_a_missing_file_and_a_misspelt_name_are_told_apart(path):
    with pytest.raises(UsageError, match="no suite file"):
        load_suite(path)
    with pytest.raises(UsageError, match="Did you mean 'core'"):
        load_suite("cor")


def test_without_the_games_extra_a_suite_loads_and_only_its_game_is_refused(path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("sparse_envs.games.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    path.write_text(TASK + '[[tasks]]\nname = "game"\nenv = "OpenSpiel-v0"')
    game = load_suite(path).tasks[1]
    with pytest.raises(UsageError, match="the 'games' extra"):
        task_world(game, run_seeds("dev", game.name, 0))


def test_the_command_line_names_a_wrong_setting_in_one_line(cli):
    Path("mine.toml").write_text(TASK + "settings = { n_latent = 3 }")
    done = cli("run", "raw", "--suite", "mine.toml")
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1
    assert "mine.toml" in done.stderr
    assert "'n_latent'" in done.stderr
