from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, pretrained, realward, result_of
from realward.rehearsal import replay, training_ranges
from realward_hardware.bundle import Bundle
from realward_hardware.recording.reader import Recording
from realward_hardware.recording.writer import Recorder
from realward_hardware.runtime import PolicyRunner


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(replay, "WORLDS", 48)
    monkeypatch.setattr(training_ranges, "SECONDS", 4)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walk") / "out"
    words = ["mission.episodes=2", "mission.seconds=3", "record=true", f"out={folder}"]
    assert realward("rehearse", "policy=go2", *words) == 0
    return folder / "recording.mcap"


def test_a_rehearsals_own_recording_replays_cleanly(walk):
    assert realward("rehearse", "policy=go2", f"log={walk}", "out=replay") == 0
    assert result_of("replay")["metrics"]["steps"] == 400


@pytest.mark.parametrize(
    ("flaw", "finding"),
    [
        ("output", "At 2.00 s, joint_target[FR_thigh_joint] differs"),
        ("degrees", "At 2.00 s, angular_velocity["),
        ("wrong sign", "At 2.00 s, joint_position[FL_calf_joint] is 1."),
        ("slow imu", "At 2.00 s, orientation arrives at 10.0 Hz"),
        ("slow loop", "At 2.00 s, the policy runs at 25.0 Hz"),
    ],
)
def test_the_first_flaw_is_named(walk, flaw, finding):
    bundle, tracks = Bundle.load(pretrained("go2")), Recording.read(walk).tracks
    manifest, policy = bundle.manifest, PolicyRunner(bundle)
    recorder = Recorder(Path("bad.mcap"), manifest, (*manifest.inputs, *manifest.outputs), "policy")
    for step in range(200):
        inputs = {c.name: tracks[c.name].values[step].copy() for c in manifest.inputs}
        now, late, arrived = step / 50, step >= 100, {}
        if late and flaw == "degrees":
            inputs["angular_velocity"] = np.degrees(inputs["angular_velocity"] + 0.5)
        if late and flaw == "wrong sign":
            inputs["joint_position"][2] *= -1
        if late and flaw == "slow imu":
            arrived = {"orientation": step // 5 / 10}
        now += (step - 100) / 50 * (late and flaw == "slow loop")
        state, outputs = policy.state, policy.step(inputs)
        outputs["joint_target"][4] += 0.01 * (late and flaw == "output")
        recorder.write_step(now, inputs, state, outputs, arrived)
    recorder.close()
    assert realward("rehearse", "policy=go2", "log=bad.mcap", "out=replay") == 1
    assert result_of("replay")["failures"][0].startswith(finding)


def test_a_drivers_recording_is_checked_though_its_channels_come_apart():
    manifest = Bundle.load(pretrained("crazyflie")).manifest
    recorder = Recorder(Path("flight.mcap"), manifest, manifest.inputs, "driver")
    for step in range(400):
        values = {"position": np.array([9.0 * (step >= 300), 0, 1])}
        values |= {"target_position": np.array([0.0, 0, 1])} if step >= 50 else {}
        values |= {"angular_velocity": np.zeros(3)} if step % 100 == 0 else {}
        recorder.write(step / 100, values)
    recorder.close()
    assert realward("rehearse", "policy=crazyflie", "log=flight.mcap", "out=replay") == 1
    slow, far = result_of("replay")["failures"]
    assert slow.startswith("At 0.00 s, angular_velocity arrives at 1.0 Hz")
    assert far.startswith("At 3.00 s, position[0] less target_position is 9")
    assert "not checked: " in result_of("replay")["notes"][0]


def test_what_cannot_be_replayed_is_refused(walk, refused):
    assert "of the robot 'go2'" in refused("rehearse", "policy=g1", f"log={walk}")
    assert "no height_scan" in refused("rehearse", "policy=go2_rough", f"log={walk}")
    Path("notes.mcap").write_text("hello")
    assert "not an MCAP file" in refused("rehearse", "policy=go2", "log=notes.mcap")
    assert "ros=true" in refused("rehearse", "policy=go2", "fault=estop")
    assert not list(Path().glob("runs/*"))


def test_a_recording_of_format_version_1_opens_whole():
    recording = Recording.read(ROOT / "tests/fixtures/v1/recording.mcap")
    assert [track.values.shape[0] for track in recording.tracks.values()] == [150] * 7
    assert [mode for _, mode in recording.modes] == ["ramp", "active"]
    assert recording.tracks["joint_position"].channel.labels[0] == "FL_hip_joint"


def test_an_arms_pictures_and_words_are_replayed_but_have_no_range(monkeypatch):
    monkeypatch.setattr(replay, "WORLDS", 9)
    words = ["policy=so101", "mission.episodes=1", "mission.pass_marks.success_loss=1"]
    realward("rehearse", *words, "record=true", "out=live")
    assert realward("rehearse", "policy=so101", "log=live/recording.mcap", "out=replay") == 0
    assert result_of("replay")["metrics"]["steps"] > 3
