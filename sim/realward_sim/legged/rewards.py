"""The terms of velocity tracking: small functions of one step's motion, each unweighted."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Motion:
    """One row per world. Lengths and forces are relative, so that weights suit any robot's size."""

    command: Tensor
    velocity: Tensor  # m/s, body frame
    angular_velocity: Tensor
    up: Tensor  # the world's z axis in the body frame
    height_error: Tensor  # in standing heights
    joint_offset: Tensor  # rad from the standing pose
    joint_velocity: Tensor
    beyond_soft_limit: Tensor  # rad
    target_change: Tensor  # rad since the last step
    torque_share: Tensor  # of weight times standing height
    touching: Tensor  # (worlds, legs): 1 or 0
    foot_speed: Tensor  # m/s, horizontal
    foot_clearance: Tensor  # in swing heights, above nearby ground
    foot_inward: Tensor  # in standing heights, towards the middle from the standing pose
    knee_height: Tensor  # in standing heights
    swing: Tensor  # (worlds, legs): the height that the gait asks for, 0 in stance to 1
    standing: Tensor  # 1 once the gait has stopped

    @property
    def velocity_error(self) -> Tensor:
        return torch.linalg.vector_norm(self.velocity[:, :2] - self.command[:, :2], dim=1)

    @property
    def yaw_rate_error(self) -> Tensor:
        return (self.angular_velocity[:, 2] - self.command[:, 2]).abs()


def _squares(values: Tensor) -> Tensor:
    return values.square().sum(dim=1)


REWARDS: dict[str, Callable[[Motion], Tensor]] = {
    "alive": lambda m: torch.ones_like(m.height_error),
    "velocity": lambda m: (-m.velocity_error / 0.4).exp(),
    "yaw_rate": lambda m: (-m.yaw_rate_error / 0.5).exp(),
    "bounce": lambda m: m.velocity[:, 2].square(),
    "rocking": lambda m: _squares(m.angular_velocity[:, :2]),
    "tilt": lambda m: _squares(m.up[:, :2]),
    "height": lambda m: m.height_error.square(),
    "pose": lambda m: _squares(m.joint_offset),
    "joint_limit": lambda m: m.beyond_soft_limit.sum(dim=1),
    "target_change": lambda m: _squares(m.target_change),
    "torque": lambda m: _squares(m.torque_share),
    "contact": lambda m: (m.touching == (m.swing == 0)).float().mean(dim=1),
    "swing": lambda m: ((m.foot_clearance - m.swing).abs().clamp(max=1.5) * (m.swing > 0)).mean(1),
    "slip": lambda m: (m.foot_speed * m.touching).mean(dim=1),
    "feet_close": lambda m: (m.foot_inward - 0.03).clamp(min=0).sum(dim=1),
    "knee_low": lambda m: (0.15 - m.knee_height).clamp(min=0).sum(dim=1),
    "fidget": lambda m: m.standing * m.joint_velocity.abs().mean(dim=1),
}

# A limit holds for every joint or foot, on every physics step.
LIMITS = ("torque", "joint_speed", "foot_force")
