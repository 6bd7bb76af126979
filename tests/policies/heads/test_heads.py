"""Every head, the example's too: against torch's distributions, in a mirror, and with a GRU."""

import copy
import importlib

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from helpers import ROOT, Counter, assert_identical, experiment
from realward import registry
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_policies.data.interaction import Interaction
from realward_policies.heads.gaussian import GaussianHead, SquashedGaussianHead
from realward_policies.layers import Reflection
from realward_policies.policy import FeatureSettings
from realward_sim.interfaces import EnvSpec, Mirror

MIRROR = Mirror((1, 0, 2), (1.0, 1.0, -1.0))  # two legs change places, and a sideways part flips
SPEC = EnvSpec(
    None,
    10.0,
    (Channel("observation", (3,)),),
    (Channel("action", (3,), low=(-1.0,) * 3, high=(1.0,) * 3),),
    {"observation": MIRROR, "action": MIRROR},
)
FEATURES = FeatureSettings(
    actor={"channel": {"channel": "observation"}},
    critic={},
    critic_sees_actor=True,
    action={"map": "linear"},
    symmetric=True,
)
TINY = {
    "ppo": {"num_envs": 4, "rollout_steps": 4, "minibatches": 2},
    "sac": {"num_envs": 4, "replay_size": 20, "batch_size": 4, "memory_steps": 3},
    "td3": {"critic_warmup_steps": 0, "actor_warmup_steps": 0},
    "srl": {"sequence_length": 2, "actor_batch_size": 4, "actor_every": 1},
}
PAIRS = [
    *(("ppo", head) for head in ("gaussian", "beta", "binned")),
    *(("sac", head) for head in ("squashed_gaussian", "beta")),
    *(("td3", head) for head in ("deterministic", "binned")),
    ("srl", "sequence"),
]
reflect = Reflection(MIRROR)


class Triple(Counter):
    spec = SPEC

    def reset(self):
        return _tripled(super().reset())

    def step(self, commands):
        step = super().step(commands)
        seen = {k: _tripled(getattr(step, k)) for k in ("observation", "final_observation")}
        return type(step)(**vars(step) | seen)


def _tripled(seen):
    return {"observation": seen["observation"] * torch.tensor([1.0, -0.5, 0.3]) + 0.1}


@pytest.fixture(scope="module")
def make():
    """Gives an algorithm's settings, and a symmetric policy for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "examples/learners")
        importlib.import_module("binned_head")
    chosen = {name: experiment(f"algo={name}", "model.hidden=[8]") for name in TINY}

    def made(algo, head, recurrent_size=0):
        torch.manual_seed(0)
        sizes = TINY[algo] if algo == "ppo" else TINY["sac"] | TINY[algo]
        settings = chosen[algo].algo.model_copy(update=sizes | {"critic_hidden": [8]})
        model = chosen[algo].model.model_copy(update={"recurrent_size": recurrent_size})
        options = {"bins": 5} if head == "binned" else {}
        head = registry.settings_class("head", head)(kind=head, **options)
        return settings, settings.make_policy(SPEC, FEATURES, model, head)

    return made


def test_gaussian_heads_agree_with_torchs_distributions():
    random, outputs = torch.Generator().manual_seed(0), 0.3 * torch.randn(50, 6)
    plain = GaussianHead(1, 6)
    plain.start_with(0.4)
    action, normal = plain.sample(outputs, random), Normal(outputs, 0.4)
    torch.testing.assert_close(plain.log_prob(outputs, action), normal.log_prob(action).sum(1))
    torch.testing.assert_close(plain.entropy(outputs), normal.entropy().sum(1))

    squashed, outputs = SquashedGaussianHead(1, 3), outputs - torch.tensor([0, 0, 0, 1, 1, 1])
    action, log_prob = squashed.rsample(outputs, random)
    normal = Normal(outputs[:, :3], outputs[:, 3:].exp())
    expected = TransformedDistribution(normal, TanhTransform()).log_prob(action).sum(1)
    for found in (log_prob, squashed.log_prob(outputs, action)):
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("recurrent_size", [0, 5])
@pytest.mark.parametrize(("algo", "head"), PAIRS)
def test_a_trained_policy_mirrors_its_commands_and_its_likelihoods(
    make, algo, head, recurrent_size
):
    settings, policy = make(algo, head, recurrent_size)
    before = copy.deepcopy(dict(policy.named_parameters()))
    learner = settings.build(Interaction(Triple(4, 3, "truncated"), policy, FEATURES), 0)
    learner.steps_per_iteration = 3
    learner.iterate(0.0)
    assert not any(torch.equal(before[name], w) for name, w in policy.named_parameters())

    states = [torch.zeros(6, policy.state_size)] * 2
    for seen in torch.randn(3, 6, 3):
        pairs = zip((seen, reflect(seen)), states, strict=True)
        (own, other), states = zip(*(policy({"observation": s}, h) for s, h in pairs), strict=True)
        assert own["action"].abs().max() > 1e-3
        torch.testing.assert_close(reflect(own["action"]), other["action"])

    network = policy.network
    if network.head.gives("log_prob") and head != "gaussian":  # whose deviations are not tied
        hidden, action = torch.zeros(6, network.hidden_size), 1.6 * torch.rand(6, 3) - 0.8
        codes = (network.encode({"vector": s}, hidden)[0] for s in (seen, reflect(seen)))
        found = map(network.head.log_prob, map(network.head, codes), (action, reflect(action)))
        torch.testing.assert_close(*found)


def test_a_mirrored_heads_samples_follow_its_own_probabilities(make):
    head = make("ppo", "binned")[1].network.head
    outputs = head(3 * torch.randn(1, 16)).detach()
    drawn = head.sample(outputs.expand(40_000, -1, -1), torch.Generator().manual_seed(0))
    actions, counts = drawn.unique(dim=0, return_counts=True)
    expected = head.log_prob(outputs.expand(len(actions), -1, -1), actions).exp()
    torch.testing.assert_close(counts / 40_000, expected, atol=0.008, rtol=0)


@pytest.mark.parametrize("algo", ["sac", "td3", "srl"])
def test_a_recurrent_off_policy_run_resumes_exactly(make, algo):
    def new():
        settings, policy = make(algo, "auto", recurrent_size=5)
        learner = settings.build(Interaction(Triple(4, 5, "truncated"), policy, FEATURES), 0)
        learner.steps_per_iteration = 7  # replay wraps, and episodes are under way
        return learner

    whole, resumed = new(), new()
    whole.iterate(0.0)
    resumed.load_state_dict(copy.deepcopy(whole.state_dict()))
    assert whole.iterate(0.5) == resumed.iterate(0.5)
    assert_identical(whole.state_dict(), resumed.state_dict())


@pytest.mark.parametrize(
    ("algo", "head", "lacks"),
    [
        ("ppo", "deterministic", "sample, log_prob, entropy"),
        ("ppo", "squashed_gaussian", "entropy"),
        ("sac", "binned", "rsample"),
        ("sac", "sequence", "mode, rsample"),
        ("td3", "gaussian", "bounded"),
        ("srl", "beta", "sample_sequence"),
    ],
)
def test_a_wrong_pairing_is_refused_by_name(make, algo, head, lacks):
    with pytest.raises(InputError, match=f"algo={algo} cannot train head={head}, .*: {lacks}\\."):
        make(algo, head)
