"""A torch function of per-world tensors that is called again and again on the same memory.

Bound to that memory, a call costs a few microseconds. The function may hold a network, and may
take gradients. Where it cannot be compiled, as on CUDA, torch runs it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from realward_sim.interfaces import Tensors, native
from realward_sim.interfaces.fusion.kernel import as_straight_code, needed_for, places_of
from realward_sim.interfaces.fusion.networks import NetworkTrace
from realward_sim.interfaces.fusion.operations import UnfusableError

Function = Callable[[Tensors], Tensors]
MOST_STATEMENTS = 20_000  # more would take minutes to build
_FLAGS = ("-O1", "-fexpensive-optimizations")  # the latter makes GCC fuse multiply-adds
_LEAST_WORK = 50_000  # vector operations that pay for moving their data to another core
_BODY = """
static void compute(const vf *restrict in, const float *restrict k, float *const *restrict live, vf *restrict out) {{
vf y[{outputs} + 1] __attribute__((aligned(64)));
{lines}
}}"""  # noqa: E501


class Routine:
    """Compiles `function` for tensors like the `examples`, which have a row for each world.

    It reads the `live` tensors, such as weights, at each call; any other tensor is a constant.
    With `verify`, for code that a user may have written, the result must agree with torch's on
    random inputs. `obstacle` says why torch runs it instead, or is None.
    """

    def __init__(
        self,
        function: Function,
        examples: Tensors,
        live: Iterable[Tensor] = (),
        verify: bool = False,
    ) -> None:
        self._function, self.obstacle = function, None
        try:
            if not native.runs_on(next(iter(examples.values())).device):
                raise UnfusableError("the vector path does not run here")
            self._compile(examples, live)
            if verify:
                self._verify(examples)
        except UnfusableError as error:
            self.obstacle = str(error)

    def bind(self, inputs: Tensors, outputs: Tensors) -> Callable[[], None]:
        """Return a call that reads `inputs`, and then writes `outputs`, which may be among them.

        It is fastest on tensors from `native.by_column`.
        """
        if self.obstacle:
            return functools.partial(self._in_torch, inputs, outputs)
        tensors = [*map(inputs.__getitem__, self._inputs), *map(outputs.__getitem__, self._outputs)]
        worlds, rows = len(tensors[0]), []
        for tensor, (name, width) in zip(tensors, self._widths, strict=True):
            is_usable = tensor.is_cpu and tensor.dtype in (torch.float32, torch.bool)
            if not (is_usable and len(tensor) == worlds and tensor.numel() == worlds * width):
                raise TypeError(f"{name} must have {worlds} rows of {width} floats or bools.")
            strides = tensor.view(worlds, width).stride()
            rows.append((tensor.data_ptr(), width, *strides, tensor.dtype == torch.bool))
        kernel = self._library.kernel(
            "routine",
            worlds,
            least_share=self._least_share,
            tensors=np.array(rows, np.int64),
            constants=self._constants,
            live=np.array([storage.data_ptr() for storage in self._storages], np.int64),
            inputs=len(self._inputs),
            outputs=len(self._outputs),
        )
        kernel.keep(tensors, self._storages)
        return kernel

    @torch.no_grad()
    def _in_torch(self, inputs: Tensors, outputs: Tensors) -> None:
        results = {name: value.clone() for name, value in self._function(inputs).items()}
        for name, value in results.items():
            outputs[name].copy_(value.reshape(outputs[name].shape))

    def _compile(self, examples: Tensors, live: Iterable[Tensor]) -> None:
        with torch.no_grad(), NetworkTrace(live) as trace:
            outputs = self._function({k: trace.input(k, value) for k, value in examples.items()})
        program, numbered = trace.program, {k: v for k, v in trace.numbered(outputs).items() if v}
        results = [number for numbers in numbered.values() for number in numbers]
        needed = needed_for(program, results)
        if len(needed) > MOST_STATEMENTS:
            raise UnfusableError("it is too large")
        read = {program.values[n][1][0] for n in needed if program.values[n][0] == "input"}
        widths = {name: value[0].numel() for name, value in examples.items() if name in read}
        self._inputs, self._outputs, self._storages = list(widths), list(numbered), trace.storages
        self._widths = [*widths.items(), *((k, len(numbers)) for k, numbers in numbered.items())]
        places, constants = places_of(program, needed, widths)
        lines, _ = as_straight_code(program, needed, results, places)
        self._constants = np.array(constants, np.float32)
        work = lines.count("\n") + program.products + sum(widths.values())
        self._least_share = native.MAX_LANES * max(1, _LEAST_WORK // work)
        headers = (Path(__file__).with_name(name) for name in ("fused.h", "routine.h"))
        source = "".join(header.read_text(encoding="utf-8") for header in headers)
        source += _BODY.format(outputs=program.product_outputs, lines=lines)
        sizes = {"READ": sum(widths.values()), "WRITTEN": len(results)}
        self._library = native.Library(source, sizes, _FLAGS)

    def _verify(self, examples: Tensors) -> None:
        random, inputs = torch.Generator().manual_seed(0), {}
        for name, value in examples.items():
            drawn = torch.rand(5, *value.shape[1:], generator=random) * 2 - 1
            inputs[name] = drawn > 0.5 if value.dtype == torch.bool else drawn
        with torch.no_grad():
            wanted = self._function(inputs)
        found = {
            name: torch.zeros(value.shape, dtype=value.dtype) for name, value in wanted.items()
        }
        self.bind(inputs, found)()
        for name in self._outputs:
            exact = wanted[name].float().nan_to_num(0, 0, 0)
            error = (found[name].float() - exact).where(wanted[name].isfinite(), 0.0)
            if not error.norm() <= 1e-3 * exact.norm() + 1e-6:
                raise UnfusableError(f"its compiled form gives another {name}")


def gradients(
    function: Callable[[Tensors], Iterable[tuple[Tensor, Tensor]]],
    inputs: Tensors,
    names: Sequence[str],
) -> dict[str, Tensor]:
    """Return the gradients by the inputs of these `names`.

    `function` gives pairs: a result, and the gradient by that result.
    """
    with torch.enable_grad():
        varied = {name: inputs[name].detach().requires_grad_() for name in names}
        parts = [(result * gradient).sum() for result, gradient in function({**inputs, **varied})]
        # One sum, since giving `grad` the results' gradients would import SymPy.
        total, leaves = sum(parts[1:], parts[0]), list(varied.values())
        found = torch.autograd.grad(total, leaves, allow_unused=True, materialize_grads=True)
    return dict(zip(names, found, strict=True))
