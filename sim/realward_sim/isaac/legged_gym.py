"""`task=legged_gym`: environments with the interface of legged_gym's `LeggedRobot`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Component, SimSettings
from realward_sim.isaac.env import USUAL_CRITIC_GROUP, GroupWiring, Wiring
from realward_sim.isaac.simulation import Groups, Simulation, Transition
from realward_sim.isaac.task import IsaacTask, IsaacTaskSettings

Factory = Callable[[int, int, str], Any]
"""Makes the environment from the number of worlds, a seed, and a device such as "cuda:0"."""

ACTOR_GROUP = "policy"
NEEDED = (
    *("num_envs", "num_actions", "device", "dt", "max_episode_length", "episode_length_buf"),
    *("reset", "step"),
)
_FACTORIES: dict[str, Factory] = {}


def register(name: str, factory: Factory) -> None:
    """Offer an environment as `task.id=NAME`. Call this from a module that `plugins=` names."""
    if _FACTORIES.setdefault(name, factory) is not factory:
        raise InputError(f"The legged_gym environment {name!r} exists already.")


class LeggedGymTaskSettings(IsaacTaskSettings):
    """The settings of `task=legged_gym`, whose `id` names a registered factory."""

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> IsaacTask:
        if robot.kind != "none" or sim.kind != "auto":
            raise InputError(
                "A legged_gym environment brings its own robot and simulator. "
                "Use experiment=legged_gym, or robot=none sim=auto features=isaac."
            )
        if self.id not in _FACTORIES:
            advice = f" {suggest(self.id, _FACTORIES)}" if _FACTORIES else ""
            raise InputError(
                f"task.id={self.id} is not a registered legged_gym environment.{advice} "
                "Name the module that registers it in plugins=[...]: see docs/isaaclab.md."
            )

        def open_simulation(num_envs: int, seed: int) -> tuple[Simulation, Wiring]:
            simulation = LeggedGym(_FACTORIES[self.id](num_envs, seed, str(device)), self.id)
            if (simulation.num_envs, simulation.device.type) != (num_envs, device.type):
                raise InputError(
                    f"The factory of {self.id} was asked for {num_envs} worlds on {device}, but "
                    f"made {simulation.num_envs} on {simulation.device}."
                )
            return simulation, GroupWiring(simulation, ACTOR_GROUP, None, self.action_limit)

        return IsaacTask(open_simulation, self.eval_envs)


class LeggedGym(Simulation):
    """An environment with the interface of legged_gym's `LeggedRobot`."""

    def __init__(self, env: Any, name: str) -> None:
        if missing := [attribute for attribute in NEEDED if not hasattr(env, attribute)]:
            raise InputError(
                f"The factory of {name} made a {type(env).__name__}, which lacks "
                f"{', '.join(missing)}. It must return the environment alone."
            )
        self.env, self._name = env, name
        self.rate_hz = round(1 / env.dt, 4)  # Isaac Gym keeps its time step in single precision
        self.action_bounds = np.full(env.num_actions, -np.inf), np.full(env.num_actions, np.inf)

    @override
    def reset(self, seed: int) -> Groups:
        torch.manual_seed(seed)  # it draws from the global generator
        return _groups(*self._unpacked("reset", self.env.reset(), "obs, privileged_obs"))

    @override
    def step(self, action: Tensor) -> Transition:
        seen, privileged, reward, done, extras = self._unpacked(
            "step", self.env.step(action), "obs, privileged_obs, reward, done, extras"
        )
        done = done.bool()
        # The entry is written only on steps with a reset, and stays as it was on the others.
        timed_out = done & extras["time_outs"].bool() if "time_outs" in extras else done & False
        log = extras.get("episode", {})
        return Transition(
            _groups(seen, privileged), reward, done & ~timed_out, timed_out, None, log
        )

    def _unpacked(self, method: str, result: Any, fields: str) -> tuple[Any, ...]:
        fits = isinstance(result, tuple) and len(result) == len(fields.split())
        if not (fits and isinstance(result[0], Tensor) and isinstance(result[1], Tensor | None)):
            raise InputError(
                f"{method} of {self._name} must return ({fields}), as legged_gym's does."
            )
        return tuple(result)


def _groups(seen: Tensor, privileged: Tensor | None) -> Groups:
    return {ACTOR_GROUP: seen} | ({} if privileged is None else {USUAL_CRITIC_GROUP: privileged})
