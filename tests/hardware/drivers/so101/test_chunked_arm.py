"""Late chunks through the arm's real driver and its serial twin, on the twin's clock."""

import numpy as np
import pytest

from realward.families.arm.lockstep import ArmLockstep
from realward_hardware.drivers.so101.chunked_arm import ASKED_STEP, DRY, SENT_STEP, ChunkedArm
from realward_hardware.errors import InputError
from realward_hardware.robots.arm import HOME
from realward_hardware.safety.supervisor import Fault, Mode
from so101_helpers import default_twin

TICKS_PER_CHUNK, LATE_TICKS = 24, 18  # of the driver's 90 Hz: 8 steps, and 200 ms


def turning(start, speed):
    """A chunk that pans from `start`, in rad and rad/s."""
    return {"joint_target": HOME + np.outer(start + speed * np.arange(24) / 30, np.eye(6)[0])}


class Bench:
    def __init__(self, rig):
        self.rig, self.ticks, self.coming = rig, 0, None
        self.follower = rig.driver
        self.arm = rig.driver = ChunkedArm(rig.driver, 30, 0, lambda: rig.time)

    def run(self, seconds, think, until=lambda: False):
        """Returns the pan's goal at each tick."""
        goals = []
        while len(goals) < 90 * seconds and not until():
            if self.ticks % TICKS_PER_CHUNK == 0:
                self.coming = think and (think(self.pan), self.rig.time)
            if self.ticks % TICKS_PER_CHUNK == LATE_TICKS and self.coming:
                self.arm.add(*self.coming)
            self.rig.step()
            self.ticks += 1
            goals.append(self.pan)
        return np.array(goals)

    @property
    def pan(self):
        return 0.0 if self.follower.goal is None else self.follower.goal[0]

    @property
    def active(self):
        return self.arm.status().mode is Mode.ACTIVE


def test_late_chunks_play_on_time_a_jump_is_limited_and_a_dry_queue_holds():
    def steady(pan):
        return turning(pan, 0.3)

    with ArmLockstep(default_twin(0)) as rig:
        bench = Bench(rig)
        bench.run(0.1, steady)
        assert "the policy's joint_target" in bench.arm.arm()[0].message
        bench.run(0.3, steady)
        assert bench.arm.arm() == []
        bench.run(9, steady, lambda: bench.active)

        # It waits for a chunk of the home pose, and leaves out none of its steps.
        goals = bench.run(2, steady)
        assert not goals[:LATE_TICKS].any()
        assert np.diff(goals).max() <= 0.0201
        # Each chunk starts from the goal just sent, and so gains 7 steps of 0.01 rad in 8.
        assert goals[-1] - goals[-1 - 4 * TICKS_PER_CHUNK] == pytest.approx(4 * 0.07)

        bench.run(0.6, lambda pan: turning(-0.5, 0))
        details = bench.arm.status().details
        assert float(details[ASKED_STEP]) > 0.9
        assert float(details[SENT_STEP]) == pytest.approx(0.1, abs=1e-3)  # 3 rad/s
        assert details["ran dry"] == "0"

        with pytest.raises(InputError, match=r"came 0\.90 s after its observation"):
            bench.arm.add(turning(0, 0), rig.time - 0.9)
        assert len(bench.run(2, None, lambda: not bench.active)) <= 0.8 * 90
        held = bench.run(0.6, steady)
        status = bench.arm.status()
        assert (status.faults[0], status.details["ran dry"], np.ptp(held)) == (DRY, "1", 0)

        bench.arm.disarm()
        bench.run(0.1, None)
        bench.arm.report(Fault("policy", "its node has ended"))
        bench.run(0.1, None)
        assert bench.arm.status().phase == "parking"


def test_a_hold_that_begins_on_the_way_home_stops_the_arm_there():
    def quick(pan):
        return turning(pan, 1.0)

    with ArmLockstep(default_twin(0)) as rig:
        bench = Bench(rig)
        bench.run(0.5, quick)
        assert bench.arm.arm() == []
        bench.run(9, quick, lambda: bench.active)
        bench.run(1.2, quick)
        assert bench.arm.home() == []
        bench.run(0.2, quick)
        bench.coming, paused_at = None, bench.pan
        assert all((bench.arm.hold() or bench.run(0.1, None) == paused_at).all() for _ in range(9))
        bench.run(9, quick, lambda: bench.active)
        assert abs(bench.pan) < 0.01 < paused_at


def test_a_hold_stops_a_chunk_at_once_stays_armed_and_runs_dry_unless_it_is_repeated():
    def quick(pan):
        return turning(pan, 1.0)

    def held(seconds):
        return [bench.arm.hold() or bench.run(0.1, None) for _ in range(round(10 * seconds))]

    with ArmLockstep(default_twin(0)) as rig:
        bench = Bench(rig)
        held(0.3)
        assert bench.arm.arm() == []
        assert not np.any(held(4)) and bench.active
        bench.run(0.9, quick)
        stopped_at, asked = bench.pan, (quick(bench.pan), rig.time - 0.01)
        assert stopped_at > 0.2
        bench.arm.hold()
        bench.arm.add(*asked)  # it was on its way
        bench.coming = None
        assert (np.array(held(1.2)) == stopped_at).all() and bench.active
        assert np.abs(np.diff(bench.run(0.7, quick))).max() < 0.034 < bench.pan - stopped_at
        bench.coming = None
        held(0.1)
        bench.run(0.8, None)
        assert bench.arm.status().faults[0] == DRY
