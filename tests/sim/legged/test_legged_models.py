"""Our models against the makers', and what is found in other people's files."""

import functools
import re
import shutil
from importlib import resources
from pathlib import Path

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import experiment, shared
from realward_hardware.errors import InputError
from realward_sim.legged.account import account_of
from realward_sim.legged.mjcf import twin_model
from realward_sim.legged.model_file import open_model, packed

GO2 = Path(str(resources.files("realward_sim.legged") / "models/go2.xml")).read_text()
GO2_JOINTS = [
    f"{leg}_{part}_joint" for leg in ("FL", "FR", "RL", "RR") for part in ("hip", "thigh", "calf")
]


@functools.cache
def quadruped_settings(*overrides):
    return experiment("experiment=quadruped", "robot.model=go2", *overrides).robot


def load(path, *overrides):
    settings = quadruped_settings(*overrides)
    return settings.model_validate(settings.model_dump() | {"model": str(path)}).load()


@functools.cache
def plain_go2():
    return load("go2")


@functools.cache
def go2_settings():
    return experiment("experiment=go2").robot


def written(text, name="robot.xml", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def posed(model, names, angles):
    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    for name, angle in zip(names, angles, strict=True):
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    return data


def inertia_matrix(model, data, names):
    """Over the base and the named joints, without armature."""
    columns = np.eye(model.nv)[[*range(6), *(model.joint(name).dofadr[0] for name in names)]]
    products = np.zeros_like(columns)
    for column, product in zip(columns, products, strict=True):
        mujoco.mj_mulM(model, data, product, column)
    return (products - columns * model.dof_armature) @ columns.T


@pytest.mark.parametrize(
    ("name", "makers", "mass"),
    [("go2", "unitree_go2/go2.xml", 15.206), ("g1", "unitree_g1/g1.xml", 33.341)],
)
def test_our_model_has_the_makers_kinematics_and_mass(name, makers, mass):
    robot, theirs = (
        experiment(f"experiment={name}").robot.load(),
        open_model(shared(f"legged/{makers}")).model,
    )
    ours, names = twin_model(robot, [], 0.002), [joint.name for joint in robot.skeleton.joints]
    assert robot.skeleton.mass == pytest.approx(mass, abs=1e-3)
    assert theirs.body_mass.sum() == pytest.approx(mass, abs=1e-3)
    np.testing.assert_allclose(robot.limits, [theirs.joint(n).range for n in names], atol=1e-4)
    for angles in np.random.default_rng(0).uniform(*robot.limits.T, (10, len(names))):
        a, b = posed(ours, names, angles), posed(theirs, names, angles)
        for joint in names:
            np.testing.assert_allclose(a.joint(joint).xanchor, b.joint(joint).xanchor, atol=1e-5)
            np.testing.assert_allclose(a.joint(joint).xaxis, b.joint(joint).xaxis, atol=1e-5)
        np.testing.assert_allclose(a.subtree_com[1], b.subtree_com[1], atol=1e-5)
        np.testing.assert_allclose(
            inertia_matrix(ours, a, names), inertia_matrix(theirs, b, names), atol=1e-3
        )
        soles = b.geom_xpos[theirs.geom_priority == 1].reshape(len(robot.skeleton.legs), -1, 3)
        np.testing.assert_allclose(robot.skeleton.feet(angles), soles.mean(axis=1), atol=1e-5)


def test_the_twin_of_a_file_moves_as_the_file_itself_does():
    """So that a rehearsal with twin.model= is a test on that model."""
    path = shared("legged/unitree_go2/go2.xml")
    robot = load(path)
    floored = path.read_text().replace(
        "<worldbody>", '<worldbody><geom type="plane" size="0 0 1"/>'
    )
    original, finals = open_model(Path(written(floored))).model, []
    original.dof_damping[:] = 0
    for model in (original, twin_model(robot, [], 0.002)):
        data = posed(model, GO2_JOINTS, robot.pose)
        data.qpos[2] = 0.3
        for step in range(400):
            target = robot.pose + 0.2 * np.sin(step / 25 + np.arange(12))
            data.qfrc_applied[6:] = 30 * (target - data.qpos[7:]) - 0.8 * data.qvel[6:]
            mujoco.mj_step(model, data)
        finals.append(data.qpos)
    np.testing.assert_allclose(*finals, atol=1e-4)


def test_the_makers_urdf_loads_without_its_meshes():
    robot = load(shared("legged/go2_urdf/go2_description.urdf"))
    assert [joint.name for joint in robot.skeleton.joints] == GO2_JOINTS
    assert robot.skeleton.mass == pytest.approx(16.087, abs=0.01)
    np.testing.assert_allclose(robot.torque_limit[:3], [23.7, 23.7, 45.43])


def test_pose_and_gains_are_found():
    robot = load(written(GO2))
    # Two 0.213 m links reach 0.72 of their length when each leans acos(0.72) = 0.767 rad.
    np.testing.assert_allclose(robot.pose, [0, 0.767, -1.534] * 4, atol=0.015)
    assert robot.height == pytest.approx(0.72 * 0.426 + 0.022, abs=1e-3)
    np.testing.assert_allclose(robot.stiffness, 0.65 * 15.206 * 9.81 * robot.height, rtol=1e-3)
    assert robot.mirror.index == (3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8)
    assert robot.mirror.sign == (-1, 1, 1) * 4


def test_everything_found_can_be_overridden():
    overrides = ["robot.pose={R*_thigh_joint:1.0}", "robot.stiffness=[10,20,30]", "robot.damping=2"]
    overrides += [
        "robot.base=base",
        "robot.feet=[FL_foot,FR_foot,RL_foot,RR_foot]",
        "robot.forward=-x",
    ]
    robot = load(written(GO2), *overrides)
    assert robot.skeleton.joints[0].name == "RR_hip_joint"  # it now walks tail first
    assert robot.pose[[1, 4]].tolist() == [1, 1]
    assert robot.stiffness.tolist() == [10, 20, 30] * 4
    assert set(robot.damping) == {2}


def test_the_order_of_legs_in_the_file_does_not_matter():
    legs = re.findall(r'\n      <body name="\w+_hip".*?\n      </body>\n', GO2, re.DOTALL)
    shuffled = GO2.replace("".join(legs), "".join(legs[i] for i in (3, 0, 2, 1)))
    assert shuffled != GO2
    assert load(written(shuffled), "robot.name=go2").describe() == plain_go2().describe()


def test_an_arm_is_locked_and_carried():
    hinge = '<body pos="0 0 0.1"><joint name="arm{}"/><geom size="0.02" mass="0.5"/>'
    arm = "".join(hinge.format(i) for i in range(4)) + "</body>" * 4
    robot = load(written(GO2.replace("<freejoint/>", f"<freejoint/>{arm}")))
    assert len(robot.pose) == 12
    assert robot.skeleton.mass == pytest.approx(15.206 + 2, abs=1e-3)
    assert "rigid load: arm0 at 0, arm1 at 0" in account_of(robot)


def within_base(text, addition):
    return text.replace("<freejoint/>", f"<freejoint/>{addition}")


def with_assets(text, assets):
    return text.replace("<worldbody>", f"<asset>{assets}</asset><worldbody>")


def under_a_frame(attributes):
    """The free joint is on an empty body, and the trunk is fixed to that."""
    root = f'<body pos="0 0 1"><freejoint/><body name="base" {attributes}>'
    text = GO2.replace("<freejoint/>", "").replace('<body name="base" pos="0 0 0.45">', root)
    return text.replace("</worldbody>", "</body></worldbody>")


VISUAL = '<geom type="mesh" mesh="m" contype="0" conaffinity="0"/>'
FOOT = 'type="sphere" size="0.022"'
PAIRS = "".join(f'<pair geom1="{leg}_foot" geom2="floor"/>' for leg in ("FL", "FR", "RL", "RR"))
ALIKE = {
    "base_footprint": under_a_frame('pos="0 0 0.3"'),
    "unreadable mesh": with_assets(within_base(GO2, VISUAL), '<mesh name="m" file="lfs.stl"/>'),
    "roller feet": GO2.replace(FOOT, 'type="cylinder" size="0.022 0.02" zaxis="0 1 0"'),
    "fixed to the world": re.sub("<keyframe>.*</keyframe>", "", GO2, flags=re.S).replace(
        "<freejoint/>", ""
    ),
    "attached": '<mujoco><asset><model name="m" file="parts/inner.xml"/></asset>'
    '<worldbody><attach model="m" body="base" prefix="a/"/></worldbody></mujoco>',
    "feet by pairs": GO2.replace(FOOT, f'{FOOT} contype="0" conaffinity="0"').replace(
        "</worldbody>",
        f'<geom name="floor" type="plane" size="0 0 1"/></worldbody><contact>{PAIRS}</contact>',
    ),
    "nested includes": '<mujoco><include file="parts/outer.xml"/></mujoco>',
}


@pytest.mark.parametrize("name", ALIKE)
def test_other_ways_to_write_the_robot_read_the_same(name):
    written("version https://git-lfs.example/spec/v1", "lfs.stl")
    Path("parts").mkdir()
    written('<mujoco><include file="parts/inner.xml"/></mujoco>', "parts/outer.xml")
    written(GO2, "parts/inner.xml")
    robot, plain = load(written(ALIKE[name])), plain_go2()
    content = packed(Path("robot.xml"))
    shutil.rmtree("parts")
    assert load(written(content.decode())).describe() == robot.describe()
    assert robot.height == pytest.approx(plain.height, abs=1e-3)
    np.testing.assert_allclose(robot.pose, plain.pose, atol=2e-3)
    assert robot.mirror == plain.mirror


@pytest.mark.parametrize("turn", ["0 0 1.5707963", "0 0 3.1415927", "1.5707963 0 0"])
def test_a_robot_that_faces_any_way_in_its_file_is_turned_round(turn):
    text = under_a_frame(f'euler="{turn}"').replace(
        "<freejoint/>", '<freejoint/><geom size="0.01" mass="1"/>'
    )
    robot = load(written(text))
    assert [joint.name for joint in robot.skeleton.joints] == GO2_JOINTS
    np.testing.assert_allclose(robot.pose, plain_go2().pose, atol=2e-3)


def test_a_lopsided_robot_has_no_mirror():
    assert load(written(GO2.replace('pos="0.1934 0.0465 0"', 'pos="0.25 0.0465 0"'))).mirror is None


def test_a_scene_that_includes_the_robot_loads_from_any_folder():
    Path("models").mkdir()
    written(GO2, "models/robot.xml")
    floor = '<worldbody><geom type="plane" size="0 0 1"/></worldbody>'
    scene = f'<mujoco><include file="robot.xml"/>{floor}</mujoco>'
    assert load(written(scene, "models/scene.xml")).skeleton.mass == pytest.approx(15.206, abs=1e-3)


@pytest.mark.parametrize(
    "path",
    [
        "a1/a1.urdf",
        "aliengo/aliengo.urdf",
        "laikago/laikago_toes_zup.urdf",
        "laikago/laikago_toes_limits.urdf",
        "mini_cheetah/mini_cheetah.urdf",
    ],
)
def test_other_peoples_quadrupeds_stand_up(path):
    robot = load(Path(pytest.importorskip("pybullet_data").getDataPath(), path))
    assert "FL" in robot.skeleton.joints[0].name.upper()
    model = twin_model(robot, [], 0.002)
    data = mujoco.MjData(model)
    data.qpos[7:] = robot.pose
    for _ in range(750):
        data.qfrc_applied[6:] = (
            robot.stiffness * (robot.pose - data.qpos[7:]) - robot.damping * data.qvel[6:]
        )
        mujoco.mj_step(model, data)
    assert 0.75 < data.qpos[2] / robot.height < 1.02
    assert data.qpos[3] > 0.99


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GO2.replace("\n", "\r\n"), "utf-8-sig"),
        (f'<?xml version="1.0" encoding="UTF-8"?>\n{GO2}', "utf-16"),
        (f'\n<?xml version="1.0"?>\n<!-- café -- draft -->{GO2}', "cp1252"),
        (GO2.replace("<mujoco ", '<mujoco xmlns="urn:example" '), "utf-8"),
    ],
    ids=["windows", "utf-16", "hand-edited", "namespace"],
)
def test_files_as_people_save_them_read_the_same(text, encoding):
    assert load(written(text, "go2.xml", encoding)).describe() == plain_go2().describe()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GO2.replace("<freejoint/>", '<joint type="slide"/>'), "no floating base"),
        (re.sub(r'<geom[^>]*class="(foot|\w+_shin)"/>', "", GO2), "no feet"),
        (GO2[:3000], "not well-formed XML"),
        ("", "not well-formed XML"),
        (GO2.replace('axis="1 0 0"', 'axes="1 0 0"'), "axes"),
        (
            with_assets(
                within_base(GO2, f"<body>{VISUAL}</body>"), '<mesh name="m" file="no.stl"/>'
            ),
            "mass from the mesh",
        ),
        ('<mujoco><include file="robot.xml"/></mujoco>', "include itself"),
        ("<sdf/>", "neither MJCF nor URDF"),
        ('<robot><xacro:leg name="a"/></robot>', "xacro"),
        ('<!DOCTYPE m [<!ENTITY a "b">]><mujoco/>', "entities"),
        (re.sub(r'<joint name="RR[^>]*>', "", GO2), "4 legs"),
        (" " * (17 << 20), "limit of 16 MiB"),
    ],
    ids=lambda value: value if len(value) < 25 else "",
)
def test_a_bad_model_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause) as error:
        load(written(text))
    assert "robot.xml" in str(error.value)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("robot.pose=[0,0.8,0]", "outside"),
        ("robot.pose=[1,2,3,4,5]", "5 values, for 12 joints"),
        ("robot.stiffness={knee:3}", "matches none"),
        ("robot.base=trunk", "not a floating body"),
        ("robot.feet=[FL_fot]", "Did you mean 'FL_foot'"),
        ("robot.joints=[elbow]", "no hinge 'elbow'"),
        ("robot.forward=z", "same axis"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(override, cause):
    with pytest.raises(InputError, match=cause):
        load("go2", override)


@given(
    start=st.integers(0, len(GO2)),
    length=st.integers(1, 60),
    filler=st.sampled_from(["", "0", "nan", "-1", '"']),
)
def test_a_damaged_model_loads_or_is_refused_but_never_crashes(start, length, filler):
    path = Path(written(GO2[:start] + filler + GO2[start + length :]))
    try:
        robot = go2_settings().model_copy(update={"model": str(path)}).load()
    except InputError:
        return
    assert np.isfinite([robot.height, robot.skeleton.mass]).all()
