"""Puts a model that answers situations behind the inference service."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from realward_hardware.errors import InputError
from realward_hardware.inference import Payload
from realward_hardware.inference.server import Model
from realward_hardware.vlm.question import Situation, situation, straight_road
from realward_hardware.vlm.replies import Reply, speed_cap

TRIAL_SPEEDS = (5.0, 0.0, 8.0, 2.0, 12.0, 4.0, 6.0, 1.0)  # m/s


def served(
    answer: Callable[[Sequence[Situation]], Iterable[Payload | Exception]], size: int
) -> Model:
    """Wrap `answer` as a service's model, in which a malformed question fails alone."""

    def parsed(payload: Payload) -> Situation | InputError:
        try:
            return situation(payload, size)
        except InputError as error:
            return error

    def model(payloads: list[Payload]) -> list[Payload | Exception]:
        asked = [parsed(payload) for payload in payloads]
        valid = [each for each in asked if isinstance(each, Situation)]
        answers = iter(answer(valid) if valid else ())
        return [next(answers) if isinstance(each, Situation) else each for each in asked]

    return model


def require_usable(answer: Callable[[Situation], Reply], size: int) -> None:
    """Raise InputError unless the model gives a usable reply to a trial on an empty road."""
    for speed in TRIAL_SPEEDS:
        if (reply := answer(situation(straight_road(speed), size))).action is not None:
            return
    raise InputError(
        f"It gave no usable answer to {len(TRIAL_SPEEDS)} trial questions, which ask for two "
        f"numbers. The last was {reply.problem}: {reply.text!r}"
    )


def as_payload(reply: Reply, seen: Situation) -> Payload:
    """A reply as the service's payload.

    Its `speed_cap` is in m/s: 0 for a stop, infinite for none, and NaN if there is a `problem`.
    """
    if reply.action is None:
        return {"text": reply.text, "problem": reply.problem, "speed_cap": math.nan}
    cap = speed_cap(reply.action, seen.speed)
    return {
        "text": reply.text,
        "action": np.array(reply.action, np.float32),
        "speed_cap": math.inf if cap is None else cap,
    }
