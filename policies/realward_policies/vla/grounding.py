"""Pretrains the small backbone on stills, as a large one has been on captioned pictures.

It learns where the words point, from the simulator's labels. It sees no action.
"""

import math
import sys
from collections.abc import Callable
from typing import Annotated, Self, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from realward_hardware.robots.arm import INSTRUCTION
from realward_policies.algorithms.learner import Fraction, LearningRate
from realward_policies.vla.policy import VLALearner, slices
from realward_policies.vla.small import Eye, SmallBackbone
from realward_sim.interfaces import Settings, Tensors
from realward_sim.interfaces.trials import KEYPOINTS, OFFSETS, SKILL

AT_ONCE = 1024  # scenes
CLUES = "clues"
NEAR = 0.03  # m: errors count relative to an offset's length plus this, since grasps need most


class GroundingSettings(Settings):
    """The two stages each take a share of the run's steps, and have their own scenes."""

    scenes: Annotated[int, Field(ge=1, le=200_000)]
    pointing: Fraction
    locating: Fraction
    pointing_batch: PositiveInt
    locating_batch: PositiveInt
    learning_rate: LearningRate
    word_noise: NonNegativeFloat
    pixel_noise: NonNegativeFloat

    @model_validator(mode="after")
    def _leaves_time(self) -> Self:
        if self.pointing + self.locating >= 1:
            raise ValueError("pointing and locating must leave a share for the demonstrations")
        return self


def one_cycle(progress: float, warm_up: float = 0.05) -> float:
    return min(1.0, 0.1 + progress / warm_up) * (0.01 + 0.495 * (1 + math.cos(math.pi * progress)))


def heat_targets(points: Tensor, cells: int) -> Tensor:
    """(..., 2) keypoints as shares of the four cells around each, or of the bin after the cells."""
    line = torch.linspace(-1, 1, cells, device=points.device)
    shares = (1 - (points[..., None] - line).abs() * (cells - 1) / 2).clamp(min=0)
    in_view = (points.abs() <= 1).all(dim=-1, keepdim=True)
    grid = (shares[..., 1, :, None] * shares[..., 0, None, :]).flatten(-2)
    return torch.cat([grid * in_view, ~in_view], dim=-1)


class Grounding:
    """Scenes come from the seed, so a checkpoint need not hold them."""

    def __init__(
        self, settings: GroundingSettings, backbone: SmallBackbone, learner: VLALearner, seed: int
    ) -> None:
        self.settings, self.backbone, self._learner, self._seed = settings, backbone, learner, seed
        self.optimiser = torch.optim.Adam(backbone.parameters(), betas=(0.9, 0.99), fused=True)
        self._pool: dict[str, Tensor] = {}

    def point(self, progress: float) -> dict[str, Tensor]:
        """One update of the heat maps and the skill."""
        settings, backbone = self.settings, self.backbone
        if not self._pool:
            names = (*(c.name for c in backbone.channels), KEYPOINTS, SKILL.name)
            self._fill(self._seed, lambda scenes: {name: scenes[name] for name in names})
        batch = self._batch(settings.pointing_batch)
        heats, skill = backbone.look(self._noisy(batch))
        losses = {"skill_loss": functional.cross_entropy(skill, batch[SKILL.name])}
        for index, (eye, heat) in enumerate(zip(backbone.eyes, heats, strict=True)):
            targets = heat_targets(batch[KEYPOINTS][:, index], cast(Eye, eye).cells)
            loss = functional.kl_div(heat, targets, reduction="batchmean")
            losses[f"{backbone.cameras[index].name}_loss"] = loss
        self._descend(torch.stack(list(losses.values())).sum(), progress)
        return losses

    def locate(self, progress: float) -> dict[str, Tensor]:
        """One update of the offsets, on scenes that the heat maps have not been fitted to."""
        if CLUES not in self._pool:
            self._fill(self._seed + 2**32, self._clues)
        batch = self._batch(self.settings.locating_batch)
        errors = self.backbone.offsets(batch[CLUES]) - batch[OFFSETS]
        lengths = batch[OFFSETS].norm(dim=2, keepdim=True)
        lengths[:, -1] = 0  # the tool's own place matters everywhere
        relative = errors / (lengths + NEAR)
        self._descend(functional.smooth_l1_loss(relative, 0 * errors.detach(), beta=0.02), progress)
        near = lengths[:, 0, 0] < 2 * NEAR
        return {"near_error": (errors[:, 0].norm(dim=1) * near).sum() / near.sum().clamp(min=1)}

    def finish(self) -> None:
        self._pool = {}
        self.backbone.grounded.fill_(1)

    @torch.no_grad()
    def _clues(self, scenes: Tensors) -> Tensors:
        return {CLUES: self.backbone.clues(self._noisy(scenes)), OFFSETS: scenes[OFFSETS]}

    def _fill(self, seed: int, keep: Callable[[Tensors], Tensors]) -> None:
        count, before = self.settings.scenes, self._learner.random.get_state()
        self._learner.random.manual_seed(seed)  # the same pool, whenever it is made
        self._pool = {}
        if count > AT_ONCE:
            print(f"\nRendering {count:,} stills for the backbone to learn from.", file=sys.stderr)
        for part in slices(count, AT_ONCE):
            scenes = self._learner.trials.scenes(
                min(AT_ONCE, count - part.start), seed + part.start
            )
            for name, rows in keep(scenes).items():
                self._pool.setdefault(name, rows.new_empty(count, *rows.shape[1:]))[part] = rows
        self._learner.random.set_state(before)

    def _batch(self, size: int) -> dict[str, Tensor]:
        rows = self._learner.draw(self.settings.scenes, size)
        return {name: values[rows] for name, values in self._pool.items()}

    def _noisy(self, channels: Tensors) -> Tensors:
        """A real camera averages over each pixel, where the ray caster samples a point."""
        noisy, noise = dict(channels), self._learner.noise_like
        words = channels[INSTRUCTION.name]
        noisy[INSTRUCTION.name] = words + self.settings.word_noise * noise(words)
        for camera in self.backbone.cameras:
            image = channels[camera.name].float()
            blur = noise(image[:, :1, :1, :1]).clamp(0.0, 1.0) / 6
            for axis in (1, 2):
                image = image.lerp((image.roll(1, axis) + image.roll(-1, axis)) / 2, 2 * blur)
            noisy[camera.name] = image + self.settings.pixel_noise * noise(image[:1])
        return noisy

    def _descend(self, loss: Tensor, progress: float) -> None:
        self.optimiser.param_groups[0]["lr"] = self.settings.learning_rate * one_cycle(progress)
        self.optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.backbone.parameters(), 5.0)
        self.optimiser.step()
        self.optimiser.zero_grad()
