"""The CPU back end: `mujoco.batch`, on as many threads as torch uses."""

import warnings
from collections.abc import Mapping

import mujoco
import numpy as np
import torch

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.mujoco_engine.engine import Engine

try:
    from mujoco import batch
except ImportError:
    raise InputError(
        f"sim=mujoco needs mujoco.batch, which MuJoCo {mujoco.__version__} lacks. Upgrade MuJoCo."
    ) from None


class CpuEngine(Engine):
    def __init__(self, model: mujoco.MjModel, worlds: int) -> None:
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_AUTORESET)
        # Diverged worlds are counted by the task. MuJoCo would also litter MUJOCO_LOG.TXT.
        log = mujoco.MjLogConfig.get()
        log.logto_file = log.logto_console = False
        log.set()
        super().__init__(model, torch.device("cpu"))
        self._batch = batch.Batch(model, worlds, min(worlds, torch.get_num_threads()))
        with warnings.catch_warnings():  # torch has no read-only tensors, and says so
            warnings.simplefilter("ignore", UserWarning)
            self.qpos, self.qvel, self.qacc_warmstart, self.ctrl, self.sensordata = (
                torch.from_numpy(self._batch.bind(name))
                for name in ("qpos", "qvel", "qacc_warmstart", "ctrl", "sensordata")
            )

    def set_model_fields(self, fields: Mapping[str, Array]) -> None:
        for name, values in fields.items():
            self._batch.expand(name)[:] = values
        kept = self.state_dict()
        self._batch.set_const()
        self.load_state_dict(kept)

    def _advance(self) -> None:
        try:
            self._batch.step()
        except batch.SimulationError as error:
            self.qpos[torch.from_numpy(error.ids).long()] = np.nan
