"""Hand-made scenes for the town simulator. Lanes are 4 m wide, and the limit is 50 km/h."""

import functools
import math

import numpy as np
import torch

from car_helpers import CAR, EMPTY, driving
from helpers import CPU
from opendrive_text import crossroads, document, lane, road, section, signal, signals
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.planner import Planner
from realward_hardware.robots.car import Body
from realward_sim.driving import state
from realward_sim.driving.expert import Expert
from realward_sim.driving.handover import command_tensor
from realward_sim.driving.records import Trip
from realward_sim.driving.worlds import Worlds

LIMIT = 50 / 3.6
QUIET = EMPTY | {"noise": dict.fromkeys(driving().noise.model_dump(), 0.0)}
LIGHT, STOP_SIGN = "1000001", "206"


@functools.cache
def street(length=600, lanes=(1, -1), sign=None, rule="RHT"):
    """Along x. Lane -1 has its centre at y = -2, and lane 1 at 2. A `sign` is at x = 100."""
    more = signals(signal("s", 100, kind=sign)) if sign else ""
    text = document(road("1", section(*map(lane, lanes)), length, more=more, rule=rule))
    return parse_map(text, "street")


@functools.cache
def junction(lights):
    """Arms reach 60 m from the origin. Without lights, a far-off sign keeps any from being made."""
    sign = road("far", start=500j, more=signals(signal("s", 50, kind=STOP_SIGN)))
    return parse_map(crossroads(after="" if lights else sign), "junction", synthesise_lights=True)


def trip(road_map, *places):
    keypoints = np.array([(*place, math.nan)[:3] for place in places])
    return Trip("0", road_map, Planner(road_map).plan(keypoints, "the route"))


def body(x, y, speed=0.0, heading=0.0, z=0.0, size=(4.9, 2.0), **more):
    velocity = speed * math.cos(heading), speed * math.sin(heading)
    return Body(x, y, z, heading, *velocity, *size, **more)


def only(hazard, spacing=1.0):
    return EMPTY["hazards"] | {hazard: spacing}


class Stage:
    """Scored worlds on one trip, with nothing in them but what is asked for."""

    def __init__(self, trip, count=1, seed=0, **changes):
        settings = driving(**QUIET | changes)
        self.worlds = Worlds([trip] * count, CAR, settings, count, seed, CPU, scoring=True)
        self.map, self.seen = trip.road_map, self.worlds.reset()
        self.actors = records(self.worlds)
        self.world = self.worlds.world

    def put(self, slot, *place, **members):
        put(self.worlds, slot, *place, **members)

    def run(self, seconds, speed=None):
        """The actors after each step, (steps, worlds, slots), with positions in the map's frame.

        The expert drives the car, unless it is to hold a `speed` and ignore everything else.
        """
        film, expert = [], Expert(CAR)
        for _ in range(round(10 * seconds)):
            if speed == 0:
                self.worlds.commands[:, 0] = torch.tensor([-3.0, 0.0])
            else:
                self.worlds.commands[:, 0] = command_tensor(expert.act(self.seen))
                if speed:
                    self.worlds.commands[:, 0, 0] = speed - self.seen["speed"][:, 0]
            self.worlds.step(restart=False)
            film.append(self.actors.copy())
        film = np.stack(film)
        film["position"] += self.worlds.map_tables.origins[0].astype(np.float32)
        return film


def records(worlds):
    """A live (worlds, slots) array of `state.Actor`."""
    words = worlds.memory()["actors"].numpy()
    return words.view(state.Actor.numpy_dtype()).reshape(worlds.count, worlds.slots)


def put(worlds, slot, x, y, z=0.0, **members):
    """In every world, an ordinary driver in a 4 m by 2 m vehicle, in the lane nearest the place."""
    road_map, actors = worlds.trips[0].road_map, records(worlds)
    points = road_map.points
    point = np.linalg.norm(points.position - (x, y, z), axis=1).argmin()
    own = points.lane[point]
    direction = np.array([np.cos(points.heading[point]), np.sin(points.heading[point])])
    offset = (x, y) - points.position[point, :2]
    start = points.position[road_map.lanes.first[own]]
    fresh = np.zeros(worlds.count, actors.dtype)
    values = dict.fromkeys(("served", "way", "junction", "leader", "hazard"), -1) | {
        "kind": state.VEHICLE,
        "slot": slot,
        "driver": actors["driver"][:, slot],
        "serial": 1000 * slot + np.arange(worlds.count),
        "position": (x, y) - worlds.map_tables.origins[0],
        "z": z,
        "direction": direction,
        "velocity": members.get("speed", 0.0) * direction,
        "half": (2.0, 1.0),
        "chassis": actors["chassis"][:, 0],
        "lane": own,
        "along": np.linalg.norm(points.position[point] - start) + offset @ direction,
        "ticket": state.FAR,
        "gap": state.FAR,
        "pace": 1.0,
        "headway": 1.2,
        "max_acceleration": 2.0,
    }
    for name, value in (values | members).items():
        fresh[name] = value
    actors[:, slot] = fresh
