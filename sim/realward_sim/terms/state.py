"""What every term can read and use, whatever the robot."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Tensors

Parameter = float | Sequence[float]


def where(worlds: Tensor, chosen: Tensor | float, other: Tensor) -> Tensor:
    """Take `chosen` in the rows that the (worlds,) mask selects, and `other` in the rest."""
    return torch.where(worlds.view(-1, *[1] * (other.ndim - 1)), chosen, other)


def rotation_matrices(quaternions: Tensor) -> Tensor:
    """Convert (worlds, 4) unit quaternions w, x, y, z to (worlds, 3, 3) rotation matrices."""
    w, x, y, z = quaternions.unbind(dim=1)
    entries = (
        *(0.5 - y * y - z * z, x * y - w * z, x * z + w * y),
        *(x * y + w * z, 0.5 - x * x - z * z, y * z - w * x),
        *(x * z - w * y, y * z + w * x, 0.5 - x * x - y * y),
    )
    return 2 * torch.stack(entries, dim=1).view(-1, 3, 3)


@functools.cache
def _cached_properties(state: type) -> list[str]:
    return [n for n in dir(state) if isinstance(getattr(state, n), functools.cached_property)]


class State:
    """A batch of worlds as a term sees it. Every tensor has one row for each world.

    Each family adds its own quantities, in SI units. An event may change those in `writable`
    and `writable_parts`, and a curriculum those in `adjustable`. Other terms only read.
    """

    writable: tuple[str, ...] = ()
    writable_parts: tuple[str, ...] = ()  # derived from `writable`, and changed by `shift`
    adjustable: tuple[str, ...] = ()

    def __init__(self, num_envs: int, rate_hz: float, seed: int, device: torch.device) -> None:
        self.num_envs, self.device, self.rate_hz, self.dt = num_envs, device, rate_hz, 1 / rate_hz
        self.random = torch.Generator(device).manual_seed(seed)  # saved in checkpoints
        self.env_steps = 0  # of the whole run, over all worlds and workers
        self.steps = self.zeros()  # since the episode began
        # How this step ended each episode. Rewards and curricula may read these.
        never = torch.zeros(num_envs, dtype=torch.bool, device=device)
        self.failed = self.succeeded = self.truncated = self.invalid = never
        self.commands: dict[str, Tensor] = {}  # the current value of each command term
        self.channels: Tensors = {}  # for sensors: each channel before any sensor term
        self.name = ""  # under which the config lists the term that is running
        self.memories: dict[str, tuple[Tensor, bool]] = {}
        self.parameters: dict[str, Any] = {}  # as configured, by keys such as reward.slip.weight
        self.changes: dict[str, Parameter] = {}  # what curricula have set instead
        self._constants: dict[tuple[float, ...], Tensor] = {}

    @property
    def seconds(self) -> Tensor:
        """The time since each episode began, (worlds,), in seconds."""
        return self.steps * self.dt

    def refresh(self) -> None:
        """Forget every `cached_property`. The environment calls this when the worlds change."""
        for name in _cached_properties(type(self)):  # type: ignore[arg-type]
            vars(self).pop(name, None)

    def shift(self, name: str, change: Tensor) -> None:
        """Change the tensors in `writable` so that one of `writable_parts` grows by `change`."""
        raise NotImplementedError

    def zeros(self, *shape: int) -> Tensor:
        """Return (worlds, *shape) zeros."""
        return torch.zeros(self.num_envs, *shape, device=self.device)

    def uniform(self, *shape: int) -> Tensor:
        """Draw (worlds, *shape) numbers from 0 to 1."""
        return torch.rand(self.num_envs, *shape, generator=self.random, device=self.device)

    def signed(self, size: float, *shape: int) -> Tensor:
        """Draw (worlds, *shape) numbers uniformly from -size to size."""
        return (self.uniform(*shape) - 0.5) * (2 * size)

    def between(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw (worlds, *shape) numbers uniformly from `low` to `high`."""
        return low + (high - low) * self.uniform(*shape)

    def normal(self, *shape: int) -> Tensor:
        """Draw (worlds, *shape) numbers from the standard normal distribution."""
        return torch.randn(self.num_envs, *shape, generator=self.random, device=self.device)

    def constant(self, *values: float) -> Tensor:
        """Return these numbers as a vector on the device, which is copied there only once."""
        if values not in self._constants:
            if len(self._constants) > 1000:  # a curriculum may ask for new ones on every step
                self._constants.clear()
            self._constants[values] = torch.tensor(values, dtype=torch.float32, device=self.device)
        return self._constants[values]

    def memory(self, name: str, *shape: int, keep: bool = False) -> Tensor:
        """Return a (worlds, *shape) tensor that lasts between steps. Change it in place.

        It is zero when an episode begins; with `keep`, only when the run begins. Checkpoints
        hold it, and terms that use the same `name` share it.
        """
        if name not in self.memories:
            self.memories[name] = self.zeros(*shape), keep
        values = self.memories[name][0]
        if values.shape[1:] != shape:
            raise InputError(
                f"The term {self.name!r} asks for the memory {name!r} with the shape {shape}, but "
                f"it has the shape {tuple(values.shape[1:])}."
            )
        return values

    def delayed(self, name: str, value: Tensor, seconds: Tensor | float, longest: float) -> Tensor:
        """Return `value` as it was `seconds` ago, interpolated between steps. Call it once a step.

        `seconds` may be (worlds, 1), up to `longest`. Before an episode's first value, that holds.
        """
        ages = math.ceil(longest * self.rate_hz - 1e-9) + 1
        past, begun = self.memory(name, ages, *value.shape[1:]), self.memory(f"{name} begun")
        newest_first = torch.cat([value[:, None], past[:, :-1]], dim=1)
        past.copy_(where(begun > 0, newest_first, value[:, None].expand_as(past)))
        begun.fill_(1)
        age = (self.zeros(1) + seconds * self.rate_hz).clamp(0, ages - 1)
        shares = (1 - (age - torch.arange(ages, device=self.device)).abs()).clamp(min=0)
        return torch.einsum("wa,wa...->w...", shares, past)

    def configured(self, key: str) -> Any:
        """Return the config's value of a term's parameter, such as `reward.slip.weight`."""
        if key not in self.parameters:
            raise InputError(
                f"The term {self.name!r} names the parameter {key!r}, which no term in use has, or "
                f"which a kernel has fixed. {suggest(key, self.parameters)}"
            )
        return self.parameters[key]

    def set(self, key: str, value: Parameter) -> None:
        """Give a term's parameter, such as `events.pushes.speed`, a new value from now on."""
        self.configured(key)
        numbers = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(x, int | float) and math.isfinite(x) for x in numbers):
            raise InputError(
                f"The term {self.name!r} set {key} to {value!r}. It should be a finite Python "
                "number, or a list of them."
            )
        self.changes[key] = value
