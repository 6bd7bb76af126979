"""Makes a CPU act as a host and a GPU, so that faults of the CUDA path show without one.

Code is given DEVICE, which is the CPU under another name. Memory is the host's if it came from
NumPy or was made without naming DEVICE. What Warp and MuJoCo own counts as the device's.
Generators, streams, and whatever happens inside a kernel or a backward pass are not seen.
"""

import sys
from collections import Counter
from pathlib import Path

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors
from torch.utils._pytree import tree_leaves

from realward_sim.engines.mujoco_engine import Engine

DEVICE = torch.device("cpu", 0)
_FROM_NUMPY = torch.from_numpy
_FACTORIES = _device_constructors() | {torch.randint, torch.randperm, torch.frombuffer}
_READS = {"item", "tolist", "numpy", "__array__", "__bool__", "__int__", "__float__", "__index__"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "bincount", "equal"}
_INDEXING = {"__getitem__", "__setitem__"}
_EITHER_SIDE = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}
# The engines' own memory, which on a GPU would be there.
_ENGINES = ("/warp/", "/mujoco_warp/", "/mujoco_engine/cpu.py")
_ENGINE_SET_UP = Engine.__init__.__code__  # the CPU back end gives it no device of ours


def _caller():
    frame = sys._getframe(1)
    while frame.f_code.co_filename == __file__ or "/torch/" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_code


def _in_an_engine():
    code = _caller()
    return code is _ENGINE_SET_UP or any(part in code.co_filename for part in _ENGINES)


def _on_host(tensor):
    return getattr(tensor.untyped_storage(), "on_host", False)


def _placed(result, on_host):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_host = on_host
    return result


def _index_travels(index):
    """A list is copied to the device, and a lone number on the device is read from it."""
    return any(
        isinstance(part, list) or (isinstance(part, Tensor) and not (part.ndim or _on_host(part)))
        for part in (index if isinstance(index, tuple) else [index])
    )


class TwoDevices(TorchFunctionMode):
    """`faults` counts what CUDA would refuse, and `trips` the calls that would go through the host.

    Both are by "file:function operation".
    """

    def __init__(self):
        super().__init__()
        self.faults, self.trips = Counter(), Counter()

    def __enter__(self):
        torch.from_numpy = self._from_numpy  # a mode is not told of this one
        return super().__enter__()

    def __exit__(self, *error):
        torch.from_numpy = _FROM_NUMPY
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__" and getattr(function.__self__, "__name__", "") == "device":
            return function(*args) if _on_host(args[0]) else DEVICE
        result = function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if name in ("to", "cpu"):
            if "/torch/nn/utils/" in sys._getframe(1).f_code.co_filename:
                return result  # clipping moves norms to the device that C++ names, which is "cpu"
            return self._moved(name, args[0], result, [*args[1:], *kwargs.values()], kwargs)
        if function in _FACTORIES or (name.endswith("_like") and "device" in kwargs):
            if name in ("tensor", "as_tensor") and kwargs.get("device") == DEVICE:
                self._note(self.trips, name)
            return _placed(result, kwargs.get("device") != DEVICE and not _in_an_engine())
        if name.endswith("_like"):
            return _placed(result, _on_host(args[0]))
        if not tensors:
            return result
        if all(map(_on_host, tensors)):
            return _placed(result, True)
        if name in _INDEXING and _index_travels(args[1]):
            self._note(self.trips, name)
        else:
            self._check(name, tensors)
        return result

    def _from_numpy(self, array):
        with torch._C.DisableTorchFunction():
            return _placed(_FROM_NUMPY(array), not _in_an_engine())

    def _moved(self, name, source, result, targets, options):
        to_host = True if name == "cpu" else _on_host(source)
        for target in targets:
            if isinstance(target, Tensor):
                to_host = _on_host(target)
            elif isinstance(target, torch.device | str):
                to_host = target != DEVICE
        if to_host != _on_host(source):
            if to_host or not options.get("non_blocking"):  # an upload can be queued
                self._note(self.trips, name)
            result = result.clone()
        return _placed(result, to_host)

    def _check(self, name, tensors):
        """At least one of the tensors is on the device."""
        first, *others = tensors
        masked = name in _INDEXING and any(t.dtype == torch.bool for t in others[:1])
        if name in ("numpy", "__array__"):
            self._note(self.faults, name)
        elif name in _READS | _SIZED_BY_VALUES or (masked and name == "__getitem__"):
            self._note(self.trips, name)
        elif any(_on_host(tensor) and tensor.ndim for tensor in tensors):  # scalars may mix
            copies = name in _EITHER_SIDE or (name in _INDEXING and not _on_host(first))
            self._note(self.trips if copies else self.faults, name)
        elif masked and len(others) > 1:
            self._note(self.trips, name)

    def _note(self, counter, name):
        if not _in_an_engine():
            code = _caller()
            counter[f"{Path(code.co_filename).name}:{code.co_name} {name}"] += 1
