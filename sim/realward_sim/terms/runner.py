"""Runs a task's terms on its state, one table at a time."""

import json
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from realward_hardware.errors import InputError
from realward_sim.interfaces import EnvSpec, StateTree, Tensors
from realward_sim.interfaces.saved_state import StateError
from realward_sim.terms.checks import ResultChecks
from realward_sim.terms.guard import Loan
from realward_sim.terms.registry import OUTCOMES, RESERVED, TABLES
from realward_sim.terms.state import State, where
from realward_sim.terms.tables import Entry, TermTables


class TermRunner:
    """The torch terms of one environment. `metrics` collects what they log, each (worlds,).

    The rewards in `fused_rewards` come from a kernel, and are the first columns of the reward
    terms. A dropped one keeps its column, with a weight of 0.
    """

    def __init__(
        self, task: TermTables, state: State, spec: EnvSpec, fused_rewards: Sequence[str] = ()
    ) -> None:
        self.state, self.checks = state, ResultChecks(state)
        self.metrics: dict[str, Tensor] = {}
        self._channels = {channel.name: channel for channel in spec.observations}
        entries = task.entries(*TABLES)
        self.tables = {t: [e for e in entries if e.table == t and e.term.function] for t in TABLES}
        self.tables["terminations"].sort(key=lambda entry: OUTCOMES.index(entry.term.outcome))
        self.tables["sensors"].sort(key=lambda entry: list(self._channels).index(entry.name))
        outcomes = [entry.term.outcome for entry in self.tables["terminations"]]
        self._outcome_counts = [outcomes.count(outcome) for outcome in OUTCOMES]
        state.parameters = {f"{e.key}.{k}": v for e in entries for k, v in e.parameters.items()}
        for entry in self.tables["commands"]:
            state.commands[entry.name] = state.zeros(*self._channels[entry.name].shape)

        self.reward_names = (*fused_rewards, *(entry.name for entry in self.tables["reward"]))
        self._weights = [task.weight(name) for name in self.reward_names]
        self.reward_weights = torch.tensor(self._weights, device=state.device)
        paid = {e.name for e in entries if e.table == "reward" and e.term.on_failure}
        self._unpaid_on_failure = state.constant(*(n not in paid for n in self.reward_names)) > 0

    def judge(self, invalid: Tensor, timed_out: Tensor) -> None:
        """Run the terminations, and set the state's four flags. At most one is set in a world."""
        state, entries, valid = self.state, self.tables["terminations"], ~invalid
        state.invalid = invalid
        rows = [self.checks.checked(e, self._call(e), dtype=torch.bool) for e in entries]
        fired = torch.stack(rows) & valid if rows else valid[None][:0]
        failed, succeeded, cut = (part.any(dim=0) for part in fired.split(self._outcome_counts))
        state.failed, state.succeeded = failed, succeeded & ~failed
        state.truncated = (timed_out | cut) & valid & ~(failed | succeeded)
        self.metrics |= zip((f"termination/{e.name}" for e in entries), fired.float(), strict=True)

    def rewards(self, fused: Tensor | None = None) -> Tensor:
        """Return the unweighted rewards, (worlds, terms), after `judge`."""
        state = self.state
        columns = [] if fused is None else list(fused.unbind(dim=1))
        columns += [self.checks.checked(e, self._call(e)) for e in self.tables["reward"]]
        earned = torch.stack(columns, dim=1) if columns else state.zeros(0)
        unpaid = state.invalid[:, None] | (state.failed[:, None] & self._unpaid_on_failure)
        return earned.masked_fill_(unpaid, 0.0)

    def draw_commands(self, starting: Tensor | None = None) -> None:
        """Draw commands for the worlds that are `starting`, or else where they are due."""
        commands = self.state.commands
        for entry in self.tables["commands"]:
            name = entry.name
            if starting is None:
                self.metrics[f"command/{name}"] = _size(commands[name])
            if (due := self._due(entry) if starting is None else starting) is not None:
                commands[name] = where(due, self._channel(entry), commands[name])

    def run_events(self, starting: Tensor | None = None) -> None:
        """Run the events of the worlds that are `starting`, or else the timed ones that are due."""
        for entry in self.tables["events"]:
            if starting is None:
                due = self._due(entry)
            else:
                due = starting if self._value(entry, "mean_seconds") is None else None
            if due is not None:
                self._run_event(entry, due)
                self.metrics[f"event/{entry.name}"] = due.float()

    def follow_curriculum(self) -> None:
        """Run the curricula, and bring `reward_weights` up to date."""
        for entry in self.tables["curriculum"]:
            level = self._call(entry)
            if isinstance(level, int | float):
                level = self.state.zeros().fill_(level)
            if level is not None:
                self.metrics[f"curriculum/{entry.name}"] = self.checks.checked(entry, level)
        if self.state.changes:
            self._update_weights()

    def forget(self, starting: Tensor) -> None:
        """Clear the memory of worlds that have begun a new episode, and are valid again."""
        self.state.invalid = self.state.invalid & ~starting
        for values, is_kept in self.state.memories.values():
            if not is_kept:
                values.copy_(where(starting, 0.0, values))

    def sense(self, channels: Tensors) -> dict[str, Tensor]:
        """Return the commands and the sensors' readings, given the simulator's own channels."""
        state = self.state
        state.channels = ChainMap(state.commands, channels)  # type: ignore[arg-type]
        readings = {entry.name: self._channel(entry) for entry in self.tables["sensors"]}
        for entry in self.tables["sensors"]:
            if not entry.term.keys:  # a family's own noise is not worth the time
                self.metrics[f"sensor/{entry.name}"] = _size(readings[entry.name]).nan_to_num()
        return state.commands | readings

    def sense_again(self, channels: Tensors, starting: Tensor, last: Tensors) -> dict[str, Tensor]:
        """Like `sense`, after a reset within the same step; `last` has the readings before it."""
        sensors = self.tables["sensors"]
        remembered = self._copy_memories() if sensors else {}
        readings = self.sense(channels)
        if sensors and self.state.memories:  # worlds that go on must not count this step twice
            self._restore_memories(remembered, starting)
            readings |= {e.name: where(starting, readings[e.name], last[e.name]) for e in sensors}
        return readings

    def state_dict(self) -> StateTree:
        """Return what the terms carry from step to step."""
        self.checks.require_finite()
        state = self.state
        return {
            "env_steps": state.env_steps,
            "random": state.random.get_state(),
            "commands": {name: value.clone() for name, value in state.commands.items()},
            # These two grow as terms run, so they are not tables, whose keys must match on loading.
            "memories": [[name, v.clone(), kept] for name, (v, kept) in state.memories.items()],
            "changes": json.dumps(state.changes),
        }

    def require_loadable(self, saved: StateTree) -> None:
        """Raise StateError if the saved memories are not for this many worlds."""
        for name, values, _ in saved["memories"]:
            if len(values) != self.state.num_envs:
                raise StateError(f"the memory {name} is for {len(values)} worlds")

    def load_state_dict(self, saved: StateTree) -> None:
        """Continue exactly from what `state_dict` gave."""
        state, device = self.state, self.state.device
        state.env_steps, state.changes = saved["env_steps"], json.loads(saved["changes"])
        state.random.set_state(saved["random"])
        state.commands = {k: v.to(device, copy=True) for k, v in saved["commands"].items()}
        state.memories = {k: (v.to(device, copy=True), kept) for k, v, kept in saved["memories"]}
        self._update_weights()

    def _value(self, entry: Entry, parameter: str) -> Any:
        return self.state.changes.get(f"{entry.key}.{parameter}", entry.parameters[parameter])

    def _call(self, entry: Entry) -> Any:
        assert entry.term.function
        arguments = {k: self._value(entry, k) for k in entry.parameters if k not in RESERVED}
        state = self.state
        state.name = entry.name
        loan = None if entry.term.is_built_in else Loan(state, entry)
        try:
            result = entry.term.function(loan.view() if loan else state, **arguments)
        except Exception as error:
            error.add_note(f"This happened in the term task.{entry.key}.")
            raise
        for name, value in loan.changed_parts().items() if loan else ():
            before = getattr(state, name)
            like = tuple(before.shape[1:]), before.dtype
            state.shift(name, self.checks.checked(entry, value, *like, f"set {name} to") - before)
        return result

    def _channel(self, entry: Entry) -> Tensor:
        channel = self._channels[entry.name]
        dtype = getattr(torch, channel.dtype)
        return self.checks.checked(entry, self._call(entry), channel.shape, dtype)

    def _due(self, entry: Entry) -> Tensor | None:
        if (mean_seconds := self._value(entry, "mean_seconds")) is None:
            return None
        return self.state.uniform() < 1 / max(mean_seconds * self.state.rate_hz, 1)

    def _run_event(self, entry: Entry, due: Tensor) -> None:
        """An event changes all worlds, in place or by assignment. That is undone where not due."""
        state, remembered = self.state, self._copy_memories()
        live = {name: getattr(state, name) for name in state.writable}
        before = {name: values.clone() for name, values in live.items()}
        if self._call(entry) is not None:
            raise InputError(
                f"task.{entry.key} returned a value. An event should return nothing, and change "
                f"one of the state's {', '.join(state.writable + state.writable_parts)}."
            )
        for name, values in live.items():
            like = tuple(values.shape[1:]), values.dtype
            after = self.checks.checked(entry, getattr(state, name), *like, f"set {name} to")
            values.copy_(where(due, after, before[name]))
            setattr(state, name, values)
        self._restore_memories(remembered, due)
        state.refresh()

    def _copy_memories(self) -> dict[str, Tensor]:
        return {name: values.clone() for name, (values, _) in self.state.memories.items()}

    def _restore_memories(self, copies: Tensors, except_in: Tensor) -> None:
        for name, (values, _) in self.state.memories.items():
            values.copy_(where(~except_in, copies.get(name, 0.0), values))

    def _update_weights(self) -> None:
        for index, name in enumerate(self.reward_names):
            key = f"reward.{name}.weight"
            weight: Any = self.state.changes.get(key, self.state.parameters.get(key, 0.0))
            if weight != self._weights[index]:
                self._weights[index] = weight
                self.reward_weights[index : index + 1].fill_(weight)  # no copy from the host


def _size(channel: Tensor) -> Tensor:
    return channel.flatten(1).float().abs().mean(dim=1)
