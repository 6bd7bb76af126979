"""SAC with Found-RL's guidance. With no teacher, its updates are SAC's."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.off_policy import Batch
from realward_policies.algorithms.sac import SAC, SACSettings
from realward_policies.algorithms.sac_base import LOG_STD_RANGE
from realward_policies.guidance import losses
from realward_policies.guidance.guide import Guide, guide_columns, taught_rows
from realward_policies.guidance.settings import GuidanceSettings


class GuidedSACSettings(SACSettings, GuidanceSettings):
    def build(self, interaction: Interaction, seed: int) -> "GuidedSAC":
        return GuidedSAC(self, interaction, seed)


def _gradient(loss: Callable[[Tensor], Tensor], output: Tensor) -> Tensor:
    """At a network's output, from where a `Perceptron` carries it back."""
    with torch.enable_grad():
        output = output.detach().requires_grad_()
        return torch.autograd.grad(loss(output), output)[0]


class GuidedSAC(SAC):
    def __init__(self, settings: GuidedSACSettings, interaction: Interaction, seed: int) -> None:
        super().__init__(settings, interaction, seed, **guide_columns(interaction))
        self.guide = Guide(settings, self)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"guide": self.guide}

    def collect(self) -> None:
        self.guide.take(self.explore())

    @torch.no_grad()
    def update(self, number: int) -> dict[str, Tensor]:
        batch = self.guide.sample(self.settings.batch_size)
        following = self.sample(batch["next_actor_input"])
        target = self.value_target(batch, following.action, following.log_probability)
        target += batch["bonus"]
        features = self.normaliser(batch["critic_input"])
        if self.guide.vmr_weight:
            loss = self._update_critics_with_margin(batch, features, target)
        else:
            loss = self.update_critics(features, batch["action"], target)
        if number % self.settings.actor_every == 0:
            sample = self.sample(batch["actor_input"])
            gradient = self.actor_gradient(sample, features)
            if self.guide.awag_weight:
                gradient += self._guidance_gradient(batch, features, sample.output)
            self.step_actor(sample, gradient)
        return {"critic_loss": loss, "taught_share": batch["taught"].mean()}

    def _update_critics_with_margin(self, batch: Batch, features: Tensor, target: Tensor) -> Tensor:
        """The teacher's actions go through each critic in the same pass, as further rows."""
        size, taught, errors = len(target), taught_rows(batch), []
        weight, margin = self.guide.vmr_weight, self.guide.settings.vmr.margin
        advised = torch.cat([features, batch["teacher_action"]], dim=1).index_select(0, taught)
        rows = torch.cat([torch.cat([features, batch["action"]], dim=1), advised])
        for critic in self.critics.both:
            values, trace = critic.run(rows)
            errors.append(values[:size] - target)
            gradient = _gradient(
                lambda q: weight * losses.value_margin(q[size:], q[taught], margin, size), values
            )
            gradient[:size] += errors[-1] / size
            critic.set_gradients(trace, gradient)
        self.step_critics()
        return torch.cat(errors).square().mean()

    def _guidance_gradient(self, batch: Batch, features: Tensor, output: Tensor) -> Tensor:
        taught = taught_rows(batch)
        features, advised = features.index_select(0, taught), batch["teacher_action"][taught]
        own = output[taught, : advised.shape[1]].tanh()
        values = (self.critics.lower(features, action) for action in (advised, own))
        weights = losses.advantage_weights(next(values), next(values), self.guide.settings.awag)

        def loss(output: Tensor) -> Tensor:
            mean, log_std = output[taught].chunk(2, dim=1)
            likelihood = losses.squashed_log_likelihood(
                advised, mean, log_std.clamp(*LOG_STD_RANGE)
            )
            return self.guide.awag_weight * losses.action_guidance(likelihood, weights)

        return _gradient(loss, output)
