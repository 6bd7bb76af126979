"""Standardises, summarises and shuffles tables of rows, each in one pass over memory."""

import math
from array import array

import torch
from torch import Tensor

from realward_policies.kernels.arithmetic import in_use, suits
from realward_policies.ranks import Ranks
from realward_sim.interfaces import Tensors

_LEAST = 2**9  # numbers in a table, below which torch is as quick
_LEAST_SHARE = 2**15  # numbers that make another thread worth waking


def standardised(values: Tensor, mean: Tensor, scale: Tensor, limit: float | None) -> Tensor:
    """(values - mean) * scale along the last axis, within ±`limit`."""
    arithmetic = in_use()
    if not (arithmetic and _is_table(values) and values.shape[-1:] == mean.shape and suits(mean)):
        scaled = (values - mean) * scale
        return scaled.clamp(-limit, limit) if limit else scaled
    x, width = values if values.dim() == 2 else values.flatten(0, -2), values.shape[-1]
    y = x.new_empty(values.shape)
    given = {"x": x, "x_row": x.stride(0), "width": width, "mean": mean, "scale": scale, "y": y}
    given["limit"] = limit or math.inf
    arithmetic.run("rows.c", "standardise", x.shape[0], given, least_share=_LEAST_SHARE // width)
    return y


def moments(rows: Tensor, keep: Tensor | None, ranks: Ranks) -> tuple[int, Tensor, Tensor]:
    """The count, the mean and the variance of all workers' rows, or of those that they `keep`."""
    arithmetic = in_use() if ranks.count == 1 else None
    if not (arithmetic and _is_table(rows) and (keep is None or _masks(keep, rows))):
        rows = rows if keep is None else rows[keep]
        mean = ranks.mean(rows)
        return ranks.total(len(rows)), mean, ranks.mean((rows - mean).square())
    width, count = rows.shape[-1], torch.zeros((), dtype=torch.int64)
    mean, variance = rows.new_zeros(2, width)
    given = {"x": rows.contiguous(), "rows": rows.numel() // width, "width": width, "count": count}
    given |= {"keep": None if keep is None else keep.contiguous(), "mean": mean}
    given |= {"variance": variance, "sums": torch.zeros(2, width, dtype=torch.float64)}
    arithmetic.run("rows.c", "moments", 1, given)
    return int(count), mean, variance


def masked_moments(rows: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As `moments` for one worker, but the count stays on the device. With no rows, all are 0."""
    rows, keep = rows.flatten(0, -2), keep.reshape(-1, 1)
    count = keep.sum()
    mean = rows.where(keep, 0.0).sum(dim=0) / count.clamp(min=1)
    return count, mean, (rows - mean).where(keep, 0.0).square().sum(dim=0) / count.clamp(min=1)


def with_reflection(values: Tensor, index: Tensor, sign: Tensor) -> Tensor:
    """Stack the values and `values[..., index] * sign` along a new first axis."""
    arithmetic = in_use()
    if not (arithmetic and _is_table(values) and values.shape[-1:] == index.shape and suits(sign)):
        return torch.stack([values, values.index_select(-1, index) * sign])
    width, y = values.shape[-1], values.new_empty((2, *values.shape))
    rows = values.numel() // width
    given = {"x": values.contiguous(), "rows": rows, "width": width, "index": index, "sign": sign}
    arithmetic.run(
        "rows.c", "both_sides", rows, given | {"y": y}, least_share=_LEAST_SHARE // width
    )
    return y


def chosen_rows(columns: Tensors, chosen: Tensor, axis: int = 0) -> dict[str, Tensor]:
    """A copy of each column's entries at the indices `chosen`, along `axis`."""
    arithmetic = in_use()
    if not (arithmetic and axis == 0 and _can_choose(columns, chosen)):
        return {name: column.index_select(axis, chosen) for name, column in columns.items()}
    rows, table, copies = chosen.shape[0], array("q"), {}
    for name, column in columns.items():
        copy = copies[name] = column.new_empty((rows, *column.shape[1:]))
        table.extend((column.data_ptr(), copy.data_ptr(), copy.nbytes // rows))
    given = {"columns": table.buffer_info()[0], "count": len(copies), "chosen": chosen.contiguous()}
    share = 4 * _LEAST_SHARE // max(1, sum(table[2::3]))
    arithmetic.run("rows.c", "choose", rows, given, least_share=share)
    return copies


def _is_table(values: Tensor) -> bool:
    large = values.dim() > 1 and values.numel() >= _LEAST and values.stride(-1) == 1
    return large and not values.requires_grad and suits(values)


def _masks(keep: Tensor, rows: Tensor) -> bool:
    return keep.is_cpu and keep.dtype is torch.bool and keep.shape == rows.shape[:-1]


def _can_choose(columns: Tensors, chosen: Tensor) -> bool:
    if not (chosen.is_cpu and chosen.dtype is torch.int64 and chosen.dim() == 1 and len(chosen)):
        return False
    low, high = map(int, chosen.aminmax())
    plain = (c.is_cpu and c.is_contiguous() and not c.requires_grad for c in columns.values())
    return all(plain) and low >= 0 and all(high < c.shape[0] for c in columns.values())
