"""The nodes as processes of their own, on real DDS, with the test as their only other peer."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
from geometry_msgs.msg import Transform, Twist
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data as best_effort
from sensor_msgs.msg import Image, Imu, JointState
from std_msgs.msg import Float32MultiArray, String
from trajectory_msgs.msg import JointTrajectory, MultiDOFJointTrajectoryPoint

from helpers import pretrained
from realward.rehearsal.ros import launch_file, loopback
from realward.rehearsal.ros.operator import Operator
from realward.rehearsal.ros.session import Session
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.perception.images import central_square
from realward_hardware.recording.reader import Recording
from realward_hardware.robots.arm import HOME, JOINTS
from realward_hardware.runtime import PolicyRunner
from realward_hardware.sentences import open_encoder
from realward_ros.parameters_file import check_parameters_file
from realward_ros.topics import images, messages
from realward_ros.topics.publishers import ReadingsPublisher


def command(node, **parameters):
    file = launch_file.write_parameters(Path(f"{node}.yaml"), "/**", parameters)
    words = ["--ros-args", "-r", "__ns:=/lab", "--params-file", str(file)]
    return [sys.executable, "-m", f"realward_ros.{node}", *words]


@pytest.fixture
def lab(tmp_path):
    with (
        loopback.environment(loopback.spare_domains()[0], tmp_path),
        contextlib.closing(Operator("/lab")) as operator,
    ):
        session = Session(tmp_path, operator)
        yield session
        session.kill()


def feed(session, sent, until):
    """Publishes each (publisher, message) at 100 Hz."""

    def step():
        for publisher, message in sent:
            publisher.publish(message)
        session.operator.wait(0.01)
        return until()

    for _ in range(3000):
        if step():
            return
    raise AssertionError(
        (session.operator.diagnostics, [session.output_of(n) for n in session.processes])
    )


def test_the_policy_node_names_what_it_lacks_and_then_answers_as_the_bundle_does(lab):
    node, says, answers = lab.operator.node, lambda: lab.operator.says("policy_node"), []
    bundle = Bundle.load(pretrained("go2"))
    target = bundle.manifest.outputs[0]
    lab.start(
        "policy",
        command("policy_node", bundle=str(bundle.folder), record="run.mcap", max_acceleration=5),
    )
    node.create_subscription(JointState, "joint_command", answers.append, 100)
    feed(lab, [], lambda: "/lab/imu is silent: nothing publishes it" in says())

    angles = np.array(target.default) + np.arange(12) / 100
    values = {
        "orientation": np.array([0.98, 0.06, -0.1, 0.16])
        / np.linalg.norm([0.98, 0.06, -0.1, 0.16]),
        "angular_velocity": np.array([0.1, -0.2, 0.3]),
        "joint_position": angles,
        "joint_velocity": np.arange(12) / 10,
    }
    imu = (
        node.create_publisher(Imu, "imu", best_effort),
        messages.imu(values | {"linear_acceleration": np.zeros(3)}),
    )
    joints = node.create_publisher(JointState, "joint_states", best_effort)

    def shuffled(order):
        chosen = {name: values[name][order] for name in ("joint_position", "joint_velocity")}
        return joints, messages.joint_state(chosen, [target.labels[i] for i in order])

    order = np.random.default_rng(0).permutation(12)
    feed(
        lab,
        [imu, shuffled(order[1:])],
        lambda: f"lacks the joint {target.labels[order[0]]}" in says(),
    )
    assert not answers

    whole = [imu, shuffled(order)]
    feed(lab, whole, lambda: says() == "running")
    expected = PolicyRunner(bundle).step(values | {"velocity_command": np.zeros(3)})["joint_target"]
    assert list(answers[0].name) == list(target.labels)
    assert list(answers[0].position) == pytest.approx(expected, abs=1e-5)
    assert {"loop rate (Hz)", "overruns"} <= lab.operator.diagnostics["policy_node"].keys()

    def velocity(topic, ahead):
        publisher = node.create_publisher(Twist, topic, 1)
        feed(lab, whole, publisher.get_subscription_count)
        return publisher, messages.twist(np.array([ahead, 0, 0]), 0)

    spoilt = velocity("cmd_vel", float("nan"))
    feed(lab, [*whole, spoilt], lambda: "cmd_vel was dropped" in says())
    count = len(answers) + 10
    feed(lab, [*whole, spoilt], lambda: len(answers) > count)  # and it goes on answering

    planner, remote = velocity("cmd_vel", 50.0), velocity("cmd_vel_override", -0.25)
    for extra in ([planner], [planner, remote], []):
        count = len(answers) + 50
        feed(lab, whole + extra, lambda: len(answers) > count)  # noqa: B023
    lab.processes["policy"].terminate()
    assert lab.processes["policy"].wait() == 0
    ahead = Recording.read(Path("run.mcap")).tracks["velocity_command"].values[:, 0]
    assert (ahead[0], ahead.max(), ahead.min(), ahead[-1]) == (0, 1, -0.25, 0)
    assert np.diff(ahead).max() == pytest.approx(0.1)  # 5 m/s² at 50 Hz


def test_the_same_node_runs_a_quadrotors_bundle(lab):
    node, answers, bundle = lab.operator.node, [], Bundle.load(pretrained("crazyflie"))
    lab.start("policy", command("policy_node", bundle=str(bundle.folder)))
    node.create_subscription(Float32MultiArray, "rotor_thrust", answers.append, 100)
    odometry, point = Odometry(), MultiDOFJointTrajectoryPoint(transforms=[Transform()])
    point.transforms[0].translation.z = 0.5
    sent = [
        (node.create_publisher(type(m), t, 1), m)
        for t, m in (("odom", odometry), ("target", point))
    ]
    feed(lab, sent, lambda: answers)
    assert sum(answers[0].data) > 0.03 * 9.81  # it climbs


def test_the_inference_node_answers_as_the_bundle_does_and_names_a_bad_camera(lab):
    node, says, chunks = lab.operator.node, lambda: lab.operator.says("inference_node"), []
    bundle, joints = (
        Bundle.load(pretrained("so101_sft")),
        node.create_publisher(JointState, "joint_states", 1),
    )
    lab.start("model", command("inference_node", bundle=str(bundle.folder), record="run.mcap"))
    node.create_subscription(JointTrajectory, "joint_trajectory", chunks.append, 100)
    state = messages.joint_state({"joint_position": np.array(HOME[::-1])}, JOINTS[::-1])
    scene = (
        np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    sides = {c.name: c.shape[0] for c in bundle.manifest.inputs if c.name.startswith("image_")}
    frame = images.image(scene[..., ::-1])
    frame.encoding, state.header.stamp.sec = "bgr8", 70
    sent = [
        (joints, state),
        *((node.create_publisher(Image, n, best_effort), frame) for n in sides),
    ]

    def live(until):
        def flicker():  # in the margin, which is cropped away
            frame.data[0] = (frame.data[0] + 1) % 256
            return until()

        feed(lab, sent, flicker)

    live(lambda: says() == "/lab/instruction is silent: nothing publishes it")
    told, encoder = node.create_publisher(String, "instruction", 1), open_encoder(bundle.manifest)
    live(told.get_subscription_count)
    for text in ("lift the red cube", "push the blue ball to the zone"):
        told.publish(String(data=text))
        live(lambda: lab.operator.diagnostics["inference_node"]["instruction"] == text)  # noqa: B023
        count = len(chunks) + 1
        live(lambda: len(chunks) > count)  # noqa: B023
        seen = {name: central_square(scene, side) for name, side in sides.items()}
        seen |= {"instruction": encoder.encode([text])[0], "joint_position": HOME}
        expected = PolicyRunner(bundle).step(seen)["joint_target"]
        assert messages.read_trajectory(chunks[-1], JOINTS, 30) == pytest.approx(expected, abs=1e-5)
    assert chunks[-1].header.stamp.sec == 70

    feed(lab, sent, lambda: "/lab/image_front is frozen" in says())
    frame.header.stamp.sec = 69
    live(lambda: "/lab/image_front is stale: its stamps are 1.00 s behind" in says())
    frame.header.stamp.sec, frame.encoding = 70, "bayer_rggb8"
    live(lambda: "its encoding is 'bayer_rggb8'" in says())
    frame.encoding = "bgr8"
    live(lambda: says() == "running")
    told.publish(String(data="x" * 300))
    live(lambda: "over the limit of 256" in says())
    lab.processes["model"].terminate()
    assert lab.processes["model"].wait() == 0
    recorded = Recording.read(Path("run.mcap")).tracks
    assert (recorded["image_front"].values[0] == seen["image_front"].ravel()).all()


@pytest.mark.parametrize("socket_limit", ["this host's", "212992"])
def test_full_size_frames_arrive(lab, socket_limit):
    """With a stock kernel's small sockets, shared memory carries them. Each waits for the last."""
    setup = f"discovery.SOCKET_LIMIT = Path({str(Path('limit').absolute())!r})"
    Path("limit").write_text(socket_limit)
    for name, program in (("echo", ECHO), ("camera", CAMERA)):
        text = program.format(setup if socket_limit.isdigit() else "")
        lab.start(name, [sys.executable, "-c", text])
    assert lab.processes["camera"].wait(90) == 0, lab.output_of("camera")


START = """
import numpy as np, rclpy
from pathlib import Path
from sensor_msgs.msg import Image
from std_msgs.msg import Bool
from realward_ros import discovery, node
from realward_ros.topics import images
{}
discovery.confine()
rclpy.init()
me = rclpy.create_node("test")
"""
ECHO = f"""{START}
seen = me.create_publisher(Bool, "seen", node.LATCHED)
me.create_subscription(Image, "image", lambda _: seen.publish(Bool()), node.NEWEST)
rclpy.spin(me)
"""
CAMERA = f"""{START}
frames, answers = me.create_publisher(Image, "image", 1), []
me.create_subscription(Bool, "seen", answers.append, node.LATCHED)
def arrives():
    answers.clear()
    frames.publish(images.image(np.zeros((720, 1280, 3), np.uint8)))
    for _ in range(20):
        rclpy.spin_once(me, timeout_sec=0 if answers else 0.1)
    return bool(answers)
assert any(arrives() for _ in range(20))  # once they have found each other
assert all(arrives() for _ in range(30))
"""


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"bundle": str(pretrained("go2"))}, "Run it with policy_node"),
        ({"adviser": "no_such_package:load"}, "No module named 'no_such_package'"),
    ],
)
def test_a_model_that_cannot_serve_ends_the_inference_node_with_its_reason(lab, parameters, reason):
    ends_with(command("inference_node", **parameters), reason)


def ends_with(argv, reason):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert reason in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"max_tlit": 0.5}, "Did you mean 'max_tilt'?"),
        ({"max_tilt": -1}, "should be above 0"),
        ({"launch.max_stall": "170"}, "max_stall is 170, but must be above 0 and at most 0.3"),
        ({"dry_run": "yes please"}, "should be like False"),
        ({"interface": "eth99"}, "no network interface 'eth99'"),
        ({"bundle": "nowhere"}, "is not a bundle"),
        ({"bundle": str(pretrained("g1"))}, "no driver for 'g1'"),
    ],
)
def test_a_bad_parameter_ends_the_driver_with_its_reason(lab, parameters, reason):
    usual = {"bundle": str(pretrained("go2")), "twin_domain": loopback.spare_domains()[0]}
    ends_with(command("driver_node", **usual | parameters), reason)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("/**/driver_node: {ros__parameters: {dry_run: true}}", "as in dry_run:=VALUE"),
        ("/**/driver: {ros__parameters: {max_tilt: 0.5}}", "has the section"),
        ("/**/driver_node: {max_tilt: 0.5}", "under ros__parameters"),
        ("", "no sections"),
    ],
)
def test_what_ros_would_ignore_in_a_parameters_file_is_refused(text, reason):
    Path("mine.yaml").write_text(text)
    with pytest.raises(InputError, match=reason):
        check_parameters_file(Path("mine.yaml"))


def test_readings_that_come_in_parts_make_one_message():
    class Sent(list):
        publish = list.append

    sent = Sent()
    publisher = ReadingsPublisher(sent, ["a", "b"], dict, rate_hz=1)
    for now, readings in enumerate([{"a": 1}, {"c": 0}, {"a": 2, "b": 3}, {"b": 4}, {"a": 5}]):
        publisher.offer(readings, now, None)
    assert sent == [{"a": 2, "b": 3}, {"a": 5, "b": 4}]
