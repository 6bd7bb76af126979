"""Reads maps and plans routes in a thread of its own, so that control never waits for either."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.route import Route
from realward_hardware.roads.steering import TIGHTEST

BUSY = "the route is being planned"


@dataclass(frozen=True)
class Plan:
    """A route, with the map that it lies on."""

    road_map: RoadMap
    finder: PointFinder
    route: Route


@dataclass(frozen=True)
class _Request:
    read_map: Callable[[], RoadMap] | None = None
    read_keypoints: Callable[[], Array] | None = None


class Navigator:
    """Plans the newest request. One thread calls every method; the readers run in another."""

    def __init__(self, radius: float = TIGHTEST) -> None:
        """`radius` is that of the tightest turn of the car's centre, in m."""
        self._radius = radius
        self._wanted, self._begun = _Request(), _Request()
        self._job: Future[Plan | str] | None = None
        self._outcome: Plan | str = ""
        # These are the worker's own.
        self._read: tuple[object, RoadMap, PointFinder, Planner] | None = None
        self._planned: tuple[Array, Plan] | None = None

    def use_map(self, read_map: Callable[[], RoadMap]) -> None:
        """Plan on the map that `read_map` gives, from now on."""
        self._wanted = replace(self._wanted, read_map=read_map)

    def go_through(self, read_keypoints: Callable[[], Array]) -> None:
        """Plan through (n, 3) keypoints in the map's frame. With none, the route is cancelled."""
        self._wanted = replace(self._wanted, read_keypoints=read_keypoints)

    def poll(self) -> Plan | str | None:
        """A new plan, or why there is none; None if nothing has changed.

        A plan stays in force while the next is being made.
        """
        if self._job and not self._job.done():
            return None
        before = self._outcome
        self._outcome, self._job = self._job.result() if self._job else before, None
        if self._wanted is not self._begun:
            self._begun, self._job = self._wanted, Future()
            threading.Thread(target=self._work, args=(self._begun, self._job), daemon=True).start()
            if isinstance(before, str) and isinstance(self._outcome, str):
                self._outcome = BUSY
        return None if self._outcome is before else self._outcome

    def _work(self, request: _Request, job: "Future[Plan | str]") -> None:
        try:
            job.set_result(self._plan(request))
        except InputError as error:
            job.set_result(str(error).rstrip("."))
        except Exception as error:  # the car must hear of it, whatever it is
            job.set_result(f"planning failed: {error!r}")

    def _plan(self, request: _Request) -> Plan | str:
        if request.read_map is None:
            return "there is no map"
        if self._read is None or self._read[0] is not request.read_map:
            road_map, self._planned = request.read_map(), None
            self._read = (
                request.read_map,
                road_map,
                PointFinder(road_map),
                Planner(road_map, self._radius),
            )
        _, road_map, finder, planner = self._read
        if request.read_keypoints is None or not len(keypoints := request.read_keypoints()):
            return "there is no route"
        # A route that is only repeated must not make the car lose its place on it.
        if self._planned is None or not np.array_equal(keypoints, self._planned[0]):
            self._planned = keypoints, Plan(road_map, finder, planner.plan(keypoints, "The route"))
        return self._planned[1]
