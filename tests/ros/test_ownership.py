"""Who can move a robot: its emergency stop, a second driver, and another host."""

import contextlib
import os
import pty
import secrets
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("rclpy")
pytest.importorskip("cyclonedds")
from helpers import pretrained
from realward.rehearsal.ros import launch_file, loopback
from realward.rehearsal.ros.session import Launch, launched
from realward_hardware.errors import InputError
from realward_ros import discovery

GO2 = {"bundle": str(pretrained("go2"))}


@contextlib.contextmanager
def terminal(namespace):
    """An estop_node. Gives a way to type, and a way to read all that it has shown."""
    ours, theirs = pty.openpty()
    words = ["-m", "realward_ros.estop_node", "--ros-args", "-r", f"__ns:={namespace}"]
    with Path("screen").open("w") as screen:
        node = subprocess.Popen([sys.executable, *words], stdin=theirs, stdout=screen)
    try:
        yield lambda key: os.write(ours, key), Path("screen").read_text
    finally:
        node.terminate()
        node.wait()
        os.close(ours)
        os.close(theirs)


def test_a_key_stops_it_and_only_the_reset_releases_it():
    with launched(Launch("go2", GO2 | {"estop_timeout": "2"})) as session:
        operator, expect = session.operator, session.expect
        expect("it asked for a heartbeat", 90, lambda: "no heartbeat" in operator.says())
        with terminal(operator.node.get_namespace()) as (press, screen):
            session.arm()
            assert "have stopped" not in screen()
            press(b"\x13")  # Ctrl-S, which would otherwise freeze the terminal
            expect("the terminal showed the stop", 10, lambda: "have stopped" in screen())
            assert not operator.call("disarm")[0]
            assert "still pressed" in operator.call("reset_estop")[1]
        session.processes["driver_node"].send_signal(signal.SIGTSTP)  # Ctrl-Z must not suspend it
        assert session.processes["driver_node"].wait(20) == 0
        session.restart("driver_node")
        expect("it remembered the stop", 60, lambda: "reset it first" in operator.says())
        assert "reset it first" in operator.call("arm")[1]
        with terminal(operator.node.get_namespace()) as (press, screen):
            expect("the terminal had connected", 60, lambda: "reset it first" in screen())
            operator.send_estop(True)  # a button, which the terminal's own false must not outweigh
            expect("the button was heard", 10, lambda: "EMERGENCY" in operator.says())
            press(b"R")
            expect("the reset was refused", 10, lambda: "NOT RESET" in screen())
            operator.send_estop(False)
            press(b"R")
            expect("it was ready", 20, lambda: operator.says().startswith("ready"))
            assert operator.mode == "passive"
            session.arm()
        expect("it missed the heartbeat", 10, lambda: operator.mode == "halting")


def test_neither_of_two_drivers_under_one_name_arms():
    with launched(Launch("go2", GO2)) as session:
        operator = session.operator
        session.expect("it was ready", 90, lambda: operator.says().startswith("ready"))
        elsewhere = launch_file.write_parameters(Path("other.yaml"), "/**", {"twin_domain": 101})
        command = [*session.processes["driver_node"].args, "--params-file", str(elsewhere)]
        session.start("second", command)
        session.expect("it saw the other", 60, lambda: "another driver" in operator.says())
        operator.wait(1)
        assert not any(operator.call("arm")[0] for _ in range(3))
        assert {mode for _, mode in operator.modes} == {"passive"}


@pytest.mark.parametrize(
    ("environment", "addresses", "peers"),
    [
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, 1, ["127.0.0.1"]),
        ({"REALWARD_PEERS": "127.0.0.2, 127.0.0.3"}, 1, ["127.0.0.1", "127.0.0.2", "127.0.0.3"]),
        ({"ROS_STATIC_PEERS": "127.0.0.2"}, 1, ["127.0.0.1", "127.0.0.2"]),
        ({"REALWARD_NETWORK": "any"}, 0, []),
    ],
)
def test_only_a_named_network_or_peer_widens_the_reach(environment, addresses, peers):
    reach = discovery.reach_of(environment)
    assert (len(reach.addresses), list(reach.peers)) == (addresses, peers)


def test_a_misspelt_network_is_refused():
    with pytest.raises(InputError, match="Did you mean 'host'"):
        discovery.reach_of({"REALWARD_NETWORK": "hosts"})


def test_cyclone_takes_its_form_of_the_settings():
    from cyclonedds.domain import Domain

    assert Domain(loopback.spare_domains()[0] + 101, discovery.cyclone_config(discovery.THIS_HOST))


# A plain ROS 2 program, which knows nothing of Realward. It prints the answer to `arm`, if any.
CALLER = """
import sys, rclpy
from std_srvs.srv import Trigger
rclpy.init()
node = rclpy.create_node("caller")
arm = node.create_client(Trigger, "/twin/arm")
if arm.wait_for_service(float(sys.argv[1])):
    for _ in range(5):
        call = arm.call_async(Trigger.Request())
        rclpy.spin_until_future_complete(node, call, timeout_sec=2)
        if call.done():
            print("answered", call.result().message)
            break
print(node.get_node_names())
"""


@pytest.fixture
def hosts():
    """Two network namespaces on one cable. Gives the start of a command on each."""
    names = [f"realward-{secrets.token_hex(3)}-{side}" for side in "ab"]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names[0]]).returncode:
        pytest.skip("needs iproute2 and the right to make network namespaces")
    try:
        steps = [f"netns add {names[1]}"]
        steps.append(f"link add wifi netns {names[0]} type veth peer wifi netns {names[1]}")
        for number, name in enumerate(names, 1):
            steps += [f"-n {name} addr add 10.77.0.{number}/24 dev wifi"]
            steps += [f"-n {name} link set {link} up" for link in ("lo", "wifi")]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)
        # Each has its own shared memory and machine-id, as two computers have.
        private = "mount -t tmpfs none /dev/shm && echo $0 | md5sum | cut -c-32 > /dev/shm/id && "
        private += "{ ! test -f /etc/machine-id || mount --bind /dev/shm/id /etc/machine-id; } && "
        private += 'exec "$@"'
        yield [["ip", "netns", "exec", name, "sh", "-c", private, name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.slow
@pytest.mark.parametrize("allowed", [{}, {"peers": "10.77.0.2"}, {"network": "wifi"}])
def test_another_host_reaches_the_driver_only_once_it_is_allowed(hosts, allowed, tmp_path):
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "FAST", "REALWARD"))}
    plain |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOG_DIR": str(tmp_path)}
    command = launch_file.commands(launch_file.path_of("go2"), GO2 | allowed, tmp_path)
    wide_open = discovery.fast_dds_profile(discovery.Reach("", ()), False, 0)
    Path("DEFAULT_FASTDDS_PROFILES.xml").write_text(
        wide_open.replace('"realward"', '"mine"')
        .replace(">udp<", ">open<")
        .replace(">memory<", ">spare<")
    )

    def call(host, seconds, **more):
        words = [*host, sys.executable, "-c", CALLER, str(seconds)]
        return subprocess.check_output(words, env=plain | more, text=True, timeout=90)

    with subprocess.Popen([*hosts[0], *command["driver_node"]], env=plain) as driver:
        try:
            assert "answered" in call(hosts[0], 60)  # a second terminal needs no setting
            if allowed:
                assert "answered" in call(hosts[1], 60)
            else:  # not even by naming the robot as a peer
                assert call(hosts[1], 4, ROS_STATIC_PEERS="10.77.0.1") == "['caller']\n"
        finally:
            driver.kill()
