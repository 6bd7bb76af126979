import itertools
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import pretrained
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.pacing import Latencies, LoopTimes, Pacer
from realward_hardware.perception.height_scan import height_scan
from realward_hardware.tools import check
from realward_hardware.velocity_command import within_training

GO2 = str(pretrained("go2"))


@pytest.fixture(autouse=True)
def _brief(monkeypatch):
    monkeypatch.setattr(check, "MAX_STEPS", 50)


def test_the_check_needs_no_trainer():
    script = f"""
import sys
from realward_hardware.tools import check
assert check.run([{GO2!r}, "--max-ms", "1000"]) == 0
assert not {{"torch", "mujoco", "mcap", "rclpy", "yaml"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    assert b"test vectors match" in done.stdout


def test_the_check_fails_when_too_slow_and_refuses_what_is_no_bundle(capsys):
    assert check.run([GO2, "--max-ms", "0"]) == 1
    assert check.run(["."]) == 2
    assert "is not a bundle" in capsys.readouterr().err


def test_a_provider_that_is_absent_is_refused(monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    assert check.run([GO2, "--provider", "tensorrt"]) == 2
    assert "onnxruntime-gpu" in capsys.readouterr().err


def test_a_provider_that_falls_back_to_the_cpu_is_refused(monkeypatch, capsys):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", OnCpu)
    assert check.run([GO2, "--provider", "cuda"]) == 2
    assert "did not start" in capsys.readouterr().err


class OnCpu:
    def __init__(self, *_):
        self.disable_fallback, self.get_providers = lambda: None, lambda: ["CPUExecutionProvider"]


@given(sensor_hz=st.floats(30, 1000), seed=st.integers(0, 99))
def test_the_pacer_keeps_its_rate_whatever_the_sensors(sensor_hz, seed):
    arrivals = np.arange(0, 10, 1 / sensor_hz)
    arrivals += np.random.default_rng(seed).uniform(0, 0.002, len(arrivals))
    events = sorted(
        [(t, True) for t in arrivals] + [(t, False) for t in np.arange(0.003, 10, 0.01)]
    )
    pacer = Pacer(50)
    steps = [event for event in events if pacer.take(*event)]
    assert len(steps) == pytest.approx(500, abs=2)
    # At worst a step comes 5 ms early, and the next at the first 10 ms tick that is 6 ms late.
    assert all(b[0] - a[0] < 0.005 + 0.02 + 0.006 + 0.01 for a, b in itertools.pairwise(steps))
    if sensor_hz > 112:
        assert all(on_message for _, on_message in steps)


def test_the_pacer_does_not_race_after_a_gap():
    pacer = Pacer(50)
    assert [pacer.take(t, True) for t in (0, 5, 5.005, 5.01, 5.02)] == [
        True,
        True,
        False,
        False,
        True,
    ]


def test_loop_figures():
    times, latencies = LoopTimes(10), Latencies()
    for now in (0, 0.1, 0.2, 0.5):
        times.note(now)
    assert (times.rate(0.55), times.rate(3.1), times.overruns) == pytest.approx((6, 1, 1))
    for milliseconds in [1.01] * 98 + [7.01, 900]:
        latencies.note(milliseconds / 1000)
    assert [latencies.percentile(p) for p in (50, 99)] == pytest.approx([0.00105, 0.00705])


def test_a_command_is_held_to_what_was_trained():
    manifest = Manifest.read(pretrained("go2"))
    assert within_training(np.array([9.0, 0.75, -5]), manifest) == pytest.approx([0.8, 0.6, -1])
    assert within_training(np.array([0.3, 0.0, 0.1]), manifest).tolist() == [0.3, 0, 0.1]


def test_a_command_passes_if_its_task_lists_command_terms_but_no_ranges():
    config = {"task": {"commands": {"velocity_command": {}}}}
    manifest = Manifest("rover", "rover", 50.0, (), (), 0, provenance={"config": config})
    assert within_training(np.array([2.0, 0.0, 1.0]), manifest).tolist() == [2, 0, 1]


def test_the_scan_of_a_known_slope_under_a_turned_and_tilted_robot():
    """It faces the world's +y, rolled by 0.2 rad, 0.3 m above ground that rises along y and x."""
    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 40_000))
    ahead, left, up = y, -x, 0.1 * y + 0.2 * x - 0.3
    cos, sin = np.cos(0.2), np.sin(0.2)
    points = np.column_stack([ahead, cos * left + sin * up, cos * up - sin * left])
    points[::50] = np.nan
    points[1::50, 2] += 1  # stray returns
    orientation = np.array([np.cos(0.1), np.sin(0.1), np.sin(0.1), np.cos(0.1)]) / np.sqrt(2)
    scan = height_scan(points, orientation)
    assert scan[[8, 16, 8], [5, 5, 10]] == pytest.approx([0.3, 0.22, 0.4], abs=0.004)

    holed = points[(np.maximum(abs(x), abs(y)) > 0.151) & (np.arange(len(x)) % 50 != 1)]
    assert height_scan(holed, orientation) == pytest.approx(scan, abs=0.055)
    with pytest.raises(InputError, match="cover 5"):
        height_scan(points[ahead > 0], orientation)
