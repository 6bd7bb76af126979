"""Follows torch's operators on one world, and notes which value each element of memory holds."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from realward_sim.interfaces.fusion.kernel import FusedKernel
from realward_sim.interfaces.fusion.operations import Program, UnfusableError

_READ_ONLY_THE_SHAPE = ("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full")


class Trace(TorchDispatchMode):
    """Within `with Trace() as trace`, whatever derives from `trace.input` is followed.

    Values are noted by storage, so views and changes in place need no rules of their own. Code
    that reads a tensor's memory directly, as `tolist` and `numpy` do, is not seen.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._program, self._is_paused = Program(), False
        self._inputs: dict[str, Tensor] = {}
        self._storages: dict[int, tuple[Tensor, Tensor]] = {}  # a tensor that keeps it, its numbers

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would import dynamo, which takes seconds

    def input(self, name: str, example: Tensor) -> Tensor:
        """Return a copy of the first world's row of `example`, as the kernel's input `name`."""
        self._is_paused = True
        row = self._inputs[name] = example[:1].clone(memory_format=torch.contiguous_format)
        numbers = [self._program.value("input", name, place) for place in range(row.numel())]
        self._note(row, torch.tensor(numbers, dtype=torch.int64).view(row.shape))
        self._is_paused = False
        return row

    def kernel(self, outputs: Mapping[str, Tensor]) -> FusedKernel:
        """Compile what it takes to compute `outputs`, after the `with` block."""
        numbered = {name: (self._numbers(value), value.dtype) for name, value in outputs.items()}
        return FusedKernel(self._program, self._inputs, numbered)

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in operator.tags:
            raise UnfusableError(f"{operator} draws random numbers. Give them as inputs")
        moves_nothing = operator.is_view or name in ("_unsafe_view", *_READ_ONLY_THE_SHAPE)
        if self._is_paused or moves_nothing or not self._is_followed((args, kwargs)):
            return operator(*args, **kwargs)
        schema = operator._schema.arguments
        given = {a.name: a.default_value for a in schema}
        given |= dict(zip(given, args, strict=False)) | kwargs
        if self._is_followed([given.get("index"), given.get("indices")]):
            raise UnfusableError(f"{operator} has indices that differ from world to world")
        before = {id(t): self._numbers(t) for t in tree_leaves(given) if isinstance(t, Tensor)}
        result = operator(*args, **kwargs)
        if not isinstance(result, Tensor):
            raise UnfusableError(f"{operator} does not give one tensor")

        def numbers(argument: Any) -> Any:
            return tree_map_only(Tensor, lambda tensor: before[id(tensor)], argument)

        self._note(result, self._program.apply(operator, given, numbers, result).clone())
        return result

    def _is_followed(self, tree: Any) -> bool:
        return any(
            isinstance(t, Tensor) and storage_key(t) in self._storages for t in tree_leaves(tree)
        )

    def _numbers(self, tensor: Tensor) -> Tensor:
        if storage_key(tensor) not in self._storages:
            return self._program.constants(tensor)
        whole = self._storages[storage_key(tensor)][1]
        return whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _note(self, tensor: Tensor, numbers: Tensor) -> None:
        if storage_key(tensor) not in self._storages:
            size = tensor.untyped_storage().nbytes() // tensor.element_size()
            whole = tensor.as_strided((size,), (1,), 0)  # what lies outside `tensor` is constant
            known = self._program.constants(whole if size > tensor.numel() else 0.0)
            self._storages[storage_key(tensor)] = tensor, known.expand(size).clone()
        self._numbers(tensor).copy_(numbers)


def storage_key(tensor: Tensor) -> int:
    """Return a number that all views of the same memory share."""
    return tensor.untyped_storage()._cdata
