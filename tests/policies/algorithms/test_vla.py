import dataclasses
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import experiment
from realward.training.loop import Training
from realward_hardware.errors import InputError
from realward_hardware.robots import arm
from realward_policies.algorithms.returns import clipped_objective, group_advantages
from realward_policies.algorithms.vla.grounding import heat_targets
from realward_policies.algorithms.vla.on_policy import Episodes
from realward_policies.algorithms.vla.ppo import advantages, curriculum_weights
from realward_policies.algorithms.vla.process_reward import pseudo_labels
from realward_policies.heads.tokens import ActionTokens
from realward_sim import terms

TINY = ("init=null", "task.episode_seconds=0.8", "algo.num_envs=4")


@pytest.fixture(scope="module")
def tokens():
    return ActionTokens(1, arm.JOINT_TARGET, experiment("experiment=vla_sft").model)


@given(st.integers(0, 2**32))
def test_a_straight_motion_survives_its_tokens_to_half_a_bin(tokens, seed):
    joints, way = torch.tensor(np.random.default_rng(seed).uniform(-0.5, 0.5, (2, 1, 6))).float()
    joints[0, 5] = 0.8
    chunk = joints[:, None] + torch.linspace(0, 1, 24)[:, None] * way
    back = tokens.chunk(tokens.values[tokens.encode(chunk, joints)], joints)
    assert (back - chunk).abs().max() <= 1.2 / 255 + 1e-6


def test_no_token_passes_a_joint_limit(tokens):
    for value, limit in ((5.0, arm.HIGH), (-5.0, arm.LOW)):
        chunk = tokens.chunk(torch.full((1, 5, 6), value), torch.tensor([limit]))
        torch.testing.assert_close(chunk, torch.tensor(limit).expand(1, 24, 6))


def test_temperature_multiplies_a_tokens_variance(tokens):
    every = torch.arange(256)[:, None, None].expand(-1, 5, 6)
    shares = tokens.log_prob(torch.full((256, 5, 6), 0.1), every, 1.6).exp()[:, 0, 0]
    assert shares.sum().item() == pytest.approx(1, abs=1e-5)
    assert (shares @ tokens.values).item() == pytest.approx(0.1, abs=1e-5)
    variance = (shares @ (1.2 * (tokens.values - 0.1)).square()).item()
    assert variance == pytest.approx(1.6 * 0.02**2, rel=1e-3)


def test_group_advantages_and_clip_higher_by_hand():
    found = group_advantages(torch.tensor([[1.0, 0, 0, 0]]), torch.ones(1, 4), 1, 1e-6)
    # The mean is 0.25, and the deviation 0.5.
    torch.testing.assert_close(found, torch.tensor([[1.5, -0.5, -0.5, -0.5]]))
    ratio, advantage = torch.tensor([1.25, 1.5, 0.5, 0.5, 1.5]), torch.tensor([2.0, 2, 2, -1, -1])
    expected = torch.tensor([-2.5, -2.56, -1.0, 0.8, 1.5])
    torch.testing.assert_close(-clipped_objective(ratio.log(), advantage, 0.2, 0.28), expected)


def test_advantages_of_interleaved_episodes_by_hand():
    rows = {"episode": torch.tensor([0, 1, 0]), "turn": torch.tensor([0, 0, 1])}
    found = advantages(rows, torch.tensor([0.0, 0, 1]), torch.tensor([0.5, 0.3, 0.6]), 0.9, 0.5)
    torch.testing.assert_close(found, torch.tensor([0.9 * 0.6 - 0.5 + 0.45 * 0.4, -0.3, 0.4]))


def test_the_curriculum_draws_the_hardest_skill_most():
    weights = curriculum_weights(torch.tensor([0.05, 0.55, 0.55]), 1.0)
    torch.testing.assert_close(weights, torch.tensor([0.5, 0.25, 0.25]))


def test_pseudo_labels_mark_the_way_to_each_segments_stop():
    settings = experiment("experiment=vla_ppo").algo.process_reward
    x = torch.tensor([0.0, 4, 8, 12, 12.1, 12.2, 16, 20, 24])  # it stops at 3, and grasps from 4
    jaw = torch.tensor([0.6] * 5 + [0.1] * 4)
    labels = pseudo_labels(torch.stack([x, 0 * x, 0 * x], dim=1), jaw, settings)
    assert labels.tolist() == [0, 0, 0, 1, 1, 0, 0, 1, 1]


def test_heat_targets_have_the_keypoint_as_their_mean():
    heat = heat_targets(torch.tensor([[0.25, -1.0], [0.0, 1.2]]), cells=3)
    assert heat.tolist() == [[0, 0.75, 0.25] + [0] * 7, [0] * 9 + [1]]


def test_a_late_chunk_takes_over_at_its_own_step_and_only_played_knots_count():
    learner = Training(experiment("experiment=vla_ppo", *TINY)).learner
    played, play = [], learner.trials.play
    learner.trials.play = lambda targets: (played.append(targets), play(targets))
    learner.tunes = True  # so that it keeps the joint angles
    episodes = learner.collect(torch.arange(4), torch.tensor([0, 3, 8, 8]))
    own, tokens = episodes.rows_of(torch.tensor([1])), learner.policy.tokens
    joints = episodes.seen["joint_position"][own]
    chunks = tokens.chunk(tokens.values[episodes.rows["tokens"][own]], joints)
    expected = torch.cat([joints[:1].expand(3, -1), chunks[0, 3:11], chunks[1, 3:11]])
    torch.testing.assert_close(torch.cat(played, dim=1)[1, :19], expected)
    knots = episodes.rows["played"][:3].int().tolist()  # at steps 0, 5, 10, 15 and 23
    assert knots == [[1, 1, 1, 0, 0], [1, 1, 1, 0, 0], [0, 1, 1, 1, 0]]


@pytest.mark.parametrize("name", ["vla_grpo", "vla_ppo"])
def test_chunks_come_late_by_every_delay_between_the_bounds_and_no_other(name):
    words = (f"experiment={name}", *TINY, *["algo.group_size=2"] * (name == "vla_grpo"))
    learner = Training(experiment(*words, "algo.min_delay=5", "algo.max_delay=7")).learner
    assert set(learner.draw_delays(200).tolist()) == {5, 6, 7}
    used, collect = [], learner.collect
    learner.collect = lambda *args: (used.extend(args[1].tolist()), collect(*args))[1]
    learner.iterate(0.0)
    assert 5 <= min(used) <= max(used) <= 7
    with pytest.raises(InputError, match=r"min_delay=5 is more than algo\.max_delay, 4"):
        Training(experiment(*words, "algo.min_delay=5", "algo.max_delay=4"))


def rigged(learner, judge):
    """Makes success a function of an episode's first tokens."""
    collect, rates = learner.collect, []

    def judged(*arguments):
        found = collect(*arguments)
        success = judge(found.rows["tokens"][found.rows["turn"] == 0])
        rates.append(success.float().mean().item())
        return Episodes(success, success.float(), found.valid, found.seen, found.rows)

    learner.collect = judged
    return rates


def test_dynamic_sampling_replaces_groups_that_teach_nothing():
    words = (*TINY, "algo.group_size=2", "algo.groups=2", "algo.max_rounds=9")
    learner = Training(experiment("experiment=vla_grpo", *words)).learner
    rounds = iter([[1, 1, 0, 0], [1, 0, 0, 0], [1, 1, 0, 1], [1, 0, 1, 0]])
    rigged(learner, lambda _: torch.tensor(next(rounds)).bool())
    assert learner.iterate(0.0)["grpo/groups"] == 2
    assert next(rounds) == [1, 0, 1, 0]


@pytest.mark.parametrize("name", ["grpo", "ppo"])
def test_learners_move_towards_what_succeeds(name):
    words = ["init=null", "task.episode_seconds=0.2", "algo.num_envs=32", "algo.learning_rate=2e-3"]
    words += ["algo.max_rounds=1"] if name == "grpo" else ["algo.warm_up=1"]
    learner = Training(experiment(f"experiment=vla_{name}", *words, "task.blind=true")).learner
    before = [weight.clone() for weight in learner.policy.network.parameters()]
    rates = rigged(learner, lambda drawn: drawn[:, 1, 0] > 128)
    learner.iterate(0.0)
    still = all(map(torch.equal, before, learner.policy.network.parameters()))
    assert still == (name == "ppo")  # its critic warms up first
    for _ in range(7):
        learner.iterate(0.0)
    assert rates[0] < 0.7
    assert math.fsum(rates[-2:]) / 2 > 0.8


def test_the_process_reward_learns_its_labels_and_alone_moves_the_policy():
    words = ["init=null", "task.episode_seconds=0.2", "algo.num_envs=32", "task.blind=true"]
    words += ["algo.warm_up=1", "algo.learning_rate=2e-3", "algo.process_reward.weight=1"]
    learner = Training(experiment("experiment=vla_ppo", *words)).learner
    rigged(learner, lambda drawn: drawn[:, 1, 0] > 128)  # an episode is one decision, so a keyframe
    for _ in range(3):
        learner.schedule.iterations.zero_()
        loss = learner.iterate(0.0)["ppo/process_loss"]
    assert loss < 0.3
    del learner.collect
    shares = rigged(learner, lambda drawn: drawn[:, 1, 0] > 128)
    judged = learner.collect
    none = torch.zeros(32)
    learner.collect = lambda *a: dataclasses.replace(judged(*a), success=none.bool(), reward=none)
    for _ in range(8):
        learner.iterate(0.0)
    assert math.fsum(shares[-2:]) / 2 > 0.75


def test_the_curriculum_chooses_the_skills_that_are_practised():
    words = ["init=null", "task.episode_seconds=0.1", "algo.num_envs=24", "task.blind=true"]
    learner = Training(experiment("experiment=vla_ppo", *words, "algo.curriculum=0.2")).learner
    learner.schedule.success_rates.copy_(torch.tensor([1.0, 0.2, 1.0]))
    learner.iterate(0.0)
    assert learner.trials.rows["skill"].tolist() == [1] * 24
    assert learner.schedule.success_rates.tolist() == pytest.approx([1.0, 0.14, 1.0])


def test_grpo_learns_from_a_group_that_all_fails_if_its_returns_differ():
    @terms.reward
    def turned(state):
        return -state.joint_position[:, 0].abs()

    words = ("experiment=vla_grpo", *TINY, "algo.group_size=2", "algo.max_rounds=1")
    learner = Training(experiment(*words, "+task.reward.turned=1")).learner
    before = [weight.clone() for weight in learner.policy.network.parameters()]
    metrics = learner.iterate(0.0)
    assert (metrics["reward/success"], metrics["grpo/groups"]) == (0, 2)
    assert metrics["episode/return"] < 0
    total = metrics["reward/turned"] * metrics["episode/length"]
    assert metrics["episode/return"] == pytest.approx(total, rel=1e-4)
    assert not all(map(torch.equal, before, learner.policy.network.parameters()))
