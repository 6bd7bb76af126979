"""Builds freshly generated C with this machine's compiler, and calls it."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from realward_hardware.channels import NEXT_STATE, Array, Values
from realward_hardware.errors import CheckError
from realward_hardware.manifest import Manifest
from realward_policies.export.c_source import SOURCE

_SIZE_PROBE = """#include "c/realward_policy.h"
int realward_policy_bytes(void) { return (int)sizeof(realward_policy); }
"""


class CRunner:
    """Builds a policy's C and steps one robot, whose state stays inside the C struct."""

    def __init__(self, files: dict[str, bytes], manifest: Manifest, compiler: list[str]) -> None:
        self._manifest = manifest
        self._library = _build(files, compiler)
        self.memory_bytes = int(self._library.realward_policy_bytes())
        # Filled with NaN, so that a read of anything that was never written shows.
        self._policy = np.full(self.memory_bytes // 4, np.nan, np.float32)
        self.reset()

    def reset(self) -> None:
        """Starts an episode."""
        self._library.realward_policy_reset(self._policy.ctypes)

    def step(self, inputs: Values) -> dict[str, Array]:
        """Takes one robot's input channels, and returns its outputs and its next state."""
        outputs = self._manifest.outputs
        packed = np.concatenate([inputs[c.name].ravel() for c in self._manifest.inputs])
        packed = packed.astype(np.float32)
        result = np.full(sum(channel.size for channel in outputs), np.nan, np.float32)
        self._library.realward_policy_step(self._policy.ctypes, packed.ctypes, result.ctypes)
        parts = np.split(result, np.cumsum([channel.size for channel in outputs])[:-1])
        named = {c.name: part.reshape(c.shape) for c, part in zip(outputs, parts, strict=True)}
        return named | {NEXT_STATE: self._policy[: self._manifest.state_size].copy()}


def _build(files: dict[str, bytes], compiler: list[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory(prefix="realward-c-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "c").mkdir()
        for path, content in (files | {"size.c": _SIZE_PROBE.encode()}).items():
            (folder / path).write_bytes(content)
        flags = ["-std=c99", "-pedantic-errors", "-O2", "-shared", "-fPIC"]
        command = [*compiler, *flags, SOURCE, "size.c", "-lm", "-o", "policy.so"]
        build = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if build.returncode:
            raise CheckError(f"{compiler[0]} could not build the C export:\n{build.stderr[-2000:]}")
        return ctypes.CDLL(str(folder / "policy.so"))
