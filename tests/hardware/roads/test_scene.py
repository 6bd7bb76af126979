"""The car's channels in NumPy against those of the simulator's kernels."""

import numpy as np
import pytest

from car_helpers import CAR, driving, expert, twin
from realward_hardware.roads.scene import Scene
from realward_hardware.robots.car import INPUTS
from realward_sim.driving.external_ego import ExternalEgoWorld
from realward_sim.driving.settings import Noise
from realward_sim.driving.trips import Trips
from realward_sim.driving.twin.streets import Streets

QUIET = driving(route_length=90, noise=dict.fromkeys(Noise.model_fields, 0))


def trip_with(is_light):
    def first_is_such(trip):
        signals, distances = trip.route.stop_signal, trip.route.stop_distance
        near = len(signals) and distances[0] < 70
        return near and trip.road_map.signals[signals[0]].is_light == is_light

    return next(
        filter(first_is_such, Trips(QUIET.model_copy(update={"towns": 2})).for_scoring(60, 0))
    )


@pytest.mark.parametrize("is_light", [True, False])
def test_a_whole_drive_gives_the_channels_of_training(is_light):
    trip = trip_with(is_light)
    streets = Streets(twin(), trip, QUIET, 0)
    ego_world, scene = (
        ExternalEgoWorld(trip, CAR, QUIET, 0, own_traffic=False),
        Scene(trip.road_map, trip.route),
    )
    shown, differing, steps = set(), 0, 0
    while not streets.ego_world.finished:
        world = streets.ego(), streets.ego_world.bodies(), streets.ego_world.lights()
        theirs = ego_world.advance(*world).observation if steps else ego_world.begin(*world)
        ours, steps = scene.channels(*world), steps + 1
        worst = 0.0
        for channel in INPUTS:
            gap = ours[channel.name].astype(float) - theirs[channel.name][0].numpy()
            if "heading" in channel.labels:
                gap[:, 2] = np.angle(np.exp(1j * gap[:, 2]))
            worst = max(worst, np.abs(gap).max() / (20 if channel.name == "speed" else 1))
        differing += worst > 2e-3
        shown.add(tuple(ours["signals"][0, 1:]) if ours["signals_mask"][0] else None)
        streets.twin.advance(expert(ours), streets.period)
        streets.advance()
    # Single precision may fall on the other side of a waypoint, or of a tie between two actors.
    assert differing <= 0.01 * steps
    assert streets.ego_world.drive.record.completion == 100
    assert shown >= ({(1, 0, 0, 0)} if is_light else {(0, 0, 0, 1), (0, 0, 0, 0)})
