"""The adapter to commonroad-io, which is given one element at a time.

Its reader of whole files opens them itself, entities and all, does not say where one is wrong, and
drops the signs that it does not know, the American stop sign among them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, missing_extra
from realward_hardware.roads.xml_file import label

try:
    import shapely
    from commonroad.common import file_reader as factories
except ImportError as error:
    raise missing_extra("Reading CommonRoad recordings", "commonroad", error) from None

__all__ = ["factories", "finite", "identity", "reading", "shapely"]

LARGEST = 1e8  # more than any coordinate on Earth, in m


@contextmanager
def reading(name: str, element: Element) -> Iterator[None]:
    """Turn any error in the block into an InputError that names the file and the element."""
    where = f"{name}, {label(element.tag, element.get('id'))}"
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except Exception as error:  # the library raises every kind, and bare ones too
        missing = isinstance(error, AttributeError | TypeError | IndexError) or not str(error)
        problem = "a part of it is missing or empty" if missing else " ".join(str(error).split())
        raise InputError(
            f"{where}: {problem[:160].rstrip('.')}. Check it against the CommonRoad schema."
        ) from None


def identity(element: Element, key: str = "id") -> int:
    """Return an element's integer id, or another attribute that refers to one."""
    return int(element.get(key, ""))


def finite(values: Any, what: str) -> Array:
    """Return values as a float array, or raise InputError for one that is NaN or too large."""
    numbers = np.asarray(values, dtype=np.float64)
    if (wrong := numbers[~(np.abs(numbers) < LARGEST)]).size:
        raise InputError(f"{what} is {wrong[0]:g}. Give a number under {LARGEST:g} in size.")
    return numbers
