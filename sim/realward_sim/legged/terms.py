"""The built-in terms of velocity tracking.

Lengths count in standing heights, and forces in body weights, so that weights suit any robot.
"""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from realward_hardware.robots.legged import MOVING_COMMAND
from realward_sim import terms
from realward_sim.legged.state import LeggedState

__all__ = ["LeggedState"]

Bounds = tuple[float, float]


def _squares(values: Tensor) -> Tensor:
    return values.square().sum(dim=1)


@terms.reward
def velocity(state: LeggedState, scale: PositiveFloat = 0.4) -> Tensor:
    """Give 1 at the commanded velocity, falling off over `scale` m/s."""
    return (-state.velocity_error / scale).exp()


@terms.reward
def yaw_rate(state: LeggedState, scale: PositiveFloat = 0.5) -> Tensor:
    """Give 1 at the commanded yaw rate, falling off over `scale` rad/s."""
    return (-state.yaw_rate_error / scale).exp()


@terms.reward
def bounce(state: LeggedState) -> Tensor:
    """Give the squared velocity along the body's z axis."""
    return state.velocity[:, 2].square()


@terms.reward
def rocking(state: LeggedState) -> Tensor:
    """Give the squared roll and pitch rates."""
    return _squares(state.angular_velocity[:, :2])


@terms.reward
def tilt(state: LeggedState) -> Tensor:
    """Give the squared sine of the base's tilt."""
    return _squares(state.up[:, :2])


@terms.reward
def height(state: LeggedState) -> Tensor:
    """Give the base's squared distance from `task.gait.base_height`."""
    return (state.height / state.robot.height - state.gait.base_height).square()


@terms.reward
def pose(state: LeggedState) -> Tensor:
    """Give the joints' squared distance from the standing pose."""
    return _squares(state.joint_position - state.standing_pose)


@terms.reward
def joint_limit(state: LeggedState, margin: Annotated[float, Field(ge=0, le=0.5)] = 0.05) -> Tensor:
    """Give how far the joints are into this share of their range, at either end, in radians."""
    (low, high), joints = state.joint_limits, state.joint_position
    width = margin * (high - low)
    return (joints - joints.clamp(low + width, high - width)).abs().sum(dim=1)


@terms.reward
def target_change(state: LeggedState) -> Tensor:
    """Give the squared change of the joint targets since the last step."""
    return _squares(state.target_change)


@terms.reward
def torque(state: LeggedState) -> Tensor:
    """Give the squared joint torques."""
    return _squares(state.joint_torque / (state.robot.weight * state.robot.height))


@terms.reward
def contact(state: LeggedState) -> Tensor:
    """Give the share of the feet that touch the ground, or not, as the gait asks."""
    return (state.touching == (state.swing == 0)).float().mean(dim=1)


@terms.reward
def swing(state: LeggedState) -> Tensor:
    """Give the swinging feet's distance from the height that the gait asks, in swing heights."""
    error = (state.swing_clearance - state.swing).abs().clamp(max=1.5)
    return (error * (state.swing > 0)).mean(dim=1)


@terms.reward
def slip(state: LeggedState) -> Tensor:
    """Give the mean over the feet of their speed while on the ground, in m/s."""
    return (state.foot_speed * state.touching).mean(dim=1)


@terms.reward
def feet_close(state: LeggedState, margin: NonNegativeFloat = 0.03) -> Tensor:
    """Give how far the feet are nearer to the middle than when standing, beyond `margin`."""
    offset, standing = state.foot_position - state.position[:, None], state.standing_foot_y
    sideways = (offset * state.rotation[:, None, :, 1]).sum(dim=2)
    inward = (standing - sideways) * standing.sign() / state.robot.height
    return (inward - margin).clamp(min=0).sum(dim=1)


@terms.reward
def knee_low(state: LeggedState, least: NonNegativeFloat = 0.15) -> Tensor:
    """Give how far the knees are below the height `least`."""
    return (least - state.knee_height / state.robot.height).clamp(min=0).sum(dim=1)


@terms.reward
def fidget(state: LeggedState) -> Tensor:
    """Give the mean joint speed once the gait has stopped, in rad/s."""
    return (1 - state.moving[:, 0].clip(0, 1)) * state.joint_velocity.abs().mean(dim=1)


@terms.termination(keys={"angle": "max_tilt"})
def toppled(state: LeggedState, angle: float) -> Tensor:
    """Fail when the base tilts by more than `angle` radians."""
    return state.up[:, 2] < math.cos(angle)


@terms.termination(keys={"least": "min_height"})
def too_low(state: LeggedState, least: float) -> Tensor:
    """Fail when the base is below the height `least`."""
    return state.height < least * state.robot.height


@terms.termination(outcome="time_out")
def left_tile(state: LeggedState) -> Tensor:
    """Cut an episode short at the edge of the terrain's tile."""
    return state.travelled > state.ground.roam


@terms.event(keys={"speed": "pushes.speed", "mean_seconds": "pushes.mean_seconds"})
def pushes(state: LeggedState, speed: float) -> None:
    """Add up to `speed` m/s to the base's velocity, along the world's x and y."""
    state.qvel[:, :2] += state.signed(speed, 2)


_COMMAND_KEYS = ("forward", "sideways", "yaw_rate", "max_speed", "standing_share", "mean_seconds")


@terms.command(keys={name: f"commands.{name}" for name in _COMMAND_KEYS})
def velocity_command(
    state: LeggedState,
    forward: Bounds,
    sideways: Bounds,
    yaw_rate: Bounds,
    max_speed: float,
    standing_share: float,
) -> Tensor:
    """Draw a velocity in the body frame and a yaw rate, uniformly within their bounds."""
    low, high = (state.constant(*ends) for ends in zip(forward, sideways, yaw_rate, strict=True))
    command = low + (high - low) * state.uniform(3)
    speed = torch.linalg.vector_norm(command[:, :2], dim=1, keepdim=True)
    command[:, :2] *= (max_speed / speed.clamp(min=1e-6)).clamp(max=1)
    # Some commands keep one component only, as a person with a joystick gives them.
    single, lots = state.uniform(1) < 0.25, state.uniform(3)
    kept = (lots < lots[:, :1]).float().sum(dim=1, keepdim=True)  # the first lot's rank
    command = command.masked_fill(single & (state.constant(0, 1, 2) != kept), 0.0)
    slow = command.abs().sum(dim=1, keepdim=True) < MOVING_COMMAND
    return command.masked_fill(slow | (state.uniform(1) < standing_share), 0.0)


@terms.curriculum
def terrain(
    state: LeggedState,
    distance: NonNegativeFloat = 2.0,
    promote_error: NonNegativeFloat = 0.3,
    demote_error: NonNegativeFloat = 0.4,
) -> Tensor | None:
    """Move a robot up a level if it walked `distance` metres well, and down if it did badly.

    The errors are means in m/s. Past the top it goes to a random level, so none is forgotten.
    """
    if (levels := len(state.ground.starts)) == 1:
        return None
    error = state.error_sum / state.steps
    better = state.truncated & (state.furthest > distance) & (error < promote_error)
    worse = state.failed | (state.truncated & (error > demote_error))
    level = (state.level + better.float() - worse.float()).clamp(min=0)
    state.level = torch.where(level < levels, level, state.uniform() * levels // 1)
    return state.level


def _noisy(state: LeggedState, size: float) -> Tensor:
    exact = state.channels[state.name]
    return exact + state.signed(size, *exact.shape[1:]) if size else exact.clone()


@terms.sensor(keys={"size": "noise.orientation"})
def orientation(state: LeggedState, size: float) -> Tensor:
    """Turn the base's quaternion by up to `size` radians about each axis."""
    return functional.normalize(_noisy(state, size / 2), dim=1)


@terms.sensor(keys={"size": "noise.angular_velocity"})
def angular_velocity(state: LeggedState, size: float) -> Tensor:
    """Add uniform noise of up to `size` rad/s to the gyroscope."""
    return _noisy(state, size)


@terms.sensor(keys={"size": "noise.joint_position"})
def joint_position(state: LeggedState, size: float) -> Tensor:
    """Add uniform noise of up to `size` radians to each joint's angle."""
    return _noisy(state, size)


@terms.sensor(keys={"size": "noise.joint_velocity"})
def joint_velocity(state: LeggedState, size: float) -> Tensor:
    """Add uniform noise of up to `size` rad/s to each joint's speed."""
    return _noisy(state, size)


@terms.sensor(keys={"size": "noise.height_scan"})
def height_scan(state: LeggedState, size: float) -> Tensor:
    """Add uniform noise of up to `size` metres to each point of the height scan."""
    return _noisy(state, size)
