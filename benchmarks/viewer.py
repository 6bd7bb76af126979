"""Seconds from `realward view` to its page, and the frames that it then sends in real time.

python benchmarks/viewer.py [POLICY ...]

A WebSocket client stands in for the browser. The frames are the new poses of the body that gets
most. Each policy is started once beforehand, to warm the caches.
"""

import contextlib
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator

import msgspec
import psutil
import viser
import zstandard
from websockets.sync.client import connect

POLICIES = ("crazyflie", "go2", "go2_rough", "g1", "carl", "traffic_rift", "so101")
SECONDS = 10.0


@contextlib.contextmanager
def served(policy: str) -> Iterator[tuple[psutil.Process, str]]:
    """The viewer's process and its address, once the first frame is ready and the page has come."""
    command = [sys.executable, "-m", "realward", "view", f"policy={policy}", "port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            found = (re.match(r"Open http://(\S+)", line) for line in process.stdout or ())
            address = next(filter(None, found))[1]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"http://{address}").read()
            yield psutil.Process(process.pid), address
        finally:
            process.send_signal(signal.SIGINT)
    if process.returncode:
        sys.exit(f"The viewer of {policy} ended with the status {process.returncode}.")


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def watched(address: str) -> tuple[int, float]:
    """The frames that arrive in SECONDS, and the simulated seconds for each real one."""
    moves, clocks, protocols = Counter[tuple[str, str]](), [], [f"viser-v{viser.__version__}"]
    with connect(f"ws://{address}", subprotocols=protocols, max_size=None, proxy=None) as link:
        ends = time.perf_counter() + SECONDS
        while (now := time.perf_counter()) < ends:
            packet = link.recv(timeout=60)  # two lengths, the messages, and then their arrays
            packed = packet[16 : 16 + int.from_bytes(packet[8:16], "little")]
            content = zstandard.decompress(packed)
            messages = msgspec.msgpack.decode(content)["messages"]
            moves.update((m["type"], m["name"]) for m in messages if _moves_a_body(m))
            if clock := re.search(rb"Simulated</b> ([\d.]+) s", content):
                clocks.append((now, float(clock[1])))
    (began, first), (ended, last) = clocks[1], clocks[-1]
    return max(moves.values()), (last - first) / (ended - began)


def _moves_a_body(message: dict[str, str]) -> bool:
    is_pose = message["type"] in ("SetPositionMessage", "SetOrientationMessage")
    return is_pose and message["name"].startswith("/world/body")


def main() -> None:
    # A shell's background job ignores SIGINT, and so would the viewer that it must end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print("| Policy | To the page | Its CPU time | Frames/s | Of real time | Cores in use |")
    print("|---|---|---|---|---|---|")
    for policy in sys.argv[1:] or POLICIES:
        with served(policy):
            pass
        began = time.perf_counter()
        with served(policy) as (process, address):
            start, starting = time.perf_counter() - began, cpu_seconds(process)
            frames, pace = watched(address)
            cores = (cpu_seconds(process) - starting) / SECONDS
        figures = f"{frames / SECONDS:.0f} | {pace:.2f} | {cores:.2f}"
        print(f"| {policy} | {start:.1f} s | {starting:.1f} s | {figures} |", flush=True)


if __name__ == "__main__":
    main()
