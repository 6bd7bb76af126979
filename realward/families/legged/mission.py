"""A legged robot's rehearsal: follow random commands on the flat, or cross an obstacle."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from realward.rehearsal.lockstep import GraphLockstep, stacked
from realward.rehearsal.mission import Mission, TwinMaker, only_injects_faults, require_kind
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Values
from realward_hardware.recording.writer import Recorder
from realward_hardware.rotations import rotation_matrix
from realward_hardware.safety.legged import TIMING, LeggedLimits, LeggedSafeguards
from realward_sim.interfaces import (
    Clip,
    Command,
    Evaluation,
    IdleKeys,
    Range,
    Settings,
    estimates,
    marks,
    typical_and_worst,
)
from realward_sim.legged.plots import walk_plots
from realward_sim.legged.terrain import course_command
from realward_sim.legged.tracking import SWAY, episode_scores, no_better_than_idle, tracking_errors
from realward_sim.legged.twin.base import LeggedTwin

STAND_SECONDS = 1.0  # at a zero command, before an episode's first
SETTLE_SECONDS = 1.0  # after a new command; left out of the settled errors only


class Commands(Settings):
    """The ranges of the velocity commands, in m/s and rad/s."""

    forward: Range[float]
    sideways: Range[float]
    yaw_rate: Range[float]
    max_speed: NonNegativeFloat

    def draw(self, random: np.random.Generator) -> Array:
        """A uniform vx, vy and yaw rate, with its speed held to `max_speed`."""
        command = random.uniform(*np.array([self.forward, self.sideways, self.yaw_rate]).T)
        command[:2] *= min(1.0, self.max_speed / max(float(np.linalg.norm(command[:2])), 1e-9))
        return command


class Limits(Settings):
    """The supervisor's limits, in rad and rad/s."""

    max_tilt: PositiveFloat
    max_joint_speed: PositiveFloat
    joint_margin: PositiveFloat


class PassMarks(Settings):
    """The largest tracking errors on the flat, and the least crossing rate on a course."""

    velocity_error: PositiveFloat
    yaw_rate_error: PositiveFloat
    crossing_rate: Annotated[float, Field(ge=0, le=1)]

    def missed_on_the_flat(self, metrics: Mapping[str, float]) -> list[str]:
        """Why these tracking errors fail, if they do."""
        missed = [why for name in SWAY for why in marks.at_most(metrics, name, getattr(self, name))]
        return missed or no_better_than_idle(metrics)

    def missed_on_a_course(self, metrics: Mapping[str, float]) -> list[str]:
        """Why this crossing rate fails, if it does."""
        missed = marks.at_least(metrics, "crossing_rate", self.crossing_rate)
        return missed or marks.above_idle(metrics, "crossing_rate", best=1)


@dataclass(frozen=True)
class _Episode:
    log: dict[str, Array]
    fall: str | None  # what ended it early
    crossed: bool

    @property
    def velocity_error(self) -> float:
        """The mean size of its horizontal velocity's difference from the command, in m/s."""
        errors = self.log["base_velocity"][:, :2] - self.log["velocity_command"][:, :2]
        return float(np.linalg.norm(errors, axis=1).mean())


class WalkMission(Mission):
    """Follow random velocity commands, or cross the twin's obstacle course."""

    episodes: Annotated[int, Field(ge=1, le=1000)]
    seconds: Annotated[float, Field(ge=2, le=3600)]
    command_seconds: Annotated[float, Field(ge=2)]
    commands: Commands
    limits: Limits
    pass_marks: PassMarks

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        flat_only = ["seconds", "command_seconds", "commands", *(f"pass_marks.{n}" for n in SWAY)]
        if only_injects_faults(command):
            yield ["episodes", "pass_marks", *flat_only], "fault trials take the mission's place"
        if (course := command.value("twin.course")) in (None, "flat"):
            yield ["pass_marks.crossing_rate"], "there is nothing to cross without twin.course="
            return
        yield flat_only, f"twin.course={course} sets the commands and the time, and scores crossing"
        if command.value("ros"):
            yield ["episodes", "pass_marks"], "through ROS 2, a course is crossed once"

    @override
    def run(
        self, bundle: Bundle, make_twin: TwinMaker, seed: int, recorder: Recorder | None = None
    ) -> Evaluation:
        random, episodes = np.random.default_rng(seed), []
        for number in range(self.episodes):
            twin = require_kind(make_twin(number), LeggedTwin)
            episodes.append(self._walk(bundle, twin, self._plan(twin, random), recorder))

        falls = [f"Episode {n}: {e.fall}." for n, e in enumerate(episodes, 1) if e.fall]
        metrics = {
            "episodes": self.episodes,
            "falls": len(falls),
            "fall_rate": estimates.rate([bool(e.fall) for e in episodes]),
            **self._errors(episodes),
        }
        if twin.course:
            # The steering depends on where the robot is, so an idle one would get other commands.
            metrics = {k: value for k, value in metrics.items() if not k.startswith(marks.IDLE)}
            metrics["crossing_rate"] = estimates.rate([e.crossed for e in episodes])
            metrics["idle_crossing_rate"] = 0.0
            missed = self.pass_marks.missed_on_a_course(metrics)
            failures = missed and missed + falls
        elif "velocity_error" in metrics:
            failures = falls + self.pass_marks.missed_on_the_flat(metrics)
        else:  # it never stood long enough to get a command
            failures = falls
        rate_hz = bundle.manifest.rate_hz
        plots = walk_plots(twin.body.skeleton, episodes[0].log, rate_hz, twin.height_at)
        failed = [bool(e.fall) or (twin.course is not None and not e.crossed) for e in episodes]
        scores = episode_scores(np.array([e.velocity_error for e in episodes]), np.array(failed))
        clips = typical_and_worst(scores, lambda n: Clip(twin.scene(), episodes[n].log, rate_hz))
        note = (
            "Errors are means in m/s and rad/s; the settled ones leave out the second after each "
            "new command. The idle metrics are those of a robot that stands still. The twin is a "
            "simulation, not a physical robot."
        )
        return Evaluation(metrics, plots, clips, failures, [note])

    def _errors(self, episodes: Sequence[_Episode]) -> dict[str, float]:
        log = {name: np.concatenate([e.log[name] for e in episodes]) for name in episodes[0].log}
        episode = np.repeat(np.arange(len(episodes)), [len(e.log["clock"]) for e in episodes])
        columns = log["base_velocity"], log["angular_velocity"], log["velocity_command"], episode
        commanded = log["clock"] >= 0
        settled = commanded & (log["clock"] % self.command_seconds >= SETTLE_SECONDS)
        metrics = tracking_errors(*(c[commanded] for c in columns)) if commanded.any() else {}
        if settled.any():
            later = tracking_errors(*(column[settled] for column in columns))
            metrics |= {f"settled_{name}": later[name] for name in SWAY}
        return metrics

    def _plan(
        self, twin: LeggedTwin, random: np.random.Generator
    ) -> Callable[[float, Values], Array]:
        """The command, from the seconds since standing ended and the robot's true state."""
        if twin.course is None:
            count = int(self.seconds // self.command_seconds) + 1
            commands = [self.commands.draw(random) for _ in range(count)]
            return lambda clock, _: commands[int(clock // self.command_seconds)]
        # Episodes differ in the line that they take, and in the gait's phase at the obstacle.
        lane, wait = random.uniform(-0.5, 0.5), random.uniform(0, 0.5)

        def steer(clock: float, real: Values) -> Array:
            ahead = rotation_matrix(real["orientation"])[:, 0]
            command = course_command(
                real["base_position"][1] - lane, np.arctan2(ahead[1], ahead[0])
            )
            return np.array(command) * (clock >= wait)

        return steer

    def _walk(
        self,
        bundle: Bundle,
        twin: LeggedTwin,
        plan: Callable[[float, Values], Array],
        recorder: Recorder | None,
    ) -> _Episode:
        manifest, course = bundle.manifest, twin.course
        safeguards = LeggedSafeguards(manifest.outputs[0], LeggedLimits(**self.limits.model_dump()))
        run = GraphLockstep(bundle, twin, safeguards, TIMING, recorder)
        run.loop.step(twin.sense() | {"velocity_command": np.zeros(3)})
        refusals, crossed = run.arm(), False
        fall = f"arming was refused: {refusals[0].message}" if refusals else None
        standing = round(STAND_SECONDS * manifest.rate_hz)
        seconds = course.seconds_allowed if course else self.seconds
        for index in range(-standing, round(seconds * manifest.rate_hz)):
            real, clock = twin.truth(), index / manifest.rate_hz
            command = plan(clock, real) if clock >= 0 else np.zeros(3)
            run.step({"velocity_command": command}, clock=clock)
            if faults := run.faults:
                fall = f"the supervisor stopped it at {twin.time:.1f} s: {faults[0].message}"
            elif real["trunk_on_ground"]:
                fall = f"its trunk hit the ground at {twin.time:.1f} s"
            crossed = not fall and course is not None and real["base_position"][0] > course.finish
            if fall or crossed:
                break
        return _Episode(stacked(run.rows), fall, bool(crossed))
