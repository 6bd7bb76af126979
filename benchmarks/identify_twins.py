"""Fits twins whose parameters are hidden, and holds each estimate against the truth.

python benchmarks/identify_twins.py FIRST_SEED DRAWS [ROBOT ...] [--logs FOLDER]

Even seeds give lively logs, and odd seeds gentle ones. With --logs, the logs are kept in that
folder, and those that are already there are used again.
"""

import argparse
import dataclasses
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from hidden_robots import ROBOTS, Drawn

from realward.experiment.keys import Keys
from realward.identification.fit_file import FILE
from realward.workflows.identify import PARAMETERS, identify, parse
from realward_hardware.errors import InputError

PACES = ("lively", "gentle")
COUNTS = ("logs", "refused", "written", "values", "identified", "cover")


def drawn(robot: str, seed: int, logs: Path) -> Drawn:
    folder = logs / f"{robot}-{seed}"
    if not (saved := folder / "drawn.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted run left
        twin = ROBOTS[robot](np.random.default_rng(seed), folder, seed % 2 == 1)
        saved.write_text(json.dumps(dataclasses.asdict(twin)))
    return Drawn(**json.loads(saved.read_text()))


def tally(robot: str, twin: Drawn) -> tuple[Counter[str], str]:
    """Of one fit; and each value's error, with ! for an interval that misses and ? for none."""
    counts, errors = Counter(logs=1), []
    try:
        evaluation = identify(parse(Keys.parse([f"robot={robot}", "threads=1", *twin.words])))
    except InputError as error:
        return counts + Counter(refused=1), str(error)
    fitted = json.loads(evaluation.files[PARAMETERS])
    counts.update(written=int(FILE in evaluation.files), values=len(twin.truth))
    for name, truth in twin.truth.items():
        if not fitted[name]["identifiable"]:
            errors.append(f"{name} ?")
            continue
        low, high = fitted[name]["interval"]
        counts.update(identified=1, cover=int(low <= truth <= high))
        scale = twin.control_step if name == "delay" or not truth else abs(truth)
        missed = "" if low <= truth <= high else "!"
        errors.append(f"{name} {(fitted[name]['value'] - truth) / scale:+.0%}{missed}")
    return counts, " ".join([", ".join(errors), *evaluation.failures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("draws", type=int)
    parser.add_argument("robots", nargs="*", default=list(ROBOTS))
    parser.add_argument("--logs", type=Path)
    options = parser.parse_args()
    totals = {(robot, pace): Counter[str]() for robot in options.robots for pace in PACES}
    with tempfile.TemporaryDirectory() as scratch:
        logs = (options.logs or Path(scratch)).resolve()
        for seed in range(options.first, options.first + options.draws):
            for robot in options.robots:
                counts, errors = tally(robot, drawn(robot, seed, logs))
                totals[robot, PACES[seed % 2]] += counts
                print(f"{robot} {seed}: {errors}", flush=True)
    print(f"{'':<18}", *(f"{name:>10}" for name in COUNTS))
    for (robot, pace), counts in totals.items():
        print(f"{robot:<10}{pace:<8}", *(f"{counts[name]:>10}" for name in COUNTS))


if __name__ == "__main__":
    main()
