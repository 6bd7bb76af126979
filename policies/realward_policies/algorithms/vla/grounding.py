"""Pretrains the small backbone on stills, as a large one has been on captioned images.

It learns where the words point, from the simulator's labels. It sees no action.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Self, cast

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor
from torch.nn import functional

from realward_hardware.robots.arm import INSTRUCTION
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.schedules import set_learning_rate, warm_cosine
from realward_policies.algorithms.vla.learner import VLALearner
from realward_policies.bounds import Fraction, LearningRate
from realward_policies.encoders.vla_small import KeypointDetector, SmallBackbone
from realward_policies.vla_policy import slices
from realward_sim.interfaces import Settings, Tensors
from realward_sim.interfaces.trials import KEYPOINTS, OFFSETS, SKILL

AT_ONCE = 1024  # scenes
MAX_GRADIENT_NORM = 5.0
PERCEPTS = "percepts"
NEAR = 0.03  # m: errors count relative to an offset's length plus this, since grasps need most


class GroundingSettings(Settings):
    """`algo.grounding`: two stages, each with its share of the run's steps and its own scenes."""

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


def heat_targets(points: Tensor, cells: int) -> Tensor:
    """Spread (..., 2) keypoints over the four cells around each, or put them in a last bin."""
    line = torch.linspace(-1, 1, cells, device=points.device)
    shares = (1 - (points[..., None] - line).abs() * (cells - 1) / 2).clamp(min=0)
    in_view = (points.abs() <= 1).all(dim=-1, keepdim=True)
    grid = (shares[..., 1, :, None] * shares[..., 0, None, :]).flatten(-2)
    return torch.cat([grid * in_view, ~in_view], dim=-1)


class Grounding:
    """Trains a small backbone on stills. They come from the seed, so no checkpoint holds them."""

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
        heats, skill = backbone.detect(self._noisy(batch))
        losses = {"skill_loss": functional.cross_entropy(skill, batch[SKILL.name])}
        for index, (eye, heat) in enumerate(zip(backbone.eyes, heats, strict=True)):
            targets = heat_targets(batch[KEYPOINTS][:, index], cast(KeypointDetector, eye).cells)
            loss = functional.kl_div(heat, targets, reduction="batchmean")
            losses[f"{backbone.cameras[index].name}_loss"] = loss
        self._step(torch.stack(list(losses.values())).sum(), progress)
        return losses

    def locate(self, progress: float) -> dict[str, Tensor]:
        """One update of the offsets, on scenes that the heat maps have not been fitted to."""
        if PERCEPTS not in self._pool:
            self._fill(self._seed + 2**32, self._percepts)
        batch = self._batch(self.settings.locating_batch)
        errors = self.backbone.offsets(batch[PERCEPTS]) - batch[OFFSETS]
        lengths = batch[OFFSETS].norm(dim=2, keepdim=True)
        lengths[:, -1] = 0  # the tool's own place matters everywhere
        relative = errors / (lengths + NEAR)
        self._step(functional.smooth_l1_loss(relative, 0 * errors.detach(), beta=0.02), progress)
        near = lengths[:, 0, 0] < 2 * NEAR
        return {"near_error": (errors[:, 0].norm(dim=1) * near).sum() / near.sum().clamp(min=1)}

    def finish(self) -> None:
        """Mark the backbone as pretrained, and free the stills."""
        self._pool = {}
        self.backbone.grounded.fill_(1)

    @torch.no_grad()
    def _percepts(self, scenes: Tensors) -> Tensors:
        return {PERCEPTS: self.backbone.percepts(self._noisy(scenes)), OFFSETS: scenes[OFFSETS]}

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

    def _step(self, loss: Tensor, progress: float) -> None:
        set_learning_rate(self.optimiser, self.settings.learning_rate * warm_cosine(progress))
        optimiser_step(self.optimiser, loss, MAX_GRADIENT_NORM)
        self.optimiser.zero_grad()  # or the learner's own optimiser would add these to its first
