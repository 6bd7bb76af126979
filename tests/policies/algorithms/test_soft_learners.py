"""SAC and SRL against Stable-Baselines3, autograd and hand-worked numbers."""

import copy

import pytest
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from helpers import CPU, Counter, experiment
from realward.training.loop import Training
from realward_policies.algorithms.interaction import Interaction
from realward_policies.algorithms.perceptron import Critics
from realward_policies.networks import ACTIVATIONS
from realward_policies.sequence import controller_for
from realward_sim.interfaces import scoring_env

SMALL = ["model.hidden=[32,32]", "algo.critic_hidden=[32,32]", "algo.batch_size=64"]
SMALL += ["algo.replay_size=9000", "algo.random_steps=0"]
SEQUENCES = ["algo.sequence_length=4", "algo.actor_every=1", "algo.dynamics_hidden=[32]"]
ALGOS = {"sac": ["algo=sac"], "srl": ["algo=srl", *SEQUENCES]}


def learner_on(env, algo, *overrides):
    words = ["experiment=gym", "task.id=unused", f"algo.num_envs={env.num_envs}"]
    chosen = experiment(*words, *SMALL, *ALGOS[algo], *overrides)
    return chosen.algo.build(Interaction(env, chosen.make_policy(env.spec), chosen.features), 0)


def by_autograd(perceptron, rows, activation):
    for layer in perceptron.layers[:-1]:
        rows = ACTIVATIONS[activation]()(layer(rows))
    return perceptron.layers[-1](rows)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("widths", [[7], [7, 5, 6]])
def test_the_critics_own_gradients_equal_autograds(activation, widths):
    critics = Critics(5, widths, activation)
    features, target = torch.randn(40, 3), torch.randn(40, 1)
    action = (3 * torch.randn(40, 2)).requires_grad_()
    rows = torch.cat([features, action], dim=1)
    values = torch.stack([by_autograd(critic, rows, activation) for critic in critics.pair])
    (slope,) = torch.autograd.grad(values.amin(dim=0).sum(), action, retain_graph=True)
    expected = torch.autograd.grad((values - target).square().mean(), list(critics.parameters()))
    with torch.no_grad():
        torch.testing.assert_close(critics.slope_of_lower(features, action), slope)
        critics.set_gradients(features, action, target)
    torch.testing.assert_close([weight.grad for weight in critics.parameters()], list(expected))


def test_sac_updates_equal_those_of_stable_baselines3(monkeypatch):
    words = ["experiment=sac_pendulum", *SMALL, "algo.initial_temperature=0.4"]
    ours = Training(experiment(*words, "algo.learning_rate=0.003")).learner
    options = {"ent_coef": "auto_0.4", "policy_kwargs": {"net_arch": [32, 32]}, "device": "cpu"}
    peer = SAC("MlpPolicy", "Pendulum-v1", 0.003, 100, **options).learn(1)

    def pairs():
        head, theirs = ours.policy.network.head, peer.actor
        yield from zip(ours.actor.parameters(), theirs.latent_pi.parameters(), strict=False)
        for row, part in enumerate((theirs.mu, theirs.log_std)):
            yield from ((head.weight[row], part.weight[0]), (head.bias[row], part.bias[0]))
        yield from zip(ours.critics.parameters(), peer.critic.parameters(), strict=True)
        targets = ours.target_critics.parameters(), peer.critic_target.parameters()
        yield from zip(*targets, strict=True)
        yield ours.temperature.logarithm, peer.log_ent_coef[0]

    with torch.no_grad():
        for own, their in pairs():
            own.copy_(their)
    for _ in range(100):
        ours.collect()
    real_sample, noises = ours.replay.sample, []
    ours.noise_like = lambda _: noises.pop(0)
    monkeypatch.setattr(Normal, "rsample", lambda self: self.loc + self.scale * noises.pop(0))
    for number in range(10):
        batch = real_sample(64, ours.random)
        batch["terminated"][::3] = 1
        names = ("actor_input", "action", "next_actor_input", "terminated", "reward_terms")
        samples = ReplayBufferSamples(*(batch[name] for name in names))
        ours.replay.sample = lambda *_, batch=batch: batch
        peer.replay_buffer.sample = lambda *_, samples=samples, **__: samples
        now, following = torch.randn(2, 64, 1)
        noises += [now, following, following, now]  # the two draw in opposite orders
        peer.train(1, 64)
        ours.update(number)
    for own, their in pairs():
        torch.testing.assert_close(own, their, atol=2e-5, rtol=0)  # of steps of 0.003


def test_srls_actor_gradient_equals_autograds_on_the_papers_loss():
    srl = learner_on(Counter(8, 5, "truncated"), "srl", "algo.initial_temperature=0.3")
    for number in range(12):
        srl.collect()
        srl.update(number)
    batch, noises = srl.replay.sample(16, srl.random), torch.randn(4, 16, 1)
    actor, temperature = copy.deepcopy(srl.actor), srl.temperature.value()
    state, action, loss = batch["critic_input"], batch["previous_action"], 0
    first, activation, second = actor.layers
    hidden = second(activation(first(actor.normaliser(batch["actor_input"]))))
    for noise in noises:
        hidden = actor.generator(action, hidden)
        mean, log_std = actor.head(hidden).split(1, dim=1)
        action = (mean + log_std.exp() * noise).tanh()
        density = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
        rows = torch.cat([srl.normaliser(state), action], dim=1)
        value = torch.minimum(*(by_autograd(critic, rows, "relu") for critic in srl.critics.pair))
        loss += (temperature * density.log_prob(action) - value).mean()
        change = srl.dynamics.change.restore(by_autograd(srl.dynamics.target, rows, "relu"))
        state = (state + change).detach()
    expected = torch.autograd.grad(loss, list(actor.parameters()))
    srl.noise_like = lambda _: noises
    srl.update_actor(batch)
    found = [weight.grad for weight in srl.actor.parameters()]
    torch.testing.assert_close(found, list(expected), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize(("ending", "last"), [("truncated", 1 + (20 - 2) / 2), ("terminated", 1)])
def test_a_time_limit_bootstraps_from_the_last_observation(algo, ending, last):
    words = ["algo.discount=0.5", "algo.normalise=false", "algo.initial_temperature=0.5"]
    learner = learner_on(Counter(2, length=2, ending=ending), algo, *words)
    learner.target_critics.lower = lambda features, action: 10 * features
    learner.collect()
    learner.collect()
    batch = learner.replay.sample(64, learner.random)
    target = learner.value_target(batch, batch["action"], torch.full((64, 1), 4.0))
    pairs = torch.cat([batch["actor_input"], target], dim=1)
    assert pairs.unique(dim=0).tolist() == [[0, 1 + (10 - 2) / 2], [1, last]]


@pytest.mark.parametrize("algo", ALGOS)
def test_nan_steps_stay_out_of_replay(algo):
    learner = learner_on(Counter(2, length=3, ending="invalid"), algo)
    for _ in range(6):
        learner.collect()
    assert learner.replay.sample(64, learner.random)["actor_input"].unique().tolist() == [0, 1]
    assert learner.normaliser.mean.item() == 0.5


def test_srl_stores_each_steps_previous_action_and_zero_at_a_start():
    srl = learner_on(Counter(1, length=3, ending="truncated"), "srl")
    for _ in range(6):
        srl.collect()
    rows = srl.replay.state_dict()["rows"]
    action, previous = rows[:, 2].tolist(), rows[:, -1].tolist()
    assert previous == [0, *action[:2], 0, *action[3:5]]


def test_training_and_deployment_give_a_sequence_policy_the_same_inputs():
    """With features that remember both observations and actions, through resets."""
    words = ["algo=srl", *SMALL, *SEQUENCES, "algo.num_envs=3", "task.episode_seconds=0.2"]
    chosen = experiment(*words, "algo.normalise=false")
    trained, deployed = (scoring_env(chosen.make_task(CPU), 3, seed=0) for _ in range(2))
    policy = chosen.make_policy(trained.spec)
    nn.init.normal_(policy.network.head.weight)
    srl = chosen.algo.build(Interaction(trained, policy, chosen.features), 0)
    srl.noise_like = torch.zeros_like
    controller, observation, resets = controller_for(policy, CPU), deployed.reset(), 0
    controller.start(3)
    for _ in range(50):
        srl.collect()
        commands = controller.act(observation)
        step = deployed.step(commands)
        controller.forget(step.truncated)
        observation, resets = step.observation, resets + step.truncated.sum()
        torch.testing.assert_close(trained._thrust, commands["rotor_thrust"], atol=1e-5, rtol=0)
    assert resets == 6


class Aim(Counter):
    """The best action rises with the count."""

    def step(self, commands):
        reward = -10 * (commands["action"] - 0.4 * self.count + 0.6).square()
        step = super().step(commands)
        return type(step)(**vars(step) | {"reward": reward[:, 0], "reward_terms": reward})


@pytest.mark.parametrize(("algo", "length"), [("sac", 1), ("srl", 4)])
@pytest.mark.slow
def test_a_learner_finds_the_best_actions(algo, length):
    """SRL sees only the first count, so it can know the others only through its model."""
    words = ["algo.learning_rate=0.01", "algo.discount=0", "algo.target_rate=0.1"]
    learner = learner_on(Aim(16, length=4, ending="truncated"), algo, *words)
    for _ in range(20):
        learner.iterate(0)
    controller = controller_for(learner.policy, CPU, length)
    controller.start(1)
    counts = torch.arange(4.0) if algo == "sac" else torch.zeros(4)
    actions = [controller.act({"observation": c.view(1, 1)})["action"].item() for c in counts]
    assert actions == pytest.approx([-0.6, -0.2, 0.2, 0.6], abs=0.15)
