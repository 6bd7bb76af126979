"""Reads the appearance of an MJCF or URDF file, which the simulators' own reading leaves out."""

import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.rotations import rotated
from realward_hardware.user_files import require_file_size
from realward_sim.interfaces import Shape
from realward_sim.interfaces.input_paths import ORIGINALS
from realward_sim.interfaces.mujoco_scene import shapes_of
from realward_sim.legged import meshes, model_file

GREY = (0.75, 0.76, 0.78)
_log = logging.getLogger(__name__)
Visuals = dict[str, list[Shape]]


def read_visuals(path: Path) -> Visuals:
    """Return each body's visual solids in its own frame, by its name.

    A body that lacks a mesh file is left out. So is all of a file whose appearance cannot be read,
    with a warning, since a robot can still be drawn by its collision shapes.
    """
    try:
        original = ORIGINALS.get(path, path)  # a run's own copy has no visual meshes
        if original != path and not _is_same(original, path):
            original = path
        return _read(original, original.stat().st_mtime_ns)
    except (InputError, OSError, ValueError, KeyError) as error:
        _log.warning("The visuals of %s cannot be read, and are not drawn: %s", path, error)
        return {}


def _is_same(original: Path, copy: Path) -> bool:
    return original.is_file() and model_file.packed(original) == copy.read_bytes()


@functools.lru_cache(2)
def _read(path: Path, _modified: int) -> Visuals:
    reader = _Reader()
    root = reader.parse(path, 0)
    parts = _of_urdf(root, path.resolve().parent) if root.tag == "robot" else _of_mjcf(reader, path)
    visuals: Visuals = {}
    lacking = set()
    for body, shapes in parts:
        visuals.setdefault(body, []).extend(shapes)
        if not shapes:
            lacking.add(body)
    return {body: shapes for body, shapes in visuals.items() if body not in lacking}


class _Reader(model_file.Reader):
    """Notes where each mesh file is, in place of embedding it."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, Path | None] = {}

    @override
    def embed_meshes(self, root: Element, top: Path) -> None:
        named = [compiler.attrib for compiler in root.findall("compiler")]
        folder = next((c[k] for k in ("meshdir", "assetdir") for c in named if k in c), "")
        for mesh in root.findall("asset/mesh[@file]"):
            own, reference = self._folders[mesh], mesh.attrib["file"]
            mesh.set("name", mesh.get("name") or Path(meshes.file_name(reference)).stem)
            mesh.set("file", key := f"mesh{len(self.found)}.stl")
            self.found[key] = meshes.find_mesh(reference, [top / folder, own / folder, own, top])


def _of_mjcf(reader: _Reader, path: Path) -> Iterator[tuple[str, list[Shape]]]:
    """A box stands in for each mesh file while MuJoCo works out where it is."""
    spec = model_file.mjcf_spec(reader.document(path))
    files: dict[str, Any] = {
        m.name: (
            reader.found.get(Path(m.file).name),
            *map(np.array, (m.scale, m.refpos, m.refquat)),
        )
        for m in spec.meshes
        if m.file
    }
    colours = {material.name: np.array(material.rgba) for material in spec.materials}
    stand_ins = []
    for geom in spec.geoms:
        if geom.material in colours and tuple(geom.rgba) == (0.5, 0.5, 0.5, 1):
            geom.rgba = colours[geom.material]
        if geom.meshname in files:
            stand_ins.append((geom, files[geom.meshname]))
            geom.type, geom.meshname, geom.size = mujoco.mjtGeom.mjGEOM_BOX, "", (0.01,) * 3
    model_file.drop_appearance(spec)
    spec.compiler.balanceinertia, spec.compiler.fusestatic = True, False
    spec.compiler.discardvisual = False
    spec.compiler.boundmass, spec.compiler.boundinertia = 1e-9, 1e-12
    model = spec.compile()
    by_geom = {geom.id: file for geom, file in stand_ins}
    for index, shape in shapes_of(model).items():
        if index not in by_geom:
            yield shape.body, [shape]
            continue
        file, scale, origin, turn = by_geom[index]
        back = turn * [1, -1, -1, -1]
        placed = dataclasses.replace(shape, size=scale)
        yield (
            shape.body,
            [
                dataclasses.replace(part, vertices=rotated(back, part.vertices - origin))
                for part in _from_file(placed, file, own_colours=False)
            ],
        )


def _of_urdf(root: Element, folder: Path) -> Iterator[tuple[str, list[Shape]]]:
    folders = [*(folder / c.get("meshdir", "") for c in root.findall("mujoco/compiler")), folder]
    named = {m.get("name"): m for m in root.iter("material") if m.find("color") is not None}
    for link in root.findall("link"):
        for visual in link.findall("visual[geometry]"):
            body, orientation = link.attrib["name"], np.zeros(4)
            mujoco.mju_euler2Quat(orientation, _numbers(visual, "origin", "rpy", (0, 0, 0)), "XYZ")
            material = visual.find("material")
            if material is not None and material.find("color") is None:
                material = named.get(material.get("name"))
            colour = GREY if material is None else _numbers(material, "color", "rgba", (*GREY, 1))
            looks: Any = (
                _numbers(visual, "origin", "xyz", (0, 0, 0)),
                orientation,
                tuple(colour[:3]),
            )
            for solid in visual.findall("geometry/*"):
                if solid.tag == "mesh":
                    box = Shape(body, "box", _numbers(solid, ".", "scale", (1, 1, 1)), *looks)
                    file = meshes.find_mesh(solid.get("filename", ""), folders)
                    yield body, _from_file(box, file, own_colours=True)
                else:
                    kind: Any = solid.tag
                    yield body, [Shape(body, kind, _urdf_size(solid), *looks)]


def _urdf_size(solid: Element) -> Any:
    if solid.tag == "box":
        return _numbers(solid, ".", "size", (0, 0, 0)) / 2
    return [*_numbers(solid, ".", "radius", (0,)), *_numbers(solid, ".", "length", (0,)) / 2]


def _numbers(parent: Element, path: str, key: str, default: tuple[float, ...]) -> Any:
    element = parent.find(path)
    text = None if element is None else element.get(key)
    values = np.array(text.split() if text else default, float)
    if len(values) not in (1, len(default)) or not np.isfinite(values).all():
        raise InputError(f"{key}={text!r} should be {len(default)} finite numbers.")
    return np.resize(values, len(default))


def _from_file(like: Shape, file: Path | None, *, own_colours: bool) -> list[Shape]:
    """The parts of a mesh file, placed and scaled like a shape. Empty if it cannot be read."""
    if file is None:
        return []
    require_file_size(file, meshes.MAX_BYTES)
    import trimesh  # it is slow to import

    coloured = own_colours and file.suffix.lower() in (".dae", ".glb")
    try:
        scene = trimesh.load_scene(file, skip_materials=not coloured)
        parts = (scene.convert_units("meters") if scene.units else scene).dump()
    except Exception:  # each format's loader has errors of its own
        return []
    shapes = []
    for part in (part for part in parts if isinstance(part, trimesh.Trimesh) and len(part.faces)):
        material = getattr(part.visual, "material", None) if coloured else None
        colour = like.colour if material is None else tuple(material.main_color[:3] / 255)
        solid: Any = {"vertices": np.array(part.vertices), "faces": np.array(part.faces)}
        shapes.append(dataclasses.replace(like, kind="mesh", colour=colour, **solid))
    return shapes
