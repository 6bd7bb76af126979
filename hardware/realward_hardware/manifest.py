"""A bundle's `manifest.json`: what the policy reads and writes, and what its files should be."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.user_files import require_file_size

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
KEPT_INPUTS = "inputs"  # the folder in which a run or a bundle keeps copies of its input files
MAX_MANIFEST_BYTES = 4 * 2**20
_FILE_NAME = re.compile(r"(\w[\w-]*/)*\w[\w.-]*")  # relative, and never out of the folder


@dataclass(frozen=True)
class EncoderRecord:
    """The sentence encoder used in training, identified by its embedding of a probe sentence."""

    name: str
    probe: str
    embedding: tuple[float, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "embedding", tuple(self.embedding))  # JSON gives a list
        texts = isinstance(self.name, str) and isinstance(self.probe, str)
        if not (texts and self.embedding and all(map(math.isfinite, self.embedding))):
            raise ValueError("encoder needs a name, a probe sentence and its finite embedding")


@dataclass(frozen=True)
class Manifest:
    """A bundle's description: its robot, rate, channels, state size, checksums and provenance."""

    robot: str | None
    robot_family: str | None
    rate_hz: float
    inputs: tuple[Channel, ...]
    outputs: tuple[Channel, ...]
    state_size: int
    kind: str = "controller"
    checksums: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by relative path
    provenance: Mapping[str, Any] = field(default_factory=dict)
    chunk_steps: int = 0  # if not 0, every output is a chunk: its first axis has this many steps
    decision_steps: int = 1  # how many of them `next_state` takes to have been played
    blend_steps: int = 0  # over how many a player fades from one chunk to the next
    encoder: EncoderRecord | None = None  # what turns text into the `instruction` channel

    @property
    def commands(self) -> tuple[Channel, ...]:
        """The output channels as the actuators take them: one step of a chunk at a time."""
        if not self.chunk_steps:
            return self.outputs
        return tuple(replace(channel, shape=channel.shape[1:]) for channel in self.outputs)

    @property
    def scores(self) -> Mapping[str, Any] | None:
        """The policy's own evaluation: `passed`, `failures`, `metrics` and their `intervals`."""
        return self.provenance.get("scores")

    @property
    def warning(self) -> str:
        """A warning to show before running the policy, or "" if it passed its own evaluation."""
        if self.scores is None:
            return "This bundle carries no scores. Export it again to have it evaluated."
        if self.scores["passed"]:
            return ""
        return " ".join(["This policy FAILED its own evaluation.", *self.scores["failures"]])

    def write(self, folder: Path) -> None:
        """Write `manifest.json` into `folder`, with a checksum of its own values."""
        data = {
            "format_version": FORMAT_VERSION,
            "kind": self.kind,
            "robot": self.robot,
            "robot_family": self.robot_family,
            "rate_hz": self.rate_hz,
            "inputs": [channel.to_json() for channel in self.inputs],
            "outputs": [channel.to_json() for channel in self.outputs],
            "state_size": self.state_size,
            "checksums": dict(self.checksums),
            "provenance": dict(self.provenance),
        }
        if self.chunk_steps:
            data |= {"chunk_steps": self.chunk_steps, "decision_steps": self.decision_steps}
            data["blend_steps"] = self.blend_steps
        if self.encoder:
            data["encoder"] = asdict(self.encoder)
        data["manifest_checksum"] = _checksum_of_values(data)
        (folder / MANIFEST).write_text(json.dumps(data, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Read and validate `manifest.json` in `folder`. Raises InputError if it is unusable."""
        path = folder / MANIFEST
        data = _read_json(path)
        version = data.pop("format_version", None)
        if type(version) is not int or version < 1:
            raise InputError(f"{path} has no valid format_version: it is not a Realward manifest.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this "
                "Realward reads. Upgrade Realward."
            )
        stored = data.pop("manifest_checksum", None)
        if stored != _checksum_of_values({"format_version": version, **data}):
            raise InputError(
                f"{path} was altered after export: its checksum does not match. "
                "Change the config and export again, instead of editing a manifest."
            )
        try:
            for side in ("inputs", "outputs"):
                data[side] = tuple(map(Channel.from_json, data[side]))
            if "encoder" in data:
                data["encoder"] = EncoderRecord(**data["encoder"])
            manifest = cls(**data)
            manifest._check()
        except (AttributeError, KeyError, TypeError, ValueError, InputError) as error:
            raise InputError(f"{path} is malformed: {error}") from None
        return manifest

    def _check(self) -> None:
        if not (math.isfinite(self.rate_hz) and self.rate_hz > 0):
            raise ValueError(f"rate_hz is {self.rate_hz}")
        if type(self.state_size) is not int or self.state_size < 0:
            raise ValueError(f"state_size is {self.state_size}")
        steps, played = self.chunk_steps, self.decision_steps
        if {type(steps), type(played)} != {int} or steps < 0 or not 1 <= played <= max(steps, 1):
            raise ValueError(f"chunk_steps is {steps} and decision_steps is {played}")
        if type(self.blend_steps) is not int or not 0 <= self.blend_steps <= played:
            raise ValueError(f"blend_steps is {self.blend_steps}, but decision_steps is {played}")
        for channel in self.outputs if steps else ():
            if len(channel.shape) < 2 or channel.shape[0] != steps:
                raise ValueError(f"{channel.name} is {channel.shape}: no chunk of {steps} steps")
        if self.scores is not None:
            _check_scores(self.scores)
        for name in self.checksums.keys():  # noqa: SIM118 (fails unless it is a mapping)
            if not _FILE_NAME.fullmatch(name):
                raise ValueError(f"the file name {name!r} is not a plain path inside the bundle")


def _check_scores(scores: Mapping[str, Any]) -> None:
    ends = [end for low, high in scores["intervals"].values() for end in (low, high)]
    numbers = [value for value in (*scores["metrics"].values(), *ends) if value is not None]
    are_texts = all(isinstance(reason, str) for reason in scores["failures"])
    if not (are_texts and all(isinstance(value, int | float) for value in numbers)):
        raise ValueError("scores should hold numbers, and their failures should be sentences")
    if scores["passed"] is not (not scores["failures"]):
        raise ValueError("scores should have passed exactly if they list no failures")


def _read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path.parent} is not a bundle: it has no {MANIFEST}.")
    require_file_size(path, MAX_MANIFEST_BYTES)
    try:
        data = json.loads(path.read_bytes())  # from bytes, so that UTF-16 and a BOM are detected
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is truncated or is not JSON: {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a Realward manifest: it should hold a JSON object.")
    return data


def _checksum_of_values(data: Mapping[str, Any]) -> str:
    """A SHA-256 that ignores layout, key order and 1.0 against 1, which formatters change."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    plain = json.loads(json.dumps(data), parse_float=number)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()
