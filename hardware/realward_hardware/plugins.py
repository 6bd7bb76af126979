"""Finds what installed packages offer through entry points. Realward's own are found that way."""

from importlib import metadata
from typing import Any

from realward_hardware.errors import InputError, RealwardError


def plugin_names(group: str) -> list[str]:
    """Return the sorted names of a group's entry points, without importing any of them."""
    return sorted(metadata.entry_points(group=group).names)


def load_plugin(group: str, name: str) -> Any:
    """Import one of `plugin_names(group)`, and no other, so that a broken one stops only itself."""
    # An ament and a pip install of one package declare the same entry point twice.
    entries = {entry.value: entry for entry in metadata.entry_points(group=group, name=name)}
    if len(entries) > 1:
        raise InputError(
            f"The plugin {name!r} of {group} is installed more than once: "
            f"{', '.join(sorted(entries))}. Uninstall or rename all but one."
        )
    (entry,) = entries.values()
    try:
        return entry.load()
    except RealwardError:  # such as a missing extra, which explains itself
        raise
    except Exception as error:  # an import can raise anything
        raise InputError(
            f"The plugin {name!r} of {group} ({entry.value}) is broken: "
            f"{type(error).__name__}: {error}"
        ) from None
