"""A TorchScript network, with any memory that it keeps in its own tensors made explicit."""

import contextlib
import functools
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from realward.importing import script_check
from realward_hardware.errors import InputError
from realward_policies.export.onnx_graph import OPSET

MAX_INPUTS = 2**16
PROBE_STEPS = 4


class Script(nn.Module):
    """Runs a TorchScript file a sample at a time, with its memory as an argument.

    `hidden` is how far the tensors that `forward` changes are from their values in the file,
    since a bundle's memory starts as zeros.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        archive, self._path = script_check.checked_archive(path), path
        with _torch_errors(f"{path} cannot be loaded"):
            self.script = torch.jit.load(archive, map_location="cpu")
            script_check.check_graphs(path, self.script)
            self.script.eval()
            values = {name: self._get(name) for name in _attributes(self.script)}
        self._saved: dict[str, Any] = {
            name: value.detach().clone() if isinstance(value, Tensor) else value
            for name, value in values.items()
            if isinstance(value, Tensor | bool | int | float)
        }
        self.memory: list[str] = []  # the attributes' names
        self.hidden_size = 0

    def input_size(self, expected: int) -> int:
        """Finds an input width on which the script runs, among those of its weights."""
        shapes = (value.shape for value in self._saved.values() if isinstance(value, Tensor))
        for size in dict.fromkeys([expected, *(n for shape in shapes for n in shape[::-1])]):
            if size <= MAX_INPUTS:
                with contextlib.suppress(InputError):
                    self._probe(size, "")
                    return size
        return expected

    def find_memory(self, size: int, problem: str) -> None:
        """Sets `memory` and `hidden_size` from the attributes that change as the script runs.

        If it cannot run on inputs of `size` values, the error begins with `problem`.
        """
        first = self._probe(size, problem)
        self.memory = self._changed()
        for name in self.memory:
            before, after = self._saved[name], self._get(name)
            if not (isinstance(before, Tensor) and before.dtype == after.dtype == torch.float32):
                raise InputError(
                    f"{self._path} changes its {name} as it runs. Only float32 tensors can be a "
                    "bundle's memory."
                )
            if before.shape != after.shape:
                raise InputError(f"{self._path} changes the shape of its {name} as it runs.")
        self.hidden_size = sum(self._saved[name].numel() for name in self.memory)
        if first.isfinite().all() and not torch.equal(first, self._probe(size, problem)):
            raise InputError(
                f"{self._path} answers the same inputs differently each time, so it keeps a state "
                "that is no tensor of its own. Export it as ONNX, with the state as an input."
            )

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Maps (batch, inputs) and (batch, hidden_size) to the actions and the next memory."""
        rows = [self._step(*row) for row in zip(features[:, None], hidden, strict=True)]
        return torch.stack([row[0] for row in rows]), torch.stack([row[1] for row in rows])

    def to_onnx(self, size: int) -> onnx.ModelProto:
        """Converts one step on `size` inputs to ONNX, with any memory as an input and an output."""
        example = torch.zeros(1, size), torch.zeros(self.hidden_size)
        with _torch_errors("The TorchScript network cannot be converted to ONNX"):
            if not self.memory:
                file = io.BytesIO()
                torch.onnx.export(self.script, example[:1], file, opset_version=OPSET, dynamo=False)  # type: ignore[arg-type]
                return onnx.load_from_string(file.getvalue())
            # TorchScript's own exporter would take the memory for weights. So one step's operators
            # are recorded, which fails if a branch depends on a tensor's values.
            with torch.backends.mkldnn.flags(enabled=False):
                recorded = make_fx(lambda features, hidden: self._step(features, hidden))(*example)
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists absent packages
            program = torch.onnx.export(
                recorded,
                example,
                input_names=["obs", "memory_in"],
                output_names=["actions", "memory_out"],
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
            assert program is not None
            return program.model_proto

    def _step(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        starts: Sequence[Tensor] = [self._saved[name] for name in self.memory]
        parts = hidden.split([start.numel() for start in starts]) if starts else ()
        for name, start, part in zip(self.memory, starts, parts, strict=True):
            self._set(name, part.reshape(start.shape) + start)
        action = self._act(features)
        after = [
            (self._get(n) - start).flatten() for n, start in zip(self.memory, starts, strict=True)
        ]
        return action, torch.cat(after) if after else hidden

    def _act(self, row: Tensor) -> Tensor:
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            result = self.script.forward(row.clone())
        return (result[0] if isinstance(result, tuple | list) else result).flatten().clone()

    def _probe(self, size: int, problem: str) -> Tensor:
        """Its answers to some inputs, from the file's own state."""
        for name in self._changed():
            value = self._saved[name]
            self._set(name, value.clone() if isinstance(value, Tensor) else value)
        rows = torch.randn(PROBE_STEPS, 1, size, generator=torch.Generator().manual_seed(0))
        with _torch_errors(problem):
            return torch.stack([self._act(row) for row in rows])

    def _changed(self) -> list[str]:
        def same(before: Any, after: Any) -> bool:
            if isinstance(before, Tensor):
                return torch.equal(before.nan_to_num(), after.nan_to_num())
            return bool(before == after)

        return [name for name, value in self._saved.items() if not same(value, self._get(name))]

    def _get(self, name: str) -> Any:
        return functools.reduce(lambda at, part: at.getattr(part), name.split("."), self.script._c)

    def _set(self, name: str, value: Any) -> None:
        owner, _, last = name.rpartition(".")
        (self._get(owner) if owner else self.script._c).setattr(last, value)


def _attributes(script: Any) -> list[str]:
    """The dotted names of all that `forward` reads from its modules. A memory need be no buffer."""
    graph = script.forward.inlined_graph
    paths = {next(graph.inputs()).unique(): ""}
    for node in script_check.nodes(graph):
        if node.kind() == "prim::GetAttr" and (owner := node.input().unique()) in paths:
            paths[node.output().unique()] = f"{paths[owner]}.{node.s('name')}".lstrip(".")
    return [path for path in dict.fromkeys(paths.values()) if path]


@contextlib.contextmanager
def _torch_errors(problem: str) -> Iterator[None]:
    """Torch puts the cause after a traceback of the script, and warns that it is deprecated."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except InputError:
        raise
    except Exception as error:  # a script can raise anything
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = lines[-1] if "Traceback" in str(error) else lines[0]
        raise InputError(f"{problem}: {cause[:300]}") from None
