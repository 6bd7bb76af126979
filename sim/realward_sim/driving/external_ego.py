"""One world of the simulator, around a car that another simulator moves."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.roads.road_map import NONE, directions
from realward_hardware.robots.car import Body
from realward_sim.driving import state
from realward_sim.driving.infractions import InfractionLog
from realward_sim.driving.map_tables import layout
from realward_sim.driving.records import Drive, Trip
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Step, Tensors

MAX_OTHERS = 128  # the nearest are kept
Others = Sequence[Body] | Mapping[int, Body]
"""By id, each keeps its slot from step to step, which learned traffic needs."""
COLLISIONS = state.HIT_VEHICLE | state.HIT_PEDESTRIAN | state.HIT_LAYOUT


class ExternalEgoWorld:
    """Gives training's observations, reward and scoring for a car that is moved outside.

    With `own_traffic` it simulates the traffic, the hazards and the lights around the car. Without,
    it is told the other actors, the lights and the collisions. It drives its trip once.
    """

    def __init__(
        self,
        trip: Trip,
        car: CarSettings,
        driving: Driving,
        seed: int,
        *,
        own_traffic: bool,
        scoring: bool = True,
    ) -> None:
        self._own_traffic = own_traffic
        self.worlds = Worlds(
            [trip],
            car,
            driving,
            1,
            seed,
            torch.device("cpu"),
            scoring=scoring,
            own_traffic=own_traffic,
            others=None if own_traffic else MAX_OTHERS,
        )
        words = self.worlds.memory()["actors"].numpy()
        self._actors = words.view(layout(state.Actor))[:, 0]
        self._actors["driver"][: 1 if own_traffic else None] = state.OUTSIDE
        self._origin = self.worlds.map_tables.origins[0]
        self._infraction_log = InfractionLog(self.worlds)
        self._slots: dict[int, int] = {}  # by the other simulator's id

    @property
    def finished(self) -> bool:
        """Whether the route has ended."""
        return not self._infraction_log.running[0]

    @property
    def drive(self) -> Drive:
        """The record of the drive so far."""
        return self._infraction_log.drives[0]

    @property
    def car_must_stop(self) -> bool:
        """Whether the car has just collided; with no contact physics, the caller must stop it."""
        return self._own_traffic and bool(self.worlds.events[0] & COLLISIONS)

    def begin(self, ego: Body, others: Others = (), lights: Array | None = None) -> Tensors:
        """Start the drive with the car at `ego`, and return the first observation."""
        self._place(ego, others, lights)
        return self.worlds.reset()

    def advance(
        self,
        ego: Body,
        others: Others = (),
        lights: Array | None = None,
        collisions: Sequence[tuple[str, int]] = (),
    ) -> Step:
        """Score one control period; each collision is the leaderboard's kind and an actor's id."""
        self._place(ego, others, lights)
        self.worlds.events[0] = sum({1 << state.EVENTS.index(kind) for kind, _ in collisions})
        step, was_running = self.worlds.step(restart=False), not self.finished
        infractions = self.drive.record.infractions
        before = len(infractions)
        self._infraction_log.update()
        if collisions and was_running:  # the kernel knows only that each kind happened
            infractions[before:] = [
                dataclasses.replace(event, actor=actor)
                for event in infractions[before:]
                for actor in dict.fromkeys(a for kind, a in collisions if kind == event.kind) or [0]
            ]
        return step

    def bodies(self) -> list[Body]:
        """Return every actor but the car, in the map's frame."""
        return [
            Body(
                x=float(actor["position"][0] + self._origin[0]),
                y=float(actor["position"][1] + self._origin[1]),
                z=float(actor["z"]),
                heading=float(np.arctan2(*actor["direction"][::-1])),
                vx=float(actor["velocity"][0]),
                vy=float(actor["velocity"][1]),
                length=2 * float(actor["half"][0]),
                width=2 * float(actor["half"][1]),
                yaw_rate=float(actor["yaw_rate"]),
                is_pedestrian=bool(actor["kind"] == state.PEDESTRIAN),
            )
            for actor in self._actors[1:]
            if actor["kind"] != state.ABSENT
        ]

    def lights(self) -> Array:
        """Return the current state of each signal on the map."""
        return self.worlds.showing(0)

    def traffic_commands(self) -> dict[int, tuple[float, float]]:
        """Return the next acceleration and steering angle of each learned vehicle, by id."""
        driven = self.worlds.traffic.driven(0) if self.worlds.traffic else []
        commands = self.worlds.commands[0]
        return {
            actor: (float(commands[slot, 0]), float(commands[slot, 1]))
            for actor, slot in self._slots.items()
            if slot in driven
        }

    def _assign_slots(self, ego: Body, others: Others) -> dict[int, Body]:
        """Give slots to the nearest actors, keeping those that they had; return them by slot."""
        named = others if isinstance(others, Mapping) else dict(enumerate(others))
        kept = sorted(named, key=lambda i: np.hypot(named[i].x - ego.x, named[i].y - ego.y))
        kept = kept[:MAX_OTHERS]
        self._slots = {actor: self._slots[actor] for actor in kept if actor in self._slots}
        free = sorted(set(range(1, MAX_OTHERS + 1)) - set(self._slots.values()))
        self._actors["kind"][free] = state.ABSENT
        for actor, slot in zip([a for a in kept if a not in self._slots], free, strict=False):
            self._slots[actor] = slot
            self._actors["serial"][slot], self._actors["served"][slot] = actor % 2**31, NONE
        return {slot: named[actor] for actor, slot in self._slots.items()}

    def _place(self, ego: Body, others: Others, lights: Array | None) -> None:
        bodies = {0: ego}
        if not self._own_traffic:
            signals = len(self.drive.trip.road_map.signals)
            if len(lights if lights is not None else ()) != signals:
                raise ValueError(f"lights should say what each of {signals} signals shows")
            self.worlds.lights[0, :signals] = torch.as_tensor(lights if signals else [])
            bodies |= self._assign_slots(ego, others)
        table = np.array([list(vars(body).values()) for body in bodies.values()], float)
        if not np.isfinite(table[1:]).all():
            raise CheckError("The other simulator gave an actor that is not finite.")
        x, y, z, heading, vx, vy, length, width, yaw_rate, is_pedestrian = table.T
        rows = self._actors[list(bodies)]
        rows["kind"] = np.where(is_pedestrian, state.PEDESTRIAN, state.VEHICLE)
        rows["position"], rows["z"] = np.c_[x, y] - self._origin, z
        rows["direction"], rows["velocity"] = directions(heading), np.c_[vx, vy]
        rows["speed"] = np.maximum(vx * np.cos(heading) + vy * np.sin(heading), 0)
        rows["half"], rows["yaw_rate"] = np.c_[length, width] / 2, yaw_rate
        self._actors[list(bodies)] = rows
