"""Lends the state to a user's term, and refuses changes that the term may not make."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch import Tensor

from realward_hardware.errors import InputError, suggest
from realward_sim.terms.state import State
from realward_sim.terms.tables import Entry


class Loan:
    """One call's access to the state. The term is given `view()`.

    What the term may change directly is live. It reads the rest as copies, whose version counters
    show an edit without waiting for a GPU.
    """

    def __init__(self, state: State, entry: Entry) -> None:
        self._state, self._entry = state, entry
        self._live = {"events": state.writable, "curriculum": state.adjustable}.get(entry.table, ())
        self._derived = state.writable_parts if entry.table == "events" else ()
        self._copies: dict[str, tuple[Tensor, int]] = {}  # by name, each with its first version
        self._assigned: dict[str, Any] = {}

    def view(self) -> Any:
        """Return what stands in for the state."""
        return _View(self, type(self._state))

    def read(self, name: str) -> Any:
        """Return the state's attribute as the term may have it."""
        if name in self._assigned:
            return self._assigned[name]
        value = getattr(self._state, name)
        if name == "constant":  # its results are shared between calls
            return lambda *numbers: self.lend(f"constant{numbers}", value(*numbers))
        return value if name in self._live else self.lend(name, value)

    def lend(self, name: str, value: Any) -> Any:
        """Return `value` with a watched copy in place of each tensor."""
        if isinstance(value, Mapping):
            return _Items(self, name, value)
        if type(value) is tuple:
            return tuple(self.lend(f"{name}[{index}]", part) for index, part in enumerate(value))
        if not isinstance(value, Tensor):
            return value
        if name not in self._copies:
            with torch.inference_mode(False):  # or else the copy would have no version counter
                copy = value.clone()
            self._copies[name] = copy, copy._version
        return self._copies[name][0]

    def write(self, name: str, value: Any) -> None:
        """Assign to the state's attribute, if the term may."""
        if name in self._live:
            setattr(self._state, name, value)
        elif name in self._derived:
            self._assigned[name] = value
        else:
            self.refuse(name)

    def changed_parts(self) -> dict[str, Any]:
        """Return new values of the state's `writable_parts`. Raises InputError for other edits."""
        edited = {name: copy for name, (copy, was) in self._copies.items() if copy._version != was}
        for name in edited:
            if name not in self._derived:
                self.refuse(name)
        return edited | self._assigned

    def refuse(self, name: str) -> NoReturn:
        """Raise the InputError for a change to `name`, which says what may change instead."""
        entry, allowed = self._entry, (*self._live, *self._derived)
        advice = f"It may change only {', '.join(allowed)}." if allowed else "It may only read."
        if name.isidentifier() and not hasattr(self._state, name):
            close = suggest(name, allowed)
            advice += f" {close}" if close.startswith("Did") else ""
            advice += " To keep a value between steps, use state.memory."
        else:
            advice += " To work on a copy, use .clone(), or a = a - b in place of a -= b."
        raise InputError(
            f"task.{entry.key} (from {entry.term.module}) changed state.{name}. {advice}"
        )


class _View:
    """Stands in for the state, also to `isinstance`."""

    def __init__(self, loan: Loan, kind: type[State]) -> None:
        vars(self).update(_loan=loan, _kind=kind)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def __getattr__(self, name: str) -> Any:
        return self._loan.read(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._loan.write(name, value)


class _Items(Mapping[str, Any]):
    """Stands in for one of the state's mappings. Channels that nobody reads stay uncomputed."""

    def __init__(self, loan: Loan, name: str, items: Mapping[str, Any]) -> None:
        self._loan, self._name, self._items = loan, name, items

    def __getitem__(self, key: str) -> Any:
        return self._loan.lend(f"{self._name}[{key!r}]", self._items[key])

    def __setitem__(self, key: str, value: Any) -> None:
        self._loan.refuse(f"{self._name}[{key!r}]")

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
