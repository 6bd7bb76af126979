"""VLA-RL's process reward: a classifier of actions, learned from pseudo-labelled segments."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from realward_policies.bounds import LearningRate, Widths
from realward_policies.layers import mlp
from realward_sim.interfaces import Command, IdleKeys, Settings


class ProcessRewardSettings(Settings):
    """`algo.process_reward`: its weight, how keyframes are found, and how it is fitted."""

    weight: NonNegativeFloat
    gripper_change: PositiveFloat
    slow_share: PositiveFloat
    lead: PositiveInt
    hidden: Widths
    updates: PositiveInt
    learning_rate: LearningRate

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.weight:
            others = [key for key in type(self).model_fields if key != "weight"]
            yield others, "algo.process_reward.weight is 0"


def pseudo_labels(tool: Tensor, jaw: Tensor, settings: ProcessRewardSettings) -> Tensor:
    """For one successful episode, with a row per decision: which actions lead to a keyframe.

    The episode is cut wherever the gripper moves markedly. A segment's keyframe is its last frame
    at which the tool has nearly stopped, or its end if the tool never does.
    """
    count, labels = len(jaw), torch.zeros_like(jaw)
    speed = functional.pad(tool.diff(dim=0).norm(dim=1), (0, 1)).tolist()
    moving = (jaw.diff().abs() > settings.gripper_change).tolist()
    cuts = [i + 1 for i, moves in enumerate(moving) if moves and not (i and moving[i - 1])]
    for start, end in zip([0, *cuts], [*cuts, count], strict=True):
        slow = [i for i in range(start, end) if speed[i] <= settings.slow_share * max(speed)]
        keyframe = slow[-1] if slow else end - 1
        labels[max(start, keyframe - settings.lead + 1) : keyframe + 1] = 1
    return labels


class ProcessReward(nn.Module):
    """Classifies a decision's features and action by whether they lead to a keyframe."""

    def __init__(self, settings: ProcessRewardSettings, inputs: int) -> None:
        super().__init__()
        self.layers = mlp(inputs, settings.hidden, "silu", 1)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """The logit that each action leads to a keyframe of a success."""
        return self.layers(torch.cat([features, actions.flatten(1)], dim=1))[:, 0]
