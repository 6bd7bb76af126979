"""Trains an experiment once per seed, and prints each run's metrics as a table row.

python benchmarks/targets.py 0,1,2,3,4 experiment=quadrotor_l2f
"""

import json
import sys
import tempfile
from pathlib import Path

from realward import cli
from realward.artifacts.report.numbers import shown
from realward.artifacts.results import RESULT


def main() -> None:
    seeds, overrides = sys.argv[1].split(","), sys.argv[2:]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            if status := cli.run(["train", *overrides, f"seed={seed}", f"out={folder}/{seed}"]):
                sys.exit(status)
            metrics = json.loads(Path(folder, seed, RESULT).read_bytes())["metrics"]
            rows.append([seed, *map(shown, metrics.values())])
    for row in (["seed", *metrics], ["---"] * (len(metrics) + 1), *rows):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
