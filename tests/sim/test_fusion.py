import math

import pytest
import torch
from torch.nn import functional

from helpers import CPU
from realward_sim.interfaces import native
from realward_sim.interfaces.fusion import UnfusableError, fuse

pytestmark = pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")
MATRIX, ORDER = torch.arange(12.0).view(4, 3) - 5, torch.tensor([3, 0, 0])


def worlds(count=37):
    """Not a whole number of vectors, with special values, and one input that is not contiguous."""
    random = torch.Generator().manual_seed(0)
    x, y = torch.randn(count, 4, generator=random), torch.randn(4, count, generator=random).T
    x[1, 0], x[2, 3], y[3, 1], x[4, 1] = math.nan, math.inf, math.nan, -math.inf
    return {"x": x, "y": y, "flag": torch.rand(count, generator=random) < 0.5}


def everything(given):
    x, y, flag = given.values()
    safe, edited = x.nan_to_num(0.5, 2.0, -2.0), x.clone()
    view = edited[:, 1:3]
    edited[:, 2] += y[:, 0]
    edited[:, 0].fill_(7)
    return {
        "arithmetic": (1 - x) * y / (2 + y.square()) - x.abs().sqrt() + (-safe).sign() + 3 / y,
        "curves": safe.sin() + safe.cos().exp() + safe.tanh() + torch.atan2(safe, 1 - safe),
        "rounding": torch.stack([safe.floor(), safe % 0.7, (3 * safe).long().float()], dim=1),
        "limits": torch.cat([x.clamp(-1, 1), x.maximum(y), x.clamp(max=y), x.relu()], dim=1),
        "folds": torch.stack([x.amax(dim=1), x.amin(dim=1), y.mean(dim=1), x.norm(dim=1)], dim=1),
        "logic": torch.stack([(x > y).any(dim=1) & ~flag, (x <= 1).all(dim=1) | flag], dim=1),
        "chosen": torch.where(flag[:, None], x, 0.25).masked_fill(y >= 0, -1) + y.bool(),
        "products": safe @ MATRIX + (safe @ MATRIX[:, 0])[:, None],
        "outer": torch.bmm(safe[:, :, None], safe[:, None]).transpose(1, 2)[:, 1:],
        "moved": functional.pad(x.index_select(1, ORDER) - y[:, ORDER].flip(1), (1, 2), value=4),
        "seen through a view": view,
        "repeated": y[:, :1, None].repeat(1, 3, 2),
    }


@pytest.mark.parametrize("as_loops", [False, True])
def test_a_fused_function_gives_what_torch_gives(as_loops, monkeypatch):
    if as_loops:
        monkeypatch.setattr("realward_sim.interfaces.fusion.kernel.LONGEST_STRAIGHT", 0)
    given = worlds()
    torch.testing.assert_close(fuse(everything, given)(given), everything(given), equal_nan=True)


def test_an_input_can_be_updated_in_place_and_a_misfit_is_refused():
    given = worlds()
    kernel = fuse(lambda g: {"x": g["x"].roll(1, 1)}, given)
    expected = given["x"].roll(1, 1)
    assert kernel(given, into=given)["x"] is given["x"]
    torch.testing.assert_close(given["x"], expected, equal_nan=True)
    for wrong in (given["x"].double(), given["x"][:, :3]):
        with pytest.raises(TypeError, match="x must be contiguous"):
            kernel({"x": wrong})


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x + torch.rand(1),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: MATRIX[x[:, 0].abs().clamp(max=1).long()],
        lambda x: x.cumsum(dim=1),
        lambda x: x.add(x, alpha=2),
        lambda x: x.T,
        lambda x: x.double(),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(slip):
    with pytest.raises(UnfusableError):
        fuse(lambda given: {"z": slip(given["x"])}, worlds())
