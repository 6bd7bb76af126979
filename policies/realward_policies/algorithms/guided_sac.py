"""SAC with Found-RL's guidance (arXiv:2602.10458). With no teacher, its updates are SAC's."""

from typing import ClassVar

import torch
from torch import Tensor
from typing_extensions import override

from realward_policies.algorithms import guidance
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.sac import SAC, SACSettings
from realward_policies.data.context import TrainingContext
from realward_policies.data.teachers.guide import Guide, guide_columns, taught_rows
from realward_policies.data.teachers.settings import GuidanceSettings


class GuidedSACSettings(SACSettings, GuidanceSettings):
    """`algo=guided_sac`."""

    needs: ClassVar[tuple[str, ...]] = (*SACSettings.needs, "log_prob")

    @override
    def build(self, context: TrainingContext, seed: int) -> "GuidedSAC":
        return GuidedSAC(self, context, seed)


class GuidedSAC(SAC):
    """Adds a bonus to SAC's reward, VMR to its critics' loss, and AWAG to its actor's."""

    settings: GuidedSACSettings
    saved = (*SAC.saved, "guide")

    def __init__(self, settings: GuidedSACSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(settings, context, seed, **guide_columns(context.policy.action_map.size))
        self.guide = Guide(settings, self.replay)

    @override
    def collect(self) -> None:
        self.guide.take(self.explore())

    @override
    def update(self, number: int) -> dict[str, Tensor]:
        settings, guide = self.settings, self.guide
        batch = guide.sample(settings.batch_size, self.random)
        target = self.value_target(batch) + batch["bonus"]
        state, (taught, counted) = self.critic_state(self.critics, batch), taught_rows(batch)
        advised = batch["teacher_action"][taught]

        values = self.critics(state, batch["action"])
        loss = error = (values - target).square().mean()
        if guide.vmr_weight:
            theirs, margin = self.critics(state[taught], advised), settings.vmr.margin
            regulariser = guidance.value_margin(
                theirs, values[:, taught], margin, len(state), counted
            )
            loss = loss + guide.vmr_weight * regulariser
        self.update_critics(loss)

        if number % settings.actor_every == 0:
            state, outputs = state.detach(), self.replay.outputs(self.actor, batch)
            loss = self.actor_loss(state, outputs)
            if guide.awag_weight:
                imitation = self._action_guidance(state[taught], outputs[taught], advised, counted)
                loss = loss + guide.awag_weight * imitation
            optimiser_step(self.actor_optimiser, loss)
        return {"critic_loss": error.detach(), "taught_share": batch["taught"].mean()}

    def _action_guidance(
        self, state: Tensor, outputs: Tensor, advised: Tensor, counted: Tensor | float
    ) -> Tensor:
        head = self.actor.head
        with torch.no_grad():
            theirs, own = (self.critics.lower(state, a) for a in (advised, head.mode(outputs)))
        weights = guidance.advantage_weights(theirs, own, self.settings.awag, counted)
        return guidance.action_guidance(head.log_prob(outputs, advised)[:, None], weights)
