"""Boxes from the twin's ray-cast lidar, against the boxes that the rays were cast at."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from car_helpers import twin
from realward_hardware.drivers.car.surroundings import is_sound
from realward_hardware.errors import InputError
from realward_hardware.perception.clusters import find_clusters
from realward_hardware.perception.tracker import Tracker
from realward_hardware.robots.car import Body

TURN = 0.7  # rad between the map's axes and the street
ORIGIN = 5000 - 3000j


def body(place, velocity, heading=0.0, size=(4.8, 2.0), pedestrian=False):
    """From the street's own frame, in which x runs along it."""
    turn = np.exp(1j * TURN)
    place, velocity = ORIGIN + place * turn, velocity * turn
    motion = velocity.real, velocity.imag
    return Body(place.real, place.imag, 0, heading + TURN, *motion, *size, 0, pedestrian)


def watch(seconds, own_speed, scene):
    """At each scan: the true bodies, and the obstacles."""
    car, tracker = twin(), Tracker()
    for now in np.arange(0, seconds, 0.1):
        ego, others = body(own_speed * now, own_speed), scene(now)
        car.place(ego.x, ego.y, ego.heading)
        points = car.scan(others) + np.array([0, 0, 1.9])
        yield now, others, tracker.update(find_clusters(points, 4.9, 2.0), ego, now)


def errors(true, obstacles):
    seen = min(obstacles, key=lambda o: math.hypot(o.body.x - true.x, o.body.y - true.y))
    found = seen.body
    place, velocity = found.x - true.x + 1j * (found.y - true.y), found.vx + 1j * found.vy
    return seen, abs(place), abs(velocity - true.vx - 1j * true.vy)


@pytest.mark.parametrize(
    ("own_speed", "start", "velocity", "heading"),
    [
        (10, 25 + 3.5j, 0, 0),  # parked: its back, then its side, then its front
        (8, 45 + 3.5j, -10, math.pi),  # oncoming
        (5, -15 - 3.5j, 12, 0),  # overtaking
        (0, 12 - 22j, 9j, math.pi / 2),  # crossing
    ],
)
def test_a_car_keeps_its_centre_and_speed_whichever_faces_it_shows(
    own_speed, start, velocity, heading
):
    numbers = set()
    scene = lambda now: [body(start + velocity * now, velocity, heading)]  # noqa: E731
    for now, (true,), obstacles in watch(4.5, own_speed, scene):
        if now > 0.55:
            seen, place, speed = errors(true, obstacles)
            numbers.add(seen.number)
            assert len(obstacles) == 1
            assert place < 0.35
            assert speed < 0.8
            period = math.tau if velocity else math.pi
            assert abs(math.remainder(seen.body.heading - true.heading, period)) < 0.1
            assert seen.directed == bool(velocity)
    assert len(numbers) == 1


def test_a_shadow_that_sweeps_over_a_parked_car_does_not_move_it():
    def scene(now):
        return [body(20, 0, math.pi / 2), body(7 + 4j * now - 10j, 4j, math.pi / 2)]

    for now, (parked, _), obstacles in watch(5, 0, scene):
        _, place, speed = errors(parked, obstacles)
        assert place < 0.35
        assert speed < 0.6 or now < 0.5


def test_a_pedestrian_is_told_from_the_car_that_they_pass():
    def scene(now):
        return [body(15 + 1.5j * now - 6j, 1.5j, 1.57, (0.5, 0.5), True), body(18.2 - 3j, 0)]

    for now, others, obstacles in watch(4, 0, scene):
        for true in others if now > 0.7 else ():
            seen, place, speed = errors(true, obstacles)
            assert (seen.body.is_pedestrian, place < 0.35, speed < 0.6) == (
                true.is_pedestrian,
                1,
                1,
            )


def test_sloping_ground_kerbs_bridges_and_its_own_roof_are_no_obstacles():
    x, y = (axis.ravel() for axis in np.meshgrid(np.arange(-30, 30, 0.5), np.arange(-9, 9, 0.5)))
    road = np.column_stack([x, y, 0.06 * x + 0.02 * y + 0.15 * (y > 7)])
    bridge, roof = road[np.abs(x - 20) < 2] + [0, 0, 4.5], [[1.0, 0.5, 1.4]]
    post = [[-20, 2, -1.16 + height] for height in (0.4, 0.7, 1.0)]
    cloud = np.vstack([road, bridge, roof, post, [[np.nan] * 3, [np.inf, 0, 1]]])
    (cluster,) = find_clusters(cloud, 4.9, 2.0)
    assert cluster == pytest.approx(np.array([[-20, 2, 0.7]]), abs=0.03)
    for blind in (np.zeros((0, 3)), road[:, [2, 0, 1]] + [9, 0, 0]):
        with pytest.raises(InputError, match="no ground"):
            find_clusters(blind, 4.9, 2.0)


CLUSTERS = arrays(float, st.tuples(st.integers(1, 6), st.just(3)), elements=st.floats(-9, 9))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(-0.2, 2), st.lists(CLUSTERS, max_size=4)), max_size=8))
def test_any_clusters_at_any_times_give_sound_boxes(scans):
    tracker, now = Tracker(), 0.0
    for seconds, clusters in scans:
        now += seconds
        obstacles = tracker.update(clusters, body(0, 0), now)
        assert all(is_sound(o.body) and o.body.width > 0 for o in obstacles)
        assert len({o.number for o in obstacles}) == len(obstacles)
    assert tracker.update([], body(0, 0), now + 2) == []
