import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from realward_hardware.robots.quadrotor import quadrotor
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Mode, Supervisor, Timing

ROBOT = quadrotor("crazyflie", 0.15)
GOOD = {channel.name: np.zeros(channel.shape) for channel in ROBOT.inputs} | {
    "position": np.array([0.0, 0.0, 1.0]),
    "target_position": np.array([0.0, 0.0, 1.0]),
    "orientation": np.array([1.0, 0.0, 0.0, 0.0]),
}
ON_THE_FLOOR = GOOD | {"position": np.zeros(3)}
HOVER = {"rotor_thrust": np.full(4, 0.08)}
# name: (reading, the kind of fault, whether the vehicle can still land)
BAD_READINGS = {
    "nan": ({"angular_velocity": np.array([0, np.nan, 0])}, "invalid", False),
    "infinite": ({"position": np.array([np.inf, 0, 1])}, "invalid", False),
    "beyond float32": ({"target_position": np.array([1e300, 0, 1])}, "invalid", True),
    "short": ({"linear_velocity": np.zeros(2)}, "invalid", False),
    "zero quaternion": ({"orientation": np.zeros(4)}, "invalid", False),
    "nan target": ({"target_position": np.full(3, np.nan)}, "invalid", True),
    "tumbled": ({"orientation": np.array([0.6, 0.0, 0.8, 0.0])}, "tilt", False),
    "fast": ({"linear_velocity": np.array([3.0, 3.0, 0.0])}, "speed", True),
    "far": ({"position": np.array([2.5, -2.5, 1.0])}, "geofence", True),
    "far target": ({"target_position": np.array([100.0, 0.0, 1.0])}, "geofence", True),
    "under the floor": ({"position": np.array([0.0, 0.0, -5.0])}, "geofence", False),
    "ragged": ({"position": [0, 0, [1]]}, "invalid", False),
    "high": ({"position": np.array([0.0, 0.0, 2.6])}, "geofence", True),
}


class Rig:
    def __init__(self):
        self.now = 100.0
        guards = QuadrotorSafeguards(FlightLimits())
        self.supervisor = Supervisor(ROBOT.inputs, ROBOT.outputs, guards, TIMING, lambda: self.now)

    def step(self, readings=GOOD, command=HOVER):
        self.now += 0.01
        self.supervisor.observe(readings)
        self.supervisor.command(command)
        return self.supervisor.tick()["rotor_thrust"]

    def bring_to(self, mode):
        self.step(ON_THE_FLOOR)
        if mode is not Mode.PASSIVE:
            assert self.supervisor.arm() == []
            for _ in range(2 if mode is Mode.RAMP else 15):
                self.step()
        if mode is Mode.SAFE_STOP:
            self.step(command={"rotor_thrust": np.full(4, np.nan)})
        assert self.supervisor.mode is mode
        return self


def test_it_stays_passive_until_armed_and_then_ramps():
    rig = Rig()
    assert not any(rig.step().any() for _ in range(50))
    assert rig.supervisor.arm() == []
    thrusts = [rig.step()[0] for _ in range(12)]
    assert thrusts[:3] == pytest.approx([0.008, 0.016, 0.024], rel=1e-4)
    assert thrusts[-1] == pytest.approx(0.08)
    assert rig.supervisor.mode is Mode.ACTIVE


def test_a_silent_input_blocks_arming_and_is_named():
    rig = Rig()
    rig.step({name: value for name, value in GOOD.items() if name != "linear_velocity"})
    assert [fault.message for fault in rig.supervisor.arm()] == ["linear_velocity has not arrived"]
    assert rig.supervisor.mode is Mode.PASSIVE


@pytest.mark.parametrize("name", BAD_READINGS)
def test_a_bad_reading_blocks_arming(name):
    rig = Rig()
    rig.step(GOOD | BAD_READINGS[name][0])
    assert {fault.kind for fault in rig.supervisor.arm()} == {BAD_READINGS[name][1]}


@pytest.mark.parametrize("mode", [Mode.RAMP, Mode.ACTIVE, Mode.SAFE_STOP])
@pytest.mark.parametrize("name", BAD_READINGS)
def test_a_bad_reading_stops_it_within_the_tick(name, mode):
    reading, kind, can_land = BAD_READINGS[name]
    can_land &= mode is not Mode.RAMP  # it has not left the ground
    rig = Rig().bring_to(mode)
    thrust = rig.step(GOOD | reading)
    assert rig.supervisor.mode is Mode.SAFE_STOP
    assert kind in [fault.kind for fault in rig.supervisor.faults]
    assert thrust.any() == can_land
    assert rig.step().any() == can_land  # a sensor that recovers does not restart cut motors
    assert rig.supervisor.mode is Mode.SAFE_STOP


def test_a_bad_reading_counts_even_if_a_good_one_follows_before_the_tick():
    rig = Rig().bring_to(Mode.ACTIVE)
    rig.supervisor.observe(BAD_READINGS["nan"][0])
    rig.step()
    assert rig.supervisor.mode is Mode.SAFE_STOP


@pytest.mark.parametrize("silent", ["readings", "command"])
def test_silence_stops_it_just_after_the_age_limit(silent):
    rig = Rig().bring_to(Mode.ACTIVE)
    for _ in range(4):
        rig.step(**{silent: {}})
    assert rig.supervisor.mode is Mode.ACTIVE
    rig.step(**{silent: {}})
    thrust = rig.step(**{silent: {}})
    assert rig.supervisor.faults[0].kind == "stale"
    assert thrust.any()
    later = [rig.step(**{silent: {}}) for _ in range(14)][-1]
    assert later.any() == (silent == "command")  # it lands without the policy, not without sensors


@pytest.mark.parametrize("mode", [Mode.RAMP, Mode.ACTIVE])
def test_a_stall_of_the_whole_loop_is_noticed_though_fresh_values_follow(mode):
    rig = Rig().bring_to(mode)
    rig.now += 5
    rig.step()
    assert rig.supervisor.mode is Mode.SAFE_STOP
    assert rig.supervisor.faults[0].kind == "stale"


def test_a_policy_that_never_answers_stops_it():
    rig = Rig().bring_to(Mode.PASSIVE)
    rig.supervisor.arm()
    assert not any(rig.step(command={}).any() for _ in range(4))
    rig.step(command={})
    rig.step(command={})
    assert rig.supervisor.faults[0].message == "rotor_thrust has not arrived"


def test_a_stop_during_the_ramp_does_not_launch_a_vehicle_that_stands_on_a_table():
    rig = Rig()
    rig.step()  # at rest, 1 m above the origin
    rig.supervisor.arm()
    assert not any(rig.step(command={}).any() for _ in range(50))


@pytest.mark.parametrize("mode", list(Mode))
def test_the_emergency_stop_cuts_the_motors_and_latches(mode):
    rig = Rig().bring_to(mode)
    rig.supervisor.estop()
    assert not rig.step().any()
    rig.supervisor.disarm()
    assert not rig.step().any()
    assert rig.supervisor.arm()[0].kind == "estop"
    rig.supervisor.reset_estop()
    assert not rig.step(ON_THE_FLOOR).any()
    assert rig.supervisor.arm() == []


def test_a_reset_ends_no_other_stop():
    rig = Rig().bring_to(Mode.SAFE_STOP)
    rig.supervisor.reset_estop()
    assert rig.supervisor.mode is Mode.SAFE_STOP


def test_disarming_in_flight_lands_first():
    rig = Rig().bring_to(Mode.ACTIVE)
    rig.supervisor.disarm()
    assert all(rig.step().any() for _ in range(20))
    assert rig.supervisor.arm()[0].kind == "mode"
    assert not rig.step(ON_THE_FLOOR).any()
    assert (rig.supervisor.mode, rig.supervisor.faults) == (Mode.PASSIVE, [])


def test_a_clock_that_runs_backwards_is_a_fault():
    rig = Rig().bring_to(Mode.ACTIVE)
    rig.now -= 5
    assert not rig.supervisor.tick()["rotor_thrust"].any()
    assert rig.supervisor.mode is Mode.SAFE_STOP


@pytest.mark.parametrize("age", [0, -1, float("nan"), float("inf")])
def test_an_age_limit_that_would_disable_the_watchdog_is_refused(age):
    with pytest.raises(ValueError, match="positive and finite"):
        Timing(age, 0.05, 0.1)


class AnyHistory(RuleBasedStateMachine):
    """Whatever happens in whatever order, checked against a record kept apart."""

    def __init__(self):
        super().__init__()
        self.rig = Rig()
        self.supervisor = self.rig.supervisor
        self.may_drive = self.may_spin = False
        self.last_good = -np.inf

    @rule(steps=st.integers(1, 15))
    def run_well(self, steps):
        for _ in range(steps):
            self.rig.step()
        self.last_good = self.rig.now

    @rule(seconds=st.floats(0, 0.2))
    def wait(self, seconds):
        self.rig.now += seconds

    @rule(name=st.sampled_from(sorted(BAD_READINGS)))
    def read_badly(self, name):
        self.supervisor.observe(BAD_READINGS[name][0])
        self.may_drive = False

    @rule(thrust=st.lists(st.floats(), min_size=3, max_size=4))
    def command_anything(self, thrust):
        self.supervisor.command({"rotor_thrust": np.array(thrust)})
        self.may_drive &= len(thrust) == 4 and bool(np.isfinite(thrust).all())

    @rule()
    def arm(self):
        if self.supervisor.arm() == []:
            self.may_drive = self.may_spin = True

    @rule()
    def disarm(self):
        self.supervisor.disarm()
        self.may_drive = False

    @rule()
    def estop(self):
        self.supervisor.estop()
        self.may_drive = self.may_spin = False

    @invariant()
    def the_motors_get_only_what_is_allowed(self):
        thrust = self.supervisor.tick()["rotor_thrust"]
        assert thrust.shape == (4,)
        assert ((thrust >= 0) & (thrust <= np.float32(0.15))).all()
        fresh = self.rig.now - self.last_good <= TIMING.max_input_age
        self.may_drive &= fresh
        assert self.may_drive or not self.supervisor.armed
        assert self.may_spin or not thrust.any()


TestAnyHistory = AnyHistory.TestCase
