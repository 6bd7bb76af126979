"""A car's feature terms, by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from car_helpers import CAR, driving
from realward_hardware.errors import InputError
from realward_policies.features import Features
from realward_policies.features.driving import LawfulStopLines
from realward_sim.driving.env import driving_spec

SPEC = driving_spec(CAR, driving())
SIZE = {"length": 4.0, "width": 2.0}
IN_THE_WAY = {"in_the_way": SIZE | {"seconds": [0.0, 2.0]}}
CLOSE_CALLS = {"close_calls": SIZE | {"seconds": [1.5], "least_speed": 2.0}}


def on_arc(metres, radius):
    """x, y and heading, so far along a bend to the left."""
    angle = metres / radius
    return radius * math.sin(angle), radius * (1 - math.cos(angle)), angle


def scene(speed=10.0, actors=(), signals=(), radius=1e9):
    values = {
        c.name: torch.zeros(1, *c.shape, dtype=getattr(torch, c.dtype)) for c in SPEC.observations
    }
    values["speed"] += speed
    values["route"][0] = torch.tensor([(*on_arc(2 * k, radius), 4, 14, 0) for k in range(32)])
    for name, rows in (("actors", actors), ("signals", signals)):
        for i, row in enumerate(rows):
            values[name][0, i], values[f"{name}_mask"][0, i] = torch.tensor(row), True
    return values


def actor(x, y, heading=0.0, speed=0.0, size=(4, 2), pedestrian=0):
    return x, y, heading, speed * math.cos(heading), speed * math.sin(heading), *size, pedestrian


def features(table, values):
    stack = Features(SPEC, table)
    return stack(values, torch.zeros(1, stack.memory_size))[0]["vector"][0].numpy()


def test_the_shape_of_a_bend():
    values = scene(radius=20)
    values["route"][0, 0, 1], values["route"][0, 5, 5] = -5, 1
    found = features({"route_shape": {"metres": [10, 40]}}, values)
    squared_chords = np.array([(40 * math.sin(0.25)) ** 2, (40 * math.sin(1)) ** 2])
    arcs = squared_chords / (squared_chords + 8) / 20
    np.testing.assert_allclose(found, [-3, 4, 0, 1, *arcs, math.sin(0.5), math.sin(2)], atol=1e-5)


@pytest.mark.parametrize("metres", [3, 64])
def test_the_route_has_only_some_points(metres):
    with pytest.raises(InputError, match="every 2 m, up to 62 m"):
        Features(SPEC, {"route_shape": {"metres": [metres]}})


def test_a_lane_change_and_the_lanes_beside():
    values = scene()
    lanes = {0: (0, 5, math.pi), 1: (0, 1, 0), 4: (20, -1.5, 0), 7: (40, 0, 0)}
    for row, pose in lanes.items():
        values["lanes"][0, row, :3], values["lanes_mask"][0, row] = torch.tensor(pose), True
    np.testing.assert_allclose(
        features({"lane_change": {}}, values), [-1, 1.5, 0, 1, -1, 0], atol=1e-5
    )


def test_margins_to_a_lower_limit_ahead_and_to_a_bend():
    values = scene(speed=6.0, radius=25)
    values["route"][0, 6:, 4] = 4  # 12 m ahead: sqrt(4² + 2 * 2 * 12) = 8. The bend allows 10.
    found = features({"speed_margin": {"cornering": 4.0, "braking": 2.0}}, values)
    np.testing.assert_allclose(found, [2, 4, math.tanh(1), math.tanh(2)], atol=0.01)


def test_stop_lines_by_what_they_show():
    values = scene(speed=6.0, signals=[(4, 0, 0, 0, 1), (20, 0, 0, 1, 0)])
    found = features({"stop_lines": {"nose": 2.0}}, values).reshape(3, 4)
    expected = [[0, 0, 15 / 33, 15 / 17], [0, 0, 0, 0.3], [0, 0, 1, 3]]
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_stop_sign_counts_until_the_car_has_stood_where_the_referee_wants():
    term, memory = (
        LawfulStopLines(SPEC, nose=2.0, sign_nose=0.5, sign_seconds=0.5),
        torch.zeros(1, 1),
    )
    # Distance, speed, the channel's mark, and whether the policy should still see a sign.
    steps = [(20, 8, 1, 1), (6, 0, 0, 1), (3.5, 1, 0, 1), (3, 0, 0, 0), (1, 2, 0, 0), (30, 5, 1, 1)]
    for distance, speed, marked, owed in [*steps, (3, 1, 1, 1)]:
        found, memory = term(scene(speed, signals=[(distance, 0, 0, 0, marked)]), memory)
        room = max(distance - 0.5 - speed / 2 + (3 if distance == 6 else 0), 0)
        assert found[0, 3].item() == pytest.approx(owed * 15 / (15 + room))


@pytest.mark.parametrize("radius", [1e9, 25, -25])
def test_a_slower_leader_is_measured_along_the_route(radius):
    found = features(IN_THE_WAY, scene(actors=[actor(*on_arc(22, radius), 6)], radius=radius))
    measures = [12 / 30, 0, math.sqrt(64 / 34), 4 / 19, 10 / 19, 0]  # the gap is 18 m
    np.testing.assert_allclose(found[:18], np.repeat(measures, 3), atol=0.01)
    np.testing.assert_allclose(found[18:], [6 * 0.0256 / 0.0266, 0, 0], atol=0.05)


@pytest.mark.parametrize(
    ("other", "radius"),
    [
        (actor(20, 4, math.pi, 10), 1e9),  # oncoming
        (actor(-8, 0, 0, 15), 1e9),  # behind
        (actor(22, 0), 25),  # dead ahead, but the route turns away
    ],
)
def test_those_who_are_not_in_the_way(other, radius):
    assert not features(IN_THE_WAY, scene(actors=[other], radius=radius)).any()


@pytest.mark.parametrize(("x", "on_arrival"), [(22.3, 1), (42.3, 0)])
def test_a_crossing_pedestrian_is_in_the_way_later(x, on_arrival):
    walker = actor(x, -5, math.pi / 2, 2.8, size=(0.6, 0.6), pedestrian=1)
    found = features(IN_THE_WAY, scene(actors=[walker]))
    near = 12 / (12 + x - 2.3)
    np.testing.assert_allclose(found[15:18], [0, near, near * on_arrival], atol=1e-4)


@pytest.mark.parametrize(
    ("other", "speed", "ahead_behind_left_right"),
    [
        (actor(2, 2.5, 0, 10), 10, [[0.5, 0.5], [0, 0], [0.5, 0.5], [0, 0]]),
        (actor(-20, 0, 0, 21), 10, [[0, 0], [0, 0.875], [0, 0.4375], [0, 0.4375]]),
        (actor(17, -16, math.pi / 2, 10), 10, [[0, 1], [0, 0], [0, 0], [0, 1]]),
        (actor(9, 0), 0, [[0, 0.25], [0, 0], [0, 0.125], [0, 0.125]]),  # as if at 2 m/s
    ],
)
def test_close_calls_now_and_later(other, speed, ahead_behind_left_right):
    found = features(CLOSE_CALLS, scene(speed, [other])).reshape(4, 2)
    np.testing.assert_allclose(found, ahead_behind_left_right, atol=1e-4)


ACTORS = st.builds(
    actor, st.floats(-10, 40), st.floats(-6, 6), st.floats(-3.2, 3.2), st.floats(0, 15)
)


@given(st.lists(ACTORS, max_size=8), st.floats(0, 20), st.randoms(use_true_random=False))
def test_order_facing_and_masked_rows_do_not_matter(actors, speed, random):
    values = scene(speed, actors, radius=40)
    order = torch.tensor(random.sample(range(16), 16))
    other = values | {name: values[name][:, order] for name in ("actors", "actors_mask")}
    other["actors"][..., 2] += math.pi
    other["actors"][~other["actors_mask"]] = torch.tensor(actor(5, 0)).float()
    table = IN_THE_WAY | CLOSE_CALLS
    found = features(table, values)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(features(table, other), found, atol=2e-3)
