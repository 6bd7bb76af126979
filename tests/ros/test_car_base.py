"""The car's nodes beside a real base's topics, in this process and on loopback."""

import contextlib
import re
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("visualization_msgs")
import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Path as Route
from rclpy.executors import SingleThreadedExecutor
from std_msgs.msg import Header

from helpers import pretrained
from realward.rehearsal.ros import loopback
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.roads.opendrive import parse_map
from realward_ros import node
from realward_ros.robots import car_messages
from realward_ros.robots.car_link import CarLink
from realward_sim.driving.towns import generate_town

SALOON = {"base": "twist", "max_speed": 5, "wheelbase": 2.8, "length": 4.8, "width": 1.9}


@pytest.fixture
def start(tmp_path):
    """Begins ROS 2 with these parameters, and gives a function that spins nodes until something."""

    def begin(**parameters):
        words = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
        rclpy.init(args=["--ros-args", "-r", "__ns:=/bench", *words])
        stack.callback(rclpy.shutdown)
        return spin

    def spin(nodes, until):
        executor, deadline = SingleThreadedExecutor(), time.monotonic() + 30
        for each in nodes:
            executor.add_node(each)
        while not until():
            assert time.monotonic() < deadline
            executor.spin_once(0.02)
        executor.shutdown()

    with contextlib.ExitStack() as stack:
        stack.enter_context(loopback.environment(loopback.spare_domains()[0], tmp_path))
        yield begin


def link():
    program = node.Program("driver_node")
    return program.node, CarLink(program, Manifest.read(pretrained("carl")), False).driver


def blockers(driver):
    return "; ".join(fault.message for fault in driver.status().blockers)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"base": "twist"}, "its own max_speed, wheelbase, length, width"),
        (SALOON | {"max_odometry_age": 250}, "max_odometry_age is 250"),
        (SALOON | {"centre_ahead": 14}, "outside a car of 4.8 m"),
    ],
)
def test_a_real_base_needs_its_own_size_and_limits_in_the_right_units(start, parameters, words):
    start(**parameters)
    with pytest.raises(InputError, match=words):
        link()


def test_a_model_car_is_not_armed_with_a_saloons_policy(start):
    start(**SALOON | {"wheelbase": 0.33, "length": 0.55, "width": 0.3})
    assert "trained for a wheelbase of 2.7 to 3 m" in blockers(link()[1])


@pytest.mark.parametrize(("base", "lights"), [("twist", False), ("twin", True)])
def test_only_a_twin_is_given_lights_that_its_map_lacks(start, base, lights):
    town = re.sub("<signals>.*?</signals>", "", generate_town(1), flags=re.DOTALL)
    Path("town.xodr").write_text(town)
    spin = start(**SALOON | {"base": base, "map": "town.xodr"})
    driver_node, driver = link()
    plans = []
    driver.follow = plans.append
    ends = parse_map(town, "town").points.position[np.array([0, 3])]
    route = car_messages.path(ends, Header(frame_id="map"))
    driver_node.create_publisher(Route, "route", node.LATCHED).publish(route)
    spin([driver_node], lambda: plans and not isinstance(plans[-1], str))
    assert bool(plans[-1].road_map.signals) == lights


def test_it_gives_way_to_another_publisher_but_not_to_its_watchdog(start):
    from realward_ros.robots.watchdog_node import WatchdogNode

    spin = start(**SALOON)
    (driver_node, driver), joystick = link(), rclpy.create_node("joystick")
    with pytest.MonkeyPatch.context() as patch:  # this process's parameters are the driver's
        patch.setattr(node.Program, "refuse_unknown_parameters", lambda _: None)
        watchdog = WatchdogNode()
    publisher = joystick.create_publisher(TwistStamped, "drive", 1)
    spin([driver_node], lambda: "/bench/joystick also publishes on" in blockers(driver))
    assert "watchdog" not in blockers(driver)
    assert "nothing listens to /bench/drive" in blockers(driver)
    joystick.destroy_publisher(publisher)
    joystick.create_subscription(TwistStamped, "drive", print, 1)
    spin([driver_node, watchdog.node], lambda: "/bench/drive" not in blockers(driver))
    assert driver.machine == "car /bench/drive"


def test_the_watchdog_brakes_a_base_that_was_left_moving_and_only_that(start):
    from realward_ros.robots.watchdog_node import WatchdogNode

    spin, heard = start(base="twist"), []
    watchdog, base = WatchdogNode(), rclpy.create_node("base")
    base.create_subscription(TwistStamped, "drive", lambda m: heard.append(m.twist.linear.x), 50)
    orders, nodes = base.create_publisher(TwistStamped, "drive", 1), [watchdog.node, base]
    spin(nodes, lambda: orders.get_subscription_count() == 2)

    def last_order(speed):
        message = TwistStamped()
        message.twist.linear.x = speed
        orders.publish(message)
        return time.monotonic()

    watchdog.asked_to_end, sent_at = True, last_order(0.0)
    spin(nodes, lambda: heard and time.monotonic() > sent_at + 0.5)
    assert heard == [0] and watchdog.finished()
    sent_at = last_order(8.0)
    spin(nodes, lambda: len(heard) > 2)
    assert heard[:3] == [0, 8, 0] and time.monotonic() - sent_at > 0.25
    assert not watchdog.finished()


@pytest.mark.parametrize("name", ["max_input_age", "model_deadline", "added_latency"])
def test_no_time_of_inference_node_can_be_given_in_milliseconds(start, name):
    from realward_ros.inference_node import InferenceNode

    start(bundle=pretrained("so101"), **{name: 3000})
    with pytest.raises(InputError, match=f"{name} is 3000"):
        InferenceNode()
