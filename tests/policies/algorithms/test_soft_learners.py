"""SAC and SRL against Stable-Baselines3, autograd and hand-worked numbers."""

import copy
import dataclasses

import pytest
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import nn
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from helpers import CPU, Counter, experiment
from realward.training.loop import Training
from realward_policies.data.interaction import Interaction
from realward_policies.heads import gaussian, sequence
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


def by_hand(critics, rows):
    """Each critic's values, one plain matrix product at a time."""

    def one(index):
        code = rows
        for depth, (weight, bias) in enumerate(zip(critics.weights, critics.biases, strict=True)):
            code = (code.relu() if depth else code) @ weight[index] + bias[index]
        return code

    return one(0), one(1)


def test_sac_updates_equal_those_of_stable_baselines3(monkeypatch):
    words = ["experiment=sac_pendulum", *SMALL, "algo.initial_temperature=0.4"]
    ours = Training(experiment(*words, "algo.learning_rate=0.003")).learner
    options = {"ent_coef": "auto_0.4", "policy_kwargs": {"net_arch": [32, 32]}, "device": "cpu"}
    peer = SAC("MlpPolicy", "Pendulum-v1", 0.003, 100, **options).learn(1)

    def pairs():
        head, theirs = ours.actor.head, peer.actor
        yield from zip(ours.actor.encoder.parameters(), theirs.latent_pi.parameters(), strict=True)
        for row, part in enumerate((theirs.mu, theirs.log_std)):
            yield from ((head.weight[row], part.weight[0]), (head.bias[row], part.bias[0]))
        for own, their in ((ours.critics, peer.critic), (ours.target_critics, peer.critic_target)):
            for index, network in enumerate(their.q_networks):
                for weight, bias, layer in zip(own.weights, own.biases, network[::2], strict=True):
                    yield from ((weight[index].T, layer.weight), (bias[index, 0], layer.bias))
        yield ours.temperature.logarithm, peer.log_ent_coef[0]

    with torch.no_grad():
        for own, their in pairs():
            own.copy_(their)
    for _ in range(100):
        ours.collect()
    real_sample, noises = ours.replay.sample, []
    monkeypatch.setattr(gaussian, "noise_like", lambda *_: noises.pop(0))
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


def test_srls_actor_gradient_equals_autograds_on_the_papers_loss(monkeypatch):
    srl = learner_on(Counter(8, 5, "truncated"), "srl", "algo.initial_temperature=0.3")
    for number in range(12):
        srl.collect()
        srl.update(number)
    batch, noises = srl.replay.sample(16, srl.random), torch.randn(4, 16, 1)
    actor, temperature = copy.deepcopy(srl.actor), srl.temperature.value()
    state, action, loss = batch["critic_input"], batch["previous_action"], 0
    first, activation, second = actor.encoder.layers
    hidden = second(activation(first(actor.normaliser(batch["actor_input"]))))
    for noise in noises:
        hidden = actor.head.generator(action, hidden)
        mean, log_std = actor.head(hidden).split(1, dim=1)
        action = (mean + log_std.exp() * noise).tanh()
        density = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform())
        rows = torch.cat([srl.normaliser(state), action], dim=1)
        value = torch.minimum(*by_hand(srl.critics, rows))
        loss += (temperature * density.log_prob(action) - value).mean()
        change = srl.dynamics.change.restore(srl.dynamics.target(rows))
        state = (state + change).detach()
    expected = torch.autograd.grad(loss, list(actor.parameters()))
    monkeypatch.setattr(sequence, "noise_like", lambda *_: noises)
    found = torch.autograd.grad(srl.sequence_loss(batch), list(srl.actor.parameters()))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.parametrize(("ending", "last"), [("truncated", 1 + (20 - 2) / 2), ("terminated", 1)])
def test_a_time_limit_bootstraps_from_the_last_observation(algo, ending, last):
    words = ["algo.discount=0.5", "algo.normalise=false", "algo.initial_temperature=0.5"]
    learner = learner_on(Counter(2, length=2, ending=ending), algo, *words)
    learner.target_critics.lower = lambda features, action: 10 * features
    learner.collect()
    learner.collect()
    batch = learner.replay.sample(64, learner.random)
    learner.next_action = lambda batch: (batch["action"], torch.full((64,), 4.0))
    target = learner.value_target(batch)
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


@pytest.mark.parametrize("model", ["mlp", "gru"])
def test_training_and_deployment_give_a_sequence_policy_the_same_inputs(model, monkeypatch):
    """With features that remember both observations and actions, through resets."""
    words = ["algo=srl", *SMALL, *SEQUENCES, "algo.num_envs=3", "task.episode_seconds=0.2"]
    chosen = experiment(*words, "algo.normalise=false", f"model={model}")
    trained, deployed = (scoring_env(chosen.make_task(CPU), 3, seed=0) for _ in range(2))
    policy = chosen.make_policy(trained.spec)
    nn.init.normal_(policy.network.head.weight)
    srl = chosen.algo.build(Interaction(trained, policy, chosen.features), 0)
    monkeypatch.setattr(sequence, "noise_like", lambda like, _: torch.zeros_like(like))
    controller, observation, resets = controller_for(policy, CPU), deployed.reset(), 0
    controller.start(3)
    for _ in range(50):
        srl.collect()
        commands = controller.act(observation)
        step = deployed.step(commands)
        controller.forget(step.truncated)
        observation, resets = step.observation, resets + step.truncated.sum()
        sent = trained.state.rotor_thrust
        torch.testing.assert_close(sent, commands["rotor_thrust"], atol=1e-5, rtol=0)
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


class Cue(Counter):
    """A cue of ±1 shows only at the first step. The third step is paid for acting half of it."""

    def reset(self):
        self.random, self.cue = torch.Generator().manual_seed(0), None
        return self._shown(super().reset())

    def step(self, commands):
        reward = -(commands["action"] - self.cue / 2).square() * (self.count == 2)
        step = super().step(commands)
        blank = {"observation": torch.zeros_like(reward)}
        changes = {"observation": self._shown(blank), "final_observation": blank}
        return dataclasses.replace(step, reward=reward[:, 0], reward_terms=reward, **changes)

    def _shown(self, blank):
        if self.count.any():
            return blank
        self.cue = 2.0 * torch.randint(2, (self.num_envs, 1), generator=self.random) - 1
        return {"observation": self.cue}


@pytest.mark.parametrize("algo", ["sac", "td3"])
def test_a_recurrent_learner_acts_on_a_cue_that_neither_it_nor_its_critics_still_see(algo):
    torch.manual_seed(0)
    words = ["experiment=gym", "task.id=unused", "model=gru", "model.hidden=[16]", f"algo={algo}"]
    words += ["model.recurrent_size=8", "algo.critic_hidden=[32,32]", "algo.batch_size=64"]
    words += ["algo.num_envs=16", "algo.replay_size=4000", "algo.memory_steps=3"]
    words += ["algo.learning_rate=0.01", "algo.discount=0", "algo.updates_per_step=1"]
    words += {
        "sac": ["algo.random_steps=0", "algo.initial_temperature=0.02"],
        "td3": [
            *("algo.critic_warmup_steps=0", "algo.actor_warmup_steps=1600"),
            *("algo.exploration_std=0.6", "algo.critic_activation=relu"),
        ],
    }[algo]
    chosen, env = experiment(*words), Cue(16, length=3, ending="terminated")
    learner = chosen.algo.build(Interaction(env, chosen.make_policy(env.spec), chosen.features), 0)
    for _ in range(5 if algo == "sac" else 7):
        learner.iterate(0)
    controller = controller_for(learner.policy, CPU)
    controller.start(2)
    for scale in (1, 0, 0):
        action = controller.act({"observation": scale * torch.tensor([[-1.0], [1.0]])})["action"]
    assert action[:, 0].tolist() == pytest.approx([-0.5, 0.5], abs=0.2)  # without memory: equal
