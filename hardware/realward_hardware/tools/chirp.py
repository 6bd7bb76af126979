"""The frequency sweeps that `realward-excite` plays, and the detection of contact during them."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import arm, go2

GENTLE_SCALE = 0.3
SWEEP_SECONDS, FADE_SECONDS, FIRST_FADE_SECONDS = 6.0, 0.5, 2.0
SIZES = (0.4, 1.0, 0.7, 0.85)  # of each sweep. Friction shows in small ones, and damping in large
HANGING_TORQUE = 2.5  # N m. Standing takes 5 or more at a knee, and a free leg 1.2 at its hip
SWUNG_INERTIA = 0.15  # kg m²: a free joint takes no more torque per rad/s² of its target
RINGING_SECONDS = 1.0  # for which a leg may swing on after a fast sweep
TOUCHING_TORQUES = np.tile([15.0, 15.0, 8.0], 4)  # N m. A free hip or thigh may resonate, to 13
ARM_LAG = 0.35  # s by which a free joint of the arm may lag its target
ARM_SLACK = np.array([0.05] * 5 + [0.1])  # rad besides. The gripper is given less torque
SLOWEST_SERVO = 0.6  # s, the time constant of a weak one, which never reaches a moving target


@dataclass(frozen=True)
class Chirp:
    """Frequency sweeps around a pose, whose amplitude shrinks to keep within `max_speed`."""

    centre: Array
    amplitude: Array  # rad; a sign reverses a joint
    phase: Array  # rad
    frequencies: tuple[float, float]  # Hz
    max_speed: float  # rad/s
    rate_hz: float
    scale: float

    def __post_init__(self) -> None:
        if not 0 < self.scale <= 1:
            raise InputError(f"scale is {self.scale:g}, but must be above 0 and at most 1.")

    @property
    def seconds(self) -> float:
        """The duration of all the sweeps together."""
        return SWEEP_SECONDS * len(SIZES)

    def at(self, seconds: float) -> Array:
        """The joint targets in rad, `seconds` into the chirp."""
        if not 0 < seconds < self.seconds:
            return self.centre
        sweep, time = divmod(seconds, SWEEP_SECONDS)
        (low, high), (size, omega) = self.frequencies, self._swing(seconds)
        edge = min(time, SWEEP_SECONDS - time, FADE_SECONDS) / FADE_SECONDS
        edge = min(edge, seconds / FIRST_FADE_SECONDS)
        angle = (omega - math.tau * low) * SWEEP_SECONDS / math.log(high / low)
        wave = np.sin(angle + self.phase * (1 + sweep))
        return np.asarray(self.centre + edge * edge * (3 - 2 * edge) * size * wave)

    def peak_acceleration(self, seconds: float) -> float:
        """The largest acceleration of any target around this time, in rad/s²."""
        size, omega = self._swing(min(seconds, self.seconds - 1e-6))
        return float(np.abs(size).max()) * omega**2

    def _swing(self, seconds: float) -> tuple[Array, float]:
        """Each joint's amplitude before fading, and the angular frequency in rad/s."""
        sweep, time = divmod(seconds, SWEEP_SECONDS)
        low, high = self.frequencies
        omega = math.tau * low * (high / low) ** (time / SWEEP_SECONDS)
        share = np.minimum(1, 0.9 * self.max_speed / omega / np.abs(self.amplitude))
        return self.scale * SIZES[int(sweep)] * share * self.amplitude, omega


def go2_chirp(scale: float = GENTLE_SCALE) -> Chirp:
    """The Go2's chirp. Opposite legs mirror each other, so that the trunk stays still."""
    amplitude = np.tile([0.15, 0.3, 0.3], 4) * [-1, 1, 1, 1, 1, 1, -1, -1, -1, 1, -1, -1]
    return Chirp(go2.STANDING, amplitude, np.tile([0, 1.0, 2.3], 4), (0.4, 6.0), 3.0, 50.0, scale)


def so101_chirp(scale: float = GENTLE_SCALE) -> Chirp:
    """The SO-101's chirp, around its home pose and clear of the table."""
    amplitude = np.array([0.3, 0.22, 0.22, 0.12, 0.4, 0.3])
    phase = np.array([0.0, 1.1, 2.5, 4.0, 0.7, 1.9])
    return Chirp(np.array(arm.HOME), amplitude, phase, (0.3, 4.0), 2.0, arm.RATE_HZ, scale)


class LegContact:
    """Detects contact of a hanging leg: a joint takes more torque than a free swing would."""

    def __init__(self, chirp: Chirp) -> None:
        self._chirp = chirp

    def find(self, seconds: float, readings: Values) -> str:
        """The evidence of a contact `seconds` into the chirp, or ""."""
        times = (seconds, max(seconds - RINGING_SECONDS, 0))
        swinging = SWUNG_INERTIA * max(map(self._chirp.peak_acceleration, times))
        torques = np.abs(readings[go2.JOINT_TORQUE.name])
        excess = torques - np.minimum(HANGING_TORQUE + swinging, TOUCHING_TORQUES)
        if excess.max() > 0:
            return f"{go2.JOINTS[excess.argmax()]} took {torques[excess.argmax()]:.1f} N m"
        return ""


class ArmContact:
    """Detects contact of the arm from its angles, since its servos measure no torque.

    A free joint lies between its recent targets and where the slowest servo would be. `resting` has
    the angles at the chirp's centre, which include the sag.
    """

    def __init__(self, chirp: Chirp, resting: Array) -> None:
        self._chirp, self._sag = chirp, resting - chirp.centre
        self._targets, self._slowest = deque([(0.0, chirp.centre)]), chirp.centre

    def find(self, seconds: float, readings: Values) -> str:
        """The evidence of a contact `seconds` into the chirp, or ""."""
        then, target = self._targets[-1]
        share = -math.expm1((then - seconds) / SLOWEST_SERVO)
        self._slowest = self._slowest + share * (target - self._slowest)
        self._targets.append((seconds, self._chirp.at(seconds)))
        while self._targets[1][0] < seconds - ARM_LAG:
            self._targets.popleft()
        recent = np.array([self._slowest, *(target for _, target in self._targets)])
        angles = readings[arm.JOINT_POSITION.name] - self._sag
        away = np.abs(angles - angles.clip(recent.min(axis=0), recent.max(axis=0)))
        if (away > ARM_SLACK).any():
            joint = (away - ARM_SLACK).argmax()
            return f"{arm.JOINTS[joint]} is {away[joint]:.2f} rad from where it should be"
        return ""
