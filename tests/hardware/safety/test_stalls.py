"""The supervisor's graded response on a legged robot, and the stop that is stored."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from helpers import pretrained
from realward_hardware.bundle import Bundle
from realward_hardware.control import ControlLoop
from realward_hardware.drivers import Driver
from realward_hardware.errors import InputError
from realward_hardware.robots import go2
from realward_hardware.robots.legged import legged
from realward_hardware.safety import latch
from realward_hardware.safety.legged import TIMING, LeggedLimits, LeggedSafeguards
from realward_hardware.safety.supervisor import Fault, Mode, Supervisor

GOOD = {
    "orientation": np.array([1.0, 0, 0, 0]),
    "joint_position": go2.STANDING,
    "joint_velocity": np.zeros(12),
}
STAND = {"joint_target": go2.STANDING}


class Rig:
    def __init__(self):
        self.now, outputs = 50.0, go2.GO2.outputs
        guards = LeggedSafeguards(outputs[0], LeggedLimits())
        self.supervisor = Supervisor((), outputs, guards, TIMING, lambda: self.now, 2.0)
        self.run(0.01)

    def run(self, seconds, readings=GOOD, command=STAND):
        for _ in range(round(seconds / 0.01)):
            self.now += 0.01
            self.supervisor.observe(readings)
            self.supervisor.command(command)
            self.stiffness = self.supervisor.tick()["joint_stiffness"][0]
        return self

    def walking(self):
        assert self.supervisor.arm() == []
        return self.run(0.5)


@pytest.mark.parametrize("silent", ["readings", "command"])
def test_a_stall_is_ridden_out_and_a_lasting_silence_is_not(silent):
    rig = Rig().walking().run(0.15, **{silent: {}})
    assert (rig.stiffness, rig.supervisor.stalling) == (60, True)
    assert (rig.run(1).supervisor.stalls, rig.supervisor.faults) == (1, [])
    assert rig.run(0.19, **{silent: {}}).stiffness == 0


def test_stall_upon_stall_halts_it_and_then_it_sinks_gently():
    rig = Rig().walking()
    for _ in range(9):
        rig.run(0.14, command={}).run(0.1)
    assert rig.supervisor.halting
    assert [fault.kind for fault in rig.supervisor.faults] == ["stalls"]
    assert 0 < rig.run(2.5).stiffness < 60
    assert rig.run(1.5).stiffness == 0


@pytest.mark.parametrize(
    ("pause", "halting", "stiffness"), [(0.15, False, 60), (0.25, True, 60), (0.4, False, 0)]
)
def test_its_own_pause_is_ridden_out_then_halts_it_and_only_then_damps(pause, halting, stiffness):
    rig = Rig().walking()
    rig.now += pause
    rig.run(0.02, command={}).run(0.1)
    assert (rig.supervisor.halting, rig.stiffness) == (halting, stiffness)


def test_pauses_do_not_keep_a_dead_policy_alive():
    rig = Rig().walking()
    for _ in range(4):
        rig.now += 0.07
        rig.run(0.01, command={})
    assert rig.stiffness == 0


@pytest.mark.parametrize("limit", [{"max_tilt": 45}, {"joint_margin": 10}])
def test_any_legged_robots_limit_in_degrees_is_refused(limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        LeggedLimits(**limit)


def test_the_control_loop_eases_a_command_and_halts_before_it_lets_go():
    bundle, now, shown = Bundle.load(pretrained("go2")), [0.0], []
    target = bundle.manifest.outputs[0]
    gains = map(np.array, (target.stiffness, target.damping))
    pose, limits = np.array(target.default), np.array([target.low, target.high]).T
    robot = legged("go2", target.labels, pose, limits, *gains)

    class Recorder:
        def note_mode(self, *_):
            pass

        def write_step(self, _, inputs, *__):
            shown.append(inputs["velocity_command"][0])

    guards = LeggedSafeguards(target, LeggedLimits())
    loop = ControlLoop(bundle, robot, guards, TIMING, lambda: now[0], recorder=Recorder())
    seen = GOOD | {"angular_velocity": np.zeros(3), "velocity_command": np.array([9.0, 0, 0])}

    def run(seconds):
        for _ in range(round(50 * seconds)):
            now[0] += 0.02
            command = loop.step(seen)
        return command["joint_stiffness"].any()

    run(0.02)
    assert loop.arm() == []
    run(1)
    loop.disarm()
    assert run(1.9)
    assert (max(shown), shown[-1]) == (1, 0)
    assert np.abs(np.diff([0, *shown])).max() == pytest.approx(1.5 / 50)
    assert (run(2), loop.supervisor.mode) == (False, Mode.PASSIVE)


class AnyHistory(RuleBasedStateMachine):
    """Once the joints have gone slack, only a fresh `arm` makes them stiff again."""

    def __init__(self):
        super().__init__()
        self.rig, self.may_be_stiff, self.estopped = Rig(), False, False
        self.supervisor, self.was_stiff = self.rig.supervisor, False

    @rule(
        seconds=st.sampled_from([0.01, 0.12, 0.3, 1.1]),
        silent=st.sampled_from([(), (), ("readings",), ("command",)]),
    )
    def run(self, seconds, silent):
        for _ in range(round(seconds / 0.01)):
            self.rig.run(0.01, **{name: {} for name in silent})
            self.only_arming_makes_it_stiff()
        assert not (silent and seconds >= 0.3 and self.supervisor.armed)

    @rule(seconds=st.floats(0, 0.5))
    def pause(self, seconds):
        self.rig.now += seconds

    @rule(urgent=st.booleans())
    def report(self, urgent):
        self.supervisor.report(Fault("any", "", urgent))
        self.may_be_stiff &= not urgent

    @rule()
    def arm(self):
        if self.supervisor.arm() == []:
            assert not self.estopped
            self.may_be_stiff, self.was_stiff = True, False

    @rule()
    def disarm(self):
        self.supervisor.disarm()

    @rule()
    def estop(self):
        self.supervisor.estop()
        self.may_be_stiff, self.estopped = False, True

    @rule()
    def reset(self):
        self.supervisor.reset_estop()
        self.estopped = False

    @invariant()
    def only_arming_makes_it_stiff(self):
        stiff = self.supervisor.tick()["joint_stiffness"].any()
        assert self.may_be_stiff or not stiff
        assert self.supervisor.mode is Mode.SAFE_STOP or not self.estopped
        self.may_be_stiff &= stiff or not self.was_stiff
        self.was_stiff = stiff


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=40, stateful_step_count=25)


class Bare(Driver):
    step = receive = arm = disarm = status = close = None

    def __init__(self, machine):
        self.machine, self._supervisor = machine, Rig().supervisor

    def estop(self):
        self._supervisor.estop()


def stopped(machine):
    stored = latch.StoredStop(driver := Bare(machine))
    driver.estop()
    stored.update()
    return stored


def test_a_stop_outlasts_a_restart_of_that_robot_alone_until_it_is_reset():
    stopped("so101 /dev/ttyACM0")
    restarted = latch.StoredStop(driver := Bare("so101 /dev/ttyACM0"))
    assert [fault.kind for fault in restarted.blockers()] == ["estop"]
    assert not driver.estopped  # a robot that has been stood up since is not dropped
    assert latch.StoredStop(Bare("so101 /dev/ttyACM1")).blockers() == []
    assert restarted.reset() == restarted.blockers() == []


def test_the_command_lists_and_releases_stored_stops():
    def command(*words):
        main = "from realward_hardware.safety.latch import main; main()"
        return subprocess.run([sys.executable, "-c", main, *words], capture_output=True, text=True)

    stopped("go2 eth0.5")
    assert "go2 eth0.5" in command().stdout
    assert command("go2", "eth1").returncode == 2
    assert latch.StoredStop(Bare("go2 eth0.5")).blockers()
    assert command("go2", "eth0.5").returncode == 0
    assert not latch.StoredStop(Bare("go2 eth0.5")).blockers()


def test_a_driver_that_could_not_store_a_stop_does_not_start(monkeypatch):
    monkeypatch.setenv(latch.STATE_HOME, "/dev/null")
    with pytest.raises(InputError, match="Set XDG_STATE_HOME"):
        latch.StoredStop(Bare("go2 eth0"))


def test_one_program_claims_a_robot_at_a_time():
    first, second = latch.Claim("go2 eth0"), latch.Claim("go2 eth0")
    assert (first.blockers(), second.blockers()[0].kind) == ([], "rival")
    first.close()
    assert second.blockers() == []
    second.close()
