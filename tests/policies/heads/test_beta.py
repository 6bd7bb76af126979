"""Beta actions against their closed forms."""

import math

import numpy as np
import pytest
import torch

from realward_policies.heads.beta import BetaHead

HEAD = BetaHead(1, torch.zeros(2))
PROPOSAL = torch.tensor([[2.0, 1.0, 3.0, 1.0]])  # Beta(2, 3), and a uniform second action


def test_density_entropy_and_spread_by_hand():
    density = HEAD.log_prob(PROPOSAL, torch.tensor([[-0.5, 0.9]])).exp()
    assert density.item() == pytest.approx(12 * 0.25 * 0.75**2 / 4)  # each is twice as wide as 0..1
    entropy = HEAD.entropy(PROPOSAL)
    assert entropy.item() == pytest.approx(9 / 4 - math.log(12 / 4))
    assert HEAD.std(PROPOSAL).item() == pytest.approx(0.2 + math.sqrt(1 / 12))


def test_a_narrow_density_keeps_its_precision():
    alpha, beta, x = 15_000, 7_000, 0.6875
    scale = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
    expected = scale + (alpha - 1) * math.log(x) + (beta - 1) * math.log(1 - x)
    found = HEAD.log_prob(torch.tensor([[alpha, beta * 1.0]]), torch.tensor([[2 * x - 1]]))
    assert found.item() == pytest.approx(expected - math.log(2), abs=1e-5)


def test_samples_follow_the_distribution_and_their_own_generator():
    def sample():
        return HEAD.sample(PROPOSAL.repeat(20_000, 1), torch.Generator().manual_seed(1))

    x = (sample().sort(dim=0).values.numpy() + 1) / 2
    shares = np.c_[6 * x[:, 0] ** 2 - 8 * x[:, 0] ** 3 + 3 * x[:, 0] ** 4, x[:, 1]]
    assert np.abs(shares - np.linspace(0, 1, len(x))[:, None]).max() < 0.012
    assert torch.equal(sample(), sample())


def test_a_distribution_pressed_against_a_limit_stays_finite():
    proposal = torch.tensor([[1.0, 22_000, 22_000, 1]]).repeat(20_000, 1).requires_grad_()
    actions = HEAD.sample(proposal.detach(), torch.Generator().manual_seed(0))
    assert actions.abs().max() < 1
    HEAD.log_prob(proposal, actions).sum().backward()
    assert proposal.grad.isfinite().all()


def test_the_head_starts_where_it_is_told_and_acts_by_the_mean():
    head = BetaHead(3, torch.tensor([0.0, 0.5]))
    head.start_with(0.2)
    torch.nn.init.zeros_(head.weight)
    outputs = head(torch.randn(1, 3))
    # Beta(12, 12) over -1 to 1 has a deviation of 0.2, and Beta(17.5, 6.5) its peak at 0.5.
    assert outputs[0].tolist() == pytest.approx([12, 17.5, 12, 6.5])
    assert head.mode(outputs)[0].tolist() == pytest.approx([0, 11 / 24])


def test_a_samples_gradient_is_that_of_the_mean():
    """The mean, (a - b) / (a + b), has the slopes 2 b / (a + b)² and -2 a / (a + b)²."""
    outputs = PROPOSAL.clone().requires_grad_()
    action, _ = HEAD.rsample(outputs.repeat(20_000, 1), torch.Generator().manual_seed(0))
    action[:, 0].mean().backward()
    assert outputs.grad[0].tolist() == pytest.approx([6 / 25, 0, -4 / 25, 0], abs=0.005)
