"""Gymnasium environments with a hidden sparse world behind a hidden encoder. Importing registers them."""

import gymnasium as gym

from sparse_envs import games
from sparse_envs.arguments import check_choice, check_count, check_flag, check_number
from sparse_envs.dynamics.linear_families import RivalBasisWarning
from sparse_envs.world import World, ground_truth

__version__ = "0.2.0"
__all__ = [
    "RivalBasisWarning",
    "World",
    "check_choice",
    "check_count",
    "check_flag",
    "check_number",
    "games",
    "ground_truth",
]

_SIMULATED = (
    "VectorIncrement",
    "SparseBandit",
    "SparsePassive",
    "SparseLinear",
    "LockedIncrement",
    "CombinationLock",
    "SparseMechanisms",
)
_DEFAULTS = {name: {"mixing": "leaky"} for name in ("LagLinear", "LagNonlinear", "HiddenRing")}
_DEFAULTS["SparseReach"] = {"actions": "continuous"}  # One push at a time cannot hold a state at its goal.

# Entry points are strings, so that nothing loads before it is made.
for _name in (*_SIMULATED, *_DEFAULTS):
    _module = "reach" if _name == "SparseReach" else "envs"
    # These check order and actions themselves, and the two wrappers would cost more than a step.
    gym.register(
        f"{_name}-v0",
        entry_point=f"sparse_envs.{_module}:{_name}Env",
        vector_entry_point=f"sparse_envs.{_module}:{_name}VectorEnv",
        kwargs=_DEFAULTS.get(_name, {}),
        order_enforce=False,
        disable_env_checker=True,
    )
gym.register("OpenSpiel-v0", entry_point="sparse_envs.games.single:OpenSpielEnv")
gym.register("sparse_envs/PuddleWorld-v0", entry_point="sparse_envs.control.puddle_world:PuddleWorldEnv")
