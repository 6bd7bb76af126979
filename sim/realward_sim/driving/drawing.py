"""Top-down plots and animations of drives, as plain data for a report."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap, directions
from realward_sim.driving.records import Drive, Infraction
from realward_sim.interfaces import Animation, Plot, Series

VIEW_WIDTH = 130.0  # m
FRAME_SECONDS, SPEED_UP = 0.1, 4
CAR, VEHICLE, PEDESTRIAN, ROUTE = "#1f6fd6", "#222222", "#c2185b", "#8fc1ff"
SIGNAL_COLOURS = ("#1a9c4b", "#f0b000", "#e02020", "#7b3fb5")  # green, yellow, red, stop sign
# Round a box from its nose, so that it shows which way it faces.
_OUTLINE = np.array([(0.5, 0), (0.35, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.35, -0.5), (0.5, 0)])


def _broken(lines: Iterable[Array]) -> Array:
    """x and y of several lines as one, with gaps."""
    return np.concatenate([np.r_[line[:, :2], [[np.nan] * 2]] for line in lines]).T


def infraction_maps(counted: Sequence[tuple[Drive, list[Infraction]]], most: int) -> list[Plot]:
    """Plot the paths and infractions on the `most` maps with the most infractions."""
    by_map = defaultdict(list)
    for drive, infractions in counted:
        placed = [event for event in infractions if event.kind != "min_speed_infractions"]
        by_map[drive.trip.road_map.name].append((drive, placed))
    plots = []
    for name in sorted(by_map, key=lambda n: -sum(len(found) for _, found in by_map[n]))[:most]:
        road_map = by_map[name][0][0].trip.road_map
        lanes = (road_map.points.position[a:b] for a, b in pairwise(road_map.lanes.first))
        traces = (np.reshape(drive.trace, (-1, 3))[::5] for drive, _ in by_map[name])
        x, y = _broken(lanes)
        series = [Series("", x, y, faint=True), Series("driven", *_broken(traces))]
        places = defaultdict(list)
        for event in (event for _, found in by_map[name] for event in found):
            places[event.kind].append(event.position[:2])
        for kind, xy in places.items():
            x, y = np.array(xy).T
            series.append(Series(kind, x, y, marker="X"))
        plots.append(Plot(f"Infractions in {name}", "x (m)", "y (m)", series, equal_axes=True))
    return plots


def drive_animation(drive: Drive, step_seconds: float) -> Animation:
    """Animate the recorded frames of a drive from above, following the car."""
    every = max(round(SPEED_UP * FRAME_SECONDS / step_seconds), 1)
    bodies, lights = (np.array(part) for part in zip(*drive.frames[::every], strict=True))
    road_map, route = drive.trip.road_map, drive.trip.route.position[::3, :2]
    focus = bodies[:, 0, :2]
    in_view = _near(road_map.points.position[:, :2], focus)

    route = np.stack([route[:-1], route[1:]], axis=1)[_near(route[:-1], focus)]
    parts, colours = [np.broadcast_to(route, (len(bodies), *route.shape))], [ROUTE] * len(route)
    points = road_map.points
    for point in np.flatnonzero(in_view & (points.signal != NONE)):
        across = 0.5 * points.width[point] * directions(points.heading[point] + np.pi / 2)
        line = points.position[point, :2] + np.outer([-1, 1], across)
        for showing in np.unique(shown := lights[:, points.signal[point]]):
            parts.append(np.where((shown == showing)[:, None, None, None], line, np.nan))
            colours.append(SIGNAL_COLOURS[showing])
    for slot, body in enumerate(bodies.transpose(1, 0, 2)):
        forward, size = directions(body[:, 2]), np.maximum(body[:, 3:5], 1.0)
        corners = body[:, None, :2] + (_OUTLINE * size[:, None]) @ np.stack(
            [forward, directions(body[:, 2] + np.pi / 2)], axis=1
        )
        sides = np.stack([corners[:, :-1], corners[:, 1:]], axis=2)
        for kind in np.unique(body[np.isfinite(body[:, 5]), 5]):
            parts.append(np.where((body[:, 5] == kind)[:, None, None, None], sides, np.nan))
            colours += [PEDESTRIAN if kind else VEHICLE if slot else CAR] * sides.shape[1]
    return Animation(
        f"Route {drive.trip.name} from above, at {SPEED_UP} times its speed",
        FRAME_SECONDS,
        _flat(np.concatenate(parts, axis=1)),
        colours,
        _flat(focus),
        VIEW_WIDTH,
        [_flat(edge) for edge in _lane_edges(road_map, in_view)],
        [f"{3.6 * speed:.0f} km/h" for *_, speed in drive.trace[: len(drive.frames) : every]],
        from_above=True,
        speed=every * step_seconds / FRAME_SECONDS,
    )


def _flat(xy: Array) -> Array:
    return np.concatenate([xy, np.zeros_like(xy[..., :1])], axis=-1)


def _near(places: Array, focus: Array) -> Array:
    near = np.zeros(len(places), bool)
    for centre in focus[:: max(len(focus) // 20, 1)]:
        near |= np.abs(places - centre).max(axis=1) < 0.7 * VIEW_WIDTH
    return near


def _lane_edges(road_map: RoadMap, in_view: Array) -> list[Array]:
    """Both edges of each lane, or in a junction its centre."""
    points, edges = road_map.points, []
    for lane in np.unique(points.lane[in_view]):
        own = slice(*road_map.lanes.first[lane : lane + 2])
        across = 0.5 * points.width[own, None] * directions(points.heading[own] + np.pi / 2)
        sides = (-1, 1) if road_map.lanes.junction[lane] == NONE else (0,)
        edges += [points.position[own, :2] + side * across for side in sides]
    return edges
