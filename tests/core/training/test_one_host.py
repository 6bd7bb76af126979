"""Real torchrun, started as the manual starts it for one host."""

import ipaddress
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

WORKER = """
import json, os, pathlib, psutil, time, torch
from realward.training import distributed

with distributed.joined() as ranks:
    ours = [c for p in (os.getpid(), os.getppid()) for c in psutil.Process(p).net_connections()]
    seen = [ranks.total(1), [c.laddr.ip for c in ours if c.status == psutil.CONN_LISTEN]]
    pathlib.Path(f"{ranks.index}.json").write_text(json.dumps(seen))
time.sleep(0.5)  # the kernel lists a thread for a moment after it has been joined
names = [thread.read_text() for thread in pathlib.Path("/proc/self/task").glob("*/comm")]
assert "gloo" not in "".join(names), "a thread that outlives the interpreter aborts it"
"""


@pytest.mark.slow
def test_nothing_listens_beyond_loopback():
    Path("worker.py").write_text(WORKER)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"]
    # Another interface would be taken on several hosts, and there is none of this name.
    changes = {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "GLOO_SOCKET_IFNAME": "absent0"}
    subprocess.run([*command, "worker.py"], env=os.environ | changes, check=True, timeout=600)
    for rank in range(2):
        workers, addresses = json.loads(Path(f"{rank}.json").read_text())
        assert workers == 2 and addresses
        assert all(ipaddress.ip_address(address).is_loopback for address in addresses)
