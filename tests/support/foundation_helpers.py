"""Hand-made driving scenes, and models of the real architectures with a few random weights."""

import functools

import numpy as np
import torch

from realward_hardware.robots import car


def scene(speed=5.0, curvature=0.0, aside=0.0, actors=(), signal=None, junction=()):
    """The route is an arc that starts `aside` metres to the car's left."""
    values = {channel.name: np.zeros(channel.shape, channel.dtype) for channel in car.INPUTS}
    heading = curvature * car.ROUTE_SPACING * np.arange(car.ROUTE_POINTS)
    steps = car.ROUTE_SPACING * np.exp(0.5j * (heading[1:] + heading[:-1]))
    places = 1j * aside + np.append(0, steps.cumsum())
    values["route"][:, :3] = np.column_stack([places.real, places.imag, heading])
    values["route"][:, 3:5] = 3.5, 10.0
    values["route"][list(junction), 5] = 1
    values["speed"][0] = speed
    values["lanes"][1], values["lanes_mask"][1] = (0, aside, 0, 3.5), True
    for row, actor in enumerate(actors):
        values["actors"][row], values["actors_mask"][row] = actor, True
    if signal:
        values["signals"][0], values["signals_mask"][0] = signal, True
    return values


@functools.cache
def tiny_model(name, temporary):
    """A folder with the processor of the model `name`, and its architecture at a tiny width."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(name)
    for tower in (config.text_config, config.vision_config):
        tower.hidden_size, tower.intermediate_size = 32, 64
        tower.num_hidden_layers, tower.num_attention_heads = 2, 2
    if config.model_type == "siglip":
        config.text_config.projection_size, kind = 32, transformers.AutoModel
    else:
        config.text_config.head_dim, config.text_config.num_key_value_heads = 16, 2
        config.text_config.initializer_range = 0.2  # so that LoRA alone can make it sure
        kind = transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    model, folder = kind.from_config(config), temporary / f"tiny-{config.model_type}"
    if config.model_type == "siglip":
        model.logit_scale.data.fill_(3.0)
    else:
        model.generation_config = transformers.GenerationConfig.from_pretrained(name)
        model.lm_head.weight.data.normal_(std=0.5)
    model.save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    return folder
