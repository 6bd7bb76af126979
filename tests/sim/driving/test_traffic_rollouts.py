"""RIFT's reward, rollouts, choice of vehicles and metrics, against values worked out by hand."""

import math

import numpy as np
import pytest
import torch
import warp as wp

from car_helpers import CAR, config, driving
from driving_scenes import LIGHT, QUIET, STOP_SIGN, junction, put, records, street, trip
from helpers import CPU, assert_identical
from realward_sim.driving import state
from realward_sim.driving.learned_traffic import metrics, rollouts
from realward_sim.driving.learned_traffic.envs import ClosedLoopEnv
from realward_sim.driving.learned_traffic.logs import log_traffic
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.learned_traffic.settings import Horizon, Style
from realward_sim.driving.worlds import Worlds
from realward_sim.engines.warp_engine import filled, warp_device
from realward_sim.interfaces.candidates import NOT_OFFERED

SETTINGS = config("task/traffic")
NORMAL = SETTINGS["styles"]["normal"]
CRUISING, AT_REST = 1.074462, 0.174462  # the reward at 10 m/s and at 0, on the line
EXACT = CAR.model_copy(
    update=dict.fromkeys(("steering_offset", "understeer", "delay"), (0.0, 0.0))
    | dict.fromkeys(("acceleration_gain", "steering_gain"), (1.0, 1.0))
)
TIMES = 0.5 * torch.arange(1, 11)


@wp.kernel
def reward_of(weights: rollouts.Weights, now: rollouts.Moment, out: wp.array[float]):
    out[0] = rollouts.state_reward(weights, now)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, CRUISING),
        ({"speed": 0.0}, AT_REST),
        ({"speed": 0.0, "acceleration": 1.0}, AT_REST - 0.1),
        ({"speed": 3.0}, AT_REST - 0.1),
        ({"speed": 25.0}, AT_REST - 0.1),
        ({"collision": True}, CRUISING - 30),
        ({"off_road": True}, CRUISING - 5),
        ({"acceleration": -4.1, "yaw_acceleration": 4.1}, CRUISING - 1.6),
        ({"offset": -1.0}, 0.125 - 0.6 * (1 - 0.05 * 0.606531) + 1 - 0.1),
        ({"heading_error": math.pi / 4}, 0.0625 + 0.049462 + 0.707107 - 0.1),
        ({"heading_error": math.pi, "offset": 2.0}, 0.5 * (-1 - 0.5 - 0.25) - 0.1),
        ({"ran_signal": True}, CRUISING - 20),
        ({"speed_limit": 8.0}, CRUISING - 0.2),
        ({"to_car": 0.6, "pressure": 2.0}, CRUISING + 1.6),
    ],
)
def test_the_reward_of_a_state(changes, expected):
    calm = dict.fromkeys(rollouts.Moment.vars, 0) | {"speed": 10, "speed_limit": 30, "to_car": 99}
    weights, device = NORMAL | {"pressure": changes.get("pressure", 0.0)}, warp_device(CPU)
    out = wp.zeros(1, dtype=float, device=device)
    inputs = [filled(rollouts.Weights, weights), filled(rollouts.Moment, calm | changes), out]
    wp.launch(reward_of, 1, inputs, device=device)
    assert out.numpy()[0] == pytest.approx(expected, abs=2e-5)


def closed_loop(route, *vehicles, rows=1):
    """The car at the start of its route, and vehicles given as (x, y, speed)."""
    settings = driving(**QUIET | {"vehicles": len(vehicles)})
    worlds = Worlds([route], EXACT, settings, 1, 0, CPU, scoring=True)
    env = ClosedLoopEnv(worlds, EXACT, Style(**NORMAL), Horizon(**SETTINGS["horizon"]), rows)
    env.reset()
    worlds.world["step"][:], worlds.world["seconds"][:] = 30, 3.0
    for slot, (x, y, speed) in enumerate(vehicles, start=1):
        put(worlds, slot, x, y, speed=speed)
    for _ in range(rows):
        env.vehicles.observe()
    return env


def plan(*paths):
    """Candidates given as (metres ahead, metres to the left) at each point."""
    candidates, scores = torch.zeros(1, 36, 10, 2), torch.full((1, 36), NOT_OFFERED)
    for i, (ahead, left) in enumerate(paths):
        candidates[0, i, :, 0], candidates[0, i, :, 1], scores[0, i] = ahead, left, -i
    return {"candidates": candidates, "line_offsets": torch.zeros(1, 3), "scores": scores}


def steps_worth(reward, steps):
    return reward * (1 - 0.98**steps) / 0.02


def test_a_return_is_the_discounted_sum_over_four_seconds():
    env = closed_loop(trip(street(), (10, -2), (400, -2)), (30, -2, 10.0))
    before = env.state_dict()
    returns, playing = env.returns_of(plan((10 * TIMES, 0), (10 * TIMES, -2 * TIMES)))
    assert playing.tolist() == [True]
    assert returns[0, 0] == pytest.approx(steps_worth(CRUISING, 40), rel=1e-3)
    assert returns[0, 1] < -40  # off the road after a second, which does not end it
    assert not returns[0, 2:].any()
    assert_identical(env.state_dict(), before)


def test_a_rollout_ends_with_its_first_collision():
    # The nose is 2 m ahead, and the other's box, grown by a tenth, reaches 2.2 m back from 54.7.
    env = closed_loop(trip(street(), (10, -2), (400, -2)), (30, -2, 10.0), (54.7, -2, 0.0))
    braking = torch.where(TIMES < 3.2, 10 * TIMES - 1.5625 * TIMES**2, 16.0)
    returns, _ = env.returns_of(plan((10 * TIMES, 0), (braking, 0)))
    assert returns[0, 0] == pytest.approx(steps_worth(CRUISING, 21) - 30 * 0.98**20, abs=0.02)
    assert returns[0, 1] > 5


@pytest.mark.parametrize(("sign", "times"), [(STOP_SIGN, {True}), (LIGHT, {True, False})])
def test_running_a_signal_costs_only_when_it_says_stop(sign, times):
    env, punished = closed_loop(trip(street(sign=sign), (60, -2), (400, -2)), (80, -2, 10.0)), set()
    for seconds in range(3, 40):
        env.worlds.world["seconds"][:] = seconds
        gained = float(env.returns_of(plan((10 * TIMES, 0)))[0][0, 0])
        punished.add(gained < 10)
        assert env.worlds.showing(0)[0] not in (2, 3) or gained < 10
    assert punished == times


def test_the_chosen_are_those_that_will_meet_the_car():
    route = trip(junction(lights=False), (-35, -2), (50, -2))
    # Too near, driving away, too far off; then on a crossing course, and ahead in its lane.
    scene = (-28, -2, 0.0), (-55, 2, 5.0), (55, 2, 5.0), (2, -35, 5.0), (-15, -2, 5.0)
    env = closed_loop(route, *scene, rows=3)
    assert env.vehicles.slots.tolist() == [[5, 4, -1]]
    drivers = records(env.worlds)["driver"][0, 1:6].tolist()
    assert drivers == [state.RULES] * 3 + [state.POLICY] * 2


def test_a_vehicle_drives_its_best_candidate_and_is_let_go_after_160_m():
    env = closed_loop(trip(street(), (10, -2), (590, -2)), (40, -2, 6.0))
    steps, total = 0, 0.0
    while not (step := env.step(plan((6 * TIMES, 0), (0 * TIMES, 0)))).terminated:
        steps, total = steps + 1, total + float(step.reward)
    assert steps == pytest.approx(160 / 6 / 0.2, abs=2)
    assert total == pytest.approx(160, abs=1.5)
    assert records(env.worlds)["driver"][0, 1] == state.RULES
    assert not env.vehicles.active.any()  # nobody has two turns
    tally = env.vehicles.tallies
    assert tally["collisions"] == tally["off_road_seconds"] == tally["uncomfortable_seconds"] == 0
    assert tally["speeds"][0, 23:25].sum() == tally["speeds"].sum()


def test_a_collision_is_counted_once_and_its_time_is_seen_coming():
    env = closed_loop(trip(street(), (10, -2), (590, -2)), (50, -2, 0.0), (75, -2, 8.0))
    actors, tally = records(env.worlds), env.vehicles.tallies
    actors["speed"][0, 0], actors["velocity"][0, 0] = 8.9, (8.9, 0)
    env.vehicles.adopt(plan((0 * TIMES, 0)), slice(1))
    env.vehicles.review()
    assert tally["ttc_sum"] / tally["ttc_count"] == pytest.approx((40 - 2.45 - 2) / 8.9, abs=0.01)
    actors["position"][0, 2] = actors["position"][0, 1] + (3.9, 1.9)
    for _ in range(2):
        env.vehicles.review()
    assert tally["collisions"] == 1


def test_the_wasserstein_distance_is_the_mean_shift():
    first, second = np.array([2.0, 2, 0, 0]), np.array([0.0, 5, 0, 5])
    assert metrics.wasserstein(first, second, 0.25) == pytest.approx(0.25 * (1 + 2) / 2)


def test_displacement_errors():
    class Fan:
        """Its seventh-best candidate is right, and its best is 3 m to the side."""

        def start(self, rows): ...

        def act(self, observation):
            return plan(*((10 * TIMES + TIMES**2, 3 - 0.5 * i) for i in range(7)))

    future = torch.stack([10 * TIMES + TIMES**2, 0 * TIMES], dim=1).repeat(2, 1, 1).numpy()
    known = np.arange(10) < np.array([[8], [7]])
    channels = {"speed": np.full((2, 1), 10, np.float32), "future": future, "future_mask": known}
    found = metrics.open_loop(Fan(), Samples(channels, np.zeros(2), np.arange(2)), CPU)
    assert found == pytest.approx(
        {
            "displacement_best_of_6": 0.5,
            "displacement_best_scored": 3.0,
            "displacement_constant_velocity": 204 / 4 / 8,
            "displacement_samples": 1,
        }
    )


def test_logged_futures_follow_from_the_logged_motion():
    routes = [trip(junction(lights=True), (-55, -2), (55, -2))]
    samples = log_traffic(routes, CAR, driving(**QUIET | {"vehicles": 8}), 300, seed=0)
    speed, future = samples.channels["speed"][:, 0], samples.channels["future"]
    assert (speed > 3).sum() > 20
    half_second = 0.5 * speed + 0.125 * samples.acceleration
    assert np.quantile(np.abs(future[:, 0, 0] - half_second), 0.95) < 0.15
    turning = np.abs(samples.channels["yaw_rate"][:, 0]) > 0.2
    assert turning.any()
    assert (
        np.sign(future[turning, 0, 1]) == np.sign(samples.channels["yaw_rate"][turning, 0])
    ).all()
    assert not future[~samples.channels["future_mask"]].any()
