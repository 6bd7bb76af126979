"""What a user asks of a verb, from the command line or from Python."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from realward import registry
from realward_hardware.errors import InputError

_PATH_KEYS = {
    *("out", "policy", "resume", "init", "moved", "fit", "dataset", "log", "control"),
    *("network", "config", "validate", "columns", "base", "model.base"),
    *("teacher.model", "teacher.adapter", "teacher.clip.model"),
}
EXPERIMENT_GROUPS = ("task", "robot", "sim", "algo", "model", "head", "features", "teacher")
_PLAIN_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)\Z)[A-Za-z_][A-Za-z0-9_./-]*")


def path_keys() -> set[str]:
    """The keys whose values are paths: those of the core, and of every robot family."""
    return _PATH_KEYS.union(*(family.path_keys for family in registry.families().values()))


def _is_text(name: str) -> bool:
    """Whether a key's value is taken as typed, rather than read by Hydra's grammar."""
    return name in path_keys() or any(name in f.text_keys for f in registry.families().values())


@dataclass(frozen=True)
class Key:
    """One `name=value` word. It is `typed` if the user gave it, rather than a workflow."""

    word: str
    typed: bool = True

    @property
    def name(self) -> str:
        """The dotted name, without Hydra's `+` or `~` in front."""
        return self.word.partition("=")[0].lstrip("+~")

    @property
    def text(self) -> str | None:
        """The value as text, without any quotes around it. None stands for `null` or a deletion."""
        value = self.word.partition("=")[2]
        if value == "null" or self.word.startswith("~"):
            return None
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        return value[1:-1] if is_quoted else value

    @property
    def value(self) -> Any:
        """The value as a Python number, text, list or dict."""
        return self.override.value()

    @property
    def for_hydra(self) -> str:
        """The word as Hydra must see it, with a path quoted so that it works as typed."""
        key, equals, value = self.word.partition("=")
        if not equals and not key.startswith("~"):
            raise InputError(f"{self.word!r} is not of the form key=value.")
        if self.name in ("experiment", *EXPERIMENT_GROUPS) and value in ("", "null"):
            raise InputError(f"{self.word} leaves out a part that is needed. See: realward list")
        if not _is_text(self.name) or self.text is None:
            return self.word
        if not self.text:
            needed = "path" if self.name in path_keys() else "text"
            raise InputError(f"{key}= is empty. Give it a {needed}.")
        return f"{key}={quoted(self.text)}"

    @functools.cached_property
    def override(self) -> Override:
        """The word as Hydra reads it."""
        try:
            return OverridesParser.create().parse_overrides([self.for_hydra])[0]
        except HydraException:
            raise InputError(
                f"Cannot read {self.word!r}. Put quotes, that the shell keeps, around a value "
                "with special characters."
            ) from None


@dataclass(frozen=True)
class Keys:
    """A verb's keys in order, of which a later one wins, and the two options of `train`."""

    items: tuple[Key, ...] = ()
    config_dir: str | None = None
    multirun: bool = False

    @classmethod
    def parse(
        cls, words: Iterable[str], config_dir: str | None = None, multirun: bool = False
    ) -> "Keys":
        """The keys of a command line."""
        return cls(tuple(map(Key, words)), config_dir, multirun)

    @classmethod
    def of(cls, values: Mapping[str, Any], config_dir: str | None = None) -> "Keys":
        """The keys of a Python call. Nested dicts and dotted names mean the same."""
        return cls.parse(_words_of(values), config_dir)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.items)

    def __contains__(self, pattern: str) -> bool:
        return bool(self.only(pattern).items)

    def __add__(self, other: "Keys") -> "Keys":
        return dataclasses.replace(
            self._holding([*self, *other]), config_dir=self.config_dir or other.config_dir
        )

    @property
    def names(self) -> list[str]:
        """The name of each key."""
        return [key.name for key in self]

    @property
    def words(self) -> list[str]:
        """The command line that gives these keys."""
        return [key.word for key in self]

    @property
    def plugins(self) -> list[str]:
        """The modules of `plugins=[a,b]`, which must load before a config can be understood."""
        names = (self.text("plugins") or "").strip("[]").split(",")
        return [name.strip(" '\"") for name in names if name.strip()]

    def text(self, name: str) -> str | None:
        """The last value of a key that is needed before composing; None if it is unset or null."""
        return next((key.text for key in reversed(self.items) if key.name == name), None)

    def texts(self, name: str) -> list[str]:
        """Every value of a key that may be repeated, such as `moved`."""
        return [key.text for key in self if key.name == name and key.text]

    def where(self, condition: Callable[[Key], object]) -> "Keys":
        """The keys for which `condition` holds."""
        return self._holding(filter(condition, self))

    def only(self, *patterns: str) -> "Keys":
        """The keys whose names match any of these shell-style patterns."""
        return self.where(lambda key: any(fnmatchcase(key.name, p) for p in patterns))

    def without(self, *patterns: str) -> "Keys":
        """The keys whose names match none of these shell-style patterns."""
        return self.where(lambda key: not any(fnmatchcase(key.name, p) for p in patterns))

    def renamed(self, old: str, new: str) -> "Keys":
        """The same keys, with the name `new` in place of `old`."""
        return self._holding(
            Key(key.word.replace(old, new, 1), key.typed) if key.name == old else key
            for key in self
        )

    def with_defaults(self, values: Mapping[str, Any]) -> "Keys":
        """These keys after a workflow's own values, over which they win."""
        return self._holding([*(Key(word, False) for word in _words_of(values)), *self])

    def with_values(self, values: Mapping[str, Any]) -> "Keys":
        """These keys before a workflow's own values, which win over them."""
        return self._holding([*self, *(Key(word, False) for word in _words_of(values))])

    def _holding(self, items: Iterable[Key]) -> "Keys":
        return dataclasses.replace(self, items=tuple(items))


def literal(value: Any) -> Any:
    """`value` with every `${` escaped, so that OmegaConf takes its text as text."""
    if isinstance(value, str):
        return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    return [literal(item) for item in value] if isinstance(value, list) else value


def quoted(text: str) -> str:
    """`text` in Hydra's grammar, so that no character in it has a meaning."""
    return QuotedString(literal(text), Quote.single).with_quotes()


def _words_of(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A dotted key is added if the config lacks it. The typed settings refuse an unknown one."""
    for key, value in values.items():
        name = f"{prefix}{str(key).lstrip('+')}"
        if not re.fullmatch(r"[\w./-]+", name):
            raise InputError(f"{name!r} is not a key, such as seed or task.episode_seconds.")
        # An empty dict is a value inside a group, where it adds a term that has no options.
        if isinstance(value, Mapping) and (value or "." not in name):
            yield from _words_of(value, f"{name}.")
            continue
        if name == "moved" and isinstance(value, list | tuple):  # one for each input
            yield from (word for path in value for word in _words_of({name: path}))
            continue
        sign = "++" if "." in name else "+" if str(key).startswith("+") else ""
        if _is_text(name) and isinstance(value, str | os.PathLike):
            text = os.fsdecode(value)  # `Key.text` takes off one pair of quotes, and no more
            yield f"{sign}{name}=" + (text if _PLAIN_WORD.fullmatch(text) else f"'{text}'")
        elif _is_text(name) and value is not None:
            raise InputError(f"{name}={value!r} is not possible: it should be text or a path.")
        else:
            yield f"{sign}{name}={_written(name, value)}"


def _written(name: str, value: Any) -> str:
    """A Python value in Hydra's grammar."""
    if hasattr(value, "tolist"):  # an array, a tensor, or one of their scalars
        value = value.tolist()
    elif type(value).__module__ == "torch":  # a device
        value = str(value)
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    if isinstance(value, str | os.PathLike):
        text = os.fsdecode(value)
        return text if _PLAIN_WORD.fullmatch(text) else quoted(text)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_written(name, v)}" for key, v in value.items()) + "}"
    if isinstance(value, list | tuple | range):
        return "[" + ",".join(_written(name, item) for item in value) + "]"
    raise InputError(
        f"{name} cannot take a {type(value).__name__}. Give a number, text, a path, None, a list "
        "or a dict."
    )
