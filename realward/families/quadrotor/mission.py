"""A quadrotor's rehearsal: take-off, hover, figure-eight and landing."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, PositiveFloat
from typing_extensions import override

from realward.families.quadrotor.lockstep import FirmwareLockstep
from realward.rehearsal.lockstep import GraphLockstep, Lockstep, stacked
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults
from realward_hardware import trajectories
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values
from realward_hardware.recording.writer import Recorder
from realward_hardware.robots.quadrotor import ROTORS
from realward_hardware.rotations import tilt
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_sim.interfaces import (
    Clip,
    Command,
    Evaluation,
    IdleKeys,
    Plot,
    Series,
    Settings,
    estimates,
    marks,
    scene_of,
)

CLIMB_SECONDS, HOVER_SECONDS, SETTLED_SECONDS, DESCENT_SECONDS = 2.5, 3.0, 1.0, 4.0
BELOW_FLOOR = -0.15  # m: the landing aims here, so that a policy that flies high still lands
UPRIGHT = 0.2  # rad
WAITING_SECONDS = 0.5  # the app on board measures the floor meanwhile
AIRBORNE = ("take-off", "hover", "figure-eight")  # the phases in which it must stay up
ERRORS = ("hover_error", "tracking_error")


class PassMarks(Settings):
    """The largest errors in m, and the largest speed at touchdown in m/s."""

    hover_error: PositiveFloat
    tracking_error: PositiveFloat
    touchdown_speed: PositiveFloat


class Limits(Settings):
    """The supervisor's limits, in rad, m/s and m."""

    max_tilt: PositiveFloat
    max_speed: PositiveFloat
    fence_radius: PositiveFloat
    fence_height: PositiveFloat


class FlightMission(Mission):
    """Take off, hover, fly a figure-eight, and land."""

    height: Annotated[float, Field(ge=0.3, le=3)]
    period: Annotated[float, Field(ge=2, le=60)]
    laps: Annotated[int, Field(ge=1, le=10)]
    controller: Literal["onnx", "firmware"]
    observation_hz: PositiveFloat | None
    limits: Limits
    pass_marks: PassMarks

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if only_injects_faults(command):
            yield ["period", "laps", "pass_marks"], "fault trials take the mission's place"
        if command.value("ros"):
            yield ["pass_marks.tracking_error"], "through ROS 2 it follows velocities, and no path"
            yield ["controller"], "through ROS 2 the firmware always flies"

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        twin = make_twin(0)
        limits = FlightLimits(**self.limits.model_dump())
        pilot: Lockstep
        if self.controller == "firmware":
            pilot = FirmwareLockstep(bundle, twin, limits, self.observation_hz, recorder)
        else:
            safeguards = QuadrotorSafeguards(limits)
            pilot = GraphLockstep(bundle, twin, safeguards, TIMING, recorder, self.observation_hz)
        flight = _Flight(pilot, limits)
        start = twin.truth()["position"]
        top, bottom = start + (0, 0, self.height), start + (0, 0, BELOW_FLOOR)
        flight.fly("waiting", WAITING_SECONDS, lambda t: trajectories.hold(start))
        refusals = pilot.arm()
        if not refusals:
            eight_seconds = self.laps * self.period + trajectories.FIGURE_EIGHT_RAMP
            flight.fly(
                "take-off", CLIMB_SECONDS, lambda t: trajectories.move(start, top, CLIMB_SECONDS, t)
            )
            flight.fly("hover", HOVER_SECONDS, lambda t: trajectories.hold(top))
            flight.fly(
                "figure-eight",
                eight_seconds,
                lambda t: trajectories.figure_eight(top, self.period, self.laps, t),
            )
            flight.fly(
                "landing",
                DESCENT_SECONDS + 2,
                lambda t: trajectories.move(top, bottom, DESCENT_SECONDS, t),
            )
        flight.wind_down()
        evaluation = self._judge(flight)
        evaluation.failures[:0] = [f"Arming was refused: {fault.message}." for fault in refusals]
        evaluation.notes.extend(pilot.notes)
        return evaluation

    def _judge(self, flight: "_Flight") -> Evaluation:
        log, rate_hz = stacked(flight.pilot.rows), flight.pilot.rate_hz
        for name in ("position", "target_position"):
            log[name][:, 2] -= log["floor"]
        error = np.linalg.norm(log["position"] - log["target_position"], axis=1)
        idle = np.linalg.norm(log["position"][0] - log["target_position"], axis=1)
        hover, eight = (np.flatnonzero(log["phase"] == name) for name in ("hover", "figure-eight"))
        airborne = np.flatnonzero(~log["on_floor"] & (log["position"][:, 2] > 0.1))
        contacts = np.flatnonzero(log["on_floor"])
        touchdowns = contacts[contacts > airborne[0]] if len(airborne) else []

        metrics: dict[str, Any] = {
            "seconds": flight.pilot.twin.time,
            "max_tilt": float(max(map(tilt, log["orientation"]))),
        }
        if len(eight):  # and so the hover was completed
            settled = hover[-round(SETTLED_SECONDS * rate_hz) :]
            metrics |= {
                "hover_error": estimates.mean([error[settled].mean()], low=0),
                "idle_hover_error": float(idle[settled].mean()),
                "tracking_error": estimates.mean([_rms(error[eight])], low=0),
                "idle_tracking_error": _rms(idle[eight]),
            }
        if len(touchdowns):
            metrics["touchdown_speed"] = math.hypot(*log["linear_velocity"][touchdowns[0] - 1])

        failures = [
            f"The supervisor stopped the flight during {flight.stopped_in}: {fault.message}."
            for fault in flight.pilot.faults[:1]
        ]
        for name, mark in self.pass_marks:
            if name in metrics:
                missed = marks.at_most(metrics, name, mark)
                failures += missed or (marks.below_idle(metrics, name) if name in ERRORS else [])
        if not len(airborne):
            failures.append("It never took off.")
        elif len(touchdowns) and log["phase"][touchdowns[0]] in AIRBORNE:
            failures.append(f"It hit the floor during {log['phase'][touchdowns[0]]}.")
        if not flight.landed and not flight.stopped_in and len(airborne):
            failures.append("It did not come down to the floor when asked to land.")
        elif not log["on_floor"][-1] or tilt(log["orientation"][-1]) > UPRIGHT:
            failures.append("It did not end upright on the floor.")
        return Evaluation(
            metrics,
            _plots(log, error),
            [Clip(scene_of(flight.pilot.twin), stacked(flight.pilot.rows), rate_hz, "The flight")],
            failures,
            ["Units are m, m/s, rad and s. The twin is a simulation, not a physical Crazyflie."],
        )


class _Flight:
    """Flies one phase after another, until the vehicle has landed or been stopped."""

    def __init__(self, pilot: Lockstep, limits: FlightLimits) -> None:
        self.pilot, self._rate_hz, self._limits = pilot, pilot.rate_hz, limits
        self.stopped_in: str | None = None
        self.landed = False
        self._standing = float(pilot.twin.truth()["position"][2])

    def fly(self, phase: str, seconds: float, target_at: Callable[[float], Values]) -> None:
        for index in range(round(seconds * self._rate_hz)):
            if self.stopped_in or self.landed:
                return
            sensed = self.pilot.step(target_at(index / self._rate_hz), phase=phase)
            height = float(sensed["position"][2]) - self._standing
            if self.pilot.faults:
                self.stopped_in = phase
            elif phase == "landing" and height < self._limits.touchdown_height:
                self.landed = True
                self.pilot.disarm()

    def wind_down(self) -> None:
        """Let a safe stop run its course, and the vehicle come to rest."""
        target = trajectories.hold(self.pilot.rows[-1]["target_position"])
        phase, still = "safe stop" if self.stopped_in else "on the floor", 0
        for _ in range(round((self._limits.max_landing_seconds + 2) * self._rate_hz)):
            self.pilot.step(target, phase=phase)
            still = still + 1 if self.pilot.rows[-1]["on_floor"] else 0
            if still > 0.5 * self._rate_hz:
                return


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _plots(log: dict[str, Array], error: Array) -> list[Plot]:
    time, flown, target = log["time"], log["position"], log["target_position"]
    heights = [Series("flown", time, flown[:, 2]), Series("target", time, target[:, 2], True)]
    paths = [Series("flown", *flown.T[:2]), Series("target", target[:, 0], target[:, 1], True)]
    thrusts = [Series(name, time, log["rotor_thrust"][:, i]) for i, name in enumerate(ROTORS)]
    return [
        Plot("From above", "x (m)", "y (m)", paths, equal_axes=True),
        Plot("Height", "time (s)", "m above the floor", heights),
        Plot("Distance to the target", "time (s)", "m", [Series("", time, error)]),
        Plot("Rotor commands", "time (s)", "thrust (N)", thrusts),
    ]
