"""Opens an MJCF or URDF file with MuJoCo, without needing its meshes or textures."""

import logging
import math
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode

MAX_BYTES = 16 * 2**20
MAX_INCLUDE_DEPTH = 8
_log = logging.getLogger(__name__)


def compile_model(path: Path) -> mujoco.MjModel:
    """A URDF's root link is set free, since URDF has no way to say that it floats."""
    root = _parse(path)
    if root.tag == "robot":
        _prepare_urdf(root, path)
    elif root.tag == "mujoco":
        _inline_includes(root, path, path.resolve().parent, depth=0)
    else:
        raise InputError(f"{path} is neither MJCF nor URDF: its root element is <{root.tag}>.")
    try:
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
        _drop_appearance(spec, path)
        spec.compiler.balanceinertia = True
        spec.compiler.fusestatic = False
        spec.compiler.boundmass, spec.compiler.boundinertia = 1e-9, 1e-12
        if root.tag == "robot":
            spec.compiler.inertiafromgeom = False  # in URDF, a link with no inertial has no mass
            if not any(link.get("name") == "world" for link in root.findall("link")):
                spec.worldbody.first_body().add_freejoint()
        return spec.compile()
    except ValueError as error:
        reason = " ".join(str(error).removeprefix("Error: ").split())
        raise InputError(f"MuJoCo cannot load {path}: {reason}") from None


def _parse(path: Path) -> ElementTree.Element:
    if not path.is_file():
        raise InputError(f"The robot model {path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    text = decode(path.read_bytes())
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which robot models may not use.")
    if "<xacro:" in re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL):
        raise InputError(f"{path} is a xacro template. Expand it first: xacro FILE > robot.urdf")
    # Editors re-encode a file without changing its declaration, and MuJoCo, unlike XML, allows
    # blank lines before it, "--" in comments, and prefixes such as gazebo's with no namespace.
    text = re.sub(r"<\?xml.*?\?>|<!--.*?-->", lambda m: "\n" * m[0].count("\n"), text, flags=re.S)
    text = re.sub(r"(</?\w+):(?=\w)", r"\1_", re.sub(r"\sxmlns=([\"']).*?\1", "", text))
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not well-formed XML: {error}.") from None


def _inline_includes(element: ElementTree.Element, path: Path, top: Path, depth: int) -> None:
    """MuJoCo looks for a file beside the main one, and then beside the one that names it."""
    if depth > MAX_INCLUDE_DEPTH:
        raise InputError(
            f"{path} is included over {MAX_INCLUDE_DEPTH} deep. Does it include itself?"
        )
    children: list[ElementTree.Element] = []
    for child in element:
        name = child.get("file", "")
        file = top / name if (top / name).is_file() else path.resolve().parent / name
        if child.tag == "include":
            included = _parse(file)
            _inline_includes(included, file, top, depth + 1)
            children += included
            continue
        if child.tag == "model":
            child.set("file", str(file))
        _inline_includes(child, path, top, depth)
        children.append(child)
    element[:] = children


def _prepare_urdf(root: ElementTree.Element, path: Path) -> None:
    for material in root.findall("material"):
        root.remove(material)
    for joint in root.findall("joint[@type='floating']"):  # with its parent, which is the world
        parent = joint.find("parent")
        links = [
            x
            for x in root.findall("link")
            if parent is not None and x.get("name") == parent.get("link")
        ]
        for element in (joint, *links):
            root.remove(element)
    missing = []
    for link in root.findall("link"):
        for part in link.findall("visual") + link.findall("collision"):
            mesh = part.find("geometry/mesh")
            name = "" if mesh is None else mesh.get("filename", "")
            found = _find_mesh(name, path) if name else None
            usable = not name or (found is not None and (part.tag == "visual" or _readable(found)))
            if not usable:
                missing.append(name)
            if part.tag == "visual" or not usable:
                link.remove(part)
            elif mesh is not None:
                mesh.set("filename", str(found))
    _warn_of(missing, path)


def _find_mesh(name: str, model: Path, folder: str = "") -> Path | None:
    """Looks beside the model, then for a ROS package's files in the folders above it."""
    parts = Path(re.sub(r"^(package|file)://", "", name).replace("\\", "/")).parts
    roots = [model.resolve().parent / folder, *model.resolve().parents[1:3]]
    candidates = (root.joinpath(*parts[skip:]) for root in roots for skip in (0, 1, -1))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _readable(mesh: Path) -> bool:
    """Not so for DAE, ASCII STL, or the pointer that Git LFS leaves in a file's place."""
    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", file=str(mesh), inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL)
    try:
        spec.compile()
    except ValueError:
        return False
    return True


def _drop_appearance(spec: mujoco.MjSpec, path: Path) -> None:
    """Also drops sensors and what else may refer to the dropped parts."""
    for mesh in spec.meshes:
        mesh.name = mesh.name or Path(mesh.file).stem
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    heavy = {geom.meshname for geom in spec.geoms if _gives_mass(geom)}
    solid = {g.meshname for g in spec.geoms if g.contype or g.conaffinity or g.name in paired}
    dropped, missing = {}, []
    for mesh in (mesh for mesh in spec.meshes if mesh.file):
        found = _find_mesh(mesh.file, path, spec.compiler.meshdir)
        needed = mesh.name in heavy | solid
        if found and needed and _readable(found):
            mesh.file = str(found)
            continue
        if mesh.name in heavy:
            raise InputError(
                f"{path} takes a body's mass from the mesh {mesh.file}, which is missing or "
                "unreadable. Supply it, or give the body an <inertial>."
            )
        dropped[mesh.name] = mesh
        missing += [mesh.file] if needed or not found else []
    for part in (*spec.geoms, *spec.sites, *spec.tendons):
        part.material = ""
    geoms = [g for g in spec.geoms if g.meshname in dropped or g.hfieldname]
    gone = {geom.name for geom in geoms}
    pairs = [pair for pair in spec.pairs if {pair.geomname1, pair.geomname2} & gone]
    assets = (*dropped.values(), *spec.hfields, *spec.skins, *spec.materials, *spec.textures)
    for part in (*spec.sensors, *pairs, *geoms, *assets):
        spec.delete(part)
    _warn_of(missing, path)


def _gives_mass(geom: mujoco.MjsGeom) -> bool:
    weighs = geom.density > 0 if math.isnan(geom.mass) else geom.mass > 0
    return bool(weighs and not geom.parent.explicitinertial and geom.parent.name != "world")


def _warn_of(missing: list[str], path: Path) -> None:
    if missing:
        _log.warning(
            "Warning: %d meshes of %s are missing or unreadable, and are left out (first: %s).",
            *(len(set(missing)), path.name, missing[0]),
        )
