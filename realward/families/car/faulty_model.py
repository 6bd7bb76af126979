"""A car's adviser that a rehearsal can slow down or hang. It runs in the model's process."""

import math
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from realward.rehearsal.ros import HUNG, SLOW
from realward_hardware.inference import Model, Payload
from realward_hardware.inference.server import make_model

CAP = 3.0  # m/s


def load(folder: str, slow_seconds: float, factory: str, options: Mapping[str, Any]) -> Model:
    """A file in `folder`, named after a fault, sets it off. Either one takes a whole core."""
    model = make_model(factory, options)

    def answer(payloads: list[Payload]) -> Iterable[Payload | Exception]:
        delays = [
            s for f, s in ((SLOW, slow_seconds), (HUNG, math.inf)) if Path(folder, f).exists()
        ]
        until = time.monotonic() + sum(delays)
        while time.monotonic() < until:
            pass
        return model(payloads)

    return answer


def stand_in() -> Model:
    """Gives one cap whatever it sees, so that its effect on the car can be judged."""
    return lambda payloads: [{"speed_cap": CAP} for _ in payloads]
