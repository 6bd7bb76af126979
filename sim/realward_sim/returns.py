"""Undiscounted returns, on any environment."""

import torch

from realward_hardware.channels import Array
from realward_sim.interfaces import Controller, Env


def first_episodes(env: Env, controller: Controller) -> tuple[Array, Array]:
    """The return and the length of each world's first episode."""
    observation = env.reset()
    controller.start(env.num_envs)
    returns, lengths = torch.zeros(2, env.num_envs, dtype=torch.float64, device=env.device)
    running = torch.ones(env.num_envs, dtype=torch.bool, device=env.device)
    while running.any():
        step = env.step(controller.act(observation))
        returns += step.reward * running
        lengths += running
        # Later episodes do not count, so the controller need not be told of them.
        running &= ~(step.terminated | step.truncated | step.invalid)
        observation = step.observation
    return returns.cpu().numpy(), lengths.cpu().numpy()
