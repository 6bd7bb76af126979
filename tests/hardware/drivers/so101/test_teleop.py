"""Two twins on pseudo-terminals, stepped together with the session."""

import os
import select
import shutil
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from realward_hardware.drivers.so101 import command
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import TWIN, Calibration
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.drivers.so101.leader import Leader
from realward_hardware.drivers.so101.teleop import recorder, terminal
from realward_hardware.drivers.so101.teleop.cameras import Camera, CameraWatch, DeviceCamera
from realward_hardware.drivers.so101.teleop.session import Session
from realward_hardware.errors import InputError
from realward_hardware.lerobot.so101 import So101Dataset, So101Writer
from realward_hardware.robots.arm import HOME
from realward_hardware.safety.supervisor import Mode
from realward_hardware.tools import keyboard
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from so101_helpers import default_twin

POSE = np.add(HOME, [0.7, 0, 0, -0.4, 0.3, 0])
# The same angle is another count on the leader.
LEADER = Calibration(TWIN.servos, tuple(zero + 60 for zero in TWIN.zeros), TWIN.signs, True)


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self.follower, self.leader = (
            self.enter_context(closing(ArmSerialTwin(default_twin(), Path(port), calibration)))
            for port, calibration in (("follower", TWIN), ("leader", LEADER))
        )
        self.leader.move_by_hand(POSE)
        self.camera, self.said, self.ticks, self.lost_time = Camera(), [], 0, 0.0
        self.film = lambda: np.full((48, 48, 3), self.ticks % 256, np.uint8)
        self.driver = self.enter_context(closing(So101Driver(Bus("follower", self.clock), TWIN)))
        leader = self.enter_context(closing(Leader(Bus("leader", self.clock), LEADER)))
        self.writer = self.enter_context(So101Writer("set", {"front": (48, 48)}, TWIN))
        self.recorder = self.enter_context(closing(recorder.EpisodeRecorder(self.writer, "wave")))
        watch = CameraWatch({"front": self.camera}, 0.25)
        parts = leader, self.driver, watch, self.recorder
        self.session = Session(*parts, self.clock, self.said.append)

    def clock(self):
        return self.follower.physics.time + self.lost_time

    def run(self, seconds, keys="", until=lambda: False):
        """Returns the follower's goal at each tick."""
        for key in keys:
            self.session.press(key)
        goals = []
        while len(goals) < round(90 * seconds) and not until():
            if self.ticks % 3 == 0:
                self.camera.image = self.film()
            self.session.step()
            for twin in (self.follower, self.leader) * 2:
                twin.step()
            self.ticks += 1
            goals.append(self.follower.physics.motors.goal.copy())
        return np.array(goals)

    def follow(self):
        self.run(0.3)
        self.run(5, "f", until=lambda: self.driver.status().mode is Mode.ACTIVE)
        assert self.said[-1] == "The follower: following."


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


def test_the_follower_approaches_gently_and_kept_episodes_load_for_training(bench):
    bench.run(0.5, "sk")
    assert not bench.follower.truth()["torque_on"].any() and not bench.session.recording
    bench.follow()
    approach = bench.run(1.2)
    assert np.abs(approach[30] - approach[0]).max() == pytest.approx(1 / 3, abs=0.02)  # 1 rad/s
    np.testing.assert_allclose(bench.follower.physics.shafts, POSE, atol=0.08)

    bench.run(0.2, "s")
    shown = []
    bench.film = lambda: shown.append(bench.follower.frames()["front"]) or shown[-1]
    bench.run(0.1, "d")
    bench.leader.move_by_hand(end := POSE - [0.9, 0, 0, 0, 0, 0])
    bench.run(1, "sq")
    assert "First keep or discard the episode." in bench.said
    bench.film = lambda: np.full((48, 48, 3), bench.ticks % 256, np.uint8)
    bench.run(10, "kq", until=lambda: bench.session.finished)
    assert bench.session.finished and not bench.follower.truth()["torque_on"].any()
    assert bench.driver.status().details["torque"] == "off"
    bench.close()

    (episode,) = So101Dataset("set", {"front": 48})
    assert episode.task == "wave" and len(episode.joint_target) == 30
    np.testing.assert_allclose(episode.joint_target[[0, -1]], [POSE, end], atol=0.04)
    pan, goal = episode.joint_position[:, 0], episode.joint_target[:, 0]
    assert np.abs(np.diff(goal)).max() == pytest.approx(3 / 30, abs=0.005)  # the hand is faster
    assert (pan - goal)[4:9].min() > 0.1 and pan[-1] == pytest.approx(end[0], abs=0.03)
    errors = [np.abs(episode.frames["front"][8] - frame.astype(int)).mean() for frame in shown]
    assert np.argmin(errors[-30:]) in (7, 8) and min(errors) < 6


def freeze(bench):
    bench.film = bench.camera.image.copy


@pytest.mark.parametrize(
    ("fault", "cause", "parks"),
    [
        (freeze, "the camera front is frozen", True),
        (lambda b: b.leader.inject("unplugged"), "on the leader, the port leader is unplug", True),
        (lambda b: b.follower.inject("silent_servo"), "elbow_flex (servo 3)", False),
        (lambda b: b.session.press(" "), "emergency stop", False),
    ],
)
def test_a_fault_holds_the_follower_and_discards_the_episode(bench, fault, cause, parks):
    bench.follow()
    bench.run(0.1, "s")
    fault(bench)
    bench.run(0.33)
    assert cause in bench.said[-2] and "discarded: the follower stopped" in bench.said[-1]
    held = bench.run(0.2, "kf")
    assert (held == held[0]).all() and bench.follower.truth()["torque_on"].all()
    assert (np.ptp(bench.run(0.4, "p"), axis=0).max() > 0.05) == parks
    bench.close()
    assert bench.writer.episodes == 0


def test_the_emergency_stop_outlasts_parking_and_a_restart_until_it_is_reset():
    with Bench() as bench:
        bench.run(0.3, " ")
        bench.run(0.1, "pf")
        assert "reset it first" in bench.said[-1]
        bench.run(0.1, "q")
        assert bench.session.finished
    shutil.rmtree("set")
    with Bench() as bench:
        bench.run(0.3)
        bench.run(0.1, "f")
        assert "reset it first" in bench.said[-1]
        bench.run(0.3, "r")
        assert bench.follower.firmware.writes == 0
        bench.run(0.1, "f")
        assert bench.driver.status().phase == "engaging"


def test_an_episode_is_kept_whole_or_not_at_all_and_the_arm_never_waits(bench, monkeypatch):
    add, going = bench.writer.add, threading.Event()
    monkeypatch.setattr(bench.writer, "add", lambda *frame: going.wait(60) and add(*frame))
    monkeypatch.setattr(recorder, "MAX_WAITING_BYTES", 8 * 48 * 48 * 3)
    bench.follow()
    bench.run(0.1, "s")
    bench.run(0.1, "ks")
    bench.lost_time += 0.08
    bench.run(0.05)
    assert "held up" in bench.said[-1]
    assert np.ptp(bench.run(0.3, "s")[:, 0]) > 0.2
    assert "cannot keep up" in bench.said[-1] and bench.driver.status().mode is Mode.ACTIVE
    going.set()
    bench.close()
    assert So101Dataset("set", {}).lengths == [3]


def test_an_episode_with_a_frame_that_cannot_be_written_is_reported_and_not_kept():
    with So101Writer("set", {"front": (16, 16)}) as writer:
        episodes = recorder.EpisodeRecorder(writer, "wave")
        for sides in ([16, 32, 16], [16]):
            for side in sides:
                episodes.add(POSE, POSE, {"front": np.zeros((side, side, 3), np.uint8)})
            episodes.keep()
        episodes.close()
    assert episodes.lost == 1 and "(32, 32, 3)" in episodes.messages[0]
    assert So101Dataset("set", {}).lengths == [1]


def test_a_device_gives_rgb_and_says_why_it_stopped():
    """FFmpeg's pattern generator stands in for a V4L2 device."""
    with closing(DeviceCamera("color=red:size=32x16:duration=0.1", {}, "lavfi")) as camera:
        for _ in range(3000):
            time.sleep(0.01 * (not camera.problem))
    watch = CameraWatch({"front": camera}, 0.25)
    assert not watch.step(0.0)
    assert watch.step(0.3)[0].message == "the camera front is frozen (its stream has ended)"
    assert camera.image.shape == (16, 32, 3) and np.abs(camera.image - [255, 0, 0]).max() < 4
    Path("video0").touch()
    with pytest.raises(InputError, match="Cannot open the camera video0"):
        DeviceCamera("video0", {"video_size": "640x480"})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--out", "set"], "both --out and --task"),
        (["--leader-port", "./follower"], "cannot both be on"),
        (["--camera", "Front=a"], "NAME=SOURCE"),
        (["--camera", "front=/front/image"], "teleop_node"),
        (["--max-speed", "90"], "at most 3"),
        (["--max-frame-age", "250"], "from 0 to 2 s"),
        (["--out", ".", "--task", "wave"], "not empty"),
    ],
)
def test_bad_options_are_refused(words, cause, capsys):
    TWIN.write(Path("arm.json"))
    ports = ["--port", "follower", "--leader-port", "leader"]
    files = ["--calibration", "arm.json", "--leader-calibration", "arm.json"]
    physics = default_twin()
    with (
        closing(ArmSerialTwin(physics, Path("follower"))),
        closing(ArmSerialTwin(physics, Path("leader"))),
    ):
        assert command.run(["teleop", *ports, *files, *words]) == 2
    assert cause in capsys.readouterr().err


def test_special_keys_press_no_letter(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(keyboard, "STDIN", reading)
    os.write(
        writing, b"\x1b[F\x1b[D\x1bOQ\x1b[15~\x1bf\x1b[[As\x1b k"
    )  # End, left, F2, F5, Alt-F, F1
    os.close(writing)
    with terminal.keyboard() as read:
        assert (read(), read()) == ("s k", None)
    os.close(reading)


def test_no_key_suspends_teleoperation(monkeypatch):
    keys, screen = os.openpty()
    monkeypatch.setattr(keyboard, "STDIN", screen)
    with terminal.keyboard() as read:
        os.write(keys, b"\x1a\x1c\x13")  # Ctrl-Z, Ctrl-\ and Ctrl-S arrive as plain keys
        select.select([screen], [], [], 5)
        assert read() == "\x1a\x1c\x13"
    os.close(keys)
    os.close(screen)


def test_a_start_that_failed_does_not_block_the_next():
    So101Writer("set", {"front": (16, 16)}).close()
    with So101Writer("set", {"wrist": (32, 32)}) as writer:
        assert writer.episodes == 0
