"""A policy that also drives a waist and arms, on a model that has them."""

from importlib import resources
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import torch

import foreign_policies as foreign
from helpers import experiment, realward, result_of
from realward.experiment.keys import Keys
from realward.importing import placement
from realward.importing.formats import ConfigReader, Hints
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_policies.export import check
from realward_sim.legged.mjcf import twin_model

pytestmark = pytest.mark.filterwarnings("ignore")  # torch has deprecated its tracing exporter
LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
LEGS = [f"{side}_{part}_joint" for side in ("left", "right") for part in LEG]
# By their numbers in Unitree's SDK.
MOTORS = dict(enumerate(LEGS)) | {12: "waist_yaw_joint"}
MOTORS |= {15: "left_shoulder_pitch_joint", 16: "left_shoulder_roll_joint"}
MOTORS |= {22: "right_shoulder_pitch_joint", 23: "right_shoulder_roll_joint"}
ORDER = sorted(MOTORS, reverse=True)  # the policy's
ROBOT = ["robot=g1", "robot.model=humanoid.xml"]


def limb(name, place, axis, inner=""):
    return (
        f'<body name="{name}" pos="{place}"><joint name="{name}_joint" axis="{axis}" range="-90 90"'
        ' actuatorfrcrange="-20 20"/><geom type="sphere" size=".02" pos=".03 0 0" mass=".5"/>'
        f"{inner}</body>"
    )


@pytest.fixture(autouse=True)
def _humanoid():
    """The built-in legs under a torso, with the right arm first in the file, and a head."""
    root = ElementTree.parse(resources.files("realward_sim.legged") / "models/g1.xml").getroot()
    arms = ""
    for side, y in (("right", -0.1), ("left", 0.1)):
        lower = limb(f"{side}_shoulder_roll", f"0 {y} 0", "1 0 0")
        arms += limb(f"{side}_shoulder_pitch", f"0 {y} .2", "0 1 0", lower)
    torso = limb("waist_yaw", "0 0 .1", "0 0 1", arms + limb("head", "0 0 .4", "0 0 1"))
    root.find("worldbody/body").insert(0, ElementTree.fromstring(torso))
    for keys in root.findall("keyframe"):
        root.remove(keys)
    Path("humanoid.xml").write_bytes(ElementTree.tostring(root))


def deploy(gains_of=MOTORS):
    pose = [number / 200 for number in ORDER]
    config = foreign.deploy({}) | {"joint_ids_map": ORDER, "default_joint_pos": pose}
    config |= {"stiffness": [50.0 + n for n in gains_of], "damping": [2.0 for _ in gains_of]}
    config["actions"]["JointPositionAction"] |= {"scale": [0.25] * len(ORDER), "offset": pose}
    config["observations"] = {"joint_pos_rel": {"scale": [1.0] * len(ORDER), "history_length": 1}}
    return foreign.save(Path("deploy.yaml"), config)


def files():
    size = len(ORDER)
    torch.onnx.export(
        foreign.perceptron(size, size), (torch.zeros(1, size),), "p.onnx", dynamo=False
    )
    return "network=p.onnx", f"config={deploy()}"


def test_listed_joints_outside_the_legs_move_as_in_the_file():
    listed = f"robot.joints=[{','.join(MOTORS.values())}]"
    robot = experiment("experiment=g1", ROBOT[1], listed).robot.load()
    names = [joint.name for joint in robot.skeleton.joints]
    assert names[:12] == LEGS
    assert robot.skeleton.locked == ["head_joint"]
    assert robot.stiffness[12:] == pytest.approx(20 * 0.65 / 0.7, abs=0.01)
    angles = np.random.default_rng(0).uniform(-0.2, 0.2, len(names))

    def centre_of_mass(model, angles):
        data = mujoco.MjData(model)
        for name, angle in zip(names, angles, strict=True):
            data.joint(name).qpos = angle
        mujoco.mj_forward(model, data)
        return data.subtree_com[1] - data.xpos[1]

    ours, theirs = twin_model(robot, [], 0.002), mujoco.MjModel.from_xml_path("humanoid.xml")
    assert [ours.joint(number).name for number in range(1, ours.njnt)] == names
    centre = centre_of_mass(theirs, angles)
    np.testing.assert_allclose(centre_of_mass(ours, angles), centre, atol=1e-6)
    mirrored = dict(zip(names, angles[list(robot.mirror.index)] * robot.mirror.sign, strict=True))
    given = dict(zip(names, angles, strict=True))
    assert mirrored["waist_yaw_joint"] == -given["waist_yaw_joint"]
    assert mirrored["left_shoulder_pitch_joint"] == given["right_shoulder_pitch_joint"]
    assert mirrored["left_shoulder_roll_joint"] == -given["right_shoulder_roll_joint"]


def test_the_bundle_drives_each_motor_that_the_policy_does(monkeypatch):
    monkeypatch.setattr(check, "STEPS", 10)
    brief = "episodes=1", "task.episode_seconds=0.2", "c=false"
    for_legs = "robot.damping=[3,3,3,3,3,3]"
    assert realward("import", *files(), *ROBOT, *brief, for_legs, "out=b") == 0
    (target,) = Bundle.load("b").manifest.outputs
    drives = zip(target.default, target.stiffness, target.damping, strict=True)
    assert dict(zip(target.labels, drives, strict=True)) == {
        name: (number / 200, 50 + number, 3 if number < 12 else 2)
        for number, name in MOTORS.items()
    }
    Path("humanoid.xml").unlink()
    assert realward("rehearse", "policy=b", "mission.episodes=1", "out=r") == 1
    assert result_of("r")["metrics"]["falls"] == 1  # its weights are random


def test_gains_may_be_listed_for_absent_motors_too():
    reader = ConfigReader(
        deploy(range(29)), placement.chosen_robot(Keys.parse(ROBOT)), Hints(), {}, "g1"
    )
    gains = {joint.name: joint.stiffness for joint in reader.describe().joints}
    assert gains == {name: 50 + number for number, name in MOTORS.items()}


def test_without_such_a_model_the_refusal_says_what_to_pass(capsys):
    assert realward("import", *files(), "robot=g1") == 2
    assert "robot=g1 robot.model=g1_29dof.urdf" in capsys.readouterr().err
    named = ConfigReader(
        deploy(), placement.chosen_robot(Keys.parse(ROBOT)), Hints(), {}, "g1"
    ).describe()
    with pytest.raises(InputError, match=r"drives 17 joints, .* add robot\.model=FILE"):
        placement.place(named, Keys.parse(["robot=g1"]))
