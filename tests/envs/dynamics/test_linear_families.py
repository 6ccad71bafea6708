"""A user's own matrices get a warning when a wrong basis is as sparse, and only then."""

import tomllib
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from sparse_envs import RivalBasisWarning, ground_truth
from sparse_harness import Model, score

pytestmark = pytest.mark.filterwarnings("error")


def own(a_s, a_a, **arguments):
    return gym.make("SparseLinear-v0", A_s=a_s, A_a=a_a, **arguments)


def ring_with_hub(n_latents, seed):
    """Each latent of the ring drives the next, and the last latent, the hub, drives them all."""
    rng = np.random.default_rng(seed)
    support = np.eye(n_latents)
    support[:-1, :-1] += np.roll(np.eye(n_latents - 1), 1, axis=0)
    support[:, -1] = 1
    return support * rng.uniform(0.3, 0.45, support.shape) * rng.choice([-1, 1], support.shape)


def test_the_scorer_confirms_a_rival_that_is_worked_out_by_hand():
    with pytest.warns(RivalBasisWarning, match="removes as many edges as it adds"):
        env = own([[0.7, 0.0], [0.3, 0.6]], np.eye(2))
    # In the basis (s_0, s_1 - 3 s_0) the state matrix is diagonal, and the first action moves both.
    basis = np.array([[1.0, 0.0], [-3.0, 1.0]])
    decoder = basis @ np.linalg.inv(ground_truth(env).E)
    result = score(Model(decoder, state_matrix=np.diag([0.7, 0.6]), action_matrix=basis), env)
    assert result.sparse and not result.solved


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("actions", ["discrete", "continuous"])
def test_a_ring_with_a_hub_is_warned_of(seed, actions):
    with pytest.warns(RivalBasisWarning):
        own(ring_with_hub(5 + seed, seed), np.eye(5 + seed), actions=actions)


def test_latents_that_nothing_tells_apart_are_warned_of():
    with pytest.warns(RivalBasisWarning, match="can be bent"):
        own(0.5 * np.eye(3), [[1.0], [0.0], [0.0]])


@pytest.mark.parametrize("seed", range(5))
def test_the_matrices_of_a_screened_world_get_no_warning(seed):
    drawn = ground_truth(gym.make("SparseLinear-v0", world_seed=seed))
    np.testing.assert_array_equal(ground_truth(own(drawn.A_s, drawn.A_a)).A_s, drawn.A_s)


def test_the_example_suite_gets_no_warning():
    suite = tomllib.loads((Path(__file__).parents[3] / "examples" / "my_suite.toml").read_text())
    assert ground_truth(gym.make("SparseLinear-v0", **suite["tasks"][1]["settings"])).n_latents == 3


@pytest.mark.parametrize(
    ("a_s", "a_a"), [(ring_with_hub(65, 0), np.eye(65)), (0.5 * np.eye(2), [[1.0, 0.0], [0.0, 0.0]])]
)
def test_too_many_latents_or_a_constant_one_are_not_searched(a_s, a_a):
    assert ground_truth(own(a_s, a_a, process_noise=0, initial_deviation=0)).n_latents == len(a_s)
