"""Turns torch code for many worlds into one vector C kernel, by following it on a single world.

Each element of that world's tensors becomes a variable of straight-line C, or an entry in the
table of a few loops if there are very many. No world may read another. Torch stays the only source.
"""

from collections.abc import Callable, Mapping

from torch import Tensor

from realward_sim.interfaces.fusion.kernel import FusedKernel
from realward_sim.interfaces.fusion.operations import UnfusableError
from realward_sim.interfaces.fusion.trace import Trace

__all__ = ["FusedKernel", "Trace", "UnfusableError", "fuse"]


def fuse(
    function: Callable[[dict[str, Tensor]], Mapping[str, Tensor]], examples: Mapping[str, Tensor]
) -> FusedKernel:
    """Compile `function`, whose tensors have a row for each world. Any other tensor is a constant.

    Raises UnfusableError if it draws random numbers, branches on a value or is beyond `operations`.
    """
    with Trace() as trace:
        outputs = function({name: trace.input(name, value) for name, value in examples.items()})
    return trace.kernel(outputs)
