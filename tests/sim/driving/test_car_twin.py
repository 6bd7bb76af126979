"""The MuJoCo car against geometry and school physics."""

import math

import numpy as np
import pytest

from car_helpers import orders, twin
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.robots.car import Body
from realward_hardware.rotations import rotation_matrix


def speed_of(car):
    return np.linalg.norm(car.truth()["linear_velocity"])


def test_it_turns_about_a_point_on_its_rear_axle_and_odometry_there_gives_the_centre():
    car = twin()
    car.place(100, -50, 2.0)
    car.advance(orders(1.5, 0.4), 2)
    car.advance(orders(0, 0.4), 1)
    state = car.truth()
    centre, ahead = centre_of(state, 0), rotation_matrix(state["orientation"])[:, 0]
    axle_speed = state["linear_velocity"] @ ahead
    assert axle_speed / centre.yaw_rate == pytest.approx(2.85 / math.tan(0.4), rel=0.02)
    axle = {"position": state["position"] - 1.425 * ahead, "linear_velocity": axle_speed * ahead}
    assert vars(centre_of(state | axle, 1.425)) == pytest.approx(vars(centre), abs=0.02)


@pytest.mark.parametrize(("friction", "braking"), [(0.9, 6 * 1700 / 1800), (0.3, 0.3 * 9.81)])
def test_it_brakes_as_asked_or_as_its_tyres_allow_and_never_reverses(friction, braking):
    car = twin(friction=friction)
    car.advance(orders(2), 6)
    car.advance(orders(-6), 0.8)
    before = speed_of(car)
    car.advance(orders(-6), 0.5)
    assert (before - speed_of(car)) / 0.5 == pytest.approx(braking, rel=0.08)
    car.advance(orders(-6), 5)
    place = car.truth()["position"]
    car.advance(orders(-6), 2)
    assert car.truth()["position"] == pytest.approx(place, abs=0.005)


def test_its_lidar_hits_the_near_faces_and_casts_shadows():
    car = twin()
    car.place(10, 20, math.pi / 2)
    lorry, hidden = Body(10, 30, 0, 0, 0, 0, 12, 2.5), Body(10, 33, 0, 0, 0, 0, 1, 1)
    points = car.scan([hidden, lorry]) + np.array([0, 0, 1.9])
    face = points[(points[:, 2] > 0.1) & (points[:, 2] < 1.4)]
    assert face[:, 0] == pytest.approx(8.75, abs=0.1)
    assert (face[:, 1].min(), face[:, 1].max()) == pytest.approx((-6, 6), abs=0.15)
    assert np.abs(car.scan([])[:, 2] + 1.9).max() < 0.05
