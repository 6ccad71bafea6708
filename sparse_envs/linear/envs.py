"""The entry points that saved `EnvSpec`s of version 0.1 name."""

from sparse_envs.envs import *  # noqa: F403
