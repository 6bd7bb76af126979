"""A user's own driver, on a link and a clock that the test holds, and how drivers are found."""

import contextlib
import select
import socket
from pathlib import Path

import numpy as np
import pytest

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Channel
from realward_hardware.drivers import find_driver
from realward_hardware.drivers.simple import SimpleDriver, SimpleSafeguards
from realward_hardware.drivers.twin_link import HOST, TwinLink, TwinPort
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.parameters import Parameters
from realward_hardware.robots import Robot
from realward_hardware.safety.supervisor import Mode

POWER = Channel("power", (1,), "W", low=(1.0,), high=(9.0,))
KILN = Robot("kiln", "oven", (Channel("heat", (1,), "degC"),), (POWER,))
BUNDLE = Bundle(Path(), Manifest("kiln", "oven", 50.0, KILN.inputs, KILN.outputs, 0), {})
REST = 1.0  # zero, held within the limits


class KilnDriver(SimpleDriver):
    robot, limits = KILN, {"heat": 100}

    def connect(self, address):
        raise FileNotFoundError("no such port")

    def has_stopped(self, readings):
        return readings["heat"][0] < 30


class Rig:
    def __init__(self, dry_run=False, **parameters):
        self.now, self.heat, self.power, self.written, self.unplugged = 0.0, 50.0, 5.0, [], False
        self.driver = KilnDriver(Parameters(**parameters), BUNDLE, dry_run, lambda: self.now, self)
        self.run(0.1)

    def read(self):
        return {} if self.heat is None else {"heat": [self.heat]}

    def write(self, commands):
        if self.unplugged:
            raise OSError("unplugged")
        self.written.append(float(commands["power"][0]))

    def close(self):
        pass

    def run(self, seconds):
        for _ in range(round(seconds / 0.01)):
            self.now += 0.01
            self.driver.step()
            if self.power is not None:
                self.driver.receive({"power": np.array([self.power])})

    def armed(self):
        assert self.driver.arm() == []
        self.run(0.3)
        return self


def test_a_second_driver_cannot_open_the_link(monkeypatch):
    link = Rig()
    monkeypatch.setattr(KilnDriver, "connect", lambda *_: link)
    first = KilnDriver(Parameters(address="/dev/kiln"), BUNDLE)
    with pytest.raises(InputError, match="Another driver on this computer has the kiln /dev/kiln"):
        KilnDriver(Parameters(address="/dev/kiln"), BUNDLE)
    first.close()
    KilnDriver(Parameters(address="/dev/kiln"), BUNDLE).close()


def test_it_rests_until_armed_then_ramps_and_clips_and_rests_again_on_closing():
    rig = Rig()
    assert set(rig.written) == {REST}
    assert rig.driver.arm() == []
    rig.run(0.1)
    assert rig.written[-1] == pytest.approx(3.0)  # half way from 1 to 5
    rig.power = 50.0
    rig.run(0.2)
    assert (rig.written[-1], rig.driver.status().mode) == (9, Mode.ACTIVE)
    rig.driver.close()
    assert rig.written[-1] == REST


@pytest.mark.parametrize(
    ("name", "value", "seconds", "kind"),
    [
        ("heat", 101.0, 0.01, "heat"),
        ("heat", np.nan, 0.01, "invalid"),
        ("heat", None, 0.19, "stale"),
        ("power", np.nan, 0.01, "invalid"),
        ("power", None, 0.19, "stale"),
        ("unplugged", True, 0.01, "link"),
    ],
)
def test_a_fault_stops_it_until_it_is_disarmed(name, value, seconds, kind):
    rig = Rig().armed()
    healthy = getattr(rig, name)
    setattr(rig, name, value)
    rig.run(seconds)
    status = rig.driver.status()
    assert (status.mode, status.faults[0].kind) == (Mode.SAFE_STOP, kind)
    setattr(rig, name, healthy)
    rig.run(0.5)
    assert rig.written[-1] == REST and rig.driver.arm()
    rig.driver.disarm()
    assert rig.armed().written[-1] == 5


def test_a_stall_is_ridden_out():
    rig = Rig().armed()
    rig.heat = rig.power = None
    rig.run(0.12)
    rig.heat, rig.power = 50.0, 5.0
    rig.run(0.1)
    status = rig.driver.status()
    assert (status.mode, status.details["stalls"], rig.written[-1]) == (Mode.ACTIVE, "1", 5)


def test_an_emergency_stop_acts_at_once_and_only_later_readings_confirm_it():
    rig = Rig().armed()
    rig.driver.estop()
    assert rig.written[-1] == REST and "not answering" in rig.driver.unconfirmed_stop()
    rig.run(0.05)
    assert "do not yet show" in rig.driver.unconfirmed_stop()
    rig.heat = 20.0
    rig.run(0.05)
    rig.driver.disarm()
    assert rig.driver.unconfirmed_stop() == "" and rig.driver.arm()[0].kind == "estop"


def test_a_stop_is_not_confirmed_by_an_old_reading_beside_another_that_is_new(monkeypatch):
    inputs = (*KILN.inputs, Channel("door", (1,)))
    monkeypatch.setattr(KilnDriver, "robot", Robot("kiln", "oven", inputs, KILN.outputs))
    readings = {"heat": [20.0], "door": [0.0]}
    monkeypatch.setattr(Rig, "read", lambda _: readings)
    rig = Rig().armed()
    rig.driver.estop()
    del readings["heat"]
    rig.run(0.05)
    assert "not answering" in rig.driver.unconfirmed_stop()
    readings["heat"] = [20.0]
    rig.run(0.01)
    assert rig.driver.unconfirmed_stop() == ""


def test_a_stop_that_could_not_be_sent_is_not_confirmed():
    rig = Rig().armed()
    rig.heat, rig.unplugged = 20.0, True
    rig.driver.estop()
    rig.run(0.05)
    assert rig.written[-1] == 5 and "unplugged" in rig.driver.unconfirmed_stop()
    rig.unplugged = False
    rig.run(0.01)
    assert (rig.written[-1], rig.driver.unconfirmed_stop()) == (REST, "")


def test_a_command_in_bytes_ramps_down_from_rest_without_wrapping_round():
    pwm = Channel("pwm", (1,), dtype="uint8", default=(128.0,))
    safeguards = SimpleSafeguards(Robot("cart", "cart", (), (pwm,)), {})
    command = {"pwm": np.array([100], np.uint8)}
    assert [safeguards.drive(share, {}, command)["pwm"][0] for share in (0.5, 1.0)] == [114, 100]


@pytest.mark.parametrize(
    "target", [Channel("joint_target", (1,)), Channel("lid", (1,), stiffness=(5.0,))]
)
def test_position_targets_are_refused_since_their_rest_would_move_it_unarmed(target, monkeypatch):
    monkeypatch.setattr(KilnDriver, "robot", Robot("kiln", "oven", KILN.inputs, (POWER, target)))
    with pytest.raises(InputError, match=f"{target.name} is a position target"):
        Rig()


def test_a_dry_run_writes_nothing_and_neither_it_nor_a_silent_policy_arms():
    rig = Rig(dry_run=True)
    assert [fault.kind for fault in rig.driver.arm()] == ["dry run"]
    rig.driver.estop()
    rig.driver.close()
    assert rig.written == []
    rig = Rig()
    rig.power = None
    rig.run(0.2)
    assert [fault.kind for fault in rig.driver.arm()] == ["policy"]


def test_bad_settings_are_refused_by_name():
    assert "limit 40" in Rig(max_heat=40).driver.arm()[0].message
    with pytest.raises(InputError, match=r"max_heat is 200.*at most 100"):
        Rig(max_heat=200)
    with pytest.raises(InputError, match="Cannot reach the kiln at COM9: no such port"):
        KilnDriver(Parameters(address="COM9"), BUNDLE)
    other = Bundle(Path(), Manifest("stove", "oven", 50.0, KILN.inputs, KILN.outputs, 0), {})
    with pytest.raises(InputError, match="for the robot 'stove'"):
        KilnDriver(Parameters(), other)


def test_the_twins_wire_carries_nan_and_drops_repeated_and_malformed_datagrams():
    def arrived(end):
        assert select.select([end._socket], [], [], 10)[0]
        return end

    with contextlib.closing(TwinPort(0)) as twin, socket.socket(type=socket.SOCK_DGRAM) as other:
        port = twin._socket.getsockname()[1]
        with pytest.raises(InputError, match=f"UDP port {port}"):
            TwinPort(port)
        other.sendto(b"[1, 2", (HOST, port))
        assert arrived(twin).receive() is None
        with contextlib.closing(TwinLink(port)) as link:
            link.write({"power": np.array([2.5])})
            assert arrived(twin).receive()["power"].tolist() == [2.5]
            twin.send({"heat": np.array([np.nan])}, 1.0)
            assert np.isnan(arrived(link).read()["heat"]).all()
            twin.send({"heat": np.array([3.0])}, 1.0)
            assert arrived(link).read() == {}


def test_drivers_are_found_by_robot_and_then_family_and_a_broken_one_is_named(
    tmp_path, monkeypatch
):
    (info := tmp_path / "lab-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[realward.drivers]\noven = math:sin\nkiln = math:cos\ntoaster = lab_toaster:Driver\n"
        "crazyflie = math:tan\n"
    )
    (tmp_path / "lab_toaster.py").write_text("1 / 0")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"'toaster'.*lab_toaster:Driver.*ZeroDivisionError"):
        find_driver("toaster", "oven")
    assert find_driver("kiln", "oven").__name__ == "cos"
    assert find_driver("stove", "oven").__name__ == "sin"
    assert find_driver("go2").__module__ == "realward_hardware.drivers.go2"
    with pytest.raises(InputError, match="installed more than once"):
        find_driver("crazyflie")
    with pytest.raises(InputError, match=r"no driver for 'klin'\. Did you mean 'kiln'"):
        find_driver("klin")
