"""The single and the native vector environment of every family of dynamics."""

from sparse_envs.dynamics.linear.families import bandit, combination_lock, increment, linear, locked, passive
from sparse_envs.dynamics.mechanisms.family import mechanisms
from sparse_envs.simulation.single import SimulatedEnv
from sparse_envs.simulation.vector import SimulatedVectorEnv
from sparse_envs.simulation.world import Family


def _classes(name: str, family: Family) -> tuple[type, type]:
    namespace = {"family": staticmethod(family), "__doc__": family.__doc__, "__module__": __name__}
    single = type(f"{name}Env", (SimulatedEnv,), namespace)
    vector = type(f"{name}VectorEnv", (SimulatedVectorEnv,), namespace)
    return single, vector


VectorIncrementEnv, VectorIncrementVectorEnv = _classes("VectorIncrement", increment)
LockedIncrementEnv, LockedIncrementVectorEnv = _classes("LockedIncrement", locked)
CombinationLockEnv, CombinationLockVectorEnv = _classes("CombinationLock", combination_lock)
SparseBanditEnv, SparseBanditVectorEnv = _classes("SparseBandit", bandit)
SparsePassiveEnv, SparsePassiveVectorEnv = _classes("SparsePassive", passive)
SparseLinearEnv, SparseLinearVectorEnv = _classes("SparseLinear", linear)
SparseMechanismsEnv, SparseMechanismsVectorEnv = _classes("SparseMechanisms", mechanisms)
