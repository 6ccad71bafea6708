import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sparse_envs import ground_truth

IDS = ["SparseLinear-v0", "SparseMechanisms-v0"]


def pair(env_id, change, **arguments):
    return [ground_truth(gym.make(env_id, n_latents=6, **arguments, **more)) for more in ({}, change)]


@pytest.mark.parametrize("env_id", IDS)
@settings(max_examples=5)
@given(n_changed=st.integers(1, 3), change_seed=st.integers(0, 2**63), rewire=st.booleans())
def test_only_the_marked_mechanisms_change_and_each_change_matters(env_id, n_changed, change_seed, rewire):
    old, new = pair(env_id, {"n_changed": n_changed, "change_seed": change_seed, "rewire": rewire})
    states, inputs, before = old.probes(4000, np.random.default_rng(0))
    after = new.transition(states, inputs)
    assert new.changed.sum() == n_changed and not old.changed.any()
    assert (after == before)[:, ~new.changed].all()
    assert (((after - before) ** 2).mean(axis=0) / states.var(axis=0))[new.changed].min() > 0.35
    assert ((old.graph != new.graph).any(axis=1) == new.changed & rewire).all()
    assert (old.graph.sum(axis=1) == new.graph.sum(axis=1)).all() and new.graph.diagonal().all()
    later = new.probes(4000, np.random.default_rng(0)).states
    assert (np.sqrt(((later - states.mean(axis=0)) ** 2).mean(axis=0)) < 2.1 * states.std(axis=0)).all()
    assert new.A_s is None or abs(np.linalg.eigvals(new.A_s)).max() < 1


@pytest.mark.parametrize("env_id", IDS)
@pytest.mark.parametrize(
    "arguments",
    [
        *({"mixing": mixing} for mixing in ("linear", "nonlinear", "curved", "mlp", "leaky", "sprites")),
        {"n_sensors": 4, "mixing": "curved"},
    ],
    ids=str,
)
def test_states_look_the_same_to_the_last_bit(env_id, arguments):
    old, new = pair(env_id, {"n_changed": 2, "rewire": True}, **arguments)
    states = np.random.default_rng(0).normal(size=(5, 6))
    assert (old.encode(states) == new.encode(states)).all()
    for name in ("start_factor", "noise_factor", "reward_weights"):
        assert (getattr(old, name) == getattr(new, name)).all()


def test_a_seed_gives_one_change_and_the_environment_follows_it():
    envs = [gym.make(IDS[0], process_noise=0, n_changed=1, change_seed=seed) for seed in (0, 0, 1)]
    first, again, other = map(ground_truth, envs)
    assert (first.A_a == again.A_a).all() and (first.A_a != other.A_a).any()
    envs[0].reset(options={"state": np.ones(5)})
    np.testing.assert_allclose(first.decode(envs[0].step(3)[0]), first.A_s.sum(axis=1) + first.A_a[:, 3])


@pytest.mark.parametrize("env_id", IDS)
def test_every_latent_can_change(env_id):
    assert pair(env_id, {"n_changed": 6})[1].changed.all()


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        (IDS[0], {"n_changed": 6}, "n_changed"),
        (IDS[0], {"n_changed": 1, "change_seed": -1}, "change_seed"),
        (IDS[0], {"n_changed": 1, "rewire": "yes"}, "rewire"),
        (IDS[0], {"n_latents": 1, "n_changed": 1, "rewire": True}, "under other parents"),
        (IDS[1], {"n_changed": 1, "mechanism": "time-diagonal"}, "nothing to redraw"),
        ("VectorIncrement-v0", {"n_changed": 1}, "n_changed"),
    ],
)
def test_a_change_that_cannot_be_made_is_named(env_id, arguments, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **arguments)
