"""The decorators that offer a function to configs as a term, and the lookup of terms by name."""

import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import create_model

from realward_hardware.errors import InputError
from realward_sim.interfaces import Mirror, Settings
from realward_sim.terms.state import State

TABLES = ("reward", "terminations", "events", "commands", "curriculum", "sensors")
RESERVED = ("term", "weight", "mean_seconds")  # an entry's own keys, beside a term's parameters
Outcome = Literal["failure", "success", "time_out"]
OUTCOMES: tuple[Outcome, ...] = typing.get_args(Outcome)
Function = Callable[..., Any]
Keys = Mapping[str, str] | None


@dataclass(frozen=True)
class Term:
    """A registered term. The decorators' arguments explain the fields after `parameters`."""

    name: str
    module: str
    function: Function | None  # None if a kernel computes it
    parameters: type[Settings] = Settings
    keys: Mapping[str, str] = field(default_factory=dict)
    on_failure: bool = False
    outcome: Outcome = "failure"
    mean_seconds: float | None = None
    shape: tuple[int, ...] | None = None
    unit: str = ""
    mirror: Mirror | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether Realward ships it."""
        return self.module.startswith("realward_sim.")


_TERMS: dict[tuple[str, type], dict[str, Term]] = {}  # by table and state class


def reward(
    function: Function | None = None, /, *, on_failure: bool = False, keys: Keys = None
) -> Any:
    """Offer `function(state, **parameters)`, which gives (worlds,) floats, to `task.reward`.

    The step on which an episode fails earns it only with `on_failure`. For every kind of term,
    the annotation of `state` says which family it suits, and `keys` maps a parameter to another
    key of the task that holds its value.
    """
    return _offer("reward", function, keys, on_failure=on_failure)


def termination(
    function: Function | None = None, /, *, outcome: Outcome = "failure", keys: Keys = None
) -> Any:
    """Offer a function that gives (worlds,) bools, true to end an episode, to `task.terminations`.

    No reward follows a "failure" or a "success". After a "time_out", learners bootstrap.
    """
    if outcome not in OUTCOMES:
        raise InputError(f"A termination's outcome is one of {OUTCOMES}, and not {outcome!r}.")
    return _offer("terminations", function, keys, outcome=outcome)


def event(
    function: Function | None = None, /, *, mean_seconds: float | None = None, keys: Keys = None
) -> Any:
    """Offer a function that changes the state to `task.events`.

    It changes every world, and the change is kept in those where the event is due: when an
    episode begins, or else at random times that are `mean_seconds` apart (0 for every step).
    """
    return _offer("events", function, keys, mean_seconds=mean_seconds)


def command(
    function: Function | None = None,
    /,
    *,
    mean_seconds: float | None = None,
    shape: tuple[int, ...] | None = None,
    unit: str = "",
    mirror: Mirror | None = None,
    keys: Keys = None,
) -> Any:
    """Offer a function that draws a goal for every world to `task.commands`.

    A world takes a new goal when an episode begins, and at random times that are `mean_seconds`
    apart (0 for every step). The goal is the channel of the entry's name, as for a sensor.
    """
    channel = {"shape": shape, "unit": unit, "mirror": mirror}
    return _offer("commands", function, keys, mean_seconds=mean_seconds, **channel)


def sensor(
    function: Function | None = None,
    /,
    *,
    shape: tuple[int, ...] | None = None,
    unit: str = "",
    mirror: Mirror | None = None,
    keys: Keys = None,
) -> Any:
    """Offer a function that gives (worlds, *shape) readings to `task.sensors`.

    The readings are the channel of the entry's name. A new channel needs a `shape`, and for a
    symmetric policy a `mirror`. One that exists has its exact value in `state.channels`.
    """
    return _offer("sensors", function, keys, shape=shape, unit=unit, mirror=mirror)


def curriculum(function: Function | None = None, /, *, keys: Keys = None) -> Any:
    """Offer a function that adjusts training to `task.curriculum`.

    It runs after each step of training, before finished worlds are reset, and may call
    `state.set`. It returns what to log: a number, (worlds,) floats, or None.
    """
    return _offer("curriculum", function, keys)


def fused(table: str, state: type[State], name: str, *keys: str, on_failure: bool = False) -> None:
    """Offer a term that the family's own kernel computes, from these keys of the task."""
    term = Term(name, state.__module__, None, Settings, {key: key for key in keys}, on_failure)
    _TERMS.setdefault((table, state), {})[name] = term


def offered(table: str, state: type[State]) -> dict[str, Term]:
    """Return the terms that a family can use in one table: its own, and those of its bases."""
    found: dict[str, Term] = {}
    for base in reversed(state.__mro__):
        for name, term in _TERMS.get((table, base), {}).items():
            if name in found and term.is_built_in and not found[name].is_built_in:
                raise InputError(_taken(table, found[name], term))
            found[name] = term
    return found


def families_with(table: str, name: str) -> list[str]:
    """Return the names of the state classes for which a term of this name is registered."""
    return sorted({s.__name__ for (t, s), terms in _TERMS.items() if t == table and name in terms})


def _offer(table: str, function: Function | None, keys: Keys, **options: Any) -> Any:
    def register(function: Function) -> Function:
        state, parameters = _signature(function)
        module, name = function.__module__, function.__name__
        term = Term(name, module, function, parameters, keys or {}, **options)
        known = _TERMS.setdefault((table, state), {})
        if known.get(name, term).module != module:  # a notebook's cell may run again
            raise InputError(_taken(table, term, known[name]))
        known[name] = term
        return function

    if function is not None and not inspect.isfunction(function):
        raise InputError(f"A term is a function, and takes its name. {function!r} is not one.")
    return register if function is None else register(function)


def _signature(function: Function) -> tuple[type[State], type[Settings]]:
    """The state class that a term is for, and a settings class that checks its parameters."""
    name, hints = function.__name__, typing.get_type_hints(function, include_extras=True)
    given = list(inspect.signature(function).parameters.values())
    state = hints.get(given[0].name, State) if given else None
    if not (isinstance(state, type) and issubclass(state, State)):
        raise InputError(
            f"The term {name} must take the state first, annotated with a subclass of terms.State "
            "or not at all."
        )
    fields: dict[str, Any] = {}
    for each in given[1:]:
        if each.name in RESERVED:
            raise InputError(f"The term {name} cannot call a parameter {each.name!r}. Rename it.")
        default = ... if each.default is each.empty else each.default
        fields[each.name] = hints.get(each.name, float if type(default) is float else Any), default
    return state, create_model(name, __base__=Settings, **fields)


def _taken(table: str, new: Term, old: Term) -> str:
    return (
        f"{new.module} adds {new.name!r} to task.{table}, but {old.module} has a term of that "
        "name. Choose another name."
    )
