"""What a real Go2 does to its driver: stalls, its remote, its own modes, and other programs."""

import socket

import numpy as np
import pytest

pytest.importorskip("cyclonedds")
from go2_helpers import ARM_KEYS, DOMAIN, SELECT, B, rigs
from realward_hardware.drivers.go2 import messages, network, wire
from realward_hardware.safety.supervisor import Fault, Mode


@pytest.fixture
def rig():
    with rigs() as make:
        yield make


def walking(rig, **options):
    r = rig(released=True, **options).bring_to("active")
    r.velocity = np.array([0.5, 0, 0])
    return r.run(0.6)


def kinds(faults):
    return [fault.kind for fault in faults]


def sent_in(r, seconds):
    before = r.twin.accepted + r.twin.ignored
    return r.run(seconds).twin.accepted + r.twin.ignored - before


def test_it_walks_on_through_a_stall_of_the_policy_the_link_and_the_driver(rig):
    r = walking(rig)
    r.policy_alive = False
    assert "stall" in r.run(0.12).driver.status().warnings[0]
    r.policy_alive = True
    r.run(0.5).twin.inject("link_lost")
    r.run(0.12).twin.recover()
    start = r.run(0.5).pause_driver(0.12).run(0.3).physics.base()[0]
    assert np.linalg.norm(r.run(1).physics.base()[0] - start) == pytest.approx(0.5, abs=0.15)
    status = r.driver.status()
    assert (status.phase, status.faults, status.details["stalls"]) == ("active", [], "3")
    assert int(status.details["bad LowStates"]) > 0  # each was only a lost one
    assert r.max_tilt < 0.3


def test_a_longer_pause_of_the_driver_halts_it_and_lays_it_down(rig):
    r = walking(rig).pause_driver(0.2)
    assert not r.until("halting").until("lying down").damped
    assert r.run(1.3).damped
    assert r.max_tilt < 0.5


def test_a_standing_robot_lies_down_when_its_policy_is_lost(rig):
    r = rig(released=True).bring_to("active").run(1)
    r.policy_alive = False
    assert r.run(0.196).twin.truth()["safe"]
    assert r.driver.status().phase == "lying down"
    assert max(-r.run(0.02).physics.base()[2][2] for _ in range(70)) < 0.45  # damped: 0.8 m/s
    assert r.damped


def test_a_silent_remote_halts_it_and_blocks_arming(rig):
    r = walking(rig)
    r.twin.inject("remote_lost")
    assert r.run(2.9).driver.status().phase == "active"
    assert r.run(0.2).driver.status().phase == "halting"
    r.until("lying down").driver.disarm()
    assert kinds(r.until("passive").driver.arm()) == ["remote"]


def test_it_can_be_told_to_do_without_the_remote(rig):
    r = rig(released=True, require_remote=False)
    r.twin.inject("remote_lost")
    assert r.run(3.1).driver.arm() == []


def test_select_damps_at_once_but_does_not_clear_an_emergency_stop(rig):
    r = walking(rig).press(SELECT)
    assert (r.damped, r.mode) == (True, Mode.PASSIVE)
    r.run(1).press(B).press(SELECT).press(ARM_KEYS).driver.disarm()
    assert kinds(r.run(0.3).driver.arm()) == ["estop"]
    r.twin.state["wireless_remote"][3] = B >> 8
    assert "still held" in r.run(0.04).driver.reset_estop()[0].message
    assert r.press(0).driver.reset_estop() == []
    assert (r.run(0.5).mode, r.damped) == (Mode.PASSIVE, True)


def test_the_remote_cannot_arm_past_the_programs_own_reasons(rig):
    r = rig(released=True)
    r.driver.vetoes = lambda: [Fault("estop", "a stop is stored")]
    assert r.press(ARM_KEYS).run(0.2).driver.status().phase == "passive"


@pytest.mark.parametrize("armed", [True, False])
def test_it_falls_silent_when_sport_mode_comes_back(rig, armed):
    r = walking(rig)
    if not armed:
        r.press(SELECT)
    r.twin.inject("sport_mode")
    assert sent_in(r.run(0.2), 1) == 0
    status = r.driver.status()
    assert status.details["sport mode"] == "normal"
    assert ("sport mode" in kinds(status.faults)) == armed
    assert status.mode is (Mode.SAFE_STOP if armed else Mode.PASSIVE)


@pytest.mark.parametrize("armed", [True, False])
def test_it_neither_arms_nor_writes_beside_another_writer(rig, armed):
    r = walking(rig) if armed else rig(released=True)
    other = network.Network("lo", DOMAIN).writer("rt/lowcmd", wire.LowCmd, 1)
    for _ in range(3):
        other.write(wire.LowCmd(messages.idle_command()))
        sent = sent_in(r, 0.1)
    assert sent == 0
    assert kinds(r.driver.status().faults if armed else r.driver.arm()) == ["rival"]
    r.driver.estop()
    assert sent_in(r, 0.1) > 0
    assert "another program" in r.driver.unconfirmed_stop()


def test_one_stray_command_does_not_leave_it_on_stiff_legs(rig):
    r, stray = walking(rig), messages.idle_command()  # its CRC is wrong, so the motors ignore it
    other = network.Network("lo", DOMAIN).writer("rt/lowcmd", wire.LowCmd, 1)
    other.write(wire.LowCmd(stray))
    assert r.run(0.04).damped


def test_a_tap_of_b_during_a_pause_of_the_driver_is_not_lost(rig):
    r = walking(rig)
    r.twin.state["wireless_remote"][3] = B >> 8
    r.pause_driver(0.08).twin.state["wireless_remote"][3] = 0
    assert r.pause_driver(0.04).run(0.004).driver.estopped


def test_an_emergency_stop_damps_it_though_the_switcher_is_mute(rig):
    r = rig(released=True)
    r.twin._serve = lambda: None
    r.run(1.2).driver.estop()
    assert "still give torque" in r.driver.unconfirmed_stop()
    assert r.run(0.028).damped
    assert r.run(0.3).driver.unconfirmed_stop() == ""


@pytest.mark.parametrize("deaf", ["sport mode", "motors", "link"])
def test_a_stop_that_was_not_made_is_not_reported(rig, deaf):
    r = rig(released=deaf != "sport mode")
    answer = r.twin._answer
    r.twin._answer = lambda api: (7002, "") if api[0] == "sport" else answer(api)
    r.twin._take_command = lambda _: None
    if deaf == "link":
        r.twin.inject("link_lost")
    r.run(0.5).driver.estop()
    assert all(r.run(0.02).driver.unconfirmed_stop() for _ in range(50))
    assert not r.damped


def test_a_motor_that_drops_out_is_named_and_stops_it(rig):
    r = walking(rig)
    r.twin.inject("motor_lost")
    assert r.run(0.1).damped
    status = r.driver.status()
    assert "FL_calf_joint has dropped out" in status.faults[0].message
    assert status.details["motors' lost packets"].startswith("FL_calf_joint")
    r.driver.disarm()
    assert "motor" in kinds(r.run(0.1).driver.arm())


def test_dds_listens_on_its_own_interface_alone():
    before = network._sockets()
    network.Network("lo", DOMAIN + 100)
    devices = set()
    for descriptor, _ in network._sockets() - before:
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM) as copy:
            devices.add(copy.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
    assert devices == {b"lo\0"}
