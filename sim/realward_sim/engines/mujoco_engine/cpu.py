"""The CPU back end: `mujoco.batch`, on as many threads as torch uses."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np
import torch
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_sim.engines.mujoco_engine.engine import VIEWS, Engine

try:
    from mujoco import batch
except ImportError:
    from realward_sim.engines.mujoco_engine import sequential as batch

_log = logging.getLogger(__name__)
_FULL = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]


class CpuEngine(Engine):
    """Batched MuJoCo on CPU threads, in float64."""

    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        # Diverged worlds are counted by the task. MuJoCo would also litter MUJOCO_LOG.TXT.
        log = mujoco.MjLogConfig.get()
        log.logto_file = log.logto_console = False
        log.set()
        super().__init__(model, torch.device("cpu"))
        if worlds > 1 and not hasattr(mujoco, "batch"):
            _log.warning(
                "Note: MuJoCo %s lacks mujoco.batch, so worlds step one by one, which is slow.",
                mujoco.__version__,
            )
        self._batch = batch.Batch(model, worlds, min(worlds, torch.get_num_threads()))
        with warnings.catch_warnings():  # torch has no read-only tensors, and says so
            warnings.simplefilter("ignore", UserWarning)
            for name in VIEWS:
                setattr(self, name, torch.from_numpy(self._batch.bind(name)))

    @override
    def set_model_fields(self, fields: Mapping[str, Array]) -> None:
        for name, values in fields.items():
            self._batch.expand(name)[:] = values
        kept = self.state_dict()
        self._batch.set_const()
        self.load_state_dict(kept)

    @override
    def live_model_fields(self, names: Sequence[str]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(self._batch.expand(name)) for name in names}

    @override
    def check(self) -> None:
        if worlds := self._batch.warning[:, _FULL, 1].any(axis=1).sum():
            raise CheckError(
                f"MuJoCo ran out of room for contacts in {worlds} worlds, so their physics is "
                "wrong. Use a model with fewer collision shapes."
            )

    def _advance(self, steps: int, wanted: torch.Tensor | None) -> None:
        try:
            self._batch.step(None if wanted is None else np.flatnonzero(wanted.numpy()), steps)
        except batch.SimulationError as error:
            self.qpos[torch.from_numpy(error.ids).long()] = np.nan
