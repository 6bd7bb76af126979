"""The observation vector of a network that was trained elsewhere, as one feature term."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.rotations import rotation_matrix
from realward_policies.features.term import Inputs, Term, feature_term
from realward_policies.imported.description import UNBOUNDED, Observation, Reading
from realward_sim.interfaces import EnvSpec

_CHANNELS = {"gravity": "orientation", "last_action": None, "gait_phase": None}


class _Source(nn.Module):
    """One step of one reading."""

    index: Tensor
    turn: Tensor
    offset: Tensor
    scale: Tensor

    def __init__(self, reading: Reading, labels: Sequence[str]) -> None:
        super().__init__()
        self.reading = reading
        if unknown := [name for name in reading.joints if name not in labels]:
            raise InputError(f"it reads {', '.join(unknown)}, which the robot does not have.")
        index = [labels.index(name) for name in reading.joints] or reading.cells
        self.register_buffer("index", torch.tensor(index, dtype=torch.long), persistent=False)
        self.turned = reading.mount != (1, 0, 0, 0) or reading.w_last
        values = {"turn": _turn(reading), "offset": reading.offset, "scale": reading.scale}
        for name, value in values.items():
            self.register_buffer(name, torch.tensor(value).float(), persistent=False)

    @override
    def forward(self, value: Tensor) -> Tensor:
        reading = self.reading
        if reading.joints or reading.cells:
            value = value.index_select(1, self.index)
        if reading.w_positive:  # the sign of w, in operators that the C export has
            value = value * (1 + 2 * value[:, :1].clamp(-0.5, 0.5).floor())
        if self.turned:
            value = value @ self.turn
        value = value - self.offset
        if reading.clip == UNBOUNDED:
            return value * self.scale
        if reading.scale_first:
            return (value * self.scale).clamp(*reading.clip)
        return value.clamp(*reading.clip) * self.scale


def _turn(reading: Reading) -> list[list[float]]:
    """The matrix that takes a row of the body's values to the sensor's."""
    mount = np.array(reading.mount) / np.linalg.norm(reading.mount)
    if reading.quantity != "orientation":
        return rotation_matrix(mount).tolist()
    w, x, y, z = mount
    times_mount = np.array([[w, x, y, z], [-x, w, -z, y], [-y, z, w, -x], [-z, -y, x, w]])
    return np.roll(times_mount, -1 if reading.w_last else 0, axis=1).tolist()


@feature_term("imported")
class ImportedObservation(Term):
    """A foreign observation. It remembers the last action, each clock's phase and past steps."""

    advance: Tensor
    layout: Tensor

    def __init__(self, spec: EnvSpec, *, observation: Observation) -> None:
        super().__init__(spec)
        readings = self.readings = observation.readings
        self.sources = nn.ModuleList(self._source(reading, spec) for reading in readings)
        advance = [self.step_seconds / r.period for r in readings if r.quantity == "gait_phase"]
        self.register_buffer("advance", torch.tensor(advance), persistent=False)
        self.register_buffer("layout", torch.tensor(_layout(observation)), persistent=False)
        self.past_steps = max(max(reading.ages) for reading in readings)
        self.past_size = self.past_steps * sum(reading.size for reading in readings)
        self.repeats_first = observation.history_start == "first"
        self.past_start = self.action_size + len(advance)
        self.memory_size = self.past_start + self.past_size

    def _source(self, reading: Reading, spec: EnvSpec) -> _Source:
        name = _CHANNELS.get(reading.quantity, reading.quantity)
        try:
            if reading.rest_below:
                self.read("velocity_command")
            return _Source(reading, (self.read(name) if name else spec.actions[0]).labels)
        except InputError as error:
            raise InputError(f"The term {reading.name} cannot be used: {error}") from None

    @override
    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        action, phases = (
            memory[:, : self.action_size],
            memory[:, self.action_size : self.past_start],
        )
        parts, clocks = [], 0
        for reading, source in zip(self.readings, self.sources, strict=True):
            if reading.quantity == "gait_phase":
                angle = 2 * math.pi * phases[:, clocks : clocks + 1]
                value, clocks = torch.cat([angle.sin(), angle.cos()], dim=1), clocks + 1
                if reading.rest_below:  # a step from 0 to 1, in operators that the C export has
                    x, y, yaw = (inputs["velocity_command"] / reading.rest_below).split(1, dim=1)
                    value = value * (x * x + y * y + yaw * yaw).clamp(0, 1).floor()
            elif reading.quantity == "gravity":
                value = -inputs.rotation()[:, 2]
            elif reading.quantity == "last_action":
                value = action
            else:
                value = inputs[reading.quantity].flatten(1)
            parts.append(source(value))
        steps, kept = torch.cat(parts, dim=1), [action]
        if clocks:
            later = phases + self.advance
            kept.append(later - later.floor())
        if self.past_steps:
            past = memory[:, self.past_start :]
            if self.repeats_first:  # the memory is all zeros until the episode has started
                past = past + (1 - inputs.started) * torch.cat([steps] * self.past_steps, dim=1)
            steps = torch.cat([steps, past], dim=1)
            kept.append(steps[:, : self.past_size])
        return steps.index_select(1, self.layout), torch.cat(kept, dim=1)

    @override
    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        if self.memory_size == self.action_size:
            return action
        return torch.cat([action, memory[:, self.action_size :]], dim=1)


def _layout(observation: Observation) -> list[int]:
    """Where each input of the network lies, in whole steps laid end to end from the newest."""
    sizes = [reading.size for reading in observation.readings]
    blocks = [
        (place, age * sum(sizes) + sum(sizes[:number]), reading.size)
        for number, reading in enumerate(observation.readings)
        for place, age in enumerate(reading.ages)
    ]
    if observation.history_order == "time":
        blocks.sort(key=lambda block: block[0])
    return [start + element for _, start, size in blocks for element in range(size)]
