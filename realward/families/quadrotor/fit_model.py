"""A Crazyflie: thrust per mass, its rotors' lag, delay, drag, and torque per inertia.

Newtons here are those asked for. A log cannot tell a weak rotor from a heavy frame, nor need
training, so the mass and inertia are those that make the asked thrust true.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field
from typing_extensions import override

from realward.families.quadrotor.flight_log import FlightLog, is_of_pwm
from realward.identification.log import Log
from realward.identification.model import (
    Candidates,
    Centres,
    Comparison,
    Config,
    Model,
    Output,
    Parameter,
    Trial,
    delay_parameter,
    middle,
)
from realward.identification.settings import IdentifySettings
from realward.identification.windows import Windows
from realward_hardware.channels import Array
from realward_hardware.drivers.crazyflie.firmware.app import PROPELLERS
from realward_hardware.errors import InputError, suggest
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.rotations import rotated
from realward_sim.quadrotor.prediction import fly
from realward_sim.quadrotor.settings import QuadrotorSettings

# In a shorter window, the gyro noise that the controller answers would bias the yaw torque.
LEAD, LENGTH, STEP = 0.8, 0.5, 0.005  # s
DIFFERENCE = 0.2  # s over which a velocity's change stands in for an accelerometer
AXES, XYZ = ("roll", "pitch", "yaw"), ("x", "y", "z")
TURNING = tuple(f"torque_per_inertia_{axis}" for axis in AXES)
MARGIN = 1.15  # of the thrust for hovering, below which little is left to steer with
CURVE_SHARES = {"idle_share": (0.0, 0.3), "linear_share": (-0.3, 0.6)}
UNKNOWN_VOLTAGE = 0.15  # of the thrust, for a battery 0.3 V from that assumed


class QuadrotorFitSettings(IdentifySettings):
    """The keys of `identify` for a quadrotor."""

    unread = ("inertia_y_over_x", "thrust_gain")

    propellers: str
    battery_voltage: Annotated[float, Field(ge=2.5, le=4.5)]


class QuadrotorModel(Model):
    """A rigid body with four lagging rotors. `propellers` and `volts` turn PWM into newtons."""

    settings_class = QuadrotorFitSettings
    signals = (
        *("orientation", "angular_velocity", "position", "linear_velocity", "body_velocity"),
        *("linear_acceleration", "rotor_thrust", "motor_pwm", "battery_voltage"),
    )
    most_seconds = 60.0

    def __init__(self, robot: QuadrotorSettings, log: Log, propellers: str, volts: float) -> None:
        self._robot, self._propellers, self._volts = robot, propellers, volts
        flight = self._flight = FlightLog(log, propellers, volts)
        inertia = middle(robot.inertia_xy)
        rolling = middle(robot.arm) / inertia
        yawing = middle(robot.torque_per_thrust) / inertia / middle(robot.inertia_z_over_x)
        lift, drag = 1 / middle(robot.mass), middle(robot.drag)
        doubt = UNKNOWN_VOLTAGE if flight.from_pwm and flight.voltage is None else 0.0
        hovering = GRAVITY / 4 / flight.usual_thrust

        def lag(bounds: tuple[float, float]) -> Parameter:
            return Parameter("s", middle(bounds), (0, 0.6), 0.1, 0.04, 0.003, 0.005)

        def turning(nominal: float) -> Parameter:
            bounds = (nominal / 50, nominal * 10)
            return Parameter("rad/s^2/N", nominal, bounds, nominal, 0.05 + doubt)

        self.parameters = {
            "thrust_per_mass": Parameter(
                "1/kg", lift, (lift / 5, lift * 5), lift, 0.01 + doubt, tries=(hovering,)
            ),
            "lag_up": lag(robot.lag_up),
            "lag_down": lag(robot.lag_down),
            "delay": delay_parameter(middle(robot.delay), 0.01),
            **dict(zip(TURNING, map(turning, (rolling, rolling, yawing)), strict=True)),
            **{f"bias_{x}": Parameter("m/s^2", 0, (-2, 2), 0.5, shown=False) for x in "xy"},
        }
        for name in ("drag", "drag_axial"):
            self.parameters[name] = Parameter("1/s", drag, (0, 4), 0.3, 0.03, 0.015)
        if not flight.from_pwm:
            top = middle(robot.max_thrust)
            tries = tuple(flight.highest_thrust * np.array([0.7, 0.8, 0.9, 0.97, 1.1]))
            self.parameters["max_thrust"] = Parameter(
                "N", top, (top / 4, top * 4), top, 0.02, tries=tries, asked=flight.highest_thrust
            )
            # The lag is of the rotor's speed, so the curve from speed to thrust shapes it.
            for name, bounds in CURVE_SHARES.items():
                nominal = middle(getattr(robot, name))
                self.parameters[name] = Parameter("1", nominal, bounds, 0.3, shown=False)
            return
        self.parameters["thrust_exponent"] = Parameter("1", 1.0, (0.2, 2.5), 1.0, 0.05)
        if flight.voltage is not None:
            self.parameters["battery_exponent"] = Parameter("1", 0.0, (-3, 3), 1.0, enough=0.3)

    @classmethod
    @override
    def of(cls, settings: QuadrotorFitSettings, log: Log) -> Self:
        assert isinstance(settings.robot, QuadrotorSettings)
        if (name := settings.propellers) not in PROPELLERS:
            raise InputError(f"There are no propellers {name!r}. {suggest(name, PROPELLERS)}")
        return cls(settings.robot, log, name, settings.battery_voltage)

    @classmethod
    @override
    def idle_keys(cls, logs: Sequence[Log]) -> dict[str, str]:
        if not any(map(is_of_pwm, logs)):
            return dict.fromkeys(("propellers", "battery_voltage"), "the log has newtons, not PWM")
        measured = all("battery_voltage" in log.signals for log in logs)
        return {"battery_voltage": "the log has the measured voltage"} if measured else {}

    @override
    def trial(self, log: Log) -> Trial:
        flight = FlightLog(log, self._propellers, self._volts)
        flight.require_like(self._flight)
        # Real rotors flap in the wind. The controller cancels that torque, which would otherwise
        # make its commands look as if they had no effect.
        outputs = {"angular_velocity": Output(flight.spin, "rad/s", AXES, drift=2)}
        if flight.felt:
            outputs["linear_acceleration"] = Output(flight.felt, "m/s^2", XYZ)
        elif flight.velocity:
            outputs["linear_velocity"] = Output(flight.velocity, "m/s", XYZ, drift=1)
        windows = Windows.within(flight.spans, LEAD, LENGTH, STEP)
        windows = windows[np.asarray(flight.in_the_air(windows.grid[:, windows.lead :]).all(1))]
        return Trial(log, outputs, windows, lambda c, w: self._predict(flight, c, w), flight.notes)

    def _predict(self, flight: FlightLog, c: Candidates, windows: Windows) -> dict[str, Array]:
        def each(name: str) -> Array:
            return c[name][:, None, None, None]

        usual = self._flight.usual_thrust
        thrust, seconds = windows.split_commands(flight.thrust, c["delay"])
        if "thrust_exponent" in c:
            thrust = usual * (thrust / usual) ** each("thrust_exponent")
        if "battery_exponent" in c and flight.voltage:
            sag = (
                flight.voltage.at(windows.grid[:, :-1].repeat(2, axis=1))
                / self._flight.usual_voltage
            )
            thrust = thrust * sag ** each("battery_exponent")
        # Training's rotors follow the asked thrust one for one, so its torque has the slope in it.
        turning = np.column_stack([c[name] for name in TURNING])
        turning = turning / np.reshape(c.get("thrust_exponent", 1.0), (-1, 1))
        arm, yaw_inertia = middle(self._robot.arm), self._yaw_inertia(turning[:, :2].mean(axis=1))
        airframes = {
            "mass": 1 / c["thrust_per_mass"],
            "inertia": np.column_stack([arm / turning[:, :2], yaw_inertia]),
            "arm": np.array(arm),
            "torque_per_thrust": turning[:, 2] * yaw_inertia,
            "max_thrust": c.get("max_thrust", np.array(100 * usual)),
            "lag_up": c["lag_up"],
            "lag_down": c["lag_down"],
            "drag": np.column_stack([c["drag"], c["drag_axial"]]) * bool(flight.velocity),
        }
        airframes |= {name: c[name] for name in CURVE_SHARES if name in c}
        bias = np.column_stack([c["bias_x"], c["bias_y"], 0 * c["bias_x"]])
        turned = flight.orientation_at(windows.grid), flight.spin.at(windows.grid)
        start = flight.velocity.at(windows.starts) if flight.velocity else 0 * turned[1][:, 0]
        return fly(airframes, bias, thrust, *turned, start, seconds, windows.lead)

    def _yaw_inertia(self, rolling: Array) -> Array:
        return middle(self._robot.arm) / rolling * middle(self._robot.inertia_z_over_x)

    @override
    def headline(self, trial: Trial, comparisons: Mapping[str, Comparison]) -> Comparison:
        title = "specific force along body z"
        if felt := comparisons.get("linear_acceleration"):
            along = felt.measured[:, 2:], felt.predicted[..., 2:]
            return Comparison(title, felt.unit, felt.time, *along, felt.window)
        moved = comparisons["linear_velocity"]
        reach = DIFFERENCE - trial.outputs["linear_velocity"].signal.period / 2
        later = np.searchsorted(moved.time, moved.time + reach).clip(max=len(moved.time) - 1)
        same = (moved.window == moved.window[later]) & (moved.time[later] >= moved.time + reach)
        first, last = np.flatnonzero(same), later[same]
        time, seconds = moved.time[first] + DIFFERENCE / 2, moved.time[last] - moved.time[first]
        up = rotated(trial.log.need("orientation").at(time), np.array([0, 0, 1.0]))

        def along_z(velocity: Array) -> Array:
            change = (velocity[..., last, :] - velocity[..., first, :]) / seconds[:, None]
            return ((change + [0, 0, GRAVITY]) * up).sum(axis=-1, keepdims=True)

        along = along_z(moved.measured), along_z(moved.predicted)
        return Comparison(title, "m/s^2", time, *along, moved.window[first])

    @override
    def as_trained(self, fit: Centres) -> dict[str, float]:
        values = super().as_trained(fit)
        unused = {"bias_x", "bias_y", "thrust_exponent", "battery_exponent", *CURVE_SHARES}
        if None in map(fit.value, TURNING[:2]):  # training draws their inertias together
            unused |= set(TURNING)
        return values | {name: self.parameters[name].nominal for name in unused & values.keys()}

    @override
    def configs(self, fit: Centres) -> tuple[Config, Config]:
        robot: Config = {name: fit.around(name, 0.01) for name in ("lag_up", "lag_down")}
        robot["delay"] = fit.around("delay", 0.005)
        drags = [fit.around(name, 0.1) for name in ("drag", "drag_axial")]
        if any(drag is not None for drag in drags):  # training draws both from one range
            ends = np.concatenate([self._robot.drag if drag is None else drag for drag in drags])
            robot["drag"] = np.array([ends.min(), ends.max()])
        twin: Config = {name: fit.value(name) for name in ("lag_up", "lag_down", "max_thrust")}
        heaviest = self._robot.mass[1]
        if lift := fit.value("thrust_per_mass"):
            # The config's thrust_gain varies the same ratio, and so supplies the spread.
            doubt = fit.estimates["thrust_per_mass"].half / lift
            robot["mass"], twin["mass"] = np.array([1 - doubt, 1 + doubt]) / lift, 1 / lift
            robot["thrust_gain"] = np.array([1 - fit.spread / 2, 1 + fit.spread / 2])
            heaviest = robot["mass"][1]
        self._thrust_keys(fit, 1.02 * heaviest * GRAVITY / 4, robot, twin)
        if (uneven := min(self._flight.unevenness, 0.3)) > self._robot.rotor_gain[1] - 1:
            robot["rotor_gain"] = np.array([1 - uneven, 1 + uneven])
        self._turning_keys(fit, robot, twin)
        beyond = {"delay": fit.value("delay"), "drag": fit.value("drag")}
        beyond["air_density"] = None if beyond["drag"] is None else 0.0
        return (
            {f"robot.{key}": value for key, value in robot.items()},
            {f"twin.changes.{key}": value for key, value in twin.items()}
            | {f"twin.{key}": value for key, value in beyond.items()},
        )

    @override
    def remarks(self, fit: Centres) -> list[str]:
        exponent = fit.estimates.get("thrust_exponent")
        if not (exponent and exponent.identified and abs(exponent.value - 1) > exponent.half):
            return []
        return [
            f"Its thrust goes with the power {exponent.value:.2f} of the firmware's, and training "
            "takes that to be 1. Check propellers= and the battery's voltage."
        ]

    def _thrust_keys(self, fit: Centres, hover: float, robot: Config, twin: Config) -> None:
        """`hover` is the least thrust of a rotor, in N, that lifts training's heaviest robot."""
        if hover > self._robot.thrust_limit:
            robot["thrust_limit"] = 1.3 * hover
        if top := fit.value("max_thrust"):
            robot["max_thrust"] = np.maximum(top * (1 + np.array([-0.5, 0.5]) * fit.spread), hover)
        elif self._flight.from_pwm:  # the firmware asks for no more, whatever the rotors can give
            limit = self._flight.firmware_limit
            if hover * MARGIN > limit:
                fit.notes.append(
                    f"Hovering takes about {hover:.3f} N a rotor, of the {limit:g} N that the "
                    "firmware allows. That leaves little to steer with: lighten it."
                )
            robot["max_thrust"] = np.maximum([0.95 * limit, limit], hover)
            twin["max_thrust"] = robot["max_thrust"][1]
        elif hover * MARGIN > self._robot.max_thrust[0]:
            if hover > self._robot.max_thrust[0]:
                robot["max_thrust"] = np.maximum(self._robot.max_thrust, hover)
            fit.notes.append(
                f"Hovering takes about {hover:.3f} N a rotor, and this log does not show how much "
                "more they give. Training keeps what of its range can hover, and the twin its own "
                "rotors, which may be too weak. If you know better, give known.max_thrust=."
            )

    def _turning_keys(self, fit: Centres, robot: Config, twin: Config) -> None:
        arm, (roll, pitch, yaw) = middle(self._robot.arm), TURNING
        rolling, pitching, bounds = fit.value(roll), fit.value(pitch), fit.around(roll)
        if rolling is None or pitching is None or bounds is None:
            return
        yaw_inertia = self._yaw_inertia(np.array((rolling + pitching) / 2))
        robot |= {"arm": np.full(2, arm), "inertia_xy": arm / bounds[::-1]}
        robot["inertia_y_over_x"] = rolling / pitching * np.array([0.95, 1.05])
        twin |= {"arm": arm, "inertia": np.array([arm / rolling, arm / pitching, yaw_inertia])}
        if (yawing := fit.around(yaw)) is not None:
            robot["torque_per_thrust"] = yawing * yaw_inertia
            twin["torque_per_thrust"] = yawing.mean() * yaw_inertia
