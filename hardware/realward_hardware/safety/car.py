"""A car's safeguards: limits on what it is told, and braking along the road on any fault."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Channel, Values
from realward_hardware.errors import InputError
from realward_hardware.roads.route import Route
from realward_hardware.roads.route_place import RoutePlace
from realward_hardware.robots.car import Body
from realward_hardware.safety.supervisor import Fault, Timing, require_within

ODOMETRY = Channel(
    "odometry", (7,), "SI", labels=("x", "y", "z", "heading", "vx", "vy", "yaw_rate")
)
STANDING = 0.3  # m/s
OVERSPEED, ROLLING_BACK = 2.0, 1.0  # m/s past max_speed, and backwards
SETTLING, PEDAL_DELAY = 0.6, 0.3  # s: to close in on a speed limit; until the brakes bite
ARRIVAL_BRAKING, ARRIVED = 2.0, 0.25  # m/s², and m from the route's end
LAGS = np.array([0.25, 0.12])  # s, of a usual car's pedals and steering
GRIP_ACROSS = 5.0  # m/s² that it may steer for while braking
MAX_STEP = 0.1  # s of steering that one tick may make up for
RAMP_SECONDS = 0.05  # its steering rate is limited anyway, and its policy starts from rest
LONGEST_STOP = 10.0  # s of braking from max_speed

_LOOSEST = {
    "max_speed": 40,
    "max_steering_rate": 8,
    "max_route_error": 15,
    "braking": 12,
    "max_odometry_age": 1,
    "max_command_age": 1,
    "max_obstacles_age": 2,
    "max_light_age": 5,
    "max_advice_age": 30,
    "advice_braking": 12,
}
_LARGEST = {"wheelbase": 8, "speed_lag": 2, "length": 12, "width": 3}


@dataclass(frozen=True)
class CarLimits:
    """The limits past which a car brakes. At 14 m/s that takes 20 m, and 1.4 m per 0.1 s late."""

    max_speed: float = 14.0  # m/s
    max_steering_rate: float = 1.5  # rad/s
    max_route_error: float = 5.0  # m: the next lane, but not the one beyond
    braking: float = 5.0  # m/s², which leaves grip for a bend
    max_odometry_age: float = 0.25  # s: at 10 Hz, one message may be lost
    max_command_age: float = 0.3  # a period of 0.1 s, a pause of 0.12 s, and the policy's own time
    max_obstacles_age: float = 0.4  # from the scan, so with the time to find them
    max_light_age: float = 1.0
    max_advice_age: float = 5.0  # from its image: two answers of a model that takes 2 s
    advice_braking: float = 3.0  # m/s²: a model may be wrong, and there may be a car behind

    def __post_init__(self) -> None:
        require_within(self, _LOOSEST)
        if self.max_speed > self.braking * LONGEST_STOP:
            raise InputError(
                f"With braking at {self.braking:g} m/s², a stop from max_speed "
                f"({self.max_speed:g} m/s) would take over {LONGEST_STOP:g} s."
            )

    def timing(self, rate_hz: float) -> Timing:
        """Return the supervisor's age limits. A gap that is usual at `rate_hz` is no stall."""
        stall = max(0.6 * self.max_odometry_age, 0.6 * self.max_command_age, 1.6 / rate_hz)
        return Timing(self.max_odometry_age, self.max_command_age, RAMP_SECONDS, stall)


@dataclass(frozen=True)
class Chassis:
    """A car's size and its base's lag. The defaults are those of the twin's saloon."""

    wheelbase: float = 2.85  # m
    speed_lag: float = 0.3  # s: the time constant of the base's own speed control
    length: float = 4.9  # m, of its outline
    width: float = 2.0

    def __post_init__(self) -> None:
        require_within(self, _LARGEST)
        if self.wheelbase > self.length:
            raise InputError(f"wheelbase is {self.wheelbase:g}, but length only {self.length:g}.")


class CarSafeguards:
    """Limits a car's speed and steering, and brakes it along its route.

    Between readings, and once they stop, it finds the car's place by dead reckoning.
    """

    needs = (ODOMETRY,)

    def __init__(
        self, limits: CarLimits, wheelbase: float, steering_limit: float, clock: Callable[[], float]
    ) -> None:
        self._limits, self._wheelbase, self._clock = limits, wheelbase, clock
        self._steering_limit = steering_limit
        self._pose: tuple[float, float, float] | None = None
        self.speed = 0.0  # m/s, forwards
        self.advised_speed = math.inf  # it can only lower the acceleration
        self.place: RoutePlace | None = None
        self._route: Route | None = None
        self._guide: RoutePlace | None = None  # the last route that it was on
        self._stop_offset: float | None = None
        self._acceleration, self._steering = -limits.braking, 0.0
        self._acting = np.array([self._acceleration, self._steering])  # after their lags
        self._reckoned_at = self._steered_at = clock()

    @property
    def arrived(self) -> bool:
        """Whether the car has reached the end of its route."""
        return self.place is not None and self._remaining() < ARRIVED

    def follow(self, route: Route | None) -> None:
        """Take a new route, or none."""
        self._route, self.place = route, None
        self._locate()

    def locate(self, ego: Body) -> None:
        """Take a reading that is new and finite."""
        self._pose, self._reckoned_at = (ego.x, ego.y, ego.heading), self._clock()
        self.speed = ego.vx * math.cos(ego.heading) + ego.vy * math.sin(ego.heading)
        if self.place and abs(self.speed) < STANDING and not self._on_route(self.place):
            self.place = None  # it may have been put down somewhere else
        self._locate()

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a fault if the car is too fast, rolling backwards or off its route."""
        if ODOMETRY.name not in readings:
            return
        limits, place = self._limits, self.place
        if not -ROLLING_BACK <= self.speed <= limits.max_speed + OVERSPEED:
            yield Fault("speed", f"its speed is {self.speed:.1f} m/s (limit {limits.max_speed:g})")
        if place and not self._on_route(place):
            yield Fault(
                "off route",
                f"it is {place.gap:.1f} m from the route (limit {limits.max_route_error:g} m), "
                f"and at {abs(math.degrees(place.heading_error)):.0f} degrees to it (limit 90)",
            )

    def passive(self, readings: Values) -> Values:
        """Hold the brakes."""
        self._reckon()
        return self._order(-self._limits.braking, self._steering_to_stop())

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Brake along the route. If the policy was braking harder, that is kept up."""
        self._reckon()
        return self._order(min(self._acceleration, -self._limits.braking), self._steering_to_stop())

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Hold the policy's acceleration to the speed limit, any advice and the route's end."""
        self._reckon()
        self._stop_offset = None
        most = min((self._limits.max_speed - self.speed) / SETTLING, self._advised_acceleration())
        if self.place:
            room = max(self._remaining() - PEDAL_DELAY * self.speed, 1e-3)
            allowed = math.sqrt(2 * ARRIVAL_BRAKING * room)
            slowing = ARRIVAL_BRAKING * min(self.speed / allowed, 1)
            most = min(most, (allowed - self.speed) / SETTLING - slowing)
        acceleration = min(float(command["acceleration"][0]), max(most, -self._limits.braking))
        return self._order(acceleration, float(command["steering_angle"][0]))

    def _advised_acceleration(self) -> float:
        hardest = -self._limits.advice_braking
        if self.advised_speed < STANDING:  # closing in on it would let the car creep
            return hardest
        return max((self.advised_speed - self.speed) / SETTLING, hardest)

    def _remaining(self) -> float:
        return self.place.route.length - self.place.distance if self.place else 0.0

    def _on_route(self, place: RoutePlace, slack: float = 1.0) -> bool:
        near = place.gap <= slack * self._limits.max_route_error
        return near and abs(place.heading_error) < math.pi / 2

    def _locate(self) -> None:
        if self._pose is None:
            return
        if self.place is None and self._route is not None:
            self.place = RoutePlace(self._route, *self._pose)
        for place in {self.place, self._guide}:
            if place:
                place.move(*self._pose)
        if self.place and self.place is not self._guide and self._on_route(self.place):
            self._guide, self._stop_offset = self.place, None

    def _reckon(self) -> None:
        now = self._clock()
        seconds, self._reckoned_at = max(now - self._reckoned_at, 0.0), now
        commanded = np.array([self._acceleration, self._steering])
        self._acting += (commanded - self._acting) * -np.expm1(-seconds / LAGS)
        acceleration, steering = self._acting.tolist()
        if self._pose is None or not seconds or (self.speed <= 0 and acceleration <= 0):
            return
        speed = max(self.speed + acceleration * seconds, 0.0)
        metres, self.speed = (self.speed + speed) / 2 * seconds, speed
        (x, y, heading), slope = self._pose, math.tan(steering)
        turn = metres * slope / self._wheelbase
        course = heading + turn / 2 + math.atan(slope / 2)  # the centre is ahead of the rear axle
        self._pose = x + metres * math.cos(course), y + metres * math.sin(course), heading + turn
        self._locate()

    def _steering_to_stop(self) -> float:
        """Beside the route, as far from it as it was: it may be passing something in its lane."""
        guide = self._guide
        if self._pose is None or self.speed < STANDING:
            return self._steering
        if guide is None or not self._on_route(guide, slack=2):
            return 0.0
        if self._stop_offset is None:
            self._stop_offset = guide.offset
        # Pure pursuit, from the rear axle.
        x, y, heading = self._pose
        cos, sin = math.cos(heading), math.sin(heading)
        aim_x, aim_y = guide.ahead(2.0 + 0.4 * self.speed, self._stop_offset)
        dx, dy = aim_x - x + cos * self._wheelbase / 2, aim_y - y + sin * self._wheelbase / 2
        curvature = 2 * (dy * cos - dx * sin) / max(dx * dx + dy * dy, 1.0)
        most = GRIP_ACROSS / self.speed**2
        return math.atan(self._wheelbase * min(max(curvature, -most), most))

    def _order(self, acceleration: float, steering: float) -> Values:
        now = self._clock()
        most = self._limits.max_steering_rate * min(max(now - self._steered_at, 0.0), MAX_STEP)
        steering = min(max(steering, -self._steering_limit), self._steering_limit)
        self._steering += min(max(steering - self._steering, -most), most)
        self._acceleration, self._steered_at = acceleration, now
        return {
            "acceleration": np.array([acceleration]),
            "steering_angle": np.array([self._steering]),
        }
