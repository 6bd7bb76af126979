"""Beta actions against their closed forms, and the raster network."""

import math

import numpy as np
import pytest
import torch

from car_helpers import config
from realward_hardware.errors import InputError
from realward_policies.algorithms.exploration import Beta
from realward_policies.networks import BetaNetwork, ModelSettings
from realward_policies.raster_network import RasterModelSettings

PROPOSAL = torch.tensor([[2.0, 1.0, 3.0, 1.0]])  # Beta(2, 3), and a uniform second action
SMALL = {"picture": (2, 9, 7), "channels": [4], "kernels": [3], "strides": [2], "hidden": [8]}


def test_density_entropy_and_spread_by_hand():
    density = Beta().log_probability(torch.tensor([[-0.5, 0.9]]), PROPOSAL).exp()
    assert density.item() == pytest.approx(12 * 0.25 * 0.75**2)
    entropy = Beta().entropy(PROPOSAL.repeat(2, 1), torch.tensor([0.25, 0.75]))
    assert entropy.item() == pytest.approx(9 / 4 - math.log(12))
    assert Beta().spread(PROPOSAL).item() == pytest.approx(0.2 + math.sqrt(1 / 12))


def test_a_narrow_density_keeps_its_precision():
    alpha, beta, x = 15_000, 7_000, 0.6875
    scale = math.lgamma(alpha + beta) - math.lgamma(alpha) - math.lgamma(beta)
    expected = scale + (alpha - 1) * math.log(x) + (beta - 1) * math.log(1 - x)
    found = Beta().log_probability(torch.tensor([[2 * x - 1]]), torch.tensor([[alpha, beta * 1.0]]))
    assert found.item() == pytest.approx(expected, abs=1e-5)


def test_samples_follow_the_distribution_and_their_own_generator():
    def sample():
        return Beta().sample(PROPOSAL.repeat(20_000, 1), torch.Generator().manual_seed(1))

    x = (sample().sort(dim=0).values.numpy() + 1) / 2
    shares = np.c_[6 * x[:, 0] ** 2 - 8 * x[:, 0] ** 3 + 3 * x[:, 0] ** 4, x[:, 1]]
    assert np.abs(shares - np.linspace(0, 1, len(x))[:, None]).max() < 0.012
    assert torch.equal(sample(), sample())


def test_a_distribution_pressed_against_a_limit_stays_finite():
    proposal = torch.tensor([[1.0, 22_000, 22_000, 1]]).repeat(20_000, 1).requires_grad_()
    actions = Beta().sample(proposal.detach(), torch.Generator().manual_seed(0))
    assert actions.abs().max() < 1
    Beta().log_probability(actions, proposal).sum().backward()
    assert proposal.grad.isfinite().all()


def test_the_network_starts_where_it_is_told_and_acts_by_the_mean():
    network = BetaNetwork(ModelSettings(kind="network", hidden=[4], activation="tanh"), 3, 2, False)
    network.start_at(torch.tensor([0.0, 0.5]), deviation=0.2)
    torch.nn.init.zeros_(network.head.weight)
    inputs = torch.randn(1, 3), torch.zeros(1, 0)
    # Beta(12, 12) over -1 to 1 has a deviation of 0.2, and Beta(17.5, 6.5) its mode at 0.5.
    assert network.propose(*inputs)[0][0].tolist() == pytest.approx([12, 17.5, 12, 6.5])
    assert network(*inputs)[0][0].tolist() == pytest.approx([0, 11 / 24])


def raster_model(**changes):
    return RasterModelSettings(**config("model/carl_raster") | changes)


def test_carls_convolutions_end_in_256_maps_of_two_by_two():
    encoder = raster_model(picture=(7, 256, 256)).layers(5 + 7 * 256 * 256)[0]
    # By hand, the sides are 126, 61, 29, 13, 6, 4 and 2.
    assert encoder(torch.rand(1, 5 + 7 * 256 * 256)).shape == (1, 256 + 256 * 2 * 2)


def test_the_picture_is_taken_in_layers_rows_and_columns_and_is_not_scaled():
    network, seen = raster_model(**SMALL).build(3 + 126, 2, False), []
    network.layers[0].convolutions.register_forward_pre_hook(lambda _, given: seen.append(*given))
    pictures, vectors = torch.rand(50, 2, 9, 7), 100 + 10 * torch.randn(50, 3)
    rows = torch.cat([vectors, pictures.flatten(1)], dim=1)
    network.normaliser.update(rows)
    actions, hidden = network(rows, torch.zeros(50, 0))
    assert torch.equal(seen[0], pictures)
    scaled = network.normaliser(rows)
    np.testing.assert_allclose(scaled[:, :3].std(dim=0, correction=0), 1, atol=1e-4)
    unrolled = network.unroll(scaled.view(5, 10, -1), hidden[:10], torch.zeros(5, 10, dtype=bool))
    torch.testing.assert_close(unrolled.flatten(0, 1), actions)


def test_a_picture_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="to end in a picture"):
        raster_model(**SMALL).build(126, 2, False)
    with pytest.raises(InputError, match="too small"):
        raster_model(picture=(7, 64, 64)).build(1 + 7 * 64 * 64, 2, False)
    with pytest.raises(ValueError, match="one entry each"):
        raster_model(**SMALL | {"strides": [1, 1]})
