"""The C kernels of training, against torch in float64."""

import copy
from itertools import pairwise

import pytest
import torch
from torch import nn

from helpers import assert_identical, experiment
from realward.training.loop import Training
from realward_hardware.errors import CheckError
from realward_policies.algorithms.adam import Adam
from realward_policies.algorithms.critics import TwinCritics
from realward_policies.algorithms.returns import clipped_objective
from realward_policies.data.rollouts import rollout_outputs
from realward_policies.encoders import ModelSettings
from realward_policies.features import VECTOR
from realward_policies.heads.beta import BetaHead
from realward_policies.heads.gaussian import DeterministicHead, GaussianHead, SquashedGaussianHead
from realward_policies.kernels import arithmetic
from realward_policies.kernels.arithmetic import Arithmetic, bfloat16_pays, describe, kernels_run_on
from realward_policies.kernels.rows import chosen_rows
from realward_policies.layers import ACTIVATIONS, Normaliser, mlp
from realward_policies.network import Network
from realward_sim.interfaces import Mirror

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(not kernels_run_on(CPU), reason="needs AVX2 and a C compiler")


@pytest.fixture(params=["float32", "auto"])
def tolerance(request):
    """Turns the kernels on. A CPU without bfloat16 must meet float32's tolerance either way."""
    chosen = Arithmetic(CPU, request.param)
    chosen.scratch(2**21)
    chosen._scratch.fill_(torch.nan)  # so that reading what was never written shows
    with chosen.in_use():
        yield 2e-2 if request.param == "auto" and bfloat16_pays() else 5e-6


def assert_near(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).norm() <= tolerance * theirs.norm()


def with_gradients(network, *inputs):
    inputs = [value.detach().requires_grad_() for value in inputs]
    outputs = network(*inputs)
    pull = 1 + torch.arange(outputs.numel()).view_as(outputs).sin().to(outputs.dtype)
    return outputs, *torch.autograd.grad(outputs, [*inputs, *network.parameters()], pull)


def is_fused(outputs):
    return outputs.grad_fn.name() == "_NodeBackward"


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("rows", "widths", "outputs"),
    [((333,), [71, 128, 50], None), ((5, 13), [3, 17, 80, 33], 1), ((200,), [1, 256], 7)],
)
def test_an_mlp_and_its_gradients_are_torchs(rows, widths, outputs, activation, threads, tolerance):
    torch.set_num_threads(threads)
    network = mlp(widths[0], widths[1:], activation, outputs)
    inputs = 2 * torch.randn(*rows, widths[0] + 2)[..., 1:-1]
    found = with_gradients(network, inputs)
    expected = with_gradients(copy.deepcopy(network).double(), inputs.double())
    assert is_fused(found[0])
    assert not is_fused(expected[0])
    assert_near(found[:1], expected[:1], tolerance)
    # Rounding moves a few of ReLU's inputs across 0, where its slope jumps.
    assert_near(found, expected, tolerance * (5 if activation == "relu" else 1))
    with torch.no_grad():
        assert torch.equal(network(inputs), found[0])
        assert torch.equal(network(inputs.flatten(0, -2)[7:]), found[0].flatten(0, -2)[7:])


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_twin_critics_and_their_gradients_are_torchs(threads, tolerance):
    torch.set_num_threads(threads)
    critics, inputs = TwinCritics(10, 3, [130, 64], "silu"), torch.randn(257, 13).split([10, 3], 1)
    found = with_gradients(critics, *inputs)
    assert is_fused(found[0])
    exact = copy.deepcopy(critics).double()
    assert_near(found, with_gradients(exact, *(value.double() for value in inputs)), tolerance)

    action = inputs[1].clone().requires_grad_()
    critics(inputs[0], action).sum().backward(inputs=[action])
    expected = torch.autograd.grad(exact(inputs[0].double(), action.double()).sum(), action)
    assert_near([action.grad], expected, tolerance)
    assert all(weight.grad is None for weight in critics.parameters())


def test_a_gradient_can_be_differentiated_again(tolerance):
    def penalty_gradients(network, inputs):
        (slope,) = torch.autograd.grad(network(inputs).sum(), inputs, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), network[0].parameters())

    network, inputs = mlp(4, [16], "tanh", 1), torch.randn(64, 4, requires_grad=True)
    expected = penalty_gradients(copy.deepcopy(network).double(), inputs.double())
    assert_near(penalty_gradients(network, inputs), expected, tolerance)


@pytest.mark.usefixtures("tolerance")
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_nan_reaches_the_outputs_of_its_own_row_and_large_inputs_stay_finite(activation):
    inputs = 1e4 * torch.randn(64, 5)
    inputs[9, 2] = torch.nan
    finite = mlp(5, [16, 16], activation, 2)(inputs).isfinite()
    assert (~finite).nonzero().tolist() == [[9, 0], [9, 1]]


@pytest.mark.usefixtures("tolerance")
def test_what_the_kernel_cannot_run_is_left_to_torch():
    inputs, network = torch.randn(64, 4), mlp(4, [8], "relu", 2)
    assert not is_fused(mlp(4, [8], "relu", exact=True)(inputs))
    assert not is_fused(mlp(4, [2000], "relu")(inputs))
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        network(inputs[:, :3])
    assert not is_fused(network.append(nn.Softplus())(inputs))


def test_outside_training_an_mlp_is_torchs():
    network, inputs = mlp(4, [8], "silu", 2), torch.randn(64, 4)
    with Arithmetic(CPU, "auto").in_use():
        assert is_fused(network(inputs))
    assert torch.equal(network(inputs), nn.Sequential(*network)(inputs))


@pytest.mark.parametrize("in_c", [False, True])
@pytest.mark.parametrize("max_norm", [None, 30.0])
def test_adam_steps_as_torchs_does_and_takes_over_its_state(in_c, max_norm):
    torch.set_num_threads(2)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(300, 301), (), (5,), (2, 17)]]
    theirs = [weight.detach().double().requires_grad_() for weight in ours]
    options = {"betas": (0.8, 0.99), "weight_decay": 0.1}
    peer, chosen = torch.optim.AdamW(theirs, 0.01, **options), Arithmetic(CPU, "auto")
    chosen.fused = in_c
    adam = Adam(ours[:2], ours[2:], rate=0.01, max_norm=max_norm, **options)
    for step in range(8):
        for number, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            own.grad = None if number == 2 and step % 2 else 2**step * torch.randn_like(own)
            other.grad = None if own.grad is None else own.grad.double()
        for start, end in pairwise([0, 2, 4] if max_norm else []):
            nn.utils.clip_grad_norm_(theirs[start:end], max_norm)
        peer.step()
        with chosen.in_use():
            adam.step()
        if step in (3, 5):
            state = (peer if step == 3 else adam).state_dict()
            adam = Adam(ours[:2], ours[2:], max_norm=max_norm, **options)
            adam.load_state_dict(state)
    torch.testing.assert_close([w.double() for w in ours], theirs, rtol=0, atol=3e-6)


@pytest.mark.usefixtures("tolerance")
@pytest.mark.parametrize("width", [1, 19])
def test_a_normaliser_learns_from_the_rows_kept_and_clips(width):
    torch.set_num_threads(3)
    rows, keep = 1000 + torch.randn(7, 1001, width), torch.rand(7, 1001) < 0.7
    rows[~keep] = torch.nan
    normaliser, kept = Normaliser(width, limit=2.0), rows[keep].double()
    normaliser.update(rows, keep=torch.zeros_like(keep))
    normaliser.update(rows, keep=keep)
    assert normaliser.count == len(kept)
    assert_near([normaliser.mean, normaliser.variance], [kept.mean(0), kept.var(0, False)], 1e-6)
    expected = ((rows - normaliser.mean) * normaliser.scale).clamp(-2, 2)
    torch.testing.assert_close(normaliser(rows), expected, equal_nan=True)
    torch.testing.assert_close(normaliser(rows[:, ::2]), expected[:, ::2], equal_nan=True)


@pytest.mark.usefixtures("tolerance")
def test_chosen_rows_are_those_of_any_column():
    torch.set_num_threads(3)
    columns = {shape: torch.randn(500, *shape) for shape in [(), (0,), (3,), (2, 21)]}
    columns |= {shape: torch.randn(500, *shape) > 0 for shape in [(1,), (7,)]}
    chosen = torch.randint(500, (3001,))
    expected = {name: column[chosen] for name, column in columns.items()}
    torch.testing.assert_close(chosen_rows(columns, chosen), expected, rtol=0, atol=0)
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        chosen_rows(columns, torch.tensor([3, 500]))


def loss_terms():
    """Functions with their inputs. The Beta distributions run from flat to as narrow as can be."""
    gaussian, beta = GaussianHead(1, 3), BetaHead(1, torch.zeros(3))
    nn.init.uniform_(gaussian.log_std, -2, 0.5)
    shapes = 1 + torch.linspace(-6, 9.3, 1206).exp().view(6, 67, 3) * torch.rand(2, 6, 67, 3)
    shapes, action = torch.cat([*shapes], dim=-1), torch.randn(6, 67, 3)
    drawn = beta.sample(shapes, torch.Generator().manual_seed(0))
    drawn[0, :2, 0] = torch.tensor([-1.0, 1.0])
    return {
        "normal": (gaussian, lambda head, x: head.log_prob(x, action), torch.randn(6, 67, 3)),
        "beta": (beta, lambda head, x: head.log_prob(x, drawn), shapes),
        "entropy": (beta, lambda head, x: head.entropy(x), shapes),
        "clipped": (
            beta,
            lambda _, x: clipped_objective(x, action[..., 0], 0.2, 0.3),
            0.3 * torch.randn(6, 67),
        ),
    }


@pytest.mark.parametrize("name", ["normal", "beta", "entropy", "clipped"])
@pytest.mark.parametrize("twice", [False, True])
def test_a_loss_term_and_its_gradients_are_torchs(name, twice):
    def evaluated(head, inputs):
        inputs = [inputs.requires_grad_(), *([head.log_std] if name == "normal" else [])]
        value = term(head, inputs[0])
        slopes = torch.autograd.grad(value, inputs, pull.to(value.dtype), create_graph=twice)
        return value, *(torch.autograd.grad(slopes[0].sum(), inputs) if twice else slopes)

    (head, term, inputs), pull = loss_terms()[name], torch.rand(6, 67)
    expected = evaluated(copy.deepcopy(head).double(), inputs.double())
    with Arithmetic(CPU, "auto").in_use():
        found = evaluated(head, inputs)
    assert found[0].grad_fn.name() == "_SlopedBackward"
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-6, check_dtype=False)


@pytest.mark.parametrize("twice", [False, True])
def test_a_squashed_draw_and_its_gradients_are_torchs(twice):
    def evaluated(outputs):
        drawn = head.rsample(outputs.requires_grad_(), torch.Generator().manual_seed(0))
        gain = (pull * drawn[0]).sum() + (pull[..., 0] * drawn[1]).sum()
        (slopes,) = torch.autograd.grad(gain, outputs, create_graph=twice)
        return *drawn, torch.autograd.grad(slopes.sum(), outputs)[0] if twice else slopes

    head, pull = SquashedGaussianHead(1, 3), torch.randn(2, 35, 3)
    outputs = 0.5 * torch.randn(2, 35, 6) - torch.tensor([0, 0, 0, 1, 1, 21])
    expected = evaluated(outputs.double())
    with Arithmetic(CPU, "auto").in_use():
        found = evaluated(outputs)
    assert found[0].grad_fn.name() == "_SquashedBackward"
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5, check_dtype=False)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("kind", [GaussianHead, DeterministicHead, BetaHead])
def test_a_network_in_one_kernel_gives_its_heads_outputs(kind, mirrored, tolerance):
    class Outputs(Network):
        def forward(self, vector):
            return self.outputs({VECTOR: vector})

    def make_head(inputs):
        return kind(inputs, torch.zeros(2) if kind is BetaHead else 2)

    mirrors = Mirror((*range(16, -1, -1),), (-1.0, 1.0) * 8 + (-1.0,)), Mirror((1, 0), (-1.0, -1.0))
    model = ModelSettings(kind="network", hidden=[24, 40], activation="silu")
    network = Outputs(model, {VECTOR: (17,)}, make_head, mirrors if mirrored else None)
    exact, vector = copy.deepcopy(network).double(), torch.randn(150, 17)
    network.encoder.forward = None  # which the kernel stands in for
    found, expected = network(vector), exact(vector.double())
    pull = torch.randn_like(found)
    gradients = [
        torch.autograd.grad((pull * outputs).sum(), [*part.encoder.parameters(), part.head.weight])
        for outputs, part in ((found, network), (expected, exact))
    ]
    assert_near([found, *gradients[0]], [expected, *gradients[1]], tolerance)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_run_through_every_kernel_resumes_exactly_and_acts_as_it_updates(threads):
    def iterated(training):
        with training.arithmetic.in_use():
            training.learner.iterate(0.0)
        return training.learner.state_dict()

    sizes = ["algo.num_envs=64", "algo.rollout_steps=8", "algo.minibatches=2", f"threads={threads}"]
    chosen = experiment("experiment=quadrotor_l2f", "algo=ppo", "task.episode_seconds=0.1", *sizes)
    whole, resumed = Training(chosen), Training(chosen, resuming=True)
    resumed.learner.load_state_dict(copy.deepcopy(iterated(whole)))
    assert_identical(iterated(whole), iterated(resumed))
    assert whole.context.observer.kernel

    with whole.arithmetic.in_use():
        rollout, network = whole.learner.collect(0.0), whole.policy.network
        again = network.head.log_prob(rollout_outputs(network, rollout), rollout["action"])
    assert torch.equal(again, rollout["log_prob"])


def test_a_compiler_that_fails_leaves_training_to_torch_and_says_so(monkeypatch):
    def refuse(*_):
        raise CheckError("no such instruction")

    assert describe().startswith("fused layers")
    monkeypatch.setattr(arithmetic, "library", refuse)
    monkeypatch.setattr(arithmetic, "_build_fault", arithmetic._build_fault.__wrapped__)
    with Arithmetic(CPU, "auto").in_use():
        assert not is_fused(mlp(4, [8], "relu")(torch.randn(64, 4)))
    assert describe() == "torch's own, in float32, as no such instruction"
