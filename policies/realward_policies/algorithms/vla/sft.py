"""Supervised fine-tuning: the cross-entropy of the demonstrations' action tokens.

A step is one sample learned from, since no environment is stepped.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import (
    INSTRUCTION,
    INSTRUCTION_TEXT,
    JOINT_POSITION,
    text_as_channel,
)
from realward_hardware.sentences import SentenceEncoder
from realward_policies.algorithms.learner import mean_metrics
from realward_policies.algorithms.schedules import warm_cosine
from realward_policies.algorithms.vla.grounding import Grounding, GroundingSettings
from realward_policies.algorithms.vla.learner import VLAAlgoSettings, VLALearner
from realward_policies.bounds import Fraction
from realward_policies.data import lerobot
from realward_policies.data.context import TrainingContext
from realward_policies.data.interaction import Interaction
from realward_policies.encoders import ModelSettings
from realward_policies.encoders.vla_small import SmallBackbone, SmallSettings
from realward_policies.vla_policy import FEATURES
from realward_sim.interfaces import Command, IdleKeys
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.trials import Demonstration


class SFTSettings(VLAAlgoSettings):
    """`algo=vla_sft`."""

    demonstrations: Annotated[int, Field(ge=0, le=5000)]
    dataset: Annotated[str | None, InputPath()]
    dataset_share: Fraction
    recording: lerobot.RecordingSettings
    grounding: GroundingSettings
    batch_size: PositiveInt
    updates: PositiveInt
    feature_noise: NonNegativeFloat
    uses_reward: ClassVar[bool] = False

    @override
    def needs_tuning(self) -> bool:
        return self.dataset is not None

    @override
    def needs_simulator(self, model: ModelSettings, pretrained: bool) -> bool:
        """Scripted demonstrations do, and so do the stills that a new small backbone learns."""
        return bool(self.demonstrations) or (isinstance(model, SmallSettings) and not pretrained)

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield from super().idle_keys(command)
        yield ["num_envs"], "supervised fine-tuning steps no world"
        if self.dataset is None:
            yield ["recording"], "there is no dataset="
        if self.dataset is None or not self.demonstrations:
            yield ["dataset_share"], "it needs both dataset= and algo.demonstrations"
        if command.value("model.kind") != "vla_small":
            yield ["grounding"], "only model=vla_small is pretrained on stills"

    @override
    def build(self, context: TrainingContext, seed: int) -> "SFT":
        if not (self.demonstrations or self.dataset):
            raise InputError("There is nothing to learn from: set dataset= or algo.demonstrations.")
        return SFT(self, context, seed)


class SFT(VLALearner):
    """Imitates recorded and scripted demonstrations, after pretraining a new small backbone."""

    settings: SFTSettings
    saved: tuple[str, ...] = ("optimiser", "pretrains")

    def __init__(self, settings: SFTSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(settings, context, seed)
        policy, backbone = self.policy, self.policy.backbone
        policy.tokens.log_spread.requires_grad_(False)  # RL needs the spread to explore
        real, scripted = [], []
        if settings.dataset is not None:
            real = lerobot.read(settings.dataset, settings.recording, policy.spec)
        if settings.demonstrations:
            scripted = self.trials.demonstrations(settings.demonstrations, seed)
        self._seen, self._tokens = self._frames([*real, *scripted])
        self._real_frames = sum(len(episode.joint_target) for episode in real)
        self._grounding, self.pretrains = None, False
        if isinstance(backbone, SmallBackbone):
            self._grounding = Grounding(settings.grounding, backbone, self, seed)
            self.grounding_optimiser = self._grounding.optimiser
            self.pretrains = not backbone.grounded
            self.saved = (*self.saved, "grounding_optimiser")

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings, grounding = self.settings, self._grounding
        stages = [(self._imitate, 1.0, settings.batch_size)]
        if grounding and self.pretrains:
            if not (grounding.backbone.grounded or isinstance(self.context, Interaction)):
                raise InputError(
                    "The backbone of init= has not finished its pretraining, which needs the "
                    "simulator. Set algo.demonstrations to 1 or more."
                )
            own = settings.grounding
            stages[:0] = [
                (grounding.point, own.pointing, own.pointing_batch),
                (grounding.locate, own.pointing + own.locating, own.locating_batch),
            ]
        start = max([0.0] + [end for _, end, _ in stages if end <= progress])
        update, end, batch = next(stage for stage in stages if progress < stage[1])
        if grounding and grounding.backbone.grounded:  # as when a run is resumed with more steps
            update, end, batch = stages[-1]
        elif grounding and end == 1:
            grounding.finish()
        rows = [update((progress - start) / (end - start)) for _ in range(settings.updates)]
        self.context.env_steps += settings.updates * batch
        return mean_metrics("sft", rows)

    def _imitate(self, progress: float) -> dict[str, Tensor]:
        self.scale_rates(warm_cosine(progress))
        if not self.tunes and FEATURES not in self._seen:
            self._seen = {FEATURES: self.policy.perceive_all(self._seen)}
        rows, tokens, totals = self._rows(), self.policy.tokens, torch.zeros(2, device=self.device)
        for part, peaks in self.pieces(self._seen, rows, self.settings.feature_noise):
            wanted = self._tokens[part]
            loss = -tokens.log_prob(peaks, wanted).mean(dim=(1, 2)).sum() / len(rows)
            loss.backward()
            error = ((peaks - tokens.values[wanted]) * tokens.span).abs().mean(dim=(1, 2))
            totals += torch.stack([loss, error.sum() / len(rows)]).detach()
        self.optimiser_step()
        return {"token_loss": totals[0], "target_error": totals[1]}

    def _rows(self) -> Tensor:
        size, real = self.settings.batch_size, self._real_frames
        scripted = len(self._tokens) - real
        if not (real and scripted):
            return self.draw(len(self._tokens), size)
        count = round(self.settings.dataset_share * size)
        return torch.cat([self.draw(real, count), real + self.draw(scripted, size - count)])

    def _frames(self, episodes: Sequence[Demonstration]) -> tuple[dict[str, Tensor], Tensor]:
        """Every frame's channels, on the host, and its chunk. Past the end, the target holds."""
        policy, channels, labels = self.policy, [], []
        assert policy.spec.encoder is not None
        encoder = SentenceEncoder(policy.spec.encoder.name)
        for episode in episodes:
            frames = len(episode.joint_target)
            ahead = np.minimum(
                np.arange(frames)[:, None] + np.arange(policy.chunk_steps), frames - 1
            )
            joints = torch.tensor(episode.joint_position, dtype=torch.float32)
            chunks = torch.tensor(episode.joint_target[ahead], dtype=torch.float32)
            labels.append(policy.tokens.encode(chunks.to(self.device), joints.to(self.device)))
            words = {
                INSTRUCTION.name: encoder.encode([episode.instruction])[0].astype(np.float32),
                INSTRUCTION_TEXT.name: text_as_channel(episode.instruction),
            }
            channels.append(
                {name: torch.tensor(row).expand(frames, -1) for name, row in words.items()}
                | {name: torch.from_numpy(images) for name, images in episode.images.items()}
                | {JOINT_POSITION.name: joints}
            )
        if unknown := [c.name for c in policy.inputs if c.name not in channels[0]]:
            raise InputError(f"features.actor reads {unknown[0]}, which no demonstration holds.")
        seen = {c.name: torch.cat([rows[c.name] for rows in channels]) for c in policy.inputs}
        return seen, torch.cat(labels)
