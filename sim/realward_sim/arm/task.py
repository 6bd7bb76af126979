"""The tabletop task, and how a policy is scored on it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.robots import arm
from realward_sim.arm.channels import OnDemand, arm_spec
from realward_sim.arm.env import ArmEnv
from realward_sim.arm.holding import HoldingController, held_warnings
from realward_sim.arm.judge import ARM_MOVED, LEAST_SUCCESS_RATE, arm_moved, objects_in
from realward_sim.arm.model import SHAPES
from realward_sim.arm.scene import attempt_scores
from realward_sim.arm.settings import SKILLS, ArmSettings, Tabletop
from realward_sim.arm.stage import Stage
from realward_sim.engines.mujoco_engine import back_end_for
from realward_sim.interfaces import (
    Clip,
    Component,
    Controller,
    EnvSpec,
    Evaluation,
    Plot,
    Series,
    SimSettings,
    Task,
    TaskSettings,
    Tensors,
    estimates,
    marks,
    snapshot_of,
    typical_and_worst,
)

BATCH = 256  # episodes side by side
MOVED = 0.02  # m


class ArmTaskSettings(TaskSettings, Tabletop):
    """The config of the task `arm`."""

    @override
    def build(self, robot: Component, sim: SimSettings, device: torch.device) -> "ArmTask":
        if not isinstance(robot, ArmSettings):
            raise InputError(f"The arm's task cannot use a {robot.kind}. Try experiment=vla_sft.")
        return ArmTask(back_end_for(sim.kind, device), Stage(robot, self, device))


@dataclass(frozen=True)
class ArmTask(Task):
    """Trains and scores an arm on instructions about the objects on its table."""

    back_end: str
    stage: Stage
    return_range = (0.0, 1.0)

    @property
    @override
    def spec(self) -> EnvSpec:
        stage = self.stage
        return arm_spec(stage.robot, stage.settings, stage.encoder.record())

    @override
    def make_env(self, num_envs: int, seed: int) -> ArmEnv:
        return ArmEnv(self.stage, self.back_end, num_envs, seed)

    def make_scoring_env(self, num_envs: int, seed: int) -> ArmEnv:
        """Make worlds with no curriculum."""
        return ArmEnv(self.stage, self.back_end, num_envs, seed, training=False)

    @override
    def evaluate(self, controller: Controller, episodes: int, seed: int) -> Evaluation:
        """Score a policy on trials in which the skills take turns."""
        skills, rate, parts = self.stage.settings.skills, self.stage.settings.rate_hz, []
        told: list[str] = []
        for first in range(0, episodes, BATCH):
            numbers = range(first, min(first + BATCH, episodes))
            env = self.make_scoring_env(len(numbers), seed)
            env.begin([seed + n for n in numbers], [skills[n % len(skills)] for n in numbers])
            told += map(arm.text_of, env.rows[arm.INSTRUCTION_TEXT.name].cpu().numpy())
            if not first:
                files = {"cameras.png": _contact_sheet(env)}
            poses = _attempt(env, controller)
            env.check()
            parts.append(_outcomes(env, poses))
            if not first:
                ended = (parts[0][name].cpu().numpy() for name in ("success", "steps"))
                clips = typical_and_worst(attempt_scores(*ended), partial(_clip, env, poses))

        found = {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in parts[0]}
        success, seconds = found["success"], found["steps"] / rate
        metrics = _metrics(found, seconds, self.stage.settings.episode_seconds)
        times = np.linspace(0, self.stage.settings.episode_seconds, 60)
        done = success[:, None] & (seconds[:, None] <= times)
        curves = [
            Series(SKILLS[index], times, done[found["skill"] == index].mean(axis=0))
            for index in np.unique(found["skill"])
        ]
        note = (
            f"An object has moved if it was ever {100 * MOVED:g} cm from its start, and the "
            f"arm if a joint was ever {ARM_MOVED:g} rad from its own. cameras.png shows what the "
            "policy saw first."
        )
        plot = Plot("Done by then", "time (s)", "share of episodes", curves)
        warnings = []
        if isinstance(controller, HoldingController):
            warnings = held_warnings(controller.repertoire, told)
        return Evaluation(
            *(metrics, [plot], clips),
            notes=[note],
            files=files,
            shortfalls=below_floor(metrics, LEAST_SUCCESS_RATE),
            warnings=warnings,
        )


def success_metrics(success: Array) -> dict[str, float]:
    """Return the success rate, and an idle arm's, which is 0 since no layout starts solved."""
    return {"success_rate": estimates.rate(success), "idle_success_rate": 0.0}


def below_floor(metrics: Mapping[str, float], floor: float) -> list[str]:
    """Return why this `success_rate` misses its floor, or does not clearly beat doing nothing."""
    name = "success_rate"
    return marks.at_least(metrics, name, floor) or marks.above_idle(metrics, name, best=1)


def _metrics(found: Mapping[str, Array], seconds: Array, longest: float) -> dict[str, float]:
    success = found["success"]
    metrics = success_metrics(success) | {"episodes": len(success)}
    for key, names in (("skill", SKILLS), ("named", SHAPES)):
        for index in np.unique(found[key]):
            metrics[f"{names[index]}_success_rate"] = estimates.rate(success[found[key] == index])
    for name in ("arm_moved", "named_moved", "other_moved"):
        metrics[f"{name}_rate"] = estimates.rate(found[name])
    return metrics | {"mean_episode_seconds": estimates.mean(seconds, low=0, high=longest)}


def _attempt(env: ArmEnv, controller: Controller) -> Tensor:
    """Runs every trial to its end. Returns `qpos` as (steps, worlds, n)."""
    controller.start(env.num_envs)
    poses = [env.rows["qpos"]]
    while env.progress.running.any():
        env.play(controller.act(_seen(env))[arm.JOINT_TARGET.name][:, None])
        poses.append(env.rows["qpos"])
    return torch.stack(poses)


def _seen(env: ArmEnv) -> Tensors:
    """Every world's channels, but with black images in those that have ended."""
    running = env.progress.running.nonzero()[:, 0]
    whole = env.observe(torch.arange(env.num_envs, device=env.device))
    images = [name for name in whole if name.startswith(arm.IMAGE_PREFIX)]

    def rendered() -> Tensors:
        live = env.observe(running)
        black = {k: live[k].new_zeros(env.num_envs, *live[k].shape[1:]) for k in images}
        return {k: black[k].index_copy_(0, running, live[k]) for k in images}

    rest = {name: lambda name=name: {name: whole[name]} for name in whole}
    return OnDemand({}, rest | dict.fromkeys(images, rendered))


def _outcomes(env: ArmEnv, poses: Tensor) -> Tensors:
    paths = objects_in(poses.flatten(0, 1)).unflatten(0, poses.shape[:2])
    moved = (paths - paths[0]).norm(dim=3).amax(dim=0) > MOVED
    named = moved.gather(1, env.rows["named"][:, None])[:, 0]
    return {
        **{name: env.rows[name] for name in ("skill", "named")},
        "success": env.progress.success,
        "steps": env.progress.steps,
        "arm_moved": arm_moved(poses[:, :, :6]),
        "named_moved": named,
        "other_moved": moved.sum(dim=1) > named,
    }


def _clip(env: ArmEnv, poses: Tensor, world: int) -> Clip:
    qpos = poses[: int(env.progress.steps[world]) + 1, world].cpu().numpy()
    fixed = snapshot_of(env, world)
    log = {name: np.broadcast_to(row, (len(qpos), *row.shape)) for name, row in fixed.items()}
    return Clip(env.scene(world), log | {"qpos": qpos}, env.spec.rate_hz)


def _contact_sheet(env: ArmEnv, worlds: int = 6, side: int = 192) -> bytes:
    """A row per camera and a column per world, as PNG."""
    seen = env.observe(torch.arange(min(worlds, env.num_envs), device=env.device))
    rows = [seen[name].cpu().numpy() for name in seen if name.startswith(arm.IMAGE_PREFIX)]
    sheet, file = Image.new("RGB", (side * len(rows[0]), side * len(rows))), io.BytesIO()
    for down, row in enumerate(rows):
        for across, image in enumerate(row):
            tile = Image.fromarray(image).resize((side, side), Image.Resampling.NEAREST)
            sheet.paste(tile, (side * across, side * down))
    sheet.save(file, "PNG")
    return file.getvalue()
