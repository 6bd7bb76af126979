"""Opens an MJCF or URDF file with MuJoCo, by way of one document that needs no other file."""

import contextlib
import copy
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import defusedxml.ElementTree
import mujoco

from realward_hardware.errors import InputError
from realward_hardware.user_files import decode, require_file_size
from realward_sim.legged import meshes, urdf
from realward_sim.legged.couplings import Coupling, couplings

MAX_BYTES = 16 * 2**20
MAX_INCLUDE_DEPTH = 8
MAX_FILES = 256  # that one model includes


@dataclass(frozen=True)
class ModelFile:
    """A compiled robot file, with what was found or left out in reading it."""

    model: mujoco.MjModel
    couplings: list[Coupling]
    lost_meshes: dict[int, str]  # by body, a collision mesh that could not be read
    notes: list[str]


def packed(path: Path) -> bytes:
    """Return a model as one XML file, with its includes and meshes inlined."""
    content: bytes = ElementTree.tostring(Reader().document(path), encoding="utf-8")
    if len(content) > MAX_BYTES:
        raise InputError(
            f"With its includes and meshes, {path} is larger than the limit of {MAX_BYTES >> 20} "
            "MiB. Give each body an <inertial>, so that only the meshes' outlines are needed."
        )
    return content


def open_model(path: Path) -> ModelFile:
    """Compile an MJCF or URDF file without its appearance, and with a floating base."""
    root, notes = Reader().document(path), list[str]()
    is_urdf = root.tag == "robot"
    with _loading(path):
        spec = _urdf_spec(root) if is_urdf else mjcf_spec(root)
        lost = drop_appearance(spec)
        spec.compiler.balanceinertia = True
        spec.compiler.fusestatic = False
        spec.compiler.boundmass, spec.compiler.boundinertia = 1e-9, 1e-12
        hung = root.find("joint[@type='fixed']/parent[@link='world']") is not None
        if _set_free(spec) and (hung or not is_urdf):
            notes.append("The file fixes the base to the world. It is set free.")
        model = spec.compile()
        found = urdf.couplings(root, model) if is_urdf else list(couplings(model))
    return ModelFile(model, found, {body.id: file for body, file in lost}, notes)


@contextlib.contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValueError as error:
        reason = " ".join(str(error).removeprefix("Error: ").split())
        raise InputError(f"MuJoCo cannot load {path}: {reason}") from None


class Reader:
    """Reads a model and the files that it includes, as one document."""

    def __init__(self) -> None:
        self._files = 0
        self._folders: dict[Element, Path] = {}  # of the file in which each element was

    def document(self, path: Path, depth: int = 0) -> Element:
        """Return the model with its includes and meshes inlined."""
        root = self.parse(path, depth)
        if root.tag == "robot":
            urdf.embed_meshes(root, path.resolve().parent)
        elif root.tag == "mujoco":
            self._inline_includes(root, path, path.resolve().parent, depth)
            with _loading(path):
                self.embed_meshes(root, path.resolve().parent)
        else:
            raise InputError(f"{path} is neither MJCF nor URDF: its root element is <{root.tag}>.")
        return root

    def parse(self, path: Path, depth: int) -> Element:
        """Return one file's XML, as it is."""
        self._files += 1
        if depth > MAX_INCLUDE_DEPTH or self._files > MAX_FILES:
            raise InputError(
                f"{path} is included over {MAX_INCLUDE_DEPTH} deep, or among over {MAX_FILES} "
                "files. Does it include itself?"
            )
        if not path.is_file():
            raise InputError(f"The robot model {path} does not exist.")
        require_file_size(path, MAX_BYTES)
        # Makers' files are written for parsers that, unlike XML, allow blank lines before the
        # declaration, "--" in comments, and prefixes such as gazebo's with no namespace.
        text = decode(path.read_bytes())
        text = re.sub(
            r"<\?xml.*?\?>|<!--.*?-->", lambda m: "\n" * m[0].count("\n"), text, flags=re.S
        )
        if "<xacro:" in text:
            raise InputError(
                f"{path} is a xacro template. Expand it first: xacro FILE > robot.urdf"
            )
        text = re.sub(r"(</?\w+):(?=\w)", r"\1_", re.sub(r"\sxmlns=([\"']).*?\1", "", text))
        try:
            root: Element = defusedxml.ElementTree.fromstring(text)
        except defusedxml.DefusedXmlException:
            raise InputError(f"{path} declares XML entities, which models may not use.") from None
        except ElementTree.ParseError as error:
            raise InputError(f"{path} is not well-formed XML: {error}.") from None
        return root

    def _inline_includes(self, element: Element, path: Path, top: Path, depth: int) -> None:
        """MuJoCo looks for a file beside the main one, and then beside the one that names it."""
        children: list[Element] = []
        for child in element:
            self._folders[child] = folder = path.resolve().parent
            if child.tag not in ("include", "model") or len(child):
                self._inline_includes(child, path, top, depth)
                children.append(child)
                continue
            name = child.get("file", "").replace("\\", "/")
            file = top / name if (top / name).is_file() else folder / name
            if child.tag == "model":  # to be attached, so it stays a document of its own
                child.append(self.document(file, depth + 1))
                children.append(child)
            else:
                included = self.parse(file, depth + 1)
                self._inline_includes(included, file, top, depth + 1)
                children += included
        element[:] = children

    def embed_meshes(self, root: Element, top: Path) -> None:
        """Inline the meshes of an MJCF document that give a collision shape or a mass."""
        elements = root.findall("asset/mesh[@file]")
        for mesh in elements:
            mesh.set("name", mesh.get("name") or Path(meshes.file_name(mesh.attrib["file"])).stem)
        spec = mjcf_spec(root)
        heavy = {geom.meshname for geom in spec.geoms if _gives_mass(geom)}
        needed = heavy | {geom.meshname for geom in _colliding(spec)}
        for mesh in (mesh for mesh in elements if mesh.get("name") in needed):
            own, reference = self._folders[mesh], mesh.attrib["file"]
            folders = [top / spec.compiler.meshdir, own / spec.compiler.meshdir, own, top]
            whole = mesh.get("name") in heavy
            if meshes.embed(mesh, meshes.find_mesh(reference, folders), whole=whole):
                del mesh.attrib["file"]
                mesh.attrib.pop("content_type", None)
            elif whole:
                raise InputError(
                    f"it takes a body's mass from the mesh {reference}, which is missing or "
                    "unreadable. Supply it, or give the body an <inertial>."
                )
        for element in (*root.findall("asset/*"), *root.findall("deformable/*")):
            for key in [key for key in element.attrib if key.startswith("file")]:
                element.set(key, meshes.LOST + meshes.file_name(element.attrib[key]))
        for compiler in root.findall("compiler"):
            compiler.attrib = {k: v for k, v in compiler.items() if not k.endswith("dir")}


def mjcf_spec(root: Element) -> mujoco.MjSpec:
    """Return MuJoCo's reading of an MJCF document."""
    root, attached = copy.deepcopy(root), dict[str, bytes]()
    for number, model in reversed(list(enumerate(root.iter("model")))):  # the innermost first
        if len(model):
            model.set("file", f"model{number}.xml")
            attached[f"model{number}.xml"] = ElementTree.tostring(model[0])
            model[:] = []
    return mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"), attached)


def _urdf_spec(root: Element) -> mujoco.MjSpec:
    root = copy.deepcopy(root)
    urdf.remove_floating_joint(root)
    for joint in root.findall("joint"):
        joint[:] = [part for part in joint if part.tag != "mimic"]  # only newer MuJoCo reads it
    taken = urdf.take_meshes(root)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    urdf.give_meshes(spec, taken)
    spec.compiler.inertiafromgeom = False  # in URDF, a link with no inertial has no mass
    return spec


def _set_free(spec: mujoco.MjSpec) -> bool:
    """Give a jointless trunk a free joint, if it is the only tree with joints."""
    trunks = [
        body
        for body in spec.worldbody.bodies
        if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in body.find_all("joint"))
    ]
    if len(trunks) != 1 or trunks[0].joints:
        return False
    trunks[0].add_freejoint()
    for key in spec.keys:
        key.qpos = [0, 0, 0, 1, 0, 0, 0, *key.qpos] if len(key.qpos) else []
        key.qvel = []
    return True


def _colliding(spec: mujoco.MjSpec) -> list[mujoco.MjsGeom]:
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    solid = (geom for geom in spec.geoms if geom.contype or geom.conaffinity or geom.name in paired)
    return [geom for geom in solid if geom.parent.name != "world"]


def _gives_mass(geom: mujoco.MjsGeom) -> bool:
    weighs = geom.density > 0 if math.isnan(geom.mass) else geom.mass > 0
    return bool(weighs and not geom.parent.explicitinertial and geom.parent.name != "world")


def drop_appearance(spec: mujoco.MjSpec) -> list[tuple[mujoco.MjsBody, str]]:
    """Delete visuals, sensors and unread meshes; return the collision meshes that were lost."""
    dropped = {mesh.name: mesh for mesh in spec.meshes if mesh.file}
    for mesh in (mesh for mesh in spec.meshes if not (mesh.file or len(mesh.userface))):
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
    lost = [
        (geom.parent, meshes.file_name(dropped[geom.meshname].file))
        for geom in _colliding(spec)
        if geom.meshname in dropped
    ]
    for part in (*spec.geoms, *spec.sites, *spec.tendons):
        part.material = ""
    geoms = [g for g in spec.geoms if g.meshname in dropped or g.hfieldname]
    gone = {geom.name for geom in geoms}
    pairs = [pair for pair in spec.pairs if {pair.geomname1, pair.geomname2} & gone]
    assets = (*dropped.values(), *spec.hfields, *spec.skins, *spec.materials, *spec.textures)
    for part in (*spec.sensors, *pairs, *geoms, *assets):
        spec.delete(part)
    return lost
