"""Refuses a key on the command line that cannot act on this command.

Each settings class names its own, in `idle_keys`. Values from config files and stored runs are
never refused, since one file serves many commands.
"""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from realward.experiment import composition
from realward_hardware.errors import InputError
from realward_sim.interfaces import Command, Settings


def refuse(verb: str, typed_words: Sequence[str], *settings: Settings) -> None:
    """`typed_words` are the user's own overrides, and `settings` all that they were composed to."""
    refuse_found(found(verb, typed_words, *settings))


def refuse_found(reasons: Mapping[str, str]) -> None:
    keys_by_reason: dict[str, list[str]] = {}
    for key, reason in reasons.items():
        keys_by_reason.setdefault(reason, []).append(key)
    lines = [
        f"{', '.join(keys)} would have no effect: {reason}."
        for reason, keys in keys_by_reason.items()
    ]
    if lines:
        raise InputError("\n".join(lines))


def found(verb: str, typed_words: Sequence[str], *settings: Settings) -> dict[str, str]:
    """For each typed key that is idle, the reason."""
    config = {key: value for part in settings for key, value in part.model_dump().items()}
    patterns = [idle for part in settings for idle in declared(part, Command(verb, config))]
    reasons: dict[str, str] = {}
    for key in _keys_in(typed_words):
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


def _keys_in(words: Sequence[str]) -> Iterator[str]:
    for override in OverridesParser.create().parse_overrides(composition.prepared(words)):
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
