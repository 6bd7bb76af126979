"""The statistics that LeRobot normalises with: computed, pooled over episodes, and read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.lerobot.contents import Episode
from realward_hardware.lerobot.files import read_lines, read_object, reading
from realward_hardware.lerobot.info import ACTION, STATE, STATS, Info, whole_number

Stats = dict[str, Array]
"""One feature's, by name: min, max, mean, std and, in most datasets, count and quantiles."""

MOMENTS = ("min", "max", "mean", "std")
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
EPISODE_STATS = "meta/episodes_stats.jsonl"


def of_values(values: Array) -> Stats:
    """The statistics of values, over their first axis."""
    values = values.reshape(len(values), *(values.shape[1:] or (1,)))
    floats = values.astype(np.float64)
    exact = values if values.dtype.kind in "iu" else floats
    stats = {"min": exact.min(0), "max": exact.max(0), "mean": floats.mean(0), "std": floats.std(0)}
    quantiles = np.quantile(floats, list(QUANTILES.values()), axis=0)
    return stats | {
        "count": np.array([len(values)]),
        **dict(zip(QUANTILES, quantiles, strict=True)),
    }


class ColourCounts:
    """Accumulates a histogram of each colour channel, from a grid of each image's pixels."""

    GRID = 64  # at least this many rows and columns are sampled

    def __init__(self) -> None:
        self._counts, self._images = np.zeros((3, 256), np.int64), 0

    def add(self, image: Array) -> None:
        """Count one (height, width, 3) RGB image."""
        step = max(min(image.shape[:2]) // self.GRID, 1)
        for colour, counts in enumerate(self._counts):
            counts += np.bincount(image[::step, ::step, colour].ravel(), minlength=256)
        self._images += 1

    def stats(self) -> Stats:
        """The statistics of each colour channel, scaled from 0 to 1 and shaped (3, 1, 1)."""
        levels, total = np.arange(256) / 255, self._counts[0].sum()
        below, mean = self._counts.cumsum(1), self._counts @ levels / total
        variance = (self._counts * (levels - mean[:, None]) ** 2).sum(1) / total
        ranks = {"min": 1, "max": total} | {name: q * total for name, q in QUANTILES.items()}
        stats = {name: levels[(below >= rank).argmax(1)] for name, rank in ranks.items()}
        stats |= {"mean": mean, "std": np.sqrt(variance)}
        shaped = {name: value.reshape(3, 1, 1) for name, value in stats.items()}
        return shaped | {"count": np.array([self._images])}


def pooled(parts: Sequence[Stats]) -> Stats:
    """Combine statistics. The quantiles are weighted means, as in LeRobot; the rest are exact."""
    counts = [part["count"].item() for part in parts]

    def weighted(values: list[Array]) -> Array:
        return np.average(values, axis=0, weights=counts)

    mean = weighted([part["mean"] for part in parts])
    shared = [name for name in QUANTILES if all(name in part for part in parts)]
    return {
        "min": np.min([part["min"] for part in parts], axis=0),
        "max": np.max([part["max"] for part in parts], axis=0),
        "mean": mean,
        "std": np.sqrt(weighted([p["std"] ** 2 + (p["mean"] - mean) ** 2 for p in parts])),
        "count": np.array([round(sum(counts))]),
        **{name: weighted([part[name] for part in parts]) for name in shared},
    }


def read_stats(info: Info, episodes: Sequence[Episode]) -> dict[str, Stats]:
    """A dataset's statistics by feature key. Those of the state and the action are required."""
    path = info.folder / (EPISODE_STATS if info.version == "v2.1" else STATS)
    if not path.is_file() and not (info.folder / STATS).is_file():
        raise InputError(f"The dataset has no statistics: {path} is missing.")
    if path.name.endswith(".json") or not path.is_file():
        with reading(info.folder / STATS):
            return _checked(info, read_object(info.folder / STATS), str(info.folder / STATS))
    with reading(path):
        rows = {whole_number(row, "episode_index"): row["stats"] for row in read_lines(path)}
        parts = [
            _checked(info, rows.get(episode.index, {}), f"Episode {episode.index} in {path}")
            for episode in episodes
        ]
        shared = [key for key in parts[0] if all(key in part for part in parts)]
        return {key: pooled([part[key] for part in parts]) for key in shared}


def _checked(info: Info, values: Mapping[str, Any], where: str) -> dict[str, Stats]:
    stats = {
        key: {name: np.array(value, np.float64, ndmin=1) for name, value in values[key].items()}
        for key, feature in info.features.items()
        if key in values and (feature.is_numeric or feature.is_camera)
    }
    for key in (key for key in (STATE, ACTION) if key in info.features):
        for name in MOMENTS:
            if (value := stats.get(key, {}).get(name)) is None:
                raise InputError(f"{where} is missing statistics: it has no {name} of {key}.")
            if value.shape != info.features[key].shape or not np.isfinite(value).all():
                raise InputError(
                    f"{where} has unusable statistics: the {name} of {key} should be finite "
                    f"numbers of shape {info.features[key].shape}."
                )
    return stats
