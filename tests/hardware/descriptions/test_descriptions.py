"""The descriptions beside the twins' models, and the reading of a user's URDF."""

import math
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from frames import FEET, bullet_places, described, posed
from helpers import ROOT
from realward_hardware.descriptions import go2
from realward_hardware.descriptions.follower import Follower
from realward_hardware.descriptions.urdf import Transform, Tree
from realward_hardware.errors import InputError
from realward_hardware.robots.go2 import JOINTS
from realward_sim.driving.twin.model import WHEELS, car_xml
from realward_sim.quadrotor.twin.airframes import AIRFRAMES

OWN = """<robot name="own">
  <link name="footprint"/><link name="base_link"/><link name="slide"/>
  <link name="a"/><link name="b"/>
  <joint name="up" type="fixed"><parent link="footprint"/><child link="base_link"/>
    <origin xyz="0.1 0 0.3" rpy="0.3 -0.5 1.1"/><axis xyz="0 0 0"/></joint>
  <joint name="rail" type="prismatic"><parent link="base_link"/><child link="slide"/>
    <origin rpy="1 0.2 0.4"/><axis xyz="0 0.6 0.8"/>
    <limit lower="0" upper="1" effort="1" velocity="1"/></joint>
  <joint name="copy" type="continuous"><parent link="slide"/><child link="a"/>
    <origin xyz="0 0.2 0" rpy="0 0.7 0.2"/>
    <mimic joint="rail" multiplier="-2" offset="0.1"/></joint>
  <joint name="tip" type="fixed"><parent link="a"/><child link="b"/>
    <origin xyz="0.1 0.2 0.3"/></joint>
</robot>"""


def frames(urdf, angles):
    tree = Tree(urdf)
    found = {tree.root: Transform(tree.root, tree.root)}
    left = [*tree.fixed, *tree.moved(angles)]
    for _ in left:
        found |= {t.child: found[t.parent].then(t) for t in left if t.parent in found}
    return found


def shapes(urdf, angles):
    """Rows of each shape's centre, its half sizes, and how far it reaches along x, y and z."""
    links = frames(urdf, angles)
    for link in ElementTree.fromstring(urdf).iter("link"):
        _, _, position, (w, *vector) = links[link.get("name")]
        for visual in link.iter("visual"):
            xyz, rpy = (np.array(visual[0].get(key).split(), float) for key in ("xyz", "rpy"))
            turn, (shape,) = Rotation.from_quat([*vector, w]), visual.find("geometry")
            size = np.array(" ".join(shape.attrib.values()).split(), float)
            half = size * {"box": 0.5, "cylinder": [1, 0.5], "sphere": 1}[shape.tag]
            axis = (turn * Rotation.from_euler("xyz", rpy)).as_matrix()[:, 2]
            yield [*(position + turn.apply(xyz)), *np.pad(half, (0, 3 - len(half))), *abs(axis)]


@pytest.mark.parametrize("robot", ["go2", "so101"])
def test_every_shape_and_joint_limit_is_the_twins(robot):
    urdf = described(robot).urdf
    limits = {
        joint.get("name"): [float(limit.get(end)) for end in ("lower", "upper")]
        for joint in ElementTree.fromstring(urdf).iter("joint")
        for limit in joint.iter("limit")
    }
    random = np.random.default_rng(0)
    angles = {name: random.uniform(*limit) for name, limit in limits.items()}
    model, data = posed(robot, angles)
    for name, limit in limits.items():
        assert model.joint(name).range == pytest.approx(limit)
    own = model.body_rootid[model.geom_bodyid] == model.body("base").id
    theirs = np.hstack([data.geom_xpos, model.geom_size, abs(data.geom_xmat[:, 2::3])])[own]
    gaps = abs(np.array([*shapes(urdf, angles)])[:, None] - theirs).max(axis=2)
    assert max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 1e-6


def test_the_go2s_feet_and_jacobians_are_mujocos():
    angles = np.random.default_rng(1).uniform(-1, 1, 12)
    (model, data), legs = posed("go2", dict(zip(JOINTS, angles, strict=True))), go2.legs(angles)
    for leg, name in enumerate(FEET):
        moving, turning = np.zeros((2, 3, model.nv))
        mujoco.mj_jacGeom(model, data, moving, turning, model.geom(name).id)
        columns = [model.joint(joint).dofadr[0] for joint in JOINTS[3 * leg : 3 * leg + 3]]
        assert legs.feet[leg] == pytest.approx(data.geom(name).xpos)
        assert legs.jacobians[leg] == pytest.approx(moving[:, columns].T)
        assert legs.axes[leg] == pytest.approx(turning[:, columns].T)


def test_the_wheels_and_the_rotors_are_where_the_twins_have_them():
    model = mujoco.MjModel.from_xml_string(car_xml(4.5, 1.8, 2.85, 1500, 1, 0))
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    angles = dict.fromkeys([*WHEELS, "front_left_steer", "front_right_steer"], 0)
    links = frames(described("carl", length=4.5, width=1.8, centre_ahead=1.0).urdf, angles)
    for name in WHEELS:
        expected = data.joint(name).xanchor + [1, 0, 0]
        assert links[f"{name}_wheel"].position == pytest.approx(expected)

    twin = yaml.safe_load((ROOT / "configs/twin/quadrotor/mujoco.yaml").read_text())
    arm, links = AIRFRAMES[twin["airframe"]].arm, frames(described("crazyflie").urdf, {})
    assert (links["M1"].position, links["M3"].position) == ((arm, -arm, 0), (-arm, arm, 0))


def test_a_car_reckons_a_quarter_circle_and_steers_its_inner_wheel_more():
    follower = Follower(described("carl"))
    for step in range(101):  # 10 m in radius
        motion = {"speed": np.array([math.pi / 2]), "yaw_rate": np.array([math.pi / 20])}
        snapshot = follower.update(step / 10, motion)
    assert snapshot.base.position == pytest.approx((10, 10, 0), abs=1e-3)
    assert snapshot.base.orientation == pytest.approx((0.5**0.5, 0, 0, 0.5**0.5))
    assert snapshot.joints["front_left_steer"] == pytest.approx(math.atan(2.85 / 9.2))
    assert snapshot.joints["front_right_steer"] == pytest.approx(math.atan(2.85 / 10.8))


def test_a_users_urdf_is_posed_as_pybullet_poses_it():
    ours = frames(OWN, {"rail": 0.4})
    for link, position in bullet_places(OWN, {"rail": 0.4, "copy": -0.7}).items():
        assert ours[link].position == pytest.approx(position, abs=1e-6)


def test_odometry_places_base_link_whatever_the_root_of_a_users_urdf():
    pose = {"position": np.array([1.0, 2, 3]), "orientation": np.array([0.6, 0, 0.8, 0])}
    pose |= dict.fromkeys(["linear_velocity", "angular_velocity"], np.zeros(3))
    Path("own.urdf").write_text(OWN, "utf-16")
    follower = Follower(described("crazyflie", urdf="own.urdf"))
    base = follower.update(0, pose).base.then(follower.fixed[0])
    assert base[:2] == ("odom", "base_link")
    assert (*base.position, *base.orientation) == pytest.approx((1, 2, 3, 0.6, 0, 0.8, 0))

    Path("own.urdf").write_text(OWN.replace("base_link", "trunk"))
    follower = Follower(described("crazyflie", urdf="own.urdf"))
    assert follower.update(0, pose).base.child == "base_link"
    assert Transform("base_link", "footprint") in follower.fixed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</robot>", "", "not XML"),
        ("robot", "mujoco", "not with <robot>"),
        ('name="own">', 'xmlns:xacro="x"><xacro:property name="a"/>', "xacro file"),
        ('<link name="a"/>', "", "missing link 'a'"),
        ('<child link="b"/>', '<child link="a"/>', "two parents"),
        ('<parent link="slide"/>', '<parent link="b"/>', "one tree: a, b"),
        ('<child link="b"/>', "", "without its name"),
        ("0.1 0.2 0.3", "0.1 nan 0.3", "needs 3 numbers"),
        ("0.1 0.2 0.3", "0,1 0,2 0,3", "needs 3 numbers"),
        ("0 0.6 0.8", "0 0 0", "length zero"),
        ("continuous", "hinge", "unknown type"),
        ('"up" type="fixed"', '"up" type="floating"', "moves the robot's base"),
    ],
)
def test_a_bad_urdf_is_refused_with_its_cause(old, new, message):
    Path("own.urdf").write_text(OWN.replace(old, new))
    with pytest.raises(InputError, match=message):
        Follower(described("go2", urdf="own.urdf"))
