"""Opens an ONNX or TorchScript file, as a network stage and as the original to check it against."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnx.inliner
import torch
from torch import nn

from realward.importing.torchscript import Script
from realward_hardware.errors import InputError
from realward_policies.imported.description import Description
from realward_policies.imported.onnx_network import OnnxNetwork, OnnxOriginal

MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class NetworkFile:
    """A foreign network `translated` into batched torch, and the `original` that it must equal."""

    format: str
    translated: nn.Module
    original: nn.Module
    notes: list[str]


def read_metadata(path: Path) -> dict[str, str]:
    """Returns what the exporter wrote into an ONNX file. TorchScript has no metadata."""
    if _is_torchscript(path):
        return {}
    return {entry.key: entry.value for entry in _read_onnx(path).metadata_props}


def open_network(path: Path, description: Description) -> NetworkFile:
    """Loads an ONNX or TorchScript file, whose input and output must fit the description."""
    original: Script | OnnxOriginal
    observation, notes = description.observation, []
    if _is_torchscript(path):
        kind, original = "torchscript", Script(path)
        _require_input(original.input_size(observation.size), description)
        terms = f"{observation.size} values ({observation.itemised()})"
        original.find_memory(observation.size, f"The network does not run on the config's {terms}")
        model = original.to_onnx(observation.size)
        if original.memory:
            notes.append(f"The network's memory is its {' and '.join(original.memory)}.")
    else:
        kind, model = "onnx", _read_onnx(path)
        original = OnnxOriginal(model)
        _require_input(original.input_size, description)
    action, _ = original(torch.zeros(1, observation.size), torch.zeros(1, original.hidden_size))
    if action.shape[1] != len(description.joints):
        raise InputError(
            f"The network gives {action.shape[1]} actions, but the config drives "
            f"{len(description.joints)} joints."
        )
    if not action.isfinite().all():
        raise InputError("The network's actions are not finite: its weights may be damaged.")
    return NetworkFile(kind, OnnxNetwork(model), original, notes)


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
        if alike := [r.name for r in observation.readings if r.size * len(r.ages) == gap]:
            hint = f" It may have been trained without {' or '.join(alike)}."
    elif gap == 3 * len(observation.readings[0].ages):
        hint = " A term of 3 values is missing, such as the base's linear velocity."
    raise InputError(
        f"The network takes {size} values, but the config's terms add up to {observation.size}: "
        f"{observation.itemised()}.{hint} {description.gap_hint}".strip()
    )


def _is_torchscript(path: Path) -> bool:
    """By the archive's listing alone, so that a checkpoint's pickle is never loaded."""
    if not path.is_file():
        raise InputError(f"network={path} is not a file.")
    _require_small(path)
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
            "its trainer's play script writes it under exported/."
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
