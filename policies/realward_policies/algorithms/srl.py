"""Sequence Reinforcement Learning (Patel and Siegelmann, ICLR 2025, arXiv:2410.08979).

The actor gives a run of actions from one observation. The critics score single actions, so a
learned model supplies the states that the actor never saw: the paper's "temporal recall".
"""

import copy
import math
from typing import Annotated, ClassVar, Self, cast

import torch
from pydantic import Field, NonNegativeInt, model_validator
from torch import Tensor, nn
from typing_extensions import override

from realward_policies.algorithms.critics import update_target
from realward_policies.algorithms.learner import optimiser_step
from realward_policies.algorithms.sac import SAC, SACSettings
from realward_policies.bounds import BatchSize, Widths
from realward_policies.data.batch import Batch
from realward_policies.data.context import TrainingContext
from realward_policies.data.state import Stateful
from realward_policies.encoders import ModelSettings
from realward_policies.heads import HeadSettings
from realward_policies.heads.sequence import SequenceHead, SequenceSettings
from realward_policies.layers import Normaliser, mlp
from realward_policies.policy import FeatureSettings
from realward_policies.sequence import MAX_STEPS, SequencePolicy
from realward_sim.interfaces import EnvSpec
from realward_sim.interfaces.graphs import HOST

Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
SCALE_RATE = 0.01  # per update: how fast the size of a typical change of state is followed


class SRLSettings(SACSettings):
    """`algo=srl`."""

    sequence_length: Steps
    decision_steps: Steps | None
    chunk_steps: Steps | None
    blend_steps: NonNegativeInt
    actor_batch_size: BatchSize
    dynamics_hidden: Widths
    needs: ClassVar[tuple[str, ...]] = ("sample_sequence", "bounded")

    @property
    def played(self) -> int:
        """The number of actions that are played between two observations."""
        return self.decision_steps or self.sequence_length

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if self.chunk_steps and self.chunk_steps < self.played:
            raise ValueError(
                f"chunk_steps ({self.chunk_steps}) must cover the {self.played} steps between "
                "two decisions"
            )
        if self.blend_steps > self.played:
            raise ValueError(f"blend_steps must be at most the {self.played} between two decisions")
        if self.actor_batch_size > self.batch_size:
            raise ValueError("actor_batch_size must be at most batch_size")
        return self

    @override
    def usual_head(self) -> HeadSettings:
        return SequenceSettings(kind="sequence")

    @override
    def build(self, context: TrainingContext, seed: int) -> "SRL":
        return SRL(self, context, seed)

    @override
    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> SequencePolicy:
        steps = self.chunk_steps or math.ceil(1.5 * self.played), self.played, self.blend_steps
        return SequencePolicy(spec, features, model, head, *steps)


class Dynamics(nn.Module):
    """Predicts how the critics' features change in one step, in units of a typical change."""

    def __init__(self, features: int, actions: int, settings: SRLSettings) -> None:
        super().__init__()
        layers = settings.dynamics_hidden, settings.critic_activation
        self.online = mlp(features + actions, *layers, features)
        self.target = copy.deepcopy(self.online)
        self.change = Normaliser(features, limit=None)

    def loss(self, state: Tensor, action: Tensor, change: Tensor) -> Tensor:
        """The mean squared error of the change that is predicted from a normalised state."""
        self.change.update(change, SCALE_RATE)
        predicted = self.online(torch.cat([state, action], dim=1))
        return (predicted - self.change(change)).square().mean()

    @torch.no_grad()
    def recall(self, start: Tensor, actions: Tensor, normaliser: Normaliser) -> Tensor:
        """The normalised features in which each of (steps, rows, n) actions would be taken."""
        features, states = start, [normaliser(start)]
        for action in actions[:-1]:
            change = self.target(torch.cat([states[-1], action], dim=1))
            features = features + self.change.restore(change)
            states.append(normaliser(features))
        return torch.stack(states)


class Playing(Stateful):
    """Where each world is in its open-loop run of actions."""

    saved = ("hidden", "action", "fresh")

    def __init__(self, hidden: Tensor, action: Tensor) -> None:
        self.hidden, self.action = hidden, action  # the head's state, and the last action taken
        self.fresh = torch.ones_like(action[:, :1], dtype=torch.bool)  # an episode starts


class SRL(SAC):
    """SAC's critics, with an actor that is trained on whole sequences through a learned model."""

    settings: SRLSettings
    saved = (*SAC.saved, "dynamics", "dynamics_optimiser")
    critics_remember = False  # the model predicts their whole state

    def __init__(self, settings: SRLSettings, context: TrainingContext, seed: int) -> None:
        actions = context.policy.action_map.size
        super().__init__(settings, context, seed, previous_action=actions)
        self.head = cast(SequenceHead, self.actor.head)
        self.dynamics = Dynamics(self.interaction.critic_size, actions, settings).to(self.device)
        self.dynamics_optimiser = self._adam(self.dynamics.online)
        self.playing = Playing(
            torch.zeros(settings.num_envs, self.actor.code_size, device=self.device),
            torch.zeros(settings.num_envs, actions, device=self.device),
        )
        # Worlds that cannot be restored start new episodes, to which old plans do not belong.
        if self.interaction.env.can_save_state:
            self.saved = (*self.saved, "playing")

    @override
    @torch.no_grad()
    def collect(self) -> None:
        """Observe every `decision_steps` and when an episode starts, but store every step."""
        playing, played = self.playing, self.settings.played
        phase = self.context.env_steps // self.settings.num_envs % played
        observing = playing.fresh | (phase == 0)
        if self.device != HOST or observing.any():
            code = self.interaction.encode(observing)
            playing.hidden = torch.where(observing, code, playing.hidden)
        sampled, _, playing.hidden = self.head.sample_sequence(
            playing.hidden, playing.action, 1, self.random
        )
        action = self._random_action()
        action = sampled[0] if action is None else action
        outcome = self.replay.take(action, phase == played - 1, previous_action=playing.action)
        playing.fresh = outcome.ended[:, None]
        playing.action = action.masked_fill(playing.fresh, 0.0)

    @override
    def update(self, number: int) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.replay.sample(settings.batch_size, self.random)
        target = self.value_target(batch)
        state = self.critic_state(self.critics, batch)
        critic_loss = self.critics.error(state, batch["action"], target)
        self.update_critics(critic_loss)

        change = batch["next_critic_input"] - batch["critic_input"]
        dynamics_loss = self.dynamics.loss(state, batch["action"], change)
        optimiser_step(self.dynamics_optimiser, dynamics_loss)
        update_target(self.dynamics.target, self.dynamics.online, settings.target_rate)

        if number % settings.actor_every == 0:
            starts = self.replay.sample(settings.actor_batch_size, self.random)
            optimiser_step(self.actor_optimiser, self.sequence_loss(starts))
        return {"critic_loss": critic_loss.detach(), "dynamics_loss": dynamics_loss.detach()}

    @override
    def next_action(self, batch: Batch) -> tuple[Tensor, Tensor]:
        code = self.replay.code(self.actor, batch, "next_")
        actions, log_prob, _ = self.head.sample_sequence(code, batch["action"], 1, self.random)
        return actions[0], log_prob[0]

    def sequence_loss(self, batch: Batch) -> Tensor:
        """SAC's actor loss, summed over a sequence. No gradient passes through recalled states."""
        code, steps = self.replay.code(self.actor, batch), self.settings.sequence_length
        actions, log_prob, _ = self.head.sample_sequence(
            code, batch["previous_action"], steps, self.random
        )
        states = self.dynamics.recall(batch["critic_input"], actions, self.normaliser)
        value = self.critics.lower(states.flatten(0, 1), actions.flatten(0, 1)).view_as(log_prob)
        loss = (self.temperature.value() * log_prob - value).sum(dim=0).mean()
        return loss + self.temperature.loss(log_prob)
