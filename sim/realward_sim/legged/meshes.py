"""Finds a model's mesh files, and writes them into its XML as vertices and faces."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.user_files import require_file_size

MAX_BYTES = 64 * 2**20
LOST = "lost:"  # before the name of a file that is not in the XML, and is never looked for
_FORMATS = (".stl", ".obj", ".dae", ".ply", ".glb")
_FOLDERS_UP = 5  # from a model to the root of its ROS package, or of its collection


def file_name(reference: str) -> str:
    """Return the last part of a path or URI, whichever separators it uses."""
    return re.split(r"[/\\:]", reference)[-1]


def find_mesh(reference: str, folders: Sequence[Path]) -> Path | None:
    """Find a mesh's file in `folders`, or above the last of them.

    The place that matches most of the path wins, since a package's folder may have been renamed, or
    the path may be from its author's machine.
    """
    if reference.startswith(LOST):
        return None
    text = re.sub(r"^((package|file|model)://)?(\$\(find (\S+)\))?", r"\4", reference)
    parts = Path(text.replace("\\", "/")).parts
    roots = [*folders, *folders[-1].parents[:_FOLDERS_UP]]
    for skip in range(len(parts)):
        near = roots if skip < len(parts) - 1 else roots[: len(folders) + 2]
        for candidate in (root.joinpath(*parts[skip:]) for root in near):
            if candidate.suffix.lower() in _FORMATS and _is_file(candidate):
                return candidate
    return None


def embed(element: Element, file: Path | None, *, whole: bool) -> bool:
    """Write a mesh's convex hull into its element, or with `whole` all its vertices and faces.

    Returns False if the file is missing or holds no solid, like the pointer that Git LFS leaves.
    """
    if file is None:
        return False
    require_file_size(file, MAX_BYTES)
    import trimesh  # it is slow to import, and the built-in robots have no meshes
    from scipy.spatial import ConvexHull

    try:
        scene = trimesh.load_scene(file, skip_materials=True)
        mesh = (scene.convert_units("meters") if scene.units else scene).to_mesh()
        hull = mesh.vertices[np.sort(ConvexHull(mesh.vertices).vertices)]
    except Exception:  # each format's loader has errors of its own
        return False
    vertices = np.ravel(mesh.vertices if whole else hull)
    element.set("vertex", " ".join(f"{value:.7g}" for value in vertices))
    if whole:
        element.set("face", " ".join(map(str, mesh.faces.ravel())))
    return True


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a folder that is not ours, or a name that is too long
        return False
