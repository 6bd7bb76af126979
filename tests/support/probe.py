"""Measures a policy in ways that do not depend on how any version of Realward lays it out."""

import numpy as np
import torch


class GraphPolicy:
    """A bundle's graph, with as much of a policy as `commands` needs."""

    def __init__(self, network, manifest):
        self.network, self.inputs, self.state_size = network, manifest.inputs, manifest.state_size

    def __call__(self, inputs, state):
        arrays = self.network({k: v.numpy() for k, v in (inputs | {"state": state}).items()})
        outputs = {name: torch.from_numpy(values) for name, values in arrays.items()}
        return outputs, outputs.pop("next_state", state)


@torch.no_grad()
def commands(policy):
    """Some of what it commands on the third of three steps of seeded inputs, in two worlds."""
    random, state = np.random.default_rng(0), torch.zeros(2, policy.state_size)
    for _ in range(3):
        inputs = {}
        for channel in sorted(policy.inputs, key=lambda channel: channel.name):
            values = random.uniform(0.2, 1, (2, *channel.shape))
            if channel.name == "orientation":
                values /= np.linalg.norm(values, axis=1, keepdims=True)
            scale = 255 if channel.dtype == "uint8" else 1
            inputs[channel.name] = torch.from_numpy((scale * values).astype(channel.dtype))
        outputs, state = policy(inputs, state)
    values = torch.cat([outputs[name].flatten() for name in sorted(outputs)])
    return values[:: max(1, len(values) // 8)].tolist()


def weight_moments(weights):
    """The sum of all weights and of their squares, whatever their names and shapes."""
    values = torch.cat([tensor.flatten().double() for tensor in weights])
    return [values.sum().item(), values.square().sum().item()]
