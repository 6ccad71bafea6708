"""Stable-Baselines3 trains on the environments as they are."""

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.torch_layers import FlattenExtractor

import sparse_envs  # noqa: F401


def assert_it_trains(agent, env, n_steps):
    before = [weights.clone() for weights in agent.policy.parameters()]
    agent.learn(n_steps)
    after = list(agent.policy.parameters())
    assert all(weights.isfinite().all() for weights in after)
    assert not torch.equal(before[0], after[0])
    assert agent.predict(env.reset(seed=0)[0])[0] in env.action_space


# The default convolutions need at least 36 pixels. Smaller images need a features extractor that fits.
@pytest.mark.parametrize(
    ("size", "policy"),
    [pytest.param(36, {}, marks=pytest.mark.slow), (32, {"features_extractor_class": FlattenExtractor})],
)
def test_ppo_trains_on_images(size, policy):
    env = gym.make("SparseLinear-v0", n_latents=4, mixing="sprites", image_size=size)
    agent = PPO("CnnPolicy", env, n_steps=64, n_epochs=1, policy_kwargs=policy, seed=0, device="cpu")
    assert_it_trains(agent, env, 128)


@pytest.mark.parametrize("env_id", ["SparseBandit-v0", "SparseLinear-v0"])
def test_sac_trains_on_continuous_actions(env_id):
    env = gym.make(env_id, actions="continuous")
    agent = SAC("MlpPolicy", env, buffer_size=100, learning_starts=50, batch_size=16, seed=0, device="cpu")
    assert_it_trains(agent, env, 60)
