"""Holds a scaled-down, seeded run of each experiment to its record.

A change that is meant to alter what an experiment learns records it anew:
pytest tests/product/test_catalogue.py --record-seeded-runs
"""

import json

import filelock
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import ROOT, final_state, leaves, result_of

RECORDS = ROOT / "tests/product/seeded_runs.json"
TIMED = ("second", "speed/", "teacher", "answer")  # these depend on the wall clock
UNREPEATABLE = ("found_rl",)  # its teacher answers from another process, when it is ready
# Rounding differs between CPUs. Adam magnifies it where a gradient is next to nothing.
TOLERANCE, SENSITIVE = (
    5e-5,
    dict.fromkeys(("carl_raster", "found_rl_drq", "traffic_imitation"), 1e-2),
)


def pytest_addoption(parser):
    parser.addoption("--record-seeded-runs", action="store_true", help=f"rewrite {RECORDS.name}")


def _short(value):
    return float(f"{value:.7g}")


def _sizes_and_sums(tree):
    tensors = [value for _, value in leaves(tree) if isinstance(value, torch.Tensor)]
    return sorted([t.numel(), _short(t.double().sum())] for t in tensors if t.is_floating_point())


def summary(run):
    """What a run logged last, its scores, and its policy's weights whatever their names."""
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    values = {tag: events.Scalars(tag)[-1].value for tag in events.Tags()["scalars"]}
    values |= result_of(run)["metrics"]
    return {
        "values": {
            name: _short(value)
            for name, value in values.items()
            if value is not None and not any(word in name for word in TIMED)
        },
        "weights": _sizes_and_sums(final_state(run)["learner"]["policy"]),
    }


def record(name, run):
    with filelock.FileLock(run.parent / "seeded_runs.lock"):
        records = json.loads(RECORDS.read_text()) | {name: summary(run)}
        rows = (f"{json.dumps(key)}: {json.dumps(records[key])}" for key in sorted(records))
        RECORDS.write_text("{\n" + ",\n".join(rows) + "\n}\n")


def assert_as_recorded(name, run):
    """A run may log more than its record has."""
    recorded, found = json.loads(RECORDS.read_text())[name], summary(run)
    tolerance = SENSITIVE.get(name, TOLERANCE)
    values = {key: found["values"].get(key) for key in recorded["values"]}
    assert values == pytest.approx(recorded["values"], rel=20 * tolerance, abs=tolerance)
    for size, total in recorded["weights"]:
        same = pytest.approx(total, abs=tolerance * (size**0.5 + abs(total)))
        assert [size, same] in found["weights"]
