"""The robot families, and the settings class behind each `kind` of each config group.

Configs name kinds, never import paths, so a stored config cannot make Realward run other code.
Code comes only from plugins: the built-in families, the modules that installed packages offer as
entry points, and those that the user names in `plugins=[...]`.
"""

import dataclasses
import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import realward.families
from realward.families import Family, RealRobot, Ref
from realward_hardware.errors import InputError, suggest

if TYPE_CHECKING:
    from realward_sim.interfaces import Component

ENTRY_POINTS = "realward.plugins"
_SIM = "realward_sim.interfaces:SimSettings"
# Built-in kinds are given as text, so that an engine is imported only when it is used.
_KINDS: dict[str, dict[str, Ref]] = {
    "task": {
        "gym": "realward_sim.gym.task:GymTaskSettings",
        "isaaclab": "realward_sim.isaac.lab:IsaacLabTaskSettings",
    },
    "robot": {
        "none": "realward_sim.interfaces:Component",
    },
    "sim": {
        **{"auto": _SIM, "warp": _SIM, "mujoco": _SIM, "mujoco_warp": _SIM},
        "isaaclab": "realward_sim.isaac.lab:IsaacLabSettings",
    },
    "algo": {
        "ppo": "realward_policies.algorithms.ppo:PPOSettings",
        "apg": "realward_policies.algorithms.apg:APGSettings",
        "td3": "realward_policies.algorithms.td3:TD3Settings",
        "sac": "realward_policies.algorithms.sac:SACSettings",
        "srl": "realward_policies.algorithms.srl:SRLSettings",
        "guided_sac": "realward_policies.algorithms.guided_sac:GuidedSACSettings",
        "drq": "realward_policies.algorithms.drq:DrQSettings",
        "imitation": "realward_policies.algorithms.imitation:ImitationSettings",
        "rift": "realward_policies.algorithms.rift:RiftSettings",
        "vla_sft": "realward_policies.algorithms.vla.sft:SFTSettings",
        "vla_grpo": "realward_policies.algorithms.vla.grpo:GRPOSettings",
        "vla_ppo": "realward_policies.algorithms.vla.ppo:TokenPPOSettings",
    },
    "model": {
        "network": "realward_policies.encoders:ModelSettings",
        "raster": "realward_policies.encoders.raster:RasterModelSettings",
        "planner": "realward_policies.encoders.planner:PlannerSettings",
        "vla_small": "realward_policies.encoders.vla_small:SmallSettings",
        "vla_smolvlm": "realward_policies.encoders.smolvlm:SmolVLMSettings",
    },
    "head": {
        "auto": "realward_policies.heads:HeadSettings",
        "gaussian": "realward_policies.heads.gaussian:GaussianSettings",
        "squashed_gaussian": "realward_policies.heads.gaussian:SquashedGaussianSettings",
        "deterministic": "realward_policies.heads.gaussian:DeterministicSettings",
        "beta": "realward_policies.heads.beta:BetaSettings",
        "sequence": "realward_policies.heads.sequence:SequenceSettings",
    },
    "teacher": {
        "none": "realward.teachers.settings:TeacherSettings",
        "vlm": "realward.teachers.settings:VLMSettings",
        "remote": "realward.teachers.settings:RemoteSettings",
    },
    "twin": {},
    "mission": {
        "chirp": "realward.rehearsal.chirp:ChirpMission",
        "regulate": "realward.rehearsal.regulate:RegulateMission",
    },
}
GROUPS = tuple(_KINDS)
_FAMILIES: dict[str, Family] = {}
_LOADED: dict[str, Path | None] = {}  # each plugin's module, and its folder of configs
_BROKEN: dict[str, str] = {}


def register(group: str, kind: str, settings: "type[Component] | Ref") -> None:
    """Offer a settings class to the configs of a group, as their `kind`. Call it from a plugin."""
    _load_built_in()
    _add_kind(group, kind, settings)


def register_robot(family: str, name: str, robot: RealRobot) -> None:
    """Add a robot that has a driver to a family that exists already. Call it from a plugin."""
    _load_built_in()
    if family not in _FAMILIES:
        raise InputError(f"There is no robot family {family!r}. {suggest(family, _FAMILIES)}")
    _require_new("robot", [name], "robots")
    record = _FAMILIES[family]
    _FAMILIES[family] = dataclasses.replace(record, robots={**record.robots, name: robot})


def kinds(group: str) -> list[str]:
    """The kinds that are registered for a config group; none if there is no such group."""
    _load_installed()
    return list(_KINDS.get(group, ()))


def settings_class(group: str, kind: str) -> "type[Component]":
    """The settings class that a config of this group and `kind` is checked against."""
    _load_installed()
    if kind not in _KINDS[group]:
        raise InputError(
            f"There is no {group} of the kind {kind!r}. {suggest(kind, _KINDS[group])} "
            f"For a kind of your own, name its module in plugins=[...].{_broken_note()}"
        )
    found: type[Component] = resolve(_KINDS[group][kind])
    return found


def families() -> dict[str, Family]:
    """Every registered family, by name."""
    _load_installed()
    return dict(_FAMILIES)


def family(name: str | None) -> Family:
    """The family of this name. One that nobody has registered has all the defaults."""
    return families().get(name or "") or Family(name or "none")


def merged(field: str) -> dict[str, Any]:
    """The union, over all families, of one of the record's mappings, such as `verbs`."""
    return {k: v for record in families().values() for k, v in getattr(record, field).items()}


def resolve(reference: Ref) -> Any:
    """The class or function itself, imported if it is given as "module:name"."""
    return pkgutil.resolve_name(reference) if isinstance(reference, str) else reference


def config_folders() -> list[Path]:
    """The `configs` folder of each plugin that is a package and has one."""
    _load_installed()
    return [folder for folder in _LOADED.values() if folder]


def broken_plugins() -> dict[str, str]:
    """For each installed plugin that did not load, the reason."""
    _load_installed()
    return dict(_BROKEN)


def load_plugins(modules: Iterable[str]) -> None:
    """Load what `plugins=` names. `isaaclab:MODULE` waits until Isaac Lab has started."""
    _load_installed()
    for plugin in modules:
        module = plugin.removeprefix("isaaclab:")
        if not all(part.isidentifier() for part in module.split(".")):
            raise InputError(f"plugins: {module!r} is not a module name, such as my_lab.tasks.")
        if module != plugin:
            from realward_sim.isaac.launch import import_once_started

            import_once_started(module)
            continue
        try:
            _load(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f"plugins: cannot import {module!r} ({error}). Install it, or set PYTHONPATH."
            ) from None
        except Exception as error:  # a user's module can fail in any way
            raise InputError(f"plugins: {module!r} is broken: {_reason(error)}") from error


@functools.cache
def _load_built_in() -> None:
    for found in pkgutil.iter_modules(realward.families.__path__, "realward.families."):
        if found.ispkg:
            _load(found.name)


@functools.cache
def _load_installed() -> None:
    _load_built_in()
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            _load(entry.module)
        except (Exception, SystemExit) as error:  # it must not stop the commands that work
            _BROKEN[entry.name] = f"{entry.value}: {_reason(error)}"
            print(
                f"Warning: left out the plugin {entry.name} ({_BROKEN[entry.name]})",
                file=sys.stderr,
            )


def _load(name: str) -> None:
    """Import a plugin, and register its `FAMILY`. If that fails, nothing of it stays."""
    if name in _LOADED:
        return
    tables: list[dict[str, Any]] = [_FAMILIES, *_KINDS.values()]
    before = [dict(table) for table in tables]
    _LOADED[name] = None  # it may itself ask the registry for something
    try:
        module = importlib.import_module(name)
        if hasattr(module, "FAMILY"):
            _add_family(module.FAMILY)
    except BaseException:
        del _LOADED[name]
        for table, entries in zip(tables, before, strict=True):
            table.clear()
            table.update(entries)
        raise
    folders = (Path(folder, "configs") for folder in getattr(module, "__path__", ()))
    _LOADED[name] = next(filter(Path.is_dir, folders), None)


def _add_family(record: Family) -> None:
    if not isinstance(record, Family):
        raise InputError("Its FAMILY is not a realward.families.Family.")
    if _FAMILIES.get(record.name) is record:
        return
    if record.name in _FAMILIES:
        raise InputError(f"The robot family {record.name!r} exists already. Choose another name.")
    for noun, field in {"robot": "robots", "verb": "verbs", "policy": "scripted"}.items():
        _require_new(noun, getattr(record, field), field)
    _FAMILIES[record.name] = record
    for group, own in record.kinds.items():
        for kind, settings in own.items():
            _add_kind(group, kind, settings)


def _add_kind(group: str, kind: str, settings: Ref) -> None:
    if group not in _KINDS:
        raise InputError(f"There is no config group {group!r}. {suggest(group, _KINDS)}")
    # A notebook's cell that is run again makes a new class of the same name.
    if _name_of(_KINDS[group].get(kind, settings)) != _name_of(settings):
        raise InputError(f"The {group} kind {kind!r} exists already. Choose another name.")
    _KINDS[group][kind] = settings


def _name_of(reference: Ref) -> str:
    if isinstance(reference, str):
        return reference
    return f"{reference.__module__}:{reference.__qualname__}"


def _require_new(noun: str, names: Iterable[str], field: str) -> None:
    for name in names:
        if any(name in getattr(record, field) for record in _FAMILIES.values()):
            raise InputError(f"The {noun} {name!r} exists already. Choose another name.")


def _reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _broken_note() -> str:
    return "".join(f" The plugin {name} is broken ({why})." for name, why in _BROKEN.items())
