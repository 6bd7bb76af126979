"""Errors that users are meant to read. The command prints them without a traceback."""

import difflib
import importlib.util
import re
from collections.abc import Iterable

_DEBIAN_PACKAGES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11.so.6": "libx11-6",
    "libatomic.so.1": "libatomic1",
    "libgfortran.so.5": "libgfortran5",
    "libgomp.so.1": "libgomp1",
    "libidn2.so.0": "libidn2-0",
    "libudev.so.1": "libudev1",
    "libusb-1.0.so.0": "libusb-1.0-0",
}


class RealwardError(Exception):
    """A failure whose message is a complete explanation."""

    exit_status = 1


class InputError(RealwardError):
    """A value or file from the user cannot be used. The message names it, and the fix."""

    exit_status = 2


class CheckError(RealwardError):
    """The input was fine, but a check on the work failed."""


def missing_library(error: BaseException) -> str:
    """Name the system library whose absence caused `error`, and how to install it; or ""."""
    if not (found := re.search(r"([\w.+-]+\.so[\d.]*): cannot open shared object", str(error))):
        cause = error.__cause__ or error.__context__
        return missing_library(cause) if cause else ""
    package = _DEBIAN_PACKAGES.get(found[1])
    how = f"apt install {package}" if package else f"apt-file search {found[1]}"
    return f"the system library {found[1]}. On Debian or Ubuntu: {how}"


def missing_extra(feature: str, extra: str, error: ImportError) -> InputError:
    """The error that tells the user to install `extra`, after `feature` failed to import."""
    if library := missing_library(error):
        return InputError(f"{feature} needs {library}")
    where = "." if importlib.util.find_spec("realward_sim") else "./hardware"
    return InputError(
        f"{feature} needs the {extra} extra ({error}). "
        f"In the checkout: pip install '{where}[{extra}]'"
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest of `known` to a misspelt `name`, or lists them all."""
    choices = sorted(known)
    if close := difflib.get_close_matches(name, choices, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}."
