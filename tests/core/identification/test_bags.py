"""Bags of the standard topics, with what else a real robot's bag holds."""

import json
from pathlib import Path

import numpy as np
import pytest
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from helpers import realward
from realward.identification.readers import read_log

STORE = get_typestore(Stores.ROS2_JAZZY)
ODOM, IMU, JOY = "nav_msgs/msg/Odometry", "sensor_msgs/msg/Imu", "sensor_msgs/msg/Joy"
JOINTS, STRING = "sensor_msgs/msg/JointState", "std_msgs/msg/String"


def message(kind, values, prefix=""):
    """Zeros, but for these values by their dotted names."""
    fields = {}
    for name, (node, detail) in STORE.fielddefs[kind][1]:
        if node is Nodetype.NAME:
            fields[name] = message(detail, values, f"{prefix}{name}.")
        elif node is Nodetype.BASE:
            fields[name] = values.get(prefix + name, "" if detail[0] == "string" else 0)
        else:
            given, element = values.get(prefix + name, [0] * detail[1]), detail[0][1][0]
            fields[name] = given if element == "string" else np.array(given, element)
    return STORE.types[kind](**fields)


def write_bag(name, messages):
    with Writer(Path(name), version=9) as bag:
        topics = {}
        for time, topic, kind, values in messages:
            if topic not in topics:
                topics[topic] = bag.add_connection(topic, kind, typestore=STORE)
            content = STORE.serialize_cdr(message(kind, values), kind)
            bag.write(topics[topic], 10**18 + round(time * 1e9), content)


@pytest.mark.parametrize("mode", ["active", "another node's"])
def test_a_cars_bag_is_fitted_whatever_else_it_holds(hidden_robots, capsys, mode):
    drawn = hidden_robots.car(np.random.default_rng(2), Path("csv"), seconds=30, sensed=False)
    messages = [(0, "/ego/mode", STRING, {"data": mode})]
    for time, speed, yaw_rate, *commands, _ in np.loadtxt("csv/log.csv", delimiter=",", skiprows=1):
        odom = {"twist.twist.linear.x": speed, "twist.twist.angular.z": yaw_rate}
        odom |= {"pose.pose.position.x": 500 + time, "pose.pose.orientation.w": 1}
        messages += [
            (time, "/ego/odom", ODOM, odom),
            (time, "/ego/car_command", JOY, {"axes": commands}),
            (time, "/joint_states", JOINTS, {"name": ["wheel"], "position": [20 * time]}),
        ]
    write_bag("my bag", messages)
    assert realward("identify", "robot=car", "log=my bag", "threads=1", "out=fit") == 0
    assert "the supervisor overrides" in capsys.readouterr().out
    found = json.loads(Path("fit/parameters.json").read_text())
    gain = drawn.truth["curvature_gain"]
    assert found["curvature_gain"]["value"] == pytest.approx(gain, rel=0.05)
    assert not found["acceleration_gain"]["identifiable"]


@pytest.mark.parametrize(
    "unmeasured", [{}, {"orientation.w": 1, "orientation_covariance": [-1] + [0] * 8}]
)
def test_an_imu_without_an_orientation_leaves_that_of_the_odometry(unmeasured):
    odom = {"pose.pose.orientation.z": 1, "twist.twist.linear.x": 2}
    topics = [("/odom", ODOM, odom), ("/imu", IMU, unmeasured | {"linear_acceleration.z": 9.8})]
    write_bag("bag", [(step / 100, *topic) for step in range(20) for topic in topics])
    signals = read_log(Path("bag")).signals
    assert signals["linear_velocity"].values[0] == pytest.approx([-2, 0, 0])
    assert signals["linear_acceleration"].values[0] == pytest.approx([0, 0, 9.8])
