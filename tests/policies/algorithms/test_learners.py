import copy

import numpy as np
import pytest
import torch

from helpers import CPU, Counter, experiment
from realward.training.loop import Training
from realward_policies.algorithms.constraints import ConstraintSettings, ConstraintTerminations
from realward_policies.algorithms.returns import clipped_objective, generalised_advantages
from realward_policies.data.interaction import Interaction
from realward_policies.data.replay import Replay
from realward_policies.policy import FeatureSettings, PolicyController

FEATURES = FeatureSettings(
    actor={"channel": {"channel": "observation"}},
    critic={},
    critic_sees_actor=True,
    action={"map": "linear"},
)
PPO = [
    "algo.num_envs=2",
    "algo.rollout_steps=3",
    "algo.minibatches=1",
    "algo.discount=0.5",
    "algo.gae_lambda=0",
]
TD3 = ["algo=td3", "algo.num_envs=2", "algo.discount=0.5"]


def learner_on(env, overrides):
    chosen = experiment(*overrides)
    policy = chosen.algo.make_policy(env.spec, FEATURES, chosen.model)
    return chosen.algo.build(Interaction(env, policy, FEATURES), seed=0)


def test_advantages_equal_hand_worked_numbers():
    def column(*values):
        return torch.tensor(values)[:, None]

    advantage = generalised_advantages(
        reward=column(1.0, 2.0, 3.0, 4.0, 5.0),
        value=column(1.0, 1.0, 2.0, 2.0, 4.0),
        next_value=column(1.0, 10.0, 2.0, 99.0, 6.0),
        survival=column(1.0, 1.0, 0.5, 0.0, 1.0),
        ended=column(False, True, False, True, False),  # a time limit, then a termination
        valid=column(True, True, True, True, True),
        discount=0.5,
        gae_lambda=0.5,
    )
    assert advantage[:, 0].tolist() == [0.5 + 6 / 4, 6, 1.5 + 2 / 8, 2, 4]


def test_the_clipped_objective_takes_the_worse_side():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([2.0, -2.0, 2.0, -2.0])
    assert clipped_objective(ratio.log(), advantage, 0.2, 0.2).tolist() == pytest.approx(
        [2.4, -3, 1, -1.6]
    )


# With V(count) = 10 count, the step from count 1 ends the episode at count 2.
@pytest.mark.parametrize(
    ("ending", "has_final", "target"),
    [("truncated", True, 1 + 20 / 2), ("terminated", True, 1), ("truncated", False, 1 + 10 / 2)],
)
def test_ppo_bootstraps_time_limits_from_the_last_observation(ending, has_final, target):
    env = Counter(2, length=2, ending=ending)
    env.has_final_observation = has_final
    ppo = learner_on(env, PPO)
    ppo.critic.value = lambda critic_input: 10 * critic_input[..., 0]
    assert ppo.collect(progress=0)["value_target"][:, 0].tolist() == [6, target, 6]


@pytest.mark.parametrize(("ending", "target"), [("truncated", 1 + 20 / 2), ("terminated", 1)])
def test_td3_bootstraps_time_limits_from_the_last_observation(ending, target):
    td3 = learner_on(Counter(2, length=2, ending=ending), TD3)
    td3.target_critics.forward = lambda features, action: torch.stack(
        [10 * features, 10 * features + 7]
    )
    td3.collect()
    td3.collect()
    batch = td3.replay.sample(64, td3.random)
    pairs = torch.cat([batch["actor_input"], td3.value_target(batch)], dim=1)
    assert pairs.unique(dim=0).tolist() == [[0, 6], [1, target]]


def test_a_curriculum_changes_the_rewards_already_in_replay():
    env = Counter(2, length=1, ending="terminated")
    td3 = learner_on(env, TD3)
    td3.collect()
    env.reward_weights *= 3
    assert td3.value_target(td3.replay.sample(4, td3.random)).unique().tolist() == [3]


def test_td3_keeps_nan_steps_out_of_replay_and_statistics():
    td3 = learner_on(Counter(2, length=3, ending="invalid"), [*TD3, "algo.normalise=true"])
    for _ in range(6):
        td3.collect()
    assert td3.replay.sample(64, td3.random)["actor_input"].unique().tolist() == [0, 1]
    assert td3.actor.normaliser.mean.item() == 0.5
    assert "episode/return" not in td3.interaction.statistics()
    assert td3.interaction.nan_resets == 4


@pytest.mark.parametrize("model", ["mlp", "gru"])
def test_ppo_learns_the_same_whatever_a_nan_step_held(model):
    ppo = learner_on(Counter(2, length=2, ending="invalid"), [*PPO, f"model={model}"])
    rollout = ppo.collect(progress=0)
    assert rollout["valid"][:, 0].tolist() == [True, False, True]
    assert not rollout["advantage"][1].any()
    twin, spoilt = copy.deepcopy((ppo.state_dict(), rollout))
    for name in ("actor_input", "critic_input", "action", "advantage", "value_target"):
        spoilt[name][1] += 1e3
    ppo.learn(rollout)
    expected = copy.deepcopy(ppo.state_dict())
    ppo.load_state_dict(twin)
    ppo.learn(spoilt)
    for part in ("policy", "critic"):
        torch.testing.assert_close(ppo.state_dict()[part], expected[part], rtol=0, atol=0)


def test_rescaling_values_changes_no_value():
    critic, inputs = learner_on(Counter(2, 2, "truncated"), PPO).critic, torch.randn(8, 1)
    critic.rescale_values(torch.randn(50))
    before = critic.value(inputs)
    critic.rescale_values(40 + 9 * torch.randn(50))
    assert critic.value_normaliser.mean > 10
    torch.testing.assert_close(critic.value(inputs), before, atol=1e-4, rtol=0)


def test_replay_overwrites_its_oldest_rows_also_after_a_reload():
    def add(replay, *values):
        replay.add({"x": torch.tensor(values)[:, None]}, torch.tensor(values) > 0)

    first, second = (Replay(4, {"x": 1}, CPU) for _ in range(2))
    add(first, 1, -1, 2, 3)
    add(first, 4, 5)
    second.load_state_dict(first.state_dict())
    add(second, 6)
    assert second.sample(99, torch.Generator())["x"].unique().tolist() == [3, 4, 5, 6]


def test_cats_chance_of_ending_equals_hand_worked_numbers():
    settings = ConstraintSettings(enabled=True, probability=(0.05, 0.25), smoothing=0.95)
    cat = ConstraintTerminations(settings, CPU)
    first = cat.chance(
        torch.tensor([[2.0, -1.0], [1.0, 3.0], [-1.0, -1.0], [0.5, 4.0]]), progress=0
    )
    np.testing.assert_allclose(first, [0.05, 0.05 * 3 / 4, 0, 0.05])
    # The first constraint's scale becomes 0.95 * 2 + 0.05 * 22 = 3, and 1 / (20 - 16 / 2) = 1 / 12.
    later = cat.chance(torch.tensor([[22.0, -1.0], [1.5, -1.0]]), progress=0.5)
    np.testing.assert_allclose(later, [1 / 12, 0.5 / 12], rtol=1e-6)


def test_cat_discounts_reward_and_future_but_resets_nothing():
    class Constrained(Counter):
        has_constraints = True

        def step(self, commands):
            step = super().step(commands)
            return type(step)(**vars(step) | {"constraints": torch.tensor([[1.0], [-1.0]])})

    cat = ["algo.cat.enabled=true", "algo.cat.probability=[0.25,0.25]"]
    ppo = learner_on(Constrained(2, length=9, ending="truncated"), [*PPO, *cat])
    ppo.critic.value = lambda critic_input: 10 * critic_input[..., 0]
    rollout = ppo.collect(progress=0)
    assert rollout["value_target"][0].tolist() == [0.75 * 6, 6]
    assert not rollout["ended"].any()


@pytest.mark.slow
def test_ppo_learns_to_hover():
    words = ["experiment=quadrotor_l2f", "algo=ppo_hover", "task.figure_eight_period=1"]
    training = Training(experiment(*words))
    while training.env_steps < 900_000:
        training.learner.iterate(training.env_steps / 900_000)
    controller = PolicyController(training.policy, CPU)
    assert training.task.evaluate(controller, 100, seed=1).metrics["survival_rate"] > 0.7


@pytest.mark.parametrize(
    "overrides",
    [
        [
            "algo=td3",
            "algo.num_envs=32",
            "algo.critic_warmup_steps=0",
            "algo.actor_warmup_steps=500",
            "algo.exploration_std=0.4",
            "algo.batch_size=64",
        ],
        ["model=gru", "algo.num_envs=64", "algo.rollout_steps=8", "algo.minibatches=4"],
    ],
    ids=["td3", "recurrent ppo"],
)
@pytest.mark.slow
def test_a_learner_finds_the_best_action(overrides):
    class Aim(Counter):
        """The best action is -0.5 at count 0 and 0.5 at count 1."""

        def step(self, commands):
            reward = -(commands["action"] - self.count + 0.5).square()
            step = super().step(commands)
            return type(step)(**vars(step) | {"reward": reward[:, 0], "reward_terms": reward})

    worlds = 32 if "algo=td3" in overrides else 64
    learner = learner_on(Aim(worlds, length=2, ending="terminated"), overrides)
    for iteration in range(30):
        learner.iterate(iteration / 30)
    controller = PolicyController(learner.policy, CPU)
    controller.start(1)
    actions = [
        controller.act({"observation": torch.tensor([[c]])})["action"].item() for c in (0.0, 1.0)
    ]
    assert actions == pytest.approx([-0.5, 0.5], abs=0.15)
