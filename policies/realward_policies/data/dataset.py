"""Offline data: whole episodes of channels and commands, as from a recording. No simulator runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from realward_hardware.channels import Array, require_channels
from realward_hardware.errors import InputError
from realward_policies.data.batch import as_columns, joined
from realward_policies.data.context import TrainingContext
from realward_policies.data.replay import PolicySteps, actor_columns
from realward_policies.policy import Policy

Episode = Mapping[str, Array]
"""A policy's input channels and the commands that were given, each as (steps, *channel shape)."""
LONGEST_PAUSE = 0.5  # s without a command, after which a recording counts as a new episode


class Dataset(PolicySteps):
    """The policy's features at each step of some episodes, and the `action` that was taken.

    Features with memory are computed as on the robot, from the recorded commands. A recurrent
    network starts from zeros, `memory_steps` before each row.
    """

    def __init__(
        self, context: TrainingContext, episodes: Sequence[Episode], memory_steps: int = 16
    ) -> None:
        policy, device = context.policy, context.device
        channels = (*policy.inputs, *policy.spec.actions)
        lengths = [len(episode.get(channels[0].name, ())) for episode in episodes]
        for episode, length in zip(episodes, lengths, strict=True):
            for channel in channels:
                value = np.asarray(episode.get(channel.name, ()))
                if value.shape != (length, *channel.shape) or not np.isfinite(value).all():
                    raise InputError(
                        f"Each step of a dataset needs finite values of {channel.name}, of shape "
                        f"{channel.shape}. An episode of {length} steps has {value.shape}."
                    )
        if not sum(lengths):
            raise InputError("The dataset has no steps to learn from.")
        columns = actor_columns(context) | {"action": policy.action_map.size}
        super().__init__(context, sum(lengths), columns, memory_steps)

        padded = {  # (steps, episodes, ...), so that all episodes run at once
            c.name: pad_sequence([torch.tensor(e[c.name].astype(c.dtype)) for e in episodes])
            for c in channels
        }
        memory, rows = torch.zeros(len(episodes), policy.features.memory_size, device=device), []
        hidden = memory.new_zeros(len(episodes), policy.network.hidden_size)
        for index in range(max(lengths)):
            step = {name: values[index].to(device) for name, values in padded.items()}
            features, pending = policy.features(step, memory)
            action = policy.action_map.action_for(step)
            memory = policy.features.remember(pending, action)
            back = torch.full_like(action[:, :1], min(index, 1))
            rows.append(as_columns(features) | {"action": action, "hidden": hidden, "back": back})
        real = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        by_episode = joined(rows, lambda steps: torch.stack(steps, dim=1).flatten(0, 1))
        self.add(by_episode, real.flatten().to(device))


def recorded_episodes(path: Path, policy: Policy) -> list[Episode]:
    """The stretches of a policy's MCAP recording in which it drove the robot.

    Each command is paired with the newest value of every channel that `policy` reads.
    """
    from realward_hardware.recording.reader import Recording  # needs the record extra

    recording, channels = Recording.read(path), (*policy.inputs, *policy.spec.actions)
    tracks, about = recording.tracks, recording.about
    require_channels(channels, [t.channel for t in tracks.values() if t.channel], str(path))
    if about["source"] != "policy" or about["rate_hz"] != policy.spec.rate_hz:
        raise InputError(
            f"{path} was recorded by a {about['source']}, with a policy of {about['rate_hz']:g} "
            f"Hz. Learning needs a policy's own recording, at {policy.spec.rate_hz:g} Hz."
        )
    commands = tracks[policy.spec.actions[0].name]
    newest = {
        c.name: tracks[c.name].time.searchsorted(commands.time, "right") - 1 for c in channels
    }
    steps = np.flatnonzero(commands.in_control & (np.min(list(newest.values()), axis=0) >= 0))
    pause = max(LONGEST_PAUSE, 2 / policy.spec.rate_hz)
    breaks = (np.diff(steps) > 1) | (np.diff(commands.time[steps]) > pause)
    return [
        {c.name: tracks[c.name].values[newest[c.name][run]].reshape(-1, *c.shape) for c in channels}
        for run in np.split(steps, np.flatnonzero(breaks) + 1)
    ]
