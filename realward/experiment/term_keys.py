"""What the keys in a task's six tables mean, where that depends on the terms that exist."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from realward import registry
from realward_hardware.errors import InputError, suggest

if TYPE_CHECKING:  # the terms import torch, which a verb without a task does not need
    from realward_sim.terms.tables import TermTables


def refuse_unknown_drops(config: Mapping[str, Any], inherits: Callable[[str], bool]) -> None:
    """Raise InputError for a null entry that is no term, and whose key nothing `inherits`."""
    task = config.get("task")
    if not isinstance(task, Mapping):
        return
    from realward_sim.terms.registry import TABLES, offered

    tables = {table: task[table] for table in TABLES if isinstance(task.get(table), Mapping)}
    for table, entries in tables.items():
        for name in entries:
            key = f"task.{table}.{name}"
            if entries[name] is not None or inherits(key) or not (kind := _settings(config)):
                continue
            known = {other for other in entries if entries[other] is not None}
            known |= {*offered(table, kind.state)}
            known |= {*getattr(kind.model_fields[table].annotation, "model_fields", ())}
            known |= {*tables.get("reward", ())} if table == "curriculum" else set()
            if name not in known:
                raise InputError(f"{key}=null drops nothing. {suggest(str(name), known)}")


def can_be_added(key: str, config: Mapping[str, Any]) -> bool:
    """Whether a key that the config lacks names a term that suits the task, or its parameter."""
    from realward_sim.terms.registry import TABLES, offered

    match key.split("."):
        case ["task", table, name, *inside] if table in TABLES and (task := _settings(config)):
            term = offered(table, task.state).get(name)
            if term is None:
                return False
            return {*inside[:1]} <= {*term.parameters.model_fields, "weight", "mean_seconds"}
    return False


def _settings(config: Mapping[str, Any]) -> "type[TermTables] | None":
    """The class of the task's settings, if it has tables. Loads the config's own plugins."""
    from realward_sim.terms.tables import TermTables

    plugins, task = config.get("plugins"), config.get("task")
    if isinstance(plugins, list):
        registry.load_plugins(plugins)
    if not isinstance(task, Mapping) or not isinstance(task.get("kind"), str):
        return None
    settings = registry.settings_class("task", task["kind"])
    return settings if issubclass(settings, TermTables) else None
