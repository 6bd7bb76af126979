"""Drives one vehicle with a bundle, in a CARLA world that another program ticks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from realward_hardware.bundle import Bundle
from realward_hardware.carla.frames import body_of, forward_speed, position_of
from realward_hardware.carla.pedals import Pedals
from realward_hardware.carla.stop_lines import WorldSignals, with_stop_lines
from realward_hardware.channels import require_channels
from realward_hardware.errors import CheckError, InputError
from realward_hardware.roads.opendrive import parse_map
from realward_hardware.roads.planner import Planner
from realward_hardware.roads.scene import Scene
from realward_hardware.robots.car import INPUTS, Body
from realward_hardware.runtime import PolicyRunner
from realward_hardware.user_files import user_path

_LOWEST_PROP = 0.3  # m; scenarios also strew flat ones, to be driven over
_KEYPOINT_GAP = 10  # of the plan's points
_JITTER = 1e-3  # s, for a clock that adds up single-precision steps


def open_bundle(folder: str) -> PolicyRunner:
    """Load a car's bundle, and check that the agent can supply its inputs."""
    if not folder:
        raise InputError("Name a car's bundle with --agent-config FOLDER.")
    bundle = Bundle.load(user_path(folder))
    if bundle.manifest.robot_family != "car":
        raise InputError(f"{folder} is a bundle for {bundle.manifest.robot}, not for a car.")
    require_channels(bundle.manifest.inputs, INPUTS, "the leaderboard agent")
    return PolicyRunner(bundle)


class Pilot:
    """Follows an evaluator's route with a policy, whose inputs it reads from the CARLA world."""

    def __init__(self, runner: PolicyRunner, world: Any, car: Any, plan: Sequence[Any]) -> None:
        """`plan` has the route's transforms, about a metre apart."""
        self._runner, self._world, self._car = runner, world, car
        carla_map = world.get_map()
        self._signals = WorldSignals(world, carla_map)
        road_map = parse_map(carla_map.to_opendrive(), carla_map.name.rpartition("/")[2])
        road_map = with_stop_lines(road_map, self._signals.lines)
        keypoints = [position_of(pose.location) for pose in [*plan[:-1:_KEYPOINT_GAP], plan[-1]]]
        route = Planner(road_map).plan(np.array(keypoints), "The evaluator's route")
        self._scene, self._pedals = Scene(road_map, route), Pedals(car.get_physics_control())
        self._due, self._last = -math.inf, math.nan
        self._command = (0.0, 0.0)
        runner.reset()

    def control(self, seconds: float) -> Any:
        """The vehicle's control at this tick. The policy runs at its own, perhaps lower, rate."""
        snapshot = self._world.get_snapshot()
        ego = body_of(snapshot.find(self._car.id), self._car.bounding_box)
        if seconds >= self._due - _JITTER:
            period = 1 / self._runner.manifest.rate_hz
            self._due = (self._due if seconds < self._due + period else seconds) + period
            lights = np.array(self._signals.shown(), dtype=np.int64)
            wanted = self._runner.step(self._scene.channels(ego, self._others(snapshot), lights))
            self._command = wanted["acceleration"].item(), wanted["steering_angle"].item()
            if not all(map(math.isfinite, self._command)):
                raise CheckError(f"The policy commanded {self._command}.")
        passed = 0.0 if math.isnan(self._last) else seconds - self._last
        self._last = seconds
        return self._pedals.control(*self._command, forward_speed(ego), passed)

    def _others(self, snapshot: Any) -> list[Body]:
        bodies = []
        for actor in self._world.get_actors():
            kind = actor.type_id
            is_obstacle = kind.startswith(("vehicle.", "walker.")) or (
                kind.startswith("static.prop.") and 2 * actor.bounding_box.extent.z > _LOWEST_PROP
            )
            if is_obstacle and actor.id != self._car.id and snapshot.has_actor(actor.id):
                state = snapshot.find(actor.id)
                bodies.append(body_of(state, actor.bounding_box, kind.startswith("walker.")))
        return bodies
