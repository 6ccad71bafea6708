"""Gymnasium environments with a hidden sparse world behind a hidden encoder. Importing registers them."""

from sparse_envs import games
from sparse_envs.dynamics.linear.own_matrices import RivalBasisWarning
from sparse_envs.registry import register_all
from sparse_envs.world import World, ground_truth

__version__ = "0.2.0"
__all__ = ["RivalBasisWarning", "World", "games", "ground_truth"]

register_all()
