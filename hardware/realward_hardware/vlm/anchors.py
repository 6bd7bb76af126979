"""The text anchors of Conditional Contrastive Action Alignment (Found-RL, arXiv 2602.10458).

An action has a longitudinal and a lateral label, and its anchor is 5 * longitudinal + lateral.
The paper steers to the right with positive numbers; here, as everywhere, positive is left.
"""

import numpy as np
from numpy.typing import ArrayLike

from realward_hardware.channels import Array

LONGITUDINAL = (
    "braking hard",
    "braking",
    "idling",
    "accelerating gently",
    "accelerating",
    "accelerating fast",
)
LATERAL = (
    "turning sharply right",
    "turning right",
    "going straight",
    "turning left",
    "turning sharply left",
)
# In the order of question.COMMANDS.
COMMANDS = (
    "Turn left at the junction.",
    "Turn right at the junction.",
    "Go straight at the junction.",
    "Follow the lane.",
    "Change to the left lane.",
    "Change to the right lane.",
)
SPEEDS = ("stopped", "slow", "at moderate speed", "at high speed")
SPEED_EDGES = (0.1, 2.0, 4.5)  # m/s
COUNT, CONTEXTS = len(LONGITUDINAL) * len(LATERAL), len(COMMANDS) * len(SPEEDS)
# What counts as full brake, throttle and steering: the limits of `robot=car`.
FULL_BRAKE, FULL_THROTTLE, FULL_STEERING = 8.0, 3.0, 0.7  # m/s², m/s², rad


def _near(count: int, neighbours: list[tuple[int, int]]) -> Array:
    near = np.eye(count, dtype=bool)
    for one, other in neighbours:
        near[one, other] = near[other, one] = True
    return near


NEGATIVES = ~np.kron(_near(6, [(0, 1), (3, 4), (4, 5)]), _near(5, [(0, 1), (3, 4)]))
"""(COUNT, COUNT): by anchor taken, those with a label that is neither its own nor a neighbour."""


def of_action(acceleration: ArrayLike, steering_angle: ArrayLike) -> Array:
    """The anchor indices of accelerations in m/s² and steering angles in rad."""
    brake = -np.asarray(acceleration) / FULL_BRAKE
    throttle = np.asarray(acceleration) / FULL_THROTTLE
    steer = np.asarray(steering_angle) / FULL_STEERING
    along = 2 - (brake > 0.05).astype(int) - (brake > 0.5)
    along = along + (throttle > 0.05) + (throttle > 0.3) + (throttle > 0.8)
    turning = (np.abs(steer) >= 0.05).astype(int) + (np.abs(steer) > 0.3)
    return len(LATERAL) * along + 2 + np.where(steer > 0, turning, -turning)


def context(command: int, speed: float) -> int:
    """The index of a command and speed bin, among the CONTEXTS that each have COUNT anchors."""
    return command * len(SPEEDS) + int(np.digitize(speed, SPEED_EDGES))


def texts(of_context: int) -> list[str]:
    """The COUNT anchor sentences of a context, in the order of their indices."""
    command, speed = divmod(of_context, len(SPEEDS))
    opening = f"{COMMANDS[command]} The car is {SPEEDS[speed]}."
    return [
        f"{opening} It is {along} and {across}." for along in LONGITUDINAL for across in LATERAL
    ]
