"""The arm's state as terms see it, and its built-in termination."""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import torch
from torch import Tensor

from realward_sim import terms
from realward_sim.interfaces import Tensors

if TYPE_CHECKING:
    from realward_sim.engines.mujoco_engine import Engine


class Arms(Protocol):
    """What the state reads of its environment."""

    engine: "Engine"

    @property
    def rows(self) -> Tensors:
        """Each world's layout, with the latest `qpos`."""

    def true_channels(self) -> Tensors:
        """Return the channels of `rows`, each computed when it is first read."""


class ArmState(terms.State):
    """The true state of each arm and its table. Positions are in the frame of the arm's base."""

    writable = ("qpos", "qvel")

    def __init__(self, env: Arms, rate_hz: float, seed: int, device: torch.device) -> None:
        super().__init__(len(env.engine.qpos), rate_hz, seed, device)
        self._env = env
        # MuJoCo's own tensors: the 6 joints, then 7 and 6 values for each object.
        self.qpos, self.qvel = env.engine.qpos, env.engine.qvel
        self.carried_out = self.failed  # bool: the instruction has been fulfilled for long enough

    @property
    def joint_position(self) -> Tensor:
        """The joint angles, (worlds, 6), in radians. The last is the jaw's."""
        return self.qpos[:, :6].float()

    @property
    def joint_velocity(self) -> Tensor:
        """The joint speeds, (worlds, 6), in rad/s."""
        return self.qvel[:, :6].float()

    @property
    def joint_target(self) -> Tensor:
        """The servos' goals, within the driver's limits, (worlds, 6), in radians."""
        return self._env.engine.ctrl.float()

    @property
    def object_position(self) -> Tensor:
        """The centre of each object, (worlds, objects, 3), in metres."""
        return self.qpos[:, 6:].unflatten(1, (-1, 7))[:, :, :3].float()

    @property
    def named(self) -> Tensor:
        """The index of the object that the instruction names, (worlds,)."""
        return self._env.rows["named"]

    @property
    def skill(self) -> Tensor:
        """The index of the skill that the instruction asks for: 0 lift, 1 push or 2 place."""
        return self._env.rows["skill"]

    @property
    def named_position(self) -> Tensor:
        """The centre of the named object, (worlds, 3), in metres."""
        return self._channels["named_object"]

    @property
    def destination(self) -> Tensor:
        """The bowl or the zone, or for a lift the object itself, (worlds, 3), in metres."""
        return self._channels["destination"]

    @property
    def tool_position(self) -> Tensor:
        """The point between the fingers, (worlds, 3), in metres. A GPU waits for the host here."""
        return self._channels["tool_position"]

    @cached_property
    def _channels(self) -> Tensors:
        return self._env.true_channels()


@terms.termination(outcome="success")
def carried_out(state: ArmState) -> Tensor:
    """Succeed when the named object, and no other, has stayed where the instruction asks."""
    return state.carried_out
