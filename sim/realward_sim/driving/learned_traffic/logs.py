"""Records the rule-based traffic, whose drivers differ in pace, headway and acceleration."""

from collections.abc import Sequence

import numpy as np
import torch

from realward_hardware.errors import InputError
from realward_hardware.roads.road_map import NONE
from realward_hardware.robots.car import INPUTS
from realward_sim.driving import state
from realward_sim.driving.expert import Expert
from realward_sim.driving.handover import command_tensor
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.records import Trip
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.driving.worlds import Worlds
from realward_sim.interfaces.candidates import POINT_SECONDS, POINTS

SETTLING, EVERY, MOMENTS = 20, 4, 20  # in points: before the first moment, and between two
LEAST_FUTURE = 2  # points
RATE_HZ = 10.0


def log_traffic(
    trips: Sequence[Trip], car: CarSettings, driving: Driving, count: int, seed: int
) -> Samples:
    """Record about `count` samples of rule-based traffic, with the expert driving the car."""
    vehicles = driving.vehicles
    if not vehicles:
        raise InputError("There is no traffic to record with task.vehicles=0.")
    changes = {"traffic": None, "raster": None, "rate_hz": RATE_HZ, "episode_seconds": 1000.0}
    driving, cpu = driving.model_copy(update=changes), torch.device("cpu")
    batch = -(-count * 5 // (4 * vehicles * MOMENTS))  # a fifth of them have no future
    worlds, expert = Worlds(trips, car, driving, batch, seed, cpu, scoring=False), Expert(car)
    sense, sensed = worlds.observer(torch.arange(1, vehicles + 1).int().repeat(batch, 1))

    def member(name: str) -> torch.Tensor:
        return worlds.actor(name)[:, 1 : vehicles + 1].flatten(0, 1).clone()

    observation, history, moments = worlds.reset(), [], {}
    for point in range(SETTLING + EVERY * MOMENTS + POINTS):
        for step in range(round(POINT_SECONDS * RATE_HZ)):
            if step % 3 == 0:
                worlds.commands[:, 0] = command_tensor(expert.act(observation))
            before = member("speed")
            worlds.step(restart=True)
        # Nobody should learn to imitate a hazard.
        usable = (member("kind") == state.VEHICLE) & (member("hazard") == NONE)
        history.append((member("position"), torch.where(usable, member("serial"), NONE)))
        if point in range(SETTLING, SETTLING + EVERY * MOMENTS, EVERY):
            sense()
            seen = {c.name: sensed[c.name].clone() for c in INPUTS}
            moments[point] = seen, member("direction"), (member("speed") - before) * RATE_HZ

    parts = []
    for point in list(moments):
        seen, direction, acceleration = moments.pop(point)
        places, serials = map(torch.stack, zip(*history[point : point + POINTS + 1], strict=True))
        known = ((serials[1:] == serials[0]) & (serials[0] != NONE)).cumprod(dim=0).T.bool()
        (dx, dy), (cos, sin) = (places[1:] - places[0]).unbind(dim=2), direction.unbind(dim=1)
        future = torch.stack([dx * cos + dy * sin, dy * cos - dx * sin]).permute(2, 1, 0)
        seen |= {"future": future * known[..., None], "future_mask": known}
        channels = {name: value.numpy() for name, value in seen.items()}
        part = Samples(channels, acceleration.numpy(), serials[0].numpy())
        parts.append(part[np.flatnonzero(known.sum(dim=1) >= LEAST_FUTURE)])
    samples = Samples.joined(parts)
    if not len(samples):
        raise InputError(
            "No vehicle drove for a second on this map, so there is nothing to imitate."
        )
    return Samples(samples.channels, samples.acceleration, np.concatenate([p.track for p in parts]))
