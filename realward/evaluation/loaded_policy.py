"""What `realward.load` gives: a trained policy that controls a batch of worlds."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated

import torch
from pydantic import Field

from realward.artifacts import sources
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
        seen = observation if isinstance(observation, Mapping) else {}
        if missing := [channel.name for channel in self.inputs if channel.name not in list(seen)]:
            raise InputError(
                f"The observation lacks {', '.join(missing)}. {self.source.name} takes a dict with "
                f"the channels {', '.join(channel.name for channel in self.inputs)}."
            )
        if self._num_envs is None:
            self.start(len(seen[self.inputs[0].name]))
        return self._controller.act(_Checked(seen, self.inputs, self._num_envs or 0, self.device))

    def __fspath__(self) -> str:
        return os.fspath(self._path)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(c.name for c in part) for part in (self.inputs, self.outputs))
        return f"<policy {self.source.name}, {self.rate_hz:g} Hz: {inputs} -> {outputs}>"


class _Checked(Mapping[str, torch.Tensor]):
    """Checks a channel only when it is read, since an image is rendered only then."""

    def __init__(
        self, seen: Tensors, inputs: tuple[Channel, ...], worlds: int, device: torch.device
    ) -> None:
        self._seen, self._worlds, self._device = seen, worlds, device
        self._inputs = {channel.name: channel for channel in inputs}

    def __getitem__(self, name: str) -> torch.Tensor:
        if name not in self._inputs:
            return torch.as_tensor(self._seen[name], device=self._device)
        channel = self._inputs[name]
        value = torch.as_tensor(self._seen[name], device=self._device)
        if value.shape != (expected := (self._worlds, *channel.shape)):
            raise InputError(
                f"The channel {name!r} has shape {tuple(value.shape)}, but the policy expects "
                f"{expected}. For another number of worlds, call start(num_envs)."
            )
        return value.to(getattr(torch, channel.dtype))

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs)

    def __len__(self) -> int:
        return len(self._inputs)


def load(keys: Keys) -> LoadedPolicy:
    """Open the policy that `keys` name."""
    known = [*_LoadSettings.model_fields, "plugins", "moved"]
    if others := keys.without("policy", *known).names:
        raise InputError(f"load takes no key {others[0]!r}. {suggest(others[0], known)}")
    own = keys.only(*_LoadSettings.model_fields)
    settings = typed(_LoadSettings, {key.name: key.value for key in own})
    device = use_machine(settings.device, None)
    return LoadedPolicy(sources.open_policy(keys), device, settings.sequence_length)
