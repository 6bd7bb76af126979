"""Changes to an Isaac Lab task's config, from `task.options`."""

from collections.abc import Mapping
from typing import Any

from realward_hardware.errors import InputError, suggest


def require_no_text(options: Any) -> None:
    """Raise ValueError unless every option is a number, a boolean or null.

    Isaac Lab takes text for a function to import or an address to fetch, and a stored config must
    be able to do neither.
    """
    if isinstance(options, Mapping | list):
        for value in options.values() if isinstance(options, Mapping) else options:
            require_no_text(value)
    elif not isinstance(options, int | float | None) or options != options:
        raise ValueError(
            f"{options!r} is not a number, a switch or null. For other changes, register a task "
            "of your own"
        )


def apply(config: Any, options: Mapping[str, Any], where: str = "task.options") -> None:
    """Set nested options on a config, refusing the unknown keys that Isaac Lab would add."""
    fields = config if isinstance(config, dict) else _public_fields(config)
    for key, value in options.items():
        here = f"{where}.{key}"
        if key not in fields:
            advice = suggest(key, map(str, fields)) if fields else f"{where} has no keys."
            raise InputError(f"{here}: the task's config has no such key. {advice}")
        if isinstance(value, Mapping):
            apply(fields[key], value, here)
        elif isinstance(config, dict):
            config[key] = _like(fields[key], value)
        else:
            setattr(config, key, _like(fields[key], value))


def _public_fields(config: Any) -> dict[str, Any]:
    """A config's public fields; none for a function or class that a config names."""
    if isinstance(config, type) or not hasattr(config, "__dataclass_fields__"):
        return {}
    return {key: value for key, value in vars(config).items() if not key.startswith("_")}


def _like(before: Any, value: Any) -> Any:
    """Convert a list to a tuple unless it replaces a list, since Isaac Lab checks for tuples."""
    return tuple(value) if isinstance(value, list) and not isinstance(before, list) else value
