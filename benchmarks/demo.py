"""`make demo` straight after installing, against release 0.1.0 from `make bench-release`.

    python benchmarks/demo.py [rounds=3]

The two take turns. Each starts with all of these empty: Python's bytecode (but for the standard
library's, which comes with Python), Warp's kernels, Realward's C kernels and Matplotlib's list of
fonts. The system's file cache stays warm, as it is after installing. Then each runs once more,
in the first round only, with the caches that it filled.
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
RELEASE = Path(os.environ.get("RELEASE", ROOT / ".release")).resolve()
CACHES = ("PYTHONPYCACHEPREFIX", "WARP_CACHE_PATH", "XDG_CACHE_HOME", "MPLCONFIGDIR")


def empty_caches(folder: Path) -> dict[str, str]:
    """The environment variables that move every cache into `folder`."""
    places = {name: folder / name.lower() for name in CACHES}
    for parent, folders, files in os.walk(sysconfig.get_path("stdlib")):
        folders[:] = set(folders) - {"site-packages", "dist-packages", "test", "__pycache__"}
        into = places["PYTHONPYCACHEPREFIX"].joinpath(*Path(parent).parts[1:])
        into.mkdir(parents=True)
        for source in (Path(parent, name) for name in files if name.endswith(".py")):
            if Path(compiled := importlib.util.cache_from_source(str(source))).exists():
                shutil.copy(compiled, into)
    return {name: str(place) for name, place in places.items()}


def demo(checkout: Path, environment: dict[str, str]) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process in GB."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as log:
        places = [f"BIN={Path(sys.executable).parent}", f"DEMO={out}"]
        words, began = ["make", "--old-file=install", "demo", *places], time.perf_counter()
        child = subprocess.Popen(words, cwd=checkout, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            sys.exit(f"The demo of {checkout} failed.\n{log.read()}")
    unit = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss, in bytes
    return seconds, usage.ru_maxrss * unit / 1e9


def main() -> None:
    rounds = int(dict(word.split("=", 1) for word in sys.argv[1:]).get("rounds", 3))
    versions = {"0.1.0": (RELEASE / "source", {"PYTHONPATH": str(RELEASE)}), "present": (ROOT, {})}
    speeds, memories = [], []
    for number in range(rounds):
        cold = []
        for name, (checkout, own) in versions.items():
            with tempfile.TemporaryDirectory() as folder:
                environment = os.environ | own | empty_caches(Path(folder))
                environment.pop("PYTHONDONTWRITEBYTECODE", None)
                cold.append(demo(checkout, environment))
                print(f"{name:<8} cold {cold[-1][0]:>6.1f} s {cold[-1][1]:.2f} GB", flush=True)
                if not number:
                    print(f"{name:<8} warm {demo(checkout, environment)[0]:>6.1f} s", flush=True)
        before, now = cold
        speeds.append(before[0] / now[0])
        memories.append(now[1] / before[1])
    print(
        f"make demo, cold: {statistics.median(speeds):.2f} times as fast ({min(speeds):.2f} to "
        f"{max(speeds):.2f}), in at most {max(memories):.2f} times the memory"
    )


if __name__ == "__main__":
    main()
