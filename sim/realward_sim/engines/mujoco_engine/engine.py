"""The interface of batched MuJoCo, as tasks use it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import mujoco
import torch
from torch import Tensor

from realward_hardware.channels import Array
from realward_sim.interfaces import graphs

STATE_FIELDS = ("qpos", "qvel", "qacc_warmstart")
VIEWS = (*STATE_FIELDS, "ctrl", "sensordata", "mocap_pos", "mocap_quat")
DIVERGED = 1e6  # no position or speed is this large


class Engine(ABC):
    """Batched MuJoCo. Its tensors are live views of MuJoCo's fields, with one row per world.

    They are float64 on `mujoco` and float32 on `mujoco_warp`. As in MuJoCo, `sensordata` describes
    the state before the last step. A world that diverges turns NaN; it is never reset silently.
    Models may have no state beyond STATE_FIELDS, such as actuator activations.
    """

    qpos: Tensor
    qvel: Tensor
    qacc_warmstart: Tensor
    ctrl: Tensor
    sensordata: Tensor
    mocap_pos: Tensor  # the task's to set, and to save
    mocap_quat: Tensor

    def __init__(self, model: mujoco.MjModel, device: torch.device) -> None:
        self.model = model
        self._rest_pose = torch.tensor(model.qpos0, dtype=torch.float32, device=device)

    @abstractmethod
    def set_model_fields(self, fields: Mapping[str, Array]) -> None:
        """Give each world its own values, (worlds, ...), of some model fields. This is slow."""

    @abstractmethod
    def live_model_fields(self, names: Sequence[str]) -> dict[str, Tensor]:
        """Return writable per-world views of model fields from which no constants are derived."""

    @abstractmethod
    def _advance(self, steps: int, wanted: Tensor | None) -> None: ...

    def step(self, steps: int = 1, wanted: Tensor | None = None) -> None:
        """Take physics steps, skipping worlds outside the mask `wanted` where that saves time."""
        # A NaN position crashes MuJoCo's height-field collisions, so such a world steps from rest.
        size = torch.maximum(self.qpos.abs().amax(dim=1), self.qvel.abs().amax(dim=1))
        diverged = ~(size < DIVERGED)
        self.place(diverged, self._rest_pose, 0.0)
        graphs.between(lambda: self._advance(steps, wanted))
        self.qpos.masked_fill_(diverged[:, None], torch.nan)

    def check(self) -> None:  # noqa: B027
        """Raise CheckError if a world has dropped contacts for lack of room. It waits for a GPU."""

    def place(self, worlds: Tensor, qpos: Tensor, qvel: Tensor | float) -> None:
        """Start the masked worlds from these rows, with no host round trip."""
        mask = worlds[:, None]
        self.qpos.copy_(torch.where(mask, qpos, self.qpos))
        self.qvel.copy_(torch.where(mask, qvel, self.qvel))
        self.qacc_warmstart.masked_fill_(mask, 0.0)

    def state_dict(self) -> dict[str, Tensor]:
        """Return a copy of every world's physical state, if `check` finds it sound."""
        self.check()
        return {name: getattr(self, name).clone() for name in STATE_FIELDS}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state_dict` returned."""
        for name in STATE_FIELDS:
            getattr(self, name).copy_(state[name])
