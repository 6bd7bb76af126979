"""`tf_node` as a process on real DDS, read by PyBullet and SciPy, beside the twins' models."""

import contextlib
import json
import os
import runpy
import shutil
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import String

import ros_interfaces
from frames import FEET, bullet_places, described, numbers, place, posed
from helpers import ROOT, pretrained
from realward.experiment.keys import Keys
from realward.rehearsal.ros import launch_file, loopback
from realward.rehearsal.ros.operator import Operator
from realward.rehearsal.ros.session import Launch, Session, launched
from realward.workflows.twin import parse
from realward_hardware.descriptions.follower import BASE_FRAME, ODOM_FRAME
from realward_hardware.manifest import Manifest
from realward_hardware.recording.display import TYPES
from realward_hardware.robots import arm, car
from realward_ros.topics import messages

LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
POSE = {"position": np.array([3.0, 4, 1]), "orientation": np.array([0.5**0.5, 0, 0, 0.5**0.5])}
ANGLES = np.random.default_rng(0).uniform(arm.LOW, arm.HIGH)
EXAMPLE = ROOT / "examples/aeropendulum"


@pytest.fixture
def tf(monkeypatch):
    if not shutil.which("g++"):
        pytest.skip("needs g++, to build tf2_msgs")
    ros_interfaces.provide("tf2_msgs", monkeypatch)
    from tf2_msgs.msg import TFMessage

    return TFMessage


@pytest.fixture
def lab(tmp_path):
    with (
        loopback.environment(loopback.spare_domains()[0], tmp_path),
        contextlib.closing(Operator("/")) as operator,
    ):
        session = Session(tmp_path, operator)
        yield session
        session.kill()


class Listener:
    """Keeps every message of one namespace."""

    def __init__(self, node, tf, namespace=""):
        self.heard = defaultdict(list)
        topics = {"robot_description": String, "joint_states": JointState, "odom": Odometry}
        for topic, kind in (topics | ({"tf": tf, "tf_static": tf} if tf else {})).items():
            qos = LATCHED if topic in ("robot_description", "tf_static") else 100
            node.create_subscription(kind, namespace + topic, self.heard[topic].append, qos)

    def ready(self):
        return all(self.heard[topic] for topic in ("robot_description", "tf", "tf_static"))

    @property
    def transforms(self):
        return [*self.heard["tf_static"][-1].transforms, *self.heard["tf"][-1].transforms]

    @property
    def urdf(self):
        return self.heard["robot_description"][-1].data


def start(lab, name, file, *prelude, **arguments):
    """Starts only the tf_node of a launch file, in the namespace `name`."""
    Path(name).mkdir()
    arguments = {key: str(value) for key, value in arguments.items()} | {"namespace": f"/{name}"}
    command = launch_file.commands(Path(ROOT, "launch", file), arguments, Path(name))["tf_node"]
    lab.start(name, [*prelude, *command])


def feed(lab, topic, message):
    """Stands in for a driver, at 50 Hz."""
    node = lab.operator.node
    publisher = node.create_publisher(type(message), topic, 1)

    def send():
        messages.set_header(message, node.get_clock().now().to_msg())
        publisher.publish(message)

    node.create_timer(0.02, send)


def arm_state():
    return messages.joint_state({"joint_position": ANGLES[::-1]}, arm.JOINTS[::-1])


def test_a_walked_go2s_feet_are_within_a_millimetre_and_control_outlives_the_node(tf):
    pytest.importorskip("cyclonedds")
    pytest.importorskip("pybullet")
    exact = {"twin.noise.joint_position": 0.0, "twin.noise.orientation": 0.0}
    wiring = parse(Keys.of({"robot": "go2", **exact})).wiring
    with launched(Launch("go2", {"bundle": pretrained("go2")}, {"twin": wiring.twin})) as session:
        operator = session.operator
        session.arm()
        listener, began = Listener(operator.node, tf), time.monotonic()
        while time.monotonic() < began + 2.5:
            operator.send_velocity(np.array([0.6, 0, 0]), 0.3)
            operator.wait(0.1)
        operator.wait(3)  # it comes to a stand
        session.expect("all was heard", 20, listener.ready)
        transforms, heard = listener.transforms, listener.heard
        stamp = messages.seconds(transforms[-1].header.stamp)
        then = time.monotonic() - (time.time_ns() / 1e9 - stamp)
        display = session.processes["tf_node"]
        assert os.sched_getscheduler(display.pid) == os.SCHED_IDLE
        display.kill()
        operator.wait(0.5)
        assert session.active()
        log = session.interrupt()

    row = np.searchsorted(log["time"], then)
    joints = wiring.robot.load().describe().outputs[0].labels
    truth = posed("go2", dict(zip(joints, log["joint_position"][row], strict=True)))[1]
    state = min(heard["joint_states"], key=lambda m: abs(messages.seconds(m.header.stamp) - stamp))
    bullet = bullet_places(listener.urdf, dict(zip(state.name, state.position, strict=True)))
    base = place("base_link", transforms, "odom")
    for foot in FEET:
        mujoco.mju_rotVecQuat(turned := np.zeros(3), truth.geom(foot).xpos, log["orientation"][row])
        assert np.linalg.norm(place(foot, transforms, "odom") - base - turned) < 1e-3
        assert np.linalg.norm(bullet[foot] - truth.geom(foot).xpos) < 1e-3
    odometry = heard["odom"][-1]
    assert numbers(odometry.pose.pose.position) == pytest.approx(base, abs=1e-3)
    assert np.linalg.norm(base[:2]) > 1
    assert base == pytest.approx(
        log["base_position"][row], abs=3 * odometry.pose.covariance[0] ** 0.5
    )


def test_four_robots_at_once_each_have_their_own_frames(tf, lab):
    pytest.importorskip("pybullet")
    node, driver = lab.operator.node, runpy.run_path(str(EXAMPLE / "aeropendulum_driver.py"))
    (info := Path("site/pendulum-1.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Name: pendulum\n")
    (info / "entry_points.txt").write_text(
        "[realward.descriptions]\naeropendulum = aeropendulum_driver:describe\n"
    )
    robot = driver["ROBOT"]
    manifest = Manifest.read(pretrained("crazyflie"))
    manifest = replace(manifest, robot=robot.name, inputs=robot.inputs, outputs=robot.outputs)
    manifest.write(Path("site"))
    paths = os.pathsep.join(["site", str(EXAMPLE), os.environ.get("PYTHONPATH", "")])
    file = EXAMPLE / "aeropendulum/aeropendulum.launch.xml"
    start(lab, "rig", file, "env", f"PYTHONPATH={paths}", bundle="site")
    start(lab, "arm", "so101.launch.xml", checkpoint="a run")
    start(lab, "car", "car.launch.xml", bundle=pretrained("carl"), wheelbase=3)
    start(lab, "fly", "crazyflie.launch.xml", bundle=pretrained("crazyflie"), frame_prefix="fly")
    scene = {c.name: np.zeros(c.shape) for c in car.INPUTS} | {"speed": np.array([5.0])}
    on_map = messages.odometry(POSE)
    on_map.header.frame_id = "map"
    feed(lab, "/rig/angle", messages.array(np.array([0.5])))
    feed(lab, "/arm/joint_states", arm_state())
    feed(lab, "/car/scene", messages.packed(scene, car.INPUTS))
    feed(lab, "/car/odom", on_map)
    feed(lab, "/fly/odom", messages.odometry(POSE))
    rig, hand, wheels = (Listener(node, tf, f"/{name}/") for name in ("rig", "arm", "car"))
    shared = Listener(node, tf, "/")
    waited = (rig.heard["joint_states"], wheels.heard["joint_states"])
    waited += (shared.heard["tf"], shared.heard["tf_static"])
    lab.expect("all spoke", 60, lambda: all(waited) and all(x.ready() for x in (rig, hand, wheels)))

    assert place("fan", rig.transforms, "odom") == pytest.approx(
        [0.3 * np.sin(0.5), 0, -0.3 * np.cos(0.5)]
    )
    state = rig.heard["joint_states"][-1]
    assert (state.name, list(state.position)) == (["hinge"], [0.5])
    assert place("front_left_wheel", wheels.transforms, "map") == pytest.approx(
        [3 - 0.8, 4 + 3, 1 + 0.34 * 3 / 2.85]
    )
    assert place("fly/M1", shared.transforms, "fly/odom") == pytest.approx([3.028, 4.028, 1])
    assert [node.count_publishers(t) for t in ("/car/odom", "/fly/odom", "/arm/odom")] == [1, 1, 0]
    angles = dict(zip(arm.JOINTS, ANGLES, strict=True))
    truth = posed("so101", angles)[1]
    bullet = bullet_places(hand.urdf, angles)
    for link, true in (("tool", truth.site("tool").xpos), ("jaw", truth.body("jaw").xpos)):
        assert place(link, hand.transforms, "odom") == pytest.approx(true, abs=1e-5)
        assert bullet[link] == pytest.approx(true, abs=1e-5)


def test_it_leaves_to_the_users_nodes_what_they_publish_before_it_or_after(tf, lab):
    def theirs(parent, child):
        transform = TransformStamped(child_frame_id=child)
        transform.header.frame_id = parent
        return tf(transforms=[transform])

    def ours(topic):
        found = [m.transforms for m in listener.heard[topic]]
        return [{t.child_frame_id for t in each} for each in found if len(each) != 1]

    node, listener = lab.operator.node, Listener(lab.operator.node, tf, "/arm/")
    mount = node.create_publisher(tf, "/arm/tf_static", LATCHED)
    mount.publish(theirs("trolley", "base_link"))
    feed(lab, "/arm/joint_states", arm_state())
    start(lab, "arm", "so101.launch.xml", bundle=pretrained("so101"))
    lab.expect("it spoke", 60, lambda: listener.ready() and len(ours("tf")) > 10)
    links = {"shoulder", "upper_arm", "lower_arm", "wrist", "gripper", "jaw"}
    assert all(each == links for each in ours("tf"))  # and its own echo has not silenced it

    feed(lab, "/arm/tf", theirs("gripper", "jaw"))
    mount.publish(theirs("gripper", "tool"))
    node.create_publisher(String, "/arm/robot_description", LATCHED)
    said = "leaves /arm/robot_description"
    lab.expect("it gave way", 20, lambda: ours("tf_static") and said in lab.output_of("arm"))
    lab.expect("it left the jaw", 20, lambda: ours("tf")[-1] == links - {"jaw"})
    assert ours("tf_static") == [set()]
    assert lab.output_of("arm").count("leaves jaw") == 1


def test_without_tf2_msgs_it_says_so_once_and_publishes_the_rest(lab):
    Path("tf2_msgs.py").write_text("raise ImportError")  # `python -m` looks here first
    Path("own.urdf").write_text(own := described("so101").urdf.replace('"gripper" t', '"claw" t'))
    start(lab, "arm", "so101.launch.xml", bundle=pretrained("so101"), urdf="own.urdf")
    feed(lab, "/arm/joint_states", arm_state())
    listener = Listener(lab.operator.node, None, "/arm/")
    lab.expect("it spoke", 60, lambda: listener.heard["robot_description"])
    lab.processes["arm"].terminate()
    assert (listener.urdf, lab.processes["arm"].wait(20)) == (own, 0)
    assert lab.output_of("arm").count("tf2_msgs is not installed") == 1
    assert "no moving joint named gripper" in lab.output_of("arm")


def test_a_real_car_is_placed_by_its_own_localisation():
    for base, expected in (("twin", "all"), ("twist", "body")):
        launch_file.commands(launch_file.path_of("car"), {"bundle": "b", "base": base}, Path())
        given = yaml.safe_load(Path("tf_node.yaml").read_text())["/**"]["ros__parameters"]
        assert given["tf"] == expected


def test_the_layouts_show_the_frames_and_topics_that_are_published():
    rviz = yaml.safe_load((ROOT / "launch/realward.rviz").read_text())["Visualization Manager"]
    frames = rviz["Global Options"]["Fixed Frame"], rviz["Views"]["Current"]["Target Frame"]
    shown = [
        d[key]["Value"] for d in rviz["Displays"] for key in d if d["Value"] and "Topic" in key
    ]
    assert frames == (ODOM_FRAME, BASE_FRAME)
    assert shown and {f"/{topic}" for topic in shown} <= TYPES.keys()

    foxglove = json.loads((ROOT / "launch/realward.foxglove.json").read_text())
    panels = foxglove["configById"]
    assert all(f'"{name}"' in json.dumps(foxglove["layout"]) for name in panels)
    topics = [layer["topic"] for layer in panels["3D!robot"]["layers"].values() if "topic" in layer]
    topics += [path["value"] for panel in panels.values() for path in panel.get("paths", [])]
    assert {topic.removeprefix("/twin").partition(".")[0] for topic in topics} <= TYPES.keys()
    assert panels["3D!robot"]["followTf"] == BASE_FRAME
