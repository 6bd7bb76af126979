"""An Isaac simulation as an `Env`."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import EnvSpec, Step, Tensors
from realward_sim.interfaces.env import UnsavableEnv
from realward_sim.isaac.simulation import Groups, Simulation, Transition, flat

OBSERVATION, CRITIC_OBSERVATION, ACTION = "observation", "critic_observation", "action"
USUAL_CRITIC_GROUP = "critic"


class Wiring(Protocol):
    """How a simulation's values become channels, and commands its actions."""

    spec: EnvSpec
    needs_only_groups: bool  # else there is no observation from before a reset

    def observe(self, groups: Groups) -> dict[str, Tensor]:
        """Return the channels for the simulation's observation groups."""

    def action(self, commands: Tensors) -> Tensor:
        """Return the simulation's flat action for the commands."""


class GroupWiring:
    """Passes the task's own observation vectors and actions through unchanged."""

    needs_only_groups = True

    def __init__(
        self, simulation: Simulation, actor: str, critic: str | None, action_limit: float
    ) -> None:
        groups = simulation.reset(0)
        if critic is None:
            critic = USUAL_CRITIC_GROUP if USUAL_CRITIC_GROUP in groups else actor
        for key, name in (("actor_group", actor), ("critic_group", critic)):
            if name not in groups:
                raise InputError(
                    f"task.{key}={name}: the task has no such observation group. "
                    f"{suggest(name, groups)}"
                )
        self._groups = {OBSERVATION: actor, CRITIC_OBSERVATION: critic}
        seen = tuple(Channel(name, (v.shape[1],)) for name, v in self.observe(groups).items())
        low, high = (
            np.where(np.isfinite(bound), bound, sign * action_limit)
            for sign, bound in zip((-1, 1), simulation.action_bounds, strict=True)
        )
        low_list, high_list, rest = (tuple(v.tolist()) for v in (low, high, np.clip(0, low, high)))
        action = Channel(ACTION, low.shape, low=low_list, high=high_list, default=rest)
        self.spec = EnvSpec(
            None, simulation.rate_hz, seen, (action,), terms=simulation.terms(actor)
        )

    def observe(self, groups: Groups) -> dict[str, Tensor]:
        """Return the actor's and the critic's groups as flat vectors."""
        return {channel: flat(groups[name]) for channel, name in self._groups.items()}

    def action(self, commands: Tensors) -> Tensor:
        """Return the `action` command as it is."""
        return commands[ACTION]


class IsaacEnv(UnsavableEnv):
    """An Isaac simulation as a batched environment.

    A world that goes NaN is flagged twice: on that step, and on the next, which resets it.
    """

    reward_names = ("reward",)

    def __init__(self, simulation: Simulation, wiring: Wiring, seed: int, staggered: bool) -> None:
        self.simulation, self._wiring, self.spec = simulation, wiring, wiring.spec
        self.num_envs, self.device = simulation.num_envs, simulation.device
        self.has_final_observation = simulation.has_final_observation and wiring.needs_only_groups
        self.reward_weights = torch.ones(1, device=self.device)
        self._seeds, self._staggered = np.random.default_rng(seed), staggered
        self._broken = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        self._metrics: dict[str, Tensor] = {}
        self._incident: dict[str, Tensor] = {}  # one row of the last world that went NaN

    @override
    def reset(self) -> Tensors:
        seen = self._wiring.observe(self.simulation.reset(int(self._seeds.integers(2**31))))
        if self._staggered:
            self.simulation.stagger()
        self._broken = _not_finite(seen)
        return _zeroed(seen, self._broken)

    @override
    def step(self, commands: Tensors) -> Step:
        action = self._wiring.action(commands)
        invalid = self._broken | ~action.isfinite().all(dim=1)
        self.simulation.expire(invalid)
        result = self.simulation.step(action.masked_fill(invalid[:, None], 0.0))
        ended = result.terminated | result.timed_out
        seen = self._wiring.observe(result.groups)
        final = self._final(result, seen, ended)

        self._broken = _not_finite(seen) | (~ended & ~result.reward.isfinite())
        fresh = (self._broken | _not_finite(final) | ~result.reward.isfinite()) & ~invalid
        invalid = invalid | fresh
        self._remember_incident(fresh, final | {ACTION: action})
        any_ended = ended.any()  # else the log is an old one
        self._metrics = self._metrics | {
            name: value.where(any_ended, self._metrics.get(name, value))
            for name, value in self._scalars(result).items()
        }
        over = result.terminated | (result.timed_out & self.simulation.finite_horizon)
        terms = result.reward.float().masked_fill(invalid, 0.0)[:, None]
        return Step(
            _zeroed(seen, self._broken),
            terms @ self.reward_weights,
            terms,
            over & ~invalid,
            ended & ~over & ~invalid,
            invalid,
            _zeroed(final, invalid) if self.has_final_observation else None,
            self._metrics,
        )

    @override
    def last_invalid_world(self) -> dict[str, Any]:
        rows: dict[str, Any] = {name: value[0].tolist() for name, value in self._incident.items()}
        if (world := rows.pop("world", -1)) < 0:
            return {}
        # As text, since JSON has no NaN.
        return {"world": world, **{name: list(map(str, row)) for name, row in rows.items()}}

    def _final(
        self, result: Transition, seen: dict[str, Tensor], ended: Tensor
    ) -> dict[str, Tensor]:
        if not self.has_final_observation or result.final_groups is None:
            return seen
        last = self._wiring.observe(result.final_groups)
        return {name: torch.where(ended[:, None], last[name], seen[name]) for name in seen}

    def _remember_incident(self, worlds: Tensor, values: Tensors) -> None:
        happened, first = worlds.any(), worlds.int().argmax(dim=0, keepdim=True)
        rows = {name: value.index_select(0, first) for name, value in values.items()}
        rows["world"] = first.where(happened, -1)
        self._incident = {k: v.where(happened, self._incident.get(k, v)) for k, v in rows.items()}

    def _scalars(self, result: Transition) -> dict[str, Tensor]:
        means = {
            name: value.to(self.device, non_blocking=not value.is_cuda).float().mean()
            if isinstance(value, Tensor)
            else torch.full((), float(value), device=self.device)
            for name, value in result.log.items()
            if isinstance(value, Tensor | float | int)
        }
        # A NaN here is a broken world's, and must not be taken for a diverged learner's.
        return {k: v.nan_to_num(0.0, 0.0, 0.0).expand(self.num_envs) for k, v in means.items()}


def _not_finite(channels: Tensors) -> Tensor:
    return ~torch.stack([value.isfinite().all(dim=1) for value in channels.values()]).all(dim=0)


def _zeroed(channels: Tensors, worlds: Tensor) -> dict[str, Tensor]:
    return {name: value.masked_fill(worlds[:, None], 0.0) for name, value in channels.items()}
