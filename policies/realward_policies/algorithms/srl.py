"""Sequence Reinforcement Learning (Patel and Siegelmann, ICLR 2025, arXiv:2410.08979).

The actor gives a run of actions from one observation. The critics score single actions, so a
learned model supplies the states that the actor never saw: the paper's "temporal recall".
"""

import copy
import math
from typing import Annotated, Any, Self

import torch
from pydantic import Field, NonNegativeInt, model_validator
from torch import Tensor, nn

from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.off_policy import Batch, BatchSize
from realward_policies.algorithms.perceptron import Perceptron
from realward_policies.algorithms.sac_base import (
    LOG_STD_RANGE,
    SoftLearner,
    SoftSettings,
    log_probability,
)
from realward_policies.networks import ModelSettings, Normaliser, SequenceNetwork, Widths
from realward_policies.policy import FeatureSettings
from realward_policies.sequence import MAX_STEPS, SequencePolicy
from realward_sim.interfaces import EnvSpec, StateTree

Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
SCALE_RATE = 0.01  # per update: how fast the size of a typical change of state is followed


class SRLSettings(SoftSettings):
    sequence_length: Steps
    decision_steps: Steps | None
    chunk_steps: Steps | None
    blend_steps: NonNegativeInt = 0
    actor_batch_size: BatchSize
    dynamics_hidden: Widths

    @property
    def played(self) -> int:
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

    def make_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings
    ) -> SequencePolicy:
        self.require_plain(model)
        chunk_steps = self.chunk_steps or math.ceil(1.5 * self.played)
        return SequencePolicy(spec, features, model, chunk_steps, self.played, self.blend_steps)

    def build(self, interaction: Interaction, seed: int) -> "SRL":
        return SRL(self, interaction, seed)


class Dynamics(nn.Module):
    """Predicts how the critics' features change in one step, in units of a typical change."""

    def __init__(self, features: int, actions: int, settings: SRLSettings) -> None:
        super().__init__()
        widths = [features + actions, *settings.dynamics_hidden, features]
        self.online = Perceptron.of_widths(widths, settings.critic_activation)
        self.target = copy.deepcopy(self.online)
        self.change = Normaliser(features, limit=None)

    def set_gradients(self, normalised: Tensor, action: Tensor, change: Tensor) -> Tensor:
        """Of the mean squared error, which is returned."""
        self.change.update(change, SCALE_RATE)
        predicted, trace = self.online.run(torch.cat([normalised, action], dim=1))
        error = predicted - self.change(change)
        self.online.set_gradients(trace, error * (2 / error.numel()))
        return error.square().mean()

    def recall(self, start: Tensor, actions: Tensor, normaliser: Normaliser) -> Tensor:
        """The normalised features in which each of (steps, rows, n) actions would be taken."""
        features, states = start, [normaliser(start)]
        for action in actions[:-1]:
            change, _ = self.target.run(torch.cat([states[-1], action], dim=1))
            features = features + self.change.restore(change)
            states.append(normaliser(features))
        return torch.stack(states)


class Playing:
    """Where each world is in its open-loop run of actions."""

    def __init__(self, hidden: Tensor, action: Tensor) -> None:
        self.hidden, self.action = hidden, action  # the GRU's state, and the last action taken
        self.fresh = torch.ones_like(action[:, :1], dtype=torch.bool)  # an episode starts

    def state_dict(self) -> StateTree:
        return dict(vars(self))

    def load_state_dict(self, state: StateTree) -> None:
        vars(self).update({name: value.to(self.action.device) for name, value in state.items()})


class SRL(SoftLearner):
    def __init__(self, settings: SRLSettings, interaction: Interaction, seed: int) -> None:
        actions = interaction.policy.action_map.size
        super().__init__(settings, interaction, seed, previous_action=actions)
        assert isinstance(self.policy.network, SequenceNetwork)
        self.settings, self.actor = settings, self.policy.network
        self.dynamics = Dynamics(interaction.critic_size, actions, settings).to(self.device)
        self.dynamics_optimiser = self.adam(self.dynamics.online)
        self._online += self.dynamics.online.parameters()
        self._targets += self.dynamics.target.parameters()
        self.playing = Playing(
            torch.zeros(settings.num_envs, self.actor.width, device=self.device),
            torch.zeros(settings.num_envs, actions, device=self.device),
        )

    def parts(self) -> dict[str, Any]:
        own = {"dynamics": self.dynamics, "dynamics_optimiser": self.dynamics_optimiser}
        # Worlds that cannot be restored start new episodes, to which old plans do not belong.
        playing = {"playing": self.playing} if self.interaction.env.can_save_state else {}
        return super().parts() | own | playing

    def sample(self, hidden: Tensor, action: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """From the GRU's state and the previous action: (steps, rows, n) actions, their log
        probabilities, and the last state. Each action is fed back, with its gradient."""
        noises = self.noise_like(action.expand(steps, -1, -1))
        actions, log_stds = [], []
        for noise in noises:
            mean, log_std, hidden = self.actor.advance(action, hidden)
            log_stds.append(log_std.clamp(*LOG_STD_RANGE))
            action = torch.addcmul(mean, log_stds[-1].exp(), noise).tanh()
            actions.append(action)
        sequence = torch.stack(actions)
        return sequence, log_probability(noises, torch.stack(log_stds), sequence), hidden

    @torch.no_grad()
    def collect(self) -> None:
        """Observe every `decision_steps` and when an episode starts, but store every step."""
        playing, interaction, played = self.playing, self.interaction, self.settings.played
        phase = interaction.env_steps // self.settings.num_envs % played
        observing = playing.fresh | (phase == 0)
        if observing.any():
            encoded = self.actor.encode(interaction.actor_input)
            playing.hidden = torch.where(observing, encoded, playing.hidden)
        sampled, _, playing.hidden = self.sample(playing.hidden, playing.action, 1)
        action = self.random_action()
        action = sampled[0] if action is None else action
        outcome = self.take(action, sees_next=phase == played - 1, previous_action=playing.action)
        playing.fresh = outcome.ended[:, None]
        playing.action = action.masked_fill(playing.fresh, 0.0)

    @torch.no_grad()
    def update(self, number: int) -> dict[str, Tensor]:
        settings = self.settings
        batch = self.replay.sample(settings.batch_size, self.random)
        hidden = self.actor.encode(batch["next_actor_input"])
        following, likelihood, _ = self.sample(hidden, batch["action"], 1)
        target = self.value_target(batch, following[0], likelihood[0])
        features = self.normaliser(batch["critic_input"])
        change = batch["next_critic_input"] - batch["critic_input"]
        dynamics_loss = self.dynamics.set_gradients(features, batch["action"], change)
        self.dynamics_optimiser.step()
        critic_loss = self.update_critics(features, batch["action"], target)  # moves both targets
        if number % settings.actor_every == 0:
            self.update_actor(self.replay.sample(settings.actor_batch_size, self.random))
        return {"critic_loss": critic_loss, "dynamics_loss": dynamics_loss}

    def update_actor(self, batch: Batch) -> None:
        """Descend the sum, over the sequence, of temperature * log probability - the lower critic's
        value in the recalled state. No gradient passes through the model."""
        with torch.enable_grad():
            hidden = self.actor.encode(batch["actor_input"])
            steps = self.settings.sequence_length
            actions, likelihood, _ = self.sample(hidden, batch["previous_action"], steps)
            with torch.no_grad():
                states = self.dynamics.recall(batch["critic_input"], actions, self.normaliser)
                slope = self.critics.slope_of_lower(states.flatten(0, 1), actions.flatten(0, 1))
            # This has the critics' gradient, which is all that matters of their value.
            value = (slope.view_as(actions) * actions).sum()
            self.actor.zero_grad()
            ((self.temperature.value() * likelihood.sum() - value) / len(hidden)).backward()
        self.temperature.set_gradient(likelihood)
        self.actor_optimiser.step()
