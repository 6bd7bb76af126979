"""The batched quadrotor environment, which runs the task's terms around its Warp kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_sim.engines.warp_engine import Records, WorldKernel, filled, warp_device
from realward_sim.interfaces import EnvSpec, StateTree, Step, Tensors
from realward_sim.interfaces.controls import Hook
from realward_sim.quadrotor import kernels
from realward_sim.quadrotor.controls import hooks
from realward_sim.quadrotor.episodes import Draws, Path, World
from realward_sim.quadrotor.flow_deck import FlowDeckErrors
from realward_sim.quadrotor.settings import Flight, QuadrotorSettings
from realward_sim.quadrotor.terms import (
    FUSED_REWARDS,
    FUSED_TERMINATIONS,
    NOISE_KEYS,
    RUNAWAY,
    QuadrotorState,
    tilt_of,
)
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
NEVER = 1e38  # a limit that no finite state exceeds


def quadrotor_spec(robot: QuadrotorSettings, flight: Flight) -> EnvSpec:
    """Return the channels of the quadrotor task, with those that its terms add."""
    described = robot.describe()
    observations = described.inputs + SIMULATOR_ONLY
    return flight.extend(EnvSpec(described, flight.rate_hz, observations, described.outputs))


class QuadrotorEnv(TermEnv[QuadrotorState]):
    """Quadrotors that follow a target. With only built-in terms, a step is one kernel.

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
        warp_device(device)
        if path is not None:
            flight = flight.without(*(f"commands.{name}" for name in TARGETS))
        self.worlds = Records(World, num_envs, device)
        streams = np.random.SeedSequence(seed).generate_state(num_envs).view(np.int32)
        self.worlds["random_stream"][:] = torch.from_numpy(streams)
        state = QuadrotorState(self.worlds, flight.rate_hz, seed, device)
        super().__init__(flight, state, quadrotor_spec(robot, flight), fused_rewards=FUSED_REWARDS)
        self._flight = flight
        self._limits, self.has_constraints = flight.limits, bool(flight.limits)
        # The kernel has these terminations too, and `raise_weight` reads no state.
        self.is_fused = all(
            entry.term.is_built_in
            and (entry.name == entry.term.name in FUSED_TERMINATIONS or table == "curriculum")
            for table, entries in self.terms.tables.items()
            for entry in entries
        )

        queue_length = math.floor(robot.delay[1] * flight.rate_hz) + 2
        self._queues = torch.zeros(num_envs, queue_length, 4, device=device)
        self._incidents = Records(kernels.Incident, num_envs, device)
        self._earned, causes = state.zeros(len(FUSED_REWARDS)), state.zeros(2)
        self._flags = torch.zeros(3, num_envs, dtype=torch.bool, device=device).unbind()
        state.failed, state.truncated, state.invalid = self._flags
        self.terms.metrics = {
            f"termination/{name}": cause
            for name, cause in zip(FUSED_TERMINATIONS, causes.unbind(dim=1), strict=True)
            if flight.fuses("terminations", name)
        }
        seen, final = (Records(kernels.Observation, num_envs, device) for _ in range(2))
        self._seen, self._final = (
            {name: records[name] for name in kernels.Observation.vars}  # type: ignore[attr-defined]
            for records in (seen, final)
        )

        def bound(kernel: Any, *arguments: Any) -> WorldKernel:
            return WorldKernel(kernel, num_envs, device, arguments)

        draws, rules = _kernel_settings(robot, flight, path, self.is_fused)
        seeds = torch.zeros(num_envs, dtype=torch.int32, device=device)
        memory = (draws, rules, self.worlds, self._queues, seeds)
        results = (seen, final, self._earned, causes, *self._flags, self._incidents)
        self._step = bound(kernels.step_worlds, *memory, state.rotor_thrust, *results)
        self._reset = bound(kernels.reset_worlds, *memory, int(stagger))
        self._restart_ended = bound(kernels.restart_worlds, *memory, self._flags[0])
        self._sense, self._sense_final = (
            bound(kernels.observe_worlds, rules, self.worlds, seeds, out) for out in (seen, final)
        )
        self._flow_deck = None
        if flight.flow_deck.enabled:
            self._flow_deck = FlowDeckErrors(
                flight.flow_deck, state.dt, seed, seen, final, self._flags
            )

    @override
    def step(self, commands: Tensors) -> Step:
        if not self.is_fused:
            return super().step(commands)
        self.state.rotor_thrust.copy_(commands["rotor_thrust"])
        self._step()
        if self._flow_deck:
            self._flow_deck.advance()
            self._flow_deck.restart()
        self._count_step()
        final, (terminated, truncated, invalid) = self._final, self._flags
        return Step(
            observation=self._seen,
            reward=self._earned @ self.reward_weights,
            reward_terms=self._earned,
            terminated=terminated,
            truncated=truncated,
            invalid=invalid,
            final_observation=final,
            metrics=self.terms.metrics,
            constraints=self._excess(final["true_orientation"], final["true_angular_velocity"]),
        )

    @override
    def _advance(self, commands: Tensors) -> Advanced:
        state, (_, timed_out, invalid) = self.state, self._flags
        state.rotor_thrust.copy_(commands["rotor_thrust"])
        self._step()
        state.refresh()
        excess = self._excess(state.orientation, state.angular_velocity)
        constraints = None if excess is None else where(invalid, 0.0, excess)
        return Advanced(invalid, timed_out, self._earned, constraints=constraints)

    @override
    def _restart(self, worlds: Tensor) -> None:
        self._flags[0].copy_(worlds)
        self._restart_ended()

    @override
    def _restart_all(self, worlds: Tensor) -> None:
        self._flags[0].copy_(worlds)
        self._reset()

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
        self._sense_final()
        if self._flow_deck:
            self._flow_deck.advance()
        return self._final

    @override
    def _observe(self) -> Tensors:
        self._sense()
        if self._flow_deck:
            self._flow_deck.restart()
        return self._seen

    def _excess(self, orientation: Tensor, angular_velocity: Tensor) -> Tensor | None:
        excess = [
            (tilt_of(orientation) if name == "tilt" else angular_velocity.square().sum(1).sqrt())
            - limit
            for name, limit in self._limits.items()
        ]
        return torch.stack(excess, dim=1) if excess else None

    def _memory(self) -> dict[str, Tensor]:
        flow = {"flow_deck": self._flow_deck.flows.integers} if self._flow_deck else {}
        return {"worlds": self.worlds.integers, "queues": self._queues, **flow}

    @override
    def controls(self, world: int) -> list[Hook]:
        return hooks(self.state, self.worlds, self._flight, world)

    @override
    def _save(self) -> StateTree:
        return {name: values.clone() for name, values in self._memory().items()}

    @override
    def _load(self, saved: StateTree) -> None:
        for name, values in self._memory().items():
            values.copy_(saved[name])

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        if not self._incidents["happened"].any():
            return {}
        times = self._incidents["before.random_draws"] + self._incidents["happened"]
        world = int(times.argmax())
        return {"world": world, **self._incidents.to_json(world)}


def _kernel_settings(
    robot: QuadrotorSettings, flight: Flight, path: Mapping[str, Any] | None, is_fused: bool
) -> tuple[Any, Any]:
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
    values |= {
        "step_seconds": 1 / flight.rate_hz,
        "episode_steps": flight.episode_steps,
        "short_episode_steps": min(flight.episode_steps, short_steps),
        "short_episode_share": flight.short_episodes.share,
        "max_error": flight.max_error if off_target else NEVER,
        "max_speed": RUNAWAY if runaway else NEVER,
        "restarts": int(is_fused),
        "follows_path": int(path is not None or flight.fuses("commands", "target_position")),
        "use_fixed_path": int(path is not None),
        "fixed_path": filled(Path, path) if path else Path(),
    }
    return filled(Draws, values), filled(kernels.Rules, values)
