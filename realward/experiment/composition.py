"""Composes a verb's config with Hydra, and turns Hydra's complaints into short messages."""

import contextlib
import copy
import functools
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from realward import registry
from realward.experiment import config_folder, gpu_sizes, term_keys
from realward.experiment.keys import EXPERIMENT_GROUPS, Keys, literal, quoted
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Command

CONFIG_MODULE = "realward.configs"
STORED = "_as_trained"
"""In each group, the option that holds what the policy or run at hand was trained with."""
_PER_APPLICATION = ("GlobalHydra", "HydraConfig", "JobRuntime", "VersionBase")  # singletons
_HYDRA_IN_USE = threading.RLock()


def compose(
    verb: str,
    keys: Keys,
    stored: Mapping[str, Any] | None = None,
    only: Collection[str] = (),
) -> dict[str, Any]:
    """A verb's config as plain values: all of it, or `only` these top-level keys.

    `stored` is the experiment that the option STORED holds.
    """
    registry.load_plugins(keys.plugins)
    with own_hydra(stored), plain_errors(verb, keys):
        config = _compose(verb, keys)
        values = resolved(config, config.hydra.runtime.choices, only)
        layers = functools.cache(lambda: _layers(verb, keys))
        term_keys.refuse_unknown_drops(values, lambda key: _inherits(key, layers(), keys, stored))
        return values


def for_hydra(keys: Keys) -> list[str]:
    """Hydra's overrides for these keys, their config folder, and those of the plugins."""
    words = [str(key.override.input_line) for key in keys]
    folders = [] if keys.config_dir is None else [keys.config_dir]
    folders += map(str, registry.config_folders())
    if places := [quoted(f"file://{config_folder.for_hydra(folder)}") for folder in folders]:
        words.append(f"hydra.searchpath=[{','.join(places)}]")
    return words


def resolved(
    config: DictConfig, choices: Mapping[str, str], only: Collection[str] = ()
) -> dict[str, Any]:
    """A composed config as plain values. A new experiment is given the name of its config file."""
    values = {}
    for key in only or [str(key) for key in config if key != "hydra"]:
        values[key] = config[key]
        if OmegaConf.is_config(values[key]):
            values[key] = OmegaConf.to_container(values[key], resolve=True, throw_on_missing=True)
    if "name" in values and values["name"] is None:
        values["name"] = choices.get("experiment")
    return values


@contextlib.contextmanager
def own_hydra(stored: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Sets aside the global state of Hydra and OmegaConf, which the caller may be using too."""
    with _HYDRA_IN_USE:
        Plugins.instance()  # plugins add to the config store only once, as they are imported
        store = ConfigStore.instance()
        singletons, resolvers = Singleton._instances, BaseContainer._resolvers
        before = store.repo, dict(singletons), dict(resolvers)
        try:
            for kind in [kind for kind in singletons if kind.__name__ in _PER_APPLICATION]:
                del singletons[kind]
            gpu_sizes.register()
            if stored is not None:
                store.repo = {name: copy.copy(group) for name, group in store.repo.items()}
                _offer(store, stored)
            yield
        finally:
            store.repo = before[0]
            for table, content in ((singletons, before[1]), (resolvers, before[2])):
                table.clear()
                table.update(content)  # type: ignore[arg-type]


def _offer(store: ConfigStore, experiment: Mapping[str, Any]) -> None:
    """Make a stored experiment available, whole and group by group, as the option STORED.

    Config files can also take single values from it, as ${trained:task.rate_hz}.
    """
    values = literal(experiment)
    whole = OmegaConf.create(values)
    OmegaConf.register_new_resolver(
        "trained", lambda key: OmegaConf.select(whole, key), replace=True
    )
    groups = [group for group in EXPERIMENT_GROUPS if group in values]
    for group in groups:
        store.store(group=group, name=STORED, node=values.pop(group))
    defaults = [{f"override /{group}": STORED} for group in groups]
    node = {"defaults": [*defaults, "_self_"], **values}
    store.store(group="experiment", name=STORED, node=node, package="_global_")


def _compose(verb: str, keys: Keys) -> DictConfig:
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        return hydra.compose(verb, for_hydra(keys), return_hydra_config=True)


def _layers(verb: str, keys: Keys) -> list[DictConfig]:
    """Each config that `_compose` merges. Hydra has no public way to load them singly."""
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        loader: Any = GlobalHydra.instance().config_loader()
        words = for_hydra(keys)
        _, files = loader._parse_overrides_and_create_caching_repo(verb, words)
        defaults = loader.compute_defaults_list(verb, words, RunMode.RUN).defaults
        return [loader._load_single_config(default, files).config for default in defaults]


def _inherits(
    key: str, layers: list[DictConfig], keys: Keys, stored: Mapping[str, Any] | None
) -> bool:
    """Whether a config file or another key gives `key` a value, or the stored run has it at all."""
    _, table, name = key.split(".", 2)
    if name in (Command("", stored or {}).value(f"task.{table}") or ()):
        return True
    given = [Command("", _plain(layer)).value(key) for layer in layers]
    given += [other.text for other in keys.only(key, f"{key}.*")]
    return any(value is not None for value in given)


def _plain(config: DictConfig) -> Any:
    return OmegaConf.to_container(config)


@contextlib.contextmanager
def plain_errors(verb: str, keys: Keys) -> Iterator[None]:
    """Raises an InputError in place of an error of Hydra, OmegaConf or YAML."""
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        options = [name for name in error.options or [] if name != STORED]
        advice = suggest(option, options) if options else "See `realward list`."
        if option in registry.kinds(group):
            advice += (
                f" That kind is registered, but it needs a config file too: {group}/{option}.yaml, "
                f"with `kind: {option}`, in a plugin's configs/ or in train's --config-dir."
            )
        elif verb == "train" and keys.config_dir is None:
            advice += " For a config file of your own, name its folder with --config-dir."
        raise InputError(f"There is no {group or 'config'} called {option!r}. {advice}") from None
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explained(error, verb, keys)) from None
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        reason = config_folder.without_copy(str(error))
        raise InputError(f"A config file is not valid UTF-8 YAML: {reason}") from None


def _explained(error: Exception, verb: str, keys: Keys) -> str:
    text = str(error).strip()
    if unknown := re.match(r"Could not override '([^']+)'", text):
        advice = _nearest_key(unknown[1], verb, keys)
        if advice == suggest(unknown[1], [unknown[1]]):  # it exists, but a key inside it does not
            return f"{unknown[1]} lacks a key that was given. To add one, write +{unknown[1]}=..."
        return f"There is no key {unknown[1]!r}. {advice}"
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]} has several values. Write a list as [a,b], or add --multirun."
    return " ".join(line.strip() for line in text.splitlines()[:2])


def _nearest_key(key: str, verb: str, keys: Keys) -> str:
    """Advice from the deepest part of the config that the key still matches."""
    groups = {"experiment", "twin", "mission", *EXPERIMENT_GROUPS} - {key}
    try:
        node: Any = _compose(verb, keys.only(*groups))
    except HydraException:
        return f"See: realward {verb} --help"
    if term_keys.can_be_added(key, _plain(node)):
        return f"To add it, write +{key}=..."
    known, prefix = {*node, *node.hydra.runtime.choices}, ""
    for part in key.split(".")[:-1]:
        if not isinstance(node.get(part), DictConfig):
            break
        node, prefix = node[part], f"{prefix}{part}."
        known = set(node)
    if not known:
        return f"To add it, write +{key}=..."
    return suggest(key, [prefix + name for name in known if not name.startswith("hydra")])
