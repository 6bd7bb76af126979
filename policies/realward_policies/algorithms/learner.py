"""What the training loop expects of an algorithm, and what all learners use."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Optimiser
from realward_policies.data.batch import joined
from realward_policies.data.context import TrainingContext
from realward_policies.data.interaction import Interaction
from realward_policies.data.state import Stateful
from realward_policies.encoders import ModelSettings
from realward_policies.heads import AUTO, HeadSettings
from realward_policies.heads.gaussian import GaussianSettings, noise_like
from realward_policies.policy import FeatureSettings, Policy
from realward_policies.shape_check import require_shapes
from realward_sim.interfaces import Component, EnvSpec, IdleKeys, StateTree, TaskSettings, Tensors


class AlgoSettings(Component):
    """The `algo` config group. A subclass says what it `needs` of a head, and builds a learner."""

    num_envs: Annotated[int, Field(ge=1, le=1_048_576)]
    needs: ClassVar[tuple[str, ...]] = ("mode",)  # names that `Head.gives` must accept
    uses_reward: ClassVar[bool] = True  # if not, a reward on the command line is refused
    collects_rollouts: ClassVar[bool] = False  # by `collect_rollout`, which can use CUDA graphs

    @abstractmethod
    def build(self, context: TrainingContext, seed: int) -> "Learner":
        """Build the learner. If it `needs_simulator`, the context is an `Interaction`."""

    def usual_head(self) -> HeadSettings:
        """The head that `head=auto` stands for, or `AUTO` if the model has a head of its own."""
        return GaussianSettings(kind="gaussian")

    def chosen_head(self, head: HeadSettings) -> HeadSettings:
        """The config's `head`, or the usual one in place of `auto`."""
        return self.usual_head() if head == AUTO else head

    def needs_simulator(self, model: ModelSettings, pretrained: bool) -> bool:
        """Whether training needs worlds. `pretrained` says that `init=` gives the first weights."""
        return True

    def obstacle(self, task: TaskSettings, head: HeadSettings, device: str) -> str | None:
        """Why a run should take the learner in `algo.otherwise`, if there is such a key."""
        return None

    def steps_per_iteration(self) -> int | None:
        """An iteration's environment steps, if it makes no more updates for having more worlds."""
        return None

    def shard_multiple(self) -> int | None:
        """What a worker's share of the worlds must be a multiple of; None for only one worker."""
        return None

    def make_policy(
        self,
        spec: EnvSpec,
        features: FeatureSettings,
        model: ModelSettings,
        head: HeadSettings = AUTO,
    ) -> Policy:
        """Build the policy to train. Raises InputError for a head that lacks what it `needs`."""
        head = self.chosen_head(head)
        if head != AUTO and self.usual_head() == AUTO:
            raise InputError(
                f"algo={self.kind} cannot train head={head.kind}, as its model has a head of its "
                "own. Leave head=auto."
            )
        policy = self._new_policy(spec, features, model, head)
        if lacking := [name for name in self.needs if not policy.network.head.gives(name)]:
            raise InputError(
                f"algo={self.kind} cannot train head={head.kind}, which lacks: "
                f"{', '.join(lacking)}. Its usual head is head={self.usual_head().kind}."
            )
        return policy

    def check_policy(self, policy: Policy, model: ModelSettings, head: HeadSettings) -> None:
        """Raises InputError if the encoder, or a method that it `needs`, gives a wrong shape."""
        if (head := self.chosen_head(head)) != AUTO:
            require_shapes(policy, ("mode", *self.needs), model.kind, head.kind)

    def idle_keys_for(self, policy: Policy, pretrained: bool) -> IdleKeys:
        """As `idle_keys`, for the keys that only the built policy shows to be idle."""
        yield from ()

    def _new_policy(
        self, spec: EnvSpec, features: FeatureSettings, model: ModelSettings, head: HeadSettings
    ) -> Policy:
        return Policy(spec, features, model, head)


class Learner(Stateful, ABC):
    """Trains `policy`, an iteration at a time.

    For a run to resume exactly, `saved` must name each attribute that changes, such as an
    optimiser, and every random draw must come from the generator `random`.
    """

    def __init__(self, context: TrainingContext, seed: int) -> None:
        self.context, self.policy = context, context.policy
        self.device, self.ranks = context.device, context.ranks
        self.random = torch.Generator(self.device).manual_seed(seed)

    @property
    def interaction(self) -> Interaction:
        """The worlds to act in, for a learner that has a simulator."""
        if not isinstance(self.context, Interaction):
            raise InputError("This learner needs a simulator, but `needs_simulator` said not.")
        return self.context

    @abstractmethod
    def iterate(self, progress: float) -> dict[str, float]:
        """Learn a little, and return metrics to log. `progress` runs from 0 to 1 over the run."""

    def noise_like(self, tensor: Tensor) -> Tensor:
        """Standard normal noise of the tensor's shape."""
        return noise_like(tensor, self.random)

    def draw(self, below: int, count: int) -> Tensor:
        """`count` random integers from 0 up to, but not including, `below`."""
        return torch.randint(below, (count,), generator=self.random, device=self.device)

    def shuffled(self, count: int) -> Tensor:
        """The integers below `count`, in a random order."""
        return torch.randperm(count, generator=self.random, device=self.device)

    @override
    def state_dict(self) -> StateTree:
        return {"policy": self.policy.state_dict()} | self.own_state() | super().state_dict()

    @override
    def load_state_dict(self, state: StateTree) -> None:
        self.policy.load_state_dict(state["policy"])
        self.context.load_state_dict(state["interaction"])
        self.random.set_state(state["random"])
        super().load_state_dict(state)

    def own_state(self) -> StateTree:
        """The part of `state_dict` that differs between the workers of a distributed run."""
        return {"interaction": self.context.state_dict(), "random": self.random.get_state()}


def weights_of(optimiser: Optimiser) -> list[Tensor]:
    """Every weight that an optimiser trains."""
    return [weight for group in optimiser.param_groups for weight in group["params"]]


def optimiser_step(optimiser: Optimiser, loss: Tensor, max_norm: float | None = None) -> None:
    """Take one step down `loss`. Only the optimiser's own weights get gradients."""
    weights = weights_of(optimiser)
    for weight in weights:  # `zero_grad` takes several times as long
        weight.grad = None
    loss.backward(inputs=weights)
    if max_norm is not None:
        nn.utils.clip_grad_norm_(weights, max_norm, foreach=True)
    optimiser.step()


def mean_metrics(prefix: str, updates: Sequence[Tensors]) -> dict[str, float]:
    """Average what each update gave to be logged, under the names `prefix/NAME`."""
    columns = joined(updates, torch.stack) if updates else {}
    return {f"{prefix}/{name}": values.mean().item() for name, values in columns.items()}
