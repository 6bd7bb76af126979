"""The environment that runs a task's terms around a family's physics."""

from abc import abstractmethod
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.interfaces import Env, EnvSpec, StateTree, Step, Tensors, graphs
from realward_sim.terms.runner import TermRunner
from realward_sim.terms.shared import raise_weight
from realward_sim.terms.state import State, where
from realward_sim.terms.tables import TermTables

FamilyState = TypeVar("FamilyState", bound=State)


def overlaid(channels: Tensors, readings: dict[str, Tensor]) -> Tensors:
    """Return `channels` with the terms' `readings` in place. Lazy channels stay unread."""
    if not readings:
        return channels
    return channels | readings if isinstance(channels, dict) else ChainMap(readings, channels)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Advanced:
    """What a family's physics reports of one step. Each tensor has one row for each world."""

    invalid: Tensor  # bool: the state or the command is not finite
    timed_out: Tensor | None = None  # bool; given by a family that keeps its own episode clock
    rewards: Tensor | None = None  # (worlds, fused rewards), unweighted
    metrics: Tensors = field(default_factory=dict)
    constraints: Tensor | None = None


class TermEnv(Env, Generic[FamilyState]):
    """An `Env` whose rewards, terminations, events, commands, curricula and sensors are terms.

    A family gives the physics: `_advance`, `_restart`, `_observe`, `_save` and `_load`. With
    `episode_steps`, this class keeps the episode clock, and `stagger` cuts each world's first
    episode short at random, so that the worlds do not all end together.
    """

    def __init__(
        self,
        task: TermTables,
        state: FamilyState,
        spec: EnvSpec,
        *,
        fused_rewards: Sequence[str] = (),
        episode_steps: int | None = None,
        stagger: bool = False,
    ) -> None:
        self.state, self.spec = state, spec
        self.num_envs, self.device = state.num_envs, state.device
        self.terms = TermRunner(task, state, spec, fused_rewards)
        self.reward_names, self.reward_weights = self.terms.reward_names, self.terms.reward_weights
        self._episode_steps, self._stagger, self._shards = episode_steps, stagger, 1
        self._step_limits = state.zeros()

    @abstractmethod
    def _advance(self, commands: Tensors) -> Advanced:
        """Simulate one control period. Reset no world."""

    @abstractmethod
    def _restart(self, worlds: Tensor) -> None:
        """Begin new episodes where the (worlds,) mask is set."""

    @abstractmethod
    def _observe(self) -> Tensors:
        """The simulator's channels now. A later `_restart` must leave these tensors as they are."""

    @abstractmethod
    def _save(self) -> StateTree:
        """The family's part of `state_dict`."""

    @abstractmethod
    def _load(self, saved: StateTree) -> None:
        """Continue from what `_save` gave, or raise StateError and change nothing."""

    def _restart_all(self, worlds: Tensor) -> None:
        """What `reset` does in place of `_restart`, for a family that tells the two apart."""
        self._restart(worlds)

    def _observe_final(self) -> Tensors:
        """The channels before the reset, for a family that keeps those in buffers of their own."""
        return self._observe()

    def _use_commands(self, starting: Tensor | None) -> None:
        """Hand `state.commands` to the simulator, for a family whose kernel reads them."""

    def _without_nan(self, final: Tensors, seen: Tensors, invalid: Tensor) -> Tensors:
        """An invalid world has no last observation, so its new episode's first stands in."""
        return {name: where(invalid, value, final[name]) for name, value in seen.items()}

    @override
    def reset(self) -> Tensors:
        everyone = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        self._begin(everyone, self._restart_all)
        if self._episode_steps and self._stagger:
            self._step_limits = (self.state.uniform() * self._episode_steps).floor() + 1
        channels = self._observe()
        return overlaid(channels, self.terms.sense(channels))

    @override
    def step(self, commands: Tensors) -> Step:
        state, terms = self.state, self.terms
        terms.metrics = {}
        if self._episode_steps:
            state.steps = state.steps + 1
        advanced = self._advance(commands)
        invalid, timed_out = advanced.invalid, advanced.timed_out
        terms.judge(invalid, state.steps >= self._step_limits if timed_out is None else timed_out)
        earned = terms.rewards(advanced.rewards)
        terminated, truncated = state.failed | state.succeeded, state.truncated
        self._disturb(None)
        channels = self._observe_final()
        final = overlaid(channels, terms.sense(channels))
        self._count_step()
        ended = terminated | truncated | invalid
        self._begin(ended, self._restart)
        channels = self._observe()
        seen = overlaid(channels, terms.sense_again(channels, ended, final))
        return Step(
            observation=seen,
            reward=earned @ self.reward_weights,
            reward_terms=earned,
            terminated=terminated,
            truncated=truncated,
            invalid=invalid,
            final_observation=self._without_nan(final, seen, invalid),
            metrics={**advanced.metrics, **terms.metrics},
            constraints=advanced.constraints,
        )

    @override
    def state_dict(self) -> StateTree:
        saved = self.terms.state_dict()
        if self._episode_steps:
            saved |= {"steps": self.state.steps.clone(), "step_limits": self._step_limits.clone()}
        return self._save() | {"terms": saved}

    @override
    def load_state_dict(self, state: StateTree) -> None:
        saved = state["terms"]
        self.terms.require_loadable(saved)
        self._load({name: part for name, part in state.items() if name != "terms"})
        self.terms.load_state_dict(saved)
        if self._episode_steps:
            self.state.steps = saved["steps"].to(self.device, copy=True)
            self._step_limits = saved["step_limits"].to(self.device, copy=True)
        self.state.refresh()

    @override
    def share_run(self, shards: int, env_steps: int) -> None:
        self._shards, self.state.env_steps = shards, env_steps

    @override
    def check(self) -> None:
        self.terms.checks.require_finite()

    @override
    def generators(self) -> list[torch.Generator]:
        return [self.state.random]

    def _terms_obstacle(self) -> str | None:
        """The `capture_obstacle` of a family whose own physics can be replayed."""
        for entry in (entry for table in self.terms.tables.values() for entry in table):
            if not entry.term.is_built_in:
                return f"task.{entry.key} is your own term, whose Python a replay would skip"
            if entry.term.function is raise_weight:
                return f"task.{entry.key} changes a weight from the host"
        return None

    def _prolong(self, world: int) -> None:
        """Put this world's time limit a whole episode ahead, while a user drives it."""
        self._step_limits[world] = self.state.steps[world] + (self._episode_steps or 0)

    def _count_step(self) -> None:
        self.terms.follow_curriculum()
        graphs.on_host(self._add_steps)

    def _add_steps(self) -> None:
        self.state.env_steps += self.num_envs * self._shards

    def _disturb(self, starting: Tensor | None) -> None:
        self.terms.draw_commands(starting)
        self._use_commands(starting)
        self.terms.run_events(starting)

    def _begin(self, worlds: Tensor, restart: Callable[[Tensor], None]) -> None:
        if self._episode_steps:
            self.state.steps = self.state.steps.masked_fill(worlds, 0)
            self._step_limits = self._step_limits.masked_fill(worlds, self._episode_steps)
        self.terms.forget(worlds)
        restart(worlds)
        self.state.refresh()
        self._disturb(worlds)
