"""Fits twins whose parameters are hidden, and holds each estimate against the truth.

python benchmarks/identify_twins.py ROBOT FIRST_SEED DRAWS
"""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from hidden_robots import ROBOTS

from realward.workflows.identify import PARAMETERS, identify, settings_of
from realward_hardware.errors import InputError


def main() -> None:
    robot, first, draws = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    errors, covered, seconds = defaultdict(list), defaultdict(list), []
    for seed in range(first, first + draws):
        with tempfile.TemporaryDirectory() as folder:
            drawn = ROBOTS[robot](np.random.default_rng(seed), Path(folder, "log"))
            try:
                evaluation = identify(settings_of([f"robot={robot}", "threads=1", *drawn.words]))
            except InputError as error:
                print(f"Draw {seed} was refused: {error}")
                continue
        seconds.append(evaluation.metrics["fit_seconds"])
        fitted = json.loads(evaluation.files[PARAMETERS])
        for name, truth in drawn.truth.items():
            found, scale = fitted[name], drawn.control_step if name == "delay" else abs(truth)
            errors[name] += [(found["value"] - truth) / scale] if found["identifiable"] else []
            if found["identifiable"]:
                covered[name].append(found["interval"][0] <= truth <= found["interval"][1])
    print(
        f"{robot}: a fit takes at most {max(seconds):.0f} s. A delay's error is in control steps."
    )
    print(f"{'':<26} identified  covered  errors")
    for name, found in errors.items():
        each = " ".join(f"{error:+.0%}" for error in found)
        print(f"{name:<26} {len(found):>10} {sum(covered[name]):>8}  {each}")
    every = [hit for hits in covered.values() for hit in hits]
    sizes = np.abs([e for name, found in errors.items() if name != "delay" for e in found])
    print(f"{sum(every)} of {len(every)} intervals cover the truth. Delays apart, ", end="")
    print(f"{(sizes <= 0.1).sum()} of {len(sizes)} are within 10%; the worst is {sizes.max():.1%}.")


if __name__ == "__main__":
    main()
