"""Checks the commands that a user's code gives to simulated worlds."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError


class CommandCheck:
    """Turns a user's commands into tensors on `device`, within the actuators' limits.

    `gave` begins each complaint, as in "Stand.act gave". No call waits for a GPU, so a NaN in a
    tensor that lies there is raised only by `require_finite`.
    """

    def __init__(
        self, actions: Sequence[Channel], num_envs: int, device: torch.device, gave: str
    ) -> None:
        self._actions, self._device, self._gave = actions, device, gave
        self._shapes = {channel.name: (num_envs, *channel.shape) for channel in actions}
        self._limits = {
            c.name: torch.tensor([c.low, c.high], dtype=getattr(torch, c.dtype), device=device)
            for c in actions
            if c.low
        }
        self._steps = 0
        self._broken_at: dict[str, Tensor] = {}  # each world's first step with a NaN, or -1

    def __call__(self, commands: Any) -> dict[str, Tensor]:
        """One step's commands, checked, as new tensors."""
        is_dict = isinstance(commands, Mapping)
        if not is_dict or set(commands) != set(self._shapes):
            given = f"the channels {list(commands)}" if is_dict else f"a {type(commands).__name__}"
            wanted = ", ".join(f"{name!r} of shape {shape}" for name, shape in self._shapes.items())
            raise InputError(f"{self._gave} {given}. Commands must be a dict with {wanted}.")
        checked = {c.name: self._command(commands[c.name], c) for c in self._actions}
        self._steps += 1
        return checked

    def require_finite(self) -> None:
        """Raises InputError if a command since the last call held NaN or infinity."""
        pending, self._broken_at = self._broken_at, {}
        for name, steps in pending.items():
            if broken := [(step, world) for world, step in enumerate(steps.tolist()) if step >= 0]:
                raise self._not_finite(name, *min(broken))

    def _command(self, given: Any, channel: Channel) -> Tensor:
        name, shape = channel.name, self._shapes[channel.name]
        try:
            value = torch.as_tensor(given).detach().to(getattr(torch, channel.dtype))
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{self._gave} {name!r} as a {type(given).__name__}. It must be a tensor or an "
                "array."
            ) from None
        if value.shape != shape:
            raise InputError(
                f"{self._gave} {name!r} with shape {tuple(value.shape)}. It must have shape "
                f"{shape}, with a row for each world."
            )
        broken = ~value.isfinite().reshape(len(value), -1).all(dim=1)
        if not _can_read_at_once(broken):
            now = torch.where(broken, self._steps, -1)
            before = self._broken_at.get(name, now)
            self._broken_at[name] = before.where(before >= 0, now)
        elif broken.any():
            raise self._not_finite(name, self._steps, int(broken.nonzero()[0]))
        value = value.to(self._device)
        return value.clamp(*self._limits[name]) if name in self._limits else value.clone()

    def _not_finite(self, name: str, step: int, world: int) -> InputError:
        return InputError(
            f"{self._gave} {name!r} with NaN or infinity, in world {world} at step {step}. Every "
            "command must be finite."
        )


def _can_read_at_once(tensor: Tensor) -> bool:
    return tensor.is_cpu
