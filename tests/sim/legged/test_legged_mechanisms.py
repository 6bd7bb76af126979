"""What a model holds beyond hinges and spheres is kept, or refused by name."""

import functools
import re
import shutil
from importlib import resources
from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh

from helpers import experiment, shared
from realward_hardware.errors import InputError
from realward_sim.legged.account import account_of
from realward_sim.legged.mjcf import held_model
from realward_sim.legged.model_file import packed

GO2 = Path(str(resources.files("realward_sim.legged") / "models/go2.xml")).read_text()
LEGS = ("FL", "FR", "RL", "RR")
JOINTS = [f"{leg}_{part}_joint" for leg in LEGS for part in ("hip", "thigh", "calf")]
BALL = '<sphere radius="0.03"/>'
STANDING = 0.72 * 0.4  # m, from the hips to the ends of the shins of `urdf`


@functools.cache
def settings():
    return experiment("experiment=quadruped", "robot.model=go2").robot


def load(text, name="robot.xml", **changes):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return settings().model_copy(update={"model": name, **changes}).load()


def urdf(foot=BALL, ankle="fixed", knee="", extra=""):
    """Thighs and shins are 0.2 m long, and each foot is a link of its own at the shin's end."""
    mass = '<inertial><mass value="1"/><inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/></inertial>'  # noqa: E501
    parts = [f'<link name="base">{mass}</link>']
    for leg, hip in zip(LEGS, (".2 .1 0", ".2 -.1 0", "-.2 .1 0", "-.2 -.1 0"), strict=True):
        above = "base"
        for part, place, axis, kind, low, high in (
            ("hip", hip, "1 0 0", "revolute", -1, 1),
            ("thigh", "0 0 0", "0 1 0", "revolute", -1, 2),
            ("calf", "0 0 -.2", "0 1 0", "revolute", -2.7, -0.5),
            ("foot", "0 0 -.2", "0 1 0", ankle, -0.05, 0.05),
        ):
            shape = (
                f'<collision><origin rpy="1.5707963 0 0"/><geometry>{foot}</geometry></collision>'
            )
            limit = f'<limit lower="{low}" upper="{high}" effort="20" velocity="20"/>'
            parts += [
                f'<link name="{leg}_{part}">{mass}{shape if part == "foot" else ""}</link>',
                f'<joint name="{leg}_{part}_joint" type="{kind}"><origin xyz="{place}"/>',
                f'<parent link="{above}"/><child link="{leg}_{part}"/><axis xyz="{axis}"/>',
                "" if kind == "continuous" else limit,
                knee if (leg, part) == ("FL", "calf") else "",
                "</joint>",
            ]
            above = f"{leg}_{part}"
    return f'<robot name="mine">{"".join(parts)}{extra}</robot>'


def go2_with(section):
    return GO2.replace("</mujoco>", f"{section}</mujoco>")


WHEEL = '<cylinder radius="0.08" length="0.04"/>'
MOTORS = "".join(f'<motor joint="{name}"/>' for name in JOINTS)
ANKLE = r'<body><joint name="\1_ankle" stiffness="9" range="-1 1"/>\g<0></body>'
TENDON = '<tendon><fixed name="cable" {}><joint joint="FL_calf_joint" coef="1"/></fixed></tendon>'
IN_LEGS = {
    "wheel FL_foot_joint": urdf(WHEEL, "continuous"),
    "prismatic joint FL_foot_joint": urdf(ankle="prismatic"),
    "without a motor FL_ankle": re.sub(
        r'<geom name="(\w+)_foot"[^>]*>', ANKLE, go2_with(f"<actuator>{MOTORS}</actuator>")
    ),
}
TIED = {
    "wheel FL_foot_joint": urdf('<mesh filename="absent.stl"/>', "continuous"),
    "mimic joint FL_calf_joint": urdf(knee='<mimic joint="FL_thigh_joint"/>'),
    "closed chain rod": urdf(
        extra='<gazebo><joint name="rod"><parent>base</parent><child>FL_calf</child>'
        "</joint></gazebo>"
    ),
    "transmission belt": urdf(
        extra='<transmission name="belt"><joint name="FL_hip_joint"/>'
        '<joint name="FL_thigh_joint"/></transmission>'
    ),
    "joint equality gear": go2_with(
        '<equality><joint name="gear" joint1="FL_calf_joint" joint2="FL_thigh_joint"/></equality>'
    ),
    "closed chain of FL_calf and base .equality rod": go2_with(
        '<equality><connect name="rod" body1="FL_calf" body2="base" anchor="0 0 0"/></equality>'
    ),
    "equality stand": go2_with('<equality><weld name="stand" body1="base"/></equality>'),
    "tendon cable": go2_with(TENDON.format('stiffness="5"')),
    "the tendon cable": go2_with(
        TENDON.format("") + '<actuator><motor tendon="cable"/></actuator>'
    ),
    "gravity compensation of base": GO2.replace('name="base"', 'name="base" gravcomp="1"', 1),
    "mesh absent.stl": urdf('<mesh filename="package://mine/absent.stl"/>'),
}


@pytest.mark.parametrize("cause", TIED)
def test_what_a_chain_of_hinges_cannot_hold_is_refused_by_name(cause):
    with pytest.raises(InputError, match=cause):
        load(TIED[cause])


@pytest.mark.parametrize("cause", IN_LEGS)
def test_other_joints_in_the_legs_are_locked_only_when_asked(cause):
    with pytest.raises(InputError, match=cause) as refusal:
        load(IN_LEGS[cause])
    advised = re.search(r"robot.joints=\[(.*)\]", str(refusal.value))[1].split(",")
    assert advised == JOINTS
    assert re.search(
        f"Locked in the legs: .*{cause}", account_of(load(IN_LEGS[cause], joints=advised))
    )


def test_a_locked_wheel_touches_the_ground_at_its_rim():
    robot = load(urdf(WHEEL, "continuous"), joints=JOINTS)
    assert robot.height == pytest.approx(STANDING + 0.08, abs=1e-3)
    assert robot.mirror is not None


def test_what_does_not_act_is_no_obstacle():
    idle = '<equality><weld body1="base" active="false"/></equality>' + TENDON.format("")
    assert load(go2_with(idle)).describe() == load(GO2).describe()


@pytest.mark.parametrize("form", ["stl", "stl_ascii", "obj", "dae"])
def test_a_mesh_foot_becomes_its_ball_and_travels_in_the_packed_file(form):
    name = f"ball.{form[:3]}"
    Path("renamed/meshes").mkdir(parents=True)
    trimesh.creation.icosphere(3, 30.0).export(f"renamed/meshes/{name}", form)
    mesh = f'<mesh filename="package://all/robots/mine/meshes/{name}" scale=".001 .001 .001"/>'
    robot = load(urdf(mesh), "renamed/urdf/mine.urdf")
    assert robot.skeleton.sole(robot.skeleton.legs[0])[1] == pytest.approx(0.03, abs=1e-3)
    assert robot.height == pytest.approx(STANDING + 0.03, abs=1e-3)
    content = packed(Path("renamed/urdf/mine.urdf")).decode()
    shutil.rmtree("renamed")
    assert "robots/mine" not in content
    assert account_of(load(content, "mine.urdf")) == account_of(robot)
    assert packed(Path("mine.urdf")).decode() == content


def test_a_mesh_that_gives_a_mass_keeps_it_when_packed():
    Path("assets").mkdir()
    trimesh.creation.box([0.1, 0.2, 0.05]).export("assets/pack.stl")
    text = go2_with('<compiler meshdir="assets"/><asset><mesh file="pack.stl"/></asset>').replace(
        "<freejoint/>", '<freejoint/><body><geom type="mesh" mesh="pack" density="2000"/></body>'
    )
    assert load(text).skeleton.mass == pytest.approx(15.206 + 2, abs=1e-3)
    content = packed(Path("robot.xml")).decode()
    shutil.rmtree("assets")
    assert load(content).skeleton.mass == pytest.approx(15.206 + 2, abs=1e-3)


def test_a_bare_shin_is_no_longer_than_in_the_file():
    robot = load(urdf('<box size="0.02 0.1 0.02"/>'))
    centre, radius = robot.skeleton.sole(robot.skeleton.legs[0])
    assert radius - centre[2] == pytest.approx(0.4 + 0.05, abs=3e-3)


def test_a_shins_mesh_does_not_displace_the_files_own_foot():
    """By its bounding box, the ellipsoid would reach further than the sphere."""
    shin = '<geom type="ellipsoid" size="0.02 0.02 0.115" pos="0 0 -0.115"/>'
    text = re.sub(r'<geom name="\w+_foot"[^>]*>', rf"\g<0>{shin}", GO2)
    assert load(text).height == load(GO2).height


def test_gears_and_springs_are_kept():
    motors = MOTORS.replace("/>", ' gear="-6" ctrlrange="-2 3"/>')
    spring = 'name="FL_calf_joint" stiffness="4" springref="-1"'
    text = go2_with(f"<actuator>{motors}</actuator>").replace('name="FL_calf_joint"', spring)
    robot = load(text)
    assert set(robot.torque_limit) == {12}
    model = held_model(robot)
    data = mujoco.MjData(model)
    data.qpos[2] = -1.5
    mujoco.mj_forward(model, data)
    np.testing.assert_allclose(data.qfrc_spring, np.eye(12)[2] * 4 * 0.5)


def test_a_humanoid_stands_on_level_soles_with_its_arms_carried():
    text = shared("legged/unitree_g1/g1.xml").read_text()
    with pytest.raises(InputError, match="should have 4 legs"):
        load(text)
    robot = load(text, legs=2)
    rotations = robot.skeleton.posed(robot.pose)[1]
    np.testing.assert_allclose(rotations[[6, 12], 2, 2], 1, atol=1e-4)
    assert robot.pose[3] > 0.3
    assert "left_elbow_joint at 0" in account_of(robot)


def test_the_account_has_the_files_numbers():
    account = account_of(load(urdf(), "mine.urdf"))
    assert "mine: 17.000 kg, 4 legs, 12 joints, standing 0.318 m high" in account
    assert re.search(r"RR_calf_joint +-2.70 to -0.50 +-1.53 +20 ", account)
    assert (
        "rear left foot, after RL_calf_joint: a sphere of radius 30 mm, at [-0.2, 0.1," in account
    )
    assert account_of(settings().load()) == ""
