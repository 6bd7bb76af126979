"""Velocity tracking on the batched MuJoCo engine. A step never waits for the host."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.robots.legged import gait_level, moving_share
from realward_sim.engines.mujoco_engine import make_engine
from realward_sim.interfaces import Scene, StateTree, Step, Tensors
from realward_sim.interfaces.controls import Hook
from realward_sim.interfaces.saved_state import require_within
from realward_sim.legged import randomisation
from realward_sim.legged.controls import hooks
from realward_sim.legged.ground import Ground
from realward_sim.legged.mjcf import training_model
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.scene import TerrainScenes, snapshot
from realward_sim.legged.sensors import legged_spec
from realward_sim.legged.settings import Walking
from realward_sim.legged.state import LeggedState
from realward_sim.legged.terms import slip
from realward_sim.legged.terrain import Terrain
from realward_sim.legged.vector.engine import VECTOR, VectorEngine
from realward_sim.terms import Advanced, TermEnv
from realward_sim.terms.state import where

RUNAWAY = 1e4  # m/s or rad/s: the physics has blown up
# What a checkpoint keeps of the state's attributes, and of the environment's own.
_OF_THE_STATE = ("start", "moving", "level", "error_sum", "furthest")
_OF_THE_ENV = ("targets", "feet", "incident")
# What else a step leaves in the state.
_OF_THE_STEP = ("steps", "joint_target", "target_change")
_OUTCOMES = ("failed", "succeeded", "truncated", "invalid")

Steering = Callable[[Tensor, Tensor], Tensor]
"""From the offset (worlds, 2) since the start and the heading (worlds,), to the command."""


class LeggedEnv(TermEnv[LeggedState]):
    """Legged robots that follow velocity commands.

    In `training`, first episodes end at random times, and a curriculum starts on easy terrain.
    With `steering`, robots start facing along x and take its commands instead of random ones.

    Between steps, all that is `carried` lies at fixed addresses, as a CUDA graph needs it.
    """

    def __init__(
        self,
        robot: LeggedRobot,
        task: Walking,
        terrain: Terrain,
        back_end: str,
        num_envs: int,
        seed: int,
        device: torch.device,
        *,
        training: bool = False,
        steering: Steering | None = None,
    ) -> None:
        task = task if training else task.without("curriculum")
        model = training_model(robot, terrain, task.physics_seconds)
        self.engine = (
            VectorEngine(model, num_envs)
            if back_end == VECTOR
            else make_engine(back_end, model, num_envs, device)
        )
        ground, self.scenes = Ground(terrain, device), TerrainScenes(robot, terrain)
        state = LeggedState(robot, task.gait, self.engine, ground, task.rate_hz, seed)
        spec = legged_spec(robot, task)
        super().__init__(task, state, spec, episode_steps=task.episode_steps, stagger=training)
        self._task, self._steering, self.has_constraints = task, steering, bool(task.limits)
        links = len(robot.skeleton.links)
        self._use_draws(randomisation.draw(task.randomisation, links, num_envs, seed))
        self.targets = state.zeros(self._delay.shape[2], len(robot.pose))  # newest first
        self.feet = state.zeros(2, state.legs)  # contact, and clearance in swing heights
        self.incident = state.zeros(model.nq + model.nv + model.nu)  # before the last NaN
        if not any(entry.name == "terrain" for entry in task.entries("curriculum")):
            state.level = state.uniform() * len(terrain.starts) // 1
        self.carried = {key: table[name].clone() for key, table, name in self._places()}
        self._settle()

    @override
    def reset(self) -> Tensors:
        seen = super().reset()
        self._settle()
        return seen

    @override
    def step(self, commands: Tensors) -> Step:
        self._settle()
        # The last observation may hold a command as it is, and settling would overwrite that.
        self.state.commands = {name: value.clone() for name, value in self.state.commands.items()}
        step = super().step(commands)
        self._settle()
        return step

    @override
    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        self._settle()

    @override
    def check(self) -> None:
        super().check()
        self.engine.check()

    def _places(self) -> list[tuple[str, dict[str, Any], str]]:
        """Each carried tensor's key, and the table and name under which a step reads it."""
        state, commands = vars(self.state), self.state.commands
        return [
            *((name, state, name) for name in (*_OF_THE_STATE, *_OF_THE_STEP, *_OUTCOMES)),
            *((name, vars(self), name) for name in (*_OF_THE_ENV, "_step_limits")),
            *((f"commands.{name}", commands, name) for name in commands),
        ]

    def _settle(self) -> None:
        """Move each tensor that was replaced back to its fixed address."""
        for key, table, name in self._places():
            if table[name] is not self.carried[key]:
                table[name] = self.carried[key].copy_(table[name])

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        state, task, engine = self.state, self._task, self.engine
        target = commands["joint_target"]
        before = torch.cat([engine.qpos.float(), engine.qvel.float(), target], dim=1)
        state.joint_target = target.nan_to_num().clamp(*state.joint_limits)
        state.target_change = state.joint_target - self.targets[:, 0]
        self.targets = torch.cat([state.joint_target[:, None], self.targets[:, :-1]], dim=1)
        loads = []
        for weights in self._delay.unbind(1):
            engine.ctrl.copy_((weights[..., None] * self.targets).sum(dim=1))
            engine.step()
            loads.append(self._beyond_limits())
        state.refresh()
        if linger := task.gait.linger * task.rate_hz:
            state.moving = gait_level(state.moving, state.command, linger)
        else:
            state.moving = moving_share(state.command)

        after = torch.cat([engine.qpos, engine.qvel, target, engine.sensordata / RUNAWAY], dim=1)
        invalid = ~(after.abs().amax(dim=1) < RUNAWAY)  # true for NaN as well
        self.incident = where(invalid, before, self.incident)
        self.feet = torch.stack([state.touching, state.swing_clearance], dim=1)
        state.error_sum = state.error_sum + state.velocity_error
        state.furthest = torch.maximum(state.furthest, state.travelled)

        metrics = {"velocity_error": state.velocity_error, "yaw_rate_error": state.yaw_rate_error}
        metrics["slip_speed"] = slip(state)
        if len(state.ground.starts) > 1:
            metrics["terrain_level"] = state.level
        metrics = {name: value.masked_fill(invalid, 0.0) for name, value in metrics.items()}
        worst = torch.stack(loads).amax(dim=0).masked_fill(invalid[:, None], 0.0)
        return Advanced(invalid, metrics=metrics, constraints=worst if task.limits else None)

    @override
    def _restart(self, worlds: Tensor) -> None:
        state, start, starts = self.state, self._task.start, self.state.ground.starts
        state.level = state.level.clamp(0, len(starts) - 1)  # a user's curriculum may have set it
        place = state.ground.start(state.level, state.uniform()) + state.signed(0.15, 2)
        half_yaw = state.signed(0.1 if self._steering else math.pi / 2, 1)
        zero, pose = torch.zeros_like(half_yaw), state.standing_pose
        height = state.ground.near(place)[:, None] + 1.03 * state.robot.height
        joints = (pose + state.signed(start.joint_offset, len(pose))).clamp(*state.joint_limits)
        qpos = torch.cat([place, height, half_yaw.cos(), zero, zero, half_yaw.sin(), joints], dim=1)
        qvel = functional.pad(state.signed(start.velocity, 6), (0, len(pose)))
        self.engine.place(worlds, qpos, qvel)
        self.engine.sensordata.masked_fill_(worlds[:, None], 0.0)
        self.targets = where(worlds, joints[:, None], self.targets)
        self.feet = where(worlds, 0.0, self.feet)
        state.joint_target, state.start = self.targets[:, 0], where(worlds, place, state.start)
        for name in ("moving", "error_sum", "furthest", "target_change"):
            setattr(state, name, where(worlds, 0.0, getattr(state, name)))

    @override
    def _observe(self) -> Tensors:
        state, position = self.state, self.state.position
        if self._steering:
            heading = torch.atan2(state.rotation[:, 1, 0], state.rotation[:, 0, 0])
            offset = position[:, :2] - state.start
            state.commands["velocity_command"] = self._steering(offset, heading)
        return {
            "orientation": state.orientation,
            "angular_velocity": state.angular_velocity,
            "joint_position": state.joint_position,
            "joint_velocity": state.joint_velocity,
            "velocity_command": state.command,
            "height_scan": state.ground.scan(position, state.rotation),
            "base_velocity": state.velocity,
            "base_height": (position[:, 2] - state.ground.below(position))[:, None],
            "foot_contact": self.feet[:, 0],
            "foot_clearance": self.feet[:, 1],
            "body_parameters": self._parameters,
            "base_position": position,
        }

    @override
    def capture_obstacle(self) -> str | None:
        return self._terms_obstacle()

    @override
    def controls(self, world: int) -> list[Hook]:
        ranges = self._task.commands
        return hooks(self.state, ranges, self._draws, self._use_draws, self._prolong, world)

    @override
    def _save(self) -> StateTree:
        kept = {name: getattr(self.state, name) for name in _OF_THE_STATE}
        kept |= {name: getattr(self, name) for name in _OF_THE_ENV}
        return {
            "engine": self.engine.state_dict(),
            "task": {name: value.clone() for name, value in kept.items()},
            "draws": {name: torch.from_numpy(value) for name, value in self._draws.items()},
        }

    @override
    def _load(self, saved: StateTree) -> None:
        require_within("task.level", saved["task"]["level"], 0, len(self.state.ground.starts) - 1)
        for name, values in saved["draws"].items():
            require_within(f"draws.{name}", values, -RUNAWAY, RUNAWAY)
        self._use_draws({name: value.numpy() for name, value in saved["draws"].items()})
        self.engine.load_state_dict(saved["engine"])
        for holder, names in ((self.state, _OF_THE_STATE), (self, _OF_THE_ENV)):
            for name in names:
                setattr(holder, name, saved["task"][name].to(self.device, copy=True))

    @override
    def scene(self, world: int = 0) -> Scene:
        return self.scenes.near(self.state.start[world])

    @override
    def snapshot(self) -> Tensors:
        return snapshot(self.state)

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        if not self.incident.any():
            return {}
        world, model = int(self.incident.any(dim=1).int().argmax()), self.engine.model
        parts = self.incident[world].split([model.nq, model.nv, model.nu])
        named = zip(("qpos", "qvel", "joint_target"), parts, strict=True)
        drawn = {name: values[world].tolist() for name, values in self._draws.items()}
        return {"world": world, **{name: str(part.tolist()) for name, part in named}, **drawn}

    def _use_draws(self, draws: dict[str, Array]) -> None:
        self._draws, engine = draws, self.engine
        engine.set_model_fields(randomisation.model_fields(engine.model, self.state.robot, draws))
        delay = randomisation.delay_weights(draws["delay"], self._task).swapaxes(0, 1).copy()
        self._delay, self._parameters = (
            torch.tensor(values, dtype=torch.float32, device=self.device)
            for values in (delay, randomisation.summary(draws))
        )

    def _beyond_limits(self) -> Tensor:
        """(worlds, constraints) for the last physics step."""
        sensed, legs = self.engine.sensordata, self.state.legs
        loads = {
            "torque": sensed[:, 10 * legs :],
            "joint_speed": self.engine.qvel[:, 6:],
            "foot_force": sensed[:, 9 * legs : 10 * legs],
        }
        excess = [loads[name].float().abs() - limit for name, limit in self._task.limits.items()]
        return torch.cat(excess, dim=1) if excess else sensed[:, :0]
