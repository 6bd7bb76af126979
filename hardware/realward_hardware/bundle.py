"""Loads a bundle folder and verifies its checksums. Nothing in it is unpickled or executed."""

import hashlib
import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.manifest import KEPT_INPUTS, MANIFEST, Manifest
from realward_hardware.user_files import require_file_size

NETWORK = "policy.onnx"
TEST_VECTORS = "test_vectors.npz"
MAX_FILE_BYTES = 2**31  # the most that one ONNX file can hold


def checksum(name: str, content: bytes) -> str:
    """The SHA-256 of a bundle's file. Sources count with LF line ends, as Git may convert them."""
    if name.endswith((".c", ".h")) or name.startswith("firmware/"):
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Bundle:
    """An exported policy: its manifest, and the bytes of each file that it lists.

    The bytes are those that were verified, so a later change on disk cannot reach the robot.
    """

    folder: Path
    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def load(cls, folder: str | Path) -> "Bundle":
        """Read a bundle's folder. Raises InputError if a file is missing or altered."""
        folder = Path(folder)
        manifest = Manifest.read(folder)
        for name in (NETWORK, TEST_VECTORS):
            if name not in manifest.checksums:
                raise InputError(f"{folder / MANIFEST} has no checksum for {name}.")
        files = {name: _read(folder, name, sha) for name, sha in manifest.checksums.items()}
        return cls(folder, _with_kept_encoder(manifest, folder), files)

    def test_vectors(self) -> dict[str, Array]:
        """Batches of inputs and state, with the outputs and next state that training gave."""
        try:
            with np.load(io.BytesIO(self.files[TEST_VECTORS]), allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.folder / TEST_VECTORS} cannot be read: {error}") from None


def _with_kept_encoder(manifest: Manifest, folder: Path) -> Manifest:
    """The manifest with an absolute path for a sentence encoder that the bundle holds."""
    if not (manifest.encoder and manifest.encoder.name.startswith(f"{KEPT_INPUTS}/")):
        return manifest
    path = (folder / manifest.encoder.name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"{folder / MANIFEST} names an encoder outside the bundle: {path}.")
    if not path.exists():
        return manifest  # a folder of the user's own
    return replace(manifest, encoder=replace(manifest.encoder, name=str(path)))


def _read(folder: Path, name: str, expected: str) -> bytes:
    path = folder / name
    if not path.is_file():
        raise InputError(f"The bundle {folder} is incomplete: {name} is missing.")
    require_file_size(path, MAX_FILE_BYTES)
    content = path.read_bytes()
    if checksum(name, content) != expected:
        raise InputError(
            f"{path} is truncated or altered: its checksum does not match the manifest. "
            "Copy or export the bundle again."
        )
    return content
