"""Turns a take-off, and then whatever commands arrive, into a quadrotor's moving target."""

import numpy as np

from realward_hardware import trajectories
from realward_hardware.channels import Array, Channel, Values
from realward_hardware.robots.quadrotor import INPUTS
from realward_hardware.safety.flight_limits import FENCE_DEPTH, FlightLimits, stopping_point
from realward_hardware.safety.freshness import Fault, Latest

FLIGHT_VELOCITY = Channel("flight_velocity", (3,), "m/s")  # world frame
TARGETS = tuple(channel for channel in INPUTS if channel.name.startswith("target"))
MAX_COMMAND_AGE = 0.5  # s
MIN_HEIGHT, FENCE_MARGIN = 0.2, 0.3  # m: steering by velocity stays within these
RESPONSE = 3.0  # 1/s, with which the target's velocity follows the command
APPROACH = 0.5  # 1/s, to a margin: it neither overshoots, nor comes too fast for a landing to stop
CAUTION = 1.6  # it keeps room to stop from this many times its speed, since it is slow to turn
# It gains speed more gently than it sheds it: a sharp lean outwards would start a landing.
SPEEDING_UP, SLOWING, MAX_ACCELERATION = 1.0, 2.0, 10.0  # m/s²
LEASH = 0.5  # m: the target waits for a vehicle that is further behind
_ZERO = np.zeros(3)


def capped(vector: Array, limit: float) -> Array:
    """Return `vector`, shortened to the length `limit` if it is longer."""
    vector = np.asarray(vector, float)
    return vector * (limit / max(float(np.linalg.norm(vector)), limit))


class Guidance:
    """The target of one flight, which begins at `start` on the floor.

    Commands that arrive during the climb count once it is over, if they are still fresh.
    """

    def __init__(
        self, start: Array, height: float, limits: FlightLimits, max_speed: float, now: float
    ) -> None:
        self._start, self._floor = start.astype(float), float(start[2])
        self._top = np.append(start[:2], self._floor + height)
        self._limits, self._max_speed = limits, max_speed
        self._climb_seconds = 2.5 * max(1.0, height)
        self._started_at = self._stepped_at = now
        self._position, self._velocity = self._top, _ZERO
        self._commands = Latest((FLIGHT_VELOCITY, *TARGETS), MAX_COMMAND_AGE)
        self._steering = True  # by velocity, and not by targets: whichever came last

    def climbing(self, now: float) -> bool:
        """Return whether the take-off is still under way."""
        return now - self._started_at < self._climb_seconds

    def receive(self, values: Values, now: float) -> list[Fault]:
        """Take a `flight_velocity` or a target. Returns a fault for each that is invalid."""
        if "target_position" in values or FLIGHT_VELOCITY.name in values:
            self._steering = "target_position" not in values
        return self._commands.receive(values, now)

    def target(self, position: Array, now: float) -> dict[str, Array]:
        """Advance the target and return it. `position` is the vehicle's, in the world frame."""
        seconds, self._stepped_at = now - self._stepped_at, now
        if self.climbing(now):
            elapsed = now - self._started_at
            return trajectories.move(self._start, self._top, self._climb_seconds, elapsed)
        fresh = self._commands.judge(now)[0]
        if not self._steering and "target_position" in fresh:
            # Should these fall silent, it stays at the last of them.
            self._position, self._velocity = fresh["target_position"].astype(float), _ZERO
            velocity = capped(fresh.get("target_velocity", _ZERO), self._limits.max_speed)
            acceleration = capped(fresh.get("target_acceleration", _ZERO), MAX_ACCELERATION)
            height = self._position[2] - self._floor
            if FENCE_DEPTH <= height < MIN_HEIGHT:  # any lower is a fault, and lands it
                self._position[2], velocity[2], acceleration[2] = self._floor + MIN_HEIGHT, 0, 0
        else:
            wanted = fresh.get(FLIGHT_VELOCITY.name, _ZERO) if self._steering else _ZERO
            wanted = self._allowed(capped(wanted, self._max_speed), position)
            slowing = np.linalg.norm(wanted) < np.linalg.norm(self._velocity)
            most = SLOWING if slowing else SPEEDING_UP
            acceleration = capped(RESPONSE * (wanted - self._velocity), most)
            velocity = self._velocity = self._velocity + acceleration * seconds
            self._position = self._position + velocity * seconds
        return {
            "target_position": self._position,
            "target_velocity": velocity,
            "target_acceleration": acceleration,
        }

    def _allowed(self, velocity: Array, position: Array) -> Array:
        """Slows towards the floor, the fence and the end of the leash."""
        x, y, z = self._position - (0, 0, self._floor)
        lead = self._position - position
        for outward, room in (
            (lead, np.inf if np.linalg.norm(lead) < LEASH else 0.0),
            (np.array([x, y, 0.0]), self._limits.fence_radius - FENCE_MARGIN - np.hypot(x, y)),
            (np.array([0.0, 0.0, 1.0]), self._limits.fence_height - FENCE_MARGIN - z),
            (np.array([0.0, 0.0, -1.0]), z - MIN_HEIGHT),
        ):
            direction = outward / max(np.linalg.norm(outward), 1e-9)
            # Past a margin, where sliding along a round fence leads, it is drawn back.
            velocity = velocity - direction * max(velocity @ direction - APPROACH * room, 0.0)
        reach = max(self._limits.fence_radius - FENCE_MARGIN / 2, np.hypot(x, y))
        for _ in range(20):  # along a round fence, a landing would leave it by the tangent
            if np.hypot(*stopping_point(self._position, CAUTION * velocity)[:2]) <= reach:
                break
            velocity = velocity * (0.9, 0.9, 1.0)
        return velocity
