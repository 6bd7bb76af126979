"""Associates each scan's clusters with tracks, and starts and ends tracks."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.perception import Obstacle
from realward_hardware.perception.track import LARGE_CAR, Track, axes_of
from realward_hardware.robots.car import Body

MAX_COAST = 1.5  # s for which a hidden track is kept; less if it was seen only briefly
GATE, MAX_GATE = 0.5, 2.5  # m from a track's box; wider while its position is uncertain
MAX_TRACKS = 64  # the nearest; more would take longer than a scan


class Tracker:
    """Tracks vehicles and pedestrians from one lidar scan to the next."""

    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._numbers, self._time = itertools.count(1), -math.inf

    def update(self, clusters: Sequence[Array], ego: Body, now: float) -> list[Obstacle]:
        """The obstacles at the time `now`, from clusters in the frame of the car at `ego`."""
        seconds, self._time = now - self._time, now
        if not 0 < seconds <= MAX_COAST:
            self._tracks = []
        for track in self._tracks:
            track.predict(seconds)
        sensor, turn = np.array([ego.x, ego.y]), np.eye(3)
        turn[:2, :2] = axes_of(ego.heading)
        nearest = sorted(clusters, key=lambda c: np.square(c).sum(axis=1).min())[: 4 * MAX_TRACKS]
        unclaimed = self._associate([c @ turn + (ego.x, ego.y, 0) for c in nearest], sensor, now)
        # The largest first, since a side seen at a shallow angle falls into many small pieces.
        fresh: list[Track] = []
        for points in sorted(unclaimed, key=len, reverse=True):
            if not any(t.distances(points).min() < GATE for t in fresh if not t.is_pedestrian):
                fresh.append(Track(next(self._numbers), points, sensor, now))
        self._tracks = self._prune([*self._tracks, *fresh], sensor, now)
        # A lone point may be dust, so it has to be there twice.
        unconfirmed = {t.number for t in fresh if t.is_pedestrian}
        return [_obstacle(t, ego.z) for t in self._tracks if t.number not in unconfirmed]

    def _associate(self, clusters: list[Array], sensor: Array, now: float) -> list[Array]:
        """Assign point by point, so that touching objects stay apart. Returns unused clusters."""
        if not self._tracks or not clusters:
            return clusters
        points, sizes = np.concatenate(clusters), [len(cluster) for cluster in clusters]
        distances = np.array([track.distances(points) for track in self._tracks])
        gates = np.array([min(GATE + 2 * track.position_std, MAX_GATE) for track in self._tracks])
        gaps = np.minimum.reduceat(distances, np.cumsum([0, *sizes[:-1]]), axis=1)
        # A wide gate finds one cluster only, and a track that touches it comes before the others.
        # A vehicle's is the largest: the nearest may be one stray point of its side.
        small = np.array([track.is_pedestrian for track in self._tracks])
        largest = np.where(gaps < gates[:, None], sizes, 0).argmax(axis=1)
        best = np.arange(len(clusters)) == np.where(small, gaps.argmin(axis=1), largest)[:, None]
        touching = gaps < GATE
        claims = touching | (best & (gaps < gates[:, None]) & ~touching.any(axis=0))
        # Inside a vehicle's box, a small track is only a piece of it.
        distances += 0.2 * small[:, None]
        distances[~np.repeat(claims, sizes, axis=1)] = np.inf
        owners = np.where(np.isfinite(distances.min(axis=0)), distances.argmin(axis=0), -1)
        labels, taken = np.repeat(np.arange(len(clusters)), sizes), set()
        for index in np.unique(owners[owners >= 0]):
            track, own = self._tracks[index], np.flatnonzero(owners == index)
            own = own[_belonging(track, points[own], labels[own])]
            taken.update(labels[own].tolist())
            track.update(points[own], sensor, now)
        return [cluster for label, cluster in enumerate(clusters) if label not in taken]

    def _prune(self, tracks: list[Track], sensor: Array, now: float) -> list[Track]:
        alive = [t for t in tracks if now - t.seen_at <= min(MAX_COAST, 0.15 * t.sightings)]
        alive = sorted(alive, key=lambda t: math.dist(t.state[:2], sensor))[:MAX_TRACKS]
        alive.sort(key=lambda t: (t.is_pedestrian, -t.seen_at, -t.sightings))
        centres, kept = np.array([track.state[:2] for track in alive]), []
        covered = np.zeros(len(alive), bool)
        for index, track in enumerate(alive):
            if not covered[index]:
                kept.append(track)
                covered |= track.distances(centres) == 0
        return kept


def _belonging(track: Track, points: Array, labels: Array) -> Array:
    """A mask of the largest piece, and of the others that fit in one box with it.

    Without this, a box would grow over its neighbours one by one.
    """
    pieces, counts = np.unique(labels, return_counts=True)
    first, *others = pieces[np.argsort(-counts, kind="stable")]
    local, chosen = points[:, :2] @ axes_of(track.heading).T, labels == first
    for piece in others:
        joined = chosen | (labels == piece)
        if (np.ptp(local[joined], axis=0) <= np.maximum(track.size + 0.2, LARGE_CAR)).all():
            chosen = joined
    return chosen


def _obstacle(track: Track, ground: float) -> Obstacle:
    x, y, vx, vy = track.state.tolist()
    if not track.is_pedestrian and track.directed:  # a vehicle does not slide sideways
        ahead = axes_of(track.heading)[0]
        vx, vy = (ahead * (ahead @ track.state[2:])).tolist()
    length, width = track.size.tolist()
    body = Body(x, y, ground, track.heading, vx, vy, length, width, 0.0, track.is_pedestrian)
    return Obstacle(track.number, body, track.directed)
