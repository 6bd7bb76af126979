import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from helpers import shared
from realward_hardware.drivers.so101.calibration import NOMINAL, TWIN, Calibration
from realward_hardware.errors import InputError
from realward_hardware.lerobot import units
from realward_hardware.lerobot.contents import episode_tables
from realward_hardware.lerobot.files import read_table
from realward_hardware.lerobot.info import ACTION, STATE, Feature, Info
from realward_hardware.lerobot.reader import Dataset
from realward_hardware.lerobot.so101 import So101Dataset, So101Writer
from realward_hardware.lerobot.writer import DatasetWriter
from realward_hardware.robots.arm import HIGH, JOINTS, LOW

NAMES = tuple(f"{joint}.pos" for joint in JOINTS)
LEAST, MOST = np.array([[700, 801, 903, 880, 0, 2010], [3411, 3190, 3100, 3222, 4095, 3447]])
ARM = Calibration.assumed(
    tuple(
        replace(servo, range_min=int(least), range_max=int(most))
        for servo, least, most in zip(NOMINAL.servos, LEAST, MOST, strict=True)
    )
)
COUNTS = np.random.default_rng(0).integers([1500] * 5 + [2020], [2600] * 5 + [3000], (20, 6))
MIDDLES = np.add(LOW, HIGH) / 2
RADIANS = MIDDLES + (COUNTS - (LEAST + MOST) / 2) * 2 * np.pi / 4096
RADIANS[:, 5] = LOW[5] + (COUNTS[:, 5] - LEAST[5]) * 2 * np.pi / 4096
SMOOTH = np.random.default_rng(1).uniform(1, 60, (20, 6))


def as_lerobot(unit):
    """By the formulas of LeRobot's motors_bus.py."""
    share = (COUNTS - LEAST) / (MOST - LEAST)
    arm = 200 * share - 100 if unit == "range" else (COUNTS - (LEAST + MOST) / 2) * 360 / 4095
    return np.column_stack([arm[:, :5], 100 * share[:, 5]])


def foreign(*episodes, names=NAMES, fps=30, camera=None, append=False):
    """A dataset with no record of its unit."""
    features = dict.fromkeys((ACTION, STATE), Feature("float32", (6,), names))
    features |= {camera: Feature("image", (2, 4, 3))} if camera else {}
    with DatasetWriter("set", features, fps, append=append) as writer:
        for values in episodes:
            for row, value in enumerate(values):
                image = {camera: np.full((2, 4, 3), row, np.uint8)} if camera else {}
                writer.add({ACTION: value, STATE: value, **image})
            writer.keep("lift")
    return "set"


def written(radians=RADIANS, **options):
    with So101Writer("set", {}, **options) as writer:
        for row in radians:
            writer.add(row, row, {})
        writer.keep("lift")
    return "set"


def test_radians_and_images_come_back_and_the_file_holds_degrees():
    positions = np.array([[0, np.pi / 2, -np.pi / 4, 0, 0, LOW[5]], [0, 0, 0, 0, 0, HIGH[5]]])
    positions[:, 4] = MIDDLES[4]
    targets = np.array([LOW, HIGH])
    frames = np.random.default_rng(0).integers(0, 256, (2, 8, 12, 3), np.uint8)
    with So101Writer("set", {"front": (8, 12)}, lossless=True) as writer:
        for step in range(2):
            writer.add(positions[step], targets[step], {"front": frames[step]})
        with pytest.raises(InputError, match="in radians"):
            writer.add(np.full(6, 90.0), targets[0], {"front": frames[0]})
        writer.keep("lift the cube")
    raw = Dataset("set")
    expected = [[0, 90, -45, 0, 0, 0], [0, 0, 0, 0, 0, 100]]
    np.testing.assert_allclose(raw.values(raw.episodes[0], STATE), expected, atol=0.05)
    data = So101Dataset("set", {"front": 8})
    (demonstration,) = data
    assert (data.unit, data.notes, demonstration.task) == ("degrees", [], "lift the cube")
    np.testing.assert_allclose(demonstration.joint_position, positions, atol=1e-3)
    np.testing.assert_allclose(demonstration.joint_target, targets, atol=1e-3)
    assert np.array_equal(demonstration.frames["front"], frames[:, :, 2:10])


@pytest.mark.parametrize("unit", ["range", "degrees"])
def test_a_servos_counts_give_away_their_unit_and_range_whatever_the_joint_order(unit):
    order = [3, 5, 0, 1, 4, 2]
    folder = foreign(as_lerobot(unit)[:, order], names=tuple(NAMES[j] for j in order))
    for unchecked in (None, ARM):
        with pytest.raises(InputError, match="where its joints' zeros are"):
            So101Dataset(folder, {}, calibration=unchecked)
    data = So101Dataset(folder, {}, assume_zeros=True)
    assert data.unit == unit and "inferred" in data.notes[0]
    np.testing.assert_allclose(data[0].joint_position, RADIANS, atol=1e-5)
    with pytest.raises(InputError, match=f"counts in {unit}"):
        So101Dataset(folder, {}, unit="degrees" if unit == "range" else "range")
    with pytest.raises(InputError, match="another calibration"):
        So101Dataset(folder, {}, calibration=TWIN)


def test_a_checked_calibration_file_sets_zeros_and_signs():
    zeros, signs = (ARM.zeros[0] + 100, *ARM.zeros[1:]), (1, -1, 1, 1, 1, 1)
    replace(ARM, zeros=zeros, signs=signs, checked=True).write(Path("arm.json"))
    data = So101Dataset(foreign(as_lerobot("range")), {}, "range", "arm.json")
    expected = RADIANS * signs - [100 * 2 * np.pi / 4096, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(data[0].joint_target, expected, atol=1e-5)
    assert not data.notes


@pytest.mark.parametrize(("peak", "unit"), [(104.0, "degrees"), (100.0, "range")])
def test_values_off_any_grid_are_judged_by_their_extremes(peak, unit):
    values = SMOOTH.copy()
    values[:3, 1] = -peak
    assert So101Dataset(foreign(SMOOTH, values), {}, assume_zeros=True).unit == unit


@pytest.mark.parametrize(
    ("episodes", "options", "unit", "cause"),
    [
        ([SMOOTH], {}, None, "cannot be told apart"),
        ([as_lerobot("degrees").round(1)], {}, None, "cannot be told apart"),
        ([SMOOTH / 60], {}, None, "give radians"),
        ([as_lerobot("degrees"), as_lerobot("range")], {}, None, "mixes joint units"),
        ([SMOOTH], {"names": tuple(f"main_{joint}" for joint in JOINTS)}, None, "early LeRobot"),
        ([SMOOTH + [0, 130, 0, 0, 0, 0]], {}, None, "shoulder_lift at .* no SO-101 reaches"),
        ([SMOOTH + [50, 0, 0, 0, 0, 0]], {}, "range", "shoulder_pan at .* no SO-101 reaches"),
        ([SMOOTH], {}, "degree", "Did you mean 'degrees'"),
        ([SMOOTH], {"names": tuple("abcdef")}, "range", "not of an SO-101"),
        ([SMOOTH], {"fps": 5}, "range", "Nothing below 10 Hz"),
    ],
)
def test_what_cannot_be_understood_is_refused(episodes, options, unit, cause):
    with pytest.raises(InputError, match=cause):
        So101Dataset(foreign(*episodes, **options), {}, unit)


@pytest.mark.parametrize(
    ("fps", "rows"), [(20, [0, 2 / 3, 4 / 3, 2, 8 / 3, 10 / 3, 4]), (60, [0, 2, 4])]
)
def test_other_rates_are_resampled_and_cameras_may_have_other_names(fps, rows):
    ramp = np.arange(5)[:, None] * np.full(6, 0.1)
    folder = foreign(ramp, fps=fps, camera="observation.images.top")
    with pytest.raises(InputError, match=r"no camera.*images\.top"):
        So101Dataset(folder, {"front": 2}, "radians")
    data = So101Dataset(folder, {"front": 2}, "radians", aliases={"front": "top"})
    assert data.lengths == [len(rows)] and f"from {fps} Hz" in data.notes[0]
    assert data[0].joint_position[:, 0] == pytest.approx(np.multiply(rows, 0.1))
    assert data[0].frames["front"][:, 0, 0, 0].tolist() == [int(row) for row in rows]


def test_appending_keeps_the_datasets_unit_and_calibration():
    folder = foreign(as_lerobot("range"))
    with pytest.raises(InputError, match="another calibration"):
        written(append=True)
    written(calibration=ARM, append=True)
    raw = Dataset(folder)
    np.testing.assert_allclose(raw.values(raw.episodes[1], STATE), as_lerobot("range"), atol=1e-4)
    with pytest.raises(InputError, match="another calibration"):
        written(calibration=TWIN, append=True)
    assert len(So101Dataset(folder, {})) == 2


def test_the_recorded_unit_does_not_vouch_for_episodes_that_lerobot_added():
    folder = written(calibration=ARM)
    foreign(as_lerobot("degrees"), append=True)
    np.testing.assert_allclose(So101Dataset(folder, {})[1].joint_position, RADIANS, atol=1e-5)
    foreign(as_lerobot("range"), append=True)
    with pytest.raises(InputError, match="mixes joint units"):
        So101Dataset(folder, {})


def test_a_physical_arms_values_lie_on_the_grid_of_a_range():
    """The sample has no frames, but each episode's extremes are measured values."""
    (path,) = episode_tables(Info.read(shared("arm/lerobot_v30_so101_meta")))
    table = read_table(path).to_pydict()
    states = np.array(table[f"stats/{STATE}/min"] + table[f"stats/{STATE}/max"])
    assert units.unit_by_grid(states) == "range"
    spans = np.array([*units.recorded_spans(states, "range").values()])
    other_arm = json.loads(shared("arm/calibration/so101_follower.json").read_text()).values()
    assert spans == pytest.approx([s["range_max"] - s["range_min"] for s in other_arm], rel=0.15)
