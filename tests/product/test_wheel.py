import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from helpers import QUICK, ROOT, TINY_PPO, result_of

FOLDERS = {
    "configs": "realward/configs",
    "launch": "realward/launch",
    "ros2_ws/src/realward_ros/realward_ros": "realward_ros",
    "pretrained": "realward/pretrained",
    "realward": "realward",
}
FOLDERS |= {
    f"{name}/realward_{name}": f"realward_{name}" for name in ("hardware", "sim", "policies")
}


@pytest.mark.slow
def test_the_wheel_holds_everything_and_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {
        str(Path(packaged, path.relative_to(source / folder)))
        for folder, packaged in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "-nwx", "-o", "dist", source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(site)

    script = f"""
from realward import cli
from realward.experiment import catalogue
assert str(catalogue.pretrained()["crazyflie"]).startswith({str(site)!r})
assert cli.run(["train", *{[*QUICK, *TINY_PPO]}, "steps=1", "out=run"]) == 0
assert cli.run(["rehearse", "policy=crazyflie", "mission.laps=1", "out=flight"]) == 0
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(site)}, check=True
    )
    assert result_of("flight")["passed"]
