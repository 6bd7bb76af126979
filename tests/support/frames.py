"""Independent readers of transforms and URDFs: SciPy, PyBullet and the twins' MuJoCo models."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import ROOT, pretrained
from realward_hardware.descriptions import find_description
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters

FEET = ("FR_foot", "FL_foot", "RR_foot", "RL_foot")
MODELS = {"go2": "legged/models/go2.xml", "so101": "arm/so101.xml"}


def described(policy, **parameters):
    return find_description(Manifest.read(pretrained(policy)), Parameters(**parameters))


def numbers(part, axes="xyz"):
    return np.array([getattr(part, axis) for axis in axes])


def place(frame, transforms, root):
    """Where a frame's origin is in `root`, by TransformStamped messages."""
    above, point = {each.child_frame_id: each for each in transforms}, np.zeros(3)
    while frame != root:
        step, frame = above[frame].transform, above[frame].header.frame_id
        point = Rotation.from_quat(numbers(step.rotation, "xyzw")).apply(point)
        point += numbers(step.translation)
    return point


def bullet_places(urdf, angles):
    """Each link's origin in the root's frame."""
    pybullet = pytest.importorskip("pybullet")
    Path("robot.urdf").write_text(urdf)
    client = pybullet.connect(pybullet.DIRECT)
    try:
        body = pybullet.loadURDF(str(Path("robot.urdf").absolute()), useFixedBase=True)
        joints = [pybullet.getJointInfo(body, i) for i in range(pybullet.getNumJoints(body))]
        for index, name, *_ in joints:
            if name.decode() in angles:
                pybullet.resetJointState(body, index, angles[name.decode()])
        return {
            joint[12].decode(): np.array(pybullet.getLinkState(body, joint[0], 0, 1)[4])
            for joint in joints
        }
    finally:
        pybullet.disconnect(client)


def posed(robot, angles):
    """The twin's model with these angles, and its base at the origin."""
    model = mujoco.MjModel.from_xml_path(str(ROOT / "sim/realward_sim" / MODELS[robot]))
    data = mujoco.MjData(model)
    data.qpos[:3] = 0
    for name, angle in angles.items():
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return model, data
