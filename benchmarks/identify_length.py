"""Time and memory of a fit, for a NanoBench flight and for that flight ten times over.

python benchmarks/identify_length.py FLIGHT.csv
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def cost(header: str, rows: np.ndarray, times: int, folder: Path) -> np.ndarray:
    """Seconds, MB and the seconds of flight that were fitted."""
    log, out, repeated = folder / f"{times}.csv", folder / str(times), np.tile(rows, (times, 1))
    repeated[:, 0] += np.arange(times).repeat(len(rows)) * (np.ptp(rows[:, 0]) + 0.01)
    np.savetxt(log, repeated, "%.9f", ",", header=header, comments="")
    words = ["identify", "robot=crazyflie", f"log={log}", f"out={out}", "threads=1"]
    process = subprocess.Popen(
        [sys.executable, "-m", "realward", *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(1)
    metrics = json.loads((out / "result.json").read_text())["metrics"]
    return np.array([metrics["fit_seconds"], usage.ru_maxrss / 1024, metrics["fitted_seconds"]])


def main() -> None:
    header, *lines = Path(sys.argv[1]).read_text().splitlines()
    rows = np.loadtxt(lines, delimiter=",")
    with tempfile.TemporaryDirectory() as folder:
        once, tenfold = (cost(header, rows, times, Path(folder)) for times in (1, 10))
    for name, a, b in zip(("seconds", "MB", "seconds fitted"), once, tenfold, strict=True):
        print(f"{name:<15} {a:7.1f} {b:7.1f} {b / a:5.1f} times")


if __name__ == "__main__":
    main()
