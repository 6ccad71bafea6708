"""Three control domains, each with the fixed policy whose value is to be estimated."""

from sparse_envs.control.classic import ACROBOT, MOUNTAIN_CAR
from sparse_envs.control.domain import Domain
from sparse_envs.control.puddle_world import PUDDLE_WORLD

DOMAINS = {"mountain-car": MOUNTAIN_CAR, "puddle-world": PUDDLE_WORLD, "acrobot": ACROBOT}

__all__ = ["DOMAINS", "Domain"]
