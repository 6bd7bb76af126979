"""The batched driving environment that learners train on."""

import dataclasses
from collections.abc import Sequence

import torch

from realward_sim.driving import kernels, raster, restoring, sensing, state
from realward_sim.driving.handover import Handover, command_tensor
from realward_sim.driving.records import Trip
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Controller, Env, EnvSpec, StateTree, Step, Tensors

LOGGED = 6  # the first so many events, as rates per step


def driving_spec(car: CarSettings, driving: Driving) -> EnvSpec:
    robot = car.describe()
    picture = (raster.birds_eye(driving.raster),) if driving.raster else ()
    observations = robot.inputs + sensing.SIMULATOR_ONLY + picture
    return EnvSpec(robot, driving.rate_hz, observations, robot.outputs)


class DrivingEnv(Env):
    reward_names = kernels.REWARD_NAMES

    def __init__(
        self,
        trips: Sequence[Trip],
        car: CarSettings,
        driving: Driving,
        num_envs: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self.spec, self.num_envs, self.device = driving_spec(car, driving), num_envs, device
        self.worlds = Worlds(trips, car, driving, num_envs, seed, device, scoring=False)
        self.reward_weights = self.worlds.reward_weights
        self._bits = 1 << torch.arange(LOGGED, device=device)[:, None]
        self._handovers: list[Handover] = []

    def hand_over(self, vehicles: Sequence[int], controller: Controller) -> None:
        """From now on `controller` drives these of every world's vehicles, numbered from 0."""
        self._handovers.append(Handover(self.worlds, vehicles, controller))
        self.can_save_state = False  # a controller's memory is its own

    def reset(self) -> Tensors:
        return self.worlds.reset()

    def step(self, commands: Tensors) -> Step:
        self.worlds.commands[:, 0] = command_tensor(commands)
        for handover in self._handovers:
            handover()
        step = self.worlds.step(restart=True)
        happened = ((self.worlds.events & self._bits) != 0).float()
        metrics = dict(zip(state.EVENTS, happened, strict=False))
        return dataclasses.replace(
            step, metrics=metrics | {"speed": self.worlds.final["speed"][:, 0]}
        )

    def state_dict(self) -> StateTree:
        return restoring.saved(self.worlds, self.worlds.memory())

    def load_state_dict(self, state: StateTree) -> None:
        restoring.restore(self.worlds, self.worlds.memory(), state)
