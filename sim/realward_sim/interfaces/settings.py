"""Typed settings. Their values live in `configs/`; these classes say which are possible."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator


class Settings(BaseModel):
    """Refuses unknown keys, NaN and infinity.

    Stored runs must keep opening, so a field added after a release needs a default that gives the
    earlier behaviour.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        expected = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and expected in (int, float):
            raise ValueError("it should be a number")
        return value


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
