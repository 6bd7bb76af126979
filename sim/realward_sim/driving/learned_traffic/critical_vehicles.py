"""The critical vehicles of a batch of worlds, and the planner that drives them."""

from typing import Any, Protocol

import torch
import warp as wp

from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.roads.road_map import NONE
from realward_sim.driving.learned_traffic import critical
from realward_sim.driving.learned_traffic.selection import Criteria
from realward_sim.driving.settings import Driving
from realward_sim.engines.warp_engine import Records, WorldKernel, filled
from realward_sim.interfaces import Controller, Tensors
from realward_sim.interfaces.candidates import CANDIDATES
from realward_sim.interfaces.graphs import HOST

PLAN_HZ = 5.0
# Vehicles at once, metres of the car's route that are looked at, and the largest gap in metres.
TRAINING, SCORING = (3, 80.0, 60.0), (2, 50.0, 20.0)
_NOT_FINITE = "The traffic's planner gave a plan that is not finite."


class WorldBatch(Protocol):
    """The part of `Worlds` that learned traffic uses."""

    count: int
    slots: int
    device: torch.device
    driving: Driving

    def kernel(self, kernel: Any, *arguments: Any) -> WorldKernel:
        """Bind a kernel to the worlds' memory."""

    def observer(self, slots: torch.Tensor) -> tuple[WorldKernel, dict[str, torch.Tensor]]:
        """Return a kernel that observes from these slots, and the channels that it fills."""


class CriticalVehicles:
    """Selects, observes and steers critical vehicles, with a row for each place in each world.

    In each planning period call `observe` and `adopt`, then `steer` before and `review` after every
    step. `rows` limits how many rows are used.
    """

    def __init__(
        self, worlds: WorldBatch, scoring: bool, takes_over: bool = True, rows: int | None = None
    ) -> None:
        self.places, route_metres, max_gap = SCORING if scoring else TRAINING
        self.period = max(round(worlds.driving.rate_hz / PLAN_HZ), 1)  # steps
        count, device, total = worlds.count, worlds.device, worlds.count * self.places
        self.critical = Records(critical.Critical, total, device)
        self.tallies = Records(critical.Tally, count, device)
        self._had_turn = torch.full((count, worlds.slots), NONE, dtype=torch.int32, device=device)
        self.slots = torch.full((count, self.places), NONE, dtype=torch.int32, device=device)
        self.candidates = torch.zeros(total, *CANDIDATES.shape, device=device)
        self._best = torch.zeros(total, dtype=torch.int32, device=device)
        criteria = {"route_metres": route_metres, "max_gap": max_gap, "takes_over": int(takes_over)}
        members = {
            "criteria": filled(Criteria, criteria),
            "rows": rows or total,
            "critical": self.critical.rows(0, total).reshape((count, -1)),
            "tallies": self.tallies.rows(0, count),
            "had_turn": wp.from_torch(self._had_turn),
            "slots": wp.from_torch(self.slots),
        }
        table = filled(critical.Assignments, members)
        plans = wp.from_torch(self.candidates, dtype=wp.vec2), wp.from_torch(self._best)
        self.assign = worlds.kernel(critical.assign_vehicles, table)
        self.steer = worlds.kernel(critical.steer_vehicles, table)
        self.review = worlds.kernel(critical.review_vehicles, table)
        self._adopt = worlds.kernel(critical.adopt_plans, table, *plans)
        self._sense, self._observation = worlds.observer(self.slots)

    @property
    def active(self) -> torch.Tensor:
        """The mask of the rows that have a vehicle."""
        return self.slots.flatten() != NONE

    def observe(self) -> Tensors:
        """Fill free places with new vehicles, and return each row's observation."""
        self.assign()
        self._sense()
        return self._observation

    def adopt(self, plan: Tensors, rows: torch.Tensor | slice) -> None:
        """Make each of these rows follow its best-scored candidate."""
        self.candidates[rows] = plan["candidates"]
        self._best[rows] = plan["scores"].argmax(dim=1).int()
        self._adopt()

    def memory(self) -> dict[str, torch.Tensor]:
        """Return live views of the state to save."""
        words = {"critical": self.critical.integers, "tallies": self.tallies.integers}
        # An empty row goes on showing what its last vehicle saw.
        words |= {f"last_{name}": value for name, value in self._observation.items()}
        return words | {"had_turn": self._had_turn, "slots": self.slots}


class LearnedTraffic:
    """Drives the critical vehicles with a planner; without one, it only measures them."""

    def __init__(self, worlds: WorldBatch, planner: Controller | None, scoring: bool) -> None:
        self._vehicles = CriticalVehicles(worlds, scoring, takes_over=planner is not None)
        self._planner, self._clock = planner, torch.zeros(1, dtype=torch.int32)
        self._plans_all = worlds.device != HOST and not getattr(planner, "runs_on_host", False)
        self._broken = torch.zeros((), dtype=torch.bool, device=worlds.device)

    def before_step(self) -> None:
        """Plan again if that is due, and write the critical vehicles' commands."""
        vehicles, is_due = self._vehicles, int(self._clock) == 0
        self._clock.copy_((self._clock + 1) % vehicles.period)
        if self._planner is None:
            if is_due:
                vehicles.assign()
            return
        if is_due and self._plans_all:
            self._plan_every_row(self._planner)
        elif is_due:
            seen = vehicles.observe()
            if len(rows := vehicles.active.nonzero()[:, 0]):
                self._planner.start(len(rows))  # a planner has no memory
                plan = self._planner.act({name: value[rows] for name, value in seen.items()})
                if not all(value.isfinite().all() for value in plan.values()):
                    raise CheckError(_NOT_FINITE)
                vehicles.adopt(plan, rows)
        vehicles.steer()

    def check(self) -> None:
        """Raise the error that `before_step` put off so as not to wait for a GPU, if any."""
        if self._plans_all and self._broken:
            raise CheckError(_NOT_FINITE)

    def _plan_every_row(self, planner: Controller) -> None:
        """Picking out the rows that have a vehicle would make the host wait."""
        vehicles = self._vehicles
        seen = vehicles.observe()
        planner.start(len(vehicles.active))
        plan = planner.act(seen)
        for value in plan.values():
            self._broken |= (vehicles.active & ~value.isfinite().flatten(1).all(dim=1)).any()
        vehicles.adopt({k: v.nan_to_num(0.0, 0.0, 0.0) for k, v in plan.items()}, slice(None))

    def after_step(self) -> None:
        """Add the last step to the totals."""
        self._vehicles.review()

    def driven(self, w: int) -> list[int]:
        """Return the slots that the planner drives in one world."""
        slots = self._vehicles.critical["slot"].view(-1, self._vehicles.places)[w].tolist()
        return [slot for slot in slots if slot and self._planner]

    def tally(self, w: int) -> dict[str, Array]:
        """Return one world's totals, by the member names of `critical.Tally`."""
        tallies, members = self._vehicles.tallies, critical.Tally.vars  # type: ignore[attr-defined]
        return {name: tallies[name][w].cpu().double().numpy() for name in members}

    def memory(self) -> dict[str, torch.Tensor]:
        """Return live views of the state to save."""
        return self._vehicles.memory() | {"clock": self._clock}
