"""The table of topics, and what keeps the generic nodes generic."""

import ast
import re
import runpy
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Float32MultiArray, Header

from helpers import ROOT, pretrained
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_ros.topics import messages
from realward_ros.topics.publishers import publishers
from realward_ros.topics.table import Table
from realward_ros.topics.topic import Sender

PACKAGE = ROOT / "ros2_ws/src/realward_ros"
PLAIN = Manifest("kiln", "oven", 50.0, (), (), 0)


def wired(message):
    return deserialize_message(serialize_message(message), type(message))


def names(bindings):
    return " ".join(binding.topic.name for binding in bindings)


@pytest.mark.parametrize(
    ("policy", "read", "written"),
    [
        ("go2", "imu joint_states cmd_vel_override cmd_vel", "joint_command"),
        ("crazyflie", "odom target", "rotor_thrust"),
        ("carl", "scene", "car_command"),
        ("so101", "joint_states image_NAME instruction", "joint_trajectory"),
    ],
)
def test_each_robot_has_its_documented_topics(policy, read, written):
    manifest = Manifest.read(pretrained(policy))
    table = Table(Parameters(), manifest)
    assert names(table.bind(manifest.inputs, Sender.ROBOT, Sender.USER)) == read
    (binding,) = table.bind(manifest.outputs, Sender.POLICY)
    assert binding.topic.name == written
    values = {c.name: np.arange(c.size, dtype=float).reshape(c.shape) for c in manifest.outputs}
    np.testing.assert_equal(binding.read(wired(binding.write(values))), values)


@pytest.mark.parametrize(
    ("name", "shape", "topic"),
    [
        ("heat", (2, 3), "heat"),
        ("speed", (1,), "speed"),  # only a car's is in a scene
        ("position", (1,), "position"),
        ("position", (3,), "odom"),
        ("linear_velocity", (3,), "odom"),
        ("angular_velocity", (3,), "imu"),
        ("joint_position", (2,), "joint_position"),  # without labels, it cannot be bound by name
    ],
)
def test_any_reading_of_a_new_robot_travels_without_a_row_of_its_own(name, shape, topic):
    (binding,) = Table(Parameters(), PLAIN).bind([Channel(name, shape)], Sender.ROBOT)
    values = {name: 1.0 + np.arange(np.prod(shape)).reshape(shape)}
    assert binding.topic.name == topic
    np.testing.assert_equal(binding.read(wired(binding.write(values))), values)


def test_a_policy_gets_its_spin_from_the_imu_of_a_robot_whose_odometry_carries_it_too():
    spin = Channel("angular_velocity", (3,))
    sensors = [Channel("position", (3,)), spin, Channel("linear_acceleration", (3,))]
    manifest, sent = Manifest("rover", "rover", 50.0, (spin,), (), 0), {}
    program = SimpleNamespace(
        publisher=lambda _, topic: SimpleNamespace(publish=lambda m: sent.update({topic: m}))
    )
    table = Table(Parameters(), manifest)
    for publisher in publishers(program, table, sensors, manifest).values():
        publisher.offer({c.name: np.array([1.0, 2.0, 3.0]) for c in sensors}, 0.0, None)
    (binding,) = table.bind(manifest.inputs, Sender.ROBOT)
    assert list(sent) == ["odom", "imu"] and sent["imu"].linear_acceleration.z == 3
    assert binding.read(wired(sent["imu"]))[spin.name].tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["angular_velocity", "linear_acceleration"])
def test_what_an_imu_does_not_measure_is_refused_and_not_read_as_zero(name):
    with pytest.raises(InputError, match=f"carries no {name}"):
        messages.read_imu(messages.imu({"orientation": np.eye(4)[0]}), [name])


def test_an_array_carries_a_stamp_and_a_sender_and_one_of_a_stranger_has_neither():
    header, message = Header(frame_id="kiln:0a@b"), messages.array(np.ones(2))
    header.stamp.sec, header.stamp.nanosec = 1_800_000_000, 42
    assert messages.header_of(message) is None
    messages.set_header(message, header.stamp, header.frame_id)
    assert isinstance(message, Float32MultiArray) and messages.header_of(wired(message)) == header
    for label in ("rows", "kiln@9999999999:0"):
        message.layout.dim[0].label = label
        assert messages.header_of(message) is None


def test_the_generic_nodes_name_no_robot_or_family():
    particular = re.compile(r"go2|so_?101|crazyflie|quadrotor|legged|(\b|_)car(\b|_)|\.arm\b|arm_")
    found = []
    for path in (PACKAGE / "realward_ros").rglob("*.py"):
        if "robots" in path.relative_to(PACKAGE).parts:
            continue
        tree = ast.parse(path.read_text("utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                node.value.value = ""  # a docstring may give an example
        code = ast.unparse(tree).lower().replace(".arm()", "")  # the verb
        found += [(path.name, match[0]) for match in particular.finditer(code)]
    assert found == []


def test_a_robots_two_installs_declare_the_entry_points_of_the_full_one(monkeypatch):
    def declared(folder):
        groups = tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        return {
            (group, f"{name} = {target}")
            for group, entries in groups["entry-points"].items()
            for name, target in entries.items()
            if target.startswith(("realward_hardware", "realward_ros"))
        }

    ament = {}
    monkeypatch.chdir(PACKAGE)
    monkeypatch.setattr("setuptools.setup", lambda **given: ament.update(given["entry_points"]))
    runpy.run_path("setup.py")
    assert "watchdog_node = realward_ros.robots.watchdog_node:main" in ament.pop("console_scripts")
    theirs = {(group, line) for group, lines in ament.items() for line in lines}
    assert declared("hardware") | theirs == declared(".")
    assert all("= realward_hardware." in line for _, line in declared("hardware"))
