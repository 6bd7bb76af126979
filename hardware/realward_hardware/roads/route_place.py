"""Where a car is on its route."""

import math

import numpy as np

from realward_hardware.roads.route import Route

BEHIND, AHEAD = 5, 15  # points around the last place: a route may cross itself further on
TIE = 2.0  # m: of places this nearly as close, the earliest counts


def first_place(route: Route, x: float, y: float, heading: float) -> int:
    """The index of the route's point at which a car with this pose joins it."""
    gaps = np.hypot(*(route.position[:, :2] - (x, y)).T)
    gaps += 2 * TIE * (np.cos(route.heading - heading) < 0)  # rather not the way back
    start = int(np.argmax(gaps <= gaps.min() + TIE))
    return start + int(gaps[start : start + AHEAD].argmin())


class RoutePlace:
    """Tracks a car's position relative to its route.

    `distance` is along the route, `offset` is to its left, and `gap` is from its nearest point, all
    in m. `heading_error` is in rad.
    """

    def __init__(self, route: Route, x: float, y: float, heading: float) -> None:
        self.route, self._index = route, first_place(route, x, y, heading)
        self.move(x, y, heading)

    def move(self, x: float, y: float, heading: float) -> None:
        """Update the position from the car's new pose in the map's frame."""
        route, start = self.route, max(self._index - BEHIND, 0)
        gaps = (x, y) - route.position[start : self._index + AHEAD, :2]
        nearest = int(np.square(gaps).sum(axis=1).argmin())
        self._index = start + nearest
        (dx, dy), along = gaps[nearest].tolist(), float(route.heading[self._index])
        self.distance = self._index + dx * math.cos(along) + dy * math.sin(along)
        self.offset = dy * math.cos(along) - dx * math.sin(along)
        self.gap, self.heading_error = math.hypot(dx, dy), math.remainder(heading - along, math.tau)

    def ahead(self, metres: float, offset: float) -> tuple[float, float]:
        """The x and y `metres` ahead and `offset` to the left. Past the end it runs straight."""
        wanted = self.distance + metres
        index = min(max(round(wanted), 0), len(self.route.position) - 1)
        (x, y, _), rest = self.route.position[index].tolist(), wanted - index
        cos, sin = math.cos(self.route.heading[index]), math.sin(self.route.heading[index])
        return x + rest * cos - offset * sin, y + rest * sin + offset * cos
