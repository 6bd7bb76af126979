"""What the rule-based traffic, the pedestrians and the hazards do, on hand-made maps."""

import math

import numpy as np
import pytest

from car_helpers import CAR, driving
from driving_scenes import LIGHT, LIMIT, STOP_SIGN, Stage, junction, only, street, trip
from helpers import CPU
from opendrive_text import cubic, document, lane, road, section
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.road_map import GREEN, RED, YELLOW
from realward_sim.driving import state
from realward_sim.driving.expert import Expert
from realward_sim.driving.task import DrivingTask
from realward_sim.driving.trips import Trips

ANYWHERE = {"traffic_radius": 2000}  # so that nobody is fetched back to the car


def parked(road_map, count=1, **changes):
    """The car stands in the westbound lane, out of the way."""
    return Stage(trip(road_map, (50, 2), (5, 2)), count, **ANYWHERE | changes)


def eastward(road_map, count, **changes):
    return Stage(trip(road_map, (10, -2), (590, -2)), count, **ANYWHERE | changes)


def speeds_and_places(film, slot):
    own = film[:, :, slot]
    return own["speed"], own["position"][..., 0], own["position"][..., 1]


def test_a_free_driver_keeps_to_its_lane_and_its_share_of_the_limit():
    stage = parked(street(), 8, vehicles=1)
    stage.put(1, 10, -1.2, pace=0.8)
    speed, _, y = speeds_and_places(stage.run(25, speed=0), 1)
    np.testing.assert_allclose(speed[-1], 0.8 * LIMIT, atol=0.05)
    assert np.abs(y[100:] + 2).max() < 0.15


def test_a_follower_settles_at_the_models_gap():
    stage = parked(street(), 4, vehicles=2)
    stage.put(1, 10, -2, speed=12.0, headway=1.5)
    stage.put(2, 60, -2, speed=LIMIT / 2, pace=0.5)
    x = stage.run(40, speed=0)["position"][-1, :, :, 0]
    # Treiber's equilibrium: (rest gap + v T) / sqrt(1 - (v / v0)^4), between bumpers.
    gap = (2 + 1.5 * LIMIT / 2) / math.sqrt(1 - 0.5**4)
    np.testing.assert_allclose(x[:, 2] - x[:, 1] - 4, gap, atol=0.2)


@pytest.mark.parametrize(
    "obstacle", [{"driver": state.OUTSIDE}, {"kind": state.PEDESTRIAN, "pace": 0.0}]
)
def test_a_driver_stops_behind_what_stands_in_its_lane(obstacle):
    stage = parked(street(), 8, vehicles=2)
    stage.put(1, 10, -2, speed=LIMIT)
    stage.put(2, 100, -2, **obstacle)
    speed, x, _ = speeds_and_places(stage.run(20, speed=0), 1)
    assert not speed[-1].any()
    np.testing.assert_allclose(96 - x[-1], 2, atol=1)


def test_drivers_wait_at_red_and_go_on_green():
    stage = parked(street(sign=LIGHT), 24, vehicles=1)
    stage.put(1, 20, -2, speed=10.0)
    lights, film = [], []
    for _ in range(350):
        film.append(stage.run(0.1, speed=0)[0])
        lights.append(stage.worlds.showing(0)[0])
    # The reader gives a lone light 10 s of green and 3 s of yellow in every 30 s.
    counts = [lights[:300].count(colour) for colour in (GREEN, YELLOW, RED)]
    assert counts == pytest.approx([100, 30, 170], abs=1)
    speed, x, _ = speeds_and_places(np.stack(film), 1)
    assert (x[-1] > 110).all()
    waited = (speed == 0).any(axis=0)
    assert 6 < waited.sum() < 22
    assert ((x[speed == 0] > 95) & (x[speed == 0] < 98.5)).all()


def test_no_driver_enters_on_red():
    stage = parked(street(sign=LIGHT), 32, vehicles=1)
    stage.put(1, 40, -2, speed=LIMIT)
    shown = {}
    for _ in range(300):
        for world in np.flatnonzero(stage.run(0.1, speed=0)["position"][0, :, 1, 0] > 100):
            if world not in shown:
                shown[world] = stage.worlds.showing(int(world))[0]
    assert len(shown) == 32
    assert set(shown.values()) == {GREEN, YELLOW}


def test_each_driver_halts_at_a_stop_sign_and_drives_on():
    stage = parked(street(sign=STOP_SIGN), 8, vehicles=2)
    stage.put(1, 50, -2, speed=10.0)
    stage.put(2, 30, -2, speed=10.0)
    film = stage.run(30, speed=0)
    for slot in (1, 2):
        speed, x, _ = speeds_and_places(film, slot)
        assert ((speed < 0.1) & (x > 92) & (x < 98.5)).any(axis=0).all()
        assert (x[-1] > 120).all()


def test_four_who_reach_a_junction_together_all_get_through():
    stage = Stage(trip(junction(False), (55, 502), (5, 502)), 32, vehicles=4, **ANYWHERE)
    for slot, place in enumerate([(-45, -2), (2, -45), (45, 2), (-2, 45)], start=1):
        stage.put(slot, *place, speed=8.0)
    serials = stage.actors["serial"][:, 1:5].copy()
    film = stage.run(35, speed=0)[:, :, 1:5]
    leaving = (film["position"] * film["direction"]).sum(axis=-1) > 15
    assert (leaving & (film["serial"] == serials)).any(axis=0).all()
    assert not stage.world["traffic_collisions"].any()
    assert (film["speed"][:100] < 1).any()


def test_a_driver_yields_to_the_car_in_a_junction():
    stage = Stage(trip(junction(False), (-35, -2), (55, -2)), 32, vehicles=1, **ANYWHERE)
    stage.put(1, 2, -55, speed=8.0)
    film = stage.run(14, speed=7.0)
    assert (film["position"][-1, :, 0, 0] > 25).all()
    assert film["speed"][30:, :, 0].min() > 5  # a collision would have stopped it
    assert (film["speed"][:, :, 1].min(axis=0) < 3).sum() > 8


@pytest.mark.parametrize(
    ("marking", "overtakes"), [("", True), ('<roadMark sOffset="0" laneChange="none"/>', False)]
)
def test_a_slow_vehicle_is_overtaken_where_the_marking_allows(marking, overtakes):
    lanes = section(lane(1), lane(-1, marking), lane(-2, marking))
    stage = parked(parse_map(document(road("1", lanes, 600)), "wide"), 16, vehicles=2)
    stage.put(1, 10, -6, speed=5.0)
    stage.put(2, 30, -6, speed=3.0, pace=0.2)
    film = stage.run(35, speed=0)
    passed = film["position"][-1, :, 1, 0] > film["position"][-1, :, 2, 0]
    assert passed.sum() >= 12 if overtakes else not passed.any()
    changes = np.count_nonzero(np.diff(film["lane"][:, :, 1], axis=0), axis=0)
    assert changes.mean() < 2.5  # both lanes end, so neither is a way out of the other
    assert film["position"][:, :, 1, 1].max() < (-1.3 if overtakes else -5.5)
    assert not stage.world["traffic_collisions"].any()


@pytest.mark.parametrize(("rule", "side"), [("RHT", -1), ("LHT", 1)])
def test_traffic_keeps_to_its_side(rule, side):
    stage = Stage(trip(street(rule=rule), (300, 2 * side), (590, 2 * side)), 4, vehicles=8)
    film = stage.run(10)[:, :, :9]
    present = film[film["kind"] == state.VEHICLE]
    assert len(present) > 0.8 * film.size
    eastbound = present["direction"][:, 0]
    assert eastbound.min() < 0 < eastbound.max()
    np.testing.assert_allclose(present["position"][:, 1], 2 * side * eastbound, atol=0.3)


@pytest.mark.parametrize(("height", "meet"), [(6, False), (0, True)])
def test_those_on_a_bridge_and_under_it_ignore_each_other(height, meet):
    profile = f"<elevationProfile>{cubic('elevation', 0, height)}</elevationProfile>"
    text = document(road("1", None, 600), road("2", None, 200, 60 - 100j, np.pi / 2, more=profile))
    stage = eastward(parse_map(text, "bridge"), 1, vehicles=2)
    stage.put(1, 62, -2, height, driver=state.OUTSIDE, direction=(0, 1))
    stage.put(2, 30, -2, speed=8.0)
    stage.run(0.1)
    assert stage.seen["actors_mask"].sum() == 1 + meet
    assert (stage.run(20)["position"][-1, 0, :3:2, 0] < 60).tolist() == [meet, meet]


def test_vehicles_that_crash_are_counted_and_replaced():
    stage = eastward(street(), 1, vehicles=2)
    stage.put(1, 200, -2, speed=14.0)
    stage.put(2, 207, -2, driver=state.OUTSIDE)
    assert not {1000, 2000} & set(stage.run(5, speed=0)["serial"][-1, 0])
    assert stage.world["traffic_collisions"].item() == 1


def test_traffic_stays_near_the_car_and_arrives_out_of_its_sight():
    settings = driving(route_length=400)
    stage = Stage(Trips(settings).for_scoring(1, 0)[0], 6, vehicles=20, pedestrians=5)
    film = stage.run(40)
    apart = np.linalg.norm(film["position"] - film["position"][:, :, :1], axis=-1)
    near = apart < settings.traffic_radius
    assert (near & (film["kind"] == state.VEHICLE))[:, :, 1:].sum(axis=2).mean() > 19
    assert (near & (film["kind"] == state.PEDESTRIAN)).sum(axis=2).mean() > 4.7
    new = (film["serial"][1:] != film["serial"][:-1]) & (film["kind"][1:] == state.VEHICLE)
    assert new.sum() > 100
    assert apart[1:][new].min() > 70


def test_pedestrians_keep_to_the_kerb_until_they_cross():
    stage = Stage(trip(street(), (300, -2), (590, -2)), 4, pedestrians=10)
    walkers = stage.run(30, speed=0)[:, :, 1:11]
    assert (walkers["kind"] == state.PEDESTRIAN).all()
    y, crossing = walkers["position"][..., 1], walkers["hazard"] != -1
    assert np.abs(y[~crossing]).min() > 4.8
    assert walkers["speed"].max() < 1.8
    same = walkers["serial"][-1] == walkers["serial"][0]
    assert ((y[0] * y[-1] < -16) & same).sum() >= 8
    steps = np.diff(walkers["position"], axis=0)[crossing[1:] & crossing[:-1]]
    velocities = walkers["velocity"][1:][crossing[1:] & crossing[:-1]]
    np.testing.assert_allclose(steps, 0.1 * velocities, atol=1e-3)


def test_pedestrians_look_before_they_cross():
    stage = eastward(street(), 16, pedestrians=30, traffic_radius=110)
    film = stage.run(30, speed=10.0)
    crossing = film["hazard"][:, :, 1:] != -1
    sets_off = crossing[1:] & ~crossing[:-1]
    ahead = (film["position"][1:, :, 1:, 0] - film["position"][1:, :, :1, 0])[sets_off]
    speed = np.broadcast_to(film["speed"][1:, :, :1], sets_off.shape)[sets_off]
    assert len(ahead) > 100
    assert not ((ahead > 0) & (ahead < 3 * speed)).any()


def test_a_pedestrian_steps_out_into_the_cars_way():
    stage = eastward(street(), 16, hazards=only("crossing_pedestrian", 100))
    speed, _, _ = speeds_and_places(film := stage.run(20, speed=8.0), 0)
    assert (stage.world["hazard_count"][:, 3] >= 1).all()
    assert (film["kind"][:, :, -1] == state.PEDESTRIAN).any(axis=0).all()
    assert (speed[20:] == 0).any(axis=0).sum() >= 12  # hit, by a driver who does not look


def test_the_leader_brakes_hard_and_drives_on():
    stage = eastward(street(), 8, vehicles=1, hazards=only("hard_brake", 30))
    stage.put(1, 22, -2, pace=0.7)
    speed, _, _ = speeds_and_places(stage.run(20), 1)
    assert (stage.world["hazard_count"][:, 1] >= 1).all()
    assert (np.diff(speed, axis=0).min(axis=0) < -0.45).all()
    halted = np.maximum.accumulate(speed[20:] == 0)
    assert (halted & (speed[20:] > 3)).any(axis=0).all()


def test_a_vehicle_cuts_in_just_ahead():
    stage = eastward(street(lanes=(-1, -2)), 8, vehicles=1, hazards=only("cut_in"))
    stage.put(1, 25, -6, speed=4.0, pace=0.35)
    film = stage.run(12, speed=8.0)
    worlds = np.flatnonzero(stage.world["hazard_count"][:, 0])
    assert len(worlds) >= 6
    for world in worlds:
        car, other = film["position"][:, world, 0], film["position"][:, world, 1]
        inside = np.flatnonzero(other[:, 1] > -4)[0]
        assert 0 < other[inside, 0] - car[inside, 0] < 16


@pytest.mark.parametrize("hazards", [only("red_light_runner"), only("cut_in")])
def test_a_vehicle_runs_its_red_light_as_the_car_comes(hazards):
    stage = Stage(trip(junction(True), (-58, -2), (58, -2)), 64, vehicles=1, hazards=hazards)
    stage.put(1, 2, -15)
    own = stage.map.points.signal[np.hypot(*(stage.map.points.position[:, :2] - (2, -11)).T) < 1]
    red = np.ones(64, bool)
    for seconds in (0.1, 11.0):
        film = stage.run(seconds, speed=8.0)
        red &= [stage.worlds.showing(world)[own.max()] == RED for world in range(64)]
    film, triggered = film[:, red], stage.world["hazard_count"][:, 2].numpy()[red] > 0
    assert triggered.any() == bool(hazards["red_light_runner"])
    assert ((film["position"][:, :, 1, 1] > -9).any(axis=0) == triggered).all()
    hit = (film["speed"][20:, :, 0] == 0).any(axis=0)
    assert not hit[~triggered].any()
    assert hit.sum() >= 4 * triggered.any()


def test_the_expert_gets_through_hazards_that_catch_a_careless_driver():
    class Careless(Expert):
        def act(self, observation):
            return super().act(observation | {"actors_mask": observation["actors_mask"] & False})

    task = DrivingTask(driving(vehicles=6), CAR, CPU)
    trips = [trip(street(lanes=(1, -1, -2)), (100, -2), (400, -2))] * 12
    careful, careless = (task.drive(trips, driver(CAR), 0) for driver in (Expert, Careless))
    hits = [
        sum(e.kind.startswith("collisions") for d in drives for e in d.record.infractions)
        for drives in (careful, careless)
    ]
    assert hits[0] == 0
    assert hits[1] >= 6
    assert all(drive.record.completion == 100 for drive in careful)
    assert sum(sum(drive.hazards.values()) for drive in careful) >= 12
