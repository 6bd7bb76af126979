"""One route in CARLA, scored by the referee of the training simulator."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from realward_hardware.carla.stop_lines import StopLine, with_stop_lines
from realward_hardware.errors import CheckError
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.road_map import RoadMap
from realward_sim.driving.carla.jobs import Job, weather_at
from realward_sim.driving.carla.messages import Command, Frame, Setup, SimulatorError
from realward_sim.driving.carla.server import Server
from realward_sim.driving.carla.settings import CarlaSettings
from realward_sim.driving.external_ego import ExternalEgoWorld
from realward_sim.driving.records import Drive, Infraction
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.interfaces import Step, Tensors

_FALLEN, _AIRBORNE = 5.0, 1.0  # m below the lowest road, and below the route
_ON_THE_ROUTE = 2.0  # m
_WEATHER_STEPS = 20


@dataclass(frozen=True)
class Conditions:
    """The settings of a run in CARLA: the task's, the car's and the simulator's."""

    driving: Driving
    car: CarSettings
    sim: CarlaSettings


class Episode:
    """One drive along a route on one server.

    The constructor, `drive_on` and `end` block on the server, and suit a background thread.
    `observe` and `judge` run Warp kernels, and belong on the main thread.
    """

    def __init__(
        self, server: Server, job: Job, conditions: Conditions, video: Path | None = None
    ) -> None:
        self.job, self._server, self._conditions = job, server, conditions
        driving, sim = conditions.driving, conditions.sim
        server.connect()
        self.trip = job.trip_on(self._load(render=video is not None))
        route = self.trip.route
        setup = Setup(
            route=np.column_stack([route.position, route.heading]).tolist(),
            seed=job.seed,
            vehicle=sim.vehicle,
            vehicles=driving.vehicles,
            pedestrians=driving.pedestrians,
            crossing_chance=sim.crossing_chance,
            radius=driving.traffic_radius,
            weather=sim.weather or weather_at(job.weather, 0.0) or "ClearNoon",
            video=str(video.absolute()) if video else None,
            video_size=sim.video_size,
            frame_timeout=sim.frame_timeout,
        )
        self.frame = Frame.from_json(server.call("begin", sim.load_timeout, setup=setup))
        self.steps = self._progress = self.pedestrian_steps = 0
        self._began, self._off_route = time.monotonic(), 0.0
        self._floor = float(self.trip.road_map.points.position[:, 2].min()) - _FALLEN
        self.fall: Infraction | None = None

    def observe(self, scoring: bool) -> Tensors:
        """Start scoring the drive, and return its first observation."""
        car, driving = self._conditions.car, self._conditions.driving
        self._ego_world = ExternalEgoWorld(
            self.trip, car, driving, self.job.seed, own_traffic=False, scoring=scoring
        )
        return self._ego_world.begin(self.frame.ego, self.frame.others_by_id, self._lights())

    def drive_on(self, command: Command, traffic: Mapping[int, Command] | None = None) -> None:
        """Advance CARLA by one control period.

        `traffic` takes vehicles, by their ids in `frame.bodies`, from the traffic manager, which
        gets each back at the first step that leaves it out.
        """
        sim, weather = self._conditions.sim, None
        if len(self.job.weather) > 1 and not sim.weather and self.steps % _WEATHER_STEPS == 0:
            weather = weather_at(self.job.weather, 100 * self._progress / self.trip.route.length)
        commands = {**(traffic or {}), self.frame.ego_id: command}
        reply = self._server.call("step", sim.timeout, commands=commands, weather=weather)
        self.frame = Frame.from_json(reply)
        self.steps += 1
        self.pedestrian_steps += sum(body.is_pedestrian for body in self.frame.others)
        self._follow_the_car()

    def traffic_commands(self) -> Mapping[int, Command]:
        """Return the next commands of the vehicles that `task.traffic` drives, by actor id."""
        return self._ego_world.traffic_commands()

    def judge(self) -> Step:
        """Score CARLA's latest frame, and return the observation and the reward."""
        frame = self.frame
        return self._ego_world.advance(
            frame.ego, frame.others_by_id, self._lights(), frame.collisions
        )

    @property
    def finished(self) -> bool:
        """Whether the route has ended, or the car has fallen out of the world."""
        return self._ego_world.finished or self.fall is not None

    def result(self) -> Drive:
        """Return the record of the drive; a fall counts as leaving the route."""
        has_fallen, drive = not self._ego_world.finished, self._ego_world.drive
        if has_fallen and self.fall and self.fall not in drive.record.infractions:
            drive.record.infractions.append(self.fall)
        drive.record.system_seconds = time.monotonic() - self._began
        return drive

    def end(self) -> int:
        """Clear the world for the next drive, and return how many video frames were dropped."""
        report = self._server.call("end", self._conditions.sim.timeout)
        if report["left_over"]:
            self._server.loaded = None
        return int(report["dropped_frames"])

    def _lights(self) -> np.ndarray:
        return np.array(self.frame.lights, dtype=np.int64)

    def _load(self, render: bool) -> RoadMap:
        """Load the job's town, unless the server has it loaded already."""
        server, job, sim = self._server, self.job, self._conditions.sim
        key = (job.town, job.opendrive, render)
        if server.loaded is None or server.loaded[0] != key:
            server.loaded, rate_hz = None, self._conditions.driving.rate_hz
            ticks = math.ceil(sim.tick_hz / rate_hz - 1e-9)
            world = server.call(
                "load",
                sim.load_timeout,
                town=job.town,
                opendrive=job.opendrive,
                manager_port=server.manager_port,
                tick_seconds=1 / (rate_hz * ticks),
                ticks=ticks,
                render=render,
            )
            lines = [StopLine(**line) for line in world["lines"]]
            server.loaded = (key, with_stop_lines(parse_map(world["opendrive"], job.town), lines))
        return server.loaded[1]

    def _follow_the_car(self) -> None:
        """Detect a fall out of the world: the simulator's fault only if on the route."""
        ego, route = self.frame.ego, self.trip.route
        ahead = route.position[self._progress : self._progress + 30]
        gaps = np.hypot(ahead[:, 0] - ego.x, ahead[:, 1] - ego.y)
        self._progress += int(gaps.argmin())
        if ego.z > route.position[self._progress, 2] - _AIRBORNE:
            self._off_route = float(gaps.min())
        elif ego.z < self._floor:
            if self._off_route < _ON_THE_ROUTE:
                raise SimulatorError(f"The car fell through the road at {self._progress} m.")
            seconds = self.steps / self._conditions.driving.rate_hz
            self.fall = Infraction("route_dev", (ego.x, ego.y, ego.z), seconds)


def commands_of(commands: Tensors, rows: list[int], car: CarSettings) -> list[Command]:
    """Return the commands of these rows, clipped to the car's limits."""
    wanted = np.column_stack(
        [commands[name].cpu().numpy()[rows] for name in ("acceleration", "steering_angle")]
    )
    if not np.isfinite(wanted).all():
        raise CheckError("The policy commanded NaN or infinity, which was not sent to CARLA.")
    low, high = car.acceleration
    limited = np.clip(wanted, [low, -car.steering_limit], [high, car.steering_limit])
    return [(acceleration, angle) for acceleration, angle in limited.tolist()]
