"""Opens the config of a policy that was trained with terms whose code is not loaded now."""

from collections.abc import Collection, Mapping
from typing import Any

from realward_hardware.errors import InputError
from realward_sim.interfaces import EnvSpec, Settings
from realward_sim.terms import registry
from realward_sim.terms.tables import TermTables

_REMEDY = "Name its module in plugins=[...]."
_EFFECTS = {
    "reward": "Returns differ from training's, and no other score does.",
    "curriculum": "No score depends on it.",
}


def mark_missing(settings: type[Settings], values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a stored task's values with every unknown term listed in `left_out`.

    The entries stay, so a config that is stored again loses nothing.
    """
    if not issubclass(settings, TermTables):
        return values
    tables = {t: values[t] for t in registry.TABLES if isinstance(values.get(t), Mapping)}
    missing = []
    for table, entries in tables.items():
        known = set(registry.offered(table, settings.state))
        known |= set(tables.get("reward", ()) if table == "curriculum" else ())
        fields = getattr(settings.model_fields[table].annotation, "model_fields", {})
        for name, given in entries.items():
            chosen = str(given.get("term", name)) if isinstance(given, Mapping) else name
            if given is not None and name not in fields and chosen not in known:
                missing.append(f"{table}.{name}")
    return {**values, "left_out": missing}


def left_out_warnings(task: Settings) -> list[str]:
    """Return a sentence for each term that scores on this task do without, and what that does."""
    return [
        f"task.{key} is left out, because its code is not loaded. "
        f"{_EFFECTS.get(key.partition('.')[0], 'Scores may differ from those with it.')} {_REMEDY}"
        for key in (task.left_out if isinstance(task, TermTables) else ())
    ]


def require_channel_terms(task: Settings, inputs: Collection[str], spec: EnvSpec) -> None:
    """Refuse a policy that reads a channel which only a left-out sensor or command could give."""
    offered = {channel.name for channel in spec.observations}
    for key in task.left_out if isinstance(task, TermTables) else ():
        table, _, name = key.partition(".")
        if table in ("commands", "sensors") and name in inputs and name not in offered:
            raise InputError(f"The policy reads task.{key}, whose code is not loaded. {_REMEDY}")
