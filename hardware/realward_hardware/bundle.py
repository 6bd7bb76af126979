"""Opens a bundle folder and proves that it is whole. Nothing in it is unpickled or executed."""

import hashlib
import io
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.manifest import KEPT_INPUTS, MANIFEST, Manifest

NETWORK = "policy.onnx"
TEST_VECTORS = "test_vectors.npz"
MAX_FILE_BYTES = 2**31  # the most that one ONNX file can hold


def checksum(name: str, content: bytes) -> str:
    """SHA-256. Sources count with LF line ends, since Git on Windows converts them."""
    if name.endswith((".c", ".h")) or name.startswith("firmware/"):
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class Bundle:
    """Holds the very bytes that were checked, so a later change on disk cannot reach the robot."""

    folder: Path
    manifest: Manifest
    files: dict[str, bytes]

    @classmethod
    def load(cls, folder: str | Path) -> "Bundle":
        folder = Path(folder)
        manifest = Manifest.read(folder)
        for name in (NETWORK, TEST_VECTORS):
            if name not in manifest.checksums:
                raise InputError(f"{folder / MANIFEST} has no checksum for {name}.")
        files = {name: _read(folder, name, sha) for name, sha in manifest.checksums.items()}
        return cls(folder, _with_kept_encoder(manifest, folder), files)

    def test_vectors(self) -> dict[str, Array]:
        """Rows of inputs and state, with the outputs and next state that training's policy gave."""
        try:
            with np.load(io.BytesIO(self.files[TEST_VECTORS]), allow_pickle=False) as arrays:
                return dict(arrays)
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{self.folder / TEST_VECTORS} cannot be read: {error}") from None


def _with_kept_encoder(manifest: Manifest, folder: Path) -> Manifest:
    """A sentence encoder that the bundle holds is named from the bundle's folder."""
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
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
    content = path.read_bytes()
    if checksum(name, content) != expected:
        raise InputError(
            f"{path} is truncated or altered: its checksum does not match the manifest. "
            "Copy or export the bundle again."
        )
    return content
