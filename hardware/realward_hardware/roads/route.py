"""A way through a road map."""

from dataclasses import dataclass

from realward_hardware.channels import Array


@dataclass(frozen=True, eq=False)
class Route:
    """A smooth line of lane centres and lane changes, as two or more points 1 m apart."""

    position: Array  # (points, 3) m, float64
    heading: Array  # rad
    point: Array  # the map's nearest point, among the lanes that the route uses there
    stop_distance: Array  # (stops,) m from the start to each stop line on the way, in order
    stop_signal: Array  # (stops,) the index of each one's signal

    @property
    def length(self) -> float:
        """The route's length, in m."""
        return len(self.position) - 1.0

    def up_to(self, metres: int) -> "Route":
        """The route's first `metres`."""
        points, stops = slice(metres + 1), self.stop_distance <= metres
        line = self.position[points], self.heading[points], self.point[points]
        return Route(*line, self.stop_distance[stops], self.stop_signal[stops])
