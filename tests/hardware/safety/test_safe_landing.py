"""The supervisor's own lander, in closed loop with the MuJoCo twin and no policy."""

import numpy as np
import pytest

from crazyflie_helpers import twin_settings
from realward_hardware.errors import InputError
from realward_hardware.rotations import tilt
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Mode, Supervisor
from realward_sim.quadrotor.twin.airframes import AIRFRAMES

LEVEL, BANKED = [1, 0, 0, 0], np.array([0.8, 0.1, 0.12, 0.58]) / np.hypot(0.8, 0.6007)


class Rig:
    """Armed on the floor, and then held in the air while the rotors come up to speed."""

    def __init__(self, airframe="rl_tools", floor=0.0, height=1.2):
        self.twin = twin_settings(airframe=airframe, floor=floor, delay=0.015).build(None, seed=0)
        guards, outputs = QuadrotorSafeguards(FlightLimits()), self.twin.robot.outputs
        self.supervisor = Supervisor([], outputs, guards, TIMING, lambda: self.twin.time)
        self.hover = {"rotor_thrust": np.full(4, AIRFRAMES[airframe].mass * 9.81 / 4)}
        self.supervisor.observe(self.twin.sense())
        assert self.supervisor.arm() == []
        self.z, self.rows = floor + height, []
        for _ in range(50):
            self.hold(0, LEVEL, np.zeros(6))
        assert self.supervisor.mode is Mode.ACTIVE

    def hold(self, x, orientation, velocity):
        self.twin.data.qpos[:], self.twin.data.qvel[:] = [x, 0, self.z, *orientation], velocity
        self.step(self.hover)

    def step(self, command=None, sensing=True):
        self.supervisor.observe(self.twin.sense() if sensing else {})
        self.supervisor.command(command or {})
        commands = self.supervisor.tick()
        self.rows.append(self.twin.truth() | commands)
        self.twin.advance(commands, 0.01)

    def lands_gently(self):
        """Returns the log of the landing, up to the cut."""
        self.rows.clear()
        while not self.rows or self.rows[-1]["rotor_thrust"].any():
            self.step()
        log = {name: np.array([row[name] for row in self.rows]) for name in self.rows[0]}
        for _ in range(40):
            self.step()
        assert min(row["linear_velocity"][2] for row in self.rows) > -1.0
        assert self.twin.truth()["on_floor"]
        assert tilt(self.twin.truth()["orientation"]) < 0.05
        return log


@pytest.mark.parametrize("airframe", AIRFRAMES)
def test_it_lands_gently_when_the_policy_dies_in_a_turn(airframe):
    rig = Rig(airframe)
    rig.hold(-1.5, BANKED, [1.2, -0.9, 0, 0.5, -0.5, 0.3])
    log = rig.lands_gently()
    assert rig.supervisor.faults[0].kind == "stale"
    assert np.hypot(*(log["position"] - log["position"][0]).T[:2]).max() < 2.5


@pytest.mark.parametrize("airframe", ["rl_tools", "crazyflow"])  # the slowest
@pytest.mark.parametrize(("speed", "lean"), [(0.5, 0.0), (1.2, 0.25), (0.8, 0.6), (2.5, 0.0)])
def test_a_vehicle_that_heads_for_the_geofence_is_landed_inside_it(airframe, speed, lean):
    rig, x = Rig(airframe, height=0.8), 0.0
    while rig.supervisor.armed:
        rig.hold(x, [np.cos(lean / 2), 0, np.sin(lean / 2), 0], [speed, 0, 0, 0, 0, 0])
        x += speed / 100
    assert rig.supervisor.faults[0].kind == "geofence"
    assert 2.0 < np.hypot(*rig.lands_gently()["position"].T[:2]).max() < 3.0


@pytest.mark.parametrize(("floor", "ground"), [(-0.1, -0.1), (0.06, 0.06), (0.75, 0.0)])
def test_the_motors_stop_on_the_ground_wherever_that_is(floor, ground):
    rig = Rig(floor=floor, height=0.5)
    rig.twin.model.geom_pos[0, 2] = ground
    rig.supervisor.disarm()
    log = rig.lands_gently()
    assert log["position"][-1, 2] < ground + 0.045
    assert log["on_floor"].sum() < 10
    assert rig.supervisor.mode is Mode.PASSIVE


def test_a_gap_in_the_estimate_lands_it_and_only_a_lasting_one_cuts_the_motors():
    brief, lasting = Rig(), Rig()
    for rig, steps in ((brief, 12), (lasting, 20)):
        for _ in range(steps):
            rig.step(sensing=False)
    assert brief.lands_gently()["rotor_thrust"][:100].all()
    lasting.step()
    assert not lasting.rows[-1]["rotor_thrust"].any()


@pytest.mark.parametrize(
    "limit",
    [
        {"max_tilt": 60},
        {"fence_radius": 300},
        {"max_speed": np.nan},
        {"mass": 30},
        {"fence_height": 6},
    ],
)
def test_a_limit_that_would_not_act_is_refused(limit):
    with pytest.raises(InputError, match=next(iter(limit))):
        FlightLimits(**limit)
