"""Hover and trajectory tracking, and how a quadrotor policy is scored."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.trajectories import FIGURE_EIGHT_RAMP
from realward_sim.interfaces import (
    Command,
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    IdleKeys,
    Plot,
    SceneLog,
    Series,
    SimSettings,
    Task,
    TaskSettings,
    estimates,
    marks,
)
from realward_sim.quadrotor.env import QuadrotorEnv, quadrotor_spec
from realward_sim.quadrotor.settings import Flight, QuadrotorSettings, Start
from realward_sim.returns import first_episode_steps

MAX_DELAY_SECONDS = 1.0
SETTLED_SECONDS = 1.0  # hover_error is the mean over this last part of an episode
SUCCESS_ERROR = 0.10  # m
# A policy that misses either has failed its evaluation. One that does nothing survives no episode.
MIN_HOVER_SECONDS = 3.0  # a shorter hover may end before a falling vehicle has gone far
MIN_SURVIVAL, MAX_HOVER_ERROR = 0.8, 0.25
LAPS = 2
HOVER = {"amplitude": (0, 0, 0), "frequency": (0, 0, 0), "phase": (0, 0, 0), "ramp_seconds": 0}
AT_REST = Start(
    position=0,
    angle=0,
    heading=0,
    velocity=0,
    angular_velocity=0,
    rotor_speed=(0.7, 0.7),
    guided_share=0,
)


def figure_eight(period: float) -> dict[str, Any]:
    """Return the 2 m by 1 m path of Learning to Fly in Seconds, from rest at its centre."""
    rate = 2 * math.pi / period
    return {
        "amplitude": (1.0, 0.5, 0.0),
        "frequency": (rate, 2 * rate, 0.0),
        "phase": (math.pi, math.pi, 0.0),
        "ramp_seconds": FIGURE_EIGHT_RAMP,
    }


class QuadrotorTaskSettings(TaskSettings, Flight):
    """The config of the task `quadrotor`."""

    @override
    def gradient_obstacle(self) -> str | None:
        return Flight.gradient_obstacle(self)

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not command.value("algo.cat.enabled"):
            yield ["limits"], "only training with algo.cat.enabled=true reads it"
        if command.verb == "train" and command.value("algo.kind") == "apg":
            yield ["reward.alive"], "a constant reward has no gradient for algo=apg to climb"
        if command.verb == "eval":
            yield ["short_episodes"], "only training uses it"
            if not command.value("fas"):
                why = "eval flies a hover and a figure-eight, and scores no reward without fas=true"
                yield ["paths", "reward", "guidance"], why
        if self.paths.hover_share == 1:
            moving = ["paths.frequency", "paths.acceleration", "paths.speed"]
            yield moving, "task.paths.hover_share is 1, so no target moves"
        if not self.short_episodes.share:
            yield ["short_episodes.seconds"], "task.short_episodes.share is 0"
        if not self.weight("guidance"):
            yield ["guidance"], "task.reward.guidance is 0"
        yield from super().idle_keys(command)

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "QuadrotorTask":
        if not isinstance(robot, QuadrotorSettings):
            raise InputError(f"The quadrotor task cannot fly a {robot.kind}. Use robot=crazyflie.")
        if sim.kind not in ("auto", "warp"):
            raise InputError(f"The quadrotor task does not run on sim={sim.kind}. Use sim=warp.")
        if robot.delay[1] > MAX_DELAY_SECONDS:
            raise InputError(
                f"robot.delay reaches {robot.delay[1]:g} s; the limit is {MAX_DELAY_SECONDS:g} s. "
                "Is it in milliseconds?"
            )
        return QuadrotorTask(robot, self, device)


@dataclass(frozen=True)
class _Flights:
    error: Array  # (steps, episodes), m; a failed episode keeps its last value
    survived: Array  # (episodes,)
    first: dict[str, Array]  # the first episode's channels, until it ended
    log: SceneLog


@dataclass(frozen=True)
class QuadrotorTask(Task):
    """Trains on random paths, and scores on a hover and a figure-eight."""

    robot: QuadrotorSettings
    flight: Flight
    device: torch.device

    @property
    @override
    def spec(self) -> EnvSpec:
        return quadrotor_spec(self.robot, self.flight)

    @override
    def make_env(self, num_envs: int, seed: int) -> QuadrotorEnv:
        return QuadrotorEnv(self.robot, self.flight, num_envs, seed, self.device, stagger=True)

    def make_scoring_env(self, num_envs: int, seed: int) -> QuadrotorEnv:
        """Make worlds with whole episodes and no curriculum."""
        whole = self.flight.short_episodes.model_copy(update={"share": 0.0})
        flight = self.flight.model_copy(update={"short_episodes": whole}).without("curriculum")
        return QuadrotorEnv(self.robot, flight, num_envs, seed, self.device)

    @property
    def return_range(self) -> tuple[float, float] | None:
        """The returns from failing at once to a whole episode with no penalty."""
        best = self.flight.weight("alive") * self.flight.episode_steps
        return (0.0, best) if best > 0 else None

    @override
    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        period = self.flight.figure_eight_period
        laps = self.flight.model_copy(
            update={"start": AT_REST, "episode_seconds": FIGURE_EIGHT_RAMP / 2 + LAPS * period}
        )
        hover = self._fly(controller, self.flight, HOVER, episodes, seed)
        eight = self._fly(controller, laps, figure_eight(period), episodes, seed + 1)
        settled = hover.error[-round(SETTLED_SECONDS * self.flight.rate_hz) :]
        metrics: dict[str, float] = {
            "hover_error": estimates.mean(settled.mean(axis=0), low=0),
            "tracking_error": estimates.mean(np.sqrt(np.square(eight.error).mean(axis=0)), low=0),
            "final_error": estimates.mean(hover.error[-1], low=0),
            "survival_rate": estimates.rate(hover.survived),
            "success_rate": estimates.rate(hover.survived & (hover.error[-1] < SUCCESS_ERROR)),
            "tracking_survival_rate": estimates.rate(eight.survived),
            "episodes": episodes,
        }
        survivals = ["survival_rate"]
        if self.flight.episode_seconds < MIN_HOVER_SECONDS:
            survivals.append("tracking_survival_rate")
        flown, target = eight.first["true_position"], eight.first["target_position"]
        clips = eight.log.clips(-np.square(eight.error).mean(axis=0), "figure-eight")
        if eight.survived.all() and not hover.survived.all():
            clips[-1:] = hover.log.clips(-hover.error.mean(axis=0), "hover")[-1:]
        return Evaluation(
            metrics,
            plots=[
                self._error_plot("Hover from a disturbed start", hover.error),
                self._error_plot(f"Figure-eight, {period:g} s a lap", eight.error),
                Plot(
                    "The first figure-eight, from above",
                    "x (m)",
                    "y (m)",
                    [
                        Series("flown", flown[:, 0], flown[:, 1]),
                        Series("target", target[:, 0], target[:, 1], dashed=True),
                    ],
                    equal_axes=True,
                ),
            ],
            clips=clips,
            notes=["Errors are in metres. A failed episode keeps its last error to the end."],
            shortfalls=[
                *(
                    miss
                    for name in survivals
                    for miss in marks.at_least(metrics, name, MIN_SURVIVAL)
                ),
                *marks.at_most(metrics, "hover_error", MAX_HOVER_ERROR),
            ],
        )

    def _fly(
        self,
        controller: Controller,
        flight: Flight,
        path: Mapping[str, Any],
        episodes: int,
        seed: int,
    ) -> _Flights:
        flight = flight.without("curriculum")
        env = QuadrotorEnv(self.robot, flight, episodes, seed, self.device, path=path)
        failed = torch.zeros(episodes, dtype=torch.bool, device=self.device)
        errors = [torch.zeros(episodes, device=self.device)]
        first: list[dict[str, torch.Tensor]] = []
        log = SceneLog(env)
        for step, flying in first_episode_steps(env, controller, log):
            final = step.final_observation
            assert final is not None
            error = (final["true_position"] - final["target_position"]).norm(dim=1)
            error = error.masked_fill(step.invalid, flight.max_error)
            errors.append(torch.where(flying, error, errors[-1]))
            failed |= flying & ((step.terminated & ~env.state.succeeded) | step.invalid)
            if flying[0] and not (first and failed[0]):
                first.append({name: value[0].clone() for name, value in final.items()})
        errors += errors[-1:] * (flight.episode_steps + 1 - len(errors))
        return _Flights(
            torch.stack(errors[1:]).cpu().numpy(),
            ~failed.cpu().numpy(),
            {name: torch.stack([row[name] for row in first]).cpu().numpy() for name in first[0]},
            log,
        )

    def _error_plot(self, title: str, error: Array) -> Plot:
        seconds = np.arange(1, len(error) + 1) / self.flight.rate_hz
        series = [
            Series("median", seconds, np.median(error, axis=1)),
            Series("95th percentile", seconds, np.percentile(error, 95, axis=1), dashed=True),
        ]
        return Plot(title, "time (s)", "distance to target (m)", series)
