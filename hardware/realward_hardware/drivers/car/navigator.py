"""Reads maps and plans routes in a thread of its own, so that control never waits for either."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.nearest import PointFinder
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.route import Route


@dataclass(frozen=True)
class Plan:
    road_map: RoadMap
    finder: PointFinder
    route: Route


@dataclass(frozen=True)
class _Request:
    read_map: Callable[[], RoadMap] | None = None
    keypoints: Array | None = None


class Navigator:
    """Only the newest request counts. One thread calls every method."""

    def __init__(self) -> None:
        self._wanted, self._begun = _Request(), _Request()
        self._job: Future[Plan | str] | None = None
        self._read: tuple[object, RoadMap, PointFinder, Planner] | None = None  # the worker's own

    def use_map(self, read_map: Callable[[], RoadMap]) -> None:
        self._wanted = replace(self._wanted, read_map=read_map)

    def go_through(self, keypoints: Array) -> None:
        """(n, 3) in the map's frame. With none, the route is cancelled."""
        self._wanted = replace(self._wanted, keypoints=keypoints)

    def poll(self) -> Plan | str | None:
        """A new plan, or why there is none any more; None if nothing has changed."""
        if self._job and not self._job.done():
            return None
        outcome, self._job = self._job.result() if self._job else None, None
        if self._wanted is not self._begun:
            self._begun, self._job = self._wanted, Future()
            work = threading.Thread(target=self._work, args=(self._begun, self._job), daemon=True)
            work.start()
        return outcome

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
            road_map = request.read_map()
            self._read = request.read_map, road_map, PointFinder(road_map), Planner(road_map)
        _, road_map, finder, planner = self._read
        if request.keypoints is None or not len(request.keypoints):
            return "there is no route"
        return Plan(road_map, finder, planner.plan(request.keypoints, "The route"))
