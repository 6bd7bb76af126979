"""Composes a verb's config with Hydra, and turns Hydra's complaints into short messages."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from realward.experiment import config_folder
from realward_hardware.errors import InputError, suggest

CONFIG_MODULE = "realward.configs"
PATH_KEYS = {
    *("mission.map", "mission.routes", "mission.traffic"),
    *("out", "policy", "resume", "log", "control", "results", "network", "config"),
    *("moved", "sim.resume", "dataset", "algo.recording.calibration", "task.encoder"),
    *("adviser_model", "adviser_url", "serial_port", "fit", "validate", "columns"),
    *("base", "model.base", "teacher.model", "teacher.adapter", "teacher.clip.model"),
    *("init", "robot.model", "twin.model", "task.terrain.scan"),
    *("task.map", "task.routes", "task.traffic", "task.recordings"),
}
TEXT_KEYS = {*PATH_KEYS, "task.sentence", "twin.sentence"}  # taken as typed
STORED = "_as_trained"
"""In each group, the option that holds what the policy or run at hand was trained with."""
EXPERIMENT_GROUPS = ("task", "robot", "sim", "algo", "model", "features", "teacher")


def literal(value: Any) -> Any:
    """`value` with every `${` escaped, so that OmegaConf takes its text as text."""
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    return [literal(item) for item in value] if isinstance(value, list) else value


def quoted(text: str) -> str:
    return QuotedString(literal(text), Quote.single).with_quotes()


def _as_typed(value: str) -> str:
    """People used to Hydra quote paths themselves."""
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return value[1:-1] if is_quoted else value


def value_of(key: str, overrides: Sequence[str]) -> str | None:
    """The last value given for `key`, for the few that are needed before composing."""
    pairs = [word.partition("=") for word in overrides]
    values = [value for name, _, value in pairs if name.lstrip("+") == key]
    return _as_typed(values[-1]) if values and values[-1] != "null" else None


def prepared(overrides: Sequence[str], config_dir: str | None = None) -> list[str]:
    """The overrides as Hydra must see them, with paths quoted so that they work as typed."""
    words = []
    for word in overrides:
        key, equals, value = word.partition("=")
        if not equals and not word.startswith("~"):
            raise InputError(f"{word!r} is not of the form key=value.")
        if key.lstrip("~") in ("experiment", *EXPERIMENT_GROUPS) and value in ("", "null"):
            raise InputError(f"{word} leaves out a part that is needed. See: realward list")
        if key.lstrip("+") in TEXT_KEYS and value != "null":
            if not _as_typed(value):
                needed = "path" if key.lstrip("+") in PATH_KEYS else "text"
                raise InputError(f"{key}= is empty. Give it a {needed}.")
            word = f"{key}={quoted(_as_typed(value))}"
        words.append(word)
    if config_dir is not None:
        folder = config_folder.for_hydra(config_dir)
        words.append(f"hydra.searchpath=[{quoted(f'file://{folder}')}]")
    return words


def offer_stored(experiment: Mapping[str, Any]) -> None:
    """Make a stored experiment available, whole and group by group, as the option STORED.

    Config files can also take single values from it, as ${trained:task.rate_hz}.
    """
    store, values = ConfigStore.instance(), literal(experiment)
    whole = OmegaConf.create(values)
    OmegaConf.register_new_resolver(
        "trained", lambda key: OmegaConf.select(whole, key), replace=True
    )
    for group in EXPERIMENT_GROUPS:
        store.store(group=group, name=STORED, node=values.pop(group))
    defaults = [{f"override /{group}": STORED} for group in EXPERIMENT_GROUPS]
    node = {"defaults": [*defaults, "_self_"], **values}
    store.store(group="experiment", name=STORED, node=node, package="_global_")


def compose(verb: str, overrides: Sequence[str], config_dir: str | None = None) -> dict[str, Any]:
    return compose_prepared(verb, prepared(overrides, config_dir))


def compose_prepared(verb: str, words: Sequence[str]) -> dict[str, Any]:
    with plain_errors(verb, words):
        config = _compose(verb, words)
        return resolved(config, config.hydra.runtime.choices)


def resolved(config: DictConfig, choices: Mapping[str, str]) -> dict[str, Any]:
    """Plain values. A new experiment is given the name of its config file."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    if "name" in values and values["name"] is None:
        values["name"] = choices.get("experiment")
    return dict(values)


def _compose(verb: str, words: Sequence[str]) -> DictConfig:
    with hydra.initialize_config_module(CONFIG_MODULE, version_base="1.3"):
        return hydra.compose(verb, list(words), return_hydra_config=True)


@contextlib.contextmanager
def plain_errors(verb: str, words: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except MissingConfigException as error:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        options = [name for name in error.options or [] if name != STORED]
        advice = suggest(option, options) if options else "See: realward list"
        raise InputError(f"There is no {group or 'config'} called {option!r}. {advice}") from None
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read {error.override!r}. Put quotes, that the shell keeps, around a value "
            "with special characters."
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explained(error, verb, words)) from None
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        reason = config_folder.without_copy(str(error))
        raise InputError(f"A config file is not valid UTF-8 YAML: {reason}") from None


def _explained(error: Exception, verb: str, words: Sequence[str]) -> str:
    text = str(error).strip()
    if unknown := re.match(r"Could not override '([^']+)'", text):
        advice = _nearest_key(unknown[1], verb, words)
        if advice == suggest(unknown[1], [unknown[1]]):  # it exists, but a key inside it does not
            return f"{unknown[1]} lacks a key that was given. To add one, write +{unknown[1]}=..."
        return f"There is no key {unknown[1]!r}. {advice}"
    if ambiguous := re.match(r"Ambiguous value for argument '(.*)'", text):
        return f"{ambiguous[1]} has several values. Write a list as [a,b], or add --multirun."
    return " ".join(line.strip() for line in text.splitlines()[:2])


def _nearest_key(key: str, verb: str, words: Sequence[str]) -> str:
    """Advice from the deepest part of the config that the key still matches."""
    groups = {"experiment", "twin", "mission", "hydra.searchpath", *EXPERIMENT_GROUPS} - {key}
    try:
        node: Any = _compose(verb, [word for word in words if word.partition("=")[0] in groups])
    except HydraException:
        return f"See: realward {verb} --help"
    known, prefix = {*node, *node.hydra.runtime.choices}, ""
    for part in key.split(".")[:-1]:
        if not isinstance(node.get(part), DictConfig):
            break
        node, prefix = node[part], f"{prefix}{part}."
        known = set(node)
    if not known:
        return f"To add it, write +{key}=..."
    return suggest(key, [prefix + name for name in known if not name.startswith("hydra")])
