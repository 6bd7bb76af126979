"""Typed settings. Their values live in `configs/`; these classes say which are possible."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator

IdleKeys = Iterator[tuple[list[str], str]]
"""Keys, relative to the settings that name them, and why they cannot act. A key covers those
inside it, and `*` matches anything."""


@dataclass(frozen=True)
class Command:
    """A verb and its whole config, for settings whose keys act only with others."""

    verb: str
    config: Mapping[str, Any]

    def value(self, key: str) -> Any:
        """The value of a key such as `algo.cat.enabled`, or None if this command has none."""
        node: Any = self.config
        for part in key.split("."):
            node = node.get(part) if isinstance(node, Mapping) else None
        return node


class Settings(BaseModel):
    """Typed config values, which refuse unknown keys, NaN and infinity.

    Stored runs must keep opening. For a field that is added after a release, Realward's own
    settings have a step in `realward.artifacts.migrations`; a plugin's need a default.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        expected = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and expected in (int, float):
            raise ValueError("it should be a number")
        return value

    def idle_keys(self, command: Command) -> IdleKeys:
        """The keys that cannot act on this command. It is refused if the user typed one.

        By default, they are all the others in a section whose `enabled` is false.
        """
        if getattr(self, "enabled", True) is False:
            others = [key for key in type(self).model_fields if key != "enabled"]
            yield others, "that section is off. Set its `enabled` to true"


class Component(Settings):
    """The settings of one config group. `kind` names their class in `realward.registry`."""

    kind: str


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [low, high], with low <= high")
    return bounds


Number = TypeVar("Number")
Range = Annotated[tuple[Number, Number], AfterValidator(_ordered)]
"""`Range[PositiveFloat]` is an ordered pair of positive numbers."""
