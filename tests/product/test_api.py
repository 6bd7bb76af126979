"""Holds docs/api.md, the manual's Python and the examples to the code."""

import ast
import functools
import importlib
import inspect
import re

import numpy as np
import pytest

import manual
from helpers import ROOT
from realward import registry

ROWS = re.findall(r"(?m)^\| `([\w.]+)` \|(.*?)\|", manual.PAGES["docs/api.md"])
STATED = [(module, name) for module, cell in ROWS for name in re.findall(r"`(.*?)`", cell)]
SNIPPETS = {
    f"{page}:{number}": text
    for page in manual.PAGES
    for number, text in enumerate(t for kind, t in manual.blocks(page) if kind == "python")
}
EXAMPLES = {str(p.relative_to(ROOT)): p.read_text("utf-8") for p in ROOT.glob("examples/**/*.py")}
# Fragments around the reader's own objects, and a flight in real time. They are not run.
# Nor are those that tests/core/test_python_api.py runs.
INCOMPLETE = (
    r"realward\.(train|load|evaluate)\(|task\.make_env|my_package|runner_config|time\.sleep"
)


def found(module, dotted):
    first, *rest = dotted.split(".")
    return functools.reduce(getattr, rest, getattr(__import__(module, fromlist=[first]), first))


@pytest.mark.parametrize(("module", "name"), STATED)
def test_each_name_exists_and_needs_the_arguments_that_are_stated(module, name):
    dotted, bracket, arguments = name.removesuffix(")").partition("(")
    thing = found(module, dotted)
    if bracket:
        parameters = inspect.signature(thing).parameters.values()
        parameters = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
        needed = [p.name for p in parameters if p.default is p.empty and p.name != "self"]
        assert ", ".join(needed) == arguments.replace("*", "")


@pytest.mark.parametrize("where", SNIPPETS | EXAMPLES)
def test_the_manual_and_the_examples_use_only_what_is_stated(where):
    public = {(module, re.match(r"\w+", name)[0]) for module, name in STATED}
    for node in ast.walk(ast.parse((SNIPPETS | EXAMPLES)[where])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("realward"):
            assert {(node.module, alias.name) for alias in node.names} <= public
        elif isinstance(node, ast.Import):
            for name in (alias.name for alias in node.names if alias.name.startswith("realward")):
                assert name in dict(ROWS)
                importlib.import_module(name)


def is_whole(where):
    """A tutorial's blocks are parts of a file or a notebook, which other tests run."""
    return where.split(":")[0] not in manual.TUTORIALS and not re.search(
        INCOMPLETE, SNIPPETS[where]
    )


@pytest.mark.parametrize("where", list(filter(is_whole, SNIPPETS)))
def test_the_manuals_python_runs(where, tmp_path, monkeypatch):
    (tmp_path / "pretrained").symlink_to(ROOT / "pretrained")
    for group in registry.GROUPS:
        monkeypatch.setitem(registry._KINDS, group, dict(registry._KINDS[group]))
    steps = [(np.zeros(6), np.zeros(6), np.zeros((480, 640, 3), np.uint8))] * 3
    exec(SNIPPETS[where].replace("100_000", "1"), {"steps": steps, "__name__": "manual"})
