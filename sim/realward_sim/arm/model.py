"""The scene as MuJoCo compiles it."""

import math
from collections.abc import Mapping
from importlib import resources

import mujoco
import numpy as np

from realward_hardware.channels import Array
from realward_sim.arm.settings import Camera

SHAPES = ("cube", "ball", "cylinder")
"""The objects, in the order of their free joints, which follow the arm's six in `qpos`."""
BOWL, ZONE = 0, 1  # in mocap_pos
RESTING_HEIGHT = (0.0125, 0.0135, 0.012)  # m, of each object's centre
BOWL_RADIUS, BOWL_HEIGHT = 0.05, 0.029
ZONE_HALF_SIZE = (0.085, 0.035)
LONGEST_STEP = 1 / 150  # s; the contacts' time constant is two of these


def scene_spec(cameras: Mapping[str, Camera]) -> mujoco.MjSpec:
    """Return the arm and its table, with these cameras, for MuJoCo to compile."""
    text = (resources.files(__package__) / "so101.xml").read_text("utf-8")
    spec = mujoco.MjSpec.from_string(text)
    for name, camera in cameras.items():
        spec.body(camera.mount).add_camera(
            name=name,
            pos=camera.position,
            quat=aim(camera),
            fovy=camera.field_of_view,
            resolution=(camera.pixels, camera.pixels),
        )
    return spec


def aim(camera: Camera) -> Array:
    """Return a camera's quaternion. A MuJoCo camera looks along its -z, with y up."""
    back = np.subtract(camera.position, camera.look_at)
    right = np.cross(camera.up, back)
    axes = np.stack([right, np.cross(back, right), back], axis=1)
    quaternion = np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, (axes / np.linalg.norm(axes, axis=0)).ravel())
    return quaternion


def physics_steps(rate_hz: float) -> int:
    """Return the number of physics steps in one control period."""
    return math.ceil(1 / rate_hz / LONGEST_STEP - 1e-9)


def geoms_of(model: mujoco.MjModel, *bodies: str) -> Array:
    """Return the indices of the geoms of the bodies with these names."""
    return np.flatnonzero(np.isin(model.geom_bodyid, [model.body(name).id for name in bodies]))
