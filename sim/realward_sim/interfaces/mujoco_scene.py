"""Derives a scene from a MuJoCo model. MuJoCo is imported on first use."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from realward_hardware.channels import Array, Values
from realward_sim.interfaces.scene import Camera, Floor, Frame, Scene, View
from realward_sim.interfaces.shapes import WORLD, Shape, Vector

if TYPE_CHECKING:
    import mujoco

_KINDS: dict[int, Any] = {2: "sphere", 3: "capsule", 4: "ellipsoid", 5: "cylinder", 6: "box"}
_PLANE, _MESH = 0, 7  # of mjtGeom
_TRAVELLING = (0, 2)  # of mjtJoint: free and slide
_SHOWN_GROUPS = 3  # MuJoCo's own viewer hides the groups from this one on
_UNSET = (0.5, 0.5, 0.5, 1.0)  # a geom of this colour takes its material's


def mujoco_scene(
    model: mujoco.MjModel | str,
    qpos: Callable[[Values], Vector] = lambda values: values["qpos"],
    view: View | None = None,
) -> Scene:
    """Return the scene of a MuJoCo model, or of MJCF or URDF text.

    `qpos` gives the joint positions from the values of one moment. Mocap bodies follow the values
    `mocap_pos` and `mocap_quat`, if there are any. A level plane becomes the floor.
    """
    import mujoco

    built = (
        mujoco.MjModel.from_xml_string(_with_visuals(model)) if isinstance(model, str) else model
    )
    names, data = body_names(built), mujoco.MjData(built)

    def pose(values: Values) -> Frame:
        data.qpos[:] = np.ravel(qpos(values))
        for name in values.keys() & {"mocap_pos", "mocap_quat"}:
            getattr(data, name)[:] = values[name]
        mujoco.mj_kinematics(built, data)
        return Frame(data.xpos[1:].copy(), data.xquat[1:].copy())

    planes = built.geom_pos[(built.geom_type == _PLANE) & (built.geom_bodyid == 0), 2]
    mujoco.mj_kinematics(built, data)
    view = view or _view_of(built, data, names, has_floor=len(planes) > 0)
    floor = (
        Floor(float(planes[0]), tile=2.0 ** round(np.log2(view.distance / 6)))
        if len(planes)
        else None
    )
    cameras = [
        Camera(camera.name, names[camera.bodyid[0]], camera.pos, camera.quat, camera.fovy[0])
        for camera in map(built.camera, range(built.ncam))
    ]
    shapes = list(shapes_of(built).values())
    return Scene(names[1:], shapes, pose, view, floor, cameras)


def _with_visuals(text: str) -> str:
    """MuJoCo drops a URDF's visuals, and refuses links without mass, unless it is told not to."""
    if "<mujoco" in text:
        return text
    options = 'discardvisual="false" fusestatic="false" boundmass="1e-6" boundinertia="1e-9"'
    return text.replace("</robot>", f"<mujoco><compiler {options}/></mujoco></robot>")


def _view_of(model: mujoco.MjModel, data: mujoco.MjData, names: list[str], has_floor: bool) -> View:
    """A view of all that moves. It follows a first body that can travel over the floor."""
    geoms = np.flatnonzero(model.geom_bodyid > 0)
    if not len(geoms):
        return View()
    places, radii = data.geom_xpos[geoms], model.geom_rbound[geoms, None]
    low, high = (places - radii).min(axis=0), (places + radii).max(axis=0)
    distance, centre = 2.4 * float((high - low).max()), (low + high) / 2
    if has_floor and np.isin(model.jnt_type[model.jnt_bodyid == 1], _TRAVELLING).any():
        return View(distance, centre - data.xpos[1], names[1], azimuth=105)
    return View(distance, centre, azimuth=105, elevation=40 if has_floor else 20)


def body_names(model: mujoco.MjModel) -> list[str]:
    """Return a name for each of a model's bodies, "world" first."""
    return [WORLD, *(model.body(i).name or f"body {i}" for i in range(1, model.nbody))]


def shapes_of(model: mujoco.MjModel, rgba: Array | None = None) -> dict[int, Shape]:
    """Return the solids that MuJoCo's viewer would show, by geom; `rgba` replaces their colours."""
    names, shapes = body_names(model), {}
    for index, colour in enumerate(model.geom_rgba if rgba is None else rgba):
        geom, kind = model.geom(index), int(model.geom_type[index])
        if geom.matid[0] >= 0 and tuple(colour) == _UNSET:
            colour = model.mat_rgba[geom.matid[0]]
        if geom.group[0] >= _SHOWN_GROUPS or not colour[3]:
            continue
        placed = geom.pos.copy(), geom.quat.copy(), tuple(colour[:3].tolist())
        body = names[geom.bodyid[0]]
        if kind in _KINDS:
            shapes[index] = Shape(body, _KINDS[kind], geom.size.copy(), *placed)
        elif kind == _MESH:
            mesh = model.mesh(geom.dataid[0])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].copy()
            faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].copy()
            shapes[index] = Shape(body, "mesh", (1, 1, 1), *placed, vertices, faces)
    return shapes
