"""Runs a bundle that is part of a task, such as its traffic's planner, in torch on a GPU."""

from pathlib import Path

import torch

from realward.artifacts import sources
from realward.training import initial_weights
from realward_policies.policy import PolicyController
from realward_sim.interfaces import Controller


def controller_on(device: torch.device, folder: Path) -> Controller:
    """The bundle's policy, rebuilt from its weights. Its ONNX graph would run on the CPU."""
    experiment = sources.find_policy(str(folder), "task.traffic").experiment
    with torch.random.fork_rng(devices=[]):
        policy = experiment.make_policy(experiment.make_task(device).spec)
    initial_weights.load_into(policy, str(folder))
    return PolicyController(policy, device)
