"""Copies of one Gymnasium environment, stepped as a batch."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from typing_extensions import override

from realward_hardware.channels import Array, Channel
from realward_hardware.errors import InputError
from realward_sim.interfaces import EnvSpec, Scene, Step, Tensors, mujoco_scene
from realward_sim.interfaces.env import UnsavableEnv

OBSERVATION, ACTION = "observation", "action"
LARGEST = float(np.finfo(np.float32).max)
NO_BOUND = 1e30  # some environments write the largest float for "unbounded"
World = gymnasium.Env[Any, Any]


def spec_of(world: World, name: str) -> EnvSpec:
    """Describe both spaces, flattened. Raises InputError for those that no policy can serve."""
    _require_continuous(world.action_space, name)
    if not world.observation_space.is_np_flattenable:
        raise InputError(f"{name} observes {world.observation_space}, which has no fixed size.")
    box = spaces.flatten_space(world.action_space)
    assert isinstance(box, spaces.Box)
    seconds = getattr(world.unwrapped, "dt", None)
    # Without a time step, the frame rate is the best that an environment tells.
    rate_hz = 1 / seconds if seconds else world.metadata.get("render_fps") or 1
    low, high = tuple(box.low.tolist()), tuple(box.high.tolist())
    return EnvSpec(
        None,
        float(rate_hz),
        (Channel(OBSERVATION, (int(spaces.flatdim(world.observation_space)),)),),
        (Channel(ACTION, (box.low.size,), low=low, high=high),),
    )


def _require_continuous(space: spaces.Space[Any], name: str) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _require_continuous(part, name)
    elif not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise InputError(
            f"{name} has the discrete action space {space}. Realward needs continuous actions: "
            "a Box of floats, as in Pendulum-v1."
        )
    elif not (np.abs([space.low, space.high]) < NO_BOUND).all():
        raise InputError(
            f"{name} has the unbounded action space {space}. A policy scales its actions to the "
            "bounds, so register the environment with finite ones."
        )


class GymEnv(UnsavableEnv):
    """A batch of Gymnasium environments. Its state cannot be saved, since theirs cannot."""

    reward_names = ("reward",)

    def __init__(
        self, worlds: Sequence[World], spec: EnvSpec, seed: int, device: torch.device
    ) -> None:
        self.spec, self.num_envs, self.device = spec, len(worlds), device
        self.reward_weights = torch.ones(1, device=device)
        self._worlds = worlds
        # Each is used once: later episodes go on along the stream that it started.
        self._seeds = dict(enumerate(np.random.SeedSequence(seed).generate_state(len(worlds))))
        self._seen = np.zeros((len(worlds), spec.observations[0].size), np.float32)
        self._incident: dict[str, Any] = {}

    @override
    def reset(self) -> Tensors:
        self._seen = np.array([self._restart(i) for i in range(self.num_envs)], np.float32)
        return {OBSERVATION: self._tensor(self._seen)}

    @override
    def step(self, commands: Tensors) -> Step:
        before, final = self._seen, np.empty_like(self._seen)
        self._seen = np.empty_like(final)
        rewards = np.zeros((self.num_envs, 1), np.float32)
        flags = np.zeros((3, self.num_envs), bool)  # terminated, truncated, invalid
        for i, action in enumerate(commands[ACTION].cpu().numpy().copy()):
            if (result := self._advance(self._worlds[i], action)) is None:
                self._incident = {"world": i, OBSERVATION: before[i].tolist()}
                self._incident[ACTION] = [str(value) for value in action]  # JSON has no NaN
                flags[2, i] = True
                final[i] = self._seen[i] = self._restart(i)
                continue
            final[i], rewards[i], terminated, truncated = result
            flags[0, i], flags[1, i] = terminated, truncated and not terminated
            self._seen[i] = self._restart(i) if terminated or truncated else final[i]
        terms, (terminations, truncations, invalid) = self._tensor(rewards), self._tensor(flags)
        return Step(
            {OBSERVATION: self._tensor(self._seen)},
            terms @ self.reward_weights,
            terms,
            terminations,
            truncations,
            invalid,
            {OBSERVATION: self._tensor(final)},
        )

    @override
    def scene(self, world: int = 0) -> Scene | None:
        return self._scene

    @override
    def snapshot(self) -> Tensors:
        if self._scene is None:
            return {}
        bodies: list[Any] = [world.unwrapped for world in self._worlds]
        return {"qpos": torch.from_numpy(np.array([each.data.qpos for each in bodies]))}

    @functools.cached_property
    def _scene(self) -> Scene | None:
        """Only an environment on MuJoCo has one."""
        world: Any = self._worlds[0].unwrapped
        is_mujoco = type(getattr(world, "model", None)).__name__ == "MjModel"
        return mujoco_scene(world.model) if is_mujoco and hasattr(world, "data") else None

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        return self._incident

    def _advance(self, world: World, action: Array) -> tuple[Array, float, bool, bool] | None:
        """None if anything is not finite."""
        if not np.isfinite(action).all():
            return None
        seen, reward, terminated, truncated, _ = world.step(
            spaces.unflatten(world.action_space, action)
        )
        flat, earned = _flat(world, seen), np.asarray(reward, float).item()
        if flat is None or not abs(earned) <= LARGEST:
            return None
        return flat, earned, bool(terminated), bool(truncated)

    def _restart(self, index: int) -> Array:
        world, seed = self._worlds[index], self._seeds.pop(index, None)
        flat = _flat(world, world.reset(seed=None if seed is None else int(seed))[0])
        if flat is None:
            raise InputError(f"{world.unwrapped} starts an episode with NaN or infinity.")
        return flat

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.from_numpy(values).to(self.device)


def _flat(world: World, observation: Any) -> Array | None:
    flat = np.asarray(spaces.flatten(world.observation_space, observation))
    return flat if (np.abs(flat) <= LARGEST).all() else None
