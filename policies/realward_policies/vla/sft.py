"""Supervised fine-tuning: the cross-entropy of the demonstrations' action tokens.

A step is one sample learned from, since no environment is stepped.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from realward_hardware.errors import InputError
from realward_hardware.robots.arm import JOINT_POSITION
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.learner import Fraction
from realward_policies.vla import recorded
from realward_policies.vla.grounding import Grounding, GroundingSettings, one_cycle
from realward_policies.vla.policy import FEATURES, VLAAlgoSettings, VLALearner
from realward_policies.vla.small import SmallBackbone
from realward_sim.interfaces import Command, IdleKeys
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.trials import Demonstration


class SFTSettings(VLAAlgoSettings):
    demonstrations: Annotated[int, Field(ge=0, le=5000)]
    dataset: Annotated[str | None, InputPath()]
    dataset_share: Fraction
    recording: recorded.RecordingSettings
    grounding: GroundingSettings
    batch_size: PositiveInt
    updates: PositiveInt
    feature_noise: NonNegativeFloat

    def needs_tuning(self) -> bool:
        return self.dataset is not None

    def idle_keys(self, command: Command) -> IdleKeys:
        yield from super().idle_keys(command)
        yield ["num_envs"], "supervised fine-tuning steps no world"
        if self.dataset is None:
            yield ["recording"], "there is no dataset="
        if self.dataset is None or not self.demonstrations:
            yield ["dataset_share"], "it needs both dataset= and algo.demonstrations"
        if command.value("model.kind") != "vla_small":
            yield ["grounding"], "only model=vla_small is pretrained on stills"

    def build(self, interaction: Interaction, seed: int) -> "SFT":
        if not (self.demonstrations or self.dataset):
            raise InputError("There is nothing to learn from: set dataset= or algo.demonstrations.")
        return SFT(self, interaction, seed)


class SFT(VLALearner):
    def __init__(self, settings: SFTSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed)
        self.settings, backbone = settings, self.policy.backbone
        self.policy.tokens.log_spread.requires_grad_(False)  # RL needs the spread to explore
        real = []
        if settings.dataset is not None:
            real = recorded.read(settings.dataset, settings.recording, self.policy.spec)
        scripted = self.trials.demonstrations(settings.demonstrations, seed)
        self._seen, self._tokens = self._frames([*real, *scripted])
        self._real_frames = sum(len(episode.joint_target) for episode in real)
        self._grounding = None
        if isinstance(backbone, SmallBackbone):
            self._grounding = Grounding(settings.grounding, backbone, self, seed)
        self._pretrains = isinstance(backbone, SmallBackbone) and not backbone.grounded

    def parts(self) -> dict[str, Any]:
        grounding = {"grounding": self._grounding.optimiser} if self._grounding else {}
        return {"optimiser": self.optimiser, **grounding}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"pretrains": self._pretrains}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._pretrains = state["pretrains"]

    def iterate(self, progress: float) -> dict[str, float]:
        settings, grounding = self.settings, self._grounding
        stages = [(self._imitate, 1.0, settings.batch_size)]
        if grounding and self._pretrains:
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
        figures = [update((progress - start) / (end - start)) for _ in range(settings.updates)]
        self.interaction.env_steps += settings.updates * batch
        means = {k: torch.stack([row[k].detach() for row in figures]).mean() for k in figures[0]}
        return {f"sft/{name}": float(mean) for name, mean in means.items()}

    def _imitate(self, progress: float) -> dict[str, Tensor]:
        self.scale_rates(one_cycle(progress))
        if not self.tunes and FEATURES not in self._seen:
            self._seen = {FEATURES: self.policy.perceive_all(self._seen)}
        rows, tokens, totals = self._rows(), self.policy.tokens, torch.zeros(2, device=self.device)
        for part, peaks in self.pieces(self._seen, rows, self.settings.feature_noise):
            wanted = self._tokens[part]
            loss = -tokens.log_probability(peaks, wanted).mean(dim=(1, 2)).sum() / len(rows)
            loss.backward()
            error = ((peaks - tokens.values[wanted]) * tokens.span).abs().mean(dim=(1, 2))
            totals += torch.stack([loss, error.sum() / len(rows)]).detach()
        self.descend()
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
        for episode in episodes:
            frames = len(episode.joint_target)
            ahead = np.minimum(
                np.arange(frames)[:, None] + np.arange(policy.chunk_steps), frames - 1
            )
            joints = torch.tensor(episode.joint_position, dtype=torch.float32)
            chunks = torch.tensor(episode.joint_target[ahead], dtype=torch.float32)
            labels.append(policy.tokens.encode(chunks.to(self.device), joints.to(self.device)))
            words = self.trials.embed(episode.instruction)
            channels.append(
                {name: row.cpu().expand(frames, -1) for name, row in words.items()}
                | {name: torch.from_numpy(images) for name, images in episode.images.items()}
                | {JOINT_POSITION.name: joints}
            )
        if unknown := [c.name for c in policy.inputs if c.name not in channels[0]]:
            raise InputError(f"features.actor reads {unknown[0]}, which no demonstration holds.")
        seen = {c.name: torch.cat([rows[c.name] for rows in channels]) for c in policy.inputs}
        return seen, torch.cat(labels)
