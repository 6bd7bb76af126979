"""Wall time and peak memory of `make demo`, with Warp's kernels not yet compiled."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    root = Path(__file__).parent.parent
    subprocess.run(["make", "install"], cwd=root, check=True)
    with tempfile.TemporaryDirectory() as cache:
        began = time.perf_counter()
        fresh = os.environ | {"WARP_CACHE_PATH": cache}
        subprocess.run(["make", "demo"], cwd=root, env=fresh, check=True)
        seconds = time.perf_counter() - began
    unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit
    print(f"make demo: {seconds:.0f} s, {peak / 1e9:.2f} GB at most")


if __name__ == "__main__":
    main()
