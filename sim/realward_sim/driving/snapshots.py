"""Reads what a driving scene poses from the simulator's memory."""

import numpy as np
import torch

from realward_hardware.channels import Array
from realward_sim.driving import state
from realward_sim.driving.scene import town_scene
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces import Scene, Tensors


def world_scene(worlds: Worlds, world: int) -> Scene:
    """Return the scene of the trip that one world is on now."""
    trip, walking = worlds.trips[int(worlds.world["route"][world])], 1 + worlds.driving.vehicles
    return town_scene(trip, range(1, walking), range(walking, worlds.slots))


def snapshot(worlds: Worlds) -> dict[str, Array]:
    """Return a copy of the road users and the signals of every world."""
    names = ("position", "z", "direction", "half", "kind", "driver", "speed")
    position, z, way, half, kind, driver, speed = (worlds.actor(n).cpu().numpy() for n in names)
    rows = np.empty((*kind.shape, 8), np.float32)
    rows[..., :2], rows[..., 2], rows[..., 3] = position, z, np.arctan2(way[..., 1], way[..., 0])
    rows[..., 4:6], rows[..., 6] = 2 * half, kind
    rows[..., 7] = (driver == state.POLICY) & (kind != state.ABSENT)
    rows[:, 0, 7] = 0
    return {
        "road_users": rows,
        "lights": worlds.all_showing().astype(np.int8),
        "speed": speed[:, 0].copy(),
        "route_progress": worlds.world["progress"].cpu().numpy().copy(),
        "seconds": worlds.world["seconds"].cpu().numpy().copy(),
    }


def snapshot_tensors(worlds: Worlds, rows: Array | slice = slice(None)) -> Tensors:
    """Return the snapshot of the worlds at these indices, as an `Env` gives it."""
    return {name: torch.from_numpy(value[rows]) for name, value in snapshot(worlds).items()}
