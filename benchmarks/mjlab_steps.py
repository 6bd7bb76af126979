"""Training steps a second of `go2` against mjlab's Go1 task, each with its own settings.

    python benchmarks/mjlab_steps.py [WORLDS] [device=cuda] [threads=1]

mjlab pins another MuJoCo, so it runs in the environment that `make bench-mjlab` builds, or in the
one that $MJLAB names. WORLDS is the size of its batch. It simulates more than `go2` does: 5 ms
physics against 10 ms, and every link collides.
"""

import subprocess
import sys
from pathlib import Path

import torch
import trainers
from run import MJLAB_PYTHON
from timing import arguments, rates, show

PEER = "mjlab"
WORLDS = {"cpu": 64, "cuda": 4096}


def main() -> None:
    plain, words = arguments(sys.argv[1:])
    ours = trainers.realward("go2", words)
    device = ours.learner.device
    worlds = plain[0] if plain else WORLDS[device.type]
    command = [MJLAB_PYTHON, Path(__file__).with_name("mjlab_peer.py")]
    command += map(str, (device, worlds, torch.get_num_threads()))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def theirs() -> int:
            peer.stdin.write(b"\n")
            peer.stdin.flush()
            return int(peer.stdout.readline() or sys.exit("mjlab stopped: see its error above."))

        found = rates({PEER: theirs, "Realward": ours.iterate}, rounds=3, seconds=2.0)
    show(found, PEER)


if __name__ == "__main__":
    main()
