"""mjlab's Go1 on flat ground, with its own settings. It runs in mjlab's environment.

Takes a device, a number of worlds and a number of threads. For each line that it reads, it trains
for one iteration and prints the environment steps.
"""

import os
import sys
from dataclasses import asdict

TASK = "Mjlab-Velocity-Flat-Unitree-Go1"


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # mjlab and Warp print tables as they start

    import mjlab.tasks  # noqa: F401
    import torch
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.rl import RslRlVecEnvWrapper
    from mjlab.tasks.registry import load_env_cfg, load_rl_cfg, load_runner_cls
    from mjlab.utils.torch import configure_torch_backends

    device, worlds = sys.argv[1], int(sys.argv[2])
    torch.set_num_threads(int(sys.argv[3]))
    configure_torch_backends()
    task, agent = load_env_cfg(TASK), load_rl_cfg(TASK)
    task.scene.num_envs, agent.logger = worlds, "tensorboard"
    env = RslRlVecEnvWrapper(ManagerBasedRlEnv(task, device), clip_actions=agent.clip_actions)
    runner = load_runner_cls(TASK)(env, asdict(agent), None, device)
    for _ in sys.stdin:
        runner.learn(1)
        print(worlds * agent.num_steps_per_env, file=answers, flush=True)


if __name__ == "__main__":
    main()
