"""Training worlds whose step is a few C calls: `LeggedEnv.step`, traced, around the physics."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from typing_extensions import override

from realward_sim.interfaces import Step, Tensors
from realward_sim.interfaces.fusion import Trace, UnfusableError
from realward_sim.legged import terms
from realward_sim.legged.env import LeggedEnv
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.settings import Walking
from realward_sim.legged.terrain import Terrain
from realward_sim.legged.vector.engine import VECTOR
from realward_sim.terms.registry import TABLES

_PHYSICS = ("qpos", "qvel", "qacc_warmstart", "sensordata")
_TABLES_OF_A_STEP = ("observation", "final_observation", "metrics")


def can_fuse(task: Walking) -> bool:
    """Return whether every term is known to keep to its own world, and to nothing on the host."""
    return all(
        entry.term.module == terms.__name__ or (entry.table == "reward" and entry.term.is_built_in)
        for entry in task.entries(*TABLES)
    )


class FusedEnv(LeggedEnv):
    """A `LeggedEnv` in training on the vector engine. It draws the same random numbers.

    Torch takes a step that is too large for a kernel, as with hundreds of steps of delay.
    """

    def __init__(
        self, robot: LeggedRobot, task: Walking, terrain: Terrain, num_envs: int, seed: int
    ) -> None:
        cpu = torch.device("cpu")
        super().__init__(robot, task, terrain, VECTOR, num_envs, seed, cpu, training=True)
        self._draws_of_a_step: list[tuple[int, ...]] = []  # their shapes
        self.is_fused = False
        with contextlib.suppress(UnfusableError):
            self._trace(LeggedEnv(robot, task, terrain, VECTOR, 1, seed, cpu, training=True))
            self.is_fused = True

    @override
    def step(self, commands: Tensors) -> Step:
        if not self.is_fused:
            return super().step(commands)
        self._settle()
        engine, state, worlds = self.engine, self.state, self.num_envs
        given = _lasting(self) | {"command": commands["joint_target"].float()}
        given |= {f"{name} 0": getattr(engine, name).clone() for name in ("qpos", "qvel")}
        for number, control in enumerate(self._controls(given).values(), 1):
            engine.ctrl.copy_(control)
            engine.step()
            live = _physics(self)
            is_last = number == self._task.substeps
            given |= {f"{k} {number}": v if is_last else v.clone() for k, v in live.items()}
        sizes = [worlds * math.prod(shape) for shape in self._draws_of_a_step]
        draws = torch.rand(sum(sizes), generator=state.random).split(sizes)
        for number, (draw, shape) in enumerate(zip(draws, self._draws_of_a_step, strict=True)):
            given[f"draw {number}"] = draw.view(worlds, *shape)
        found = self._rest(given, into=self.carried | live)
        state.env_steps += worlds * self._shards
        state.refresh()
        step: dict[str, Any] = {field: found[f"step.{field}"] for field in self._fields}
        for table, names in self._tables.items():
            step[table] = {name: found[f"step.{table}.{name}"] for name in names}
        return Step(**step)

    def _trace(self, one: LeggedEnv) -> None:
        """Follow a step of a single world, whose physics and random numbers come from outside."""
        controls: dict[str, Tensor] = {}

        def take(tensors: Mapping[str, Tensor], suffix: str = "") -> None:
            for name, tensor in tensors.items():
                tensor.copy_(trace.input(name + suffix, tensor))

        def simulate() -> None:
            controls[f"ctrl {len(controls)}"] = one.engine.ctrl.clone()
            take(_physics(one), f" {len(controls)}")

        def uniform(*shape: int) -> Tensor:
            self._draws_of_a_step.append(shape)
            return trace.input(f"draw {len(self._draws_of_a_step) - 1}", one.state.zeros(*shape))

        vars(one.engine)["step"], vars(one.state)["uniform"] = simulate, uniform
        with Trace() as trace:
            take(_lasting(one))
            take(_physics(one), " 0")
            command = trace.input("command", one.state.joint_target)
            step = vars(one.step({"joint_target": command}))
        self._tables = {table: list(step[table]) for table in _TABLES_OF_A_STEP}
        self._fields = [k for k, value in step.items() if isinstance(value, Tensor)]
        outputs = {f"step.{field}": step[field] for field in self._fields}
        outputs |= {f"step.{t}.{name}": v for t in self._tables for name, v in step[t].items()}
        self._controls = trace.kernel(controls)
        self._rest = trace.kernel(outputs | one.carried | _physics(one))


def _lasting(env: LeggedEnv) -> dict[str, Tensor]:
    return env.carried | {"delay": env._delay, "parameters": env._parameters}


def _physics(env: LeggedEnv) -> dict[str, Tensor]:
    return {name: getattr(env.engine, name) for name in _PHYSICS}
