"""Mountain Car and Acrobot, with the dynamics of Gymnasium's `MountainCar-v0` and `Acrobot-v1`.

The car's state is its position and velocity. The acrobot's is two angles, then their velocities. Both its
links have unit mass, length and moment of inertia, with the centre of mass half way along.
"""

import numpy as np

from sparse_envs.arrays import Array, BoolArray, IntArray
from sparse_envs.control.domain import Domain, with_random_actions

LEFT_WALL, GOAL, RIGHT_WALL = -1.2, 0.5, 0.6
MAX_CAR_SPEED = 0.07
FORCE, CAR_GRAVITY = 0.001, 0.0025

STEP_S = 0.2
ACROBOT_GRAVITY = 9.8
MAX_ACROBOT_SPEEDS = np.array([[4 * np.pi], [9 * np.pi]])


def _car_start(n: int, rng: np.random.Generator) -> Array:
    return np.column_stack([rng.uniform(-0.6, -0.4, n), np.zeros(n)])


def _car_step(states: Array, actions: IntArray, rng: np.random.Generator) -> tuple[Array, Array, BoolArray]:
    """Push left (0), not at all (1) or right (2). Every step pays -1."""
    position, velocity = states.T
    acceleration = (actions - 1) * FORCE - CAR_GRAVITY * np.cos(3 * position)
    velocity = np.clip(velocity + acceleration, -MAX_CAR_SPEED, MAX_CAR_SPEED)
    position = np.clip(position + velocity, LEFT_WALL, RIGHT_WALL)
    velocity[(position == LEFT_WALL) & (velocity < 0)] = 0.0
    terminated = (position >= GOAL) & (velocity >= 0)
    return np.column_stack([position, velocity]), np.full(len(states), -1.0), terminated


def _car_policy(states: Array, rng: np.random.Generator) -> IntArray:
    """Pump energy: push along the velocity, and to the right when at rest."""
    return with_random_actions(2 * (states[:, 1] >= 0), 3, rng)


def _acrobot_start(n: int, rng: np.random.Generator) -> Array:
    return rng.uniform(-0.1, 0.1, (n, 4))


def _acrobot_step(
    states: Array, actions: IntArray, rng: np.random.Generator
) -> tuple[Array, Array, BoolArray]:
    """Apply a torque of -1, 0 or 1 (actions 0, 1, 2) at the elbow, for one Runge-Kutta step.

    Every step pays -1. Gymnasium pays 0 for the last, which would leave a percentage error undefined there.
    """
    x, torque = np.ascontiguousarray(states.T), actions - 1.0
    k1 = _acrobot_rates(x, torque)
    k2 = _acrobot_rates(x + STEP_S / 2 * k1, torque)
    k3 = _acrobot_rates(x + STEP_S / 2 * k2, torque)
    k4 = _acrobot_rates(x + STEP_S * k3, torque)
    x = x + STEP_S / 6 * (k1 + 2 * (k2 + k3) + k4)
    x[:2] -= 2 * np.pi * np.round(x[:2] / (2 * np.pi))
    x[2:] = np.clip(x[2:], -MAX_ACROBOT_SPEEDS, MAX_ACROBOT_SPEEDS)
    tip_height = -np.cos(x[0]) - np.cos(x[0] + x[1])
    return x.T, np.full(len(states), -1.0), tip_height > 1


def _acrobot_policy(states: Array, rng: np.random.Generator) -> IntArray:
    """Pump energy: apply torque against the first joint's velocity."""
    return with_random_actions(2 * (states[:, 2] <= 0), 3, rng)


def _acrobot_rates(x: Array, torque: Array) -> Array:
    """Return the time derivative of `(4, n)` states, by the equations in Sutton and Barto's book."""
    shoulder, elbow, shoulder_speed, elbow_speed = x
    half_sin, cos = 0.5 * np.sin(elbow), np.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    outer_weight = 0.5 * ACROBOT_GRAVITY * np.sin(shoulder + elbow)
    shoulder_load = (
        1.5 * ACROBOT_GRAVITY * np.sin(shoulder)
        + outer_weight
        - half_sin * elbow_speed * (elbow_speed + 2 * shoulder_speed)
    )
    ratio = coupling / inertia
    elbow_drive = torque + ratio * shoulder_load - half_sin * shoulder_speed**2 - outer_weight
    elbow_acceleration = elbow_drive / (1.25 - ratio * coupling)
    shoulder_acceleration = -ratio * elbow_acceleration - shoulder_load / inertia
    return np.array([shoulder_speed, elbow_speed, shoulder_acceleration, elbow_acceleration])


MOUNTAIN_CAR = Domain(n_actions=3, start=_car_start, step=_car_step, policy=_car_policy)
ACROBOT = Domain(n_actions=3, start=_acrobot_start, step=_acrobot_step, policy=_acrobot_policy)
