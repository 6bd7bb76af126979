"""DrQ-v2 (Yarats et al., 2021, arXiv:2107.09645) as Found-RL uses it, with one-step returns."""

import copy
import math
from typing import Annotated, cast

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms import guidance
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.critics import TwinCritics, update_target
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.off_policy import OffPolicyLearner, OffPolicySettings
from realward_policies.algorithms.schedules import linear
from realward_policies.bounds import Width
from realward_policies.data.augmentation import augmented
from realward_policies.data.batch import ACTOR, Batch, column_of
from realward_policies.data.context import TrainingContext
from realward_policies.data.teachers.guide import Guide, guide_columns, taught_rows
from realward_policies.data.teachers.settings import GuidanceSettings
from realward_policies.encoders import ModelSettings
from realward_policies.encoders.raster import RasterEncoder, RasterModelSettings
from realward_policies.heads import HeadSettings
from realward_policies.heads.gaussian import normal_log_prob
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import EnvSpec

VALUE_WEIGHT = 2.5  # beside AWAG, of the actor's value over that value's mean size


class DrQSettings(OffPolicySettings, GuidanceSettings):
    """`algo=drq`."""

    warmup_steps: NonNegativeInt
    trunk: Width
    initial_std: PositiveFloat
    final_std: PositiveFloat
    std_steps: PositiveInt
    noise_clip: PositiveFloat
    max_gradient_norm: PositiveFloat
    shift: Annotated[int, Field(ge=0, le=64)]
    rotation: Annotated[float, Field(ge=0, le=180)]

    @override
    def build(self, context: TrainingContext, seed: int) -> "DrQ":
        return DrQ(self, context, seed)

    @override
    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> Policy:
        if not isinstance(model, RasterModelSettings) or model.recurrent_size:
            raise InputError(f"algo={self.kind} needs a raster model with no memory: model=drq.")
        if features.critic_sees_actor:
            raise InputError(
                f"The critics of algo={self.kind} share the actor's convolutions. Set "
                "features.critic_sees_actor=false, and put their other terms in features.critic."
            )
        return Policy(spec, features, model, head)


class ImageCritics(nn.Module):
    """Twin critics whose state is a short summary of the image's code, and their own features."""

    def __init__(self, settings: DrQSettings, code: int, features: int, actions: int) -> None:
        super().__init__()
        width, layers = settings.trunk, (settings.critic_hidden, settings.critic_activation)
        self.trunk = nn.Sequential(nn.Linear(code, width), nn.LayerNorm(width), nn.Tanh())
        self.values = TwinCritics(width + features, actions, *layers)

    def state(self, code: Tensor, features: Tensor) -> Tensor:
        """What `values` takes as the state, from the convolutions' code and normalised features."""
        return torch.cat([self.trunk(code), features], dim=1)


class DrQ(OffPolicyLearner):
    """Learns from augmented images. The critics train the convolutions, which the actor reads."""

    settings: DrQSettings
    saved = (*OffPolicyLearner.saved, "guide")

    def __init__(self, settings: DrQSettings, context: TrainingContext, seed: int) -> None:
        actions = context.policy.action_map.size
        super().__init__(settings, context, seed, **guide_columns(actions))
        self.guide = Guide(settings, self.replay)
        self.encoder = cast(RasterEncoder, self.actor.encoder)
        sizes = self.encoder.image_code_size, self.interaction.critic_size, actions
        self.critics = ImageCritics(settings, *sizes).to(self.device)
        self.target_critics = copy.deepcopy(self.critics)
        shared = list(self.encoder.convolutions.parameters())
        own = [weight for weight in self.actor.parameters() if all(weight is not s for s in shared)]
        self.critic_optimiser, self.actor_optimiser = (
            Adam(weights, rate=settings.learning_rate, max_norm=settings.max_gradient_norm)
            for weights in ([*self.critics.parameters(), *shared], own)
        )

    @property
    def std(self) -> float:
        """The present deviation of the noise on actions."""
        settings = self.settings
        progress = self.context.env_steps / settings.std_steps
        return linear(settings.initial_std, settings.final_std, progress)

    @override
    def can_update(self) -> bool:
        return self.replay.added >= self.settings.warmup_steps and super().can_update()

    @override
    @torch.no_grad()
    def collect(self) -> None:
        mean = self.actor.head.mode(self.interaction.propose())
        self.guide.take((mean + self.std * self.noise_like(mean)).clamp(-1, 1))

    @override
    def update(self, number: int) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.guide.sample(settings.batch_size, self.random)
        code, features = self._augmented_code(batch), self.normaliser(batch["critic_input"])
        loss, error = self.critic_loss(batch, self.critics.state(code, features))
        optimiser_step(self.critic_optimiser, loss)
        update_target(self.target_critics, self.critics, settings.target_rate)
        if number % settings.actor_every == 0:
            with torch.no_grad():
                state = self.critics.state(code, features)
            loss = self.actor_loss(batch, state, self._mean_action(batch[ACTOR], code.detach()))
            optimiser_step(self.actor_optimiser, loss)
        return {"critic_loss": error, "taught_share": batch["taught"].mean()}

    def critic_loss(self, batch: Batch, state: Tensor) -> tuple[Tensor, Tensor]:
        """The critics' mean squared error plus VMR, and that error alone."""
        values = self.critics.values(state, batch["action"])
        loss = error = (values - self._value_target(batch)).square().mean()
        if weight := self.guide.vmr_weight:
            (taught, counted), margin = taught_rows(batch), self.settings.vmr.margin
            theirs = self.critics.values(state[taught], batch["teacher_action"][taught])
            regulariser = guidance.value_margin(
                theirs, values[:, taught], margin, len(state), counted
            )
            loss = loss + weight * regulariser
        return loss, error.detach()

    def actor_loss(self, batch: Batch, state: Tensor, mean: Tensor) -> Tensor:
        """Minus the lower critic's value. With a teacher it is rescaled, and AWAG is added."""
        values = self.critics.values(state, self._smoothed(mean))
        loss = -values.amin(dim=0).mean()
        if not (self.guide.teacher and self.settings.awag.enabled):
            return loss
        taught, counted = taught_rows(batch)
        state, mean, advised = state[taught], mean[taught], batch["teacher_action"][taught]
        with torch.no_grad():
            theirs, own = (self.critics.values.lower(state, a) for a in (advised, mean))
        weights = guidance.advantage_weights(theirs, own, self.settings.awag, counted)
        log_prob = normal_log_prob(advised, mean, torch.full_like(mean, math.log(self.std)))
        imitation = guidance.action_guidance(log_prob[:, None], weights)
        size = values[0].detach().abs().mean().clamp(min=1e-6)
        return VALUE_WEIGHT / size * loss + self.guide.awag_weight * imitation

    @torch.no_grad()
    def _value_target(self, batch: Batch) -> Tensor:
        code = self._augmented_code(batch, "next_")
        action = self._smoothed(self._mean_action(batch[f"next_{ACTOR}"], code))
        state = self.target_critics.state(code, self.normaliser(batch["next_critic_input"]))
        value = self.target_critics.values.lower(state, action)
        return self.bootstrapped(batch, value) + batch["bonus"]

    def _augmented_code(self, batch: Batch, prefix: str = "") -> Tensor:
        images, settings = batch[column_of(self.encoder.image, prefix)], self.settings
        images = augmented(images, settings.shift, settings.rotation, self.random)
        return self.encoder.convolutions(images).flatten(1)

    def _mean_action(self, vector: Tensor, code: Tensor) -> Tensor:
        head = self.actor.head
        return head.mode(head(self.encoder.join(self.actor.normaliser(vector), code)))

    def _smoothed(self, mean: Tensor) -> Tensor:
        """Add clipped noise. The gradient passes as if the sum were not clipped to ±1."""
        clip = self.settings.noise_clip
        action = mean + (self.std * self.noise_like(mean)).clamp(-clip, clip)
        return action + (action.clamp(-1, 1) - action).detach()
