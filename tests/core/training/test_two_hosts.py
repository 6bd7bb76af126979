"""Real torchrun on two hosts, which are network namespaces that reach only each other."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers import QUICK, TINY_PPO, result_of
from realward.artifacts import checkpoints

ADDRESSES = ("192.0.2.1", "192.0.2.2")
PATIENCE = 300  # s; only so that a fault cannot hang the tests


def ip(*words):
    return subprocess.run(["ip", *words], capture_output=True, check=True)


@pytest.fixture
def hosts():
    names = [f"realward-{os.getpid()}-{index}" for index in range(2)]
    made = []
    try:
        for name in names:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name]).returncode:
                pytest.skip("needs iproute2, and the right to make network namespaces")
            made.append(name)
        ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", names[1])
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/30", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", name, "link", "set", link, "up")
        yield names
    finally:
        for name in made:
            ip("netns", "delete", name)


def torchrun(host, rank, folder, *words):
    """Each host works in a folder of its own, as if they shared no disk."""
    folder.mkdir()
    command = ["ip", "netns", "exec", host, sys.executable, "-m", "torch.distributed.run"]
    command += ["--nnodes=2", f"--node-rank={rank}", f"--master-addr={ADDRESSES[0]}"]
    command += ["--max-restarts=3", "-m", "realward", "train", *words]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "wire", "PYTHONUNBUFFERED": "1"}
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)


@pytest.mark.slow
def test_a_run_finishes_from_its_checkpoint_after_a_worker_is_killed(hosts, tmp_path):
    words = [*QUICK, *TINY_PPO, "steps=12800", "checkpoint_every=256", "out=a run"]
    agents = [torchrun(h, rank, tmp_path / str(rank), *words) for rank, h in enumerate(hosts)]
    run, deadline = tmp_path / "0" / "a run", time.monotonic() + PATIENCE
    try:
        while not checkpoints.in_run(run):
            assert agents[0].poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        pid = agents[1].pid
        (worker,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        os.kill(int(worker), signal.SIGKILL)
        assert [agent.wait(PATIENCE) for agent in agents] == [0, 0]
    finally:
        for rank, agent in enumerate(agents):
            agent.terminate()
            agent.wait()
            print((tmp_path / str(rank) / "log").read_text())
    log = (tmp_path / "0" / "log").read_text()
    assert "worker of this run was lost" in log
    step = int(log.partition("Resuming from step ")[2].split()[0].replace(",", ""))
    assert 256 <= step < 12800
    assert result_of(run)["metrics"]["env_steps"] == 12800
    assert [path.name for path in (tmp_path / "1").iterdir()] == ["log"]  # there is one writer
