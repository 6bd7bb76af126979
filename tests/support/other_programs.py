"""Checks the manual's commands that do not start with `realward`, without running them."""

import argparse
import importlib
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

import manual
from helpers import ROOT
from realward.rehearsal.ros import launch_file
from realward_hardware import sentences
from realward_hardware.drivers.so101 import command as arm_command
from realward_hardware.drivers.so101.teleop import command as teleop
from realward_hardware.tools import check, excite_command

NODES = ROOT / "ros2_ws/src/realward_ros/realward_ros"


def _project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def _make(words):
    if words[0] == "-C":  # it needs Bitcraze's checkout
        makefile = (Path(words[1]) / "Makefile").read_text()
        assert all(re.search(rf"\b{word.partition('=')[0]}\b", makefile) for word in words[2:])
        return []
    for word in words:
        if word.startswith("EXTRAS="):
            assert {*word[7:].split(",")} <= _project(".")["optional-dependencies"].keys()
    command = ["make", "--dry-run", "--no-print-directory", "--assume-old=install", *words]
    recipe = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    ours = [line.removeprefix(".venv/bin/") for line in recipe if line.startswith(".venv/bin/")]
    return manual.split("\n".join(line for line in ours if line.startswith("realward ")))


def _pip(words):
    assert words[0] in ("install", "list", "uninstall")
    for word in words:
        if found := re.fullmatch(r"(\.[\w/]*)(?:\[(.*)\])?", word):
            extras = set(found[2].split(",")) if found[2] else set()
            assert extras <= _project(found[1])["optional-dependencies"].keys(), word


def _python(words):
    if words[:2] == ["-m", "pip"]:
        return _pip(words[2:])
    if words[:2] == ["-m", "realward_ros.teleop_node"]:
        teleop.add_arguments(parser := argparse.ArgumentParser())
        assert teleop.camera_sources(parser.parse_args(words[2:]))
    elif words[0].startswith("leaderboard/"):  # CARLA's own evaluator
        assert (ROOT / words[words.index("--agent") + 1].removeprefix("REALWARD/")).is_file()
    elif words[0] == "-m":
        assert importlib.util.find_spec(words[1])
    else:
        assert (ROOT / words[0]).is_file()


def _pytest(words):
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    patterns = {"-k": r"def test_\w*{}", "-m": r"mark\.{}"}
    if words[0] in patterns:
        assert re.search(patterns[words[0]].format(words[1]), sources)
    else:
        assert (ROOT / words[0]).exists()


def _torchrun(words):
    from torch.distributed.run import get_args_parser

    given = get_args_parser().parse_args(words)
    assert given.module
    return [[given.training_script, *given.training_script_args]]


def _is_the_drivers(name):
    sources = "".join(
        (NODES / file).read_text()
        for file in ("driver_node.py", "emergency_stop.py", "topics/table.py", "robots/arm_link.py")
    )
    return f'"{name.removeprefix("/twin")[1:]}"' in sources


def _ros2(words):
    match words:
        case ["launch", "realward_ros", file, *given]:
            arguments = dict(word.split(":=") for word in given)
            assert (ROOT / arguments["bundle"]).is_dir()
            started = launch_file.commands(ROOT / "launch" / file, arguments, Path())
            twin = started.get("twin")
            return [twin[twin.index("-m") + 1 :]] if twin else []
        case ["run", "realward_ros", name, *_]:
            assert any(NODES.rglob(f"{name}.py"))
        case ["service", "call", name, "std_srvs/srv/Trigger"]:
            assert _is_the_drivers(name)
        case ["topic", "echo", name]:
            assert f'"{name}"' in (NODES / "node.py").read_text()
        case ["topic", "pub", *_, name, kind, values]:
            assert _is_the_drivers(name)
            package, _, kind = kind.replace("/", ".").rpartition(".")
            message = getattr(pytest.importorskip(package), kind)()
            assert yaml.safe_load(values).keys() <= message.get_fields_and_field_types().keys()
        case _:
            pytest.fail(f"No check is known for: ros2 {shlex.join(words)}")


def _hf(words):
    files = [*sentences.ONNX_EXPORTS.values(), sentences.MODEL, sentences.TOKENIZER]
    assert words[:4] == ["download", *files]


def _realward_check(words):
    assert check.run([*words, "--max-ms=1000"]) == 0  # speed is for the benchmarks


def _cd(words):
    assert words == [".."] or (ROOT / words[0]).is_dir()


CHECKS = {
    "cd": _cd,
    "hf": _hf,
    "make": _make,
    "pip": _pip,
    "pytest": _pytest,
    "python": _python,
    "realward-arm": lambda words: arm_command._parser().parse_args(words) and None,
    "realward-check": _realward_check,
    "realward-excite": lambda words: excite_command._parser().parse_args(words) and None,
    "ros2": _ros2,
    "torchrun": _torchrun,
}
# They have nothing of ours to check. tests/ros builds the package with colcon.
NOT_OURS = (
    r"source \S+|(python -m )?colcon build|python3 -m venv .*|wandb login"
    r"|rviz2 -d \S+/realward\.rviz.*"
    r"|export (CARLA_ROOT|ISAACSIM_ASSET_ROOT|TORCH_DISABLE_SHARE_RDZV_TCP_STORE)=\S+"
)


def check_command(words):
    """Returns the `realward` commands that it would start."""
    if re.fullmatch(NOT_OURS, " ".join(words)):
        return []
    program = Path(words[0]).name
    assert program in CHECKS, f"No check is known for: {shlex.join(words)}"
    return CHECKS[program](words[1:]) or []
