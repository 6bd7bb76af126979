"""Puts the car twin in a town: the training simulator's traffic, lights and referee follow it."""

import dataclasses

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.drivers.car.surroundings import COLOURS
from realward_hardware.perception import Obstacle
from realward_hardware.roads.route_place import RoutePlace
from realward_hardware.robots.car import LEVEL_HEIGHT, Body
from realward_sim.driving.external_ego import ExternalEgoWorld
from realward_sim.driving.records import Trip
from realward_sim.driving.settings import Driving
from realward_sim.driving.twin.car import CarTwin

_NAMES = {state: name for name, state in COLOURS.items()}


class Streets:
    """The car twin on one trip, among simulated traffic.

    MuJoCo's ground is level, so heights come from the route, and the lidar sees no other levels.
    """

    def __init__(self, twin: CarTwin, trip: Trip, driving: Driving, seed: int) -> None:
        self.twin, self.trip, self.period = twin, trip, 1 / driving.rate_hz
        start = (*trip.route.position[0, :2].tolist(), float(trip.route.heading[0]))
        twin.place(*start)
        self.place = RoutePlace(trip.route, *start)
        self.ego_world = ExternalEgoWorld(trip, twin.car, driving, seed, own_traffic=True)
        self.ego_world.begin(self.ego())
        self._look()

    def ego(self) -> Body:
        """Return the car's true body in the map's frame."""
        car = self.twin.car
        return centre_of(self._raised(self.twin.truth()), 0.0, car.length, car.width)

    def odometry(self) -> dict[str, Array]:
        """Return the twin's noisy odometry, at the route's height."""
        return self._raised(self.twin.sense())

    def advance(self) -> None:
        """Advance the traffic and the scoring by one period, after the twin has moved."""
        ego = self.ego()
        self.place.move(ego.x, ego.y, ego.heading)
        if self.ego_world.finished:
            self._freeze()
            return
        self.ego_world.advance(ego)
        if self.ego_world.car_must_stop:
            self.twin.halt()
        self._look()

    def points(self) -> Array:
        """Return the lidar's points, (n, 3), in the frame of the car's outline."""
        level = self._height()
        others = [body for body in self._others if abs(body.z - level) < LEVEL_HEIGHT]
        return self.twin.scan(others) + np.array([0.0, 0.0, self.twin.settings.lidar.height])

    def boxes(self) -> list[Obstacle]:
        """Return the true box of every other actor, whether it is visible or not."""
        return [Obstacle(number, body) for number, body in enumerate(self._others)]

    def colours(self) -> dict[str, str]:
        """Return the colour of each traffic light, by its name."""
        pairs = zip(self.trip.road_map.signals, self._lights, strict=True)
        return {signal.name: _NAMES[state] for signal, state in pairs if signal.is_light}

    def _look(self) -> None:
        self._others, self._lights = self.ego_world.bodies(), self.ego_world.lights().tolist()

    def _freeze(self) -> None:
        self._others = [dataclasses.replace(body, vx=0.0, vy=0.0) for body in self._others]

    def _height(self) -> float:
        heights = self.trip.route.position[:, 2]
        return float(heights[min(max(round(self.place.distance), 0), len(heights) - 1)])

    def _raised(self, state: dict[str, Array]) -> dict[str, Array]:
        return state | {"position": state["position"] + np.array([0.0, 0.0, self._height()])}
