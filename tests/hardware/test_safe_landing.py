"""The supervisor's own lander, in closed loop with the MuJoCo twin and no policy."""

import numpy as np
import pytest

from realward_hardware.rotations import tilt
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Mode, Supervisor
from realward_sim.twins.crazyflie import CrazyflieTwinSettings
from realward_sim.twins.crazyflie_airframes import AIRFRAMES

NOISE = {"position": 0.002, "orientation": 0.003, "velocity": 0.01, "angular_velocity": 0.02}


@pytest.mark.parametrize("airframe", AIRFRAMES)
def test_it_lands_gently_when_the_policy_dies_in_a_turn(airframe):
    twin = CrazyflieTwinSettings(
        kind="",
        airframe=airframe,
        payload=0,
        delay=0.015,
        air_density=1.2,
        start_yaw=0,
        noise=NOISE,
    ).build(None, seed=0)
    guards = QuadrotorSafeguards(FlightLimits())
    supervisor = Supervisor([], twin.robot.outputs, guards, TIMING, lambda: twin.time)
    hover = {"rotor_thrust": np.full(4, AIRFRAMES[airframe].mass * 9.81 / 4)}
    supervisor.observe(twin.sense())
    assert supervisor.arm() == []
    for _ in range(100):  # held in a banked turn while the rotors come up to speed
        twin.data.qpos[:] = 0, 0, 1.2, *np.array([0.8, 0.1, 0.12, 0.58]) / np.hypot(0.8, 0.6007)
        twin.data.qvel[:] = 1.2, -0.9, 0, 0.5, -0.5, 0.3
        supervisor.observe(twin.sense())
        supervisor.command(hover)
        twin.advance(supervisor.tick(), 0.01)
    assert supervisor.mode is Mode.ACTIVE

    sinking = []
    for _ in range(700):
        supervisor.observe(twin.sense())
        commands = supervisor.tick()
        twin.advance(commands, 0.01)
        sinking.append(-twin.truth()["linear_velocity"][2])
    assert supervisor.faults[0].kind == "stale"
    assert max(sinking) < 1.0
    assert twin.truth()["on_floor"]
    assert tilt(twin.truth()["orientation"]) < 0.05
    assert np.linalg.norm(twin.truth()["position"]) < 2.5
    assert not commands["rotor_thrust"].any()
