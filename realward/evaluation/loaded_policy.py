"""What `realward.load` gives: a trained policy that controls a batch of worlds."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Annotated

import torch
from pydantic import Field

from realward.artifacts import sources
from realward.evaluation.channel_view import ChannelView
from realward.experiment.keys import Keys
from realward.experiment.settings import typed, use_machine
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError, suggest
from realward_policies.sequence import MAX_STEPS
from realward_sim.interfaces import Settings, Tensors

SequenceLength = Annotated[int, Field(ge=1, le=MAX_STEPS, strict=True)] | None


class _LoadSettings(Settings):
    device: str = "cpu"
    sequence_length: SequenceLength = None


class LoadedPolicy:
    """A deterministic policy with a memory for each world. As a path, it is where it came from.

    It reads the channels `inputs` and gives the channels `outputs`, `rate_hz` times a second.
    """

    def __init__(self, source: sources.Source, device: torch.device, length: int | None) -> None:
        self.source, self.device, self.sequence_length = source, device, length
        self.inputs: tuple[Channel, ...] = source.manifest.inputs
        self.outputs: tuple[Channel, ...] = source.manifest.commands
        self.rate_hz: float = source.manifest.rate_hz
        self._path = sources.path_of(source.name).absolute()
        self._controller = source.unchecked_controller(device, length)
        self._num_envs: int | None = None

    def start(self, num_envs: int) -> None:
        """Clear the memory, and expect this many worlds. The first `act` does so by itself."""
        self._controller.start(num_envs)
        self._num_envs = num_envs

    def forget(self, worlds: torch.Tensor) -> None:
        """Start new episodes in the worlds where this (worlds,) boolean mask is set."""
        if self._num_envs is None:
            return
        mask = torch.as_tensor(worlds, device=self.device)
        if (mask.dtype, mask.shape) != (torch.bool, (self._num_envs,)):
            raise InputError(
                f"forget takes a boolean mask of shape ({self._num_envs},), not {mask.dtype} of "
                f"shape {tuple(mask.shape)}."
            )
        self._controller.forget(mask)

    def act(self, observation: Tensors) -> Tensors:
        """This step's commands by channel name, from channels in SI units with a row per world."""
        names = [channel.name for channel in self.inputs]
        given = list(observation) if isinstance(observation, Mapping) else []
        if missing := [name for name in names if name not in given]:
            raise InputError(
                f"The observation lacks {', '.join(missing)}. {self.source.name} takes a dict with "
                f"the channels {', '.join(names)}."
            )
        if self._num_envs is None:
            self.start(len(observation[names[0]]))
        return self._controller.act(ChannelView(names, partial(self._read, observation)))

    def _read(self, observation: Tensors, name: str) -> torch.Tensor:
        value = torch.as_tensor(observation[name], device=self.device)
        channel = next((channel for channel in self.inputs if channel.name == name), None)
        if channel is None:  # a family's wrapper may read more than the network does
            return value
        if value.shape != (expected := (self._num_envs, *channel.shape)):
            raise InputError(
                f"The channel {name!r} has shape {tuple(value.shape)}, but the policy expects "
                f"{expected}. For another number of worlds, call start(num_envs)."
            )
        return value.to(getattr(torch, channel.dtype))

    def __fspath__(self) -> str:
        return os.fspath(self._path)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(c.name for c in part) for part in (self.inputs, self.outputs))
        return f"<policy {self.source.name}, {self.rate_hz:g} Hz: {inputs} -> {outputs}>"


def load(keys: Keys) -> LoadedPolicy:
    """Open the policy that `keys` name."""
    known = [*_LoadSettings.model_fields, "plugins", "moved"]
    if others := keys.without("policy", *known).names:
        raise InputError(f"load takes no key {others[0]!r}. {suggest(others[0], known)}")
    own = keys.only(*_LoadSettings.model_fields)
    settings = typed(_LoadSettings, {key.name: key.value for key in own})
    device = use_machine(settings.device, None)
    return LoadedPolicy(sources.open_policy(keys), device, settings.sequence_length)
