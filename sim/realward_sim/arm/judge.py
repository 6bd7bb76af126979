"""When an instruction counts as carried out. Training and the twin share this."""

import math

import torch
from torch import Tensor

from realward_sim.arm.model import BOWL, BOWL_HEIGHT, BOWL_RADIUS, SHAPES, ZONE, ZONE_HALF_SIZE

LIFTED = 0.06  # m, of an object's centre
OFF_THE_TABLE = 0.028  # m: an object that was ever higher has not been pushed
RELEASED = 0.25  # rad of the jaw: wider than any object
HOLD_SECONDS = 0.3
LEAST_SUCCESS_RATE = 0.25  # of a policy that does its task
ARM_MOVED = 0.1  # rad of any joint; an arm that holds still sags by less


def objects_in(qpos: Tensor) -> Tensor:
    """Return the objects' centres (n, objects, 3), in metres, from rows of `qpos`."""
    return qpos[:, 6:].reshape(len(qpos), len(SHAPES), 7)[:, :, :3]


def arm_moved(joints: Tensor) -> Tensor:
    """Return whether any joint left its first angle. `joints` is (steps, ..., 6)."""
    return (joints - joints[0]).abs().amax(dim=(0, -1)) > ARM_MOVED


class Judge:
    """Decides success: the named object, and no other, stays lifted, on the zone or in the bowl."""

    def __init__(self, worlds: int, rate_hz: float, device: torch.device) -> None:
        self._needed = math.ceil(HOLD_SECONDS * rate_hz - 1e-9)
        self.held = torch.zeros(worlds, dtype=torch.int64, device=device)  # steps in a row
        self.raised = torch.zeros(worlds, dtype=torch.bool, device=device)

    def forget(self, worlds: Tensor) -> None:
        """Start new episodes in the worlds with these indices, or where this mask is set."""
        self.held[worlds], self.raised[worlds] = 0, False

    def step(
        self, qpos: Tensor, mocap_pos: Tensor, mocap_quat: Tensor, skill: Tensor, named: Tensor
    ) -> Tensor:
        """Count one control step, and return who has succeeded. `skill` is an index in SKILLS."""
        objects = objects_in(qpos)
        height = objects[:, :, 2]
        is_named = named[:, None] == torch.arange(len(SHAPES), device=qpos.device)
        self.raised |= ((height > OFF_THE_TABLE) & is_named).any(dim=1)

        offset = objects - mocap_pos[:, ZONE, None]
        yaw = 2 * torch.atan2(mocap_quat[:, ZONE, 3:], mocap_quat[:, ZONE, :1])
        along = offset[:, :, 0] * yaw.cos() + offset[:, :, 1] * yaw.sin()
        across = offset[:, :, 1] * yaw.cos() - offset[:, :, 0] * yaw.sin()
        on_zone = (along.abs() < ZONE_HALF_SIZE[0]) & (across.abs() < ZONE_HALF_SIZE[1])
        over_bowl = (objects - mocap_pos[:, BOWL, None])[:, :, :2].norm(dim=2) < BOWL_RADIUS
        states = torch.stack([height > LIFTED, on_zone, over_bowl & (height < BOWL_HEIGHT)], dim=1)
        fairly = torch.stack([torch.ones_like(self.raised), ~self.raised, qpos[:, 5] > RELEASED], 1)
        met = ((states == is_named[:, None]).all(dim=2) & fairly).gather(1, skill[:, None])[:, 0]
        self.held = (self.held + 1) * met
        return self.held >= self._needed
