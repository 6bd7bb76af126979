"""Rule-based policies that `eval policy=NAME` scores. They have no network to export."""

from dataclasses import dataclass

import torch

from realward.experiment import composition
from realward.experiment.settings import Experiment, typed
from realward_hardware.errors import InputError
from realward_sim.interfaces import Component, Controller

EXPERIMENTS = {"expert": "carl"}
"""By name, the experiment whose task and robot each one drives by default."""


@dataclass(frozen=True)
class Scripted:
    name: str
    experiment: Experiment

    @classmethod
    def named(cls, name: str) -> "Scripted":
        values = composition.compose("train", [f"experiment={EXPERIMENTS[name]}"])
        own = {key: values[key] for key in Experiment.model_fields} | {"name": name}
        return cls(name, typed(Experiment, own))

    def controller(self, robot: Component, device: torch.device, length: int | None) -> Controller:
        from realward_policies.sequence import OpenLoopController, one_step_chunks
        from realward_sim.driving.expert import Expert
        from realward_sim.driving.settings import CarSettings

        if not isinstance(robot, CarSettings):
            raise InputError(f"policy={self.name} drives a car, not a {robot.kind}.")
        expert = Expert(robot)
        if length is None:
            return expert
        decide = one_step_chunks(lambda channels, state: (expert.act(channels), state))
        return OpenLoopController(decide, 0, length, device)
