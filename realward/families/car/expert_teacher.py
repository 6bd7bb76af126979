"""The rule-based driver as a model of the inference service. This runs in the model's process."""

from typing import Any

import numpy as np
import torch

from realward.families.car.packing import SCENE, unpacked
from realward_hardware.inference import Model, Payload
from realward_sim.driving.expert import Expert
from realward_sim.driving.settings import CarSettings


def load(car: dict[str, Any]) -> Model:
    """The expert, for a car with these settings, as a model that answers with actions."""
    settings = CarSettings(**car)
    expert, outputs = Expert(settings), settings.describe().outputs

    def answer(payloads: list[Payload]) -> list[Payload]:
        commands = expert.act(unpacked(np.stack([payload[SCENE] for payload in payloads])))
        actions = torch.cat([commands[channel.name] for channel in outputs], dim=1)
        return [{"action": action} for action in actions.tolist()]

    return answer
