"""Training steps a second of one single-threaded worker and of several, with the same total batch.

python benchmarks/workers.py WORKERS STEPS [KEY=VALUE ...]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

ROUNDS = 3


def rate(workers: int, words: list[str]) -> float:
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={workers}"]
    torchrun += ["--master-addr=127.0.0.1", "-m", "realward", "train"]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*torchrun, "threads=1", "eval_episodes=1", *words, f"out={folder}"],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(done.stderr)
        metrics = json.loads(Path(folder, "result.json").read_bytes())["metrics"]
    return metrics["env_steps"] / metrics["train_seconds"]


def main() -> None:
    words = [f"steps={sys.argv[2]}", *sys.argv[3:]]
    found: dict[int, list[float]] = {1: [], int(sys.argv[1]): []}
    if "device=cuda" in words and 0 < torch.cuda.device_count() < max(found):
        print(f"Not measured: {max(found)} workers need a GPU each.")
        return
    for _ in range(ROUNDS):
        for workers, rates in found.items():
            rates.append(rate(workers, words))
    for workers, rates in found.items():
        median = statistics.median(rates)
        print(
            f"{workers} {median:>10,.0f} steps/s ({min(rates):,.0f} to {max(rates):,.0f}) "
            f"{median / statistics.median(found[1]):.2f} times one"
        )


if __name__ == "__main__":
    main()
