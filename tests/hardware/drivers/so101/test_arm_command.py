"""`realward-arm`, with a script in the user's place and the twin stepped in place of sleeping."""

import contextlib
import dataclasses
import functools
import types
from pathlib import Path

import numpy as np
import pytest

from realward_hardware.drivers.so101 import command
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import NOMINAL, TWIN, Calibration
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.drivers.so101.guided_check import MOVES, GuidedCheck
from realward_hardware.errors import CheckError
from realward_hardware.robots.arm import HOME, PARK
from realward_hardware.safety.latch import StoredStop
from realward_sim.arm.kinematics import LINKS, Pose
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from so101_helpers import default_twin

L = np.array([0, 0, 0, 0, 0.049, -0.1745])
WORDS = ["--port", "port", "--calibration", "arm.json"]


class User:
    """Moves the joints as told. `habit` may spoil a pose."""

    def __init__(self, habit=lambda pose, joint: pose, answer="yes"):
        self.habit, self.answer, self.pose, self.heard = habit, answer, L, []

    def ask(self, text):
        self.heard.append(text)
        if "yes or no" in text:
            return self.answer
        joint = next((n for n, move in enumerate(MOVES) if move in text), None)
        self.pose = self.habit(L + 0.8 * (np.arange(6) == joint), joint)
        return ""

    def check(self, real):
        def read():
            return np.rint(self.pose * real.signs * 4096 / (2 * np.pi) + real.zeros)

        filed = Calibration.assumed(real.servos)
        return GuidedCheck(filed, read, self.ask, self.heard.append).run()


def with_range(real, joint, least, most):
    servos = list(real.servos)
    servos[joint] = dataclasses.replace(servos[joint], range_min=least, range_max=most)
    return dataclasses.replace(real, servos=tuple(servos))


@pytest.mark.parametrize(
    ("joint", "words", "point", "direction"),
    [
        (0, "to its right", [0.1, 0, 0], [0, -1, 0]),
        (1, "forwards", [0, 0, 0.1], [1, 0, 0]),
        (2, "lower", [0.1, 0, 0], [0, 0, -1]),
        (3, "down", [0.1, 0, 0], [0, 0, -1]),
        (4, "arm's left", [0, 0, 0.1], [0, 1, 0]),
        (5, "open", [0.1, 0, 0], [0, 0, 1]),
    ],
)
def test_each_move_is_described_as_the_model_makes_it(joint, words, point, direction):
    before, after = Pose.of(np.outer([0, 0.01], np.arange(6) == joint)).point(LINKS[joint], point)
    assert words in MOVES[joint]
    assert (after - before) / 0.001 == pytest.approx(direction, abs=0.06)


def test_the_check_finds_reversed_joints_and_zeros_off_the_middle():
    real = Calibration.assumed(TWIN.servos, (1, -1, 1, 1, 1, -1))
    real = with_range(with_range(real, 4, 0, 4095), 0, 1059, 3263)  # half-swept: 13° off
    real = dataclasses.replace(real, zeros=(*real.zeros[:4], 2100, real.zeros[5]))
    user = User(lambda pose, _: pose + [0, 0.05, -0.05, 0, 0, 0])  # by eye
    found = user.check(real)
    assert (found.signs, found.checked) == (real.signs, True)
    assert found.zeros == pytest.approx(real.zeros, abs=1)
    assert "shoulder_pan (servo 1) is 13° from the middle" in " ".join(user.heard)
    with pytest.raises(CheckError, match=r"shoulder_lift \(servo 2\) was moved the wrong way"):
        User(answer="no").check(real)


@pytest.mark.parametrize(
    ("habit", "words"),
    [
        (lambda pose, _: pose[[0, 1, 3, 2, 4, 5]], r"wrist_flex .* in place of elbow_flex"),
        (lambda pose, _: L, "No joint moved"),
        (lambda pose, joint: pose + (joint == 1) * np.eye(6)[2], "Both elbow_flex"),
        (lambda pose, _: pose - 1.5 * np.eye(6)[2], "elbow_flex .* 86° .* No SO-101 can be so"),
    ],
)
def test_the_check_refuses_wrong_joints_and_poses(habit, words):
    with pytest.raises(CheckError, match=words):
        User(habit).check(TWIN)


@pytest.fixture
def twin(monkeypatch):
    with contextlib.closing(ArmSerialTwin(default_twin(1), Path("port"))) as made:

        def sleep(seconds):
            for _ in range(round(seconds / made.period)):
                made.step()

        bus = functools.partial(Bus, clock=lambda: made.physics.time)
        monkeypatch.setattr(command, "Bus", bus)
        monkeypatch.setattr(command, "time", types.SimpleNamespace(sleep=sleep))
        yield made


def test_calibrate_and_then_park(twin, monkeypatch, capsys):
    user = User()

    def typed(text):
        answer = user.ask(text)
        twin.move_by_hand(user.pose)
        command.time.sleep(0.5)
        return answer

    monkeypatch.setattr("builtins.input", typed)
    NOMINAL.write(Path("other.json"))
    assert command.run(["calibrate", *WORDS[:3], "other.json"]) == 1
    assert "another arm's" in capsys.readouterr().err
    dataclasses.replace(TWIN, checked=False).write(Path("arm.json"))
    before = Path("arm.json").read_bytes()
    assert command.run(["park", *WORDS]) == 1
    assert "unchecked" in capsys.readouterr().err

    assert command.run(["calibrate", *WORDS]) == 0
    assert (Path("arm.json").read_bytes(), twin.firmware.writes) == (before, 0)
    assert Calibration.read(Path("arm.json")).zeros == pytest.approx(TWIN.zeros, abs=1)
    twin.move_by_hand([*HOME[:5], 0.1])
    command.time.sleep(0.3)
    twin.move_by_hand(None)
    jaw, sleep = [], command.time.sleep
    command.time.sleep = lambda s: (sleep(s), jaw.append(twin.truth()["joint_position"][5]))
    assert command.run(["park", *WORDS]) == 0
    assert max(jaw) < 0.15  # it drops nothing
    assert twin.truth()["joint_position"][:5] == pytest.approx(PARK[:5], abs=0.1)
    assert not twin.truth()["torque_on"].any()


def test_park_moves_nothing_while_an_emergency_stop_is_stored(twin, capsys):
    TWIN.write(Path("arm.json"))
    with contextlib.closing(So101Driver(Bus("port"), TWIN)) as earlier:
        earlier.estop()
        StoredStop(earlier).update()
    assert command.run(["park", *WORDS]) == 1
    assert f"realward-reset-estop so101 {Path('port').absolute()}" in capsys.readouterr().err
    assert twin.firmware.writes == 0


def test_release_asks_first_and_never_claims_too_much(twin, monkeypatch, capsys):
    def nobody(_):
        raise EOFError

    for joint, memory in enumerate(twin.firmware.memory):
        memory[40] = 1
        twin.firmware.apply(joint)
    twin.move_by_hand(HOME)
    monkeypatch.setattr("builtins.input", nobody)
    assert command.run(["release", *WORDS[:2]]) == 2
    assert twin.truth()["torque_on"].all()
    monkeypatch.setattr("builtins.input", lambda _: "")
    twin.inject("silent_servo")
    assert command.run(["release", *WORDS[:2]]) == 1
    assert "elbow_flex (servo 3)" in capsys.readouterr().err
    twin.recover()
    assert command.run(["release", *WORDS[:2]]) == 0
    assert not twin.truth()["torque_on"].any()
