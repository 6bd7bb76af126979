"""What a legged robot senses, and what only its critic is told."""

import numpy as np

from realward_hardware.channels import Channel
from realward_hardware.robots.legged import SCAN_POINTS
from realward_sim.interfaces import EnvSpec, Mirror
from realward_sim.legged.randomisation import SUMMARY
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.settings import Walking


def legged_spec(robot: LeggedRobot, task: Walking) -> EnvSpec:
    """Return the channels of velocity tracking, with those that its terms add."""
    described, legs = robot.describe(), len(robot.skeleton.legs)
    simulator_only = (
        Channel("base_velocity", (3,), "m/s"),  # body frame
        Channel("base_height", (1,), "m"),  # above the ground below
        Channel("foot_contact", (legs,), "1"),
        Channel("foot_clearance", (legs,), "1"),  # in swing heights
        Channel("body_parameters", (len(SUMMARY) + 3,), "1"),
        Channel("base_position", (3,), "m"),
    )
    observations = described.inputs + simulator_only
    spec = EnvSpec(described, task.rate_hz, observations, described.outputs, _mirrors(robot))
    return task.extend(spec)


def _mirrors(robot: LeggedRobot) -> dict[str, Mirror]:
    if robot.mirror is None:
        return {}
    legs = len(robot.skeleton.legs)
    across = Mirror(tuple(leg ^ 1 for leg in range(legs)), (1.0,) * legs)
    cells = np.arange(SCAN_POINTS[..., 0].size).reshape(SCAN_POINTS.shape[:2])
    return {
        "orientation": Mirror.of_signs(1, -1, 1, -1),
        "angular_velocity": Mirror.of_signs(-1, 1, -1),
        "velocity_command": Mirror.of_signs(1, -1, -1),
        "height_scan": Mirror(tuple(cells[:, ::-1].ravel().tolist()), (1.0,) * cells.size),
        "base_velocity": Mirror.of_signs(1, -1, 1),
        "base_height": Mirror.of_signs(1),
        "body_parameters": Mirror.of_signs(*[1] * len(SUMMARY), 1, -1, 1),
        **dict.fromkeys(("foot_contact", "foot_clearance"), across),
        **dict.fromkeys(("joint_position", "joint_velocity", "joint_target"), robot.mirror),
    }
