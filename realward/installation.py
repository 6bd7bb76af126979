"""Checks, for `doctor`, that an optional library is installed."""

import importlib
from collections.abc import Callable
from importlib import metadata


class UnavailableError(Exception):
    """An optional part is absent. The message says how to get it."""


def library(name: str, extra: str) -> Callable[[], str]:
    """A check that gives the version of this distribution, which that extra installs."""

    def check() -> str:
        try:
            return f"{name} {metadata.version(name)}"
        except metadata.PackageNotFoundError:
            raise _needs(extra) from None

    return check


def compiled(name: str, extra: str) -> Callable[[], str]:
    """A check that imports this module, and so shows that the system has what it links to."""

    def check() -> str:
        try:
            return f"{name} {importlib.import_module(name).__version__}"
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            raise _needs(extra) from None

    return check


def _needs(extra: str) -> UnavailableError:
    return UnavailableError(f"in the checkout: pip install '.[{extra}]'")
