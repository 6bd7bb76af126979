"""Opens an MJCF or URDF file with MuJoCo, without needing its meshes or textures."""

import codecs
import logging
import re
from pathlib import Path
from xml.etree import ElementTree

import mujoco

from realward_hardware.errors import InputError

MAX_BYTES = 16 * 2**20
MESH_TYPES = (".obj", ".stl", ".msh")
_log = logging.getLogger(__name__)


def compile_model(path: Path) -> mujoco.MjModel:
    """A URDF's root link is set free, since URDF has no way to say that it floats."""
    root = _parse(path)
    folder = path.resolve().parent
    if root.tag == "robot":
        _prepare_urdf(root, path)
    elif root.tag == "mujoco":
        for include in root.iter("include"):
            include.set("file", str(folder / include.get("file", "")))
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
            fixed = any(link.get("name") == "world" for link in root.findall("link"))
            floats = any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints)
            if not fixed and not floats:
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
    text = _decode(path.read_bytes())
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


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")


def _prepare_urdf(root: ElementTree.Element, path: Path) -> None:
    for material in root.findall("material"):
        root.remove(material)
    missing = []
    for link in root.findall("link"):
        for part in link.findall("visual") + link.findall("collision"):
            mesh = part.find("geometry/mesh")
            name = "" if mesh is None else mesh.get("filename", "")
            found = _find_mesh(name, path) if name else None
            if name and not found:
                missing.append(name)
            if part.tag == "visual" or (
                name and not (found and found.suffix.lower() in MESH_TYPES)
            ):
                link.remove(part)
                if found and part.tag == "collision":
                    missing.append(name)
            elif mesh is not None:
                mesh.set("filename", str(found))
    _warn_of(missing, path)


def _find_mesh(name: str, model: Path, folder: str = "") -> Path | None:
    """Looks beside the model, then for a ROS package's files in the folders above it."""
    parts = Path(re.sub(r"^(package|file)://", "", name).replace("\\", "/")).parts
    roots = [model.resolve().parent / folder, *model.resolve().parents[1:3]]
    candidates = (
        root.joinpath(*parts[skip:]) for root in roots for skip in range(min(2, len(parts)))
    )
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _drop_appearance(spec: mujoco.MjSpec, path: Path) -> None:
    missing = {}
    for mesh in spec.meshes:
        mesh.name = mesh.name or Path(mesh.file).stem
        if not mesh.file:
            continue
        if found := _find_mesh(mesh.file, path, spec.compiler.meshdir):
            mesh.file = str(found)
        else:
            missing[mesh.name] = mesh.file
    for geom in list(spec.geoms):
        geom.material = ""
        if geom.meshname in missing or geom.type == mujoco.mjtGeom.mjGEOM_HFIELD:
            spec.delete(geom)
    for site in spec.sites:
        site.material = ""
    unused = [mesh for mesh in spec.meshes if mesh.name in missing]
    for asset in (*unused, *spec.hfields, *spec.skins, *spec.materials, *spec.textures):
        spec.delete(asset)
    _warn_of(list(missing.values()), path)


def _warn_of(missing: list[str], path: Path) -> None:
    if missing:
        _log.warning(
            "Warning: %d meshes of %s are missing or unreadable, and are left out (first: %s).",
            *(len(set(missing)), path.name, missing[0]),
        )
