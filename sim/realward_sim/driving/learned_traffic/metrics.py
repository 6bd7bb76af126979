"""Metrics of how realistic and active traffic is: in closed loop, and against recordings."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from realward_hardware.channels import Array
from realward_sim.driving.learned_traffic.critical import ACCELERATION_BIN, BINS, SPEED_BIN
from realward_sim.driving.learned_traffic.logs import log_traffic
from realward_sim.driving.learned_traffic.recordings import open_recordings
from realward_sim.driving.learned_traffic.samples import Samples
from realward_sim.driving.records import Drive
from realward_sim.driving.settings import CarSettings, Driving
from realward_sim.interfaces import Controller, Plot, Series, estimates, marks
from realward_sim.interfaces.candidates import POINT_SECONDS

REFERENCE_MOMENTS, REFERENCE_SEED = 10_000, 0
BEST_OF, HORIZON_POINTS = 6, 8  # 4 s
BATCH = 1024
LEAST_SPEED, MOST_OFF_ROAD, MOST_COLLISIONS = 1.0, 0.1, 5.0  # m/s, of the time, and per km


def recorded_traffic(drives: Sequence[Drive], car: CarSettings, driving: Driving) -> Samples:
    """Return the reference: `task.recordings`, or rule-based traffic on the same routes."""
    if driving.recordings is not None:
        return open_recordings(driving.recordings)
    trips = [drive.trip for drive in drives]
    return log_traffic(trips, car, driving, REFERENCE_MOMENTS, REFERENCE_SEED)


def wasserstein(first: Array, second: Array, width: float) -> float:
    """Return the earth mover's distance between two histograms with bins of this width."""
    return float(np.abs(np.cumsum(first / first.sum() - second / second.sum())).sum() * width)


def closed_loop(
    drives: Sequence[Drive], car: CarSettings, driving: Driving
) -> tuple[dict[str, float], list[Plot]]:
    """Return the critical vehicles' metrics and plots, leaving out those with no data."""
    each = {name: np.array([d.traffic[name] for d in drives]) for name in drives[0].traffic}
    total = {name: values.sum(axis=0) for name, values in each.items()}
    endings = [{event.kind for event in drive.record.infractions} for drive in drives]
    metrics: dict[str, float] = {
        "traffic_vehicles": round(float(total["chosen"])),
        "traffic_progress_m": estimates.mean(each["metres"], low=0),
        "blocked_rate": estimates.rate(["vehicle_blocked" in kinds for kinds in endings]),
    }
    for name in ("collisions", "red_lights") if total["metres"] else ():
        metrics[f"traffic_{name}_per_km"] = estimates.frequency(each[name], each["metres"] / 1000)
    for name, part, whole in (
        ("traffic_speed", "metres", "seconds"),
        ("traffic_offroad_rate", "off_road_seconds", "seconds"),
        ("traffic_discomfort_rate", "uncomfortable_seconds", "seconds"),
        ("time_to_collision", "ttc_sum", "ttc_count"),
    ):
        if total[whole]:
            metrics[name] = estimates.ratio(each[part], each[whole], low=0)
    if not total["seconds"]:
        return metrics, []
    recorded, plots = recorded_traffic(drives, car, driving), []
    for name, unit, values, width, first in (
        ("speed", "m/s", recorded.channels["speed"][:, 0], SPEED_BIN, 0.5),
        ("acceleration", "m/s²", recorded.acceleration, ACCELERATION_BIN, -BINS // 2),
    ):
        bins = np.clip(np.floor(values / width - first + 0.5), 0, BINS - 1).astype(int)
        own, other = total[f"{name}s"], np.bincount(bins, None, BINS)
        counts = {"critical vehicles": own, "recorded": other}
        metrics[f"traffic_{name}_wasserstein"] = wasserstein(own, other, width)
        centres = width * (np.arange(BINS) + first)
        curves = [Series(key, centres, np.cumsum(n) / n.sum()) for key, n in counts.items()]
        plots.append(Plot(f"Traffic's {name}", unit, "share of time below", curves))
    return metrics, plots


def open_loop(planner: Controller, samples: Samples, device: torch.device) -> dict[str, float]:
    """Return mean displacement errors in metres, over the samples whose next 4 s are known."""
    samples = samples[
        np.flatnonzero(samples.channels["future_mask"][:, :HORIZON_POINTS].all(axis=1))
    ]
    times, errors = POINT_SECONDS * torch.arange(1, HORIZON_POINTS + 1, device=device), []
    for start in range(0, len(samples), BATCH):
        batch = {
            name: torch.from_numpy(values[start : start + BATCH]).to(device)
            for name, values in samples.channels.items()
        }
        planner.start(len(batch["speed"]))
        plan, future = planner.act(batch), batch["future"][:, :HORIZON_POINTS]
        apart = (
            (plan["candidates"][:, :, :HORIZON_POINTS] - future[:, None]).norm(dim=3).mean(dim=2)
        )
        likeliest = apart.gather(1, plan["scores"].topk(BEST_OF).indices)
        straight = torch.hypot(batch["speed"] * times - future[..., 0], future[..., 1]).mean(dim=1)
        errors.append(torch.stack([likeliest.amin(dim=1), likeliest[:, 0], straight], dim=1))
    if not errors:
        return {"displacement_samples": 0}
    names = ("displacement_best_of_6", "displacement_best_scored", "displacement_constant_velocity")
    track = np.unique(samples.track, return_inverse=True)[1]  # a track's samples are correlated
    metrics: dict[str, float] = {
        name: estimates.ratio(np.bincount(track, column), np.bincount(track), low=0)
        for name, column in zip(names, torch.cat(errors).cpu().numpy().T, strict=True)
    }
    return metrics | {"displacement_samples": len(samples)}


def shortfalls(metrics: Mapping[str, float]) -> list[str]:
    """Return the reasons why a planner's traffic is unusable, such as standing still."""
    if "traffic_collisions_per_km" not in metrics:
        return ["The planner moved no vehicle."]
    return [
        *marks.at_least(metrics, "traffic_speed", LEAST_SPEED),
        *marks.at_most(metrics, "traffic_offroad_rate", MOST_OFF_ROAD),
        *marks.at_most(metrics, "traffic_collisions_per_km", MOST_COLLISIONS),
    ]
