"""Saves and restores the driving worlds. The kernels trust every index, so each is checked."""

from collections.abc import Mapping
from typing import Any

import torch

from realward_hardware.roads.road_map import NONE
from realward_sim.driving import state
from realward_sim.driving.learned_traffic.critical import Critical
from realward_sim.driving.worlds import Worlds
from realward_sim.engines.warp_engine import Records
from realward_sim.interfaces import StateTree
from realward_sim.interfaces.saved_state import StateError, require_like, require_within

LONGEST_LANE = 1e6  # m; beyond it, a distance no longer converts to an index safely


def saved(worlds: Worlds, memory: Mapping[str, torch.Tensor]) -> StateTree:
    """Return a copy of the worlds' `memory`, with the sizes of their map tables."""
    return {name: part.clone() for name, part in memory.items()} | {"tables": _sizes(worlds)}


def restore(worlds: Worlds, memory: Mapping[str, torch.Tensor], stored: StateTree) -> None:
    """Copy `stored` into the live views in `memory`, or raise StateError and change nothing."""
    require_like(stored, {**memory, "tables": _sizes(worlds)})
    if stored["tables"] != _sizes(worlds):
        raise StateError("they were on other maps or routes")
    _check_worlds(worlds, _records(state.World, stored["worlds"]))
    _check_actors(worlds, _records(state.Actor, stored["actors"]))
    if "critical" in stored:
        _check_critical_vehicles(worlds, stored)
    for name, part in memory.items():
        part.copy_(stored[name])


def _sizes(worlds: Worlds) -> dict[str, int]:
    return {name: len(table) for name, table in worlds.map_tables.tables.items()}


def _records(struct: Any, words: torch.Tensor) -> Records:
    records = Records(struct, len(words), torch.device("cpu"))
    records.integers.copy_(words)
    return records


def _check_worlds(worlds: Worlds, world: Records) -> None:
    sizes, own, routes = (
        _sizes(worlds),
        torch.arange(worlds.count),
        worlds.map_tables.tables["routes"],
    )
    require_within("a world's index", world["index"], own, own)
    require_within("a world's route", world["route"], 0, sizes["routes"] - 1)
    route = routes[world["route"].numpy()]
    town, length = (torch.tensor(route[name].tolist()) for name in ("town", "length"))
    require_within("a world's town", world["town"], town, town)
    require_within("a world's last stop line", world["stood"], 0, sizes["stops"])
    for name in ("progress", "completed"):
        require_within(f"a world's {name}", world[name], 0, length)


def _check_actors(worlds: Worlds, actor: Records) -> None:
    sizes, last_slot = _sizes(worlds), worlds.slots - 1
    own = torch.arange(worlds.slots).repeat(worlds.count)
    ranges = {
        "slot": (own, own),
        "kind": (state.ABSENT, state.PEDESTRIAN),
        "driver": (state.RULES, state.OUTSIDE),
        "lane": (0, sizes["lanes"] - 1),
        "way": (NONE, sizes["lanes"] - 1),
        "served": (NONE, max(sizes["signals"] - 1, 0)),
        "hazard": (NONE, len(state.HAZARDS) - 1),
        **dict.fromkeys(("leader", "next_in_cell", "next_in_junction"), (NONE, last_slot)),
        **dict.fromkeys(("along", "position"), (-LONGEST_LANE, LONGEST_LANE)),
    }
    for name, (low, high) in ranges.items():
        require_within(f"an actor's {name}", actor[name], low, high)


def _check_critical_vehicles(worlds: Worlds, stored: StateTree) -> None:
    critical, last_signal = _records(Critical, stored["critical"]), _sizes(worlds)["signals"] - 1
    require_within("a critical vehicle's slot", critical["slot"], 0, worlds.slots - 1)
    require_within("a critical vehicle's age", critical["age"], 0, state.FAR)
    require_within("a stop line", critical["line_signal"], NONE, max(last_signal, 0))
    require_within("a planned vehicle's slot", stored["slots"], NONE, worlds.slots - 1)
