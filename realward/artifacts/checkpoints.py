"""Checkpoint files: one safetensors file each, with a version and a checksum, and no pickle."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from realward.artifacts import migrations
from realward.artifacts.folders import write_atomically
from realward_hardware.errors import InputError
from realward_sim.interfaces import StateTree

FOLDER = "checkpoints"
_NAME = re.compile(r"step_(\d+)\.safetensors")


def path_for(run: Path, env_steps: int) -> Path:
    """Returns where a run keeps its checkpoint after this many environment steps."""
    return run / FOLDER / f"step_{env_steps:012d}.safetensors"


def in_run(run: Path) -> list[Path]:
    """Lists a run's checkpoints, oldest first."""
    named = ((_NAME.fullmatch(path.name), path) for path in (run / FOLDER).glob("step_*"))
    return [path for _, path in sorted((int(match[1]), path) for match, path in named if match)]


def save(path: Path, state: StateTree) -> None:
    """Writes a tree of tensors and JSON values to `path`, atomically."""
    content = to_bytes(state)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, content)


def to_bytes(state: StateTree) -> bytes:
    """Encodes a tree of tensors and JSON values as the content of a checkpoint file."""
    tensors: dict[str, torch.Tensor] = {}
    tree = json.dumps(_flatten(state, "", tensors))
    metadata = {
        "format_version": str(migrations.VERSION),
        "tree": tree,
        "sha256": _checksum(tree, tensors),
    }
    return safetensors.torch.save(tensors, metadata)


def from_bytes(content: bytes) -> StateTree:
    """Decodes what another worker of this run has sent, without the checks that `load` makes."""
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return _rebuild(json.loads(header["__metadata__"]["tree"]), safetensors.torch.load(content))


def load(path: Path) -> StateTree:
    """Reads a checkpoint, verifies its checksum, and brings an older format up to date."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            version = _version(path, metadata)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise _damaged(path, f"is truncated, or is not a checkpoint ({error})") from None
    if _checksum(metadata.get("tree", ""), tensors) != metadata.get("sha256"):
        raise _damaged(path, "was altered or damaged: its checksum does not match")
    return migrations.of_checkpoint(_rebuild(json.loads(metadata["tree"]), tensors), version, path)


def _version(path: Path, metadata: Mapping[str, str]) -> int:
    version = metadata.get("format_version", "")
    if not re.fullmatch(r"[1-9][0-9]{0,8}", version):
        raise _damaged(path, "is not a Realward checkpoint: it has no valid format_version")
    return migrations.checked_version(int(version), path)


def _damaged(path: Path, problem: str) -> InputError:
    earlier = [other for other in in_run(path.parent.parent) if other.name < path.name]
    advice = f" An earlier one can be named instead of the run: {earlier[-1]}" if earlier else ""
    return InputError(f"The checkpoint {path} {problem}.{advice}")


def _flatten(node: Any, name: str, tensors: dict[str, torch.Tensor]) -> Any:
    """JSON in which tensors are references, and dicts are pairs so that keys can be numbers."""
    if isinstance(node, torch.Tensor):
        tensors[name] = node.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        return {"tensor": name}
    if isinstance(node, Mapping):
        return {"dict": [[k, _flatten(v, f"{name}/{k}", tensors)] for k, v in node.items()]}
    if isinstance(node, list | tuple):
        return [_flatten(item, f"{name}/{index}", tensors) for index, item in enumerate(node)]
    return node


def _rebuild(node: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    if isinstance(node, list):
        return [_rebuild(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    if "tensor" in node:
        return tensors[node["tensor"]]
    return {key: _rebuild(value, tensors) for key, value in node["dict"]}


def _checksum(tree: str, tensors: Mapping[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
