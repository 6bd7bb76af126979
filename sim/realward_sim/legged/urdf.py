"""Reduces a URDF to what MuJoCo should read, and finds the couplings that MuJoCo would skip."""

from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from realward_hardware.errors import InputError
from realward_sim.legged import meshes
from realward_sim.legged.couplings import Coupling, between_bodies

_READ = ("link", "joint", "transmission", "gazebo", "loop_joint", "constraint")


def embed_meshes(root: Element, folder: Path) -> None:
    """Inline collision meshes, and remove appearance and plugins, which may hold local paths."""
    compilers = root.findall("mujoco/compiler")
    folders = [*(folder / c.get("meshdir", "") for c in compilers), folder]
    root[:] = [child for child in root if child.tag in _READ]
    for gazebo in root.findall("gazebo"):
        gazebo[:] = [child for child in gazebo if child.tag in ("joint", "springStiffness")]
    for link in root.findall("link"):
        link[:] = [part for part in link if part.tag in ("inertial", "collision")]
    for mesh in root.findall("link/collision/geometry/mesh"):
        reference = mesh.get("filename", "")
        if "vertex" not in mesh.attrib:
            meshes.embed(mesh, meshes.find_mesh(reference, folders), whole=False)
        mesh.set("filename", meshes.LOST + meshes.file_name(reference))


def take_meshes(root: Element) -> dict[str, tuple[str, str]]:
    """Replace each mesh by a numbered name, and return its file name and vertices by that name.

    URDF cannot hold vertices, so `give_meshes` adds them after MuJoCo has parsed it.
    """
    taken = {}
    for number, mesh in enumerate(root.findall("link/collision/geometry/mesh")):
        taken[f"mesh{number}"] = mesh.get("filename", ""), mesh.attrib.pop("vertex", "")
        mesh.set("filename", f"mesh{number}.stl")
    return taken


def give_meshes(spec: mujoco.MjSpec, taken: dict[str, tuple[str, str]]) -> None:
    """Put what `take_meshes` returned into MuJoCo's reading of the URDF."""
    for mesh in spec.meshes:
        file, vertices = taken[Path(mesh.file).stem]
        mesh.file = "" if vertices else file
        mesh.uservert = np.array(vertices.split(), float).tolist()


def remove_floating_joint(root: Element) -> None:
    """Remove a floating root joint and its parent, which stands for the world."""
    for joint in root.findall("joint[@type='floating']"):
        parent = _link(joint, "parent")
        others = [other for other in root.findall("joint") if other is not joint]
        if any(_link(other, "child") == parent for other in others):
            raise InputError(f"the floating joint {joint.get('name')} is not at its root.")
        root.remove(joint)
        root[:] = [x for x in root if not (x.tag == "link" and x.get("name") == parent)]


def couplings(root: Element, model: mujoco.MjModel) -> list[Coupling]:
    """Return the mimic joints, transmissions, springs and closed chains that MuJoCo skips."""
    joints = {model.joint(number).name: number for number in range(model.njnt)}
    bodies = {model.body(number).name: number for number in range(model.nbody)}

    def of_joints(what: str, *names: str | None) -> Coupling:
        return Coupling(what, {joints[name] for name in names if name in joints})

    found = [
        of_joints(f"the mimic joint {joint.get('name')}", joint.get("name"), mimic.get("joint"))
        for joint in root.findall("joint")
        for mimic in joint.findall("mimic")
        if joint.get("type") != "fixed"
    ]
    for drive in root.findall("transmission"):
        if len(names := [joint.get("name") for joint in drive.findall("joint")]) > 1:
            found.append(of_joints(f"the transmission {drive.get('name')}", *names))
    for gazebo in root.findall("gazebo[springStiffness]"):
        if float(gazebo.findtext("springStiffness") or 0):
            joint = gazebo.get("reference")
            found.append(of_joints(f"Gazebo's spring on {joint}", joint))
    for loop in (
        x for path in ("gazebo/joint", "loop_joint", "constraint") for x in root.findall(path)
    ):
        ends = [_link(loop, end) for end in ("parent", "child", "link1", "link2")]
        if len(linked := [bodies[end] for end in ends if end in bodies]) > 1:
            found.append(
                Coupling(f"the closed chain {loop.get('name')}", between_bodies(model, linked))
            )
    return found


def _link(joint: Element, end: str) -> str | None:
    element = joint.find(end)
    return None if element is None else element.get("link", (element.text or "").strip())
