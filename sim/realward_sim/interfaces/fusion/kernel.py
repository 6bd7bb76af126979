"""Compiles a traced program, and calls it on tensors."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from realward_sim.interfaces import native
from realward_sim.interfaces.fusion.loops import as_loops
from realward_sim.interfaces.fusion.operations import Program, UnfusableError

_SOURCE = """
static __attribute__((noinline)) void compute(const vf *restrict in, const float *restrict k, const int *restrict t, vf *restrict out) {{
{body}
}}
KERNEL(fused, const Rows *tensors; const float *constants; const int *table; int inputs; int outputs;) {{
    for (int world = first; world < last; world += LANES) {{
        vf in[{read} + 1], out[{written} + 1];
        transfer(a->tensors, a->inputs, world, last - world, in, true);
        compute(in, a->constants, a->table, out);
        transfer(a->tensors + a->inputs, a->outputs, world, last - world, out, false);
    }}
}}
"""  # noqa: E501
_FLAGS = ("-O1",)  # the code has no loops or repeats to optimise, and this halves the build
LONGEST_STRAIGHT = 8000  # values; a longer program takes too long to build, and runs as loops


class FusedKernel:
    """A traced function in C. It takes and gives float32 or bool tensors, a row for each world.

    Constants are data, so the same code with other numbers is not built again.
    """

    def __init__(
        self,
        program: Program,
        inputs: Mapping[str, Tensor],
        outputs: Mapping[str, tuple[Tensor, torch.dtype]],
    ) -> None:
        for name, (numbers, _) in outputs.items():
            if numbers.shape[:1] != (1,):
                raise UnfusableError(f"the output {name} does not have a row for each world")
        stored = {name: _without_repeats(numbers) for name, (numbers, _) in outputs.items()}
        results = [number for numbers in stored.values() for number in numbers.flatten().tolist()]
        needed = needed_for(program, results)
        read = {program.values[n][1][0] for n in needed if program.values[n][0] == "input"}
        self._inputs = {k: (v.shape[1:], v.dtype) for k, v in inputs.items() if k in read}
        self._outputs = {k: (stored[k].shape[1:], dtype) for k, (_, dtype) in outputs.items()}
        self._spread = {k: v.shape[1:] for k, (v, _) in outputs.items() if v is not stored[k]}
        layouts = [*self._inputs.values(), *self._outputs.values()]
        if others := {dtype for _, dtype in layouts} - {torch.float32, torch.bool}:
            raise UnfusableError(f"a kernel cannot take or give {others.pop()}")
        rows = [(0, shape.numel(), dtype == torch.bool) for shape, dtype in layouts]
        self._tensors = np.array(rows, np.int64)
        source, constants, table = self._source(program, needed, results)
        self._kernel = native.Library(source, flags=_FLAGS).kernel(
            "fused",
            0,
            least_share=128,
            tensors=self._tensors,
            constants=np.array(constants, np.float32),
            table=np.array(table, np.int32),
            inputs=len(self._inputs),
            outputs=len(self._outputs),
        )

    def __call__(
        self, inputs: Mapping[str, Tensor], into: Mapping[str, Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Return the outputs as new tensors, except that those named in `into` are written there.

        These may be inputs too. An output that is the same all along an axis is an expanded view.
        """
        worlds, into = len(next(iter(inputs.values()))), into or {}
        read = [inputs[name].contiguous() for name in self._inputs]
        results = {
            name: into[name]
            if name in into and name not in self._spread
            else torch.empty((worlds, *shape), dtype=dtype)
            for name, (shape, dtype) in self._outputs.items()
        }
        tensors = [*read, *results.values()]
        layouts = [*self._inputs.items(), *self._outputs.items()]
        for tensor, (name, (shape, dtype)) in zip(tensors, layouts, strict=True):
            fits = tensor.shape == (worlds, *shape) and tensor.dtype == dtype
            if not (fits and tensor.is_cpu and tensor.is_contiguous()):
                raise TypeError(
                    f"{name} must be contiguous {dtype} of {(worlds, *shape)} on the CPU."
                )
        self._tensors[:, 0] = [tensor.data_ptr() for tensor in tensors]
        self._kernel.count = worlds
        self._kernel()
        for name, shape in self._spread.items():
            whole = results[name].expand(worlds, *shape)
            results[name] = into[name].copy_(whole) if name in into else whole
        return results

    def _source(
        self, program: Program, needed: list[int], results: list[int]
    ) -> tuple[str, list[float], list[int]]:
        """The C text, its constants, and the table for its loops if it has any."""
        widths = {name: shape.numel() for name, (shape, _) in self._inputs.items()}
        places, constants = places_of(program, needed, widths)
        write = as_loops if len(needed) > LONGEST_STRAIGHT else as_straight_code
        body, table = write(program, needed, results, places)
        shared = Path(__file__).with_name("fused.h").read_text(encoding="utf-8")
        text = _SOURCE.format(body=body, read=sum(widths.values()), written=len(results))
        return shared + text, constants, table


def places_of(
    program: Program, needed: Sequence[int], widths: Mapping[str, int]
) -> tuple[dict[int, int], list[float]]:
    """Return the place of each input and each constant in its table, and the constants."""
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist(), strict=False))
    places, constants = dict[int, int](), list[float]()
    for number in needed:
        pattern, operands = program.values[number]
        if pattern == "input":
            places[number] = starts[operands[0]] + operands[1]
        elif pattern == "constant":
            places[number] = len(constants)
            constants.append(operands[0])
    return places, constants


def as_straight_code(
    program: Program, needed: Sequence[int], results: Sequence[int], places: Mapping[int, int]
) -> tuple[str, list[int]]:
    """Return a line of C for each value, and no table."""
    outputs: dict[int, list[int]] = {}
    for place, number in enumerate(results):
        outputs.setdefault(number, []).append(place)
    names, lines = dict[int, str](), list[str]()
    for number in needed:
        pattern, operands = program.values[number]
        if pattern == "input":
            names[number] = f"in[{places[number]}]"
        elif pattern == "constant":
            names[number] = f"SPLAT(k[{places[number]}])"
        elif not re.search(r"\{\d", pattern):  # a read of memory, best done where it is used
            names[number] = pattern
        else:
            names[number] = f"v{len(names)}"
            lines.append(f"vf {names[number]} = {pattern.format(*map(names.get, operands))};")
        lines += [f"out[{place}] = {names[number]};" for place in outputs.get(number, ())]
    return "\n".join(lines), []


def _without_repeats(numbers: Tensor) -> Tensor:
    for axis in range(1, numbers.ndim):
        if numbers.shape[axis] > 1 and (numbers == numbers.narrow(axis, 0, 1)).all():
            numbers = numbers.narrow(axis, 0, 1)
    return numbers


def needed_for(program: Program, results: list[int]) -> list[int]:
    """Return the values on which the results depend, in the order in which they were computed."""
    needed = set(results)
    for number in range(len(program.values) - 1, -1, -1):
        pattern, operands = program.values[number]
        if number in needed and pattern not in ("input", "constant"):
            needed.update(operands)
    return sorted(needed)
