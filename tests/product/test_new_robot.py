"""examples/aeropendulum: a robot of a new family, installed by pip, with no edit to Realward."""

import contextlib
import importlib
import os
import runpy
import select
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import manual
from helpers import ROOT, result_of
from realward.rehearsal.ros import launch_file
from realward_hardware.errors import InputError

EXAMPLE = ROOT / "examples/aeropendulum"
TUTORIAL = "docs/tutorials/own_robot.md"
FAULTS = ("stale_sensor", "nan_sensor", "policy_killed", "link_lost", "estop")


def test_it_takes_at_most_300_lines_and_realward_never_names_it():
    files = [path for end in ("py", "yaml", "xml", "toml") for path in EXAMPLE.rglob(f"*.{end}")]
    sources = [path for path in files if "build" not in path.relative_to(EXAMPLE).parts]
    assert 0 < sum(len(path.read_text().splitlines()) for path in sources) <= 300
    for folder in ("realward", "hardware", "sim", "policies", "ros2_ws/src", "configs", "launch"):
        for path in (ROOT / folder).rglob("*.*"):
            if path.suffix in (".py", ".yaml", ".xml"):
                assert b"aeropendulum" not in path.read_bytes(), path


def test_its_launch_file_has_the_shared_arguments_and_their_checks():
    def started(**arguments):
        path = EXAMPLE / "aeropendulum/aeropendulum.launch.xml"
        return launch_file.commands(path, {"bundle": "b", **arguments}, Path())

    assert "robot=aeropendulum" in started()["twin"]
    real = started(address="/dev/ttyACM0")
    assert real.keys() == {"driver_node", "policy_node", "tf_node"}
    assert "__ns:=/" in real["driver_node"]
    with pytest.raises(InputError, match="Did you mean 'dry_run'"):
        started(dryrun="true")
    with pytest.raises(InputError, match="starts no twin"):
        started(address="/dev/ttyACM0", twin="seed=1")


def test_its_scene_shows_the_fan_where_its_twin_has_it(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    settings = runpy.run_path(str(EXAMPLE / "aeropendulum/twin.py"))["PendulumTwinSettings"]
    ranges = dict.fromkeys(("mass", "lag", "knob"), (0.2, 0.8))
    rig = importlib.import_module("aeropendulum.task").Rig(
        kind="", length=0.3, thrust=1.0, **ranges
    )
    twin = settings(kind="", mass=0.05).build(rig, seed=0)
    twin.advance({"throttle": np.array([0.3])}, 0.4)
    scene = twin.scene()
    fan = scene.pose(twin.truth()).positions[scene.bodies.index("fan")]
    assert {"arm", "fan"} == scene.meshes.keys()
    assert fan[0] > 0.05
    assert fan == pytest.approx(twin.data.site("fan").xpos, abs=0.002)


def test_its_serial_link_gives_only_whole_new_lines():
    pytest.importorskip("serial")
    rig, port = os.openpty()
    link = runpy.run_path(str(EXAMPLE / "aeropendulum_driver.py"))["SerialLink"](os.ttyname(port))

    def after(text):
        os.write(rig, text)
        assert select.select([link.port], [], [], 10)[0]
        return {name: value.tolist() for name, value in link.read().items()}

    with contextlib.closing(link):
        assert after(b"5 0.1 0.2") == {}
        expected = {"angle": [0.1], "rate": [0.2], "fan": [0.3], "knob": [0.4]}
        assert after(b" 0.3 0.4\r\n") == expected
        assert after(b"5 0.1 0.2 0.3 0.4\n") == after(b"10 0.1 ?\n") == after(b"15 1 2\n") == {}
        link.write({"throttle": np.array([0.25])})
        assert os.read(rig, 64) == b"0.2500\n"
    os.close(rig)
    os.close(port)


def test_its_serial_link_neither_waits_for_a_deaf_rig_nor_keeps_a_backlog_for_it():
    pytest.importorskip("serial")
    rig, port = os.openpty()
    link = runpy.run_path(str(EXAMPLE / "aeropendulum_driver.py"))["SerialLink"](os.ttyname(port))
    with contextlib.closing(link):
        with pytest.raises(OSError, match="not taking commands"):
            for _ in range(100_000):
                link.write({"throttle": np.ones(1)})
        link.write({"throttle": np.zeros(1)})
    os.close(rig)
    os.close(port)


def test_its_tutorial_has_the_commands_of_its_guide():
    """But for the copy that the tutorial makes first. So the test below covers both pages."""
    (_, _, source, copy), *others = manual.commands(TUTORIAL)
    in_place = [[word.replace(copy, source) for word in words] for words in others]
    assert all(words in in_place for words in manual.commands("docs/new_robot.md"))


@pytest.mark.slow
@pytest.mark.alone
def test_the_manuals_commands_install_train_and_rehearse_it_through_ros(tmp_path):
    pytest.importorskip("rclpy")
    copy, install, *verbs, launch = manual.commands(TUTORIAL)
    assert copy[:2] == ["cp", "-r"] and install[:2] == ["pip", "install"]
    shutil.copytree(ROOT / copy[2], copy[3])
    assert Path(launch[2]).is_file()
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--target", "site"]
    subprocess.run([sys.executable, "-m", *install, *offline], check=True)
    shutil.rmtree(copy[3])

    paths = filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    for number, words in enumerate(verbs):
        out = [f"out=rehearsal{number}"] if words[1] == "rehearse" else []
        done = subprocess.run([sys.executable, "-m", *words, *out], env=environment, check=False)
        assert done.returncode == ("twin.mass=0.15" in words)

    lockstep, too_heavy, through_ros = map(result_of, sorted(Path().glob("rehearsal*")))
    assert "above the pass mark" in too_heavy["failures"][0]
    assert result_of("runs/pendulum")["passed"] and lockstep["passed"] and through_ros["passed"]
    assert lockstep["metrics"]["error"] < lockstep["metrics"]["idle_error"] / 5
    assert all(0 < through_ros["metrics"][f"{fault}_seconds"] <= 0.2 for fault in FAULTS)
    runs = (result_of("runs/pendulum"), lockstep, through_ros)
    assert manual.shown_metrics(TUTORIAL) <= {name for run in runs for name in run["metrics"]}
    assert through_ros["metrics"]["stalls_ridden_out"] > 0
    assert all("data:video/mp4" in page.read_text() for page in Path().glob("re*/report.html"))

    robot_side = (
        "import sys, aeropendulum_driver; assert not {'realward', 'torch'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", robot_side], env=environment, check=True)
