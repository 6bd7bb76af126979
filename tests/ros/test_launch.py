"""The launch files of the Go2 and the Crazyflie, and the verdict on a fault."""

import ipaddress
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
pytest.importorskip("cyclonedds")
from helpers import ROOT, pretrained
from realward.ros import launch_file
from realward.ros.faults import Trial
from realward.ros.session import Launch, launched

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


def test_what_has_no_driver_or_no_such_fault_is_refused(refused):
    assert "go2 or crazyflie" in refused("rehearse", "policy=g1", "ros=true")
    assert "on board" in refused("rehearse", "policy=crazyflie", "ros=true", "fault=policy_killed")
    assert "fault='gremlins'" in refused("rehearse", "policy=go2", "ros=true", "fault=gremlins")
    assert "go2 or crazyflie" in refused("twin", "robot=g1")


def test_colcon_builds_the_package():
    for folder in (PACKAGE, "launch"):
        shutil.copytree(ROOT / folder, folder, symlinks=True)
    subprocess.run(
        [sys.executable, "-m", "colcon", "build"], cwd="ros2_ws", check=True, capture_output=True
    )
    installed = Path("ros2_ws/install/realward_ros")
    nodes = {path.name for path in (installed / "lib/realward_ros").iterdir()}
    assert nodes == {path.stem for path in Path(PACKAGE, "realward_ros").glob("*_node.py")}
    for file in (ROOT / "launch").iterdir():
        assert (
            installed / "share/realward_ros/launch" / file.name
        ).read_bytes() == file.read_bytes()
