"""The batched quadrotor environment: torch's view of the kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from realward_hardware.channels import Channel
from realward_sim.engines.warp_engine import Records, WorldKernel, filled, warp_device
from realward_sim.interfaces import Env, EnvSpec, StateTree, Step, Tensors
from realward_sim.quadrotor import kernels
from realward_sim.quadrotor.episodes import Draws, Path, World
from realward_sim.quadrotor.flow_deck import FlowDeckErrors
from realward_sim.quadrotor.settings import Flight, QuadrotorSettings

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


def quadrotor_spec(robot: QuadrotorSettings, flight: Flight) -> EnvSpec:
    described = robot.describe()
    return EnvSpec(described, flight.rate_hz, described.inputs + SIMULATOR_ONLY, described.outputs)


class QuadrotorEnv(Env):
    """`stagger` shortens each world's first episode at random, so that they do not end together.

    `path` gives the members of one `Path` for all worlds to follow, instead of random ones.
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
        self.spec = quadrotor_spec(robot, flight)
        self.num_envs, self.device = num_envs, device
        self.reward_names = kernels.REWARD_NAMES
        self.reward_weights = torch.zeros(len(self.reward_names), device=device)
        self._flight, self.has_constraints = flight, bool(flight.limits)
        self._shards, self._env_steps = 1, 0
        self._weights: list[float] = []
        self._follow_curriculum()

        self.worlds = Records(World, num_envs, device)
        streams = np.random.SeedSequence(seed).generate_state(num_envs).view(np.int32)
        self.worlds["random_stream"][:] = torch.from_numpy(streams)
        queue_length = math.floor(robot.delay[1] * flight.rate_hz) + 2
        self._queues = torch.zeros(num_envs, queue_length, 4, device=device)
        self._incidents = Records(kernels.Incident, num_envs, device)
        self._thrust = torch.zeros(num_envs, 4, device=device)
        self._terms = torch.zeros(num_envs, len(self.reward_names), device=device)
        self._flags = torch.zeros(3, num_envs, dtype=torch.bool, device=device).unbind()
        seen, final = (Records(kernels.Observation, num_envs, device) for _ in range(2))
        self._seen = {channel.name: seen[channel.name] for channel in self.spec.observations}
        self._final = {channel.name: final[channel.name] for channel in self.spec.observations}

        shared = _kernel_settings(robot, flight, path)
        state = (self.worlds, self._queues, seen)
        results = (final, self._terms, *self._flags, self._incidents)
        self._reset = WorldKernel(
            kernels.reset_worlds, num_envs, device, (*shared, int(stagger), *state)
        )
        self._step = WorldKernel(
            kernels.step_worlds, num_envs, device, (*shared, self._thrust, *state, *results)
        )
        self._flow_deck = None
        if flight.flow_deck.enabled:
            self._flow_deck = FlowDeckErrors(
                flight.flow_deck, 1 / flight.rate_hz, seed, seen, final, self._flags
            )

    def reset(self) -> Tensors:
        self._reset()
        if self._flow_deck:
            self._flow_deck.reset()
        return self._seen

    def step(self, commands: Tensors) -> Step:
        self._thrust.copy_(commands["rotor_thrust"])
        self._step()
        if self._flow_deck:
            self._flow_deck.step()
        self._follow_curriculum()
        self._env_steps += self.num_envs * self._shards
        terminated, truncated, invalid = self._flags
        reward = self._terms @ self.reward_weights
        excess = [self._constrained(name) - limit for name, limit in self._flight.limits.items()]
        constraints = torch.stack(excess, dim=1) if excess else None
        return Step(
            self._seen,
            reward,
            self._terms,
            terminated,
            truncated,
            invalid,
            self._final,
            {},
            constraints,
        )

    def _constrained(self, name: str) -> torch.Tensor:
        if name == "tilt":
            leaning = self._final["true_orientation"][:, 1:3].square().sum(dim=1)
            return 2 * leaning.sqrt().clamp(max=1).asin()
        return self._final["true_angular_velocity"].square().sum(dim=1).sqrt()

    def share_run(self, shards: int, env_steps: int) -> None:
        self._shards, self._env_steps = shards, env_steps
        self._follow_curriculum()

    def _follow_curriculum(self) -> None:
        weights = [self._flight.reward.get(name, 0.0) for name in kernels.REWARD_NAMES]
        for name, schedule in self._flight.curriculum.items():
            index = self.reward_names.index(name)
            weights[index] = schedule.weight_at(weights[index], self._env_steps)
        if weights != self._weights:  # spares a GPU a copy from the host on every step
            self._weights = weights
            self.reward_weights.copy_(torch.tensor(weights))

    def state_dict(self) -> StateTree:
        state: StateTree = {
            "worlds": self.worlds.words.view(torch.int32).clone(),
            "queues": self._queues.clone(),
            "env_steps": self._env_steps,
        }
        if self._flow_deck:
            state["flow_deck"] = self._flow_deck.flows.words.view(torch.int32).clone()
        return state

    def load_state_dict(self, state: StateTree) -> None:
        self.worlds.words.view(torch.int32).copy_(state["worlds"])
        self._queues.copy_(state["queues"])
        if self._flow_deck:
            self._flow_deck.flows.words.view(torch.int32).copy_(state["flow_deck"])
        self._env_steps = state["env_steps"]
        self._follow_curriculum()

    def last_invalid_world(self) -> dict[str, Any]:
        if not self._incidents["happened"].any():
            return {}
        times = self._incidents["before.random_draws"] + self._incidents["happened"]
        world = int(times.argmax())
        return {"world": world, **self._incidents.to_json(world)}


def _kernel_settings(
    robot: QuadrotorSettings, flight: Flight, path: Mapping[str, Any] | None
) -> tuple[Any, Any]:
    values = robot.model_dump() | {
        f"{group}_{name}": value
        for group in ("start", "paths", "disturbance", "noise", "guidance")
        for name, value in getattr(flight, group)
    }
    values |= {
        "step_seconds": 1 / flight.rate_hz,
        "episode_steps": flight.episode_steps,
        "short_episode_steps": min(
            flight.episode_steps, math.ceil(flight.short_episodes.seconds * flight.rate_hz)
        ),
        "short_episode_share": flight.short_episodes.share,
        "max_error": flight.max_error,
        "use_fixed_path": int(path is not None),
        "fixed_path": filled(Path, path) if path else Path(),
    }
    return filled(Draws, values), filled(kernels.Rules, values)
