import numpy as np
import pytest

from realward_hardware.drivers.crazyflie.guidance import Guidance
from realward_hardware.safety.quadrotor import FlightLimits


@pytest.mark.parametrize("height", [0.0, -0.25])
def test_a_target_on_or_under_the_floor_is_lifted_off_it(height):
    guidance = Guidance(np.zeros(3), 0.5, FlightLimits(), 0.5, now=0)
    down = {"target_position": np.array([1, 0, height]), "target_velocity": np.array([0.1, 0, -1])}
    guidance.receive(down, now=10)
    target = guidance.target(np.array([1, 0, 0.5]), now=10)
    assert target["target_position"].tolist() == [1, 0, 0.2]
    assert target["target_velocity"].tolist() == [0.1, 0, 0]
