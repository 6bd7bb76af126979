"""The latest obstacles and traffic lights, and whether they can still be believed."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.perception import Obstacle
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.road_map import GREEN, RED, STOP, YELLOW, RoadMap
from realward_hardware.robots.car import Body
from realward_hardware.safety.supervisor import Fault

COLOURS = {"green": GREEN, "yellow": YELLOW, "red": RED}
VERGE = 6.0  # m from a lane's centre, beyond which an unknown standing thing is scenery
LARGEST = 1e7  # of any number about a body: beyond it single precision has no metres left


def is_sound(body: Body) -> bool:
    """Return whether every number of a body is finite, and small enough for single precision."""
    return all(abs(value) < LARGEST for value in vars(body).values())


class Obstacles:
    """The latest obstacles. Stamps are on the odometry's clock, and `now` on the monotonic one."""

    def __init__(self, max_age: float) -> None:
        self._max_age, self._arrived = max_age, -math.inf
        self._seen: Sequence[Obstacle] = ()
        self._stamp: float | None = None
        self.problem = ""

    def receive(self, seen: Sequence[Obstacle], stamp: float, now: float) -> None:
        """Replace the obstacles, unless a box is invalid or the stamp is a repeat."""
        if not all(is_sound(o.body) and min(o.body.length, o.body.width) > 0 for o in seen):
            self.problem = "a box has no size, or holds NaN or infinity"
        elif stamp != self._stamp:  # a source that repeats itself is stuck
            self._seen, self._stamp, self._arrived, self.problem = seen, stamp, now, ""

    def faults(self, odometry_stamp: float | None, now: float) -> list[Fault]:
        """Return a fault if the obstacles are missing, invalid or too old."""
        if self.problem:
            return [Fault("invalid", f"obstacles cannot be used: {self.problem}")]
        if self._stamp is None:
            return [Fault("silent", "obstacles have not arrived")]
        lag = 0.0 if odometry_stamp is None else odometry_stamp - self._stamp
        in_step = -self._max_age <= lag <= 10 * self._max_age  # if ahead, the odometry is late
        if (age := now - self._arrived) <= self._max_age and not in_step:
            return [Fault("stale", f"obstacles are stamped {abs(lag):.1f} s from the odometry")]
        if not (age := max(age, lag)) <= self._max_age:
            return [Fault("stale", f"obstacles are {age:.3f} s old (limit {self._max_age:g} s)")]
        return []

    def around(self, ego: Body, stamp: float, road_map: RoadMap, finder: PointFinder) -> list[Body]:
        """Return the obstacles moved on to `stamp`, without scenery or the car's own box."""
        seconds, bodies = stamp - (stamp if self._stamp is None else self._stamp), []
        for obstacle in self._seen:
            body = obstacle.body
            x, y, heading = body.x + body.vx * seconds, body.y + body.vy * seconds, body.heading
            around_car = (
                math.hypot(x - ego.x, y - ego.y) < min(body.length, body.width, ego.width) / 2
            )
            if around_car and not body.is_pedestrian:
                continue
            if not obstacle.directed and not body.is_pedestrian:
                near = finder.within(np.array([x, y]), VERGE + body.length / 2)
                if not len(near) and math.hypot(body.vx, body.vy) < 1:
                    continue
                # It is taken to face as the nearest lane that it is in line with.
                agreement = np.cos(road_map.points.heading[near] - heading)
                in_line = agreement[np.abs(agreement) > 0.7]
                if len(in_line) and in_line[0] < 0:
                    heading += math.pi
            bodies.append(dataclasses.replace(body, x=x, y=y, heading=heading))
        return bodies


class Lights:
    """A light is red unless it was lately said to be green or yellow."""

    def __init__(self, road_map: RoadMap, max_age: float) -> None:
        self._max_age, signals = max_age, road_map.signals
        self._indices: dict[str, list[int]] = {}
        for index, signal in enumerate(signals):
            if signal.is_light:
                self._indices.setdefault(signal.name, []).append(index)
        self._unknown = np.array([RED if signal.is_light else STOP for signal in signals], int)
        self._shown, self._heard = self._unknown.copy(), np.full(len(signals), -math.inf)
        self._stamps = np.full(len(signals), math.nan)

    def receive(self, colours: Mapping[str, str], stamp: float, now: float) -> None:
        """Take colours by the map's id for each light. An unknown colour counts as red."""
        for name, colour in colours.items():
            for index in self._indices.get(name, ()):
                self._shown[index] = COLOURS.get(colour, RED)
                if stamp != self._stamps[index]:
                    self._stamps[index], self._heard[index] = stamp, now

    def shown(self, now: float) -> Array:
        """Return the state of each of the map's signals, as the policy should see it."""
        return np.where(now - self._heard <= self._max_age, self._shown, self._unknown)

    def is_unknown(self, index: int, now: float) -> bool:
        """Return whether this signal is a light whose colour has not been heard lately."""
        return bool(self._unknown[index] == RED and now - self._heard[index] > self._max_age)
