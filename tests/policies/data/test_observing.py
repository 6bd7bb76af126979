"""Features as one kernel, and the statistics of episodes."""

from types import SimpleNamespace

import pytest
import torch

from helpers import experiment
from realward_policies.data.episodes import EpisodeStatistics
from realward_policies.data.observing import Observer
from realward_policies.features import VECTOR, Features
from realward_policies.features.common import RawChannel
from realward_policies.ranks import ALONE
from realward_sim.interfaces import Step, native

CPU, WORLDS = torch.device("cpu"), 70


def observer_of(name):
    chosen = experiment(f"experiment={name}")
    spec, tables = chosen.make_task(CPU).spec, chosen.features
    actor, critic = Features(spec, tables.actor), Features(spec, tables.critic)
    return spec, actor, Observer(actor, critic, tables.critic_sees_actor)


def any_step(spec):
    observation = {c.name: torch.randn(WORLDS, *c.shape) for c in spec.observations}
    return torch.randn(WORLDS, spec.actions[0].size), torch.rand(WORLDS) < 0.3, observation


@pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")
@pytest.mark.parametrize("name", ["quadrotor_l2f", "go2"])
def test_fused_features_are_the_policys_own(name):
    spec, actor, observer = observer_of(name)
    seen = observer.see(any_step(spec)[2], torch.zeros(WORLDS, actor.memory_size))
    for _ in range(3):
        applied, ended, observation = any_step(spec)
        remembered = actor.remember(seen.pending, applied)
        expected = observer.see(observation, remembered * ~ended[:, None])
        memory, seen = observer.after(seen.pending, applied, ended, observation)
        assert observer.kernel
        close = {"rtol": 1e-5, "atol": 1e-4}
        torch.testing.assert_close([memory, vars(seen)], [remembered, vars(expected)], **close)


def test_a_users_term_is_called_at_every_step():
    class Counting(RawChannel):
        calls = 0

        def forward(self, inputs, memory):
            self.calls += 1
            return 0 * inputs["angular_velocity"] + self.calls, memory

    spec, actor, observer = observer_of("quadrotor_l2f")
    next(term for term in actor.terms if type(term) is RawChannel).__class__ = Counting
    seen = observer.see(any_step(spec)[2], torch.zeros(WORLDS, actor.memory_size))
    for calls in (2, 3, 4):
        _, seen = observer.after(seen.pending, *any_step(spec))
        assert (seen.actor_input[VECTOR] == calls).all(dim=0).sum() == 3


def test_statistics_leave_out_invalid_steps_and_their_episodes():
    weights = torch.tensor([2.0])
    env = SimpleNamespace(num_envs=3, device=CPU, reward_names=("a",), reward_weights=weights)
    statistics, (first, second, _) = EpisodeStatistics(env, ALONE), torch.eye(3).bool()
    none = torch.zeros_like(first)
    for terms, truncated, invalid, metrics in [
        ([1.0, 2.0, 3.0], none, none, {}),
        ([4.0, 50.0, 6.0], first, second, {"m": torch.tensor([1.0, 70.0, 9.0])}),
    ]:
        rows = torch.tensor(terms)[:, None]
        step = Step({}, rows @ weights, rows, none, truncated, invalid, None, metrics)
        statistics.add(step, truncated | invalid)
    means = {"reward/a": 32 / 5, "task/m": 10 / 5, "episode/return": 10, "episode/length": 2}
    assert statistics.means() == (means, 1)
    assert statistics.so_far.tolist() == [[0, 0, 18], [0, 0, 2]]
    assert statistics.means() == ({}, 0)
