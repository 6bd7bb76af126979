"""The range of each input that a policy meets in the task that it trained on."""

import numpy as np
import torch

from realward import registry
from realward_hardware.channels import Array
from realward_hardware.manifest import Manifest
from realward_hardware.robots import IMAGE_PREFIX, INSTRUCTION
from realward_sim.interfaces import Controller, Task

SECONDS = 12.0  # for which each world is sampled
MARGIN = 0.25  # of a sampled range, on each side
# Features take these relative to one another, so only their difference has a range.
RELATIVE = {"position": "target_position"}


def _has_range(name: str) -> bool:
    """A single pixel, or one number of a sentence's embedding, says nothing of the whole."""
    return not name.startswith((IMAGE_PREFIX, INSTRUCTION.name))


def comparable(values: dict[str, Array]) -> dict[str, Array]:
    """The values as rows, less what has no range: masks, heading, a quaternion's sign, place."""
    found = {
        name: rows.reshape(len(rows), -1)
        for name, rows in values.items()
        if rows.dtype != bool and _has_range(name)
    }
    if "orientation" in found:
        w, x, y, z = found["orientation"].T
        found["orientation"] = 2 * np.arctan2(np.hypot(x, y), np.hypot(w, z))[:, None]
    for name, origin in RELATIVE.items():
        places, origins = found.pop(name, None), found.pop(origin, None)
        if places is not None and origins is not None:
            found[name] = places - origins
    return found


def sampled(
    manifest: Manifest, task: Task, controller: Controller, seed: int, worlds: int
) -> dict[str, tuple[Array, Array]]:
    """Each input's lowest and highest values in the policy's own task, in worlds with no fall."""
    env = task.make_env(worlds, seed)
    controller.start(worlds)
    observation, rows, failed = env.reset(), [], torch.zeros(worlds, dtype=torch.bool)
    names = [channel.name for channel in manifest.inputs if _has_range(channel.name)]
    can_fall = not registry.family(manifest.robot_family).terminates_on_success
    for _ in range(min(round(SECONDS * manifest.rate_hz), 1200)):
        rows.append({name: observation[name].numpy().copy() for name in names})
        step = env.step(controller.act(observation))
        observation, failed = step.observation, failed | (step.terminated & can_fall) | step.invalid
        controller.forget(step.terminated | step.truncated | step.invalid)
    kept = ~failed.numpy() | bool(failed.all())
    seen = comparable({n: np.concatenate([row[n][kept] for row in rows]) for n in rows[0]})
    for channel in manifest.inputs:
        if f"{channel.name}_mask" in rows[0]:  # a member of a set may be in any of its rows
            members = seen[channel.name].reshape(-1, channel.shape[-1])
            seen[channel.name] = np.tile([members.min(0), members.max(0)], channel.shape[0])
    margins = {name: MARGIN * np.ptp(v, axis=0) + 1e-3 for name, v in seen.items()}
    return {n: (v.min(axis=0) - margins[n], v.max(axis=0) + margins[n]) for n, v in seen.items()}
