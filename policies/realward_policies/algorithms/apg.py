"""Analytic policy gradients: backpropagation through time, through the simulator itself."""

import sys
from typing import Annotated, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.learner import AlgoSettings, Learner
from realward_policies.algorithms.schedules import linear, set_learning_rate
from realward_policies.bounds import Fraction, LearningRate
from realward_policies.data.batch import ACTOR, Batch
from realward_policies.data.context import TrainingContext
from realward_policies.data.unrolled import Unrolled
from realward_policies.features import VECTOR
from realward_policies.heads import AUTO, HeadSettings
from realward_sim.interfaces import Command, IdleKeys, StateTree, TaskSettings, native

MAX_ROLLOUT_SAMPLES = 2**23
NORMALISER_STRIDE = 8  # neighbouring steps are alike, so it learns from every 8th


class APGSettings(AlgoSettings):
    """`algo=apg`."""

    rollout_steps: Annotated[int, Field(ge=1, le=500)]
    rollouts: Annotated[int, Field(ge=1, le=1000)]
    learning_rate: LearningRate
    final_learning_rate: Fraction
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]]
    weight_decay: NonNegativeFloat
    discount: Annotated[float, Field(ge=0.9, le=1)]  # less would underflow over a long rollout
    action_noise: NonNegativeFloat
    saturation_weight: NonNegativeFloat
    max_world_gradient: PositiveFloat
    max_gradient_norm: PositiveFloat
    usual_steps: PositiveInt
    otherwise: str | None

    @model_validator(mode="after")
    def _rollout_fits(self) -> Self:
        if (samples := self.num_envs * self.rollout_steps) > MAX_ROLLOUT_SAMPLES:
            raise ValueError(
                f"num_envs * rollout_steps is {samples:,}; the limit is {MAX_ROLLOUT_SAMPLES:,}"
            )
        return self

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("steps") != self.usual_steps:
            yield ["usual_steps"], "this run has its own `steps`"

    @override
    def obstacle(self, task: TaskSettings, head: HeadSettings, device: str) -> str | None:
        if head != AUTO:
            return "it learns no distribution, and so has no use for head="
        if device != "cpu":
            return "on a GPU its many small steps would run one by one"
        return task.gradient_obstacle()

    @override
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps * self.rollouts

    @override
    def shard_multiple(self) -> int:
        return 1

    @override
    def build(self, context: TrainingContext, seed: int) -> "APG":
        return APG(self, context, seed)


class APG(Learner):
    """Climbs the gradient of the discounted return of short rollouts. It needs no critic."""

    saved = ("optimiser",)

    def __init__(self, settings: APGSettings, context: TrainingContext, seed: int) -> None:
        super().__init__(context, seed)
        self.settings, self.actor = settings, self.policy.network
        self._require_differentiable_actions()
        self.optimiser = Adam(
            self.actor.parameters(),
            betas=settings.betas,
            weight_decay=settings.weight_decay,
            max_norm=settings.max_gradient_norm,
        )
        self.unrolled = Unrolled(self.interaction, settings.rollout_steps, settings.discount)
        if self.unrolled.obstacle and native.runs_on(self.device):
            why = f"This policy cannot be compiled: {self.unrolled.obstacle}."
            print(f"Note: {why} Training takes several times as long.", file=sys.stderr)

    @override
    def iterate(self, progress: float) -> dict[str, float]:
        settings, rows = self.settings, []
        rate = linear(settings.learning_rate, settings.final_learning_rate, progress)
        set_learning_rate(self.optimiser, rate)
        for _ in range(settings.rollouts):
            rollout = self.unrolled.collect(settings.action_noise, self.random)
            rows.append(self.learn(rollout))
        seen = rollout[ACTOR][::NORMALISER_STRIDE].flatten(0, 1)
        self.actor.normaliser.update(seen, ranks=self.ranks)
        size, saturation = self.ranks.mean(torch.stack(rows)).tolist()
        return {
            "apg/action_gradient": size,
            "apg/saturation": saturation,
            "apg/learning_rate": rate,
        }

    def learn(self, rollout: Batch) -> Tensor:
        """Take one step, and return the usual size of a world's gradient and the saturation."""
        settings, limits = self.settings, self.policy.action_map
        # A tumbling world's gradient can be huge, so each world's is held near the usual size.
        sizes = rollout["action_gradient"].square().mean(dim=(0, 2)).sqrt().nan_to_num(torch.inf)
        usual = sizes.median().clamp(1e-12, 1e12)
        share = (settings.max_world_gradient / sizes).clamp(max=1 / usual)[:, None]
        by_action, by_hidden = (
            (share * rollout[name]).nan_to_num(0, 0, 0).flatten(0, 1)
            for name in ("action_gradient", "hidden_gradient")
        )
        features, hidden = (rollout[name].flatten(0, 1) for name in (ACTOR, "hidden"))
        action, hidden = self.actor({VECTOR: features}, hidden)
        gain = (action * by_action).sum() + (hidden * by_hidden).sum()
        # A clipped action has no gradient of its own to bring it back.
        saturation = (
            (action - action.detach().clamp(limits.action_low, limits.action_high)).square().sum()
        )
        self.optimiser.zero_grad()
        ((settings.saturation_weight * saturation - gain) / len(action)).backward()
        self.ranks.average_gradients(self.optimiser.weights, torch.ones((), device=self.device))
        self.optimiser.step()
        return torch.stack([usual, saturation.detach() / len(action)])

    @override
    def own_state(self) -> StateTree:
        return super().own_state() | {"unrolled": self.unrolled.state_dict()}

    @override
    def load_state_dict(self, state: StateTree) -> None:
        super().load_state_dict(state)
        self.unrolled.load_state_dict(state["unrolled"])

    def _require_differentiable_actions(self) -> None:
        if self.policy.features.shapes.keys() != {VECTOR}:
            raise InputError("algo=apg cannot train a policy that sees images. Use algo=ppo.")
        features = {VECTOR: torch.zeros(1, self.policy.features.size, device=self.device)}
        hidden = torch.zeros(1, self.actor.hidden_size, device=self.device)
        if not self.actor(features, hidden)[0].requires_grad:
            raise InputError("algo=apg needs a head whose `mode` has a gradient. Use algo=ppo.")
