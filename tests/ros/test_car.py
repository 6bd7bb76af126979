"""The car's messages, its launch file, and the verdicts on its faults."""

import importlib.util
import math
import sys
from dataclasses import field, make_dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

pytest.importorskip("rclpy")
pytest.importorskip("visualization_msgs")
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.serialization import deserialize_message, serialize_message
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from realward.families.car import adviser_faults
from realward.families.car.scenario import judge_stop
from realward.rehearsal.ros import launch_file
from realward.rehearsal.ros.trial import Trial
from realward_hardware.drivers.car.driver import Order
from realward_hardware.errors import InputError
from realward_hardware.perception import Obstacle
from realward_hardware.robots.car import Body
from realward_ros import slow_work
from realward_ros.robots import advising, car_messages

TURNING, STOPPING = Order(-2.0, 0.2, 9.4, False), Order(-5.0, -0.1, 8.5, True)
ALWAYS = {"driver_node", "policy_node", "watchdog_node", "tf_node"}


def header(seconds=7.0, frame="map"):
    return Header(stamp=Time(sec=int(seconds), nanosec=round(seconds % 1 * 1e9)), frame_id=frame)


def wired(message):
    return deserialize_message(serialize_message(message), type(message))


def test_boxes_keep_their_velocity_and_an_empty_scene_its_stamp():
    sent = [
        Obstacle(3, Body(1.0, -2.0, 0.5, 2.5, -4.0, 3.0, 4.5, 1.8), directed=False),
        Obstacle(9, Body(7.0, 8.0, 0.0, -1.0, 0.0, 1.0, 0.6, 0.6, is_pedestrian=True)),
    ]
    reader = car_messages.BoxReader("map")
    got, stamp = reader.read(wired(car_messages.boxes(sent, header())))
    for ours, theirs in zip(sent, got, strict=True):
        assert vars(theirs.body) == pytest.approx(vars(ours.body))
        assert (theirs.number, theirs.directed) == (ours.number, ours.directed)
    assert reader.read(car_messages.boxes([], header(8.0))) == ([], 8.0)
    assert stamp == 7.0


def test_boxes_without_a_velocity_as_from_carlas_bridge_get_one_and_odd_ones_are_refused():
    def scene(seconds, x, kind=Marker.CUBE, frame="map"):
        marker = Marker(header=header(seconds, frame), id=41, type=kind)
        marker.pose.position.x, marker.pose.position.z = x, 0.8
        marker.scale.x, marker.scale.y, marker.scale.z = 4.0, 2.0, 1.6
        return MarkerArray(markers=[marker, Marker(type=Marker.TEXT_VIEW_FACING)])

    reader = car_messages.BoxReader("map")
    reader.read(scene(7.0, 10.0))
    (obstacle,), _ = reader.read(scene(7.05, 9.6))
    assert (obstacle.body.vx, obstacle.body.z) == pytest.approx((-8, 0))
    for odd, word in [({"kind": Marker.LINE_LIST}, "not a cube"), ({"frame": "lidar"}, "frame")]:
        with pytest.raises(InputError, match=word):
            reader.read(scene(7.1, 9.2, **odd))


def test_a_route_in_another_frame_and_lights_from_a_failing_source_are_not_believed():
    route = serialize_message(car_messages.path(np.array([[1.0, 2, 3]]), header()))
    assert car_messages.read_path(route, "map").tolist() == [[1, 2, 3]]
    with pytest.raises(InputError, match="its frame is 'map'"):
        car_messages.read_path(route, "odom")
    message = car_messages.lights({"12": "green"}, header())
    assert car_messages.read_lights(wired(message)) == {"12": "green"}
    message.status[0].level = DiagnosticStatus.STALE
    assert car_messages.read_lights(message) == {"12": ""}


def test_a_twist_turns_a_steering_controllers_wheels_by_the_angle_that_was_meant():
    twist = wired(car_messages.base_message("twist", 2.5)[1](TURNING)).twist
    assert math.atan(twist.angular.z * 2.5 / twist.linear.x) == pytest.approx(0.2)
    assert twist.linear.x == 9.4
    with pytest.raises(InputError, match="Did you mean 'ackermann'"):
        car_messages.base_message("ackerman", 2.5)


@pytest.fixture
def ackermann(monkeypatch):
    """What passes a message over the wire. ackermann_msgs has no wheel, so where it is not
    installed, classes with its fields stand in, and nothing is serialised."""
    if importlib.util.find_spec("ackermann_msgs"):
        return wired
    names = "steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk"
    drive = make_dataclass("AckermannDrive", [(name, float, 0.0) for name in names], slots=True)
    parts = [("drive", drive), ("header", Header, field(default_factory=Header))]
    stamped = make_dataclass("AckermannDriveStamped", parts, slots=True)
    module = SimpleNamespace(AckermannDrive=drive, AckermannDriveStamped=stamped)
    monkeypatch.setitem(sys.modules, "ackermann_msgs.msg", module)
    return lambda message: message


def test_an_ackermann_base_gets_a_magnitude_and_carlas_bridge_a_sign(ackermann):
    def fields(base, order):
        message = ackermann(car_messages.base_message(base, 2.5)[1](order))
        drive = message.drive if base == "ackermann" else message
        return drive.acceleration, drive.steering_angle, drive.speed

    assert fields("carla", TURNING) == pytest.approx((-2, 0.2, 9.4))
    assert fields("ackermann", TURNING) == pytest.approx((2, 0.2, 9.4))
    assert fields("ackermann", STOPPING) == pytest.approx((5, -0.1, 0))
    assert fields("ackermann", Order(0.0, 0.0, 3.0, False))[0] > 0


def test_the_launch_arguments_choose_the_processes_and_topics(tmp_path):
    def launch(**arguments):
        found = launch_file.commands(launch_file.path_of("car"), arguments, tmp_path)
        given = yaml.safe_load((tmp_path / "driver_node.yaml").read_text())
        return found, given["/**"]["ros__parameters"]["launch.centre_ahead"]

    found, centre = launch(bundle="b")
    assert ({*found}, centre) == ({"twin", "obstacles_node", *ALWAYS}, "")
    found, centre = launch(bundle="b", base="carla", obstacles="boxes", drive_topic="/carla/cmd")
    assert ({*found}, float(centre)) == (ALWAYS, 0)
    assert all("drive:=/carla/cmd" in found[name] for name in ("driver_node", "watchdog_node"))
    found, _ = launch(bundle="b", base="twist", adviser="vlm", image_topic="/front/image_raw")
    assert "image:=/front/image_raw" in found["inference_node"]


@pytest.mark.parametrize(
    ("at_rest", "offset", "failure"),
    [(True, 0.5, None), (False, 0.5, "rest"), (True, 1.5, "1.4 m")],
)
def test_the_verdict_on_a_stop_can_fail(at_rest, offset, failure):
    log = {"time": [9, 10, 11], "position": [[0, 0], [1, 1], [4, 5]], "offset": [3, 0.1, offset]}
    log = {name: np.array(rows) for name, rows in (log | {"on_floor": [0, 0, at_rest]}).items()}
    metres, failures = judge_stop(Trial("estop", 10, log, [], False, ""))
    assert metres == 5
    assert [failure in text for text in failures] == [True] * bool(failure)


@pytest.mark.parametrize(
    ("caps", "speed", "failure"),
    [
        ([3, 3, 3, np.nan], 3.1, None),
        ([3, 3, 3, 3], 3.1, "stayed in force"),
        ([3, np.nan, 3, np.nan], 3.1, "nothing was shown"),
        ([3, 3, 3, np.nan], 4.0, "drove at 4.0"),
    ],
)
def test_the_verdict_on_advice_can_fail(caps, speed, failure):
    times, log = np.array([0, 9, 10.5, 12.5]), {"time": [0, 13], "speed": [speed, speed]}
    found = adviser_faults.judge(times, np.array(caps), [("slow_model", (10, 13))], 1, log, True)
    assert [failure in text for text in found] == [True] * bool(failure)


def test_a_bad_adviser_is_refused_and_a_key_in_its_address_is_not_repeated(refused):
    words = ("rehearse", "policy=carl", "mission.obstacles=boxes")
    assert "with ros=true" in refused(*words, "adviser=vlm")
    assert "none of vlm, remote" in refused(*words, "ros=true", "adviser=smol")
    remote = ("adviser=remote", "adviser_model=m", "adviser_url=http://me:hunter22@127.0.0.1/v1")
    assert "hunter22" not in refused(*words, "ros=true", *remote, "out=out")
    assert not list(Path().glob("out/*"))


def test_a_remote_adviser_gives_up_on_a_request_before_it_would_count_as_hung():
    _, options = advising.model_of("remote", "m", "http://127.0.0.1/v1")
    attempts, timeout = options["attempts"], options["timeout"]
    one_request = attempts * (timeout + 0.5) + options["longest_wait"]
    assert 2 * one_request < slow_work.DEADLINE  # a reply that is cut off is asked for again
