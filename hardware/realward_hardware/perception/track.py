"""One lidar track: a box with a constant-velocity Kalman filter, measured by its visible faces.

The centroid of its points is a poor measurement, since it moves whenever another face comes into
view or something passes in front.
"""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.perception import PEDESTRIAN_SIZE

CAR, PEDESTRIAN = np.array([4.6, 1.9]), np.array([0.6, 0.6])  # m, until more of it is seen
LARGE_CAR = np.array([5.7, 2.3])
WIDEST_VEHICLE, FASTEST_PEDESTRIAN = 2.7, 5.0  # m, m/s
LOWEST_ROOF = 1.3  # m
# Bounds of the size vote: at -SMALL_VOTES a vehicle becomes a pedestrian again.
SMALL_VOTES, LARGE_VOTES = 3, 40
MOVING = 1.0  # m/s, from which its velocity gives its heading
FACE_DEPTH, FACE_SPREAD = 0.15, 0.5  # m: points this near an edge, and this far apart, are a face
FACE_ERROR, ACCELERATION, FIRST_SPEED = 0.07, 3.0, 8.0  # standard deviations in m, m/s² and m/s
_ANGLES = np.radians(np.arange(0, 90, 1.5))
_ALONG, _ACROSS = (np.array([np.cos(a), np.sin(a)]) for a in (_ANGLES, _ANGLES + math.pi / 2))


def axes_of(heading: float) -> Array:
    """The (2, 2) matrix whose rows are the forward and left directions of a heading."""
    cos, sin = math.cos(heading), math.sin(heading)
    return np.array([[cos, sin], [-sin, cos]])


def face_direction(points: Array) -> float:
    """The heading, modulo a quarter turn, of the rectangle whose sides best fit the points."""
    gaps = []
    for directions in (_ALONG, _ACROSS):
        along = points @ directions
        low, high = along - along.min(axis=0), along.max(axis=0) - along
        gaps.append(np.minimum(low, high))
    return float(_ANGLES[np.minimum(np.minimum(*gaps), 0.3).sum(axis=0).argmin()])


class Track:
    """A tracked box in the map's frame, seen from above. A cloud's third column is the height."""

    def __init__(self, number: int, cloud: Array, sensor: Array, now: float) -> None:
        points, self._top = cloud[:, :2], cloud[:, 2].max()
        self.number, self.seen_at, self.sightings = number, now, 1
        self.size, self.is_pedestrian, self.directed = PEDESTRIAN, True, False
        self.state = np.array([*points.mean(axis=0), 0.0, 0.0])  # x, y, vx, vy
        self._covariance = np.diag(np.square([FACE_ERROR, FACE_ERROR, FIRST_SPEED, FIRST_SPEED]))
        self.heading = math.atan2(*(self.state[:2] - sensor)[::-1])
        self._votes = 0  # sightings as large, minus sightings as small
        if _extent(points) > PEDESTRIAN_SIZE:
            self._become_vehicle(points, sensor)

    @property
    def speed(self) -> float:
        """The estimated speed, in m/s."""
        return math.hypot(*self.state[2:])

    @property
    def position_std(self) -> float:
        """The standard deviation of the position along its worse axis, in m."""
        return math.sqrt(max(self._covariance[0, 0], self._covariance[1, 1]))

    def predict(self, seconds: float) -> None:
        """Advance the filter by `seconds`."""
        step = np.eye(4) + seconds * np.eye(4, k=2)
        noise = ACCELERATION * np.vstack([np.eye(2) * seconds**2 / 2, np.eye(2) * seconds])
        self.state = step @ self.state
        self._covariance = step @ self._covariance @ step.T + noise @ noise.T

    def distances(self, points: Array) -> Array:
        """Each point's distance from the box in m, which is zero inside it."""
        local = (points[:, :2] - self.state[:2]) @ axes_of(self.heading).T
        return np.hypot(*np.maximum(np.abs(local) - self.size / 2, 0).T)

    def update(self, cloud: Array, sensor: Array, now: float) -> None:
        """Correct the class, size, heading and state with points seen from `sensor`."""
        points, self._top = cloud[:, :2], max(self._top, cloud[:, 2].max())
        self.seen_at, self.sightings = now, self.sightings + 1
        extent = _extent(points)
        too_fast = self.sightings > 3 and self.speed > FASTEST_PEDESTRIAN
        large = extent > PEDESTRIAN_SIZE or too_fast
        self._votes = min(max(self._votes + (1 if large else -1), -SMALL_VOTES), LARGE_VOTES)
        if extent > WIDEST_VEHICLE:
            self._votes = LARGE_VOTES
        if not self.is_pedestrian and self._votes == -SMALL_VOTES:  # two people passed each other
            self.is_pedestrian, self.size, self.state[:2] = True, PEDESTRIAN, points.mean(axis=0)
        if self.is_pedestrian and large and self._votes >= 0:
            self._become_vehicle(points, sensor)
        elif self.is_pedestrian:
            for direction in np.eye(2):
                self._measure(direction, points.mean(axis=0) @ direction, 2 * FACE_ERROR)
            if self.speed > MOVING / 2:
                self.heading, self.directed = math.atan2(self.state[3], self.state[2]), True
        else:
            # A ring of the lidar draws a line across a roof, which is no face and slides about.
            on_roof = (cloud[:, 2] > max(self._top - 0.06, LOWEST_ROOF)) & (self.sightings > 3)
            self._follow_vehicle(points, points[~on_roof], sensor)

    def _become_vehicle(self, points: Array, sensor: Array) -> None:
        self.is_pedestrian, self.size, self.directed = False, CAR, False
        if _extent(points) > PEDESTRIAN_SIZE:
            self.heading = face_direction(points)
            spans = np.ptp(points @ axes_of(self.heading).T, axis=0)
            is_an_end = spans.max() < WIDEST_VEHICLE
            self.heading += math.pi / 2 * ((spans[1] > spans[0]) != is_an_end)
        self._place(points, sensor)

    def _place(self, points: Array, sensor: Array) -> None:
        """Reset the box behind the points. Its shape has changed, so this measures no velocity."""
        axes = axes_of(self.heading)
        local, viewpoint = points @ axes.T, axes @ sensor
        low, high = local.min(axis=0), local.max(axis=0)
        self.size = np.maximum(CAR, high - low)
        behind = np.where(viewpoint < low, low + self.size / 2, high - self.size / 2)
        abreast = (low <= viewpoint) & (viewpoint <= high)
        self.state[:2] = np.where(abreast, (low + high) / 2, behind) @ axes
        self._covariance[:2, 2:] = self._covariance[2:, :2] = 0
        self._covariance[:2, :2] = 0
        for axis in range(2):
            spread = FACE_ERROR
            if _face(local, local, viewpoint, axis) is None:
                spread += (self.size - high + low)[axis]
            self._covariance[:2, :2] += spread**2 * np.outer(axes[axis], axes[axis])

    def _follow_vehicle(self, points: Array, walls: Array, sensor: Array) -> None:
        if (extent := _extent(walls)) > PEDESTRIAN_SIZE:
            self.heading += 0.7 * math.remainder(face_direction(walls) - self.heading, math.pi / 2)
        spans = np.ptp(points @ axes_of(self.heading).T, axis=0)
        quarters = int(spans[1] > WIDEST_VEHICLE and spans[1] > spans[0] + 0.5)
        if self.sightings > 2 and self.speed > 2 * MOVING and not quarters:
            course = math.atan2(self.state[3], self.state[2])
            error = math.remainder(course - self.heading, math.tau)
            quarters, self.directed = round(error / (math.pi / 2)), True
            if quarters % 2 and spans[0] > WIDEST_VEHICLE:  # its side is in plain view
                quarters = 0
            elif extent <= PEDESTRIAN_SIZE:
                self.heading += 0.5 * (error - quarters * math.pi / 2)
        self.heading = math.remainder(self.heading + quarters * math.pi / 2, math.tau)
        if quarters % 2:
            self._place(points, sensor)
            return
        axes = axes_of(self.heading)
        local, viewpoint = points @ axes.T, axes @ sensor
        for axis in range(2):
            face = _face(local, walls @ axes.T, viewpoint, axis)
            self._measure_along(axes[axis], axis, local, face)

    def _measure_along(self, direction: Array, axis: int, local: Array, face: int | None) -> None:
        low, high = local[:, axis].min(), local[:, axis].max()
        # It grows away from the face in view, and shrinks slowly in case two things were joined.
        shrunk = self.size[axis] - (0.15 if self.size[axis] > LARGE_CAR[axis] else 0.003)
        size = max(high - low, CAR[axis], shrunk)
        centre = self.state[:2] @ direction
        side = face or (-1 if centre - low < high - centre else 1)
        self.state[:2] -= side * (size - self.size[axis]) / 2 * direction
        self.size = np.where(np.arange(2) == axis, size, self.size)
        least, most = high - size / 2, low + size / 2  # where its centre can be
        if face is not None:
            self._measure(direction, most if face < 0 else least, FACE_ERROR)
        else:
            nearest = min(max(self.state[:2] @ direction, least), most)
            self._measure(direction, nearest, FACE_ERROR + min((most - least) / 2, 0.5))

    def _measure(self, direction: Array, value: float, error: float) -> None:
        row = np.array([*direction, 0.0, 0.0])
        shared = self._covariance @ row
        variance, innovation = row @ shared + error**2, value - row @ self.state
        if innovation**2 > 25 * variance:  # past 5 sigma: the earlier estimate was wrong
            self.state += innovation * row
            return
        self.state = self.state + shared * innovation / variance
        self._covariance = self._covariance - np.outer(shared, shared) / variance


def _extent(points: Array) -> float:
    return math.hypot(*np.ptp(points, axis=0)) if len(points) else 0.0


def _face(local: Array, walls: Array, viewpoint: Array, axis: int) -> int | None:
    """The end of this axis, -1 or 1, whose face is visible. None if it may be occluded."""
    along = local[:, axis]
    if along.min() <= viewpoint[axis] <= along.max():
        return None
    side = -1 if viewpoint[axis] < along.min() else 1
    near = walls[side * walls[:, axis] > (side * along).max() - FACE_DEPTH, 1 - axis]
    return side if len(near) and np.ptp(near) > FACE_SPREAD else None
