"""Terms that suit any robot."""

from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from realward_hardware.errors import InputError
from realward_sim.terms.registry import curriculum, reward, sensor
from realward_sim.terms.state import State


@reward
def alive(state: State) -> Tensor:
    """Give 1 on every step that does not fail."""
    return torch.ones(state.num_envs, device=state.device)


@reward
def success(state: State) -> Tensor:
    """Give 1 on the step that a termination ends with success."""
    return state.succeeded.float()


@reward(on_failure=True)
def failure(state: State) -> Tensor:
    """Give 1 on the step that a termination ends with failure."""
    return state.failed.float()


@sensor
def noisy(state: State, deviation: NonNegativeFloat, bias: NonNegativeFloat = 0.0) -> Tensor:
    """Add Gaussian noise to a channel, and a bias with this deviation that lasts for an episode."""
    exact = state.channels[state.name]
    shape = exact.shape[1:]
    reading = exact + deviation * state.normal(*shape)
    if not bias:
        return reading
    offset = state.memory(f"{state.name} bias", *shape)
    offset.copy_(torch.where(offset == 0, state.normal(*shape), offset))
    return reading + bias * offset


@sensor
def delayed(state: State, seconds: Annotated[float, Field(ge=0, le=1)]) -> Tensor:
    """Give a channel as it was this many seconds ago. The config's value is the longest delay."""
    longest = state.configured(f"sensors.{state.name}.seconds")  # the history's size is fixed
    if seconds > longest:
        raise InputError(
            f"A curriculum set task.sensors.{state.name}.seconds to {seconds:g}, which is more "
            f"than the config's {longest:g}. Give the config the longest delay."
        )
    return state.delayed(f"{state.name} history", state.channels[state.name], seconds, longest)


@curriculum
def raise_weight(
    state: State,
    every: PositiveInt,
    factor: Annotated[float, Field(ge=1, le=10)],
    limit: PositiveFloat,
) -> float:
    """Multiply the weight of the reward that the entry is named after, up to the size `limit`.

    The weight grows by `factor` after every `every` environment steps.
    """
    key = f"reward.{state.name}.weight"
    start: float = state.configured(key)
    raises = min(state.env_steps // every, 300)  # 10 ** 300 is short of overflow
    limit = max(limit, abs(start))
    weight = max(-limit, min(limit, start * factor**raises))
    state.set(key, weight)
    return weight
