"""Runs Warp kernels on torch's memory: on torch's stream under CUDA, on every core on a CPU."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import warp as wp

from realward_sim.engines.quiet import native_output_hidden

# Handing work to another thread costs about as much as stepping this many quadrotors.
MIN_WORLDS_PER_THREAD = 512

# Warp 1.17, which Isaac Lab pins, refuses this flag. It matters for speed only.
_WARP_RELEASE = tuple(map(int, wp.config.version.split(".")[:2]))
_NO_SLP = " -fno-slp-vectorize" if _WARP_RELEASE >= (1, 20) else ""
# Warp targets the host's whole instruction set, but ATEN_CPU_CAPABILITY=avx2 must hold here too.
_NO_AVX512 = (
    " -target-feature -avx512f" if torch.backends.cpu.get_cpu_capability() == "AVX2" else ""
)

# An integrator is one long chain of dependent sums, which a CPU runs a third faster if they may be
# fused and regrouped. Results stay repeatable, and NaN keeps its meaning.
FAST_FORWARD_ONLY = {
    "enable_backward": False,
    "cpu_compiler_flags": f"{wp.config.cpu_compiler_flags or '-march=native'}{_NO_SLP}{_NO_AVX512}"
    " -ffp-contract=fast -mreassociate -fno-signed-zeros -freciprocal-math",
}


FIRST_WORLD = object()
"""As a kernel's argument: the number of the first world in its share."""


def warp_device(device: torch.device) -> Any:
    """Start Warp without its banner, and return its handle for a torch device."""
    _start_warp()
    return wp.device_from_torch(device)


@functools.cache
def _start_warp() -> None:
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    # Warp's native library warns of a missing CUDA driver, which is no news on a laptop.
    with contextlib.nullcontext() if torch.cuda.is_available() else native_output_hidden():
        wp.init()


def filled(struct: Any, values: Mapping[str, Any]) -> Any:
    """Return a Warp struct with each member taken from `values`; a tuple becomes a vector."""
    instance = struct()
    for name in struct.vars:
        value = values[name]
        if isinstance(value, tuple):
            value = wp.types.vector(len(value), float)(*value)
        setattr(instance, name, value)
    return instance


class Records:
    """One Warp struct per world, in memory that torch owns. Members must be 32 bits wide."""

    def __init__(self, struct: Any, count: int, device: torch.device) -> None:
        self._struct = struct
        self._layout = np.dtype(struct.numpy_dtype())
        self.words = torch.zeros(count, self._layout.itemsize // 4, device=device)
        self.integers = self.words.view(torch.int32)  # the same memory; copies keep every bit

    def __getitem__(self, path: str) -> torch.Tensor:
        """Return a live view of one member in every world, as `records["body.position"]`."""
        layout, offset = self._layout, 0
        for name in path.split("."):
            assert layout.fields is not None
            layout, member_offset = layout.fields[name][:2]
            offset += member_offset
        view = self.words[:, offset // 4 : (offset + layout.itemsize) // 4]
        view = view.view(torch.int32) if layout.base.kind in "iu" else view
        return view if layout.shape or layout.fields else view[:, 0]

    def to_json(self, world: int) -> dict[str, Any]:
        """Return one world's members by name, as text because JSON has no NaN."""

        def describe(record: Any) -> Any:
            names = record.dtype.names
            return {name: describe(record[name]) for name in names} if names else str(record)

        return dict(describe(self.words[world].cpu().numpy().view(self._layout)[0]))

    def rows(self, start: int, stop: int) -> Any:
        """Return a Warp array that views the worlds from `start` up to `stop`."""
        device = warp_device(self.words.device)
        pointer = self.words[start:stop].data_ptr()
        return wp.array(ptr=pointer, dtype=self._struct, shape=stop - start, device=device)


@functools.cache
def _thread_pool(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count, thread_name_prefix="realward-warp")


@functools.cache
def _warp_stream(stream: torch.cuda.Stream) -> Any:
    """Warp registers a stream each time that it wraps one, which a capture should not see."""
    return wp.stream_from_torch(stream)


class WorldKernel:
    """A kernel bound to its arguments, with a thread per world.

    Warp runs a CPU kernel on one core but releases the interpreter lock, so the worlds are split
    among torch's thread count. A kernel therefore sees only its own share of each tensor or
    `Records`, and must not use `wp.tid()` as a world's identity. Warp arrays are passed whole.
    """

    def __init__(
        self,
        kernel: Any,
        worlds: int,
        device: torch.device,
        arguments: Sequence[Any],
        least_share: int = MIN_WORLDS_PER_THREAD,
    ) -> None:
        self._device = device
        self._arguments = arguments  # keeps the memory alive
        threads = torch.get_num_threads() if device.type == "cpu" else 1
        shares = max(1, min(threads, worlds // least_share))
        self._launches = [
            wp.launch(
                kernel,
                dim=stop - start,
                inputs=[
                    _share(argument, parameter.type, start, stop)
                    for argument, parameter in zip(arguments, kernel.adj.args, strict=True)
                ],
                device=warp_device(device),
                record_cmd=True,
            )
            for start, stop in pairwise(worlds * i // shares for i in range(shares + 1))
        ]

    def __call__(self) -> None:
        """Launch the kernel: on torch's current CUDA stream, or on CPU threads until done."""
        first, *others = self._launches
        if self._device.type == "cuda":
            first.launch(stream=_warp_stream(torch.cuda.current_stream(self._device)))
            return
        pending = [_thread_pool(len(others)).submit(launch.launch) for launch in others]
        first.launch()
        for share in pending:
            share.result()


def _share(argument: Any, parameter_type: Any, start: int, stop: int) -> Any:
    if argument is FIRST_WORLD:
        return start
    if isinstance(argument, Records):
        return argument.rows(start, stop)
    if isinstance(argument, torch.Tensor):
        warp_device(argument.device)
        return wp.from_torch(argument[start:stop], dtype=parameter_type.dtype)
    return argument
