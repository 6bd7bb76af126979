"""The part of `mujoco.batch` that the CPU back end uses, for releases of MuJoCo without it.

Isaac Lab pins such a release, and an export there is still checked in our own task.
"""

import copy

import mujoco
import numpy as np

from realward_hardware.channels import Array


class SimulationError(RuntimeError):
    """MuJoCo raised a fatal error in the simulations `ids`."""

    def __init__(self, ids: Array) -> None:
        super().__init__(f"MuJoCo raised in the simulations {ids}.")
        self.ids = ids


class Batch:
    """A stand-in for `mujoco.batch.Batch` on one thread, with a model for each simulation."""

    def __init__(self, model: mujoco.MjModel, nsim: int, nthread: int) -> None:
        self._models = [copy.copy(model) for _ in range(nsim)]
        self._data = mujoco.MjData(model)
        self._bound: dict[str, Array] = {}
        self._expanded: dict[str, Array] = {}
        self.warning = np.zeros((nsim, len(self._data.warning), 2), int)  # only counts, at [..., 1]

    def bind(self, name: str) -> Array:
        """Return a live array of a field of MjData, with a row per simulation."""
        if name not in self._bound:
            self._bound[name] = np.stack([getattr(self._data, name)] * len(self._models))
        return self._bound[name]

    def expand(self, name: str) -> Array:
        """Return a live array of a field of MjModel, with a row per simulation."""
        if name not in self._expanded:
            self._expanded[name] = np.stack([getattr(model, name) for model in self._models])
        return self._expanded[name]

    def set_const(self) -> None:
        """Recompute each model's derived constants after its fields have changed."""
        for index in range(len(self._models)):
            mujoco.mj_setConst(self._model(index), self._data)

    def step(self, ids: Array | None, steps: int) -> None:
        """Step the simulations `ids`, or all of them."""
        failed = []
        for index in range(len(self._models)) if ids is None else ids:
            for name, rows in self._bound.items():
                getattr(self._data, name)[:] = rows[index]
            self._data.warning.number[:] = 0
            try:
                mujoco.mj_step(self._model(index), self._data, steps)
            except mujoco.FatalError:
                mujoco.mj_resetData(self._models[index], self._data)
                failed.append(index)
                continue
            self.warning[index, :, 1] += self._data.warning.number
            for name, rows in self._bound.items():
                rows[index] = getattr(self._data, name)
        if failed:
            raise SimulationError(np.array(failed))

    def _model(self, index: int) -> mujoco.MjModel:
        for name, rows in self._expanded.items():
            getattr(self._models[index], name)[:] = rows[index]
        return self._models[index]
