"""Stands in for CUDA graphs on a CPU: repeats operations on the same memory, without Python."""

import contextlib

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from realward_sim.engines.warp_engine import WorldKernel
from realward_sim.interfaces import graphs

_READS = {"aten::_local_scalar_dense", "aten::nonzero", "aten::equal"}


class _Graph(TorchDispatchMode):
    capturing = None

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.name() not in _READS, "A capture cannot read a value."
        result = operator(*args, **(kwargs or {}))
        generator = (kwargs or {}).get("generator")
        assert generator is None or generator._cdata in self.generators, "Not registered."
        if not (operator.is_view or torch.Tag.inplace_view in operator.tags):
            # A graph keeps addresses and shapes as they are now.
            kept = tree_map_only(torch.Tensor, torch.detach, (args, kwargs or {}, result))
            self.calls.append((lambda: operator(*kept[0], **kept[1]), kept[2]))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction():
            for call, captured in self.calls:
                for old, new in zip(tree_leaves(captured), tree_leaves(call()), strict=True):
                    if old is not None and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


class _Capturer:
    def __init__(self, device, generators):
        self._generators = {generator._cdata for generator in generators}

    @contextlib.contextmanager
    def aside(self):
        try:
            yield
        finally:
            if _Graph.capturing:
                self.end()

    def begin(self):
        _Graph.capturing = _Graph().__enter__()
        _Graph.capturing.generators = self._generators

    def end(self):
        graph, _Graph.capturing = _Graph.capturing, None
        graph.__exit__(None, None, None)
        return graph.replay


def pretend_graphs(monkeypatch):
    """From now on, a recording holds torch's operators and the launches of Warp's kernels."""
    launch = WorldKernel.__call__

    def recorded(kernel):
        launch(kernel)
        if _Graph.capturing:
            _Graph.capturing.calls.append((lambda: launch(kernel), None))

    monkeypatch.setattr(WorldKernel, "__call__", recorded)
    monkeypatch.setattr(graphs, "Capturer", _Capturer)
