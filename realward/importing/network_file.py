"""Opens an ONNX or TorchScript file, as a network stage and as the original to check it against."""

import contextlib
import io
import sys
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
import torch
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.export.onnx_graph import OPSET
from realward_policies.imported.description import Description
from realward_policies.imported.onnx_network import OnnxNetwork, OnnxOriginal

MAX_BYTES = 256 * 2**20
MAX_INPUTS = 2**16


@dataclass(frozen=True)
class NetworkFile:
    format: str
    translated: nn.Module
    original: nn.Module


def open_network(path: Path, description: Description) -> NetworkFile:
    if not path.is_file():
        raise InputError(f"network={path} is not a file.")
    _require_small(path)
    original: nn.Module
    if _is_torchscript(path):
        kind, original = "torchscript", _Script(path, description)
        model = original.to_onnx(description.observation.size)
    else:
        kind, model = "onnx", _read_onnx(path)
        original = OnnxOriginal(model)
        _require_input(original.input_size, description)
    nothing = torch.zeros(1, description.observation.size), torch.zeros(1, original.hidden_size)
    action, _ = original(*nothing)
    if action.shape[1] != len(description.joints):
        raise InputError(
            f"The network gives {action.shape[1]} actions, but the config drives "
            f"{len(description.joints)} joints."
        )
    if not action.isfinite().all():
        raise InputError("The network's actions are not finite: its weights may be damaged.")
    return NetworkFile(kind, OnnxNetwork(model), original)


def _require_small(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a network.")


def _require_input(size: int, description: Description) -> None:
    observation = description.observation
    if size == observation.size:
        return
    gap, hint = abs(size - observation.size), ""
    if size % observation.size == 0:
        hint = f" It may take a history of {size // observation.size} steps."
    elif size < observation.size:
        alike = [r.name for r in observation.readings if r.size * len(r.ages) == gap]
        hint = f" It may have been trained without {' or '.join(alike)}." * bool(alike)
    elif gap == 3 * len(observation.readings[0].ages):
        hint = " A term of 3 values is missing, such as the base's linear velocity."
    raise InputError(
        f"The network takes {size} values, but the config's terms add up to {observation.size}: "
        f"{observation.itemised()}.{hint} {description.gap_hint}".strip()
    )


def _is_torchscript(path: Path) -> bool:
    """By the archive's listing alone, so that a checkpoint's pickle is never loaded."""
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the network. Run: git lfs pull")
    if not start.startswith(b"PK\x03\x04"):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise InputError(f"{path} is a truncated or damaged TorchScript file.") from None
    if not any(entry.filename.endswith("/constants.pkl") for entry in entries):
        raise InputError(
            f"{path} is not TorchScript. If it is a training checkpoint, export the policy first: "
            "Isaac Lab's play script writes exported/policy.onnx."
        )
    if sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 20} MiB.")
    return True


def _read_onnx(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_from_string(path.read_bytes())
    except Exception:  # protobuf's own, which is not ours to import
        model = onnx.ModelProto()
    if not model.graph.node:
        raise InputError(f"{path} is neither ONNX nor TorchScript, or it is truncated.")
    tensors = model.graph.initializer
    for name in {e.value for t in tensors for e in t.external_data if e.key == "location"}:
        if not (path.parent / name).is_file():
            raise InputError(f"{path} keeps its weights in {name}, which is not beside it.")
        _require_small(path.parent / name)
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise InputError(f"The weights of {path} cannot be read: {error}") from None
    return onnx.inliner.inline_local_functions(model) if model.functions else model


class _Script(nn.Module):
    """A TorchScript module, a sample at a time."""

    hidden_size = 0

    def __init__(self, path: Path, description: Description) -> None:
        super().__init__()
        print(
            f"Warning: {path} is TorchScript, which is code, and importing it runs that code. "
            "Import only files that you trust, or use ONNX. The bundle holds none of it.",
            file=sys.stderr,
        )
        with _torch_errors(f"{path} cannot be loaded"):
            self.script = torch.jit.load(io.BytesIO(path.read_bytes()), map_location="cpu").eval()
        size = description.observation.size
        if not self._takes(size):  # it does not declare its input, but a weight has that width
            widths = [n for tensor in self.script.state_dict().values() for n in tensor.shape[::-1]]
            for width in dict.fromkeys(widths):
                if width <= MAX_INPUTS and self._takes(width):
                    _require_input(width, description)
        probe = torch.linspace(-1, 1, size)[None]
        terms = description.observation.itemised()
        with _torch_errors(f"The network does not run on the config's {size} values ({terms})"):
            first, second = self._act(probe), self._act(probe)
        if first.isfinite().all() and not torch.equal(first, second):
            raise InputError(
                f"{path} answers the same input differently each time, so it keeps a state inside "
                "or draws random numbers. Import a recurrent policy from its policy.onnx."
            )

    def forward(self, features: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return torch.stack([self._act(row[None]) for row in features]), hidden

    def to_onnx(self, size: int) -> onnx.ModelProto:
        file = io.BytesIO()
        with _torch_errors("The TorchScript network cannot be converted to ONNX"):
            example = (torch.zeros(1, size),)
            torch.onnx.export(self.script, example, file, opset_version=OPSET, dynamo=False)  # type: ignore[arg-type]
        return onnx.load_from_string(file.getvalue())

    @torch.no_grad()
    def _act(self, row: Tensor) -> Tensor:
        result = self.script(row.clone())
        return (result[0] if isinstance(result, tuple | list) else result).flatten().clone()

    def _takes(self, size: int) -> bool:
        try:
            with _torch_errors(""):
                self._act(torch.zeros(1, size))
        except InputError:
            return False
        return True


@contextlib.contextmanager
def _torch_errors(problem: str) -> Iterator[None]:
    """Torch puts the cause after a traceback of the script, and warns that it is deprecated."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # a script can raise anything
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = lines[-1] if "Traceback" in str(error) else lines[0]
        raise InputError(f"{problem}: {cause[:300]}") from None
