"""What off-policy learners share: replay, and the loop that alternates acting and updating."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from pydantic import Field, PositiveInt, model_validator
from torch import Tensor
from typing_extensions import override

from realward_policies.algorithms.critics import TwinCritics
from realward_policies.algorithms.learner import AlgoSettings, Learner, mean_metrics
from realward_policies.bounds import BatchSize, Discount, Fraction, LearningRate, Widths
from realward_policies.data.batch import Batch
from realward_policies.data.context import TrainingContext
from realward_policies.data.transitions import Transitions
from realward_policies.heads import HeadSettings
from realward_policies.heads.gaussian import DeterministicSettings
from realward_policies.layers import Activation, Normaliser
from realward_sim.interfaces import Command, IdleKeys

STEPS_PER_ITERATION = 500  # environment steps between two chances to log, save or stop


class OffPolicySettings(AlgoSettings):
    """The keys that all off-policy learners have. `configs/algo/sac.yaml` explains them."""

    replay_size: PositiveInt
    batch_size: BatchSize
    updates_per_step: PositiveInt
    actor_every: PositiveInt
    learning_rate: LearningRate
    discount: Discount
    target_rate: Fraction
    normalise: bool
    critic_hidden: Widths
    critic_activation: Activation
    memory_steps: Annotated[int, Field(ge=2, le=1000)]
    needs: ClassVar[tuple[str, ...]] = ("mode", "bounded")

    @model_validator(mode="after")
    def _replay_fits(self) -> Self:
        if self.replay_size < max(self.num_envs, self.batch_size):
            raise ValueError("replay_size must be at least num_envs and batch_size")
        return self

    @override
    def usual_head(self) -> HeadSettings:
        return DeterministicSettings(kind="deterministic")

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield from super().idle_keys(command)
        if not command.value("model.recurrent_size"):
            yield ["memory_steps"], "the model is not recurrent"


class OffPolicyLearner(Learner):
    """After each step of the worlds, it makes `updates_per_step` updates from `replay`."""

    saved: tuple[str, ...] = (
        *("replay", "normaliser", "critics", "target_critics"),
        *("critic_optimiser", "actor_optimiser"),
    )

    def __init__(
        self, settings: OffPolicySettings, context: TrainingContext, seed: int, **columns: int
    ) -> None:
        """`columns` are the widths of anything more that each transition is stored with."""
        super().__init__(context, seed)
        self.settings, self.actor = settings, self.policy.network
        self.normaliser = Normaliser(self.interaction.critic_size).to(self.device)  # the critics'
        updated = self.normaliser if settings.normalise else None
        self.replay = Transitions(
            self.interaction, settings.replay_size, columns, updated, settings.memory_steps
        )
        self.steps_per_iteration = max(1, STEPS_PER_ITERATION // settings.num_envs)

    @abstractmethod
    def collect(self) -> None:
        """Take one step in every world, into replay."""

    @abstractmethod
    def update(self, number: int) -> dict[str, Tensor]:
        """Make the run's update of this number, and return what to log."""

    def can_update(self) -> bool:
        """Whether enough has been collected for updates to begin."""
        return len(self.replay) >= self.settings.batch_size

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        updates, each = [], self.settings.updates_per_step
        for _ in range(self.steps_per_iteration):
            self.collect()
            if self.can_update():
                first = self.context.env_steps // self.interaction.env.num_envs * each
                updates += [self.update(number) for number in range(first, first + each)]
        self.replay.check()
        return mean_metrics(self.settings.kind, updates)

    def make_critics(self, memory_size: int, one_by_one: bool = False) -> TwinCritics:
        """Twin critics of the critic's features and an action, on the learner's device."""
        sizes = self.interaction.critic_size, self.policy.action_map.size
        layers = self.settings.critic_hidden, self.settings.critic_activation
        return TwinCritics(*sizes, *layers, memory_size, one_by_one).to(self.device)

    def critic_state(self, critics: TwinCritics, batch: Batch, prefix: str = "") -> Tensor:
        """What `critics` take as the state of each row, or with `next_` as the state after it."""
        if critics.memory is None:
            return self.normaliser(batch[f"{prefix}critic_input"])
        window = self.normaliser(batch[f"{prefix}window/critic_input"])
        return critics.state_after(window, batch[f"{prefix}window/ended"])

    def bootstrapped(self, batch: Batch, next_value: Tensor) -> Tensor:
        """The reward plus the discounted next value, which a termination cuts off."""
        survived = 1 - batch["terminated"]  # a time limit is no termination
        return self.replay.reward(batch).addcmul(survived, next_value, value=self.settings.discount)
