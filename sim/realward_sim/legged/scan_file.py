"""Reads the points and triangles of a PLY, PCD or OBJ file."""

import re
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.user_files import decode
from realward_sim.engines.quiet import native_output_hidden

SUFFIXES = (".ply", ".pcd", ".obj")
MAX_BYTES = 512 * 2**20
_DECLARED = {".ply": rb"^element vertex +(\d+)", ".pcd": rb"^POINTS +(\d+)"}


def read_scan(path: Path) -> tuple[Array, Array]:
    """Return a scan's finite points (n, 3) and triangles (m, 3); a point cloud has m = 0."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"The scan {path} does not exist.")
    if suffix not in SUFFIXES:
        raise InputError(f"The scan {path} is none of {', '.join(SUFFIXES)}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB. Thin it first."
        )
    content = _plain(path.read_bytes())
    _require_whole(path, suffix, content)
    points, triangles = _parse(path, suffix, content)
    # Depth cameras mark missing points with NaN.
    finite = np.asarray(np.isfinite(points).all(axis=1))
    if finite.sum() < 3:
        raise InputError(
            f"The scan {path} is empty, or is not a readable {suffix[1:].upper()} file."
        )
    if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(points):
        raise InputError(f"The scan {path} has faces that name points which it lacks.")
    kept = triangles[finite[triangles].all(axis=1)]
    return points[finite], (np.cumsum(finite) - 1)[kept]


def _plain(content: bytes) -> bytes:
    """Normalise a text format's encoding, line endings and white space."""
    if re.search(rb"^(format|DATA) binary", content[:65536], re.MULTILINE):
        return content
    lines = decode(content).encode().splitlines()
    return b"\n".join(filter(None, map(bytes.strip, lines))) + b"\n"


def _require_whole(path: Path, suffix: str, content: bytes) -> None:
    """Refuse a truncated file, which Open3D would silently pad to its declared size."""
    declared = re.search(_DECLARED.get(suffix, rb"$^"), content[:65536], re.MULTILINE)
    header = re.search(rb"^(end_header|DATA \w+)\r?\n", content[:65536], re.MULTILINE)
    if suffix == ".obj" or not declared or not header or b"compressed" in header[0]:
        return
    body = content[header.end() :]
    binary = re.search(rb"^(format|DATA) binary", content[: header.end()], re.MULTILINE)
    room = len(body) // 12 if binary else body.count(b"\n")
    if room < int(declared[1]):
        raise InputError(f"The scan {path} is cut off: it declares {int(declared[1]):,} points.")


def _as_triangles(face: re.Match[bytes]) -> bytes:
    """Split an OBJ face into triangles, since Open3D drops larger polygons."""
    first, *rest = face[1].partition(b"#")[0].split() or [b""]
    return b"\n".join(b"f %s %s %s" % (first, a, b) for a, b in pairwise(rest))


def _parse(path: Path, suffix: str, content: bytes) -> tuple[Array, Array]:
    import open3d

    no_triangles = np.zeros((0, 3), int)
    if suffix == ".obj" and not re.search(rb"^f\s", content, re.MULTILINE):
        # Open3D reads an OBJ only as a mesh, but its bare points are an XYZ file.
        suffix, content = ".xyz", b"\n".join(re.findall(rb"^v\s+(.*)$", content, re.MULTILINE))
    if suffix == ".obj":
        content = re.sub(rb"^f\s+(.*)$", _as_triangles, content, flags=re.MULTILINE)
    has_faces = suffix == ".obj" or re.search(rb"^element face +[1-9]", content[:65536], re.M)
    complaints: list[str] = []
    with tempfile.TemporaryDirectory(prefix="realward-scan-") as folder:
        copy = Path(folder, f"scan{suffix}")
        copy.write_bytes(content)
        try:
            with native_output_hidden(complaints):
                if has_faces:
                    mesh = open3d.io.read_triangle_mesh(str(copy))
                    found = np.asarray(mesh.vertices), np.asarray(mesh.triangles)
                else:
                    found = np.asarray(open3d.io.read_point_cloud(str(copy)).points), no_triangles
        except (IndexError, MemoryError, RuntimeError, ValueError) as error:
            raise InputError(f"Open3D cannot read the scan {path}: {error}") from None
    if len(found[0]) and re.search(r"failed|Error reading", "".join(complaints)):
        raise InputError(
            f"The scan {path} is cut off or damaged: Open3D could read only part of it."
        )
    return found
