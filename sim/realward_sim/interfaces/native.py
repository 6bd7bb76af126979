"""Runs kernels written in vector C on torch's memory, and on torch's own threads.

`lanes.h` says how to write one. Each caller keeps a Warp or torch path for CUDA, and for a
machine without a C compiler.
"""

import ctypes
import functools
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from realward_hardware.errors import CheckError
from realward_sim.interfaces.c_builder import build, find_compiler

MAX_LANES = 16
_CPU = torch.device("cpu")
_HERE = Path(__file__).parent
# Not -ffast-math: NaN must keep its meaning.
_FLAGS = "-O2 -ftree-vectorize -ffp-contract=fast -fno-math-errno -fno-trapping-math"
_INSTRUCTION_SETS = {
    "AVX512": (16, "-mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512"),
    "AVX2": (8, "-mfma -mavx2"),
}
_TYPES: dict[str, tuple[Any, str]] = {
    "float": (ctypes.c_float, "float32"),
    "double": (ctypes.c_double, "float64"),
    "int": (ctypes.c_int, "int32"),
    "unsigned": (ctypes.c_uint, "uint32"),
    "int64_t": (ctypes.c_int64, "int64"),
    "bool": (ctypes.c_bool, "bool"),
    "unsigned char": (ctypes.c_ubyte, "uint8"),
}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MEMBER = re.compile(r"(?:const )?([\w ]+?) ?(\*?) ?(?:restrict )?\b(\w+)(?:\[(\d+)\])?")


def _instruction_set() -> tuple[int, str]:
    return _INSTRUCTION_SETS.get(torch.backends.cpu.get_cpu_capability(), (4, ""))


def lanes() -> int:
    """Return how many floats a vector holds, in the instruction set that torch uses."""
    return _instruction_set()[0]


def runs_on(device: torch.device) -> bool:
    """Return whether kernels can run on `device`: it is the CPU, and a C compiler works."""
    return device == _CPU and why_unavailable() is None


def why_unavailable() -> str | None:
    """Return why no kernel can be built on this machine, or None if one can."""
    compiler = find_compiler()
    return _compiler_fault(tuple(compiler)) if compiler else "there is no C compiler"


def describe() -> str:
    """Return the instruction set and the threads that kernels use, in words."""
    baseline = "NEON" if platform.machine() in ("arm64", "aarch64") else "baseline instructions"
    name = {16: "AVX-512", 8: "AVX2"}.get(lanes(), baseline)
    threads = "torch's threads" if _open_mp() else "one thread, as this torch has no OpenMP"
    return f"{name}, {lanes()} worlds at a time, on {threads}"


def stride_for(worlds: int) -> int:
    """Return a column's length: an odd number of cache lines, so that columns seldom collide."""
    return (-(-worlds // MAX_LANES) | 1) * MAX_LANES


def by_column(
    worlds: int, width: int, device: torch.device, dtype: Any = torch.float32
) -> torch.Tensor:
    """Return (worlds, width) zeros, in which each column is contiguous."""
    return torch.zeros(width, stride_for(worlds), device=device, dtype=dtype).T[:worlds]


@functools.cache
def _compiler_fault(compiler: tuple[str, ...]) -> str | None:
    try:
        _launcher()
    except (CheckError, OSError) as error:
        return str(error)
    return None


@functools.cache
def _open_mp() -> list[Any]:
    """Torch's own pool: a second one would spin against it. LLVM's has these names too."""
    try:
        linked = ctypes.CDLL(torch._C.__file__)
        return [linked.GOMP_parallel, linked.omp_get_thread_num, linked.omp_get_num_threads]
    except (AttributeError, OSError):
        return []


@functools.cache
def _launcher() -> Any:
    library = Library(_HERE / "launch.c").handle
    if _open_mp():
        library.use_pool(*_open_mp())
    library.launch.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int] * 3
    library.launch.restype = None
    return library.launch


@functools.cache
def _built(files: tuple[tuple[str, str], ...], flags: tuple[str, ...]) -> ctypes.CDLL:
    return build(dict(files), flags)


class Library:
    """The kernels of one C file, or of C text. It may include `lanes.h`, and headers beside it."""

    def __init__(
        self,
        source: Path | str,
        defines: Mapping[str, object] | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        if isinstance(source, Path):
            paths = [source, *sorted(source.parent.glob("*.h"))]
            files = {path.name: path.read_text(encoding="utf-8") for path in paths}
        else:
            files = {"kernels.c": source}
        self._text = _COMMENT.sub("", next(iter(files.values())))
        files["lanes.h"] = (_HERE / "lanes.h").read_text(encoding="utf-8")
        width, instructions = _instruction_set()
        macros = [
            f"-D{name}={value}" for name, value in {**(defines or {}), "LANES": width}.items()
        ]
        options = (*_FLAGS.split(), "-fno-strict-aliasing", *instructions.split(), *macros, *flags)
        self.handle = _built(tuple(files.items()), options)

    def kernel(
        self, name: str, count: int, /, least_share: int = 512, step: int = MAX_LANES, **values: Any
    ) -> "Kernel":
        """Bind `KERNEL(name, ...)` to `count` items, and to a value for each of its members.

        A thread takes at least `least_share` items, and its first is a multiple of `step`.
        """
        members = self._declared(name)
        kernel = Kernel(getattr(self.handle, name), members, count, least_share, step)
        if unmatched := values.keys() ^ kernel.members:
            raise TypeError(f"The kernel {name} and its arguments differ in {sorted(unmatched)}.")
        kernel.set(**values)
        return kernel

    def members(self, name: str) -> frozenset[str]:
        """Return the names of a kernel's members."""
        return Kernel(None, self._declared(name), 0, 1, 1).members

    def _declared(self, name: str) -> str:
        declared = re.search(rf"KERNEL\(\s*{name}\s*,([^)]*)\)", self._text)
        if declared is None:
            raise ValueError(f"The source has no KERNEL({name}, ...).")
        return declared[1]


class Kernel:
    """A C function bound to its arguments. A call shares `count` items among torch's threads."""

    def __init__(
        self, function: Any, members: str, count: int, least_share: int, step: int
    ) -> None:
        self.count, self._least_share, self._step = count, least_share, step
        self._pointers: dict[str, str | None] = {}  # by name: the dtype that it points to
        self._kept: dict[str, Any] = {}  # keeps the memory alive
        fields: list[tuple[str, Any]] = []
        for text in filter(str.strip, members.split(";")):
            member = _MEMBER.fullmatch(" ".join(text.split()))
            if member is None or not (member[2] or member[1] in _TYPES):
                raise ValueError(f"A kernel cannot take `{text.strip()}`.")
            kind, is_pointer, name, length = member.groups()
            scalar: Any = ctypes.c_void_p if is_pointer else _TYPES[kind][0]
            if is_pointer:
                self._pointers[name] = _TYPES[kind][1] if kind in _TYPES else None
            fields.append((name, scalar * int(length) if length else scalar))
        self.members = frozenset(name for name, _ in fields)
        self._arguments = type("Arguments", (ctypes.Structure,), {"_fields_": fields})()
        self._addresses = (ctypes.cast(function, ctypes.c_void_p), ctypes.byref(self._arguments))
        self._launch = _launcher()

    def set(self, **values: Any) -> None:
        """Change some members. A pointer takes a tensor, a NumPy array, an address or None."""
        for name, value in values.items():
            if name in self._pointers:
                self._kept[name], value = value, _address(name, value, self._pointers[name])
            elif name not in self.members:
                raise TypeError(f"The kernel has no member {name}.")
            setattr(self._arguments, name, value)

    def set_unchecked(self, values: Mapping[str, float | None]) -> None:
        """As `set`, but several times as fast, for numbers and addresses with known names."""
        ctypes.Structure.__init__(self._arguments, **values)

    def keep(self, *owners: object) -> None:
        """Keep alive the memory that the kernel reaches by plain addresses."""
        self._owners = owners

    def __call__(self, **values: Any) -> None:
        """Change these members, and run until every item is done."""
        if values:
            self.set(**values)
        threads = min(torch.get_num_threads(), self.count // self._least_share)
        self._launch(*self._addresses, self.count, self._step, threads)


_TORCH_TYPES = {name: getattr(torch, name) for _, name in _TYPES.values()}


def _address(name: str, value: Any, dtype: str | None) -> Any:
    if isinstance(value, torch.Tensor):
        address, in_reach = value.data_ptr(), value.is_cpu
        fits = dtype is None or (value.dtype is _TORCH_TYPES[dtype] and value.is_contiguous())
    elif isinstance(value, np.ndarray):
        address, in_reach = value.ctypes.data, True
        fits = dtype is None or (value.dtype == dtype and value.flags.c_contiguous)
    else:
        return value
    if not (fits and in_reach):
        raise TypeError(f"{name} must be contiguous {dtype or 'memory'} on the CPU.")
    return address
