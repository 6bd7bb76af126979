"""Checked values of OpenDRIVE attributes. Callers add the file and the road to the messages."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree.ElementTree import Element

from realward_hardware.errors import InputError
from realward_hardware.roads.xml_file import label

LARGEST = 1e30  # so that a cubic with such coefficients does not overflow


@contextmanager
def inside(place: str | Element) -> Iterator[None]:
    """Prefix any InputError raised in the block with the name of a file or an element."""
    try:
        yield
    except InputError as error:
        name = f"{place}:" if isinstance(place, str) else label(place.tag, place.get("id"))
        raise InputError(f"{name} {error}") from None


def unusable(element: Element, key: str, wanted: str) -> InputError:
    """The error for an attribute that is missing or invalid, and should be `wanted`."""
    value = element.get(key)
    found = f"has no {key}" if value is None else f'has {key}="{value[:40]}"'
    return InputError(f"{label(element.tag, element.get('id'))} {found}. It needs {wanted}.")


def number(
    element: Element,
    key: str,
    default: float | None = None,
    low: float = -LARGEST,
    high: float = LARGEST,
) -> float:
    """An attribute as a float from `low` to `high`. It is required unless it has a `default`."""
    try:
        value = float(element.attrib[key])
    except KeyError:
        value = math.nan if default is None else default
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        bounds = "" if high == LARGEST else f" from {low:,.10g} to {high:,.10g}"
        raise unusable(element, key, f"a finite number{bounds}")
    return value


def integer(element: Element, key: str) -> int:
    """A required attribute as an integer."""
    try:
        return int(element.attrib[key])
    except (KeyError, ValueError):
        raise unusable(element, key, "a whole number") from None


def word(element: Element, key: str) -> str:
    """A required attribute as text that is not blank."""
    if not (value := element.get(key, "").strip()):
        raise unusable(element, key, "one")
    return value


def keyword(element: Element, key: str, default: str = "") -> str:
    """An attribute in lower case, since exporters disagree about the capitals of keywords."""
    return element.get(key, default).strip().lower()
