"""Tells what was found in a user's model, so that they can check it against their robot."""

from realward_sim.legged.robot import LeggedRobot


def account_of(robot: LeggedRobot) -> str:
    return f"{robot.name}: {robot.skeleton.mass:.3f} kg, standing {robot.height:.3f} m high."
