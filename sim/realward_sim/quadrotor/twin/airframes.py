"""Four published sets of Crazyflie parameters. docs/quadrotor.md names their sources."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from realward_sim.interfaces import Settings

AirframeName = Literal["rl_tools", "system_id", "pybullet_drones", "crazyflow"]


@dataclass(frozen=True)
class Airframe:
    """The physical parameters of a quadrotor in X configuration."""

    mass: float  # kg
    inertia: tuple[float, float, float]  # kg m²
    arm: float  # m, along x and along y
    thrust_curve: tuple[float, float, float]  # N = c0 + c1 u + c2 u², for a command u in 0..1
    torque_per_thrust: float  # m
    lag_up: float  # s
    lag_down: float


_Inertia = Annotated[float, Field(ge=1e-7, le=1)]
_Lag = Annotated[float, Field(ge=0, le=10)]


class AirframeChanges(Settings):
    """Values in place of an airframe's own. A fit fills these in."""

    mass: Annotated[float, Field(ge=0.001, le=10)] | None = None
    inertia: tuple[_Inertia, _Inertia, _Inertia] | None = None
    arm: Annotated[float, Field(ge=0.001, le=1)] | None = None
    torque_per_thrust: Annotated[float, Field(gt=0, le=1)] | None = None
    max_thrust: Annotated[float, Field(gt=0, le=100)] | None = None
    lag_up: _Lag | None = None
    lag_down: _Lag | None = None

    def applied_to(self, frame: Airframe) -> Airframe:
        """Return the airframe with these values; `max_thrust` scales its thrust curve."""
        changes = self.model_dump(exclude_none=True, exclude={"max_thrust"})
        if self.max_thrust:
            growth = self.max_thrust / sum(frame.thrust_curve)
            changes["thrust_curve"] = tuple(growth * term for term in frame.thrust_curve)
        return replace(frame, **changes)


def _in_command(
    linear: float, square: float, idle: float, top: float
) -> tuple[float, float, float]:
    """Rewrites thrust = linear * n + square * n², where n runs from `idle` to `top` RPM."""
    span = top - idle
    return linear * idle + square * idle**2, (linear + 2 * square * idle) * span, square * span**2


AIRFRAMES: dict[AirframeName, Airframe] = {
    "rl_tools": Airframe(
        mass=0.0306,
        inertia=(9.417e-6, 9.644e-6, 17.46e-6),
        arm=0.028,
        thrust_curve=(0.00352526, 0.01437313, 0.09223048),
        torque_per_thrust=0.004665,
        lag_up=0.0555,
        lag_down=0.2494,
    ),
    "system_id": Airframe(
        mass=0.027,
        inertia=(10.29e-6, 11.05e-6, 19.55e-6),
        arm=0.028,
        thrust_curve=(0.02127, -0.01118, 0.12013),
        torque_per_thrust=0.00735086,  # not in this set: the firmware's, for legacy propellers
        lag_up=0.072,
        lag_down=0.072,
    ),
    "pybullet_drones": Airframe(
        mass=0.027,
        inertia=(14e-6, 14e-6, 21.7e-6),
        arm=0.028,
        thrust_curve=_in_command(0.0, 3.16e-10, 4070.3, 4070.3 + 0.2685 * 65535),
        torque_per_thrust=0.02513,
        lag_up=0.0,
        lag_down=0.0,
    ),
    "crazyflow": Airframe(
        mass=0.0319,
        inertia=(16.8e-6, 16.8e-6, 29.8e-6),
        arm=0.03253,
        thrust_curve=_in_command(-5.3822e-7, 2.4583e-10, 0.0, 23215.7),  # to the firmware's 0.12 N
        torque_per_thrust=0.00705,  # its torque curve over its thrust curve, at hover
        lag_up=0.145,
        lag_down=0.145,
    ),
}
