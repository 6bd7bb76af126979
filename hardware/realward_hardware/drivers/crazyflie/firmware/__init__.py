"""The Crazyflie's controller app: its C sources, and what it and its driver agree on."""

import enum

from realward_hardware.safety.quadrotor import FlightLimits

FOLDER = "firmware/"  # in a bundle
PROTOCOL = 2  # of the app's parameters and log variables


class AppMode(enum.IntEnum):
    """What the app on board is doing, numbered as in realward_supervisor.h."""

    OFF = 0
    MANUAL = 1
    STOCK = 2
    POLICY = 3
    LANDING = 4
    STOPPED = 5

    @property
    def flying(self) -> bool:
        """Whether the motors may be running in this mode."""
        return self not in (AppMode.OFF, AppMode.STOPPED)


class Reason(enum.IntEnum):
    """Why the app landed or stopped, as in realward_supervisor.h."""

    NONE = 0
    REQUESTED = 1
    LINK = 2
    SETPOINT = 3
    GEOFENCE = 4
    SPEED = 5
    POLICY = 6
    INVALID = 7
    STALE = 8
    TILT = 9
    FIRMWARE = 10
    OVERDUE = 11

    @property
    def meaning(self) -> str:
        """The reason, in words for the user."""
        return _MEANINGS[self]


_MEANINGS = {
    Reason.NONE: "the motors are off",
    Reason.REQUESTED: "a landing was asked for",
    Reason.LINK: "setpoints stopped arriving",
    Reason.SETPOINT: "a setpoint was not a finite position",
    Reason.GEOFENCE: "the target, the position or its stopping point is outside the geofence",
    Reason.SPEED: "the speed is over its limit",
    Reason.POLICY: "the policy gave a thrust that is not finite",
    Reason.INVALID: "the state estimate is NaN, infinite or not a rotation",
    Reason.STALE: "the state estimate or the gyro is frozen",
    Reason.TILT: "the tilt is over its limit",
    Reason.FIRMWARE: "the firmware's own supervisor forbids flight",
    Reason.OVERDUE: "a landing did not reach the floor in time",
}


def limit_parameters(limits: FlightLimits) -> dict[str, float]:
    """The app's parameters for `limits`, in the order of the C struct."""
    return {
        "realward.maxTilt": limits.max_tilt,
        "realward.maxSpeed": limits.max_speed,
        "realward.fenceRadius": limits.fence_radius,
        "realward.fenceHeight": limits.fence_height,
    }
