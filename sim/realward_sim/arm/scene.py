"""An arm's scene: the table in its episode's colours, the named object and the instruction."""

import dataclasses
import functools

import mujoco
import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.robots import arm
from realward_sim.arm.layouts import Layout
from realward_sim.arm.model import SHAPES, scene_spec
from realward_sim.interfaces import Floor, Frame, Marker, Scene, View, mujoco_scene
from realward_sim.interfaces.mujoco_scene import shapes_of

POSED = ("qpos", "mocap_pos", "mocap_quat", "named", arm.INSTRUCTION_TEXT.name)
VIEW = View(0.62, (0.15, 0.0, 0.085), azimuth=140, elevation=26)
POINTER = (0.98, 0.66, 0.15)
_ABOVE = np.array([[0, 0, 0.06], [0, 0, 0.022]])  # the arrow's ends, from the named object


def attempt_scores(success: Array, steps: Array) -> Array:
    """Return scores that rank attempts: the quicker the better, with any that failed below all."""
    return np.asarray(np.where(success, 1 / (1 + steps), -1.0))


def table_scene(model: mujoco.MjModel, rgba: Array) -> Scene:
    """Return the scene of a table in these colours. Without `qpos`, only the arm is drawn."""
    return _coloured(model, np.asarray(rgba, np.float32).tobytes())


def layout_scene(layout: Layout, model: mujoco.MjModel | None = None) -> Scene:
    """Return the scene of one layout, whose `pose` needs only `qpos`."""
    scene = table_scene(model or _without_cameras(), layout.looks["geom_rgba"])
    fixed = {"mocap_pos": layout.mocap_pos, "mocap_quat": layout.mocap_quat}
    fixed |= {"named": np.array(layout.named)}
    fixed |= {arm.INSTRUCTION_TEXT.name: arm.text_as_channel(layout.instruction)}
    return dataclasses.replace(
        scene, pose=lambda values: scene.pose({**fixed, **values} if "qpos" in values else values)
    )


@functools.cache
def _without_cameras() -> mujoco.MjModel:
    return scene_spec({}).compile()


@functools.lru_cache(16)
def _coloured(model: mujoco.MjModel, colours: bytes) -> Scene:
    rgba = np.frombuffer(colours, np.float32).reshape(-1, 4)
    plain = mujoco_scene(model, view=VIEW)
    first_object = plain.bodies.index(SHAPES[0])

    def pose(values: Values) -> Frame:
        markers = []
        if "qpos" in values:
            frame = plain.pose(values)
            named = frame.positions[first_object + int(values["named"])]
            markers.append(Marker("named object", "arrows", named + _ABOVE, POINTER, 0.002))
        else:
            frame = plain.pose({"qpos": np.r_[values[arm.JOINT_POSITION.name], model.qpos0[6:]]})
            frame.positions[first_object:] = np.nan
        text = values.get(arm.INSTRUCTION_TEXT.name)
        caption = "" if text is None else arm.text_of(text)
        return dataclasses.replace(frame, markers=markers, caption=caption)

    floor = Floor(colour=tuple(rgba[model.geom("table").id, :3].tolist()), tile=0)
    shapes = list(shapes_of(model, rgba).values())
    return dataclasses.replace(plain, shapes=shapes, pose=pose, floor=floor)
