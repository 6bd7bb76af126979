"""Neither a terminal's encoding nor an editor's habits stop a command."""

import ast
import io
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, realward
from realward.artifacts import results
from realward.experiment import composition
from realward.experiment.keys import Keys
from realward_hardware.errors import InputError
from realward_sim.interfaces import Evaluation, Plot, Series

BODY = "defaults:\n  - quadrotor\n  - _self_\nsteps: 123\nname: café\n"


def test_an_ascii_terminal_gets_escapes(monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", screen)
    assert realward("list") == 0
    results.finish(Path(), "eval", "", Evaluation({}, warnings=["1 ± 2 m/s²"]), {})
    assert rb"1 \xb1 2 m/s\xb2" in screen.buffer.getvalue()


def test_a_name_typed_under_an_ascii_locale_reaches_the_report(whole_pictures):
    name = "café".encode().decode("ascii", "surrogateescape")  # as Python then fills sys.argv
    lines = [Series(name, np.arange(2), np.arange(2))] * 2
    results.finish(Path(), "train", name, Evaluation({}, [Plot("", "", "", lines)]), {})
    assert "<h1>café</h1>" in Path("report.html").read_text("utf-8")


def _programs():
    for file in ("pyproject.toml", "hardware/pyproject.toml"):
        for target in tomllib.loads((ROOT / file).read_text("utf-8"))["project"][
            "scripts"
        ].values():
            yield Path(find_spec(target.partition(":")[0]).origin)
    yield ROOT / "hardware/realward_hardware/inference/__main__.py"
    nodes = ROOT / "ros2_ws/src/realward_ros/realward_ros"
    yield from (path for path in nodes.rglob("*_node.py") if path.name != "teleop_node.py")
    yield nodes / "robots/teleop.py"  # which is that node's main


def test_every_program_prepares_its_terminal():
    def calls(path):
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        return {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}

    prepares = {"never_fail_on_encoding", "node.run"}  # the latter calls the former
    assert [path.name for path in set(_programs()) if not prepares & calls(path)] == []


@pytest.mark.parametrize(
    "head",
    [
        "---\n# @package _global_\n",
        "%YAML 1.1\n--- # @package _global_\n",
        "# @package _global_\n---\n",
        "\ufeff---\r\n# @package _global_\r\n",
        "# A line of a long licence.\n" * 30 + "# @package _global_\n",
        "",
    ],
    ids=["dashes", "directive", "dashes_after", "windows", "licence", "no_package"],
)
def test_an_experiment_is_read_whatever_stands_above_it(head):
    Path("configs/experiment").mkdir(parents=True)
    Path("configs/experiment/mine.yaml").write_bytes((head + BODY).encode())
    config = composition.compose("train", Keys.parse(["experiment=mine"], "configs"))
    assert (config["steps"], config["name"]) == (123, "café")


def test_a_broken_experiment_is_named_by_its_own_path():
    Path("configs/experiment").mkdir(parents=True)
    Path("configs/experiment/mine.yaml").write_bytes(b"---\n# @package _global_\ntask:\n\ta: 1\n")
    with pytest.raises(InputError, match=r'in "experiment.mine\.yaml"'):
        composition.compose("train", Keys.parse(["experiment=mine"], "configs"))
