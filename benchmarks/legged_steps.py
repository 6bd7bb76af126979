"""Full Go2 environment steps against EnvPool's Go1 joystick task, on the same threads.

Both compute observations, rewards and resets at 50 Hz, under small random actions.
Needs the bench extra. Takes overrides such as device=cuda or threads=1. Run it with
GOMP_SPINCOUNT=5000, which the realward command sets for itself.
"""

import sys
from collections.abc import Callable

import envpool
import numpy as np
import torch
from timing import experiment_of, rates, show

from realward.experiment.settings import use_machine

WORLDS = 2048
ACTION = 0.1  # rad, at most, from the standing pose
PEER = "EnvPool"


def ours(physics_seconds: float) -> Callable[[], int]:
    words = ["experiment=go2", f"task.physics_seconds={physics_seconds}", *sys.argv[1:]]
    experiment = experiment_of(*words)
    device = use_machine(experiment.device, experiment.threads)
    env = experiment.make_task(device).make_env(WORLDS, seed=0)
    env.reset()
    pose = torch.tensor(env.spec.actions[0].default, device=device)

    def work() -> int:
        target = pose + ACTION * (2 * torch.rand(WORLDS, len(pose), device=device) - 1)
        assert not env.step({"joint_target": target}).invalid.any()  # also waits for a GPU
        return WORLDS

    return work


def theirs(worlds: int) -> Callable[[], int]:
    threads, random = torch.get_num_threads(), np.random.default_rng(0)
    env = envpool.make_gymnasium("Go1JoystickFlatTerrain-v1", num_envs=worlds, num_threads=threads)
    env.reset()

    def work() -> int:
        env.step(random.uniform(-2 * ACTION, 2 * ACTION, (worlds, 12)))  # its scale is 0.5
        return worlds

    return work


def main() -> None:
    contenders = {
        "Realward, 10 ms physics (the default)": ours(0.01),
        "Realward, 4 ms physics (as EnvPool)": ours(0.004),
    }
    peers = {f"{PEER}, {worlds} worlds": theirs(worlds) for worlds in (32, 256)}
    found = rates(contenders | peers, seconds=2.0)
    show(found, peer=max(peers, key=found.__getitem__))


if __name__ == "__main__":
    main()
