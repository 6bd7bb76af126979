"""A user's terms of every kind, which suit every family."""

import torch

from realward_sim import terms


def _first(state):
    return torch.arange(state.num_envs, device=state.device) == 0


@terms.reward
def clock(state, scale=1.0):
    return scale * state.steps.float()


@terms.termination
def fails(state, steps: int):
    return _first(state) & (state.steps >= steps)


@terms.termination(outcome="success")
def succeeds(state, steps: int):
    return _first(state) & (state.steps >= steps)


@terms.termination(outcome="time_out")
def stops(state, steps: int):
    return _first(state) & (state.steps >= steps)


@terms.event
def assign(state, field: str, value: float):
    setattr(state, field, torch.full_like(getattr(state, field), value))


@terms.event(mean_seconds=0.1)
def shake(state, field: str, size: float):
    values = getattr(state, field)
    values += state.signed(size, *values.shape[1:])
    state.memory("shakes", keep=True).add_(1)


@terms.command(shape=(2,), unit="m")
def goal(state):
    return state.between(1.0, 2.0, 2)


@terms.sensor(shape=(1,))
def readings(state):
    """Counts how often it has been read in this episode."""
    return state.memory("readings", 1).add_(1)


@terms.curriculum
def ramp(state, key: str, rate: float):
    state.set(key, state.configured(key) + rate * state.env_steps)
    return state.env_steps


@terms.reward
def faulty(state, fault: str):
    return {
        "shape": state.zeros(1),
        "dtype": state.zeros() > 0,
        "device": torch.zeros(state.num_envs, device="meta"),
        "number": 1.0,
        "nan": state.zeros() / state.zeros(),
    }[fault]


def _meddle(state, field: str, how: str):
    if how == "assign":
        setattr(state, field, state.zeros())
    else:
        values = getattr(state, field)
        (values[next(iter(values))] if how == "item" else values)[0] += 100


@terms.reward
def meddles(state, field: str, how: str = "edit"):
    _meddle(state, field, how)


for _offer in (terms.termination, terms.event, terms.curriculum):
    _offer(meddles)
for _offer in (terms.command, terms.sensor):
    _offer(meddles, shape=(1,))
