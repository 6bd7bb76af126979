"""What a feature term is, and what it may read."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from pydantic import ConfigDict, validate_call
from torch import Tensor, nn

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError, suggest
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import EnvSpec, Mirror, Tensors


def rotation_form() -> Tensor:
    """The (16, 9) matrix that maps products of a quaternion's entries to its rotation matrix."""
    basis = np.eye(4)
    form = [(rotation_matrix(a + b) - rotation_matrix(a - b)) / 4 for a in basis for b in basis]
    return torch.tensor(np.array(form).reshape(16, 9), dtype=torch.float32)


def action_mirror(spec: EnvSpec, repeats: int = 1) -> Mirror | None:
    """How `repeats` actions in a row reflect left to right, or None if the task has no mirror."""
    if not all(channel.name in spec.mirrors for channel in spec.actions):
        return None
    return Mirror.joined([spec.mirrors[channel.name] for channel in spec.actions] * repeats)


class Inputs:
    """One step's channels, and the values derived from them that several terms share."""

    def __init__(self, channels: Tensors, started: Tensor, form: Tensor) -> None:
        self.started = started  # (batch, 1): 0 on an episode's first step, then 1
        self._channels = channels
        self._form = form
        self._rotations: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._channels[name]

    def rotation(self, orientation: str = "orientation") -> Tensor:
        """The (batch, 3, 3) matrices from body to world, for either sign of the quaternion."""
        if orientation not in self._rotations:
            q = self[orientation]
            products = (q[:, :, None] * q[:, None, :]).reshape(-1, 16)
            self._rotations[orientation] = (products @ self._form).reshape(-1, 3, 3)
        return self._rotations[orientation]

    def to_body(self, world_vector: Tensor, orientation: str = "orientation") -> Tensor:
        """Rotate (batch, 3) vectors from the world frame into the body frame."""
        rows, v = self.rotation(orientation), world_vector
        return rows[:, 0] * v[:, 0:1] + rows[:, 1] * v[:, 1:2] + rows[:, 2] * v[:, 2:3]


class Term(nn.Module):
    """A feature term. Subclasses take the `EnvSpec`, then options as annotated keyword arguments.

    A term sees only the channels that it declares with `read`, so a policy's inputs are known.
    Its memory is part of the policy's state, and all zeros at the start of an episode.
    """

    memory_size = 0
    mirror: Mirror | None = None  # how its features reflect left to right, if that is known

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self._available = {channel.name: channel for channel in spec.observations}
        self.reads: list[Channel] = []
        self.step_seconds = 1 / spec.rate_hz
        self.action_size = sum(channel.size for channel in spec.actions)

    def read(self, name: str) -> Channel:
        """Declare that this term reads the channel `name`, and return its description."""
        if name not in self._available:
            raise InputError(f"The task has no channel {name!r}. {suggest(name, self._available)}")
        self.reads.append(self._available[name])
        return self._available[name]

    def forward(self, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        """This step's features, and the memory after seeing the inputs.

        Features are (batch, n), or (batch, layers, rows, columns) for an image.
        """
        raise NotImplementedError

    def remember(self, memory: Tensor, action: Tensor) -> Tensor:
        """The memory after the action that was really applied."""
        return memory


TERMS: dict[str, type[Term]] = {}
TermClass = TypeVar("TermClass", bound=type[Term])


def feature_term(name: str) -> Callable[[TermClass], TermClass]:
    """Offer a term to configs under `name`, with its options checked against their annotations."""
    check = validate_call(config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))

    def register(term: TermClass) -> TermClass:
        term.__init__ = check(term.__init__)  # type: ignore[method-assign]
        TERMS[name] = term
        return term

    return register
