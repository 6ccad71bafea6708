"""The Gymnasium ids. Entry points are strings, so that nothing loads before it is made."""

import gymnasium as gym

_SIMULATED = (
    "VectorIncrement",
    "SparseBandit",
    "SparsePassive",
    "SparseLinear",
    "LockedIncrement",
    "CombinationLock",
    "SparseMechanisms",
)


def register_all() -> None:
    """Register every id with Gymnasium."""
    for name in _SIMULATED:
        # These check order and actions themselves, and the two wrappers would cost more than a step.
        gym.register(
            f"{name}-v0",
            entry_point=f"sparse_envs.envs:{name}Env",
            vector_entry_point=f"sparse_envs.envs:{name}VectorEnv",
            order_enforce=False,
            disable_env_checker=True,
        )
    gym.register("OpenSpiel-v0", entry_point="sparse_envs.games.single:OpenSpielEnv")
    gym.register("sparse_envs/PuddleWorld-v0", entry_point="sparse_envs.control.puddle_world:PuddleWorldEnv")
