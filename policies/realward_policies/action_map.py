"""The third stage of a policy: from the network's actions to actuator commands."""

import copy
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_policies.layers import add_constants
from realward_sim.interfaces import Command, IdleKeys, Settings, Tensors

_CONSTANTS = ("low", "high", "centre", "scale", "action_low", "action_high")


class ActionSettings(Settings):
    """How actions become commands: the config's `features.action`.

    `linear` spreads -1..1 over the channel's limits, and `squared` does so along a parabola, as
    rotor speed gives thrust. `offset` gives default + scale * action, within the limits.
    """

    map: Literal["linear", "squared", "offset"]
    scale: PositiveFloat = 1.0

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if self.map != "offset":
            yield ["scale"], "only features.action.map=offset has a scale"


class ActionMap(nn.Module):
    """Clips a network's (batch, size) actions and scales them to commands in SI units."""

    low: Tensor
    high: Tensor
    centre: Tensor
    scale: Tensor
    action_low: Tensor
    action_high: Tensor

    def __init__(self, channels: tuple[Channel, ...], settings: ActionSettings) -> None:
        super().__init__()
        self.channels, self.squared = channels, settings.map == "squared"
        self.size = sum(channel.size for channel in channels)
        low, high = self._gather("low", settings), self._gather("high", settings)
        if settings.map == "offset":
            centre, scale = self._gather("default", settings), torch.full_like(low, settings.scale)
            bounds = (low - centre) / scale, (high - centre) / scale
        else:
            centre, scale = (low + high) / 2, (high - low) / 2
            bounds = -torch.ones_like(low), torch.ones_like(low)
        add_constants(self, dict(zip(_CONSTANTS, (low, high, centre, scale, *bounds), strict=True)))

    def forward(self, action: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The commands by channel, and the action as applied, which is the action clipped."""
        applied = action.clamp(self.action_low, self.action_high)
        shaped = 0.5 * (applied + 1) * (applied + 1) - 1 if self.squared else applied
        # Clamped again, so that rounding cannot carry a command past a limit.
        values = (self.centre + self.scale * shaped).clamp(self.low, self.high)
        commands, start = {}, 0
        for channel in self.channels:
            part = values[:, start : start + channel.size]
            commands[channel.name] = part.reshape(-1, *channel.shape)
            start += channel.size
        return commands, applied

    def for_rows(self, rows: int) -> "ActionMap":
        """A copy for batches of just this size. Torch is slow to broadcast over short rows."""
        sized = copy.deepcopy(self)
        for name in _CONSTANTS:
            setattr(sized, name, getattr(self, name).repeat(rows, 1))
        return sized

    def action_for(self, commands: Tensors) -> Tensor:
        """The (batch, size) action that gives these commands, or the nearest within the limits."""
        values = torch.cat([commands[channel.name].flatten(1) for channel in self.channels], dim=1)
        shaped = (values.clamp(self.low, self.high) - self.centre) / self.scale
        return (2 * (shaped + 1)).clamp(min=0).sqrt() - 1 if self.squared else shaped

    def resting_action(self) -> Tensor:
        """The action that commands the channels' defaults under a linear map, and otherwise 0."""
        if self.squared or not all(channel.default for channel in self.channels):
            return torch.zeros_like(self.centre)
        default = torch.cat(
            [torch.tensor(c.default).expand(c.shape).flatten() for c in self.channels]
        )
        return (default - self.centre) / self.scale

    def _gather(self, field: str, settings: ActionSettings) -> Tensor:
        parts = []
        for channel in self.channels:
            if not getattr(channel, field):
                raise InputError(
                    f"features.action.map={settings.map} needs a {field} value for "
                    f"{channel.name}, which has none."
                )
            parts.append(torch.tensor(getattr(channel, field)).expand(channel.shape).flatten())
        return torch.cat(parts).float()
