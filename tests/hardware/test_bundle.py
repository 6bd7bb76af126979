import dataclasses
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import pretrained
from realward_hardware.bundle import Bundle, checksum
from realward_hardware.channels import Channel
from realward_hardware.control import ControlLoop
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots.quadrotor import quadrotor
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards


@pytest.fixture
def folder(tmp_path):
    folder = shutil.copytree(pretrained("crazyflie"), tmp_path / "bundle")
    (folder / "c").mkdir()
    forge(folder, "c/realward_policy.c", 30 * b"/* It is only ever checksummed. */\n")
    return folder


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def forge(folder, name, content):
    """Replace a file, and make the checksums agree."""
    (folder / name).write_bytes(content)
    manifest = Manifest.read(folder)
    checksums = {**manifest.checksums, name: checksum(name, content)}
    dataclasses.replace(manifest, checksums=checksums).write(folder)


@pytest.mark.parametrize(
    "name", ["policy.onnx", "c/realward_policy.c", "test_vectors.npz", "manifest.json"]
)
def test_a_truncated_file_is_named(folder, name):
    path = folder / name
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        Bundle.load(folder)


def test_a_missing_file_is_named(folder):
    (folder / "policy.onnx").unlink()
    with pytest.raises(InputError, match=r"policy\.onnx is missing"):
        Bundle.load(folder)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rate_hz": 50}, "altered"),
        ({"format_version": 2}, "newer"),
        ({"format_version": "1"}, "format_version"),
    ],
)
def test_an_edited_manifest_is_refused(folder, changes, cause):
    edit_manifest(folder, **changes)
    with pytest.raises(InputError, match=cause):
        Bundle.load(folder)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reformatting_and_windows_line_ends_are_no_alteration(folder, encoding):
    original = Bundle.load(folder).manifest
    text = json.dumps(json.loads((folder / "manifest.json").read_text()), indent=4)
    text = text.replace("100.0,", "100,").replace("\n", "\r\n")
    (folder / "manifest.json").write_bytes(text.encode(encoding))
    source = folder / "c/realward_policy.c"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    assert Bundle.load(folder).manifest == original


@pytest.mark.parametrize("name", ["../outside", "/outside", "c/../../outside"])
def test_a_manifest_cannot_point_outside_its_folder(folder, name):
    manifest = Manifest.read(folder)
    dataclasses.replace(manifest, checksums={**manifest.checksums, name: "0"}).write(folder)
    with pytest.raises(InputError, match="not a plain path"):
        Bundle.load(folder)


@given(data=st.data())
def test_no_change_to_one_byte_of_a_manifest_is_misread(tmp_path_factory, data):
    original = pretrained("crazyflie")
    content = bytearray((original / "manifest.json").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    folder = tmp_path_factory.mktemp("manifest")
    (folder / "manifest.json").write_bytes(content)
    try:
        assert Manifest.read(folder) == Manifest.read(original)
    except InputError as error:
        assert "manifest.json" in str(error)


def test_a_network_that_misses_its_test_vectors_is_not_run(folder):
    vectors, file = Bundle.load(folder).test_vectors(), io.BytesIO()
    vectors["rotor_thrust"][7, 2] += 1e-4
    np.savez(file, **vectors)
    forge(folder, "test_vectors.npz", file.getvalue())
    with pytest.raises(CheckError, match="differs from its test vectors"):
        PolicyRunner(Bundle.load(folder))


def test_pickled_test_vectors_are_not_loaded(folder):
    file = io.BytesIO()
    np.savez(file, state=np.array([{}], dtype=object))
    forge(folder, "test_vectors.npz", file.getvalue())
    with pytest.raises(InputError, match="cannot be read"):
        PolicyRunner(Bundle.load(folder))


def test_the_runner_names_a_missing_or_misshapen_input(folder):
    runner = PolicyRunner(Bundle.load(folder))
    inputs = {channel.name: np.zeros(channel.shape) for channel in runner.manifest.inputs}
    with pytest.raises(InputError, match="orientation has shape"):
        runner.step(inputs | {"orientation": np.zeros(3)})
    del inputs["position"]
    with pytest.raises(InputError, match="'position'"):
        runner.step(inputs)


def test_a_bundle_is_refused_for_another_robot_or_rotor_order(folder):
    def connect(robot):
        ControlLoop(Bundle.load(folder), robot, QuadrotorSafeguards(FlightLimits()), TIMING, float)

    with pytest.raises(InputError, match="for the robot 'crazyflie', not 'other'"):
        connect(quadrotor("other", 0.15))
    shuffled = Channel("rotor_thrust", (4,), "N", labels=("M2", "M1", "M3", "M4"))
    with pytest.raises(InputError, match="has labels"):
        connect(dataclasses.replace(quadrotor("crazyflie", 0.15), outputs=(shuffled,)))


def test_a_policy_that_raises_still_leaves_a_safe_command(folder, monkeypatch):
    robot, guards = quadrotor("crazyflie", 0.15), QuadrotorSafeguards(FlightLimits())
    loop = ControlLoop(Bundle.load(folder), robot, guards, TIMING, clock=float)
    readings = {c.name: np.zeros(c.shape) for c in robot.inputs} | {"orientation": np.eye(4)[0]}
    loop.step(readings)
    assert loop.arm() == []
    monkeypatch.setattr(PolicyRunner, "step", lambda *_: 1 / 0)
    assert not loop.step(readings)["rotor_thrust"].any()
    assert "division by zero" in loop.supervisor.faults[0].message


def test_the_robot_side_runs_a_bundle_without_torch_or_a_simulator(folder):
    script = """
import sys
from realward_hardware import bundle, control, runtime
runtime.PolicyRunner(bundle.Bundle.load(sys.argv[1]))
print(sorted({"torch", "warp", "mujoco", "pydantic", "realward_sim"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script, folder], text=True) == "[]\n"
