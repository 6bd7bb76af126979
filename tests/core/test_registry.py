"""Plugins, found by entry point or named in `plugins=`."""

import functools
import sys
from pathlib import Path

import pytest

from helpers import realward
from realward import registry
from realward.experiment import catalogue
from realward.families import RealRobot
from realward.rehearsal.ros import launch_file
from realward.workflows import doctor
from realward_hardware.errors import CheckError, InputError

BOAT = """
from pathlib import Path
from realward.families import Family, RealRobot
from realward_sim.interfaces import Component

class Hull(Component):
    metres: float

FAMILY = Family(
    "boat",
    kinds={"robot": {"boat": Hull}},
    robots={"dinghy": RealRobot(Path(__file__).with_name("dinghy.launch.xml"))},
)
"""
HALF = "from realward import registry\nregistry.register('robot', 'half', 'a:b')\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs packages as pip would, for a registry that forgets them afterwards."""
    registry.families()
    for name in ("_FAMILIES", "_LOADED", "_BROKEN"):
        monkeypatch.setattr(registry, name, dict(getattr(registry, name)))
    monkeypatch.setattr(registry, "_KINDS", {k: dict(v) for k, v in registry._KINDS.items()})
    fresh = functools.cache(registry._load_installed.__wrapped__)
    monkeypatch.setattr(registry, "_load_installed", fresh)
    names = []

    def add(name, code, entry_point=True):
        Path(name, "configs/robot").mkdir(parents=True)
        Path(name, "__init__.py").write_text(code)
        if entry_point:
            (about := Path(f"{name}-1.dist-info")).mkdir()
            (about / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
            (about / "entry_points.txt").write_text(f"[realward.plugins]\n{name} = {name}\n")
        names.append(name)
        monkeypatch.syspath_prepend(tmp_path)

    yield add
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("entry_point", [True, False])
def test_a_plugin_brings_a_family_its_configs_and_a_launch_file(install, entry_point):
    install("boats", BOAT, entry_point)
    Path("boats/configs/robot/dinghy.yaml").write_text("# A small boat.\nkind: boat\nmetres: 3\n")
    Path("boats/dinghy.launch.xml").touch()
    if not entry_point:
        assert "boat" not in registry.families()
        registry.load_plugins(["boats"])
    assert registry.settings_class("robot", "boat").__name__ == "Hull"
    assert catalogue.options("robot")["dinghy"] == "A small boat"
    assert launch_file.path_of("dinghy") == Path("boats/dinghy.launch.xml").resolve()


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (HALF + "1 / 0", "ZeroDivisionError"),
        (HALF + "import a_missing_library", "a_missing_library"),
        (HALF + "raise SystemExit(3)", "SystemExit"),
        (HALF + "FAMILY = 'boat'", "is not a realward.families.Family"),
        (HALF + BOAT.replace('"dinghy"', '"go2"'), "robot 'go2' exists already"),
        (HALF + BOAT.replace('    "boat",', '    "legged",'), "'legged' exists already"),
    ],
)
def test_a_broken_plugin_is_named_leaves_nothing_and_stops_nothing(install, code, reason, capsys):
    install("sunk", code)
    install("boats", BOAT.replace("boat", "raft").replace("dinghy", "float"))
    assert realward("list") == 0
    warning = capsys.readouterr().err
    assert "plugin sunk" in warning and reason in warning
    assert "raft" in registry.families()
    with pytest.raises(InputError, match=r"no robot of the kind 'half'.*plugin sunk is broken"):
        registry.settings_class("robot", "half")
    with pytest.raises(CheckError, match="Broken plugins: sunk"):
        doctor.run({})
    assert reason in capsys.readouterr().out


def test_a_broken_plugin_that_was_asked_for_stops_the_command(install, refused):
    install("sunk", "def oops(:", entry_point=False)
    assert "'sunk' is broken: SyntaxError" in refused("rehearse", "policy=go2", "plugins=[sunk]")


def test_a_robot_joins_a_family_that_exists(install):
    registry.register_robot("legged", "g1", RealRobot("g1.launch.xml"))
    assert set(registry.family("legged").robots) == {"go2", "g1"}
    with pytest.raises(InputError, match=r"g1\.launch\.xml, does not exist"):
        launch_file.path_of("g1")
    with pytest.raises(InputError, match="Did you mean 'legged'"):
        registry.register_robot("leged", "h1", RealRobot("h1.launch.xml"))
