"""A scripted demonstrator. It reads the true state, and keeps none of its own."""

import numpy as np
import torch
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.robots.arm import HOME, JOINT_TARGET
from realward_sim.arm.kinematics import Pose, cylindrical, reaching
from realward_sim.interfaces import Controller, Tensors

OPEN, CRADLE, SHUT = HOME[5], -0.05, -0.1  # rad. In a cradle, both fingertips push one object
GRASP_OFFSET, PUSH_OFFSET = 0.026, 0.006  # m from the fixed finger to the object's centre
LOW, CLEAR, CARRY = 0.012, 0.06, 0.085  # m, of the tool
BEHIND = 0.04  # m from an object, where a push begins
LEAD, PUSH_LEAD = 0.012, 0.011  # m by which the target may run ahead of the tool


def _ramp(value: Array, zero: float, one: float) -> Array:
    return ((value - zero) / (one - zero)).clip(0, 1)


def _grasp(
    tool: Array, jaw: Array, thing: Array, goal: Array, placing: Array
) -> tuple[Array, Array]:
    """Where the tool should go, and the jaw."""
    grip = thing - [GRASP_OFFSET, 0, 0]
    outward, sideways = thing[:, 0] - tool[:, 0], np.abs(thing[:, 1] - tool[:, 1]) * tool[:, 0]
    around = (np.abs(outward - 0.018) < 0.016) & (sideways < 0.012)
    around &= np.abs(tool[:, 2] - thing[:, 2]) < 0.01
    held = around & (jaw < 0.2)
    grip[:, 2] = LOW + (CLEAR - LOW) * _ramp(_apart(tool, grip), 0.008, 0.03)
    grip[around & (jaw < OPEN - 0.1), :2] = tool[around & (jaw < OPEN - 0.1), :2]

    over_bowl = goal - [0.02, 0, 0]
    travel = (placing * _ramp(tool[:, 2], 0.025, 0.055))[:, None]
    carry = tool + travel * (over_bowl - tool)
    carry[:, 2] = CARRY - 0.03 * placing * _ramp(_apart(tool, over_bowl), 0.05, 0.02)
    delivered = placing & (_apart(thing, goal) < 0.022 + 0.03 * (jaw > 0.2))
    wanted = np.where((held | delivered)[:, None], carry, grip)
    return wanted, np.where(around & ~delivered, SHUT, OPEN)


def _push(tool: Array, thing: Array, goal: Array) -> Array:
    """The zone lies to the right, so a push is a turn about the pan axis."""
    lane, behind = thing[:, 0] - PUSH_OFFSET, (tool[:, 1] - thing[:, 1]) * thing[:, 0]
    start = np.stack([lane, thing[:, 1] + BEHIND / thing[:, 0], 0 * lane], axis=1)
    start[:, 2] = LOW + (CLEAR - LOW) * _ramp(_apart(tool, start), 0.012, 0.035)
    lined_up = (np.abs(tool[:, 0] - lane) < 0.016) & (behind > 0.005) & (behind < BEHIND + 0.015)
    left = (thing[:, 1] - goal[:, 1]).clip(0, PUSH_LEAD / thing[:, 0])
    onward = np.stack([lane, tool[:, 1] - left, np.full_like(lane, LOW)], axis=1)
    return np.where((lined_up & (tool[:, 2] < LOW + 0.01))[:, None], onward, start)


def _apart(first: Array, second: Array) -> Array:
    return np.hypot(first[:, 0] - second[:, 0], (first[:, 1] - second[:, 1]) * first[:, 0])


def targets(joints: Array, named_object: Array, destination: Array, skill: Array) -> Array:
    """Return (n, 6) joint targets. Points are in the base's frame, and `skill` is one-hot."""
    pose = Pose.of(joints)
    tool, thing, goal = map(cylindrical, (pose.tool, named_object, destination))
    _, pushing, placing = skill.T > 0.5
    wanted, jaw = _grasp(tool, joints[:, 5], thing, goal, placing)
    wanted = np.where(pushing[:, None], _push(tool, thing, goal), wanted)
    distance = np.hypot(_apart(tool, wanted), wanted[:, 2] - tool[:, 2])
    nearer = tool + (wanted - tool) * (LEAD / np.maximum(distance, LEAD))[:, None]
    goals = np.column_stack([reaching(nearer), np.where(pushing, CRADLE, jaw)])
    return JOINT_TARGET.clip(goals + pose.holding_torque() / JOINT_TARGET.stiffness)


class Demonstrator(Controller):
    """A controller that carries out any instruction, from the simulator-only channels."""

    @override
    def start(self, num_envs: int) -> None:
        pass

    @override
    def forget(self, worlds: torch.Tensor) -> None:
        pass

    @override
    def act(self, observation: Tensors) -> Tensors:
        names = ("joint_position", "named_object", "destination", "skill")
        wanted = targets(*(observation[name].cpu().double().numpy() for name in names))
        return {JOINT_TARGET.name: torch.from_numpy(wanted).to(observation["skill"].device)}
