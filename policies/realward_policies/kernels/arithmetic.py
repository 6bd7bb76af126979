"""Chooses how training computes on this CPU. Outside `Arithmetic.in_use`, torch does it all."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from realward_hardware.errors import CheckError
from realward_sim.interfaces import native

Precision = Literal["auto", "float32", "tf32"]
_CPU_INFO = Path("/proc/cpuinfo")
_IN_USE: ContextVar["Arithmetic | None"] = ContextVar("arithmetic", default=None)


def kernels_run_on(device: torch.device) -> bool:
    """Whether the kernels can run: on a CPU with AVX2 or AVX-512, given a C compiler."""
    return device.type == "cpu" and _why_unavailable() is None


@functools.cache
def bfloat16_pays() -> bool:
    """Whether this CPU has AVX-512's bfloat16 products at twice float32's rate, as AMD's do.

    The kernels do not use AMX, which is where Intel's CPUs have their faster ones.
    """
    if native.lanes() < 16 or not torch.cpu._is_avx512_bf16_supported():
        return False
    return _CPU_INFO.exists() and b"AuthenticAMD" in _CPU_INFO.read_bytes()


def describe() -> str:
    """How training multiplies matrices on this CPU with `precision=auto`, in words."""
    if cause := _why_unavailable():
        return f"torch's own, in float32, as {cause}"
    instructions = "AVX-512" if native.lanes() == 16 else "AVX2"
    return f"fused layers, {instructions}, {'bfloat16' if bfloat16_pays() else 'float32'} products"


def _why_unavailable() -> str | None:
    if native.lanes() < 8:
        return "the fused layers need AVX2"
    return native.why_unavailable() or _build_fault()


@functools.cache
def _build_fault() -> str | None:
    """A compiler may be older than the CPU's instructions."""
    try:
        for source in Path(__file__).parent.glob("*.c"):
            library(source.name, source.name == "mlp.c" and bfloat16_pays())
    except (CheckError, OSError) as error:
        return str(error)
    return None


def in_use() -> "Arithmetic | None":
    """The arithmetic of the training that is under way, if it has kernels."""
    return _IN_USE.get()


def suits(tensor: Tensor) -> bool:
    """Whether a kernel can stand in for torch on this tensor."""
    plain = not (torch.is_autocast_enabled("cpu") or torch._C._are_functorch_transforms_active())
    return plain and tensor.is_cpu and tensor.dtype is torch.float32


class Arithmetic:
    """One run's kernels, and their working memory."""

    def __init__(self, device: torch.device, precision: Precision) -> None:
        self.fused = kernels_run_on(device)
        self.bfloat16 = self.fused and precision == "auto" and bfloat16_pays()
        self._tf32 = precision == "tf32" and device.type == "cuda"
        self._kernels: dict[tuple[str, bool, int], native.Kernel] = {}
        self._scratch = torch.empty(0)
        if self.fused:
            # Once glibc has freed a block this large, it reuses smaller ones. Until then it hands
            # a rollout's memory back after each iteration, and faults every page in again.
            torch.empty(31 * 2**20, dtype=torch.uint8)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this, layers and optimisers use the kernels, and a GPU TF32 if that was chosen."""
        before = _IN_USE.set(self if self.fused else None)
        usual = torch.get_float32_matmul_precision() if self._tf32 else None
        try:
            if usual:
                torch.set_float32_matmul_precision("high")
            yield
        finally:
            if usual:
                torch.set_float32_matmul_precision(usual)
            _IN_USE.reset(before)

    def run(
        self,
        source: str,
        name: str,
        jobs: int,
        values: Mapping[str, Any],
        bfloat16: bool = False,
        least_share: int = 1,
    ) -> None:
        """Run a kernel of a C file in this folder, sharing its `jobs` among torch's threads."""
        # Addresses, since a kernel would keep tensors alive until its next call.
        given = {k: v.data_ptr() if hasattr(v, "data_ptr") else v for k, v in values.items()}
        key = name, bfloat16, max(1, least_share)
        if kernel := self._kernels.get(key):
            kernel.count = jobs
            kernel.set_unchecked(given)
        else:
            kernel = library(source, bfloat16).kernel(name, jobs, key[2], step=1, **given)
            self._kernels[key] = kernel
        kernel()

    def scratch(self, size: int) -> int:
        """The address of room for `size` floats, which holds until the next call."""
        if self._scratch.numel() < size:
            self._scratch = torch.empty(size, dtype=torch.float32)
        return self._scratch.data_ptr()


@functools.cache
def library(source: str, bfloat16: bool) -> native.Library:
    """The compiled form of a C file in this folder."""
    return native.Library(Path(__file__).with_name(source), {"BFLOAT16": int(bfloat16)})
