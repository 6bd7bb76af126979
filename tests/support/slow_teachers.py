"""Stand-ins for foundation models, where a test is about training. They start in no time."""

import os
from pathlib import Path

import numpy as np

from realward_hardware.errors import InputError
from realward_hardware.vlm.question import situation


def fragile(adapter, **_):
    """Brakes. Given an adapter, it deletes its licence at the first request, and dies."""
    licence = Path(f"{adapter}.licence")
    if adapter and not licence.exists():
        raise InputError("There is no licence.")

    def answer(payloads):
        if adapter:
            licence.unlink()
            os._exit(3)
        return [{"action": [-min(situation(p, 32).speed, 8), 0.0]} for p in payloads]

    return answer


def tiring(**_):
    """Answers one batch well."""
    first, tired = (
        iter([{"action": [0.0, 0.0]}]),
        {"problem": "unparsable", "text": "I am not sure."},
    )
    return lambda payloads: [next(first, tired)] * len(payloads)


def reckless(**_):
    return lambda payloads: [{"action": [99.0, 0.0]}] * len(payloads)


def crashing(**_):
    return lambda _: os._exit(3)


def judge():
    draw = np.random.default_rng(0).dirichlet
    return lambda payloads: [{"probabilities": draw([0.1] * 30)} for _ in payloads]
