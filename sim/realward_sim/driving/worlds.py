"""A batch of driving worlds: the simulator's memory as torch tensors, and its kernels."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import warp as wp

from realward_hardware.channels import Array, Channel
from realward_sim.driving import kernels, raster, sensing, state
from realward_sim.driving.learned_traffic.critical_vehicles import LearnedTraffic
from realward_sim.driving.map_tables import MapTables
from realward_sim.driving.records import Trip
from realward_sim.driving.scoring import RULES
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.terms import FUSED_REWARDS
from realward_sim.engines.warp_engine import FIRST_WORLD, Records, WorldKernel, filled, warp_device
from realward_sim.interfaces import Controller, Step, Tensors

WORLDS_PER_THREAD = 12  # fewer are not worth handing over


def reward_weights(driving: Driving, device: torch.device) -> torch.Tensor:
    """Return the weights of the kernel's two reward terms, completion and infraction."""
    return torch.tensor([driving.weight(name) for name in FUSED_REWARDS], device=device)


class ObservationBuffer:
    """A vehicle's channels in each row, as tensors and as the struct that kernels fill."""

    def __init__(self, rows: int, device: torch.device) -> None:
        values = torch.zeros(rows, sensing.VALUE_COUNT, device=device)
        masks = torch.zeros(rows, sensing.MASK_COUNT, dtype=torch.bool, device=device)
        self.struct = filled(
            sensing.Sight, {"values": wp.from_torch(values), "masks": wp.from_torch(masks)}
        )
        self.channels = self._split(values, sensing.VALUES) | self._split(masks, sensing.MASKS)

    @staticmethod
    def _split(rows: torch.Tensor, channels: Sequence[Channel]) -> dict[str, torch.Tensor]:
        parts = zip(channels, rows.split([c.size for c in channels], dim=1), strict=True)
        return {channel.name: part.unflatten(1, channel.shape) for channel, part in parts}


class Worlds:
    """A batch of driving worlds, each with a car on a route and the traffic around it.

    With `scoring`, world i drives trip i once, from rest. Otherwise each world draws its trips.
    `actor(member)` and `world[member]` are live views of the structs in `state`. A `planner`
    replaces the one that `task.traffic` names.
    """

    def __init__(
        self,
        trips: Sequence[Trip],
        car: CarSettings,
        driving: Driving,
        count: int,
        seed: int,
        device: torch.device,
        *,
        scoring: bool,
        own_traffic: bool = True,
        others: int | None = None,
        planner: Controller | None = None,
    ) -> None:
        self._warp = warp_device(device)
        self.trips, self.count, self.device, self.driving = trips, count, device, driving
        self.map_tables = MapTables(trips, RULES[driving.rules].time_limit)
        self.slots = 1 + (others or driving.vehicles + driving.pedestrians + 1)
        self.world = Records(state.World, count, device)
        self._actors = Records(state.Actor, count * self.slots, device)
        self.world["index"][:] = torch.arange(count)
        streams = np.random.SeedSequence(seed).generate_state(count).view(np.int32)
        self.world["stream"][:] = torch.from_numpy(streams)
        self.actor("slot")[:] = torch.arange(self.slots)
        self.actor("driver")[:, 0] = state.POLICY
        self.commands = torch.zeros(count, self.slots, 2, device=device)
        given_lights = 1 if own_traffic else max(self.map_tables.most_signals, 1)
        self.lights = torch.zeros(count, given_lights, dtype=torch.int32, device=device)
        self.events = torch.zeros(count, dtype=torch.int32, device=device)
        self.terms = torch.zeros(count, len(FUSED_REWARDS), device=device)
        self.reward_weights = reward_weights(driving, device)
        self.flags = torch.zeros(3, count, dtype=torch.bool, device=device)
        self._seen, self._final = ObservationBuffer(count, device), ObservationBuffer(count, device)
        self.seen, self.final = self._seen.channels, self._final.channels

        self.sim = self._tables(car, scoring, own_traffic)
        outputs = {"terms": self.terms, "flags": self.flags, "events": self.events}
        arrays = {name: wp.from_torch(tensor) for name, tensor in outputs.items()}
        sights = {"seen": self._seen.struct, "final": self._final.struct}
        results = filled(kernels.Results, arrays | sights)
        routes = torch.tensor(self._route_ranges(scoring))
        self._step = self.kernel(kernels.step_worlds, results)
        self._restart = self.kernel(kernels.restart_worlds, results, routes.int().to(device))
        cars = torch.zeros(count, 1, dtype=torch.int32, device=device)
        self.sense_again = self.kernel(kernels.sense_others, cars, self._seen.struct)
        self._painters = self._make_painters()
        self.traffic: LearnedTraffic | None = None
        if planner is not None or driving.traffic is not None:
            # Imported here because it loads ONNX Runtime.
            from realward_sim.driving.learned_traffic.planner_file import open_planner

            planner = planner or open_planner(str(driving.traffic))
            self.traffic = LearnedTraffic(self, planner, scoring)

    def actor(self, member: str) -> torch.Tensor:
        """Return a live (worlds, slots, ...) view of one member of `state.Actor`."""
        return self._actors[member].unflatten(0, (self.count, self.slots))

    def kernel(self, kernel: Any, *arguments: Any) -> WorldKernel:
        """Bind a kernel whose first two parameters are the first world's index and the `Sim`."""
        bound = (FIRST_WORLD, self.sim, *arguments)
        return WorldKernel(kernel, self.count, self.device, bound, WORLDS_PER_THREAD)

    def observer(self, slots: torch.Tensor) -> tuple[WorldKernel, dict[str, torch.Tensor]]:
        """Return a kernel that observes from these (worlds, n) slots, and the channels it fills."""
        buffer = ObservationBuffer(slots.numel(), self.device)
        return self.kernel(kernels.sense_others, slots, buffer.struct), buffer.channels

    def reset(self) -> Tensors:
        """Start a new episode in every world, and return the first observations."""
        self.world["finished"][:] = 1
        self._restart()
        if self._painters:
            self.seen["birds_eye"].zero_()
            self._painters[1]()
        if self.traffic:
            self.traffic.before_step()
        return self.seen

    def step(self, restart: bool) -> Step:
        """Advance every world by one control period under `commands`.

        Without `restart`, a finished world stands still and repeats its last step.
        """
        self.advance()
        self.finish_step(restart)
        terminated, truncated, invalid = self.flags
        reward = self.terms @ self.reward_weights
        return Step(self.seen, reward, self.terms, terminated, truncated, invalid, self.final)

    def advance(self) -> None:
        """Do the first half of `step`: move everyone, judge the car, and fill `final`."""
        self._step()
        if self.traffic:
            self.traffic.after_step()
        if self._painters:
            self.final["birds_eye"].zero_()
            self._painters[0]()

    def finish_step(self, restart: bool) -> None:
        """Do the second half of `step`: `restart` where `world["finished"]` is set."""
        if self._painters:
            kept = (self.world["finished"] == 0) | (not restart)
            torch.mul(self.final["birds_eye"], kept.view(-1, 1, 1, 1), out=self.seen["birds_eye"])
        if restart:
            self._restart()
            if self._painters:
                self._painters[1]()
        if self.traffic:
            self.traffic.before_step()

    def showing(self, world: int) -> Array:
        """Return the current state of each signal on one world's map."""
        route = int(self.world["route"][world])
        return self.all_showing()[world, : len(self.trips[route].road_map.signals)]

    def all_showing(self) -> Array:
        """Return the current state of the signals, as (worlds, the most that any map has)."""
        signals, shown = self._signal_arrays
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        wp.launch(kernels.read_lights, shown.shape, [self.sim, signals, shown], device=self._warp)
        return np.array(shown.numpy())

    @functools.cached_property
    def _signal_arrays(self) -> tuple[Any, Any]:
        counts = [len(trip.road_map.signals) for trip in self.trips]
        ranges = np.column_stack([self.map_tables.first_signals, counts])
        shown = wp.zeros((self.count, max(1, *counts)), int, device=self._warp)
        return wp.array(ranges, dtype=wp.vec2i, device=self._warp), shown

    def memory(self) -> dict[str, torch.Tensor]:
        """Return live views of all the state that later steps depend on."""
        words = {"worlds": self.world.integers, "actors": self._actors.integers}
        if self.traffic:
            words |= self.traffic.memory() | {"commands": self.commands}
        return words

    def _route_ranges(self, scoring: bool) -> list[tuple[int, int]]:
        """Each world's range of routes. Adjacent worlds share a town, for cache locality."""
        if scoring:
            return [(w, w + 1) for w in range(self.count)]
        towns, total = self.map_tables.tables["routes"]["town"], len(self.trips)
        edges = [0, *(np.flatnonzero(np.diff(towns)) + 1).tolist(), total]
        if self.count * min(np.diff(edges)) < total:  # some town would get no world
            return [(0, total)] * self.count
        ends = np.searchsorted(edges, np.arange(self.count) * total // self.count, "right")
        return [(edges[end - 1], edges[end]) for end in ends]

    def _tables(self, car: CarSettings, scoring: bool, own_traffic: bool) -> Any:
        driving, rules = self.driving, RULES[self.driving.rules]
        options = {
            "dt": 1 / driving.rate_hz,
            "scoring": int(scoring),
            "own_traffic": int(own_traffic),
            "vehicles": driving.vehicles,
            "slots": self.slots,
            "traffic_radius": driving.traffic_radius,
            "hazard_spacing": tuple(driving.hazard_spacing.get(h, 0.0) for h in state.HAZARDS),
            "episode_steps": math.ceil(driving.episode_seconds * driving.rate_hz),
            "lane_tolerance": rules.lane_tolerance,
            "earns_time": int(rules.earns_time),
            **driving.reward.model_dump(include=set(type(driving.reward).model_fields)),
            **{f"noise_{name}": size for name, size in driving.noise_sizes.items()},
        }
        members = state.Sim.vars  # type: ignore[attr-defined]
        tables = self.map_tables.tables | {"centres": self.map_tables.centres()}
        # A CPU reads NumPy's own memory, which has huge pages, so lookups miss the TLB less.
        copy = self.device.type != "cpu"
        shared = {
            name: wp.array(table, dtype=members[name].type.dtype, device=self._warp, copy=copy)
            for name, table in tables.items()
        }
        buckets = 2 << self.slots.bit_length()
        own = {
            "options": filled(state.Options, options),
            "car": filled(state.Car, car.model_dump()),
            "worlds": self.world.rows(0, self.count),
            "actors": self._actors.rows(0, self.count * self.slots).reshape((self.count, -1)),
            "cells": wp.zeros((self.count, buckets), int, device=self._warp),
            "queues": wp.zeros((self.count, buckets), int, device=self._warp),
            "lights": wp.from_torch(self.lights),
            "commands": wp.from_torch(self.commands, dtype=wp.vec2),
        }
        wp.synchronize_device(self._warp)  # the kernels run on torch's stream, not on Warp's
        return filled(state.Sim, shared | own)

    def _make_painters(self) -> list[WorldKernel]:
        """One kernel for every world's final image, and one for a new episode's first."""
        view = self.driving.raster
        if view is None:
            return []
        painters = []
        for only_new, channels in enumerate((self.final, self.seen)):
            shape = (self.count, *raster.birds_eye(view).shape)
            channels["birds_eye"] = torch.zeros(shape, dtype=torch.uint8, device=self.device)
            canvas = {
                "pixels": wp.from_torch(channels["birds_eye"]),
                "scale": view.pixels_per_metre,
                "car_pixel": (view.pixels * (1 - view.behind), view.pixels / 2),
            }
            painters.append(
                self.kernel(raster.paint_worlds, filled(raster.Canvas, canvas), only_new)
            )
        return painters
