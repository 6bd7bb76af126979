"""What `realward.make_env` gives: worlds that a user's own loop steps."""

import dataclasses
from typing import Any

from typing_extensions import override

from realward.evaluation.channel_view import Observation
from realward.evaluation.checked_commands import CommandCheck
from realward_sim.interfaces import Env, Scene, StateTree, Step, Tensors


class CheckedEnv(Env):
    """Checks each command, and gives observations that are the caller's to edit or keep.

    A NaN in a command on a GPU is raised by the next `check` or `reset`, so no step waits.
    """

    def __init__(self, env: Env) -> None:
        self.unwrapped = env
        for name in Env.__annotations__:
            setattr(self, name, getattr(env, name))
        self._commands = CommandCheck(env.spec.actions, env.num_envs, env.device, "step was given")

    @override
    def reset(self) -> Tensors:
        self._commands.require_finite()
        return self._copy(self.unwrapped.reset())

    @override
    def step(self, commands: Tensors) -> Step:
        step = self.unwrapped.step(self._commands(commands))
        final = None if step.final_observation is None else self._copy(step.final_observation)
        observation = self._copy(step.observation)
        return dataclasses.replace(step, observation=observation, final_observation=final)

    @override
    def check(self) -> None:
        self._commands.require_finite()
        self.unwrapped.check()

    @override
    def state_dict(self) -> StateTree:
        return self.unwrapped.state_dict()

    @override
    def load_state_dict(self, state: StateTree) -> None:
        self.unwrapped.load_state_dict(state)

    @override
    def share_run(self, shards: int, env_steps: int) -> None:
        self.unwrapped.share_run(shards, env_steps)

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        return self.unwrapped.last_invalid_world()

    @override
    def scene(self, world: int = 0) -> Scene | None:
        return self.unwrapped.scene(world)

    @override
    def snapshot(self) -> Tensors:
        return self.unwrapped.snapshot()

    def _copy(self, observation: Tensors) -> Observation:
        names = set(observation)
        channels = [channel for channel in self.spec.observations if channel.name in names]
        return Observation(channels, lambda name: observation[name].clone())
