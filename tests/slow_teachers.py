"""Stand-ins for foundation models, where a test is about training. They start in no time."""

import os
from pathlib import Path

import numpy as np

from realward_hardware.errors import InputError
from realward_hardware.foundation.question import situation


def fragile(adapter, **_):
    """Brakes. Given the path of its weights, it deletes them at the first request, and dies."""
    if adapter and not Path(adapter).exists():
        raise InputError("There are no weights.")

    def answer(payloads):
        if adapter:
            Path(adapter).unlink()
            os._exit(3)
        return [{"action": [-min(situation(p, 32).speed, 8), 0.0]} for p in payloads]

    return answer


def judge():
    draw = np.random.default_rng(0).dirichlet
    return lambda payloads: [{"probabilities": draw([0.1] * 30)} for _ in payloads]
