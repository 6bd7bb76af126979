"""The six tables of a task's config, and the terms and parameters that their entries name."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import ConfigDict, NonNegativeFloat, ValidationError, model_validator
from typing_extensions import override

from realward_hardware.channels import Channel
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Command, EnvSpec, IdleKeys, Settings
from realward_sim.terms import registry
from realward_sim.terms.registry import TABLES, Term
from realward_sim.terms.state import State

RAISE_WEIGHT = "raise_weight"  # the term of a curriculum's entry that has a reward's name


class Table(Settings):
    """Entries by name: a term's parameters, a reward's weight, or null for a dropped term.

    A subclass may declare fields, which are ordinary settings and not entries.
    """

    model_config = ConfigDict(extra="allow")

    @property
    def entries(self) -> Mapping[str, Any]:
        """The entries as the config gives them."""
        return self.model_extra or {}


class _Weighted(Settings):
    weight: float


class _Timed(Settings):
    mean_seconds: NonNegativeFloat | None


_OPTIONS: dict[str, type[Settings]] = {"reward": _Weighted, "events": _Timed, "commands": _Timed}


@dataclass(frozen=True)
class Entry:
    """A term in use, with its checked parameters. They include `weight` or `mean_seconds`."""

    table: str
    name: str
    term: Term
    parameters: Mapping[str, Any]

    @property
    def key(self) -> str:
        """Its key within the task, such as `reward.slip`."""
        return f"{self.table}.{self.name}"


class TermTables(Settings):
    """The settings that every term-based task has. `state` is the class that its terms read."""

    state: ClassVar[type[State]]

    reward: Table
    terminations: Table
    events: Table
    commands: Table
    curriculum: Table
    sensors: Table
    left_out: tuple[str, ...] = ()  # entries of a stored config whose code is not loaded

    @model_validator(mode="after")
    def _names_known_terms(self) -> Self:
        self.entries(*TABLES)
        return self

    def entries(self, *tables: str) -> list[Entry]:
        """Return the terms in use. Raises InputError for an unknown term or a bad parameter.

        Rewards keep the config's order. The rest are sorted, so that their random draws do not
        depend on how a config was stored.
        """
        found = []
        for table in tables:
            names = list(getattr(self, table).entries)
            for name in names if table == "reward" else sorted(names):
                if self._is_listed(table, name) and (entry := self._entry(table, name)):
                    found.append(entry)
        return found

    def fuses(self, table: str, name: str) -> bool:
        """Return whether the built-in term of this name is in use, and not dropped or replaced."""
        if not self._is_listed(table, name):
            return False
        given = getattr(self, table).entries[name]
        return not isinstance(given, Mapping) or given.get("term", name) == name

    def weight(self, name: str) -> float:
        """Return a reward's configured weight, which is 0 if it is not in use."""
        entry = self._entry("reward", name) if self._is_listed("reward", name) else None
        return entry.parameters["weight"] if entry else 0.0

    def without(self, *keys: str) -> Self:
        """Return a copy without some tables, such as `curriculum`, or entries of them."""
        return self.model_copy(update={"left_out": (*self.left_out, *keys)})

    def extend(self, spec: EnvSpec) -> EnvSpec:
        """Add the channels that command and sensor terms bring. They are simulator-only."""
        channels, mirrors = {c.name: c for c in spec.observations}, dict(spec.mirrors)
        for entry in self.entries("commands", "sensors"):
            name, term = entry.name, entry.term
            if name in channels and term.shape not in (None, channels[name].shape):
                raise InputError(
                    f"task.{entry.key} has the shape {term.shape}, but the channel that it "
                    f"replaces has {channels[name].shape}."
                )
            if name not in channels:
                if term.shape is None:
                    raise InputError(
                        f"task.{entry.key}: the task has no channel {name!r}. "
                        f"{suggest(name, channels)} To add one, give the decorator its shape=."
                    )
                channels[name] = Channel(name, tuple(term.shape), term.unit)
                mirrors |= {name: term.mirror} if term.mirror and mirrors else {}
        return dataclasses.replace(spec, observations=tuple(channels.values()), mirrors=mirrors)

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        yield list(self.left_out), "its code is not loaded. Name its module in plugins=[...]"
        if command.verb == "eval":
            yield ["curriculum"], "only training uses it"
        read = {key for entry in self.entries(*TABLES) for key in entry.term.keys.values()}
        for table in TABLES:
            for name, term in registry.offered(table, self.state).items():
                unread = [key for key in term.keys.values() if key not in read]
                yield unread, f"it is for the term {name} in task.{table}, which is not in use"

    def _is_listed(self, table: str, name: str) -> bool:
        skipped = table in self.left_out or f"{table}.{name}" in self.left_out
        return not skipped and getattr(self, table).entries.get(name) is not None

    def _entry(self, table: str, name: str) -> Entry | None:
        key, given = f"task.{table}.{name}", getattr(self, table).entries[name]
        known = registry.offered(table, self.state)
        values = dict(given) if isinstance(given, Mapping) else {}
        chosen = str(values.pop("term", name))
        if table == "curriculum" and chosen not in known and chosen in self.reward.entries:
            if not self._is_listed("reward", name):
                return None
            chosen = RAISE_WEIGHT
        if chosen not in known:
            raise InputError(f"{key}: {self._unknown(table, chosen)}")
        term = known[chosen]
        if term.function is None and chosen != name:
            raise InputError(f"{key}: a kernel computes {chosen!r}, so it keeps that name.")
        if table == "reward" and chosen != name and name in known and not known[name].function:
            raise InputError(f"{key}: a kernel computes {name!r}. Give your term another name.")
        if table == "reward" and not isinstance(given, Mapping):
            values["weight"] = given
        elif not isinstance(given, Mapping):
            raise InputError(
                f"{key}={given!r} is not possible. Give it {{}} or the term's parameters, or null "
                "to drop it."
            )
        return Entry(table, name, term, self._parameters(key, table, term, values))

    def _unknown(self, table: str, name: str) -> str:
        if others := registry.families_with(table, name):
            return f"that term reads a {others[0]}, and this task has a {self.state.__name__}."
        known = [*registry.offered(table, self.state), *type(getattr(self, table)).model_fields]
        known += self.reward.entries if table == "curriculum" else []
        advice = f"{suggest(name, known)} " if known else ""
        return (
            f"there is no term {name!r}. {advice}For a term of your own, name its module in "
            "plugins=[...]."
        )

    def _parameters(
        self, key: str, table: str, term: Term, values: dict[str, Any]
    ) -> dict[str, Any]:
        for parameter, other in term.keys.items():
            if parameter in values:
                raise InputError(f"{key}.{parameter} is not a key. Set task.{other}.")
        schemas = [term.parameters]
        if table in _OPTIONS and (term.function or table == "reward"):
            schemas.append(_OPTIONS[table])
        known = [name for schema in schemas for name in schema.model_fields]
        for name in values.keys() - set(known):
            advice = suggest(name, known) if known else "It takes none."
            raise InputError(f"{key} has no parameter {name!r}. {advice}")
        values = {"mean_seconds": term.mean_seconds, **values}
        for parameter, other in term.keys.items():
            values[parameter] = functools.reduce(getattr, other.split("."), self)
        return {name: value for schema in schemas for name, value in _checked(key, schema, values)}


def _checked(
    key: str, schema: type[Settings], values: Mapping[str, Any]
) -> Iterator[tuple[str, Any]]:
    try:
        return iter(schema(**{k: v for k, v in values.items() if k in schema.model_fields}))
    except ValidationError as error:
        problem = error.errors()[0]
        key = f"{key}.{problem['loc'][0]}"
        if problem["type"] == "missing":
            raise InputError(f"{key} needs a value.") from None
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(f"{key}={problem['input']!r} is not possible: {reason}.") from None
