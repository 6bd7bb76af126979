"""A user's own head, encoder and learner: their mistakes, their keys, and their bundle."""

from pathlib import Path
from typing import Annotated

import pytest
import torch
from torch import nn

import manual
import realward
from helpers import Counter, experiment, final_state
from realward import registry
from realward_hardware.errors import InputError
from realward_policies.data.interaction import Interaction
from realward_policies.data.rollouts import collect_rollout, rollout_outputs
from realward_policies.encoders import Encoder, ModelSettings
from realward_policies.heads import Head, HeadSettings
from realward_policies.policy import FeatureSettings
from realward_sim.interfaces import InputPath

BRIEF = {"task.episode_seconds": 0.3, "task.figure_eight_period": 1, "eval_episodes": 2}
TINY = {"algo.num_envs": 4, "steps": 256, "config_dir": "configs", **BRIEF}
CONFIGS = {
    "head/own": "kind: own",
    "model/own": "{kind: own, hidden: [8], activation: relu, table: table.txt}",
    "algo/reinforce": "{kind: reinforce, num_envs: 4}",
}


class OwnHead(Head, nn.Linear):
    bounded = True

    def __init__(self, inputs, actions):
        nn.Linear.__init__(self, inputs, actions)

    def mode(self, outputs):
        return outputs.tanh()

    def sample(self, outputs, random):
        return outputs + torch.randn(outputs.shape, generator=random)

    def rsample(self, outputs, random):
        return outputs, self.log_prob(outputs, outputs)

    def log_prob(self, outputs, action):
        return -0.5 * (action - outputs).square().sum(-1)

    def entropy(self, outputs):
        return 0 * outputs.sum(-1)


class OwnHeadSettings(HeadSettings):
    def build(self, inputs, action_map):
        return OwnHead(inputs, action_map.size)


class OwnEncoder(Encoder):
    def __init__(self, inputs):
        super().__init__()
        self.layer, self.size = nn.Linear(inputs, 8), 8

    def forward(self, features):
        return self.layer(features["vector"])


class OwnModel(ModelSettings):
    table: Annotated[str, InputPath()]

    def encoder(self, shapes):
        return OwnEncoder(shapes["vector"][0])


@pytest.fixture(autouse=True)
def own_parts():
    """Registers them, and the manual's learner, until the patch that it gives is undone."""
    registry.families()
    with pytest.MonkeyPatch.context() as patch:
        for group in ("head", "model", "algo"):
            patch.setitem(registry._KINDS, group, dict(registry._KINDS[group]))
        registry.register("head", "own", OwnHeadSettings)
        registry.register("model", "own", OwnModel)
        (learner,) = (text for kind, text in manual.blocks("docs/learners.md") if kind == "python")
        exec(learner, {"__name__": "manual"})
        Path("table.txt").write_text("1")
        for name, text in CONFIGS.items():
            Path("configs", name).parent.mkdir(parents=True)
            Path("configs", f"{name}.yaml").write_text(text)
        yield patch


@pytest.mark.parametrize(
    ("algo", "part", "method", "wrong", "message"),
    [
        ("ppo", OwnHead, "log_prob", lambda _, o, a: o.mean(), r"log_prob gave shape \(\).*\(3,\)"),
        ("ppo", OwnHead, "log_prob", lambda _, o, a: o - a, r"head=own: log_prob gave .*\(3, 1\)"),
        ("ppo", OwnHead, "log_prob", lambda _, o, a: o.sum(1), r"shape \(2, 1\).*shape \(2, 3\)"),
        ("ppo", OwnHead, "entropy", lambda *_: 0.0, "entropy gave a float"),
        ("ppo", OwnHead, "sample", lambda _, o: o, "sample failed.*TypeError"),
        ("td3", OwnHead, "mode", lambda _, o: o[..., 0], r"mode gave shape \(3,\).*\(3, 1\)"),
        ("td3", OwnHead, "forward", lambda _, c: (c, c), "forward gave a tuple"),
        ("sac", OwnHead, "rsample", lambda _, o, r: o, "rsample must give a pair"),
        ("sac", OwnHead, "rsample", lambda _, o, r: (o, o), "rsample's log-probability gave"),
        ("ppo", OwnEncoder, "forward", lambda _, f: f["vector"], r"model=own.*shape \(3, 8\)"),
    ],
)
def test_a_wrong_shape_is_named(algo, part, method, wrong, message, monkeypatch):
    settings, policy = made(algo)
    monkeypatch.setattr(part, method, wrong)
    with pytest.raises(InputError, match=message):
        settings.check_policy(policy, MODEL, HEAD)


HEAD = OwnHeadSettings(kind="own")
MODEL = OwnModel(kind="own", hidden=[8], activation="relu", table="", recurrent_size=8)
FEATURES = FeatureSettings(
    actor={"channel": {"channel": "observation"}},
    critic={},
    critic_sees_actor=True,
    action={"map": "linear"},
)


def made(algo):
    settings = experiment(f"algo={algo}").algo
    return settings, settings.make_policy(Counter.spec, FEATURES, MODEL, HEAD)


def test_the_check_draws_from_no_random_stream(monkeypatch):
    settings, policy = made("ppo")
    monkeypatch.setattr(OwnHead, "sample", lambda _, outputs, random: torch.randn_like(outputs))
    before = torch.get_rng_state()
    settings.check_policy(policy, MODEL, HEAD)
    assert torch.equal(before, torch.get_rng_state())
    assert all(module.training for module in policy.modules())


def test_an_update_sees_a_rollout_as_it_was_drawn_and_the_normaliser_learns_afterwards():
    policy, seen = made("ppo")[1], []
    network, worlds = policy.network, Interaction(Counter(4, 3, "truncated"), policy, FEATURES)
    for _ in range(2):
        rollout = collect_rollout(worlds, 5, torch.Generator())
        found = network.head.log_prob(rollout_outputs(network, rollout), rollout["action"])
        torch.testing.assert_close(found, rollout["log_prob"])
        worlds.end_iteration()
        seen.append(rollout["actor_input"])
        torch.testing.assert_close(network.normaliser.mean, torch.cat(seen).mean(dim=(0, 1)))


def test_a_deviation_that_the_head_would_ignore_is_refused(refused):
    words = "train --config-dir configs head=own algo.num_envs=4 algo.initial_std=0.01 out=run"
    assert "algo.initial_std would have no effect: this head has no" in refused(*words.split())
    assert not Path("run").exists()
    settings, beta = (
        experiment("algo=ppo").algo,
        registry.settings_class("head", "beta")(kind="beta"),
    )
    for head, pretrained, idle in (
        (beta, False, 0),
        (beta, True, 1),
        (settings.usual_head(), True, 0),
    ):
        policy = settings.make_policy(Counter.spec, FEATURES, MODEL, head)
        assert len(list(settings.idle_keys_for(policy, pretrained))) == idle


def test_a_kind_without_a_config_file_is_told_to_have_one(refused):
    assert "head/own.yaml, with `kind: own`" in refused("train", "head=own")
    assert "--config-dir" in refused("train", "head=another")


def test_their_run_is_normalised_and_its_bundle_needs_none_of_their_code(own_parts):
    run = realward.train(algo="reinforce", head="own", model="own", **TINY)
    assert final_state(run)["learner"]["policy"]["network.normaliser.count"] == 256
    bundle = realward.export(run, c=False)
    own_parts.undo()
    found = realward.evaluate(bundle).metrics["hover_error"]
    assert found == pytest.approx(run.metrics["hover_error"], rel=1e-3)
    assert realward.rehearse(bundle).metrics["seconds"] > 1
    with pytest.raises(InputError, match=r"name its module in plugins="):
        realward.evaluate(run)
