"""Each family's scene against its simulators' own poses."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh

from car_helpers import CAR, driving
from driving_scenes import LIGHT, QUIET, body, street, trip
from helpers import ROOT, experiment, shared, task_of
from realward.artifacts.inputs import Inputs
from realward.experiment.keys import Keys
from realward.families.car import drive_file
from realward.workflows import rehearse
from realward_hardware.roads.road_map import GREEN, RED
from realward_hardware.rotations import rotated, rotation_matrix
from realward_sim.arm.kinematics import Pose
from realward_sim.driving.external_ego import ExternalEgoWorld
from realward_sim.driving.scene import drive_clip, origin_of
from realward_sim.interfaces import scene_of, snapshot_of
from realward_sim.legged.scene import walking_scene
from realward_sim.returns import IdleController

GO2 = ROOT / "sim/realward_sim/legged/models/go2.xml"


def twin_of(policy, *words):
    job = rehearse.parse(Keys.parse([f"policy={policy}", *words]))
    return job.settings.make_twin(job.source.experiment.robot, 0)


def now(source, world=0):
    scene = scene_of(source, world)
    return scene, scene.pose(snapshot_of(source, world))


def marker(frame, name):
    return next(each.points for each in frame.markers if each.name == name)


def points_of(scene, frame, name, colour=None):
    """The corners of a body's triangles, in the world."""
    mesh, row = scene.meshes[name], scene.bodies.index(name)
    corners = mesh.corners if colour is None else mesh.corners[(mesh.colours == colour).all(axis=1)]
    corners = corners.reshape(-1, 3) * (1 if frame.scales is None else frame.scales[row])
    return frame.positions[row] + rotated(frame.orientations[row], corners)


def box_of(points):
    return np.array([points.min(axis=0), points.max(axis=0)])


def stepped(task, worlds, steps):
    env = task.make_scoring_env(worlds, 0)
    seen, idle = env.reset(), IdleController(env)
    for _ in range(steps):
        seen = env.step(idle.act(seen)).observation
    return env, {name: seen[name][-1].numpy() for name in seen if not name.startswith("image")}


@pytest.mark.parametrize("policy", ["crazyflie", "go2", "carl", "so101"])
def test_a_recordings_channels_alone_pose_the_robot(policy):
    twin = twin_of(policy)
    channels = {c.name: np.zeros(c.shape, c.dtype) for c in twin.robot.inputs}
    channels |= {"orientation": np.array([1.0, 0, 0, 0])} if "orientation" in channels else {}
    scene = scene_of(twin)
    assert scene is scene_of(twin)
    frame = scene.pose(channels)
    assert len(frame.positions) == len(scene.bodies)
    assert frame.positions[0, :2] == pytest.approx([0, 0])


def test_the_worst_flight_that_is_shown_is_the_one_that_was_scored():
    task = task_of("task.episode_seconds=0.1", "task.figure_eight_period=1")
    evaluation = task.evaluate(IdleController(task.make_env(1, 0)), 1, 0)
    (clip,), flown = evaluation.clips, evaluation.plots[2].series[0]
    places = np.array([clip.frame(row).positions[0] for row in range(1, len(clip))])
    assert len(places) > 3
    assert places[:, 0] == pytest.approx(flown.x[3::4][: len(places)])  # 100 Hz, and 25 frames


def test_a_quadrotors_rotors_are_on_the_twins():
    twin = twin_of("crazyflie")
    twin.advance({"rotor_thrust": np.array([0.12, 0.1, 0.11, 0.13])}, 0.2)
    mujoco.mj_kinematics(twin.model, twin.data)
    front = points_of(*now(twin), "quadrotor", colour=(219, 64, 71))
    assert front.mean(axis=0) == pytest.approx(twin.data.site_xpos[[0, 3]].mean(axis=0), abs=0.012)
    assert abs(twin.truth()["orientation"][0]) < 0.999


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_legged_robots_links_are_where_its_twin_has_them(engine):
    pybullet = pytest.importorskip("pybullet") if engine == "pybullet" else None
    twin = twin_of("go2", f"twin={engine}")
    gains = {"joint_stiffness": twin.body.stiffness, "joint_damping": twin.body.damping}
    twin.advance({"joint_target": twin.body.pose + 0.3 * np.sin(np.arange(12)), **gains}, 0.4)
    if pybullet:
        states = pybullet.getLinkStates(twin._id, twin._motors, 0, 1, **twin._on)
        places, turns = [s[4] for s in states], [np.roll(s[5], 1) for s in states]
    else:
        mujoco.mj_kinematics(twin.model, twin.data)
        places, turns = twin.data.xpos[2:], twin.data.xquat[2:]
    _, frame = now(twin)
    assert frame.positions[1:] == pytest.approx(np.array(places), abs=1e-5)
    assert np.abs((frame.orientations[1:] * turns).sum(axis=1)) == pytest.approx(1, abs=1e-6)
    assert 2 <= len(marker(frame, "contacts")) <= 4


def test_the_terrain_under_a_walking_robot_is_the_simulators():
    words = [
        "experiment=go2_rough",
        "task.terrain.levels=1",
        "task.terrain.tiles=[slope_up,steps_down]",
    ]
    env, seen = stepped(task_of(*words), 3, 15)
    scene, frame = now(env, 2)
    assert scene is scene_of(env, 2)
    assert frame.positions[0] == pytest.approx(seen["base_position"])
    corners = scene.meshes["world"].corners.reshape(-1, 3)
    assert corners[:, 2] == pytest.approx(
        env.state.ground.below(env.state.start.new_tensor(corners)).numpy(), abs=1e-5
    )
    assert (np.abs(corners[:, :2] - seen["base_position"][:2]).max(axis=1) < 1).any()
    feet = env.state.foot_position[2, env.state.touching[2] > 0].numpy()
    assert len(feet) and marker(frame, "contacts") == pytest.approx(feet, abs=0.01)


def standing(model):
    robot = experiment("experiment=quadruped", f"robot.model={model}").robot
    return posed(robot)


def posed(settings):
    scene = walking_scene(settings.load())
    values = {"base_position": np.zeros(3), "orientation": np.eye(4)[0]}
    return scene, scene.pose(values | {"joint_position": np.zeros(12)})


@pytest.fixture
def with_mesh():
    """A Go2 whose front left thigh has a red mesh, and whose right one lacks its file."""
    Path("mine/parts").mkdir(parents=True)
    trimesh.creation.box(bounds=[[0, 0, 0], [100, 20, 30]]).export("mine/parts/shell.stl")
    root = ElementTree.parse(GO2).getroot()
    root.find("compiler").set("meshdir", "parts")
    assets = '<mesh file="shell.stl" scale="0.001 0.001 0.001"/><mesh file="gone.obj"/>'
    root.append(ElementTree.XML(f'<asset>{assets}<material name="red" rgba="1 0 0 1"/></asset>'))
    looks = (
        'type="mesh" material="red" contype="0" conaffinity="0" pos="0 0 0.1" euler="0 0 1.5708"'
    )
    for leg, mesh in (("FL", "shell"), ("FR", "gone")):
        geom = ElementTree.XML(f'<geom mesh="{mesh}" {looks}/>')
        root.find(f".//body[@name='{leg}_thigh']").append(geom)
    Path("mine/dog.xml").write_bytes(ElementTree.tostring(root))
    return "mine/dog.xml"


SHELL = np.array([0.1934, 0.142, 0.1]) + np.array([[-0.02, 0, 0], [0, 0.1, 0.03]])


def test_a_users_mjcf_shows_its_meshes_and_falls_back_where_one_is_missing(with_mesh):
    scene, frame = standing(with_mesh)
    shell = points_of(scene, frame, "FL_thigh_joint link", colour=(255, 0, 0))
    assert box_of(shell) == pytest.approx(SHELL, abs=1e-5)
    assert points_of(scene, frame, "FR_thigh_joint link")[:, 2].min() < -0.2


def test_a_runs_own_copy_is_drawn_with_the_originals_meshes_while_those_exist(with_mesh):
    trained = experiment("experiment=quadruped", f"robot.model={with_mesh}")
    inputs = Inputs().completed(trained)
    inputs.keep_in(Path("run"))
    robot = Inputs.find(inputs.to_json(), trained, Path("run")).applied(trained).robot
    assert "run" in robot.path.parts
    assert len(points_of(*posed(robot), "FL_thigh_joint link", colour=(255, 0, 0))) == 36
    shutil.rmtree("mine")
    assert not len(points_of(*posed(robot), "FL_thigh_joint link", colour=(255, 0, 0)))


@pytest.mark.parametrize("scale", ["0.001 0.001 0.001", "1 nan"])
def test_a_users_urdf_shows_its_meshes_unless_they_are_malformed(with_mesh, scale, caplog):
    root = ElementTree.parse(next(shared("legged/go2_urdf").glob("*.urdf"))).getroot()
    thigh = root.find("link[@name='FL_thigh']")
    thigh.remove(thigh.find("visual"))
    root.append(ElementTree.XML('<material name="mine"><color rgba="1 0 0 1"/></material>'))
    visual = f"""<visual><origin xyz="0 0 0.1" rpy="0 0 1.5708"/><material name="mine"/>
      <geometry><mesh filename="package://dog/parts/shell.stl" scale="{scale}"/></geometry>
    </visual>"""
    thigh.append(ElementTree.XML(visual))
    Path("mine/dog.urdf").write_bytes(ElementTree.tostring(root))
    shell = points_of(*standing("mine/dog.urdf"), "FL_thigh_joint link", colour=(255, 0, 0))
    if "nan" in scale:
        assert not len(shell) and "3 finite numbers" in caplog.text
    else:
        assert box_of(shell) == pytest.approx(SHELL, abs=1e-5)


def test_an_arm_and_its_named_object_are_where_its_channels_have_them():
    pytest.importorskip("tokenizers")
    env, seen = stepped(task_of("experiment=vla_sft"), 2, 3)
    scene, frame = now(env, 1)
    hand = scene.bodies.index("gripper")
    tool = rotation_matrix(frame.orientations[hand]) @ env.stage.model.site("tool").pos
    assert frame.positions[hand] + tool == pytest.approx(seen["tool_position"], abs=1e-5)
    assert marker(frame, "named object")[1, :2] == pytest.approx(seen["named_object"][:2])
    assert frame.caption == bytes(seen["instruction_text"]).rstrip(b"\0").decode()
    assert scene.floor.colour != scene_of(env, 0).floor.colour
    assert {camera.name for camera in scene.cameras} == set(env.stage.robot.mounted)


def test_an_arms_twin_shows_its_present_layout():
    twin = twin_of("so101")
    words = twin.new_layout(5)
    scene, frame = now(twin)
    origins = Pose.of(twin.truth()["joint_position"][None]).origins[0]
    assert frame.positions[1:7] == pytest.approx(origins, abs=1e-6)
    assert frame.positions[scene.bodies.index("bowl")] == pytest.approx(twin.layout.mocap_pos[0])
    assert frame.caption == words


def test_a_drive_shows_its_road_users_and_its_light_until_just_after_its_first_infraction():
    route = trip(street(sign=LIGHT), (80, -2), (300, -2))
    world = ExternalEgoWorld(route, CAR, driving(**QUIET), 0, own_traffic=False)
    others = [body(120, 2, heading=np.pi / 2, size=(10, 3)), body(90, 6, is_pedestrian=True)]
    world.begin(body(80, -2, 10), others, np.array([GREEN]))
    for x in range(81, 160):
        world.advance(body(x, -2, 10), others, np.array([GREEN if x < 90 else RED]))
    assert world.drive.record.infractions[0].kind == "red_light"
    drive_file.write(Path(), world.drive)  # as through ROS 2
    clip, origin = drive_clip(drive_file.read(Path(), route), 10), origin_of(route.road_map)
    first, last, scene = clip.frame(0), clip.frame(len(clip) - 1), clip.scene
    assert first.positions[0] + origin == pytest.approx([81, -2, 0])
    assert (last.positions[0] + origin)[0] == pytest.approx(130, abs=4)
    lorry, walker = (next(b for b in scene.bodies if b.startswith(k)) for k in ("veh", "ped"))
    outline = box_of(points_of(scene, first, lorry) + origin)[:, :2]
    assert outline == pytest.approx(np.array([[118.5, -3], [121.5, 7]]), abs=0.06)
    assert first.positions[scene.bodies.index(walker)] + origin == pytest.approx([90, 6, 0])
    assert [len(marker(f, c)) for f in (first, last) for c in ("green", "red")] == [1, 0, 0, 1]
    assert marker(last, "red lines").mean(axis=0) + origin == pytest.approx([100, -2, 0], abs=1)
    ground = scene.meshes["world"].corners + origin
    assert box_of(ground[(ground[..., 2] == 0).all(axis=1)].reshape(-1, 3))[:, 1] == pytest.approx(
        [-4.3, 4.3]
    )


def test_a_training_town_shows_the_actors_that_its_car_senses():
    words = ["task.towns=1", "task.routes_per_town=2", "task.route_length=50"]
    env, seen = stepped(task_of("experiment=carl", *words), 2, 2)
    _, frame = now(env, 1)
    around = (frame.positions[1:] - frame.positions[0]) @ rotation_matrix(frame.orientations[0])
    sensed = seen["actors"][seen["actors_mask"], :2]
    assert len(sensed)
    assert np.nanmin(np.linalg.norm(sensed[:, None] - around[:, :2], axis=2), axis=1).max() < 1


def test_a_gymnasium_task_on_mujoco_has_a_scene_and_another_has_none():
    task = task_of("experiment=gym", "task.id=Hopper-v5")
    env, seen = stepped(task, 2, 5)
    scene, frame = now(env, 1)
    assert scene.view.follow == "torso"
    assert frame.positions[0, 2] == pytest.approx(seen["observation"][0])  # its height
    assert task_of("experiment=gym", "task.id=Pendulum-v1").make_env(1, 0).scene() is None
