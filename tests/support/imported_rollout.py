"""Rolls an imported description out beside its own runtime's pipeline."""

import functools

import numpy as np
import torch

import foreign_policies as foreign
from foreign_policies import POSE, SCALE, listed
from realward.experiment.keys import Keys
from realward.importing import placement
from realward.importing.formats import ConfigReader, Hints
from realward_hardware.robots import go2
from realward_policies.imported.policy import ImportedPolicy

GO2 = Keys.parse(["robot=go2"])


@functools.cache
def robot():
    return placement.chosen_robot(GO2)


def describe(path, **hints):
    return ConfigReader(path, robot(), Hints(**hints)).describe()


class Spy(torch.nn.Module):
    hidden_size = 0

    def forward(self, features, hidden):
        self.seen, self.action = features[0].numpy(), 2 * torch.randn(1, 12)
        return self.action, hidden


def assert_rollout(description, names, observe, clip=(-np.inf, np.inf), least_hip=-np.inf):
    """`observe` takes what is sensed, the last action and the step, to the network's input."""
    spy, random = Spy(), np.random.default_rng(0)
    policy = ImportedPolicy(description, spy, go2.GO2)
    state, action = torch.zeros(1, policy.state_size), np.zeros(12)
    for step in range(16):
        channels = foreign.random_channels(random, go2.JOINTS)
        commands, state = policy({k: torch.tensor(v)[None] for k, v in channels.items()}, state)
        expected = observe(foreign.Sensed(channels, go2.JOINTS, names), action, step)
        np.testing.assert_allclose(spy.seen, expected, atol=1e-5)
        action = np.clip(spy.action[0].numpy(), *clip)
        targets = dict(zip(names, listed(POSE, names) + action * listed(SCALE, names), strict=True))
        wanted = [max(targets[n], least_hip) if "hip" in n else targets[n] for n in go2.JOINTS]
        np.testing.assert_allclose(
            commands["joint_target"][0], np.clip(wanted, *go2.LIMITS.T), atol=1e-6
        )
    (target,) = policy.outputs
    assert list(target.default) == listed(POSE, go2.JOINTS)
    assert list(target.stiffness) == listed(foreign.STIFFNESS, go2.JOINTS)
    assert list(target.damping) == listed(foreign.DAMPING, go2.JOINTS)
