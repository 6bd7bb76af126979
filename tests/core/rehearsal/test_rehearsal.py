import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, assert_identical, pretrained, realward, result_of, without_adam_options
from realward.artifacts import checkpoints
from realward.experiment.keys import Keys
from realward.workflows.twin import parse as parse_twin
from realward_hardware.bundle import Bundle
from realward_hardware.manifest import Manifest
from realward_hardware.rotations import tilt
from realward_hardware.runtime import PolicyRunner
from realward_sim.quadrotor.twin.airframes import AIRFRAMES


@pytest.mark.parametrize("airframe", AIRFRAMES)
def test_the_pretrained_crazyflie_flies_each_published_airframe(airframe):
    words = [f"twin.airframe={airframe}", "twin.delay=0.015", "mission.laps=1", "out=flight"]
    assert realward("rehearse", "policy=crazyflie", *words) == 0
    metrics = result_of("flight")["metrics"]
    assert metrics["hover_error"] < 0.05
    assert metrics["tracking_error"] < 0.12


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        ("twin.payload=0.05", "It never took off."),
        ("twin.delay=0.3", "The supervisor stopped the flight"),
        ("mission.limits.fence_radius=0.6", "outside the geofence"),
        ("twin.floor=3", "Arming was refused"),
        ("mission.pass_marks.tracking_error=0.001", "above the pass mark"),
    ],
)
def test_a_bad_flight_fails_with_its_reason(override, reason, capsys):
    assert realward("rehearse", "policy=crazyflie", "mission.laps=1", override, "out=flight") == 1
    assert reason in capsys.readouterr().err
    assert not result_of("flight")["passed"]
    assert reason in Path("flight/report.html").read_text()


def test_the_pretrained_crazyflie_takes_off_facing_backwards():
    words = ["twin.start_yaw=3.1", "mission.laps=1", "out=flight"]
    assert realward("rehearse", "policy=crazyflie", *words) == 0


def test_an_untrained_run_is_exported_and_fails(trained_run):
    assert realward("rehearse", f"policy={trained_run}", "out=flight") == 1
    assert result_of("flight")["failures"]


def test_an_unknown_twin_or_an_altered_bundle(refused):
    assert "mujoco" in refused("rehearse", "policy=crazyflie", "twin=gazebo")
    shutil.copytree(pretrained("crazyflie"), "bundle")
    with Path("bundle/policy.onnx").open("ab") as file:
        file.write(b"\0")
    for verb in ("eval", "export", "rehearse"):
        assert "policy.onnx is truncated or altered" in refused(verb, "policy=bundle")


def test_eval_applies_overrides_and_repeats_itself(refused):
    def score(out, *words):
        brief = ["episodes=20", "task.figure_eight_period=2", "task.episode_seconds=3"]
        assert realward("eval", "policy=crazyflie", *brief, *words, f"out={out}") == 0
        return result_of(out)["metrics"]

    first = score("a")
    assert first == score("b")
    assert first != score("c", "seed=1")
    assert score("d", "robot.delay=[0.2,0.2]")["hover_error"] > 3 * first["hover_error"]
    assert "100 Hz" in refused("eval", "policy=crazyflie", "task.rate_hz=50")


def test_text_from_users_and_bundles_stays_text(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    folder = Path(shutil.copytree(pretrained("crazyflie"), "<script>alert(1)"))
    manifest = Manifest.read(folder)
    manifest.provenance["config"]["robot"]["name"] = "${oc.env:SECRET}"
    dataclasses.replace(manifest).write(folder)
    words = ["episodes=1", "task.episode_seconds=0.1", "task.figure_eight_period=1", "out=scored"]
    assert realward("eval", f"policy={folder}", *words) == 0
    page = Path("scored/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page.partition("data:")[0]
    assert result_of("scored")["config"]["robot"]["name"] == "${oc.env:SECRET}"


def test_files_of_format_version_1_open_and_resume():
    """The fixtures stand for users' stored files: add to them, and never write them again."""
    stored = ROOT / "tests/fixtures/v1"
    assert realward("eval", f"policy={stored / 'bundle'}", "out=scored") == 0
    (checkpoint,) = stored.glob("*.safetensors")
    assert realward("train", f"resume={checkpoint}", "out=same") == 0
    resumed = checkpoints.load(checkpoints.in_run(Path("same"))[-1])
    released = without_adam_options(checkpoints.load(checkpoint)["learner"])
    assert_identical(resumed["learner"], released)
    hover = [result_of(folder)["metrics"]["hover_error"] for folder in ("scored", "same")]
    assert hover[0] == pytest.approx(hover[1], rel=1e-3)
    assert realward("train", "resume=same", "steps=64") == 0


@pytest.mark.parametrize("seed", range(6))
def test_the_pretrained_go2_survives_a_sudden_stop_from_full_speed(seed):
    made = parse_twin(Keys.of({"robot": "go2"})).wiring
    twin, policy = made.twin.build(made.robot, seed), PolicyRunner(Bundle.load(pretrained("go2")))
    gains = {"joint_stiffness": twin.body.stiffness, "joint_damping": twin.body.damping}
    velocity, stop_at = (
        np.array([np.cos(seed * np.pi / 3), np.sin(seed * np.pi / 3), 0]),
        60 + 3 * seed,
    )
    for step in range(stop_at + 100):
        command = {"velocity_command": velocity * (step < stop_at)}
        twin.advance(policy.step(twin.sense() | command) | gains, 0.02)
        assert tilt(twin.truth()["orientation"]) < 0.4
    assert np.abs(twin.truth()["joint_velocity"]).max() < 1  # and it stands still
