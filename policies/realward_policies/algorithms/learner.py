"""What the training loop expects of an algorithm."""

from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field

from realward_policies.algorithms.interaction import Interaction
from realward_policies.networks import ModelSettings
from realward_policies.policy import FeatureSettings, Policy
from realward_sim.interfaces import Component, EnvSpec, StateTree

Fraction = Annotated[float, Field(ge=0, le=1)]
LearningRate = Annotated[float, Field(gt=0, le=1)]


class AlgoSettings(Component):
    num_envs: Annotated[int, Field(ge=1, le=1_048_576)]
    squash: ClassVar[bool] = False  # whether the actor ends in tanh

    def make_policy(self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings) -> Policy:
        return Policy(spec, features, model, self.squash)

    def shard_multiple(self) -> int | None:
        """A worker's share of the worlds is a multiple of this. None: it trains in one process."""
        return None

    @abstractmethod
    def build(self, interaction: Interaction, seed: int) -> "Learner": ...


class Learner(ABC):
    """Between two calls of `iterate`, `state_dict` holds all that the next call depends on."""

    def __init__(self, interaction: Interaction, seed: int) -> None:
        self.interaction = interaction
        self.policy, self.ranks = interaction.policy, interaction.ranks
        self.device = interaction.env.device
        self.random = torch.Generator(self.device).manual_seed(seed)

    @abstractmethod
    def iterate(self, progress: float) -> dict[str, float]:
        """Collect some experience and learn from it. `progress` runs from 0 to 1 over the run."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """Whatever has `state_dict` and `load_state_dict`, besides the policy and interaction."""

    def noise_like(self, tensor: torch.Tensor) -> torch.Tensor:
        return torch.randn(tensor.shape, generator=self.random, device=self.device)

    def state_dict(self) -> StateTree:
        saved = {name: part.state_dict() for name, part in self._all_parts().items()}
        return saved | {"random": self.random.get_state()}

    def load_state_dict(self, state: StateTree) -> None:
        for name, part in self._all_parts().items():
            part.load_state_dict(state[name])
        self.random.set_state(state["random"])

    def own_state(self) -> StateTree:
        """The part of `state_dict` that differs between the workers of a distributed run."""
        return {"interaction": self.interaction.state_dict(), "random": self.random.get_state()}

    def with_own_state(self, state: StateTree, own: StateTree) -> StateTree:
        return state | own

    def _all_parts(self) -> dict[str, Any]:
        return {"policy": self.policy, "interaction": self.interaction, **self.parts()}
