"""`init=` from a bundle, whose weights are only in its graph."""

import pytest
import torch

from helpers import CPU, experiment
from realward.artifacts import sources
from realward.training import initial_weights
from realward_hardware.errors import InputError
from realward_policies.policy import PolicyController


@pytest.mark.parametrize(("name", "kind"), [("crazyflie", "quadrotor"), ("go2", "go2")])
def test_a_policy_that_starts_from_a_bundle_acts_as_it_does(name, kind):
    settings = experiment(f"experiment={kind}")
    env = settings.make_task(CPU).make_env(8, seed=0)
    policy, seen = settings.make_policy(env.spec), env.reset()
    initial_weights.load_into(policy, name)
    policy.network.normaliser.update(torch.zeros(1, policy.features.size))  # one row of millions
    controllers = PolicyController(policy, CPU), sources.find_policy(name).controller(env.spec, CPU)
    for controller in controllers:
        controller.start(8)
    ours, theirs = (controller.act(seen) for controller in controllers)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)

    deeper = experiment(f"experiment={kind}", "model.hidden=[8,8,8]").make_policy(env.spec)
    with pytest.raises(InputError, match="no weights for this model"):
        initial_weights.load_into(deeper, name)
