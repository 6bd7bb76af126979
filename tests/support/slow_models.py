"""Models for the inference service's tests. They run in the model's process."""

import os
import time
from pathlib import Path

from realward_hardware.errors import InputError


def obedient(needs=None):
    """Sends each payload back, after doing what its `do` says."""
    if needs and not Path(needs).exists():
        raise InputError(f"There are no weights at {needs}.")

    def reply(payload, size):
        match payload.get("do"):
            case "die":
                os._exit(3)
            case "hang":
                time.sleep(600)
            case "raise":
                raise InputError("No.")
            case "refuse":
                return InputError("Not this one.")
        threads = os.environ["OMP_NUM_THREADS"]
        return {**payload, "batch": size, "threads": threads, "niceness": os.nice(0)}

    return lambda payloads: [reply(payload, len(payloads)) for payload in payloads]
