"""A car: its wheelbase, its steering's gain and offset, its lags, and its pedals' limits."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
from typing_extensions import override

from realward.families.car.log_formats import FORMATS
from realward.identification.log import Log, Signal
from realward.identification.model import (
    Candidates,
    Centres,
    Comparison,
    Config,
    Derived,
    Model,
    Output,
    Parameter,
    Trial,
    delay_parameter,
    middle,
)
from realward.identification.settings import IdentifySettings
from realward.identification.windows import Windows, usable_spans
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.safety.car import CarLimits
from realward_sim.driving.prediction import drive
from realward_sim.driving.settings import CarSettings

LEAD, LENGTH, STEP = 1.5, 2.0, 0.01  # s
CONTROL_STEP = 0.1  # s, of training, which can delay a command by no more
MOVING, REVERSING = 0.5, -0.3  # m/s
GAINS, OFFSETS = (0.05, 1.25), (-0.05, 0.05)  # of the steering, which training can simulate
PEDALS = ("acceleration_gain", "acceleration_lag", "max_acceleration", "max_braking", "delay")
HELD_BACK = 0.01  # s by which a limit on the steering's rate may delay it, and not be mistaken
AMPLE_GRIP = 30.0  # m/s²; the limits of the pedals are fitted instead


def _overridden(windows: Windows, speed: Signal, pedal: Signal) -> Array:
    """Whether, in each window, the car falls short of what any that obeyed its pedal would do."""
    starts = windows.grid[:, windows.lead : -round(0.5 / STEP) : 10]
    gained = (speed.at(starts + 0.5) - speed.at(starts))[..., 0] / 0.5
    least = pedal.at(starts[..., None] + np.arange(-1.0, 0.51, 0.1))[..., 0].min(axis=2)
    return np.asarray((gained < np.minimum(0.25 * least, 2 * least) - 0.2).any(axis=1))


def _before_the_supervisor(log: Log) -> bool:
    """Whether its commands are only the policy's, which the supervisor may have overridden."""
    return (log.supervised or log.in_control is not None) and "sent_acceleration" not in log.signals


def _confounded(log: Log) -> tuple[str, ...]:
    """What a supervisor's braking, and its usual limit on the steering's rate, would pass for."""
    if not _before_the_supervisor(log):
        return ()
    steps = np.abs(np.diff(log.need("steering_angle").values[:, 0]))
    late = np.average(steps / CarLimits().max_steering_rate / 2, weights=steps**2 + 1e-18)
    return PEDALS if late < HELD_BACK else (*PEDALS, "steering_lag", "steering_delay")


class CarFitSettings(IdentifySettings):
    """The keys of `identify` for a car."""

    unread = ("length", "width", "steering_limit", "grip")


class CarModel(Model):
    """A bicycle model, whose steering is fitted as curvature unless the wheelbase is known.

    Yaw rates show the steering's gain and offset only over the wheelbase. The bend of the tangent
    would tell them apart, but tyres bend that curve too.
    """

    settings_class = CarFitSettings
    signals = ("speed", "yaw_rate", *FORMATS.signals)
    most_seconds = 300.0

    def __init__(self, robot: CarSettings, log: Log) -> None:
        self._robot, (braking, pulling) = robot, robot.acceleration
        wheelbase, self._sensed = middle(robot.wheelbase), "wheel_angle" in log.signals
        offset, lengths = middle(robot.steering_offset) / wheelbase, (wheelbase / 3, 3 * wheelbase)
        curving = middle(robot.steering_gain) / wheelbase
        delay = delay_parameter(middle(robot.delay), CONTROL_STEP, 0.5)

        def lag(bounds: tuple[float, float]) -> Parameter:
            return Parameter("s", middle(bounds), (0, 1.5), 0.2, 0.05, 0.015, 0.03)

        def limit(nominal: float) -> Parameter:
            tries = tuple(nominal * np.array([0.3, 0.5, 0.7, 0.9]))
            return Parameter("m/s^2", nominal, (0.2, 3 * nominal), nominal, 0.07, tries=tries)

        self.parameters = {
            "wheelbase": Parameter("m", wheelbase, lengths, wheelbase, 0.04, fitted=self._sensed),
            "curvature_gain": Parameter(
                "1/m", curving, (curving / 5, 5 * curving), curving, 0.02 if self._sensed else 0.04
            ),
            "curvature_offset": Parameter("1/m", offset, (-0.1, 0.1), 0.01, 0.05, 1e-4, 0.001),
            "understeer": Parameter(
                "rad/(m/s^2)", middle(robot.understeer), (0, 0.05), 0.004, 0.1, 5e-4, 0.001
            ),
            "steering_lag": lag(robot.steering_lag),
            "acceleration_lag": lag(robot.acceleration_lag),
            "delay": delay,
            # It has another actuator than the pedals, and tyres take a while to build up force.
            "steering_delay": delay,
            "acceleration_gain": Parameter(
                "1", middle(robot.acceleration_gain), (0.2, 2.5), 1.0, 0.04
            ),
            "max_acceleration": limit(pulling),
            "max_braking": limit(-braking),
        }
        for name in _confounded(log):
            self.parameters[name] = replace(self.parameters[name], confounded=True)

    @classmethod
    @override
    def of(cls, settings: CarFitSettings, log: Log) -> Self:
        assert isinstance(settings.robot, CarSettings)
        return cls(settings.robot, log)

    @override
    def derived(self, candidates: Candidates) -> dict[str, Derived]:
        def angle(curvature: str, unit: str, enough: float) -> Derived:
            values = candidates[curvature] * candidates["wheelbase"]
            return Derived(values, unit, (curvature, "wheelbase"), enough)

        return {
            "steering_gain": angle("curvature_gain", "1", 0.0),
            "steering_offset": angle("curvature_offset", "rad", 0.003),
        }

    @override
    def trial(self, log: Log) -> Trial:
        speed, yaw_rate = log.need("speed"), log.need("yaw_rate")
        asked = [log.need(f"sent_{name}", name) for name in ("acceleration", "steering_angle")]
        needed = [speed, yaw_rate, *asked]
        if speed.values.max() < MOVING:
            raise InputError(f"In {log.name} the car never moved: it stays under {MOVING:g} m/s.")
        spans = usable_spans(log, speed.time, speed.values[:, 0] > REVERSING, needed)
        windows = Windows.within(spans, LEAD, LENGTH, STEP)
        windows = windows[speed.at(windows.grid[:, windows.lead :]).max(axis=(1, 2)) > MOVING]
        if _before_the_supervisor(log):
            windows = windows[~_overridden(windows, speed, asked[0])]

        def predict(c: Candidates, chosen: Windows) -> dict[str, Array]:
            delays = c["delay"], c["steering_delay"]
            pedal, wheel = map(chosen.commands, asked, delays)
            limits = np.stack([-c["max_braking"], c["max_acceleration"]]) / c["acceleration_gain"]
            commands = np.concatenate([pedal.clip(*limits[..., None, None, None]), wheel], axis=-1)
            kept = ("wheelbase", "acceleration_gain", "understeer")
            chassis = {name: c[name] for name in kept} | {"grip": np.array(AMPLE_GRIP)}
            chassis |= {name: angle.values for name, angle in self.derived(c).items()}
            for name in ("steering", "acceleration"):
                chassis[f"{name}_blend"] = -np.expm1(-STEP / (c[f"{name}_lag"] + 1e-6))
            start = speed.at(chosen.starts)[:, 0].clip(0)
            return drive(chassis, commands, start, chosen.lead, STEP)

        outputs = {"yaw_rate": Output(yaw_rate, "rad/s", ("",))}
        outputs["speed"] = Output(speed, "m/s", ("",), drift=1)
        if wheels := log.signals.get("wheel_angle"):
            outputs["wheel_angle"] = Output(wheels, "rad", ("",))
        note = "With no wheel_angle in the log, steering is fitted as curvature, as training needs."
        notes = [] if self._sensed else [note]
        if _before_the_supervisor(log):
            notes.append(
                "This log has only the policy's commands, which the supervisor overrides to brake "
                "and to steer more slowly. So it cannot identify the pedals, nor the lag of brisk "
                "steering. The driver's recording can: it holds what the car was sent."
            )
        return Trial(log, outputs, windows, predict, notes)

    @override
    def headline(self, trial: Trial, comparisons: Mapping[str, Comparison]) -> Comparison:
        return comparisons["yaw_rate"]

    @override
    def as_trained(self, fit: Centres) -> dict[str, float]:
        values = super().as_trained(fit)
        if fit.value("steering_delay") is None or fit.value("steering_lag") is None:
            values["steering_delay"] = min(values["delay"], CONTROL_STEP)
        if fit.value("acceleration_lag") is None:
            values["delay"] = min(values["delay"], CONTROL_STEP)
        for name, bounds in (("curvature_gain", GAINS), ("curvature_offset", OFFSETS)):
            values[name] = np.clip(values[name], *np.divide(bounds, values["wheelbase"]))
        return values

    @override
    def configs(self, fit: Centres) -> tuple[Config, Config]:
        measured = fit.value("wheelbase")
        wheelbase = measured or middle(self._robot.wheelbase)
        curving, offset = fit.around("curvature_gain"), fit.around("curvature_offset", 0.001, True)
        gain, offset = (None if x is None else x * wheelbase for x in (curving, offset))
        robot: Config = {
            "wheelbase": measured and measured * np.array([0.98, 1.02]),
            "steering_gain": fit.capped("steering_gain", gain, *GAINS),
            "steering_offset": fit.capped("steering_offset", offset, *OFFSETS),
            "understeer": fit.around("understeer", 0.001),
            "delay": fit.capped("delay", fit.around("delay", 0.02), 0, CONTROL_STEP),
            "acceleration_gain": fit.around("acceleration_gain"),
        }
        shared = min(self.as_trained(fit)["delay"], CONTROL_STEP)
        for name, source in (("steering_lag", "steering_delay"), ("acceleration_lag", "delay")):
            lags, delay = fit.around(name, 0.03), fit.value(source)
            rest = 0 if delay is None else delay - shared  # training has one delay for both
            robot[name] = None if lags is None else (lags + rest).clip(0)
        delivered = fit.value("acceleration_gain") or middle(self._robot.acceleration_gain)
        limits = [fit.value("max_braking"), fit.value("max_acceleration")]
        if any(limits):
            own = np.abs(self._robot.acceleration)
            robot["acceleration"] = [-1, 1] * np.minimum(
                own, [(limit or np.inf) / delivered for limit in limits]
            )
        same = ("steering_lag", "delay", "max_acceleration", "max_braking")
        twin: Config = {name: fit.value(name) for name in (*same, "acceleration_gain")}
        twin |= {"wheelbase": measured, "pedal_lag": fit.value("acceleration_lag")}
        for name, bounds in (("steering_gain", gain), ("steering_offset", offset)):
            twin[name] = None if bounds is None else bounds.mean()
        twin["payload"] = None if twin["acceleration_gain"] is None else 0.0
        for name in ("steering_lag", "pedal_lag"):
            twin[name] = twin[name] if twin[name] is None else max(twin[name], 1e-3)
        return (
            {f"robot.{key}": value for key, value in robot.items()},
            {f"twin.{key}": value for key, value in twin.items()},
        )
