"""The bicycle model against hand-worked values, and boxes against clipped polygons."""

import cmath
import math

import numpy as np
import pytest
import warp as wp
from hypothesis import given
from hypothesis import strategies as st

from car_helpers import CAR
from helpers import CPU
from realward_sim.driving.bicycle import draw_chassis, roll
from realward_sim.driving.geometry import boxes_overlap, heading_of
from realward_sim.driving.sampled_path import Column, nearest_sample
from realward_sim.driving.state import FAR, Actor, Car, World
from realward_sim.engines.warp_engine import filled, warp_device

wp.set_module_options({"enable_backward": False})

IDEAL = {
    **dict.fromkeys(("acceleration_lag", "steering_lag", "steering_offset", "understeer"), 0.0),
    **{"acceleration_gain": 1.0, "steering_gain": 1.0, "delay": 0.0, "wheelbase": 3.0, "grip": 9.0},
}


@wp.kernel
def hold(given: Car, speed: float, command: wp.vec2, film: wp.array2d[Actor]):
    car = given
    world = World()
    world.stream = wp.tid()
    me = Actor()
    me.chassis = draw_chassis(world, car, 0.1)
    me.direction = wp.vec2(1.0, 0.0)
    me.speed = speed
    me.command = command
    for step in range(film.shape[1]):
        roll(me, 0.1)
        film[wp.tid(), step] = me


@wp.kernel
def overlap(offset: wp.vec2, a: wp.vec4, b: wp.vec4, answer: wp.array[wp.bool]):
    answer[0] = boxes_overlap(
        offset, wp.vec2(a[0], a[1]), wp.vec2(a[2], a[3]), wp.vec2(b[0], b[1]), wp.vec2(b[2], b[3])
    )


@wp.kernel
def measure(x: Column, y: Column, places: wp.array[wp.vec2], found: wp.array[wp.vec2]):
    place = places[wp.tid()]
    found[wp.tid()] = wp.vec2(heading_of(place), float(nearest_sample(x, y, place)))


def measured(places, samples):
    """Each place's heading from the origin, and which of the samples is nearest to it."""
    x, y = np.r_[samples, np.tile([FAR, 0.0], (16 - len(samples), 1))].T
    found = wp.zeros(len(places), wp.vec2, device=warp_device(CPU))
    given = [Column(*x), Column(*y), wp.array(places, wp.vec2, device="cpu"), found]
    wp.launch(measure, len(places), given, device="cpu")
    return found.numpy().T


def films(settings, count, speed, command, steps):
    film = wp.zeros((count, steps), Actor, device=warp_device(CPU))
    wp.launch(hold, count, [filled(Car, settings), speed, wp.vec2(*command), film], device="cpu")
    return film.numpy()


def driven(speed, acceleration, steering, steps=40, **changes):
    """The car after each step of 0.1 s. It starts at the origin, along x."""
    fixed = {name: (value, value) for name, value in (IDEAL | changes).items()}
    return films(CAR.model_dump() | fixed, 1, speed, (acceleration, steering), steps)[0]


@pytest.mark.parametrize("side", [1, -1])
def test_the_rear_axle_runs_round_a_circle_of_wheelbase_over_tangent(side):
    film = driven(5.0, 0.0, side * math.atan(3 / 10), steps=130)[1:]
    axle = film["position"] - 1.5 * film["direction"]
    centres = axle + side * 10 * film["direction"] @ [[0, 1], [-1, 0]]
    np.testing.assert_allclose(centres, np.tile(centres[0], (len(film), 1)), atol=0.01)
    np.testing.assert_allclose(np.hypot(*(film["position"] - centres[0]).T), 10.112, atol=0.01)
    np.testing.assert_allclose(film["yaw_rate"], side * 0.5, rtol=1e-5)


def test_the_velocity_is_that_of_the_centre():
    film = driven(5.0, 0.0, 0.3)[1:]
    slope = (film["position"][2:] - film["position"][:-2]) / 0.2
    np.testing.assert_allclose(film["velocity"][1:-1], slope, atol=0.01)


def test_understeer_needs_more_steering_for_the_same_circle():
    # 10 m/s round 50 m is 2 m/s² sideways, for which the tangent is 3 / 50 + 0.004 * 2.
    assert driven(10.0, 0.0, math.atan(0.068), understeer=0.004)["yaw_rate"][-1] == pytest.approx(
        0.2, rel=1e-4
    )


def test_actuators_close_63_percent_of_the_gap_in_their_lag():
    lags = {"acceleration_lag": 0.5, "steering_lag": 0.2}
    film = driven(0.0, 2.0, 0.1, **lags, acceleration_gain=0.8, steering_gain=1.1)
    assert film["acceleration"][4] == pytest.approx(1.6 * 0.63212, rel=1e-4)
    assert film["steering"][1] == pytest.approx(0.11 * 0.63212, rel=1e-4)
    assert film["speed"][-1] == pytest.approx(1.6 * (4 - 0.5), abs=0.01)


def test_a_steering_offset_turns_a_car_that_steers_straight():
    assert driven(6.0, 0.0, 0.0, steering_offset=0.005)["yaw_rate"][-1] == pytest.approx(0.01, 1e-3)


@pytest.mark.parametrize("delay", [0.03, 0.1])
def test_a_delay_costs_that_much_time(delay):
    lost = driven(0.0, 2.0, 0.0)["speed"][-1] - driven(0.0, 2.0, 0.0, delay=delay)["speed"][-1]
    assert lost == pytest.approx(2 * delay, abs=1e-4)


@pytest.mark.parametrize(("command", "grip", "braking"), [(-5, 9.0, 5), (-8, 4.0, 4)])
def test_stopping_distance_and_no_reversing(command, grip, braking):
    film = driven(10.0, command, 0.0, grip=grip)
    # With no lag, the brakes still take one step to come on: half a step's worth of travel.
    assert film["position"][-1] == pytest.approx([100 / (2 * braking) + 0.5, 0], abs=0.03)
    assert film["speed"][-1] == 0
    assert not film["velocity"][-1].any()
    assert (np.diff(film["position"][:, 0]) >= 0).all()


@pytest.mark.parametrize(("acceleration", "sideways"), [(0, 5), (-3, 4), (-8, 2)])
def test_braking_and_cornering_share_the_grip(acceleration, sideways):
    car = driven(30.0, acceleration, 0.5, grip=5.0)[5]
    assert car["speed"] * car["yaw_rate"] == pytest.approx(sideways, rel=0.03)


def test_each_car_draws_its_chassis_from_the_whole_of_each_range():
    chassis = films(CAR.model_dump(), 500, 0.0, (0, 0), 1)["chassis"][:, 0]
    drawn = {name: chassis[name] for name in IDEAL if name in chassis.dtype.names}
    drawn["delay"] = 0.1 * chassis["delay_share"]
    for name in ("acceleration", "steering"):
        drawn[f"{name}_lag"] = -0.1 / np.log(1 - chassis[f"{name}_blend"])
    for name in IDEAL:
        low, high = getattr(CAR, name)
        share = (drawn[name] - low) / (high - low)
        np.testing.assert_allclose(np.quantile(share, [0, 0.5, 1]), [0, 0.5, 1], atol=0.07)
    assert np.abs(np.corrcoef(list(drawn.values())) - np.eye(len(IDEAL))).max() < 0.2


def corners(centre, heading, half_length, half_width):
    signs = (1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j)
    turn = cmath.rect(1, heading)
    return [centre + turn * complex(s.real * half_length, s.imag * half_width) for s in signs]


def share_ground(polygon, window):
    """Whether anything is left of `polygon` when each side of `window` has cut it."""
    for start, end in zip(window, window[1:] + window[:1], strict=True):
        kept = []
        for a, b in zip(polygon, polygon[1:] + polygon[:1], strict=True):
            depth_a, depth_b = (((p - start) / (end - start)).imag for p in (a, b))
            kept += [a] * (depth_a >= 0)
            if depth_a * depth_b < 0:
                kept.append(a + (b - a) * depth_a / (depth_a - depth_b))
        polygon = kept
    return bool(polygon)


BOXES = st.tuples(st.floats(-4, 4), st.floats(0.2, 4), st.floats(0.2, 1.5))


@given(BOXES, BOXES, st.floats(-4, 4))
def test_boxes_overlap_exactly_as_far_as_their_polygons_do(first, second, bearing):
    near, far, way = 0.0, 10.0, cmath.rect(1, bearing)
    for _ in range(20):
        middle = (near + far) / 2
        touch = share_ground(corners(0, *first), corners(middle * way, *second))
        near, far = (middle, far) if touch else (near, middle)
    answer = wp.zeros(1, wp.bool, device=warp_device(CPU))
    boxes = [wp.vec4(math.cos(h), math.sin(h), *half) for h, *half in (first, second)]
    for apart, expected in ((0, True), (near - 0.002, True), (far + 0.002, False), (20, False)):
        offset = wp.vec2(apart * way.real, apart * way.imag)
        wp.launch(overlap, 1, [offset, *boxes, answer], device="cpu")
        assert answer.numpy()[0] == expected


def test_a_heading_is_the_arc_tangent_all_the_way_round():
    angles = np.linspace(-3.14159, 3.14159, 4001)
    axes = [(1, 0), (0, 1), (-1, 0), (0, -1), (0, 0)]
    places = np.r_[np.c_[np.cos(angles), np.sin(angles)] * 0.7, axes].astype(np.float32)
    headings, _ = measured(places, np.zeros((1, 2)))
    np.testing.assert_allclose(headings, np.arctan2(places[:, 1], places[:, 0]), atol=1e-6, rtol=0)


@pytest.mark.parametrize("count", [5, 12])
def test_the_nearest_sample_of_a_path_is_found(count):
    random = np.random.default_rng(0)
    samples, places = random.uniform(-30, 30, (count, 2)), random.uniform(-40, 40, (500, 2))
    _, nearest = measured(places, samples)
    assert nearest.tolist() == np.linalg.norm(places[:, None] - samples, axis=2).argmin(1).tolist()
