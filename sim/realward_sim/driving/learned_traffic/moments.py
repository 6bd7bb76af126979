"""Recorded tracks on a lanelet network, as what each vehicle saw and where it then went."""

from collections import defaultdict

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.roads.route import Route
from realward_hardware.roads.scene import Scene
from realward_hardware.robots import car
from realward_sim.driving.learned_traffic.lane_taken import AHEAD, BEHIND, LaneTaken
from realward_sim.driving.learned_traffic.lanelets import Network
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.learned_traffic.tracks import VEHICLES, Track
from realward_sim.interfaces.candidates import FUTURE, FUTURE_MASK, POINT_SECONDS, POINTS

MOMENT_SECONDS = 0.2  # between samples, to the nearest number of time steps
LEAST_FUTURE = 1.0  # s
SPACING = 2.0  # m between the places of a track that are compared with lanes
TURN_LENGTH, TURN_ANGLE = 30.0, 0.6  # m after a stop line, and the rad that make it a turn


def moments(network: Network, tracks: list[Track], step_seconds: float) -> Samples | None:
    """Return the tracks' samples, or None if no vehicle in a lane has enough known future."""
    every = max(round(MOMENT_SECONDS / step_seconds), 1)
    fixed = [track.body(0) for track in tracks if track.is_static]
    present = defaultdict(list)
    for track in tracks:
        if not track.is_static:
            for step in range(track.first + -track.first % every, track.last + 1, every):
                present[step].append(track)
    driven = {t: _Driven(t) for t in tracks if t.kind in VEHICLES and not t.is_static}
    lanes, rows = LaneTaken(network.road_map), []
    for step, there in sorted(present.items()):
        bodies = [track.body(step) for track in there]
        for index, track in enumerate(there):
            if track not in driven or (track.last - step) * step_seconds < LEAST_FUTURE - 1e-6:
                continue
            now, ego = step - track.first, bodies[index]
            if (route := lanes.route(*driven[track].around(now), ego.heading)) is None:
                continue
            scene, lights = Scene(network.road_map, route), _lights(network, route, step)
            if any(not network.road_map.signals[s].is_light for s in route.stop_signal):
                for earlier in driven[track].since_standing(now):  # so that it notes the stop
                    scene.channels(track.body(track.first + earlier), (), lights)
            values = scene.channels(ego, [*bodies[:index], *bodies[index + 1 :], *fixed], lights)
            values = {**values, **_future(track, now, step_seconds)}
            rows.append((track.obstacle, step, track.acceleration[now], values))
    if not rows:
        return None
    obstacles, _, accelerations, channels = zip(*sorted(rows, key=lambda r: r[:2]), strict=True)
    return Samples(
        {name: np.stack([values[name] for values in channels]) for name in channels[0]},
        np.array(accelerations, np.float32),
        np.array(obstacles),
    )


class _Driven:
    """A track sampled by distance, so that a long wait weighs no more than driving past."""

    def __init__(self, track: Track) -> None:
        self._place, marks = track.place, [0]
        # In straight lines, so that the jitter of a standing vehicle adds up to no distance.
        places = track.place.tolist()
        for index, place in enumerate(places):
            if abs(place - places[marks[-1]]) >= SPACING:
                marks.append(index)
        self._marks = np.array(marks)
        steps = np.abs(np.diff(track.place[self._marks]))
        self._distance = np.concatenate([[0.0], np.cumsum(steps)])
        self._stands = np.flatnonzero(np.abs(track.velocity) < car.STANDING_SPEED)

    def _near(self, now: int) -> tuple[Array, Array]:
        """The marks within a route's reach, up to now and after."""
        split = self._marks.searchsorted(now, side="right")
        # The end of a route only tells the turn after a far stop line.
        reach = self._distance[split - 1] + np.array([-BEHIND, AHEAD - TURN_LENGTH / 2])
        start, end = self._distance.searchsorted(reach)
        return self._marks[start:split], self._marks[split:end]

    def around(self, now: int) -> tuple[Array, Array]:
        before, after = self._near(now)
        return self._place[np.append(now, before[::-1])], self._place[np.append(now, after)]

    def since_standing(self, now: int) -> list[int]:
        """The last index at which it stood, if that is near, and the marks from there to now."""
        before, stood = self._near(now)[0], self._stands[: self._stands.searchsorted(now)]
        if not len(stood) or stood[-1] < before[0]:
            return []
        return [int(stood[-1]), *before[(before > stood[-1]) & (before < now)].tolist()]


def _lights(network: Network, route: Route, step: int) -> Array:
    """What the signals on the route show to a vehicle that turns as it does."""
    lights = np.zeros(len(network.lights), np.int64)
    for distance, signal in zip(route.stop_distance, route.stop_signal, strict=True):
        headings = np.unwrap(route.heading[int(distance) : int(distance + TURN_LENGTH)])
        angle = headings[-1] - headings[0]
        turn = "straight" if abs(angle) < TURN_ANGLE else "left" if angle > 0 else "right"
        lights[signal] = network.shows(signal, turn, step)
    return lights


def _future(track: Track, now: int, step_seconds: float) -> Values:
    wanted = np.arange(1, POINTS + 1) * POINT_SECONDS / step_seconds
    places = track.place[now : now + int(wanted[-1]) + 2]
    known = wanted <= len(places) - 1 + 1e-6
    local = np.interp(wanted, np.arange(len(places)), places - places[0])
    local *= known * np.exp(-1j * track.heading[now])
    future = np.column_stack([local.real, local.imag]).astype(FUTURE.dtype)
    return {FUTURE.name: future, FUTURE_MASK.name: known}
