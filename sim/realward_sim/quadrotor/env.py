"""The batched quadrotor environment, which runs the task's terms around its kernels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_sim.interfaces import EnvSpec, Scene, StateTree, Step, Tape, Tensors, native
from realward_sim.interfaces.controls import Hook
from realward_sim.quadrotor.columns import OBSERVATION
from realward_sim.quadrotor.controls import hooks
from realward_sim.quadrotor.engine import Engine, excess_over
from realward_sim.quadrotor.scene import flight_scene
from realward_sim.quadrotor.settings import Flight, QuadrotorSettings
from realward_sim.quadrotor.tape import FlightTape
from realward_sim.quadrotor.terms import (
    FUSED_REWARDS,
    FUSED_TERMINATIONS,
    NOISE_KEYS,
    RUNAWAY,
    QuadrotorState,
)
from realward_sim.quadrotor.vector_engine import VectorEngine
from realward_sim.terms import Advanced, TermEnv
from realward_sim.terms.state import where

SIMULATOR_ONLY = (
    Channel("true_position", (3,), "m"),
    Channel("true_linear_velocity", (3,), "m/s"),
    Channel("true_orientation", (4,), "1"),
    Channel("true_angular_velocity", (3,), "rad/s"),
    Channel("rotor_speed", (4,), "1"),  # -1 to 1 over the rotor's range
    Channel("disturbance_force", (3,), "N"),
    Channel("disturbance_torque", (3,), "N m"),
    Channel("airframe", (12,), "1"),  # the drawn parameters, each scaled to about 1
)
TARGETS = ("target_position", "target_velocity", "target_acceleration")
LONGEST_VECTOR_QUEUE = 128  # commands
NEVER = 1e38  # a limit that no finite state exceeds


def quadrotor_spec(robot: QuadrotorSettings, flight: Flight) -> EnvSpec:
    """Return the channels of the quadrotor task, with those that its terms add."""
    described = robot.describe()
    observations = described.inputs + SIMULATOR_ONLY
    return flight.extend(EnvSpec(described, flight.rate_hz, observations, described.outputs))


class QuadrotorEnv(TermEnv[QuadrotorState]):
    """Quadrotors that follow a target. With only built-in terms, kernels do a whole step.

    `stagger` shortens each world's first episode at random, so that they do not end together.
    `path` gives the members of one `Path` for all worlds to follow, in place of the commands.
    """

    def __init__(
        self,
        robot: QuadrotorSettings,
        flight: Flight,
        num_envs: int,
        seed: int,
        device: torch.device,
        *,
        stagger: bool = False,
        path: Mapping[str, Any] | None = None,
    ) -> None:
        if path is not None:
            flight = flight.without(*(f"commands.{name}" for name in TARGETS))
        self._flight, self.is_fused = flight, not flight.torch_terms()
        self.has_constraints = bool(flight.limits)
        values = _kernel_settings(robot, flight, path, self.is_fused) | {"stagger": int(stagger)}
        self.engine = engine = _engine(flight, values, num_envs, seed, device)
        self.worlds = engine.worlds
        streams = np.random.SeedSequence(seed).generate_state(num_envs).view(np.int32)
        self.worlds["random_stream"][:] = torch.from_numpy(streams)
        state = QuadrotorState(self.worlds, flight.rate_hz, seed, device)
        state.rotor_thrust = engine.thrust
        state.failed, state.truncated, state.invalid = engine.flags
        super().__init__(flight, state, quadrotor_spec(robot, flight), fused_rewards=FUSED_REWARDS)
        engine.weigh_rewards(self.reward_weights)
        self._arm = sum(robot.arm) / 2
        self.terms.metrics = {
            f"termination/{name}": cause
            for name, cause in zip(FUSED_TERMINATIONS, engine.causes.unbind(dim=1), strict=True)
            if flight.fuses("terminations", name)
        }
        self._seen, self._final = (
            {name: table[name] for name in OBSERVATION} for table in (engine.seen, engine.final)
        )

    @override
    def step(self, commands: Tensors) -> Step:
        if not self.is_fused:
            return super().step(commands)
        self.engine.thrust.copy_(commands["rotor_thrust"])
        self._step_fused()
        excess = self.engine.excess.clone() if self.has_constraints else None
        return self._result(self.engine.reward.clone(), excess)

    def _step_fused(self) -> None:
        self._count_step()  # first, since a curriculum changes this step's weights
        self.engine.whole_step()

    def _result(self, reward: Tensor, constraints: Tensor | None) -> Step:
        terms, flags, metrics = self.engine.terms, self.engine.flags, self.terms.metrics
        return Step(self._seen, reward, terms, *flags, self._final, metrics, constraints)

    @override
    def tape(self, steps: int, channels: Iterable[str]) -> Tape:
        if obstacle := self._flight.gradient_obstacle():
            raise InputError(f"This task cannot be differentiated: {obstacle}. Use algo=ppo.")
        result = self._result(self.engine.reward, None)
        result = replace(result, metrics=dict(result.metrics))  # a curriculum's would move
        engine, weights = self.engine, self.reward_weights
        return FlightTape(engine, weights, self._step_fused, result, steps, channels)

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        state, (_, timed_out, invalid) = self.state, self.engine.flags
        self.engine.thrust.copy_(commands["rotor_thrust"])
        self.engine.step()
        state.refresh()
        excess = excess_over(self._flight.limits, state.orientation, state.angular_velocity)
        constraints = None if excess is None else where(invalid, 0.0, excess)
        return Advanced(invalid, timed_out, self.engine.terms, constraints=constraints)

    @override
    def _restart(self, worlds: Tensor) -> None:
        self.engine.flags[0].copy_(worlds)
        self.engine.restart()

    @override
    def _restart_all(self, worlds: Tensor) -> None:
        self.engine.flags[0].copy_(worlds)
        self.engine.reset()

    @override
    def _use_commands(self, starting: Tensor | None) -> None:
        state = self.state
        moving = {"target_position": state.position, "target_velocity": state.velocity}
        for name in state.commands.keys() & TARGETS:
            target, wanted = getattr(state, name), state.commands[name]
            if starting is not None and name in moving:  # an episode starts around its target
                moving[name] += where(~starting, 0.0, wanted - target)
            target.copy_(wanted)

    @override
    def _observe_final(self) -> Tensors:
        self.engine.sense_final()
        return self._final

    @override
    def _observe(self) -> Tensors:
        self.engine.sense()
        return self._seen

    @override
    def capture_obstacle(self) -> str | None:
        return self._terms_obstacle()

    @override
    def controls(self, world: int) -> list[Hook]:
        return hooks(self.state, self.worlds, self._flight, world)

    @override
    def _save(self) -> StateTree:
        dense = torch.contiguous_format
        return {name: v.clone(memory_format=dense) for name, v in self.engine.memory().items()}

    @override
    def _load(self, saved: StateTree) -> None:
        for name, values in self.engine.memory().items():
            values.copy_(saved[name])

    @override
    def scene(self, world: int = 0) -> Scene:
        return flight_scene(self._arm)

    @override
    def snapshot(self) -> Tensors:
        names = ("position", "orientation", "target_position")
        return {name: getattr(self.state, name) for name in names}

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        incidents = self.engine.incidents
        if not incidents["happened"].any():
            return {}
        times = incidents["before.random_draws"] + incidents["happened"]
        world = int(times.argmax())
        return {"world": world, **incidents.to_json(world)}


def _engine(
    flight: Flight, values: Mapping[str, Any], count: int, seed: int, device: torch.device
) -> Engine:
    """The vector path lacks a Flow deck, and is slow to build for very many steps of delay."""
    suits = not flight.flow_deck.enabled and values["queue_length"] <= LONGEST_VECTOR_QUEUE
    if suits and native.runs_on(device):
        return VectorEngine(flight, values, count, device)
    from realward_sim.quadrotor.warp_engine import WarpEngine  # Warp takes long to import

    return WarpEngine(flight, values, count, seed, device)


def _kernel_settings(
    robot: QuadrotorSettings, flight: Flight, path: Mapping[str, Any] | None, is_fused: bool
) -> dict[str, Any]:
    values = robot.model_dump() | {
        f"{group}_{name}": value
        for group in ("start", "paths", "disturbance", "noise", "guidance")
        for name, value in getattr(flight, group)
    }
    values |= {f"noise_{k}": 0.0 for n, k in NOISE_KEYS.items() if not flight.fuses("sensors", n)}
    if not flight.fuses("events", "disturbance"):
        values |= {"disturbance_force": 0.0, "disturbance_torque": 0.0}
    if not flight.fuses("commands", "target_position"):
        values["paths_hover_share"] = 1.0
    off_target, runaway = (is_fused and flight.fuses("terminations", n) for n in FUSED_TERMINATIONS)
    short_steps = math.ceil(flight.short_episodes.seconds * flight.rate_hz)
    return values | {
        "queue_length": math.floor(robot.delay[1] * flight.rate_hz) + 2,
        "step_seconds": 1 / flight.rate_hz,
        "episode_steps": flight.episode_steps,
        "short_episode_steps": min(flight.episode_steps, short_steps),
        "short_episode_share": flight.short_episodes.share,
        "max_error": flight.max_error if off_target else NEVER,
        "max_speed": RUNAWAY if runaway else NEVER,
        "restarts": int(is_fused),
        "follows_path": int(path is not None or flight.fuses("commands", "target_position")),
        "use_fixed_path": int(path is not None),
        "fixed_path": path,
    }
