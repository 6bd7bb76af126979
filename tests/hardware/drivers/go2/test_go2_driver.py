"""The driver and the twin in lockstep, through real Cyclone DDS on loopback."""

import dataclasses

import numpy as np
import pytest

pytest.importorskip("cyclonedds")
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from go2_helpers import ARM_KEYS, BUNDLE, DOMAIN, LIE_DOWN_KEYS, B, Rig, rigs
from helpers import pretrained
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.go2 import messages, wire
from realward_hardware.drivers.go2.driver import policy_target
from realward_hardware.drivers.go2.network import Network, arrivals
from realward_hardware.errors import InputError
from realward_hardware.robots import go2
from realward_hardware.safety.go2 import Go2Limits
from realward_hardware.safety.supervisor import Mode
from realward_sim.legged.twin.go2_dds import CLEAN


@pytest.fixture
def rig():
    with rigs() as make:
        yield make


def test_it_takes_over_from_sport_mode_stands_walks_and_lies_down(rig):
    r = rig().run(0.5)
    assert r.twin.ignored == 0  # nothing is sent before arming
    r.bring_to("standing up")
    assert (r.twin.mode, r.twin.ignored) == ("", 0)
    assert r.height < 0.16  # it lay down before it was released
    r.until("active").velocity = np.array([0.5, 0.2, 0.0])
    start = r.run(1).physics.base()[0]
    assert r.run(2).physics.base()[0][:2] - start[:2] == pytest.approx([1.0, 0.4], abs=0.2)
    r.driver.disarm()
    assert not r.until("halting").until("lying down").run(0.5).damped
    assert (r.run(1).mode, r.damped, r.twin.rejected) == (Mode.PASSIVE, True, 0)
    assert r.height < 0.16
    assert r.max_tilt < 0.35
    assert r.bring_to("active").run(0.5).height > 0.25


@pytest.mark.parametrize("velocity", [(1, 0, 0), (0, 1, 0), (-0.7, -0.7, 1)])
@pytest.mark.parametrize("action", ["disarm", "estop"])
@pytest.mark.slow
def test_it_does_not_roll_over_when_stopped_at_full_speed(rig, velocity, action):
    r = rig(released=True).bring_to("active")
    r.velocity = np.array(velocity, float)
    getattr(r.run(1.5).driver, action)()
    assert r.run(3.4).damped
    assert r.max_tilt < (0.3 if action == "disarm" else 1.1)


def spoil(r, fault):
    if fault in ("stale_sensor", "nan_sensor"):
        r.twin.inject(fault)
    elif fault == "policy":
        r.policy_alive = False
    elif fault == "nan command":
        r.driver.receive({"joint_target": np.full(12, np.nan)})
    elif fault == "tipped":
        r.physics.data.qpos[2:7] = 1.0, 0.8, 0.6, 0, 0
    elif fault == "bad crc":
        sense = r.twin._sense
        r.twin._sense = lambda: (sense(), r.twin.state.__setitem__("crc", 1))
    elif fault == "remote":
        r.twin.state["wireless_remote"][2:4] = B & 255, B >> 8


@pytest.mark.parametrize("phase", ["standing up", "active", "halting", "lying down"])
@pytest.mark.parametrize("fault", ["stale_sensor", "nan_sensor", "tipped", "bad crc", "remote"])
@pytest.mark.slow
def test_a_fault_damps_it_in_time_from_each_phase(rig, phase, fault):
    r = rig(released=True).bring_to("standing up" if phase == "standing up" else "active")
    if phase in ("halting", "lying down"):
        r.driver.disarm()
        r.until(phase)
    assert not r.run(0.1).damped
    began = r.physics.time
    spoil(r, fault)
    allowed = 0.2 if fault in ("stale_sensor", "bad crc") else 0.03
    assert r.run(allowed - (r.physics.time - began)).damped
    assert r.run(0.2).damped
    assert r.driver.status().faults


@pytest.mark.parametrize("fault", ["policy", "nan command"])
def test_a_policy_that_fails_and_comes_back_does_not_restart_it(rig, fault):
    r = rig(released=True).bring_to("active")
    r.velocity = np.array([0.5, 0, 0])
    spoil(r.run(0.6), fault)
    assert r.run(0.196 if fault == "policy" else 0.028).damped
    r.policy_alive = True
    assert r.run(0.5).damped
    assert r.driver.arm()[0].kind == "mode"


@pytest.mark.parametrize(
    ("kind", "text"), [("battery", "at 9%"), ("temperature", "RR_thigh_joint")]
)
def test_a_flat_battery_or_a_hot_motor_lies_it_down_and_blocks_arming(rig, kind, text):
    r = rig(released=True).bring_to("active")
    if kind == "battery":
        r.twin.state["bms_state"]["soc"] = 9
    else:
        r.twin.state["motor_state"]["temperature"][7] = 81
    assert r.until("halting").until("lying down").run(1.2).damped
    r.driver.disarm()
    (refusal,) = r.run(0.1).driver.arm()
    assert refusal.kind == kind
    assert text in refusal.message


def test_frost_is_not_read_as_heat(rig):
    r = rig()
    r.twin.state["motor_state"]["temperature"] = 251  # -5 °C
    assert r.run(0.1).driver.status().blockers == []


def test_a_sustained_torque_stops_it(rig):
    r = rig(released=True, limits=Go2Limits(max_load=0.1))
    r.bring_to("safe stop")
    assert r.driver.status().faults[0].kind == "torque"


def test_the_remote_arms_drives_and_disarms(rig):
    r = rig(released=True).press(ARM_KEYS).until("active")
    assert "remote_command" not in r.readings
    r.twin.state["wireless_remote"][20:24] = np.frombuffer(np.float32(1).tobytes(), np.uint8)
    assert r.run(0.02).readings["remote_command"] == pytest.approx([0.6, 0, 0])
    assert r.press(LIE_DOWN_KEYS).driver.status().phase == "halting"


def test_an_emergency_stop_in_sport_mode_damps_the_robots_own_controller(rig):
    r = rig().bring_to("releasing sport mode")
    r.driver.estop()
    assert r.run(0.1).damped
    r.twin._drive = r.twin._drive | {"joint_stiffness": np.full(12, 60.0)}  # stood up again
    assert not r.run(0.02).damped
    assert r.run(0.4).damped
    assert r.twin.ignored == 0  # no LowCmd fights sport mode
    assert r.driver.reset_estop() == []
    assert (r.run(4).mode, r.twin.mode) == (Mode.PASSIVE, "normal")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((0, '{"name": "ai"}'), "did not lie down"),
        ((0, "[]"), "names no mode"),
        ((7002, ""), "code 7002"),
        (None, "did not answer"),
    ],
)
def test_a_robot_that_will_not_be_released_is_never_commanded(rig, answer, reason):
    r = rig()
    r.twin._answer = lambda api: answer
    if answer is None:
        r.twin._serve = lambda: None
    r.bring_to("passive")
    assert reason in r.driver.status().faults[0].message
    assert r.twin.accepted + r.twin.ignored == 0


def test_a_robot_that_stays_in_its_mode_is_not_armed(rig):
    r = rig()
    answer = r.twin._answer
    r.twin._answer = lambda api: (0, "") if api == ("motion_switcher", 1003) else answer(api)
    assert "after 3 releases" in r.bring_to("passive").driver.status().faults[0].message


def test_a_restarted_drivers_emergency_stop_damps_a_robot_that_was_left_standing(rig):
    r = rig(released=True)
    assert not r.run(0.2).damped
    r.driver.estop()
    assert r.run(0.06).damped


@pytest.mark.parametrize("limit", [{"max_tilt": 45}, {"max_load": 80}, {"min_battery": 20}])
def test_a_limit_in_the_wrong_unit_is_refused(limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        Go2Limits(**limit)


def test_a_dry_run_reads_and_sends_nothing(rig):
    r = rig(dry_run=True, released=True)
    assert [fault.kind for fault in r.driver.arm()] == ["dry run"]
    r.driver.estop()
    r.press(ARM_KEYS).press(B).driver.close()
    r.twin.step()
    assert r.twin.accepted + r.twin.ignored + r.twin.rejected == 0
    assert r.twin._commands.get_matched_publications() == []
    assert r.readings["joint_position"] == pytest.approx(go2.STANDING, abs=0.15)


def test_the_twin_rejects_a_bad_crc(rig):
    r, command = rig(dry_run=True, released=True, link=CLEAN), messages.idle_command()
    writer = Network("lo", DOMAIN).writer("rt/lowcmd", wire.LowCmd, 1)
    for flipped, counts in ((1, (0, 1)), (0, (1, 1))):
        command["crc"] = messages.crc_of(command) ^ flipped
        writer.write(wire.LowCmd(command))
        r.twin.step()
        assert (r.twin.accepted, r.twin.rejected) == counts


def test_motors_are_in_the_makers_order_and_the_quaternion_has_w_first(rig):
    r, angles, turn = (
        rig(link=CLEAN),
        go2.STANDING + np.arange(12) / 50,
        np.array([0.9, 0.1, 0.3, -0.3]),
    )
    r.physics.data.qpos[2:], r.physics.data.qvel[:] = [2, *turn, *angles], 0  # FL, FR, RL, RR
    seen = r.run(0.004).readings
    expected = angles[[3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8]]
    assert seen["joint_position"] == pytest.approx(expected, abs=0.009)
    assert seen["orientation"] == pytest.approx(turn, abs=0.01)


def with_target(**changes):
    target = dataclasses.replace(BUNDLE.manifest.outputs[0], **changes)
    return dataclasses.replace(BUNDLE.manifest, outputs=(target,))


def test_gains_bind_by_name():
    gains = tuple(float(n) for n in range(1, 13))
    target = policy_target(
        with_target(labels=go2.JOINTS[::-1], stiffness=gains, low=(-0.1,) * 12, high=(0.1,) * 12)
    )
    assert target.stiffness == gains[::-1]
    assert pytest.approx(go2.LIMITS) == np.array([target.low, target.high]).T


@pytest.mark.parametrize(
    ("manifest", "reason"),
    [
        (Bundle.load(pretrained("g1")).manifest, "for the robot 'g1'"),
        (with_target(labels=("tail", *go2.JOINTS[1:])), "FR_hip_joint, tail"),
        (with_target(stiffness=(5000.0,) * 12), "stiffness is 5000"),
        (with_target(damping=(-1.0,) * 12), "damping is -1"),
    ],
)
def test_a_bundle_that_does_not_fit_blocks_arming(rig, manifest, reason):
    assert reason in rig(manifest=manifest).driver.arm()[0].message


def test_an_unknown_interface_is_named():
    with pytest.raises(InputError, match="no network interface 'eth99'"):
        Network("eth99", DOMAIN)


class AnyHistory(RuleBasedStateMachine):
    """Whatever happens, a motor is stiff only from a deliberate arming to a lasting fault."""

    def __init__(self):
        super().__init__()
        self.rig = Rig(released=True)
        self.sent = Network("lo", DOMAIN).reader("rt/lowcmd", wire.LowCmd, 1)
        self.may_hold = False

    def teardown(self):
        self.rig.close()
        del self.sent

    @rule(seconds=st.sampled_from([0.02, 0.2, 1.3]))
    def run(self, seconds):
        self.rig.run(seconds)

    @rule()
    def arm(self):
        self.may_hold |= self.rig.driver.arm() == []
        self.rig.run(0.08)

    @rule()
    def disarm(self):
        self.rig.driver.disarm()

    @rule()
    def estop(self):
        self.rig.driver.estop()
        self.may_hold = False

    @rule()
    def reset(self):
        self.rig.driver.reset_estop()

    @rule(fault=st.sampled_from(["stale_sensor", "nan_sensor", "link_lost"]))
    def suffer_and_recover(self, fault):
        self.rig.twin.inject(fault)
        self.rig.run(0.2).twin.recover()
        self.may_hold = False

    @rule(fault=st.sampled_from(["link_lost", "remote_lost", "motor_lost"]))
    def hiccup(self, fault):
        self.rig.twin.inject(fault)
        self.rig.run(0.1).twin.recover()

    @rule(seconds=st.sampled_from([0.12, 0.25, 0.5]))
    def pause(self, seconds):
        self.rig.pause_driver(seconds)

    @precondition(lambda self: self.rig.mode is Mode.ACTIVE or self.rig.mode is Mode.RAMP)
    @rule(values=st.lists(st.floats(), min_size=11, max_size=12))
    def command_anything(self, values):
        self.rig.driver.receive({"joint_target": np.array(values)})
        valid = len(values) == 12 and bool(np.isfinite(values).all())
        assert valid or self.rig.mode is Mode.SAFE_STOP

    @invariant()
    def the_motors_get_only_what_is_allowed(self):
        self.rig.run(0.004)
        for sample in arrivals(self.sent, 1):
            motors = sample.record["motor_cmd"][:12]
            assert sample.record["crc"] == messages.crc_of(sample.record)
            assert (np.abs(motors["q"] - motors["q"].clip(*go2.LIMITS.T)) < 1e-6).all()
            assert (motors["kd"] > 0).all()
            assert self.may_hold or not motors["kp"].any()


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=15, stateful_step_count=15)
