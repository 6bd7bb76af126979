"""The core's code names no robot and no family. Its docstrings and comments may."""

import ast
import re

import pytest

from helpers import ROOT
from realward import registry

NAMES = {
    *registry.families(),
    *registry.merged("robots"),
    *("crazyflies", "quadrotors", "cars", "arms", "g1", "quadruped", "driving", "carl", "carla"),
}
MAY_NAME = ("families", "importing", "registry.py")
CORE = [
    path.relative_to(ROOT).as_posix()
    for path in sorted((ROOT / "realward").rglob("*.py"))
    if path.relative_to(ROOT / "realward").parts[0] not in MAY_NAME
]
SERVICES = {"arm", "disarm"}  # of a driver


def words_in(text):
    """Split at punctuation and camel case; a number joins the letters before it, as in SO-101."""
    text = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", re.sub(r"-(?=\d)", "", text))
    return set(re.findall(r"[a-z0-9]+", text.lower()))


def not_names(tree):
    """Docstrings, and `arm` where it is the verb: a method, or the service of that name."""
    for node in ast.walk(tree):
        match node:
            case ast.Expr(value=ast.Constant()):
                yield node.value
            case ast.FunctionDef(name="arm"):
                yield node
            case ast.Call(func=ast.Attribute(attr="arm")):
                yield node.func
            case ast.Call(func=ast.Attribute(attr="call"), args=[ast.Constant(value="arm")]):
                yield node.args[0]
            case ast.Tuple(elts=parts) if {getattr(p, "value", 0) for p in parts} >= SERVICES:
                yield from parts


def names_in(source):
    """Each line's robot and family names, in identifiers, imports and strings."""
    tree = ast.parse(source)
    skipped, found = set(not_names(tree)), set()
    for node in set(ast.walk(tree)) - skipped:
        for _, value in ast.iter_fields(node):
            if isinstance(value, str):
                found |= {(node.lineno, name) for name in words_in(value) & NAMES}
    return sorted(found)


def test_the_core_names_no_robot():
    assert "realward/workflows/rehearse.py" in CORE
    found = {path: names_in((ROOT / path).read_text("utf-8")) for path in CORE}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("from realward_hardware.robots.arm import HOME", "arm"),
        ("from realward_hardware.robots import arm", "arm"),
        ("import realward_sim.driving.env", "driving"),
        ("if family == 'arm': pass", "arm"),
        ("x = robot.arm", "arm"),
        ("class Go2Twin: pass", "go2"),
        ("def f(is_legged): pass", "legged"),
        ("f(car_limits=1)", "car"),
        ("raise InputError(f'{x} is no SO-101.')", "so101"),
        ("session.arm(); operator.call('arm'); armed = disarm", None),
        ("def arm(self):\n    'Arm the car.'  # a Go2", None),
        ("services = ('arm', 'disarm'); warm_up = scar = cargo = 1", None),
    ],
)
def test_a_name_is_found_wherever_it_stands_and_the_verb_is_not(source, name):
    assert [found for _, found in names_in(source)] == ([name] if name else [])
