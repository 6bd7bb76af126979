"""Velocity tracking on the batched MuJoCo engine. A step makes no host round trip."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from realward_hardware.channels import Array
from realward_hardware.robots.legged import MOVING_COMMAND, gait_level, moving_share
from realward_sim.engines.mujoco_engine import make_engine
from realward_sim.interfaces import Env, StateTree, Step, Tensors
from realward_sim.interfaces.saved_state import require_within
from realward_sim.legged import randomisation
from realward_sim.legged.ground import Ground
from realward_sim.legged.mjcf import training_model
from realward_sim.legged.rewards import REWARDS, Motion
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.sensors import legged_spec, rotation_matrices
from realward_sim.legged.settings import Walking
from realward_sim.legged.terrain import Terrain

TOUCH_SHARE = 0.02  # of the robot's weight on a foot counts as contact
SOFT_LIMIT = 0.05  # of a joint's range, at either end
RUNAWAY = 1e4  # m/s or rad/s: the physics has blown up
PROMOTE_DISTANCE, PROMOTE_ERROR, DEMOTE_ERROR = 2.0, 0.3, 0.4  # m, m/s, m/s
LEG_PHASES = {2: (0.0, 0.5), 4: (0.0, 0.5, 0.5, 0.0)}  # a walk, and a trot

Steering = Callable[[Tensor, Tensor], Tensor]
"""From the offset (worlds, 2) since the start and the heading (worlds,), to the command."""


class LeggedEnv(Env):
    """In `training`, first episodes end at random times and the terrain starts easy.

    With `steering`, robots start facing along x and take its commands instead of random ones.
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
        self.spec, self.num_envs, self.device = legged_spec(robot, task.rate_hz), num_envs, device
        self._robot, self._task, self._terrain = robot, task, terrain
        self._training, self._steering = training, steering
        self.reward_names, self.has_constraints = tuple(task.reward), bool(task.limits)
        self.reward_weights = self._tensor(list(task.reward.values()))
        self._random = torch.Generator(device).manual_seed(seed)
        self._ground = Ground(terrain, device)
        model = training_model(robot, terrain, task.physics_seconds)
        self.engine = make_engine(back_end, model, num_envs, device)
        links, legs = len(robot.skeleton.links), len(robot.skeleton.legs)
        self._use_draws(randomisation.draw(task.randomisation, links, num_envs, seed))

        self._pose, limits = self._tensor(robot.pose), self._tensor(robot.limits)
        margin = SOFT_LIMIT * (limits[:, 1] - limits[:, 0])
        self._limits, self._soft = limits.unbind(1), (limits[:, 0] + margin, limits[:, 1] - margin)
        self._phases = self._tensor(LEG_PHASES[legs])
        self._foot_y = self._tensor(robot.skeleton.feet(robot.pose)[:, 1])
        self._foot_radius = robot.skeleton.sole(robot.skeleton.legs[0])[1]
        wanted = task.commands
        self._command_range = self._tensor([wanted.forward, wanted.sideways, wanted.yaw_rate]).T

        shapes = {
            "command": (3,),
            "targets": (self._delay.shape[2], len(robot.pose)),  # newest first
            "start": (2,),
            "moving": (1,),  # the gait's level, as the policy's own clock has it
            "feet": (2, legs),  # contact and clearance
            "incident": (model.nq + model.nv + model.nu,),
            **dict.fromkeys(("step", "step_limit", "level", "error_sum", "furthest"), ()),
        }
        self._state = {k: torch.zeros(num_envs, *v, device=device) for k, v in shapes.items()}
        self._state["level"] += 0 if training else self._uniform() * len(terrain.starts) // 1

    def reset(self) -> Tensors:
        self._begin(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))
        if self._training:
            self._state["step_limit"] = (self._uniform() * self._task.episode_steps).floor() + 1
        return self._observe()

    def step(self, commands: Tensors) -> Step:
        state, task, engine = self._state, self._task, self.engine
        target = commands["joint_target"]
        before = torch.cat([engine.qpos.float(), engine.qvel.float(), target], dim=1)
        applied = target.nan_to_num().clamp(*self._limits)
        change = applied - state["targets"][:, 0]
        state["targets"] = torch.cat([applied[:, None], state["targets"][:, :-1]], dim=1)
        loads = []
        for weights in self._delay:
            engine.ctrl.copy_((weights[..., None] * state["targets"]).sum(dim=1))
            engine.step()
            loads.append(self._beyond_limits())
        state["step"] += 1
        if linger := task.gait.linger * task.rate_hz:
            state["moving"] = gait_level(state["moving"], state["command"], linger)
        else:
            state["moving"] = moving_share(state["command"])

        after = torch.cat([engine.qpos, engine.qvel, target, engine.sensordata / RUNAWAY], dim=1)
        invalid = ~(after.abs().amax(dim=1) < RUNAWAY)  # true for NaN as well
        state["incident"] = torch.where(invalid[:, None], before, state["incident"])
        motion, height = self._motion(change)
        state["feet"] = torch.stack([motion.touching, motion.foot_clearance], dim=1)
        state["error_sum"] += motion.velocity_error
        travelled = (engine.qpos[:, :2].float() - state["start"]).abs().amax(dim=1)
        state["furthest"] = torch.maximum(state["furthest"], travelled)

        toppled = motion.up[:, 2] < math.cos(task.max_tilt)
        fell = (toppled | (height < task.min_height * self._robot.height)) & ~invalid
        over = (state["step"] >= state["step_limit"]) | (travelled > self._terrain.roam)
        truncated = over & ~fell & ~invalid
        terms = torch.stack([REWARDS[name](motion) for name in self.reward_names], dim=1)
        terms = terms.masked_fill((fell | invalid)[:, None], 0.0)
        worst = torch.stack(loads).amax(dim=0).masked_fill(invalid[:, None], 0.0)
        constraints = worst if self.has_constraints else None
        metrics = {"velocity_error": motion.velocity_error, "yaw_rate_error": motion.yaw_rate_error}
        metrics["slip_speed"] = (motion.foot_speed * motion.touching).mean(dim=1)
        if len(self._terrain.starts) > 1:
            metrics["terrain_level"] = state["level"]
        metrics = {name: value.masked_fill(invalid, 0.0) for name, value in metrics.items()}

        self._disturb()
        final = self._observe()
        ended = fell | truncated | invalid
        self._move_level(fell, truncated)
        self._begin(ended)
        seen = self._observe()
        final = {k: _where(invalid, value, final[k]) for k, value in seen.items()}
        reward = terms @ self.reward_weights
        return Step(seen, reward, terms, fell, truncated, invalid, final, metrics, constraints)

    def state_dict(self) -> StateTree:
        return {
            "engine": self.engine.state_dict(),
            "task": {name: value.clone() for name, value in self._state.items()},
            "draws": {name: torch.from_numpy(value) for name, value in self._draws.items()},
            "random": self._random.get_state(),
        }

    def load_state_dict(self, state: StateTree) -> None:
        require_within("task.level", state["task"]["level"], 0, len(self._terrain.starts) - 1)
        for name, values in state["draws"].items():
            require_within(f"draws.{name}", values, -RUNAWAY, RUNAWAY)
        self._use_draws({name: value.numpy() for name, value in state["draws"].items()})
        self.engine.load_state_dict(state["engine"])
        self._state = {
            name: value.to(self.device, copy=True) for name, value in state["task"].items()
        }
        self._random.set_state(state["random"])

    def last_invalid_world(self) -> dict[str, Any]:
        incidents, model = self._state["incident"], self.engine.model
        if not incidents.any():
            return {}
        world = int(incidents.any(dim=1).int().argmax())
        parts = incidents[world].split([model.nq, model.nv, model.nu])
        named = zip(("qpos", "qvel", "joint_target"), parts, strict=True)
        drawn = {name: values[world].tolist() for name, values in self._draws.items()}
        return {"world": world, **{name: str(part.tolist()) for name, part in named}, **drawn}

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(self.num_envs, *shape, generator=self._random, device=self.device)

    def _signed(self, size: float, *shape: int) -> Tensor:
        return (self._uniform(*shape) - 0.5) * (2 * size)

    def _use_draws(self, draws: dict[str, Array]) -> None:
        self._draws = draws
        self.engine.set_model_fields(
            randomisation.model_fields(self.engine.model, self._robot, draws)
        )
        self._delay = self._tensor(randomisation.delay_weights(draws["delay"], self._task))
        self._parameters = self._tensor(randomisation.summary(draws))

    def _beyond_limits(self) -> Tensor:
        """(worlds, constraints) for the last physics step."""
        sensed, legs = self.engine.sensordata, len(self._phases)
        loads = {
            "torque": sensed[:, 10 * legs :],
            "joint_speed": self.engine.qvel[:, 6:],
            "foot_force": sensed[:, 9 * legs : 10 * legs],
        }
        excess = [loads[name].float().abs() - limit for name, limit in self._task.limits.items()]
        return torch.cat(excess, dim=1) if excess else sensed[:, :0]

    def _motion(self, target_change: Tensor) -> tuple[Motion, Tensor]:
        """Also returns the base's height above the ground."""
        robot, gait, ground, state = self._robot, self._task.gait, self._ground, self._state
        qpos, qvel, legs = self.engine.qpos.float(), self.engine.qvel.float(), len(self._phases)
        sensed = self.engine.sensordata.float()
        foot, foot_velocity, knee = sensed[:, : 9 * legs].reshape(-1, 3, legs, 3).unbind(1)
        force, torque = sensed[:, 9 * legs : 10 * legs], sensed[:, 10 * legs :]
        rotation, joints = rotation_matrices(qpos[:, 3:7]), qpos[:, 7:]
        height = qpos[:, 2] - (ground.below(qpos[:, :2]) + ground.below(foot).mean(dim=1)) / 2
        phase = (state["step"][:, None] * (gait.frequency / self._task.rate_hz) + self._phases) % 1
        swing = torch.where(phase < gait.swing_share, (math.pi / gait.swing_share * phase).sin(), 0)
        sideways = ((foot - qpos[:, None, :3]) * rotation[:, None, :, 1]).sum(dim=2)
        clearance = foot[..., 2] - self._foot_radius - ground.near(foot)
        moving = state["moving"].clip(0, 1)
        return Motion(
            command=state["command"],
            velocity=(qvel[:, :3, None] * rotation).sum(dim=1),
            angular_velocity=qvel[:, 3:6],
            up=rotation[:, 2],
            height_error=height / robot.height - gait.base_height,
            joint_offset=joints - self._pose,
            joint_velocity=qvel[:, 6:],
            beyond_soft_limit=(joints - joints.clamp(*self._soft)).abs(),
            target_change=target_change,
            torque_share=torque / (robot.weight * robot.height),
            touching=(force > TOUCH_SHARE * robot.weight).float(),
            foot_speed=torch.linalg.vector_norm(foot_velocity[..., :2], dim=2),
            foot_clearance=clearance / (gait.swing_height * robot.height),
            foot_inward=(self._foot_y - sideways) * self._foot_y.sign() / robot.height,
            knee_height=(knee[..., 2] - ground.below(knee)) / robot.height,
            swing=swing * moving,
            standing=1 - moving[:, 0],
        ), height

    def _observe(self) -> dict[str, Tensor]:
        qpos, qvel, noise = self.engine.qpos.float(), self.engine.qvel.float(), self._task.noise
        rotation, state = rotation_matrices(qpos[:, 3:7]), self._state
        if self._steering:
            heading = torch.atan2(rotation[:, 1, 0], rotation[:, 0, 0])
            state["command"] = self._steering(qpos[:, :2] - state["start"], heading)

        def noisy(value: Tensor, size: float) -> Tensor:
            return value + self._signed(size, *value.shape[1:]) if size else value.clone()

        return {
            "orientation": functional.normalize(noisy(qpos[:, 3:7], noise.orientation / 2), dim=1),
            "angular_velocity": noisy(qvel[:, 3:6], noise.angular_velocity),
            "joint_position": noisy(qpos[:, 7:], noise.joint_position),
            "joint_velocity": noisy(qvel[:, 6:], noise.joint_velocity),
            "velocity_command": state["command"],
            "height_scan": noisy(self._ground.scan(qpos[:, :3], rotation), noise.height_scan),
            "base_velocity": (qvel[:, :3, None] * rotation).sum(dim=1),
            "base_height": (qpos[:, 2] - self._ground.below(qpos[:, :2]))[:, None],
            "foot_contact": state["feet"][:, 0],
            "foot_clearance": state["feet"][:, 1],
            "body_parameters": self._parameters,
            "base_position": qpos[:, :3].clone(),
        }

    def _draw_commands(self) -> Tensor:
        low, high = self._command_range
        command, wanted = low + (high - low) * self._uniform(3), self._task.commands
        speed = torch.linalg.vector_norm(command[:, :2], dim=1, keepdim=True)
        command[:, :2] *= (wanted.max_speed / speed.clamp(min=1e-6)).clamp(max=1)
        # Some commands keep one component only, as a person with a joystick gives them.
        single = (self._uniform(1) < 0.25) & (self._uniform(3).argsort(dim=1) != 0)
        command = command.masked_fill(single, 0.0)
        slow = command.abs().sum(dim=1, keepdim=True) < MOVING_COMMAND
        return command.masked_fill(slow | (self._uniform(1) < wanted.standing_share), 0.0)

    def _disturb(self) -> None:
        """New commands and pushes each arrive at random, at their mean rates."""
        task, state = self._task, self._state
        redrawn = self._uniform() < 1 / (task.commands.mean_seconds * task.rate_hz)
        state["command"] = _where(redrawn, self._draw_commands(), state["command"])
        pushed = self._uniform(1) < 1 / (task.pushes.mean_seconds * task.rate_hz)
        self.engine.qvel[:, :2] += pushed * self._signed(task.pushes.speed, 2)

    def _move_level(self, fell: Tensor, truncated: Tensor) -> None:
        """A robot that passes the top level is sent to a random one, so that none is forgotten."""
        state, levels = self._state, len(self._terrain.starts)
        if not self._training or levels == 1:
            return
        error = state["error_sum"] / state["step"]
        better = truncated & (state["furthest"] > PROMOTE_DISTANCE) & (error < PROMOTE_ERROR)
        worse = fell | (truncated & (error > DEMOTE_ERROR))
        level = (state["level"] + better.float() - worse.float()).clamp(min=0)
        state["level"] = torch.where(level < levels, level, self._uniform() * levels // 1)

    def _begin(self, worlds: Tensor) -> None:
        state, start, starts = self._state, self._task.start, self._ground.starts
        place = starts[state["level"].long(), (self._uniform() * starts.shape[1]).long()]
        place = place + self._signed(0.15, 2)
        half_yaw = self._signed(0.1 if self._steering else math.pi / 2, 1)
        zero = torch.zeros_like(half_yaw)
        height = self._ground.near(place)[:, None] + 1.03 * self._robot.height
        joints = (self._pose + self._signed(start.joint_offset, len(self._pose))).clamp(
            *self._limits
        )
        qpos = torch.cat([place, height, half_yaw.cos(), zero, zero, half_yaw.sin(), joints], dim=1)
        qvel = functional.pad(self._signed(start.velocity, 6), (0, len(self._pose)))
        self.engine.place(worlds, qpos, qvel)
        fresh = {
            "command": self._draw_commands(),
            "targets": joints[:, None],
            "start": place,
            "step_limit": zero[:, 0] + self._task.episode_steps,
        }
        for name, value in fresh.items():
            state[name] = _where(worlds, value, state[name])
        for name in ("feet", "moving", "step", "error_sum", "furthest"):
            state[name] = _where(worlds, 0.0, state[name])


def _where(worlds: Tensor, chosen: Tensor | float, other: Tensor) -> Tensor:
    return torch.where(worlds.view(-1, *[1] * (other.ndim - 1)), chosen, other)
