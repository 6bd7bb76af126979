"""Checks what a term gives, and names the term if that is wrong."""

from typing import Any

import torch
from torch import Tensor

from realward_hardware.errors import CheckError, InputError
from realward_sim.terms.state import State
from realward_sim.terms.tables import Entry

CALLS_PER_READ = 500  # reading a flag from a GPU makes the host wait, so that is done rarely


class ResultChecks:
    """Checks the shape, dtype, device and finiteness of the results of a user's terms.

    On a GPU, a NaN is replaced by 0 and reported a few steps later, always before a checkpoint
    or a score is written.
    """

    def __init__(self, state: State) -> None:
        self._state, self._calls = state, 0
        self._is_immediate = state.device == torch.device("cpu")
        self._found: dict[str, Tensor] = {}  # by description: whether it was ever not finite

    def checked(
        self,
        entry: Entry,
        value: Any,
        shape: tuple[int, ...] = (),
        dtype: torch.dtype = torch.float32,
        verb: str = "gave",
    ) -> Tensor:
        """Return `value` as (worlds, *shape) of `dtype`. Floats of any width will do for floats."""
        if entry.term.is_built_in:
            return value
        state, subject = self._state, f"task.{entry.key} (from {entry.term.module}) {verb}"
        if not isinstance(value, Tensor):
            raise InputError(f"{subject} {_described(value)}. {self._expected(shape, dtype)}")
        both_float = dtype.is_floating_point and value.is_floating_point()
        fits = value.shape == (state.num_envs, *shape) and (both_float or value.dtype == dtype)
        if not fits or value.device != state.steps.device:
            raise InputError(f"{subject} {_described(value)}. {self._expected(shape, dtype)}")
        value = value.detach().to(dtype, copy=True)  # it may be a view of what a reset overwrites
        if not both_float:
            return value
        # A world whose physics has gone NaN is no fault of the term's.
        broken = ~value.isfinite().reshape(state.num_envs, -1).all(dim=1) & ~state.invalid
        self._found[subject] = broken.any() | self._found.get(subject, False)
        self._calls += 1
        if self._is_immediate or self._calls % CALLS_PER_READ == 0:
            self.require_finite()
        return value.nan_to_num_(0.0, 0.0, 0.0)

    def require_finite(self) -> None:
        """Raise CheckError if a term has given NaN or infinity. On a GPU, this waits for it."""
        found, self._found = self._found, {}
        for subject, is_broken in found.items():
            if is_broken:
                raise CheckError(
                    f"{subject} NaN or infinity, in a world whose state was finite. Every value "
                    "should be finite."
                )

    def _expected(self, shape: tuple[int, ...], dtype: torch.dtype) -> str:
        state, kind = self._state, "float" if dtype.is_floating_point else _short(dtype)
        return (
            f"It should be a {kind} tensor of shape {(state.num_envs, *shape)} on {state.device}, "
            "with one row for each world."
        )


def _short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _described(value: Any) -> str:
    if not isinstance(value, Tensor):
        return "None" if value is None else f"a value of type {type(value).__name__}"
    return f"a tensor of {_short(value.dtype)} with shape {tuple(value.shape)} on {value.device}"
