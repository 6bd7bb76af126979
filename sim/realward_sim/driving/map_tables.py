"""Packs maps and routes into the flat tables that the kernels read."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap, directions
from realward_sim.driving import state
from realward_sim.driving.conflicts import conflicts_of
from realward_sim.driving.records import Trip

CORNERING, SLOWING = 2.5, 2.0  # m/s² that traffic accepts in a bend, and before one
CELL_X, CELL_Y, CELL_TOWN = 7919, 104_729, 15_485_863  # primes that spread cells over buckets


@functools.cache
def layout(struct: Any) -> Any:
    """Return the NumPy dtype of a Warp struct."""
    return np.dtype(struct.numpy_dtype())


def rows(struct: Any, count: int, **columns: Any) -> Array:
    """Return `count` structs as a NumPy record array, with these members set and the rest zero."""
    table = np.zeros(count, layout(struct))
    for name, column in columns.items():
        table[name] = column
    return table


def _ranges(counts: Sequence[int]) -> Array:
    ends = np.cumsum(counts, dtype=np.int64)
    return np.stack([ends - counts, ends], axis=1)


def _next_marked(marked: Array) -> Array:
    """For each index, the first marked one at or after it, or the length."""
    own = np.where(marked, np.arange(len(marked)), len(marked))
    return np.minimum.accumulate(own[::-1])[::-1]


@dataclass(frozen=True)
class TownTables:
    """One map's tables, with indices local to that map."""

    origin: Array  # taken from every position, since the kernels have only float32
    tables: dict[str, Array]


@functools.lru_cache(maxsize=8)
def tables_of(road_map: RoadMap) -> TownTables:
    """Build the tables of one map's points, lanes, conflicts and signals."""
    points, lanes = road_map.points, road_map.lanes
    origin = np.round(points.position[:, :2].mean(axis=0))
    first, last = lanes.first[:-1], lanes.first[1:] - 1
    spacing = np.maximum(lanes.length / (last - first), 1e-6)
    stop = _next_marked(points.signal != NONE)
    copied = ("width", "speed_limit", "left_edge", "right_edge", "lane", "left", "right", "signal")
    conflicts = conflicts_of(road_map)
    own = [conflicts.get(lane, []) for lane in range(len(first))]
    clear = np.zeros(len(first))
    for other, _, other_clear in (conflict for found in own for conflict in found):
        clear[other] = max(clear[other], other_clear)
    signals = [
        (s.is_light, s.group, i, s.cycle, s.green_from, s.yellow_from, s.red_from)
        for i, s in enumerate(road_map.signals)
    ]
    tables = {
        "points": rows(
            state.Point,
            len(points.lane),
            position=points.position[:, :2] - origin,
            direction=directions(points.heading),
            z=points.position[:, 2],
            safe_speed=_safe_speeds(road_map, spacing),
            may_change_left=points.may_change_left,
            may_change_right=points.may_change_right,
            next_stop=np.where(stop <= last[points.lane], stop, NONE),
            **{name: getattr(points, name) for name in copied},
        ),
        "lanes": rows(
            state.Lane,
            len(first),
            first=first,
            last=last,
            length=spacing * (last - first),
            spacing=spacing,
            junction=lanes.junction,
            stop=np.where(stop[first] <= last, stop[first], NONE),
            successors=_ranges([len(following) for following in lanes.successors]),
            conflicts=_ranges([len(found) for found in own]),
            clear=clear,
        ),
        "successors": np.array([lane for after in lanes.successors for lane in after], np.int32),
        "conflicts": np.array([c for found in own for c in found], layout(state.Conflict)),
        "signals": np.array(signals, layout(state.Signal)),
    }
    return TownTables(origin, tables)


def _safe_speeds(road_map: RoadMap, spacing: Array) -> Array:
    points, first = road_map.points, road_map.lanes.first
    turn = np.abs((np.diff(points.heading, append=0.0) + np.pi) % (2 * np.pi) - np.pi)
    turn[first[1:] - 1] = 0
    curvature = np.clip(turn / np.maximum(spacing[points.lane], 0.3), 1e-6, 0.25)
    squared = np.minimum(points.speed_limit**2, CORNERING / curvature)
    for lane, step in enumerate(spacing):
        part = squared[first[lane] : first[lane + 1]]
        shed = 2 * SLOWING * step * np.arange(len(part))
        part[:] = np.minimum.accumulate((part + shed)[::-1])[::-1] - shed
    return np.sqrt(squared)


# Which members hold an index, and into which table.
_LINKS = {
    "points": {"lane": "lanes", "signal": "signals"}
    | dict.fromkeys(("left", "right", "next_stop"), "points"),
    "lanes": dict.fromkeys(("first", "last", "stop"), "points")
    | {name: name for name in ("successors", "conflicts")},
    "conflicts": {"other": "lanes"},
}


class MapTables:
    """The maps and routes of some trips, as the shared arrays of `state.Sim`.

    `tables` holds each array by its member's name. Route i is that of `trips[i]`.
    """

    def __init__(self, trips: Sequence[Trip], time_limit: Callable[[float], float]) -> None:
        maps = dict.fromkeys(trip.road_map for trip in trips)
        towns = [tables_of(road_map) for road_map in maps]
        number = {road_map: i for i, road_map in enumerate(maps)}
        self.origins = np.array([towns[number[trip.road_map]].origin for trip in trips])
        self.most_signals = max(len(road_map.signals) for road_map in maps)
        self._starts = {
            name: _ranges([len(town.tables[name]) for town in towns])[:, 0]
            for name in towns[0].tables
        }
        parts = [self._shifted(town, i) for i, town in enumerate(towns)]
        self.tables = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        self._add_grid()
        town_numbers = [number[trip.road_map] for trip in trips]
        self.first_signals = self._starts["signals"][town_numbers]
        self._add_routes(trips, town_numbers, time_limit)

    def centres(self) -> Array:
        """Return the points as `state.Centre`s."""
        points, members = self.tables["points"], layout(state.Centre).names
        return rows(state.Centre, len(points), **{name: points[name] for name in members})

    def _shifted(self, town: TownTables, number: int) -> dict[str, Array]:
        tables = {name: table.copy() for name, table in town.tables.items()}
        for name, links in _LINKS.items():
            for member, target in links.items():
                column = tables[name][member]
                column[column != NONE] += self._starts[target][number]
        tables["successors"] += self._starts["lanes"][number]
        tables["lanes"]["town"] = number
        return tables

    def _add_grid(self) -> None:
        points = self.tables["points"]
        buckets = 1 << (len(points) // 4).bit_length()
        x, y = np.floor(points["position"] / state.MAP_CELL).astype(np.int64).T
        town = self.tables["lanes"]["town"][points["lane"]].astype(np.int64)
        bucket = (x * CELL_X + y * CELL_Y + town * CELL_TOWN) & (buckets - 1)
        order = np.argsort(bucket, kind="stable")
        first = np.searchsorted(bucket[order], np.arange(buckets + 1))
        self.tables |= {"cell_points": order.astype(np.int32), "cell_first": first.astype(np.int32)}

    def _add_routes(
        self, trips: Sequence[Trip], towns: list[int], time_limit: Callable[[float], float]
    ) -> None:
        routes = [trip.route for trip in trips]
        stop_ranges = _ranges([len(route.stop_distance) for route in routes])
        waypoints, stops = [], []
        for route, town, origin, (first_stop, _) in zip(
            routes, towns, self.origins, stop_ranges, strict=True
        ):
            point, along = route.point + self._starts["points"][town], np.arange(len(route.point))
            lane = self.tables["points"]["lane"][point]
            lanes = self.tables["lanes"][lane]
            ahead = _next_marked(lanes["junction"] != NONE)
            entry = along - (point - lanes["first"]) * lanes["spacing"]
            waypoints.append(
                rows(
                    state.Waypoint,
                    len(point),
                    position=route.position[:, :2] - origin,
                    direction=directions(route.heading),
                    z=route.position[:, 2],
                    point=point,
                    stop=first_stop + np.searchsorted(route.stop_distance, along),
                    way=np.append(lane, NONE)[ahead],
                    way_entry=np.append(entry, state.FAR)[ahead],
                )
            )
            signal = route.stop_signal + self._starts["signals"][town]
            stops.append(rows(state.Stop, len(signal), distance=route.stop_distance, signal=signal))
        self.tables["waypoints"], self.tables["stops"] = map(np.concatenate, (waypoints, stops))
        self.tables["routes"] = rows(
            state.Route,
            len(routes),
            first=_ranges([len(route.point) for route in routes])[:, 0],
            length=[route.length for route in routes],
            town=towns,
            stops=stop_ranges,
            time_limit=[time_limit(route.length) for route in routes],
        )
