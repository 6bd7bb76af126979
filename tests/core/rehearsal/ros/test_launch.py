"""The launch files of the Go2 and the Crazyflie, and the verdict on a fault."""

import ipaddress
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("cyclonedds")
from helpers import ROOT, pretrained
from realward.rehearsal.ros import launch_file
from realward.rehearsal.ros.session import Launch, launched
from realward.rehearsal.ros.trial import Trial
from realward_hardware.errors import InputError
from realward_ros import launch_arguments

PACKAGE = "ros2_ws/src/realward_ros"


def udp_addresses(pid):
    links = {link.readlink().name for link in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/udp").read_text().splitlines()[1:]]
    ours = [row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in links]
    return {str(ipaddress.ip_address(bytes.fromhex(text)[::-1])) for text in ours}


def test_a_wrong_bundle_and_a_dry_run_block_arming_and_ros_stays_on_loopback(monkeypatch):
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "OFF")  # the user's own is set aside
    with launched(Launch("go2", {"bundle": pretrained("g1"), "dry_run": "true"})) as session:
        says = session.operator.says
        session.expect("it named the joint", 90, lambda: "lacks the joint left_hip" in says())
        assert "the bundle is for the robot 'g1'" in says()
        accepted, reason = session.operator.call("arm")
        assert not accepted
        assert "dry run" in reason
        assert session.operator.call("estop")[0] is False  # it has reached no motor
        assert udp_addresses(session.processes["policy_node"].pid) == {"127.0.0.1"}
        assert not session.interrupt()["safe"].any()  # it stood in sport mode throughout
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "OFF"


@pytest.mark.parametrize(
    ("robot", "key", "value"), [("go2", "interface", "eth0"), ("crazyflie", "uri", "radio://0")]
)
def test_the_twin_is_the_default_and_one_argument_replaces_it(robot, key, value, tmp_path):
    path = launch_file.path_of(robot)
    assert "twin" in launch_file.commands(path, {"bundle": "b"}, tmp_path)
    assert "twin" not in launch_file.commands(path, {"bundle": "b", key: value}, tmp_path)
    assert f"{key}: {value}" in (tmp_path / "driver_node.yaml").read_text()


REAL = {
    "go2": {"interface": "eth0"},
    "crazyflie": {"uri": "radio://0"},
    "car": {"base": "twist"},
    "so101": {"port": "/dev/ttyACM0"},
}


def started(robot, **arguments):
    return launch_file.commands(launch_file.path_of(robot), {"bundle": "b", **arguments}, Path())


@pytest.mark.parametrize("robot", REAL)
def test_a_twin_and_a_real_robot_share_no_name(robot):
    for namespace, arguments in (("/twin", {}), ("/", REAL[robot])):
        nodes = [words for name, words in started(robot, **arguments).items() if name != "twin"]
        assert all(f"__ns:={namespace}" in words for words in nodes)


@pytest.mark.parametrize("robot", REAL)
def test_a_misspelt_or_idle_argument_stops_the_launch(robot):
    with pytest.raises(InputError, match="Did you mean 'dry_run'"):
        started(robot, dryrun="true", **REAL[robot])
    with pytest.raises(InputError, match="starts no twin"):
        started(robot, twin="seed=1", **REAL[robot])
    started(robot, max_speed="1", **REAL[robot])
    assert any("launch.max_speed: '1'" in file.read_text() for file in Path().glob("*.yaml"))
    actions = [element.tag for element in ElementTree.parse(launch_file.path_of(robot)).getroot()]
    assert actions.index("include") < min(actions.index("node"), actions.index("executable"))


def test_a_topic_that_would_never_reach_a_twin_is_refused():
    with pytest.raises(InputError, match="front_topic:= would do nothing"):
        started("so101", front_topic="/camera")
    with pytest.raises(InputError, match="there is no adviser"):
        started("car", model="big")
    with pytest.raises(InputError, match="points or boxes"):
        started("car", obstacles="point")


def test_an_including_launch_file_keeps_its_own_arguments_but_not_a_misspelt_one():
    def problems(**values):
        ours = {"dry_run": "false", "max_speed": "1", "max_tilt": "", "max_stall": ""}
        return list(launch_arguments.problems(launch_file.path_of("go2"), None, ours | values))

    assert problems(use_rviz="true", map="lab.yaml", max_speed_1="1") == []
    assert "Did you mean 'dry_run'" in problems(dryrun="true")[0]


@pytest.mark.parametrize(
    ("safe", "modes", "failure"),
    [
        ([0, 1, 1, 1], ["active", "safe stop"], None),
        ([0, 0, 1, 1], ["active", "safe stop"], "took 0.200 s"),
        ([0, 1, 0, 1], ["active", "safe stop"], "the twin left"),
        ([0, 0, 0, 0], ["active", "safe stop"], "the twin never"),
        ([1, 1, 1, 1], ["active", "safe stop"], "already safe"),
        ([0, 1, 1, 1], ["active", "safe stop", "ramp"], "the driver left"),
    ],
)
def test_the_verdict_on_a_fault_can_fail(safe, modes, failure):
    times = np.array([9, 10.05, 10.2, 11])
    log = {"time": times, "safe": np.array(safe, bool)}
    _, failures = Trial("estop", 10, log, list(zip(times, modes, strict=False)), False, "").verdict(
        0.1
    )
    assert [failure in text for text in failures] == [True] * bool(failure)


def test_arming_for_the_next_fault_does_not_count_against_this_one():
    times = np.array([9, 10.05, 12])
    log = {"time": times, "safe": np.array([False, True, False])}
    modes = list(zip(times, ["active", "safe stop", "active"], strict=True))
    assert Trial("estop", 10, log, modes, False, "", ended=11).verdict(0.1)[1] == []


def test_an_added_key_that_is_misspelt_gets_a_suggestion(refused):
    assert "Did you mean 'mission'" in refused("rehearse", "policy=crazyflie", "+misson.laps=1")


def test_what_has_no_driver_or_no_such_fault_is_refused(refused):
    assert "crazyflie, go2" in refused("rehearse", "policy=g1", "ros=true")
    assert "on board" in refused("rehearse", "policy=crazyflie", "ros=true", "fault=policy_killed")
    assert "fault='gremlins'" in refused("rehearse", "policy=go2", "ros=true", "fault=gremlins")
    assert "crazyflie, go2" in refused("twin", "robot=g1")


def test_the_manuals_build_gives_the_nodes_the_virtual_environments_python():
    """As on Jazzy, colcon is installed outside that environment, and only visible from it."""
    assert "python -m colcon build" in (ROOT / "docs/ros.md").read_text("utf-8")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "env"], check=True)
    (packages,) = Path("env").glob("lib/*/site-packages")
    (packages / "system.pth").write_text(sysconfig.get_path("purelib"))
    python = Path("env/bin/python").absolute()
    for folder in (PACKAGE, "launch"):
        shutil.copytree(ROOT / folder, folder, symlinks=True)
    subprocess.run(
        [python, "-m", "colcon", "build"], cwd="ros2_ws", check=True, capture_output=True
    )
    installed = Path("ros2_ws/install/realward_ros")
    nodes = {path.name for path in (installed / "lib/realward_ros").iterdir()}
    assert nodes == {path.stem for path in Path(PACKAGE, "realward_ros").rglob("*_node.py")}
    assert str(python) in (installed / "lib/realward_ros/driver_node").read_text()[:400]
    for file in (ROOT / "launch").glob("*.*"):
        assert (
            installed / "share/realward_ros/launch" / file.name
        ).read_bytes() == file.read_bytes()
