"""The builder of vector C, and its lane arithmetic against NumPy's."""

import numpy as np
import pytest
import torch

from realward_hardware.errors import CheckError
from realward_sim.interfaces import c_builder, native

CPU = torch.device("cpu")
pytestmark = pytest.mark.skipif(c_builder.find_compiler() is None, reason="needs a C compiler")

MATHS = """#include "lanes.h"
KERNEL(maths, const float *x;  // a comment (with brackets);
       float *out; float offsets[2]; int size; int *firsts;) {
    a->firsts[first] = last;
    for (int i = first; i < last; i += LANES) {
        vf x = load_some(a->x + i, last - i), y = a->offsets[1] + vsin(7.f * x);
        vf results[] = {vexp(x), vlog(vabs(x)), vtanh(x), vsin(x), vcos(x), vsqrt(vabs(x)),
                        vfloor(x), vclamp(x, -1, 2), vatan2(y, x), y};
        for (int k = 0; k < 10; k++) store_some(a->out + k * a->size + i, results[k], last - i);
    }
}"""


def maths(x, threads=1):
    out, firsts = torch.zeros(10, len(x) + 1), torch.zeros(len(x), dtype=torch.int32)
    kernel = native.Library(MATHS).kernel(
        "maths", len(x), 16, x=x, out=out, offsets=(9, 0.25), size=len(x) + 1, firsts=firsts
    )
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        kernel()
    finally:
        torch.set_num_threads(before)
    assert not out[:, -1].any()  # nothing is written beyond the last item
    return out[:, :-1].numpy(), firsts


@pytest.mark.parametrize("lanes", [16, 8, 4])
def test_lane_arithmetic_agrees_with_numpy(lanes, monkeypatch):
    capability = {16: "AVX512", 8: "AVX2", 4: "DEFAULT"}[min(lanes, native.lanes())]
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    x = torch.linspace(-3, 3.1, 2003) ** 3
    got, x = maths(x)[0], x.double().numpy()
    wanted = [np.exp(x), np.log(abs(x)), np.tanh(x), np.sin(x), np.cos(x), np.sqrt(abs(x))]
    wanted += [np.floor(x), x.clip(-1, 2), np.arctan2(got[9], x)]
    np.testing.assert_allclose(got[:9], wanted, rtol=3e-7, atol=3e-7)
    np.testing.assert_allclose(got[9], 0.25 + np.sin(7 * x), atol=2e-5)


def test_threads_share_the_items_and_change_no_result():
    x = torch.linspace(1, 2, 100)
    (alone, one), (shared, three) = maths(x), maths(x, threads=3)
    assert (alone == shared).all()
    assert one[one > 0].tolist() == [100]
    assert three[three > 0].tolist() == ([32, 64, 100] if native._open_mp() else [100])


@pytest.mark.parametrize("x", [torch.zeros(4).double(), torch.zeros(8)[::2], np.zeros(4)])
def test_memory_of_another_layout_is_refused(x):
    with pytest.raises(TypeError, match="x must be contiguous float32"):
        maths(x)


def test_a_library_is_built_once_and_again_if_damaged_or_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "first"))
    files = {"a.c": '#include "a.h"\nint f(void) { return N + M; }', "a.h": "#define N 1"}
    assert c_builder.build(files, ["-DM=2"]).f() == 3
    (kept,) = c_builder.cache_folder().iterdir()
    assert c_builder.build(files, ["-DM=3"]).f() == 4
    assert c_builder.build(files | {"a.h": "#define N 5"}, ["-DM=2"]).f() == 7
    with monkeypatch.context() as patch:
        patch.setattr(c_builder.subprocess, "run", None)
        assert c_builder.build(files, ["-DM=2"]).f() == 3
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    c_builder.cache_folder().mkdir()
    (c_builder.cache_folder() / kept.name).write_bytes(kept.read_bytes()[:4096])
    assert c_builder.build(files, ["-DM=2"]).f() == 3
    monkeypatch.setenv("XDG_CACHE_HOME", str(kept))  # a file, so nothing can be kept under it
    assert c_builder.build(files, ["-DM=2"]).f() == 3


def test_without_a_compiler_nothing_runs_and_a_fault_is_quoted(monkeypatch):
    assert native.runs_on(CPU) and not native.runs_on(torch.device("cuda"))
    with pytest.raises(CheckError, match="nonsense"):
        native.Library("nonsense")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert not native.runs_on(CPU)
