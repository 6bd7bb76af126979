"""What the two stages learn in. A row is one vehicle, and an action is its whole plan."""

import numpy as np
import torch
import warp as wp
from typing_extensions import override

from realward_hardware.robots.car import INPUTS
from realward_sim.driving import restoring
from realward_sim.driving.expert import Expert
from realward_sim.driving.handover import command_tensor
from realward_sim.driving.learned_traffic import rollouts
from realward_sim.driving.learned_traffic.critical_vehicles import PLAN_HZ, CriticalVehicles
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.learned_traffic.settings import Horizon, Style
from realward_sim.driving.scene import sensed_scene
from realward_sim.driving.scenery import CAR_LENGTH, CAR_WIDTH
from realward_sim.driving.settings import CarSettings
from realward_sim.driving.snapshots import snapshot_tensors, world_scene
from realward_sim.driving.worlds import Worlds
from realward_sim.engines.warp_engine import FIRST_WORLD, WorldKernel, filled
from realward_sim.interfaces import Env, EnvSpec, Scene, StateTree, Step, Tensors
from realward_sim.interfaces.candidates import FUTURE, FUTURE_MASK, LINE_OFFSETS, PLAN, SCORES
from realward_sim.interfaces.saved_state import require_within

RECORDED = EnvSpec(None, PLAN_HZ, (*INPUTS, FUTURE, FUTURE_MASK), PLAN)
CLOSED_LOOP = EnvSpec(None, PLAN_HZ, INPUTS, PLAN)
CANDIDATES_PER_THREAD = 256


class RecordedEnv(Env):
    """Each episode is one recorded moment. The reward is minus the best-scored plan's error (m)."""

    spec, reward_names = RECORDED, ("displacement",)

    def __init__(self, samples: Samples, num_envs: int, seed: int, device: torch.device) -> None:
        self.num_envs, self.device = num_envs, device
        self.reward_weights = torch.tensor([-1.0], device=device)
        self._data = {name: torch.from_numpy(v).to(device) for name, v in samples.channels.items()}
        self._count, self._random = len(samples), torch.Generator(device).manual_seed(seed)
        self._never = torch.zeros(num_envs, dtype=torch.bool, device=device)

    @override
    def reset(self) -> Tensors:
        rows = torch.randint(
            self._count, (self.num_envs,), generator=self._random, device=self.device
        )
        return self._show(rows)

    def _show(self, rows: torch.Tensor) -> Tensors:
        self._rows = rows
        self._seen = {name: values.index_select(0, rows) for name, values in self._data.items()}
        return self._seen

    @override
    def step(self, commands: Tensors) -> Step:
        seen, everyone = self._seen, torch.arange(self.num_envs, device=self.device)
        best = commands["candidates"][everyone, commands["scores"].argmax(dim=1)]
        apart, known = (best - seen["future"]).norm(dim=2), seen["future_mask"]
        error = (apart * known).sum(dim=1) / known.sum(dim=1)
        return Step(
            self.reset(), -error, error[:, None], ~self._never, self._never, self._never, seen
        )

    @override
    def scene(self, world: int = 0) -> Scene:
        return sensed_scene(CAR_LENGTH, CAR_WIDTH)

    @override
    def snapshot(self) -> Tensors:
        return {name: self._seen[name] for name in ("speed", "route", "actors", "actors_mask")}

    @override
    def state_dict(self) -> StateTree:
        return {"random": self._random.get_state(), "rows": self._rows}

    @override
    def load_state_dict(self, state: StateTree) -> None:
        require_within("rows", state["rows"], 0, self._count - 1)
        self._random.set_state(state["random"])
        self._show(state["rows"].to(self.device))


class ClosedLoopEnv(Env):
    """The critical vehicles around the expert's car. The reward is the metres that one drives.

    A row stays empty, and its action unused, until a vehicle is chosen for it.
    """

    spec, reward_names = CLOSED_LOOP, ("metres",)

    def __init__(
        self, worlds: Worlds, car: CarSettings, style: Style, horizon: Horizon, num_envs: int
    ) -> None:
        self.num_envs, self.device, self._rows = num_envs, worlds.device, slice(num_envs)
        self.reward_weights = torch.ones(1, device=self.device)
        self.worlds, self._expert = worlds, Expert(car)
        self.vehicles = vehicles = CriticalVehicles(worlds, scoring=False, rows=num_envs)
        self._never = torch.zeros(num_envs, dtype=torch.bool, device=self.device)
        self._lines = torch.zeros(num_envs, LINE_OFFSETS.size, device=self.device)
        self._scores, self._returns = torch.zeros(2, num_envs, SCORES.size, device=self.device)
        margins = {
            name: 1 + style.caution * (getattr(horizon, name) - 1)
            for name in ("stretch", "widening")
        }
        arguments = (
            *(FIRST_WORLD, worlds.sim, filled(rollouts.Weights, style.model_dump())),
            *(
                filled(rollouts.Horizon, horizon.model_dump() | margins),
                wp.from_torch(vehicles.slots),
            ),
            wp.from_torch(vehicles.candidates, dtype=wp.vec2),
            *map(wp.from_torch, (self._lines, self._scores, self._returns)),
        )
        self._roll_out = WorldKernel(
            rollouts.roll_out_candidates,
            self._scores.numel(),
            self.device,
            arguments,
            CANDIDATES_PER_THREAD,
        )

    def returns_of(self, plan: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
        """Roll out every candidate, and return the returns and which rows have a vehicle."""
        self.vehicles.candidates[self._rows] = plan["candidates"]
        self._lines.copy_(plan["line_offsets"])
        self._scores.copy_(plan["scores"])
        self._roll_out()
        return self._returns.clone(), self.vehicles.active[self._rows]

    @override
    def reset(self) -> Tensors:
        self.worlds.reset()
        return self._observe()

    def _observe(self) -> Tensors:
        return {name: value[self._rows] for name, value in self.vehicles.observe().items()}

    @override
    def step(self, commands: Tensors) -> Step:
        vehicles, before = self.vehicles, self.vehicles.tallies["collisions"].sum()
        vehicles.adopt(commands, self._rows)
        self.worlds.commands[:, 0] = command_tensor(self._expert.act(self.worlds.seen))
        for _ in range(vehicles.period):
            vehicles.steer()
            self.worlds.step(restart=True)
            vehicles.review()
        observation = self._observe()
        gained, ended = (vehicles.critical[name][self._rows] for name in ("gained", "ended"))
        metres, finished = gained.clone(), ended != 0
        gained.zero_()
        ended.zero_()
        collisions = (vehicles.tallies["collisions"].sum() - before) / self.num_envs
        metrics = {
            "in_use": vehicles.active[self._rows].float(),
            "collisions": collisions.expand_as(metres),
        }
        return Step(
            observation,
            metres,
            metres[:, None],
            finished,
            self._never,
            self._never,
            observation,
            metrics,
        )

    @override
    def scene(self, world: int = 0) -> Scene:
        return world_scene(self.worlds, world // self.vehicles.places)

    @override
    def snapshot(self) -> Tensors:
        return snapshot_tensors(self.worlds, np.arange(self.num_envs) // self.vehicles.places)

    def _memory(self) -> dict[str, torch.Tensor]:
        seen = {f"seen_{name}": value for name, value in self.worlds.seen.items()}
        return self.worlds.memory() | self.vehicles.memory() | seen

    @override
    def state_dict(self) -> StateTree:
        return restoring.saved(self.worlds, self._memory())

    @override
    def load_state_dict(self, state: StateTree) -> None:
        restoring.restore(self.worlds, self._memory(), state)


def thinned(samples: Samples, share: float, seed: int) -> Samples:
    """Keeps only this share of the moments in which a vehicle stands and goes on standing."""
    stands = np.abs(samples.channels["future"]).max(axis=(1, 2)) < 0.1
    kept = ~stands | (np.random.default_rng(seed).random(len(samples)) < share)
    return samples[np.flatnonzero(kept)] if kept.any() else samples
