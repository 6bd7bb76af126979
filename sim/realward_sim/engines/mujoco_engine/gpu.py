"""The GPU back end: MuJoCo Warp, with each step replayed as one CUDA graph.

It also runs on a CPU, slowly, which is how tests compare it with the other back end.
"""

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import mujoco
import mujoco_warp
import torch
import warp as wp
from typing_extensions import override

from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_sim.engines.mujoco_engine.engine import VIEWS, Engine
from realward_sim.engines.warp_engine import warp_device

CONTACTS_PER_GEOM = 8  # a sphere on a height field touches several of its prisms
ROWS_PER_CONTACT = 4  # of a pyramidal cone with three dimensions
STEPS_PER_CHECK = 1000  # of the buffers, for a user's loop that never calls `check`
_FLAG = mujoco_warp.OverflowType
_FULL = _FLAG.NEFC | _FLAG.NJMAX_NNZ | _FLAG.BROADPHASE | _FLAG.NARROWPHASE | _FLAG.CCD

# MuJoCo Warp turns adjoints off in all its other modules. They only lengthen compiling.
wp.set_module_options({"enable_backward": False}, inspect.getmodule(mujoco_warp.set_const))


class WarpEngine(Engine):
    """Batched MuJoCo on MuJoCo Warp, in float32."""

    def __init__(self, model: mujoco.MjModel, worlds: int, device: torch.device) -> None:
        super().__init__(model, device)
        self._device, self._warp_device = device, warp_device(device)
        self._graph: Any = None
        # Graphs cannot be captured on torch's default stream, so the engine has one of its own.
        self._stream = wp.Stream(self._warp_device) if device.type == "cuda" else None
        contacts = model.ngeom * (CONTACTS_PER_GEOM if model.nhfield else 2)
        with self._synchronised():
            self._put_model()
            self._data = mujoco_warp.make_data(
                model, worlds, nconmax=contacts, njmax=ROWS_PER_CONTACT * contacts + 2 * model.nv
            )
        for name in VIEWS:
            setattr(self, name, wp.to_torch(getattr(self._data, name)))
        self._worlds, self._unchecked = worlds, 0
        self._overflow = wp.to_torch(self._data.overflow)

    @override
    def set_model_fields(self, fields: Mapping[str, Array]) -> None:
        # set_const derives these from the masses, so each world needs its own.
        derived = ("body_subtreemass", "body_invweight0", "dof_invweight0", "actuator_acc0")
        kept = self.state_dict()
        with self._synchronised():
            self._put_model(batch_sizes=dict.fromkeys([*fields, *derived], self._worlds))
            for name, values in fields.items():
                getattr(self._model, name).assign(values.astype("float32"))
            mujoco_warp.set_const(self._model, self._data)
            # A first step compiles the kernels, which cannot happen while capturing.
            mujoco_warp.step(self._model, self._data)
        self.load_state_dict(kept)
        self._overflow.zero_()  # that step was from wherever the worlds happened to be
        self._graph = None

    @override
    def live_model_fields(self, names: Sequence[str]) -> dict[str, torch.Tensor]:
        shared = {name: getattr(self.model, name)[None] for name in names}
        self.set_model_fields({name: row.repeat(self._worlds, 0) for name, row in shared.items()})
        return {name: wp.to_torch(getattr(self._model, name)) for name in names}

    def _put_model(self, **options: Any) -> None:
        self._model = mujoco_warp.put_model(self.model, **options)
        # Models cap the solver's iterations on purpose, and kernels would print at each cap.
        # MuJoCo Warp 3.12 can only turn all such lines off, so `check` stands in for them.
        self._model.opt.warn_overflow = False

    @override
    def check(self) -> None:
        self._unchecked = 0
        flags = [flag for flag in (self._overflow & int(_FULL)).tolist() if flag]
        if flags:
            raise CheckError(
                f"MuJoCo Warp ran out of room for contacts in {len(flags)} worlds "
                f"({_FLAG(flags[0]).name}), so their physics is wrong. Use device=cpu, or a model "
                "with fewer collision shapes."
            )

    def _advance(self, steps: int, wanted: torch.Tensor | None) -> None:
        if self._unchecked >= STEPS_PER_CHECK:
            self.check()
        self._unchecked += steps
        with self._synchronised():
            if self._stream is None:
                for _ in range(steps):
                    mujoco_warp.step(self._model, self._data)
                return
            if self._graph is None:
                with wp.ScopedCapture() as capture:
                    mujoco_warp.step(self._model, self._data)
                self._graph = capture.graph
            for _ in range(steps):
                wp.capture_launch(self._graph)

    @contextlib.contextmanager
    def _synchronised(self) -> Iterator[None]:
        """Order Warp's work after torch's, and torch's after Warp's, without blocking the host."""
        if self._stream is None:
            with wp.ScopedDevice(self._warp_device):
                yield
            return
        ours, theirs = wp.stream_to_torch(self._stream), torch.cuda.current_stream(self._device)
        ours.wait_stream(theirs)
        with wp.ScopedStream(self._stream, sync_enter=False):
            yield
        theirs.wait_stream(ours)
