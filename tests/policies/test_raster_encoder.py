"""The convolutional encoder, and the images that it is given."""

import numpy as np
import pytest
import torch

from car_helpers import config
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_policies.encoders.raster import RasterModelSettings
from realward_policies.features import Features
from realward_policies.heads.gaussian import GaussianHead
from realward_policies.network import Network
from realward_sim.interfaces import EnvSpec

SMALL = {"picture": (2, 9, 7), "channels": [4], "kernels": [3], "strides": [2], "hidden": [8]}


def raster_model(**changes):
    return RasterModelSettings(**config("model/carl_raster") | changes)


def test_carls_convolutions_end_in_256_maps_of_two_by_two():
    encoder = raster_model(picture=(7, 256, 256)).encoder({"vector": (5,), "map": (7, 256, 256)})
    # By hand, the sides are 126, 61, 29, 13, 6, 4 and 2.
    assert encoder.convolutions(torch.rand(1, 7, 256, 256)).shape == (1, 256, 2, 2)
    assert encoder.layers[0].in_features == 256 + 256 * 2 * 2


def test_an_image_is_flattened_in_its_place_unless_the_model_takes_images():
    spec = EnvSpec(None, 10.0, (Channel("map", (2, 9, 7)), Channel("speed", (1,))), ())
    table = {name: {"term": "channel", "channel": name} for name in ("map", "speed")}
    seen, memory = {"map": torch.rand(3, 2, 9, 7), "speed": torch.rand(3, 1)}, torch.zeros(3, 0)
    kept, _ = Features(spec, table, keep_images=True)(seen, memory)
    torch.testing.assert_close(kept, {"vector": seen["speed"], "map": seen["map"]})
    flat, _ = Features(spec, table)(seen, memory)
    expected = torch.cat([seen["map"].flatten(1), seen["speed"]], dim=1)
    torch.testing.assert_close(flat, {"vector": expected})


def test_the_image_is_taken_in_layers_rows_and_columns_and_is_not_scaled():
    shapes, seen = {"vector": (3,), "map": (2, 9, 7)}, []
    network = Network(raster_model(**SMALL), shapes, lambda inputs: GaussianHead(inputs, 2))
    network.encoder.convolutions.register_forward_pre_hook(lambda _, given: seen.append(*given))
    rows = {"vector": 100 + 10 * torch.randn(50, 3), "map": torch.rand(50, 2, 9, 7)}
    network.normaliser.update(rows["vector"])
    actions, hidden = network(rows, torch.zeros(50, 0))
    assert torch.equal(seen[0], rows["map"])
    scaled = network.normalised(rows)
    np.testing.assert_allclose(scaled["vector"].std(dim=0, correction=0), 1, atol=1e-4)
    steps = {name: value.unflatten(0, (5, 10)) for name, value in scaled.items()}
    codes = network.unroll(steps, hidden[:10], torch.zeros(5, 10, dtype=bool))
    torch.testing.assert_close(network.head(codes).flatten(0, 1), actions)


def test_an_image_that_does_not_fit_is_refused():
    for shapes in ({"vector": (129,)}, {"vector": (0,), "map": (2, 9, 7)}):
        with pytest.raises(InputError, match="one image of that shape, and other terms"):
            raster_model(**SMALL).encoder(shapes)
    with pytest.raises(InputError, match="too small"):
        raster_model(picture=(7, 64, 64)).encoder({"vector": (1,), "map": (7, 64, 64)})
    with pytest.raises(ValueError, match="one entry each"):
        raster_model(**SMALL | {"strides": [1, 1]})
