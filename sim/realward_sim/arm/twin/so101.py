"""An SO-101 at the training table, with its own servo model, backlash and finer time step."""

import functools
from typing import Annotated, Literal

import mujoco
import numpy as np
import torch
from pydantic import Field
from typing_extensions import override

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot, arm
from realward_sim.arm.cameras import Cameras
from realward_sim.arm.judge import Judge
from realward_sim.arm.layouts import Layouts
from realward_sim.arm.model import geoms_of, scene_spec
from realward_sim.arm.scene import layout_scene
from realward_sim.arm.settings import SKILLS, ArmSettings, Sentence
from realward_sim.arm.task import ArmTaskSettings
from realward_sim.arm.twin.motors import COUNT, Motors
from realward_sim.engines.joint_changes import JointChanges
from realward_sim.interfaces import Command, Component, IdleKeys, Scene, TwinSettings

CPU = torch.device("cpu")
PERIOD, SUBSTEPS = 1 / 180, 3  # s between updates of the duty cycles, and physics steps in one
JUDGED_EVERY = round(1 / arm.RATE_HZ / PERIOD)
SHAFTS, BACKLASH, OBJECTS = slice(0, 12, 2), slice(1, 12, 2), slice(12, None)  # in qpos and qvel
HAND_SPEED = 6.0  # rad/s, of a person's
CLEAR = 0.05  # m of the tool above the table
TOUCHES_ALL, TOUCHES_TABLE = 3, 2  # contact types


class ArmTwinSettings(TwinSettings):
    """The SO-101 twin's supply, servos, cameras, serial link and tabletop task."""

    voltage: Annotated[float, Field(ge=1, le=14)]
    backlash: Annotated[float, Field(ge=0, le=0.2)]
    dead_band: Annotated[int, Field(ge=0, le=32)]
    pixel_noise: Annotated[float, Field(ge=0, le=255)]
    instructions: Literal["trained", "paraphrased"]
    task: ArmTaskSettings
    sentence: Sentence | None = None
    delay: Annotated[float, Field(ge=0, le=1)] = 0.0
    joints: JointChanges = JointChanges()
    supply_resistance: Annotated[float, Field(ge=0, le=10)] = 0.2
    packet_loss: Annotated[float, Field(ge=0, le=0.5)] = 0.002
    packet_corruption: Annotated[float, Field(ge=0, le=0.5)] = 0.002
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.008

    @property
    def tabletop(self) -> ArmTaskSettings:
        """The task's settings, with the twin's choice of instructions."""
        return self.task.model_copy(
            update={"instructions": self.instructions, "sentence": self.sentence}
        )

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("mission.kind") == "chirp":
            keys = ["pixel_noise", "instructions", "sentence", "task"]
            yield keys, "the chirp uses no camera and no table"

    @override
    def build(self, robot: Component, seed: int) -> "ArmTwin":
        if not isinstance(robot, ArmSettings):
            raise InputError(f"The arm twin cannot stand in for a robot of the kind {robot.kind}.")
        return ArmTwin(self, robot, seed)


class ArmTwin:
    """An SO-101 in MuJoCo, starting folded and limp; each joint is a shaft plus backlash."""

    def __init__(self, settings: ArmTwinSettings, robot: ArmSettings, seed: int) -> None:
        self.settings, self.arm, self._random = settings, robot, np.random.default_rng(seed)
        scene = self._table = scene_spec(robot.mounted).compile()
        self._layouts = Layouts(scene, settings.tabletop, robot.mounted)
        model = self._model = _with_servos(settings.backlash, settings.joints)
        self._data, self._steps = mujoco.MjData(model), 0
        self._data.qpos[SHAFTS] = arm.PARK
        hand = geoms_of(model, "gripper", "jaw")
        self._hand, self._tool = hand, self._data.site("tool").xpos
        self.seed, late_steps = seed, round(settings.delay / PERIOD)
        self.motors = Motors(
            settings.voltage,
            settings.dead_band,
            self.shafts,
            late_steps,
            settings.supply_resistance,
        )
        self._carried_to: Array | None = None
        self.new_layout(seed)

    @property
    def robot(self) -> Robot:
        """The robot's channels and limits."""
        return self.arm.robot()

    @property
    def time(self) -> float:
        """The simulated seconds since the start."""
        return self._steps * PERIOD

    @property
    def shafts(self) -> Array:
        """The angles at the encoders, in rad."""
        return self._data.qpos[SHAFTS].copy()

    @property
    def shaft_speeds(self) -> Array:
        """The speeds at the encoders, in rad/s."""
        return self._data.qvel[SHAFTS].copy()

    def new_layout(self, seed: int) -> str:
        """Draw a new layout of the table, and return its instruction.

        Consecutive seeds cycle through the skills. A folded arm's hand may rest where an object
        goes, so it collides with none until it has risen.
        """
        skills, data = self.settings.task.skills, self._data
        layout = self.layout = self._layouts.draw(seed, skills[seed % len(skills)])
        data.qpos[OBJECTS], data.qvel[OBJECTS] = layout.qpos[6:], 0
        data.mocap_pos, data.mocap_quat = layout.mocap_pos, layout.mocap_quat
        self._model.geom_friction = layout.physics["geom_friction"]
        self._model.geom_contype[self._hand], self._risen = TOUCHES_TABLE, False
        places = {"mocap_pos": layout.mocap_pos, "mocap_quat": layout.mocap_quat}
        self._scene = {name: _row(value) for name, value in (places | layout.looks).items()}
        self._asked = torch.tensor([[SKILLS.index(layout.skill)], [layout.named]]).unbind()
        self._judge, self._success = Judge(1, arm.RATE_HZ, CPU), False
        self._drawn = functools.cache(functools.partial(layout_scene, layout, self._table))
        return layout.instruction

    def scene(self) -> Scene:
        """Return the table as it is laid now."""
        return self._drawn()

    def move_by_hand(self, angles: Array | None) -> None:
        """Move the joints to `angles` by force and hold them there; None lets go."""
        self._carried_to = None if angles is None else np.clip(angles, arm.LOW, arm.HIGH)

    def frames(self) -> dict[str, Array]:
        """Render each camera's image with pixel noise, by the camera's name."""
        cameras = _cameras(self.arm.model_dump_json())
        images, frames = cameras.render(self._scene | {"qpos": _row(self._qpos())}), {}
        for name, image in images.items():
            pixels = image[0].numpy() * (not self.settings.task.blind)
            noise = self.settings.pixel_noise * self._random.standard_normal(pixels.shape)
            noisy = np.rint(pixels + noise).clip(0, 255).astype(np.uint8)
            frames[name.removeprefix(arm.IMAGE_PREFIX)] = noisy
        return frames

    def sense(self) -> dict[str, Array]:
        """Return the quantised joint angles, the images, and the instruction as text."""
        return {
            arm.JOINT_POSITION.name: np.rint(self.shafts / COUNT) * COUNT,
            arm.INSTRUCTION_TEXT.name: arm.text_as_channel(self.layout.instruction),
            **{arm.IMAGE_PREFIX + name: frame for name, frame in self.frames().items()},
        }

    def advance(self, commands: Values, seconds: float) -> None:
        """Switch the torque on, and hold the joint targets for `seconds`."""
        self.motors.on[:], self.motors.goal = True, np.array(commands[arm.JOINT_TARGET.name], float)
        for _ in range(round(seconds / PERIOD)):
            self.step()

    def step(self) -> None:
        """Advance by one PERIOD, with the `motors` as they are set."""
        model, data, shafts, joints = self._model, self._data, self.shafts, self.settings.joints
        torques = self.motors.step(shafts, data.qvel[SHAFTS], PERIOD)
        data.qfrc_applied[SHAFTS] = joints.stiffness_gain * torques
        self._steps += 1
        if self._carried_to is not None:
            most = HAND_SPEED * PERIOD
            data.qpos[SHAFTS] += (self._carried_to - shafts).clip(-most, most)
            data.qvel[:12] = 0
            return
        model.dof_damping[SHAFTS] = joints.damping_gain * self.motors.damping
        mujoco.mj_step(model, data, SUBSTEPS)
        if not self._risen and self._tool[2] > CLEAR:
            model.geom_contype[self._hand], self._risen = TOUCHES_ALL, True
        if self._risen and not self._success and self._steps % JUDGED_EVERY == 0:
            places = self._scene["mocap_pos"], self._scene["mocap_quat"]
            self._success = bool(self._judge.step(_row(self._qpos()), *places, *self._asked))

    def truth(self) -> dict[str, Array]:
        """Return the true state; `qpos` holds the six joints and then the objects."""
        qpos = self._qpos()
        return {
            "joint_position": qpos[:6],
            "joint_goal": self.motors.goal.copy(),
            "torque_on": self.motors.on.copy(),
            "qpos": qpos,
            "success": np.array(self._success),
        }

    def _qpos(self) -> Array:
        qpos = self._data.qpos
        return np.concatenate([qpos[SHAFTS] + qpos[BACKLASH], qpos[OBJECTS]])


def _row(value: Array) -> torch.Tensor:
    return torch.tensor(value[None], dtype=torch.float32)


@functools.lru_cache(1)
def _cameras(robot: str) -> Cameras:
    """Cached, since building the cameras takes longer than an episode."""
    return Cameras(scene_spec(ArmSettings.model_validate_json(robot).mounted).compile(), 1, CPU)


def _with_servos(backlash: float, changes: JointChanges) -> mujoco.MjModel:
    spec = scene_spec({})
    for actuator in list(spec.actuators):
        spec.delete(actuator)
    for name in arm.JOINTS:
        shaft = spec.joint(name)
        shaft.frictionloss = shaft.frictionloss if changes.friction is None else changes.friction
        shaft.armature = changes.armature or shaft.armature
        # The armature keeps the stops stiff, as in the maker's own model of the backlash.
        gap = shaft.parent.add_joint(axis=shaft.axis, armature=0.01, damping=0.01, frictionloss=0)
        gap.range = np.array([-0.5, 0.5]) * max(backlash, 1e-6)
        gap.solref_limit, gap.solimp_limit[:2] = (0.005, 1), (0.99, 0.999)
    for geom in (*spec.body("gripper").geoms, *spec.body("jaw").geoms):
        geom.contype = TOUCHES_ALL
    spec.geom("table").conaffinity = TOUCHES_ALL
    spec.option.timestep = PERIOD / SUBSTEPS
    return spec.compile()
