"""Keeps the traffic manager's vehicles, and pedestrians, around the car."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import carla
import numpy as np

from realward_hardware.carla.frames import body_of, heading_of, position_of, transform_at
from realward_hardware.channels import Array
from realward_hardware.robots.car import Body
from realward_sim.driving.carla.messages import Setup
from realward_sim.driving.carla.walkers import WalkerSteering

_SPACING, _ROOM = 6.0, 10.0  # m between places, and from a new vehicle to any other body
_OUT_OF_SIGHT = 0.6  # of the radius: newcomers appear no nearer to the car
_TOO_FAR = 1.2  # of the radius
_BY_THE_ROUTE, _AHEAD = 25.0, 150  # m from the route's next so many metres
_TOP_UP_STEPS, _TOP_UP = 5, 3  # every so many steps, at most so many of each kind


class SpawnPoints:
    """The poses on a map, outside junctions, at which a vehicle can appear."""

    def __init__(self, carla_map: Any) -> None:
        self.map = carla_map
        poses = [w.transform for w in carla_map.generate_waypoints(_SPACING) if not w.is_junction]
        rows = [(*position_of(pose.location), heading_of(pose.rotation)) for pose in poses]
        self.poses = np.array(sorted(rows)).reshape(-1, 4)  # the client's order is a hash's


class Traffic:
    """The background vehicles and pedestrians of one drive."""

    def __init__(self, world: Any, port: int, places: SpawnPoints, plan: Setup) -> None:
        self._world, self._port = world, port
        self._places, self._plan = places, plan
        self._rng = np.random.default_rng(plan.seed)
        self._route = np.array(plan.route)[:, :2]
        self._progress = self._steps = 0
        library = world.get_blueprint_library()
        by_name = sorted(library.filter("vehicle.*"), key=lambda model: model.id)
        self._cars = [model for model in by_name if _is_car(model)]
        self._people = sorted(library.filter("walker.pedestrian.*"), key=lambda model: model.id)
        self.vehicles: dict[int, Any] = {}
        self._walkers: dict[int, Any] = {}
        self._steerings: dict[int, WalkerSteering] = {}
        self._handed_over: set[int] = set()

    def bodies(self, snapshot: Any) -> dict[int, Body]:
        """Return the actors' bodies by id, and forget those that the server has removed."""
        found = {}
        for actors in (self.vehicles, self._walkers):
            for key, actor in list(actors.items()):
                if snapshot.has_actor(key):
                    found[key] = body_of(
                        snapshot.find(key), actor.bounding_box, key in self._walkers
                    )
                else:
                    self._forget(key)
        return found

    def hand_over(self, chosen: Collection[int]) -> None:
        """Take these vehicles from the traffic manager, and give it back all others."""
        for key in sorted(self._handed_over.symmetric_difference(chosen)):
            self.vehicles[key].set_autopilot(key not in chosen, self._port)
        self._handed_over = set(chosen)

    def keep_near(self, bodies: dict[int, Body], ego_id: int, at_start: bool = False) -> list[Any]:
        """Replace distant actors, and return the commands for the next tick; call it each step."""
        ego, batch = bodies[ego_id], []
        if self._steps % _TOP_UP_STEPS == 0:
            for key, body in bodies.items():
                gap = math.dist((body.x, body.y, body.z), (ego.x, ego.y, ego.z))
                if gap > _TOO_FAR * self._plan.radius and key not in self._handed_over:
                    batch.append(carla.command.DestroyActor(self._dismissed(key)))
            self._top_up(list(bodies.values()), ego, at_start)
        self._steps += 1
        traffic = [body for body in bodies.values() if not body.is_pedestrian]
        for key, steering in self._steerings.items():
            if key in bodies:
                control = steering.control(bodies[key], traffic)
                batch.append(carla.command.ApplyWalkerControl(key, control))
        return batch

    def dismiss(self) -> list[int]:
        """Forget every actor, and return their ids to be destroyed."""
        return [self._dismissed(key) for key in [*self.vehicles, *self._walkers]]

    def _dismissed(self, key: int) -> int:
        if key in self.vehicles:  # the traffic manager aborts on a vehicle that vanishes under it
            self.vehicles[key].set_autopilot(False, self._port)
        self._forget(key)
        return key

    def _forget(self, key: int) -> None:
        for table in (self.vehicles, self._walkers, self._steerings):
            table.pop(key, None)
        self._handed_over.discard(key)

    def _top_up(self, bodies: list[Body], ego: Body, at_start: bool) -> None:
        taken = [(body.x, body.y) for body in bodies]
        for missing, spawn in (
            (self._plan.vehicles - len(self.vehicles), self._spawn_vehicle),
            (self._plan.pedestrians - len(self._walkers), self._spawn_walker),
        ):
            missing = missing if at_start else min(missing, _TOP_UP)
            if missing <= 0:
                continue
            # The pavement has room where the lane beside it has none.
            is_vehicle = spawn == self._spawn_vehicle
            tries = 4 * missing
            for pose in self._draw(ego, at_start):
                if is_vehicle and np.hypot(*(np.array(taken) - pose[:2]).T).min() < _ROOM:
                    continue
                if spawn(pose):
                    taken.append((pose[0], pose[1]))
                    missing -= 1
                tries -= 1
                if not missing or not tries:
                    break

    def _draw(self, ego: Body, at_start: bool) -> Iterator[Array]:
        """Spawn poses in a random order that favours those near the route ahead."""
        poses, here = self._places.poses, np.array([ego.x, ego.y])
        gaps = np.hypot(*(poses[:, :2] - here).T)
        nearest = _ROOM if at_start else _OUT_OF_SIGHT * self._plan.radius
        poses = poses[(gaps > nearest) & (gaps < self._plan.radius)]
        ahead = self._route[self._progress : self._progress + _AHEAD]
        self._progress += int(np.hypot(*(ahead - here).T).argmin())
        ahead = self._route[self._progress : self._progress + _AHEAD : 5]
        off_route = np.linalg.norm(poses[:, None, :2] - ahead, axis=2).min(axis=1)
        waits = self._rng.exponential(np.where(off_route < _BY_THE_ROUTE, 1.0, 4.0))
        return iter(poses[waits.argsort()])

    def _spawn_vehicle(self, pose: Array) -> bool:
        model = self._cars[self._rng.integers(len(self._cars))]
        model.set_attribute("role_name", "background")
        actor = self._world.try_spawn_actor(model, transform_at(pose[:3].tolist(), pose[3], 0.3))
        if actor is None:
            return False
        self.vehicles[actor.id] = actor
        actor.set_autopilot(True, self._port)
        return True

    def _spawn_walker(self, pose: Array) -> bool:
        spot = transform_at(pose[:3].tolist(), 0.0).location
        pavement = self._places.map.get_waypoint(spot, True, carla.LaneType.Sidewalk)
        if pavement is None or pavement.transform.location.distance(spot) > _BY_THE_ROUTE:
            return False
        model = self._people[self._rng.integers(len(self._people))]
        if model.has_attribute("is_invincible"):
            model.set_attribute("is_invincible", "false")
        start = transform_at(position_of(pavement.transform.location), 0.0, 1.2)  # its middle
        if (actor := self._world.try_spawn_actor(model, start)) is None:
            return False
        self._walkers[actor.id] = actor
        chance = self._plan.crossing_chance
        self._steerings[actor.id] = WalkerSteering(self._places.map, pavement, chance, self._rng)
        return True


def _is_car(model: Any) -> bool:
    """Buses and lorries get stuck at the towns' corners, and two-wheelers steer otherwise."""
    if model.has_attribute("base_type"):
        return bool(model.get_attribute("base_type").as_str() == "car")
    return bool(model.get_attribute("number_of_wheels").as_int() == 4)
