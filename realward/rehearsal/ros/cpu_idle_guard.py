"""On request, keeps cores from sleeping during a real-time run, as `idle=poll` would.

A sleeping core of a virtual machine can take tens of milliseconds to wake, which looks like a dead
sensor. But other hosts take a core away for 100 ms when all are busy, so this is off by default.
The loops have Linux's idle priority, so that any other work displaces them at once.
"""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

SWITCH = "REALWARD_KEEP_AWAKE"
MAX_CORES = 4  # on a larger machine it would be a lot of heat
_LOOP = """
import os, sys
os.sched_setaffinity(0, {int(sys.argv[1])})
os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
while os.getppid() == int(sys.argv[2]):
    pass
"""


@contextlib.contextmanager
def cores_awake() -> Iterator[None]:
    """Meanwhile keep every core busy at idle priority, if REALWARD_KEEP_AWAKE is 1."""
    wanted = os.environ.get(SWITCH) == "1" and sys.platform == "linux"
    cores = os.sched_getaffinity(0) if wanted else set()
    loops = [
        subprocess.Popen([sys.executable, "-S", "-c", _LOOP, str(core), str(os.getpid())])
        for core in (cores if len(cores) <= MAX_CORES else ())
    ]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()
