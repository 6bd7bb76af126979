"""Runs an exported format in the simulator, and compares each step with the trained policy.

The format is in control and carries its own state. At every step the reference gets the same
inputs and the format's previous state, and must give the same outputs and next state. Letting two
copies run apart instead would measure how the loop amplifies rounding, not whether they agree.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from typing_extensions import override

from realward_hardware.channels import NEXT_STATE, STATE, Array, Values
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import disagreement
from realward_policies.policy import Policy
from realward_sim.interfaces import Env, Tensors

STEPS = 1000
_ROWS_AT_ONCE = 50  # for the reference, whose results steer nothing and so can wait
Graph = Callable[[Mapping[str, Array]], dict[str, Array]]
"""A policy as a pure function on batches: inputs and `state` to outputs and `next_state`."""


class Runner(Protocol):
    """An exported format that controls one robot, and keeps its own state."""

    def reset(self) -> None:
        """Starts an episode."""

    def step(self, inputs: Values) -> dict[str, Array]:
        """Takes one robot's input channels, and returns its outputs and its next state."""


class GraphRunner(Runner):
    """Steps a `Graph` for one robot, carrying its state from step to step."""

    def __init__(self, graph: Graph, state_size: int) -> None:
        self._graph, self._state_size = graph, state_size
        self.reset()

    @override
    def reset(self) -> None:
        self._state: Array = np.zeros(self._state_size, np.float32)

    @override
    def step(self, inputs: Values) -> dict[str, Array]:
        results = _call(self._graph, {**inputs, STATE: self._state})
        self._state = results.setdefault(NEXT_STATE, self._state)
        return results


def torch_graph(policy: Policy) -> Graph:
    """Wraps a torch policy as a `Graph` on NumPy arrays."""

    @torch.no_grad()
    def run(batch: Mapping[str, Array]) -> dict[str, Array]:
        tensors = {name: torch.from_numpy(value) for name, value in batch.items()}
        commands, state = policy(tensors, tensors[STATE])
        return {name: value.numpy() for name, value in (commands | {NEXT_STATE: state}).items()}

    return run


@dataclass(frozen=True)
class Comparison:
    """How far a format was from its reference, and the rows from which test vectors are taken."""

    error: float  # the largest `disagreement`
    step: int  # where it was
    vectors: dict[str, Array]  # per step: inputs and state, with the reference's results


def compare(runner: Runner, reference: Graph, env: Env, manifest: Manifest) -> Comparison:
    """Lets `runner` control `env`, which has one world on the CPU, for `STEPS` decisions.

    The world is reset at the start and halfway.
    """
    given, got = [], []
    for index in range(STEPS):
        if index in (0, STEPS // 2):
            observation, ended = env.reset(), True
        if ended:
            runner.reset()
            state: Array = np.zeros(manifest.state_size, np.float32)
        inputs = {c.name: observation[c.name][0].numpy().copy() for c in manifest.inputs}
        given.append(inputs | {STATE: state})
        got.append({name: value.copy() for name, value in runner.step(inputs).items()})
        observation, ended = _play(got[-1], env, manifest)
        state = got[-1][NEXT_STATE]
    batches = [_stacked(given[i : i + _ROWS_AT_ONCE]) for i in range(0, STEPS, _ROWS_AT_ONCE)]
    parts = [batch | reference(batch) for batch in batches]
    vectors = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    errors = [
        disagreement(manifest, outputs, {name: rows[index] for name, rows in vectors.items()})
        for index, outputs in enumerate(got)
    ]
    return Comparison(max(errors), int(np.argmax(errors)), vectors)


def _play(outputs: Values, env: Env, manifest: Manifest) -> tuple[Tensors, bool]:
    """Step until the next decision is due. Returns its observation, and whether a reset came."""
    chunks = {
        c.name: torch.tensor(outputs[c.name]).reshape(-1, 1, *c.shape) for c in manifest.commands
    }
    for index in range(manifest.decision_steps):
        step = env.step({name: chunk[index] for name, chunk in chunks.items()})
        if step.terminated | step.truncated | step.invalid:
            return step.observation, True
    return step.observation, False


def _stacked(rows: Sequence[Values]) -> dict[str, Array]:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _call(graph: Graph, values: Values) -> dict[str, Array]:
    results = graph({name: value[None] for name, value in values.items()})
    return {name: value[0] for name, value in results.items()}
