"""Terms stay registered for a whole process, so tests remove those of a user's modules."""

import sys

import pytest

from realward import registry
from realward_sim.terms.registry import _TERMS

# The manual's snippets and the examples define terms of the same names.
TRANSIENT = ("manual", "go2_terms", "quadrotor_terms", "rangefinder", "notebook", "other_notebook")


def forget():
    """Make this process as one that never imported those modules."""
    for known in _TERMS.values():
        for name in [name for name, term in known.items() if term.module in TRANSIENT]:
            del known[name]
    for module in TRANSIENT[1:]:  # `manual` is also a helper of the tests
        sys.modules.pop(module, None)
        registry._LOADED.pop(module, None)


@pytest.fixture(autouse=True)
def _no_terms_left_behind():
    yield
    forget()
