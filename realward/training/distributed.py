"""Joins the processes that `torchrun` starts into one run."""

import contextlib
import datetime
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import distributed
from torch.distributed import FileStore, PrefixStore, Store, rendezvous  # type: ignore[attr-defined]

from realward.artifacts import checkpoints
from realward.experiment.settings import Experiment, use_machine
from realward.training import resuming
from realward_hardware.errors import CheckError, InputError
from realward_policies.ranks import ALONE, Ranks
from realward_sim.interfaces import StateTree

# Long enough for one host to compile its kernels while the others wait.
TIMEOUT = datetime.timedelta(minutes=10)
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def under_torchrun() -> bool:
    """Whether torchrun started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


@contextlib.contextmanager
def joined() -> Iterator[Ranks]:
    """Join the other workers, if there are any. Gloo carries CPU tensors, and NCCL GPU ones."""
    if not under_torchrun() or (count := int(os.environ["WORLD_SIZE"])) == 1:
        yield ALONE
        return
    nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        index = int(os.environ["RANK"])
        distributed.init_process_group(
            "cpu:gloo,cuda:nccl" if nccl else "gloo",
            store=_unused_part_of(_meeting_place(count), index, count),
            rank=index,
            world_size=count,
            timeout=TIMEOUT,
        )
    except RuntimeError as error:
        raise CheckError(f"The {count} workers could not reach one another: {error}") from None
    ranks = Ranks(distributed.group.WORLD)
    try:
        yield ranks
    finally:
        distributed.destroy_process_group()
        ranks.leave()


def _meeting_place(count: int) -> Store:
    """Workers on one host talk over loopback, and meet in a file.

    torchrun's own store listens on every interface, whatever address it is given, so anyone could
    tell a worker where its peers are. torchrun's folder for this attempt is private, and new.
    """
    if int(os.environ.get("LOCAL_WORLD_SIZE", 0)) == count:
        os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, NCCL_SOCKET_IFNAME=LOOPBACK)
        error_file = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))  # ATTEMPT/RANK/error.json
        if error_file.name != "error.json":
            raise InputError("Workers meet in torchrun's log folder. Do not set --log-dir to null.")
        store = FileStore(str(error_file.parents[1] / "realward_store"), count)
        store.set_timeout(TIMEOUT)
        return store
    return next(rendezvous("env://", timeout=TIMEOUT))[0]


def _unused_part_of(store: Store, index: int, count: int) -> Store:
    """torchrun's store outlives a restart, and still holds the addresses of the dead workers.

    Torch adds no prefix for the attempt, and each host counts only the restarts that its own
    workers' failures caused. So each worker takes a ticket, newer than any that its rank has had,
    and the first worker answers every ticket with this attempt's number.
    """
    attempt = store.add("realward/attempts", 1) if index == 0 else 0
    if index:
        ticket = store.add(f"realward/tickets/{index}", 1)
        attempt = int(store.get(f"realward/answer/{index}/{ticket}"))
        store.set(f"realward/arrived/{attempt}/{index}", "")  # by rank: one may arrive twice
    else:
        deadline = time.monotonic() + TIMEOUT.total_seconds()
        while not store.check([f"realward/arrived/{attempt}/{n}" for n in range(1, count)]):
            if time.monotonic() > deadline:
                raise RuntimeError(f"some did not start within {TIMEOUT}")
            for other in range(1, count):
                ticket = store.add(f"realward/tickets/{other}", 0)
                store.set(f"realward/answer/{other}/{ticket}", str(attempt))
            time.sleep(0.05)
    return PrefixStore(f"realward/group/{attempt}", store)


def require_same_config(ranks: Ranks, experiment: Experiment) -> None:
    """Raises InputError unless every worker has the same experiment, apart from `threads`."""
    first, *others = of_each(ranks, experiment.to_json())
    for index, other in enumerate(others, 1):
        for key, value, own in resuming.differences(first, other):
            if key != "threads":
                raise InputError(
                    f"Rank 0 has {key}={value!r}, but rank {index} has {own!r}. Give every host "
                    "the same command and the same Realward."
                )


def device_for(experiment: Experiment, ranks: Ranks) -> torch.device:
    """This worker's device. Each worker on a host has a GPU of its own."""
    name = experiment.device
    if ranks.count > 1 and name.startswith("cuda:"):
        raise InputError(
            f"device={name} would put every worker on one GPU. Use device=cuda, and choose the "
            "GPUs with CUDA_VISIBLE_DEVICES."
        )
    if ranks.count > 1 and name == "cuda":
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = use_machine(name, experiment.threads)
    if ranks.count > 1 and device.type == "cuda":
        torch.cuda.set_device(device)
    return device


def worlds_for(experiment: Experiment, ranks: Ranks) -> int:
    """This worker's share of `algo.num_envs`."""
    algo = experiment.algo
    if ranks.count == 1:
        return algo.num_envs
    if (unit := algo.shard_multiple()) is None:
        raise InputError(
            f"algo={algo.kind} trains in one process. Only ppo and vla_grpo take several workers."
        )
    if reason := experiment.sim.one_process:
        raise InputError(f"sim={experiment.sim.kind} trains in one process, {reason}.")
    if algo.num_envs % (unit * ranks.count):
        raise InputError(
            f"algo.num_envs={algo.num_envs} is the total over {ranks.count} workers, so it must be "
            f"a multiple of {unit * ranks.count}."
        )
    return algo.num_envs // ranks.count


def of_first(ranks: Ranks, state: StateTree) -> StateTree:
    """The first worker's `state`, on every worker."""
    if ranks.count == 1:
        return state
    own = checkpoints.to_bytes(state) if ranks.index == 0 else b""
    return checkpoints.from_bytes(ranks.from_first(own))


def of_each(ranks: Ranks, state: StateTree) -> list[StateTree]:
    """Every worker's `state`, in order of rank, on every worker."""
    if ranks.count == 1:
        return [state]
    return [checkpoints.from_bytes(part) for part in ranks.from_each(checkpoints.to_bytes(state))]
