"""What each robot is asked to do through ROS 2, and how its twin's log is judged."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from realward.families.legged.mission import WalkMission
from realward.families.quadrotor.mission import FlightMission
from realward.rehearsal.mission import Mission
from realward.rehearsal.ros import real_time
from realward.rehearsal.ros.faults import MOVING, Trial
from realward.rehearsal.ros.session import Session
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.rotations import tilt
from realward_sim.interfaces import Evaluation, Plot, Series, Twin, estimates, marks
from realward_sim.legged.drawing import walk_plots
from realward_sim.legged.terrain import course_command
from realward_sim.legged.tracking import tracking_errors
from realward_sim.legged.twin.base import LeggedTwin
from realward_sim.quadrotor.drawing import flight_animation

SILENT_SECONDS = 3.0  # without cmd_vel, at the end
AT_REST = 0.1  # m/s, on average over the last half second of that silence
CIRCLING_SPEED = 0.4  # m/s
LYING_SPEED = 0.5  # m/s, downwards: a damped robot sinks at 0.8
UPRIGHT = 0.3  # rad
SHOWN_SECONDS = 30  # of a long walk, in the report


class Scenario(ABC):
    faults: tuple[str, ...] = ("stale_sensor", "nan_sensor", "link_lost", "estop")
    limits: dict[str, float]  # the driver's parameters
    velocity: str  # the name of the twin's velocity, in the frame of cmd_vel

    def __init__(self) -> None:
        self.began = self.silent_at = self.ended = 0.0
        self.arguments: dict[str, str] = {}  # of the launch file

    @abstractmethod
    def plan(self, session: Session, seed: int) -> tuple[float, Callable[[float], Array]]:
        """Its length in seconds, and vx, vy, vz and yaw rate at each moment."""

    @abstractmethod
    def score(self, log: dict[str, Array], commands: Array) -> Evaluation:
        """`commands` has the one in force at each row of the log."""

    def perform(self, session: Session, seed: int) -> None:
        seconds, command_at = self.plan(session, seed)
        self.began = time.monotonic()
        session.drive(seconds, command_at)
        self.silent_at = time.monotonic()
        session.operator.wait(SILENT_SECONDS)
        self.ended = time.monotonic()

    def judge(self, log: dict[str, Array], sent: list[tuple[float, Array]]) -> Evaluation:
        log = {name: values[log["regular"]] for name, values in log.items()}
        changes = [(0.0, np.zeros(4)), *sent, (self.silent_at, np.zeros(4))]
        in_force = np.searchsorted([when for when, _ in changes], log["time"]) - 1
        evaluation = self.score(log, np.array([command for _, command in changes])[in_force])
        last = (log["time"] > self.ended - 0.5) & (log["time"] < self.ended)
        if not (speed := np.linalg.norm(log[self.velocity][last].mean(axis=0))) < AT_REST:
            evaluation.failures.append(f"With cmd_vel silent, it still moved at {speed:.2f} m/s.")
        down = log["safe"][-1] and log.get("on_floor", [True])[-1]
        if not down or tilt(log["orientation"][-1]) > UPRIGHT:
            evaluation.failures.append("After Ctrl-C it did not end down and upright.")
        return evaluation

    def judge_trial(self, trial: Trial) -> Evaluation:
        """A fault shows something only in a robot that was moving."""
        log, failures = trial.log, []
        before = (log["time"] > trial.injected_at - 0.4) & (log["time"] < trial.injected_at)
        speed = np.linalg.norm(log[self.velocity][before].mean(axis=0))
        if not speed > np.linalg.norm(MOVING) / 2:
            failures.append(f"{trial.fault}: it was not following cmd_vel, so nothing was shown.")
        return Evaluation({}, failures=failures)

    def commanded(self, log: dict[str, Array]) -> Array:
        return (log["time"] >= self.began) & (log["time"] <= self.silent_at)


class Walk(Scenario):
    """The mission's episodes follow one another without a reset. A course is crossed once."""

    faults = (*Scenario.faults, "policy_killed")
    velocity = "base_velocity"

    def __init__(self, mission: WalkMission, twin: Twin) -> None:
        super().__init__()
        assert isinstance(twin, LeggedTwin)
        self._mission, self._twin = mission, twin
        self.limits = mission.limits.model_dump()

    def plan(self, session: Session, seed: int) -> tuple[float, Callable[[float], Array]]:
        mission, heading = self._mission, session.operator.heading
        if course := self._twin.course:
            return course.seconds_allowed, lambda _: np.insert(
                course_command(0.0, np.float64(heading())), 2, 0
            )
        seconds, random = mission.episodes * mission.seconds, np.random.default_rng(seed)
        count = int(seconds // mission.command_seconds) + 1
        commands = [np.insert(mission.commands.draw(random), 2, 0) for _ in range(count)]
        return seconds, lambda clock: commands[int(clock // mission.command_seconds)]

    def score(self, log: dict[str, Array], commands: Array) -> Evaluation:
        chosen, twin, mission = self.commanded(log), self._twin, self._mission
        last = 0 if twin.course else mission.episodes - 1
        episode = ((log["time"][chosen] - self.began) // mission.seconds).astype(int).clip(max=last)
        moved = log["base_velocity"][chosen], log["angular_velocity"][chosen]
        metrics = tracking_errors(*moved, commands[chosen][:, [0, 1, 3]], episode)
        fell = log["trunk_on_ground"][
            (log["time"] >= self.began) & (log["time"] < self.ended)
        ].any()
        failures = ["Its trunk hit the ground."] if fell else []
        ending = log["base_position"][log["time"] > self.ended, 2]
        metrics["lying_speed"] = float(-np.diff(ending).min() * real_time.LOG_HZ)
        if metrics["lying_speed"] > LYING_SPEED:
            failures.append(f"After Ctrl-C it dropped at {metrics['lying_speed']:.2f} m/s.")
        if twin.course is None:
            failures += mission.pass_marks.missed_on_the_flat(metrics)
        elif log["base_position"][:, 0].max() < twin.course.finish:
            failures.append("It did not cross the course.")
        log = log | {"velocity_command": commands[:, [0, 1, 3]]}
        shown = {name: rows[-SHOWN_SECONDS * real_time.LOG_HZ :] for name, rows in log.items()}
        plots, animation = walk_plots(twin.body.skeleton, shown, real_time.LOG_HZ, twin.height_at)
        note = f"The plots show the last {SHOWN_SECONDS} s at most, which end with Ctrl-C."
        return Evaluation(metrics | {"falls": int(fell)}, plots, animation, failures, [note])


class Flight(Scenario):
    """Steers the mission's laps by `cmd_vel`, as circles that are slow enough for its cap."""

    velocity = "linear_velocity"

    def __init__(self, mission: FlightMission) -> None:
        super().__init__()
        self._mission, self.limits = mission, mission.limits.model_dump()
        self.arguments = {"height": str(mission.height)}

    def plan(self, session: Session, seed: int) -> tuple[float, Callable[[float], Array]]:
        def circling(clock: float) -> Array:
            angle = 2 * np.pi * clock / self._mission.period
            return CIRCLING_SPEED * np.array([np.cos(angle), np.sin(angle), 0, 0])

        return self._mission.laps * self._mission.period, circling

    def score(self, log: dict[str, Array], commands: Array) -> Evaluation:
        chosen, position, clock = self.commanded(log), log["position"], log["time"] - self.began
        velocity, height = log["linear_velocity"], position[:, 2] - log["floor"]
        holding = (log["time"] > self.ended - 0.5) & (log["time"] < self.ended)
        errors = {
            "velocity_error": np.linalg.norm(velocity - commands[:, :3], axis=1)[chosen],
            "idle_velocity_error": np.linalg.norm(commands[chosen, :3], axis=1),
            "hover_error": np.abs(height[holding] - self._mission.height),
        }
        metrics: dict[str, float] = {k: estimates.mean([v.mean()]) for k, v in errors.items()}
        landed = np.flatnonzero(log["on_floor"] & (clock > 0))
        if len(landed):
            metrics["touchdown_speed"] = float(np.linalg.norm(velocity[landed[0] - 1]))
        allowed = self._mission.pass_marks.model_dump() | {"velocity_error": CIRCLING_SPEED / 2}
        failures = [
            failure
            for name in sorted(allowed.keys() & metrics.keys())
            for failure in marks.at_most(metrics, name, allowed[name])
        ]
        plots = [
            Plot("From above", "x (m)", "y (m)", [Series("", *position.T[:2])], equal_axes=True),
            Plot("Height", "time (s)", "z (m)", [Series("", clock, height)]),
            Plot(
                "Speed along x",
                "time (s)",
                "m/s",
                [
                    Series("flown", clock, velocity[:, 0]),
                    Series("cmd_vel", clock, commands[:, 0], True),
                ],
            ),
        ]
        animation = flight_animation(
            "The flight", position, log["orientation"], position, real_time.LOG_HZ, floor=True
        )
        note = "hover_error is of the height alone, after cmd_vel has fallen silent."
        return Evaluation(metrics, plots, animation, failures, [note])


def scenario_for(robot: str, mission: Mission, twin: Twin) -> Scenario:
    if robot == "go2" and isinstance(mission, WalkMission):
        return Walk(mission, twin)
    if robot == "crazyflie" and isinstance(mission, FlightMission):
        if mission.observation_hz:
            raise InputError(
                "With ros=true the policy is on board, so leave mission.observation_hz out."
            )
        return Flight(mission)
    raise InputError(
        f"ros=true needs a robot with a driver, car, so101, go2 or crazyflie, not {robot!r}."
    )
