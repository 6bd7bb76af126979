"""A velocity task of Isaac Lab as a legged robot's own channels, in which a bundle can walk."""

import logging
from typing import Any

import numpy as np
import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_sim.interfaces import Component, EnvSpec, Tensors
from realward_sim.isaac import launch, terms
from realward_sim.isaac.env import GroupWiring
from realward_sim.isaac.simulation import Groups, Simulation

_log = logging.getLogger(__name__)


def robot_of(settings: Component) -> Robot | None:
    """Return the legged robot that `robot=` describes, or None for `robot=none`."""
    if settings.kind == "none":
        return None
    if settings.kind != "legged":
        raise InputError(
            f"Isaac Lab's tasks bring their own robot, and only a legged one can be matched to "
            f"ours, not a {settings.kind}. Use robot=none."
        )
    legged: Any = settings  # its module loads MuJoCo, which Isaac Lab 2.3 need not have
    described: Robot = legged.load().describe()
    return described


class RobotWiring:
    """Reads the simulator's state, without noise, in our joint and quaternion order.

    The task's own vectors come along as simulator-only channels.
    """

    needs_only_groups = False

    def __init__(self, simulation: Simulation, groups: GroupWiring, robot: Robot) -> None:
        env, self._groups = simulation.env, groups
        (target,) = robot.outputs
        action = _position_action(groups.spec, robot)
        self._asset = env.scene[terms.robot_name(env)]
        self._command = _velocity_command(env)
        self._wxyz = [3, 0, 1, 2] if launch.is_release_3() else [0, 1, 2, 3]
        self._ours = [self._asset.joint_names.index(joint) for joint in target.labels]
        self._theirs = [target.labels.index(joint) for joint in action["joint_names"]]
        self._scale, self._offset = (
            torch.tensor(action[key], device=simulation.device) for key in ("scale", "offset")
        )
        measured = tuple(c for c in robot.inputs if c.name in self._measure())
        self.spec = EnvSpec(
            robot, simulation.rate_hz, measured + groups.spec.observations, robot.outputs
        )
        self._note_gains(groups.spec, robot)

    def observe(self, groups: Groups) -> dict[str, Tensor]:
        """Return the robot's sensor channels, and the task's own vectors."""
        return self._measure() | self._groups.observe(groups)

    def action(self, commands: Tensors) -> Tensor:
        """Convert joint targets in rad to the task's scaled and reordered action."""
        return (commands["joint_target"][:, self._theirs] - self._offset) / self._scale

    def _measure(self) -> dict[str, Tensor]:
        data = self._asset.data
        return {
            "orientation": terms.tensor_of(data.root_quat_w)[:, self._wxyz],
            "angular_velocity": terms.tensor_of(data.root_ang_vel_b).clone(),
            "joint_position": terms.tensor_of(data.joint_pos)[:, self._ours],
            "joint_velocity": terms.tensor_of(data.joint_vel)[:, self._ours],
            "velocity_command": self._command.command.clone(),
        }

    def _note_gains(self, spec: EnvSpec, robot: Robot) -> None:
        (theirs,) = (spec.terms or {})["articulations"].values()
        for kind in ("stiffness", "damping"):
            used = np.array(theirs[f"default_joint_{kind}"])[self._ours]
            if not np.allclose(used, wanted := getattr(robot.outputs[0], kind)):
                _log.warning(
                    "Note: Isaac Lab's actuators keep their own %s, %s, and robot.%s is %s. "
                    "task.options can change theirs.",
                    *(kind, np.unique(used).tolist(), kind, np.unique(wanted).tolist()),
                )


def _position_action(spec: EnvSpec, robot: Robot) -> dict[str, Any]:
    actions = spec.terms["actions"] if spec.terms else []
    if len(actions) != 1 or "joint_names" not in actions[0] or not all(actions[0]["scale"]):
        raise InputError(
            f"robot={robot.name} needs a manager-based task whose one action term is a "
            "JointPositionAction. With robot=none, any task runs on its own vectors."
        )
    theirs, ours = set(actions[0]["joint_names"]), set(robot.outputs[0].labels)
    if theirs != ours:
        raise InputError(
            f"The task's joints are not those of robot={robot.name}. Only the task has: "
            f"{', '.join(sorted(theirs - ours)) or 'none'}. Only the robot has: "
            f"{', '.join(sorted(ours - theirs)) or 'none'}."
        )
    return dict(actions[0])


def _velocity_command(env: Any) -> Any:
    commands = map(env.command_manager.get_term, env.command_manager.active_terms)
    found = list(filter(terms.is_velocity_command, commands))
    if len(found) != 1:
        raise InputError(f"A legged robot takes one velocity command; the task has {len(found)}.")
    return found[0]
