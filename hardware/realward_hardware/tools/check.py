"""`realward-check BUNDLE`: verifies and times a bundle on the computer that will run it."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from realward_hardware.bundle import Bundle
from realward_hardware.errors import CheckError
from realward_hardware.runtime import PROVIDERS, TOLERANCE, PolicyRunner
from realward_hardware.tools.console import exit_status, never_fail_on_encoding
from realward_hardware.user_files import user_path

WARM_UP_STEPS, MAX_STEPS, MAX_SECONDS = 10, 2000, 10.0


def step_seconds(bundle: Bundle, policy: PolicyRunner) -> list[float]:
    """The durations of repeated policy steps on the test vectors, after a warm-up."""
    vectors, names = bundle.test_vectors(), [c.name for c in bundle.manifest.inputs]
    rows = [
        dict(zip(names, row, strict=True)) for row in zip(*map(vectors.get, names), strict=True)
    ]
    times: list[float] = []
    deadline = time.perf_counter() + MAX_SECONDS
    while len(times) <= WARM_UP_STEPS or (
        len(times) < MAX_STEPS and time.perf_counter() < deadline
    ):
        began = time.perf_counter()
        policy.step(rows[len(times) % len(rows)])
        times.append(time.perf_counter() - began)
    return times[WARM_UP_STEPS:]


def peak_megabytes() -> float | None:
    """This process's peak resident memory on Linux. `getrusage` would include its parent's."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((int(line.split()[1]) * 1.024e-3 for line in lines if "VmHWM" in line), None)


def check(folder: Path, provider: str, max_milliseconds: float | None) -> None:
    """Verify and time a bundle, and print the results. Raises CheckError if it is too slow."""
    bundle = Bundle.load(folder)
    policy, manifest = PolicyRunner(bundle, provider), bundle.manifest
    print(f"{folder}: robot {manifest.robot}, {manifest.rate_hz:g} Hz, provider {provider}")
    print(f"  checksums and test vectors match (tolerance {TOLERANCE:g})")
    print(f"  {manifest.warning or 'it passed its own evaluation in simulation'}")
    times = 1000 * np.array(step_seconds(bundle, policy))
    median, slow = np.percentile(times, [50, 99])
    print(f"  a step takes {median:.3f} ms; 99th percentile {slow:.3f}, worst {times.max():.3f}")
    if (memory := peak_megabytes()) is not None:
        print(f"  resident memory {memory:.0f} MB at most")
    limit = 500 / manifest.rate_hz if max_milliseconds is None else max_milliseconds
    if not slow <= limit:
        raise CheckError(f"Too slow: the 99th percentile is {slow:.3f} ms (limit {limit:g} ms).")


def run(arguments: Sequence[str]) -> int:
    """Run the command with these arguments, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="realward-check", description="Check a bundle's answers and latency on this computer."
    )
    parser.add_argument("bundle", help="the bundle's folder")
    parser.add_argument("--provider", choices=PROVIDERS, default="cpu")
    parser.add_argument(
        "--max-ms", type=float, help="for the 99th percentile; default: half the policy's period"
    )
    options = parser.parse_args(arguments)
    folder = user_path(options.bundle)
    return exit_status(parser.prog, lambda: check(folder, options.provider, options.max_ms))


def main() -> None:
    """The entry point of `realward-check`."""
    never_fail_on_encoding()
    sys.exit(run(sys.argv[1:]))
