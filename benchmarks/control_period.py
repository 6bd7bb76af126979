"""The car's control periods at the 99th percentile, while its adviser is slow, hung or killed.

Each is a ratio to the periods without a fault, in the same launch. Takes the keys of
`realward rehearse`, such as adviser=vlm.
"""

import json
import sys
import tempfile
from pathlib import Path

from realward import cli
from realward.artifacts.results import RESULT
from realward.families.car.scenario import ADVISER_FAULTS


def main() -> None:
    words = ["policy=carl", "ros=true", f"fault=[{','.join(ADVISER_FAULTS)}]", "fault_seconds=20"]
    with tempfile.TemporaryDirectory() as folder:
        if status := cli.run(["rehearse", *words, *sys.argv[1:], f"out={folder}/out"]):
            sys.exit(status)
        metrics = json.loads(Path(folder, "out", RESULT).read_bytes())["metrics"]
    for loop in ("driver", "policy"):
        ratios = (f"{f} {metrics[f'{f}_{loop}_period_ratio']:.3f}" for f in ADVISER_FAULTS)
        print(f"{loop}: {metrics[f'{loop}_period_ms']:.2f} ms; {', '.join(ratios)} times that")


if __name__ == "__main__":
    main()
