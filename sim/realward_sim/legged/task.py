"""Velocity tracking for legged robots, and how a walking policy is scored."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.user_files import user_path
from realward_sim.engines.mujoco_engine import back_end_for
from realward_sim.interfaces import (
    Command,
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    IdleKeys,
    SceneLog,
    SimSettings,
    Step,
    Task,
    TaskSettings,
    estimates,
    marks,
    native,
)
from realward_sim.legged import terrain as terrains
from realward_sim.legged.account import account_of
from realward_sim.legged.env import LeggedEnv, Steering
from realward_sim.legged.ground import Ground
from realward_sim.legged.plots import walk_plots
from realward_sim.legged.robot import LeggedRobot, LeggedSettings
from realward_sim.legged.sensors import legged_spec
from realward_sim.legged.settings import Walking
from realward_sim.legged.tracking import episode_scores, no_better_than_idle
from realward_sim.legged.vector.engine import VECTOR, can_step
from realward_sim.legged.vector.env import FusedEnv, can_fuse
from realward_sim.returns import first_episode_steps

_LOGGED = ("base_position", "base_velocity", "orientation", "angular_velocity", "joint_position")
MAX_FALL_RATE = 0.2  # above it, a policy has failed its evaluation
MIN_VECTOR_WORLDS = 64  # fewer would hardly repay compiling the kernels
_TILES_THAT_READ = {
    "step_height": ("steps", "blocks"),
    "step_depth": ("steps",),
    "slope_degrees": ("slope",),
    "noise_height": ("noise",),
}


class LeggedTaskSettings(TaskSettings, Walking):
    """The config of the task `legged`."""

    has_mirror: ClassVar[bool] = True

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.verb == "eval" and not command.value("fas"):
            yield ["reward", "gait"], "it shapes the reward, which eval scores only with fas=true"
        yield from super().idle_keys(command)
        if self.terrain.scan is not None:
            generated = ["tiles", "levels", *_TILES_THAT_READ]
            yield [f"terrain.{key}" for key in generated], "task.terrain.scan gives the ground"
            return
        yield ["terrain.scan_unit", "terrain.scan_up"], "there is no task.terrain.scan"
        if not self.terrain.tiles:
            flat = [f"terrain.{key}" for key in ("levels", *_TILES_THAT_READ)]
            yield flat, "task.terrain.tiles is empty, so the ground is flat"
        for key, kinds in _TILES_THAT_READ.items():
            if not any(tile.startswith(kinds) for tile in self.terrain.tiles):
                yield [f"terrain.{key}"], f"task.terrain.tiles has no {' or '.join(kinds)}"

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "LeggedTask":
        if not isinstance(robot, LeggedSettings):
            raise InputError(f"The legged task cannot walk a {robot.kind}. Try experiment=go2.")
        if not self.reward.entries:
            raise InputError("task.reward has no terms.")
        scanned = None
        if self.terrain.scan is not None:
            from realward_sim.legged.scan import scanned_terrain

            path = user_path(self.terrain.scan)
            scanned = scanned_terrain(path, self.terrain.scan_unit, self.terrain.scan_up)
        back_end = back_end_for(sim.kind, device)
        return LeggedTask(robot.load(), self, back_end, device, scanned, sim.kind == "auto")


def steer_along_x(offset: Tensor, heading: Tensor) -> Tensor:
    """Return the velocity commands that keep each robot on its line along x."""
    return torch.stack(terrains.course_command(offset[:, 1], heading), dim=1)


@dataclass(frozen=True)
class LeggedTask(Task):
    """Trains on random velocity commands, and scores on those and on test courses."""

    robot: LeggedRobot
    settings: Walking
    back_end: str
    device: torch.device
    scanned: terrains.Terrain | None
    may_vectorise: bool  # in training. Scores always come from `back_end`

    @property
    @override
    def spec(self) -> EnvSpec:
        return legged_spec(self.robot, self.settings)

    def account(self) -> str:
        """Describe what was found in the user's model, for them to check."""
        return account_of(self.robot)

    @override
    def make_env(self, num_envs: int, seed: int) -> LeggedEnv:
        robot, settings, terrain = self.robot, self.settings, self._terrain(seed)
        suits = num_envs >= MIN_VECTOR_WORLDS and can_step(robot, settings, terrain)
        # A G1 that trained in the kernel fell three times as often, for no known reason.
        suits = suits and len(robot.skeleton.legs) > 2
        if not (self.may_vectorise and suits and native.runs_on(self.device)):
            return self._env(settings, terrain, num_envs, seed, training=True)
        if can_fuse(settings):
            return FusedEnv(robot, settings, terrain, num_envs, seed)
        where = (VECTOR, num_envs, seed, self.device)
        return LeggedEnv(robot, settings, terrain, *where, training=True)

    def make_scoring_env(self, num_envs: int, seed: int) -> LeggedEnv:
        """Make worlds with whole episodes, on every level of the terrain."""
        return self._env(self.settings, self._terrain(seed), num_envs, seed)

    @override
    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        terrain = self._terrain(seed)
        env = self._env(self.settings, terrain, episodes, seed)
        totals: defaultdict[str, Tensor] = defaultdict(
            lambda: torch.zeros(episodes, dtype=torch.float64, device=self.device)
        )
        rows, shown = [], SceneLog(env)
        for step, running in first_episode_steps(env, controller, shown):
            final = step.final_observation
            assert final is not None
            for name, value in _metrics_of(
                step, final["velocity_command"], env.state.failed
            ).items():
                totals[name] += value * running
            if running[0]:
                rows.append(
                    {k: final[k][0].cpu().numpy().copy() for k in (*_LOGGED, "velocity_command")}
                )
        sums = {name: total.cpu().numpy() for name, total in totals.items()}
        scores = episode_scores(sums["velocity_error"] / sums["steps"], sums["falls"])
        clips = shown.clips(scores, scene_for=lambda log: env.scenes.near(log["start"][0]))
        metrics = self._metrics(sums)
        if self.settings.terrain.tiles and self.scanned is None:
            for name, course in terrains.COURSES.items():
                metrics[f"{name}_crossing_rate"] = self._cross(course(), controller, episodes, seed)

        ground = Ground(terrain, torch.device("cpu"))

        def height_at(points: Array) -> Array:
            return ground.below(torch.from_numpy(points)).numpy()

        log = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        plots = walk_plots(self.robot.skeleton, log, self.settings.rate_hz, height_at)
        note = (
            "Errors are means over all steps, with training's pushes, noise and new commands. The "
            "idle ones are those of a robot that stands still."
        )
        shortfalls = marks.at_most(metrics, "fall_rate", MAX_FALL_RATE)
        shortfalls += no_better_than_idle(metrics)
        return Evaluation(metrics, plots, clips, notes=[note], shortfalls=shortfalls)

    def _metrics(self, totals: dict[str, Array]) -> dict[str, float]:
        """`totals` has the sums of `_metrics_of` for each episode."""
        steps, falls = totals.pop("steps"), totals.pop("falls")
        violations = totals.pop("violations", None)
        metrics: dict[str, float] = {
            **{name: estimates.ratio(total, steps, low=0) for name, total in totals.items()},
            "fall_rate": estimates.rate(falls),
            "episodes": len(steps),
            "mean_episode_seconds": estimates.mean(
                steps / self.settings.rate_hz, 0, self.settings.episode_seconds
            ),
        }
        if violations is not None:
            metrics["constraint_violations"] = round(violations.sum())
            metrics["violation_rate"] = estimates.ratio(violations, steps, 0, 1)
        return metrics

    def _cross(
        self, course: terrains.Course, controller: Controller, episodes: int, seed: int
    ) -> float:
        seconds = course.seconds_allowed
        settings = self.settings.model_copy(update={"episode_seconds": seconds})
        terrain = course.as_terrain()
        env = self._env(settings, terrain, episodes, seed + 1, steering=steer_along_x)
        crossed = torch.zeros(episodes, dtype=torch.bool, device=self.device)
        for step, running in first_episode_steps(env, controller):
            past = step.observation["base_position"][:, 0] > terrain.starts[0, 0, 0] + course.finish
            crossed |= running & past
        return estimates.rate(crossed.cpu().numpy())

    def _terrain(self, seed: int) -> terrains.Terrain:
        if self.scanned is not None:
            return self.scanned
        settings = self.settings.terrain
        return terrains.generated(settings, seed) if settings.tiles else terrains.FLAT

    def _env(
        self,
        settings: Walking,
        terrain: terrains.Terrain,
        num_envs: int,
        seed: int,
        training: bool = False,
        steering: Steering | None = None,
    ) -> LeggedEnv:
        where = (self.back_end, num_envs, seed, self.device)
        return LeggedEnv(
            self.robot, settings, terrain, *where, training=training, steering=steering
        )


def _metrics_of(step: Step, command: Tensor, failed: Tensor) -> dict[str, Tensor]:
    metrics = {
        "velocity_error": step.metrics["velocity_error"],
        "idle_velocity_error": command[:, :2].norm(dim=1),
        "yaw_rate_error": step.metrics["yaw_rate_error"],
        "idle_yaw_rate_error": command[:, 2].abs(),
        "slip_speed": step.metrics["slip_speed"],
        "steps": torch.ones_like(step.reward),
        "falls": failed | step.invalid,
    }
    if step.constraints is not None:
        metrics["violations"] = (step.constraints > 0).any(dim=1)
    return metrics
