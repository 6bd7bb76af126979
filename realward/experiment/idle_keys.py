"""Refuses a key on the command line that cannot act on this command.

Each settings class names its own, in `idle_keys`. Values from config files and stored runs are
never refused, since one file serves many commands.
"""

from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from realward.experiment.keys import Keys
from realward_hardware.errors import InputError
from realward_sim.interfaces import Command, Settings


def refuse_idle(verb: str, keys: Keys, *settings: Settings) -> None:
    """Raises InputError if a key that the user typed cannot act on the settings that it gave."""
    refuse_found(found(verb, keys, *settings))


def refuse_found(reasons: Mapping[str, str]) -> None:
    """Raises InputError if there are any idle keys, naming them under their reasons."""
    keys_by_reason: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        keys_by_reason.setdefault(reason, []).append(key)
    lines = [
        f"{', '.join(keys)} would have no effect: {reason}."
        for reason, keys in keys_by_reason.items()
    ]
    if lines:
        raise InputError("\n".join(lines))


def found(verb: str, keys: Keys, *settings: Settings) -> dict[str, str]:
    """For each typed key that is idle, the reason."""
    config = {key: value for part in settings for key, value in part.model_dump().items()}
    patterns = [idle for part in settings for idle in declared(part, Command(verb, config))]
    reasons: dict[str, str] = {}
    for key in typed_names(keys):
        for pattern, reason in patterns:
            if fnmatchcase(key, pattern) or fnmatchcase(key, f"{pattern}.*"):
                reasons.setdefault(key, reason)
    return reasons


def declared(node: object, command: Command, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each idle key and its reason. Outer settings come first, as their reason is more general."""
    if isinstance(node, Settings):
        for keys, reason in node.idle_keys(command):
            yield from ((prefix + key, reason) for key in keys)
    if isinstance(node, Settings | dict):
        for name, child in node.items() if isinstance(node, dict) else node:
            yield from declared(child, command, f"{prefix}{name}.")


def typed_names(keys: Keys) -> Iterator[str]:
    """The dotted name of each value that the user typed, also of those inside a dict."""
    for override in (key.override for key in keys if key.typed):
        if override.is_sweep_override() or override.is_delete():
            yield override.key_or_group
        else:
            yield from _leaves(override.key_or_group, override.value())


def _leaves(key: str, value: Any) -> Iterator[str]:
    """`null` asks for nothing, so it is never idle."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}", item)
    elif value is not None:
        yield key
