"""Errors that users are meant to read. The command prints them without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable


class RealwardError(Exception):
    """A failure whose message is a complete explanation."""

    exit_status = 1


class InputError(RealwardError):
    """A value or file from the user cannot be used. The message names it, and the fix."""

    exit_status = 2


class CheckError(RealwardError):
    """The input was fine, but a check on the work failed."""


def missing_extra(feature: str, extra: str, error: ImportError) -> InputError:
    where = "." if importlib.util.find_spec("realward_sim") else "./hardware"
    return InputError(
        f"{feature} needs the {extra} extra ({error}). "
        f"In the checkout: pip install '{where}[{extra}]'"
    )


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence with the closest of `known` to a misspelt `name`, or else all of them."""
    choices = sorted(known)
    if close := difflib.get_close_matches(name, choices, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}."
