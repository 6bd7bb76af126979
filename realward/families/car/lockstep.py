"""Drives the car twin in lockstep, through the very driver and lidar pipeline that a car runs."""

from collections.abc import Callable

import numpy as np

from realward_hardware.channels import Values
from realward_hardware.drivers.car.driver import CarDriver, Order
from realward_hardware.drivers.car.navigator import Plan
from realward_hardware.drivers.car.odometry import centre_of
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.perception.tracker import Tracker
from realward_hardware.recording.writer import Recorder
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.robots.car import Body
from realward_hardware.safety.car import CarLimits, Chassis
from realward_hardware.safety.supervisor import Mode
from realward_sim.driving.twin import car
from realward_sim.driving.twin.streets import Streets

Pilot = Callable[[Values], Values | None]


class CarLockstep:
    """The real driver and the twin in its streets, stepped in turn on the twin's clock."""

    def __init__(
        self, manifest: Manifest, streets: Streets, limits: CarLimits, lidar: bool
    ) -> None:
        self._streets, self._twin, trip = streets, streets.twin, streets.trip
        steps = streets.period / car.PERIOD
        if abs(steps - round(steps)) > 1e-6:
            raise InputError(f"The car twin needs a rate that divides {1 / car.PERIOD:g} Hz.")
        # The twin's steps in each tick of the driver.
        self._ticks = [2] * (round(steps) // 2) + [1] * (round(steps) % 2)
        self._tracker = Tracker() if lidar else None
        self.order = Order(-limits.braking, 0.0, 0.0, stopping=True)
        size = self._twin.car
        chassis = Chassis(self._twin.settings.wheelbase, length=size.length, width=size.width)
        self.driver = CarDriver(manifest, self._send, limits, chassis, clock=lambda: self.time)
        self.driver.follow(Plan(trip.road_map, PointFinder(trip.road_map), trip.route))
        self.mode = Mode.PASSIVE
        self._recorder: Recorder | None = None

    @property
    def time(self) -> float:
        """The twin's clock, in seconds."""
        return self._twin.time

    def drive(self, pilot: Pilot, recorder: Recorder | None = None) -> str:
        """Drive until the route ends. Returns why the supervisor ended it first, if it did."""
        self._recorder = recorder
        self.step(pilot, with_traffic=False)
        if refusals := self.driver.arm():
            return f"arming was refused: {refusals[0].message}"
        while not self._streets.ego_world.finished:
            self.step(pilot)
            if faults := self.driver.status().faults:
                return f"the supervisor stopped it at {self.time:.1f} s: {faults[0].message}"
        return ""

    def step(self, pilot: Pilot, with_traffic: bool = True) -> None:
        """One period of the policy. Messages are lost only once the town is moving."""
        twin = self._twin
        for number, steps in enumerate(self._ticks):
            ego = centre_of(self._streets.odometry(), 0.0, twin.car.length, twin.car.width)
            if not with_traffic or twin.delivers():
                self.driver.see_odometry(ego, self.time)
            if number == 0 and (not with_traffic or twin.delivers()):
                self._look(ego)
            if scene := self.driver.step():
                self.mode = self.driver.status().mode
                if (commands := pilot(scene)) is not None:
                    self.driver.receive(commands)
            if self._recorder:
                self._recorder.write(self.time, self.driver.sent())
            order = {"acceleration": self.order.acceleration}
            order["steering_angle"] = self.order.steering_angle
            self._twin.advance({k: np.array([v]) for k, v in order.items()}, steps * car.PERIOD)
        if with_traffic:
            self._streets.advance()

    def _look(self, ego: Body) -> None:
        streets, size = self._streets, self._twin.car
        self.driver.see_lights(streets.colours(), self.time)
        if self._tracker is None:
            self.driver.see_obstacles(streets.boxes(), self.time)
            return
        from realward_hardware.perception.clusters import find_clusters

        try:
            clusters = find_clusters(streets.points(), size.length, size.width)
        except InputError as error:
            self.driver.complain("points", f"points cannot be used: {error}")
        else:
            self.driver.see_obstacles(self._tracker.update(clusters, ego, self.time), self.time)

    def _send(self, order: Order) -> None:
        self.order = order
