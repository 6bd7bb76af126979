"""DrQ-v2 (Yarats et al., 2021, arXiv:2107.09645) as Found-RL uses it, with one-step returns.

The critics train the convolutions, and the actor only reads them.
"""

import copy
import math
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.augmentation import augmented
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.off_policy import Batch, OffPolicyLearner, OffPolicySettings
from realward_policies.algorithms.replay import PictureReplay, Replay
from realward_policies.algorithms.td3 import TwinCritics
from realward_policies.guidance import losses
from realward_policies.guidance.guide import Guide, guide_columns, taught_rows
from realward_policies.guidance.settings import GuidanceSettings
from realward_policies.networks import ModelSettings, Width
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.raster_network import Encoder, RasterModelSettings
from realward_sim.interfaces import EnvSpec

VALUE_WEIGHT = 2.5  # beside AWAG, of the actor's value over that value's mean size


class DrQSettings(OffPolicySettings, GuidanceSettings):
    warmup_steps: NonNegativeInt
    trunk: Width
    initial_std: PositiveFloat
    final_std: PositiveFloat
    std_steps: PositiveInt
    noise_clip: PositiveFloat
    max_gradient_norm: PositiveFloat
    shift: Annotated[int, Field(ge=0, le=64)]
    rotation: Annotated[float, Field(ge=0, le=180)]

    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        if not isinstance(model, RasterModelSettings) or model.recurrent_size:
            raise InputError(f"algo={self.kind} needs a raster model with no memory: model=drq.")
        if features.critic_sees_actor:
            raise InputError(
                f"The critics of algo={self.kind} share the actor's convolutions. Set "
                "features.critic_sees_actor=false, and put their other terms in features.critic."
            )
        return super().make_policy(spec, features, model)

    def build(self, interaction: Interaction, seed: int) -> "DrQ":
        return DrQ(self, interaction, seed)


class PictureCritics(nn.Module):
    def __init__(self, settings: DrQSettings, code: int, others: int) -> None:
        super().__init__()
        width = settings.trunk
        self.trunk = nn.Sequential(nn.Linear(code, width), nn.LayerNorm(width), nn.Tanh())
        self.values = TwinCritics(
            width + others, settings.critic_hidden, settings.critic_activation
        )

    def state(self, code: Tensor, features: Tensor) -> Tensor:
        return torch.cat([self.trunk(code), features], dim=1)


class DrQ(OffPolicyLearner):
    def __init__(self, settings: DrQSettings, interaction: Interaction, seed: int) -> None:
        self.settings, self.actor = settings, interaction.policy.network
        encoder = self.actor.layers[0]
        assert isinstance(encoder, Encoder)
        self.encoder = encoder
        super().__init__(settings, interaction, seed, **guide_columns(interaction))
        self.guide = Guide(settings, self)
        others = interaction.critic_size + self.policy.action_map.size
        self.critics = PictureCritics(settings, encoder.code_size, others).to(self.device)
        self.target_critics = copy.deepcopy(self.critics).requires_grad_(False)
        shared = list(encoder.convolutions.parameters())
        self._critic_weights = [*self.critics.parameters(), *shared]
        self._actor_weights = [
            weight for weight in self.actor.parameters() if not any(weight is s for s in shared)
        ]
        self.critic_optimiser = Adam(self._critic_weights, settings.learning_rate)
        self.actor_optimiser = Adam(self._actor_weights, settings.learning_rate)

    def make_replay(self, capacity: int, widths: dict[str, int]) -> Replay:
        columns = ("actor_input", "next_actor_input")
        return PictureReplay(
            capacity, widths, self.device, columns, math.prod(self.encoder.picture)
        )

    def parts(self) -> dict[str, Any]:
        names = "replay normaliser critics target_critics critic_optimiser actor_optimiser guide"
        return {name: getattr(self, name) for name in names.split()}

    @property
    def std(self) -> float:
        settings = self.settings
        done = min(self.interaction.env_steps / settings.std_steps, 1.0)
        return settings.initial_std + done * (settings.final_std - settings.initial_std)

    def iterate(self, progress: float) -> dict[str, float]:
        found, least = [], max(self.settings.batch_size, self.settings.warmup_steps)
        for _ in range(self.steps_per_iteration):
            self.collect()
            if self.replay.added >= least:
                found += [self.update(number) for number in self.updates_due()]
        return self.mean_figures(found)

    @torch.no_grad()
    def collect(self) -> None:
        features = self.interaction.actor_input
        mean, _ = self.actor(features, features[:, :0])
        self.guide.take((mean + self.std * self.noise_like(mean)).clamp(-1, 1))

    def update(self, number: int) -> dict[str, Tensor]:
        batch = self.guide.sample(self.settings.batch_size)
        code, features = (
            self._code(batch["actor_input_picture"]),
            self.normaliser(batch["critic_input"]),
        )
        loss, error = self.critic_loss(batch, self.critics.state(code, features))
        self._descend(loss, self._critic_weights, self.critic_optimiser)
        with torch.no_grad():
            pairs = zip(self.target_critics.parameters(), self.critics.parameters(), strict=True)
            for target, online in pairs:
                target.lerp_(online, self.settings.target_rate)
        if number % self.settings.actor_every == 0:
            mean = self._mean_action(batch["actor_input"], code.detach())
            with torch.no_grad():
                state = self.critics.state(code, features)
            loss = self.actor_loss(batch, state, mean)
            self._descend(loss, self._actor_weights, self.actor_optimiser)
        return {"critic_loss": error, "taught_share": batch["taught"].mean()}

    def critic_loss(self, batch: Batch, state: Tensor) -> tuple[Tensor, Tensor]:
        """The sum over both critics, and their mean squared error alone."""
        values = self.critics.values(state, batch["action"])
        error = (values - self._target(batch)).square().mean()
        loss = error  # half of each one's
        if weight := self.guide.vmr_weight:
            taught, margin = taught_rows(batch), self.settings.vmr.margin
            advised = self.critics.values(state[taught], batch["teacher_action"][taught])
            loss = loss + weight * losses.value_margin(
                advised, values[:, taught], margin, len(state)
            )
        return loss, error.detach()

    def actor_loss(self, batch: Batch, state: Tensor, mean: Tensor) -> Tensor:
        values = self.critics.values(state, self._smoothed(mean))
        loss = -values.amin(dim=0).mean()
        if not (self.guide.teacher and self.settings.awag.enabled):
            return loss
        taught = taught_rows(batch)
        state, mean, advised = state[taught], mean[taught], batch["teacher_action"][taught]
        with torch.no_grad():
            theirs, own = (self.critics.values(state, a).amin(dim=0) for a in (advised, mean))
        weights = losses.advantage_weights(theirs, own, self.settings.awag)
        log_std = torch.full_like(mean, math.log(self.std))
        guidance = losses.action_guidance(
            losses.normal_log_likelihood(advised, mean, log_std), weights
        )
        size = values[0].detach().abs().mean().clamp(min=1e-6)
        return VALUE_WEIGHT / size * loss + self.guide.awag_weight * guidance

    @torch.no_grad()
    def _target(self, batch: Batch) -> Tensor:
        code = self._code(batch["next_actor_input_picture"])
        action = self._smoothed(self._mean_action(batch["next_actor_input"], code))
        state = self.target_critics.state(code, self.normaliser(batch["next_critic_input"]))
        value = self.target_critics.values(state, action).amin(dim=0)
        return self.backed_up(batch, value) + batch["bonus"]

    def _code(self, pixels: Tensor) -> Tensor:
        pictures, settings = pixels.view(-1, *self.encoder.picture), self.settings
        pictures = augmented(pictures, settings.shift, settings.rotation, self.random)
        return self.encoder.convolutions(pictures).flatten(1)

    def _mean_action(self, vector: Tensor, code: Tensor) -> Tensor:
        joined = torch.cat([self.encoder.vector(self.actor.normaliser(vector)), code], dim=1)
        return self.actor.head(self.actor.layers[1:](joined)).tanh()

    def _smoothed(self, mean: Tensor) -> Tensor:
        """With clipped noise. The gradient passes as if the sum were not clipped to ±1."""
        clip = self.settings.noise_clip
        action = mean + (self.std * self.noise_like(mean)).clamp(-clip, clip)
        return action + (action.clamp(-1, 1) - action).detach()

    def _descend(self, loss: Tensor, weights: list[nn.Parameter], optimiser: Adam) -> None:
        for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
            weight.grad = gradient
        nn.utils.clip_grad_norm_(weights, self.settings.max_gradient_norm, foreach=True)
        with torch.no_grad():
            optimiser.step()
