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
_SHOWN_GROUPS = 3  # MuJoCo's own viewer hides the groups from this one on
_UNSET = (0.5, 0.5, 0.5, 1.0)  # a geom of this colour takes its material's


def mujoco_scene(
    model: mujoco.MjModel | str,
    qpos: Callable[[Values], Vector] = lambda values: values["qpos"],
    view: View | None = None,
) -> Scene:
    """Return the scene of a MuJoCo model, or of MJCF text, as MuJoCo's viewer would show it.

    `qpos` gives the joint positions from the values of one moment. Mocap bodies follow the values
    `mocap_pos` and `mocap_quat`, if there are any. A level plane becomes the floor.
    """
    import mujoco

    built = mujoco.MjModel.from_xml_string(model) if isinstance(model, str) else model
    names, data = body_names(built), mujoco.MjData(built)

    def pose(values: Values) -> Frame:
        data.qpos[:] = np.ravel(qpos(values))
        for name in values.keys() & {"mocap_pos", "mocap_quat"}:
            getattr(data, name)[:] = values[name]
        mujoco.mj_kinematics(built, data)
        return Frame(data.xpos[1:].copy(), data.xquat[1:].copy())

    planes = built.geom_pos[(built.geom_type == _PLANE) & (built.geom_bodyid == 0), 2]
    extent = float(built.stat.extent)
    floor = Floor(float(planes[0]), tile=2.0 ** round(np.log2(extent / 4))) if len(planes) else None
    cameras = [
        Camera(camera.name, names[camera.bodyid[0]], camera.pos, camera.quat, camera.fovy[0])
        for camera in map(built.camera, range(built.ncam))
    ]
    view = view or View(1.6 * extent, built.stat.center.copy())
    return Scene(names[1:], shapes_of(built), pose, view, floor, cameras)


def body_names(model: mujoco.MjModel) -> list[str]:
    """Return a name for each of a model's bodies, "world" first."""
    return [WORLD, *(model.body(i).name or f"body {i}" for i in range(1, model.nbody))]


def shapes_of(model: mujoco.MjModel, rgba: Array | None = None) -> list[Shape]:
    """Return the solids that MuJoCo's viewer would show, in any other (geoms, 4) colours given."""
    names, shapes = body_names(model), []
    for index, colour in enumerate(model.geom_rgba if rgba is None else rgba):
        geom, kind = model.geom(index), int(model.geom_type[index])
        if geom.matid[0] >= 0 and tuple(colour) == _UNSET:
            colour = model.mat_rgba[geom.matid[0]]
        if geom.group[0] >= _SHOWN_GROUPS or not colour[3]:
            continue
        placed = geom.pos.copy(), geom.quat.copy(), tuple(colour[:3].tolist())
        body = names[geom.bodyid[0]]
        if kind in _KINDS:
            shapes.append(Shape(body, _KINDS[kind], geom.size.copy(), *placed))
        elif kind == _MESH:
            mesh = model.mesh(geom.dataid[0])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]].copy()
            faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]].copy()
            shapes.append(Shape(body, "mesh", (1, 1, 1), *placed, vertices, faces))
    return shapes
