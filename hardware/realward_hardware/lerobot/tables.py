"""The files of format v3.0, in the form that LeRobot's own loader expects."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from realward_hardware.channels import Array
from realward_hardware.lerobot.contents import PANDAS_INDEX
from realward_hardware.lerobot.images import PIXEL_FORMAT
from realward_hardware.lerobot.info import Feature

BOOKKEEPING = {"timestamp": Feature("float32", (1,))} | dict.fromkeys(
    ("frame_index", "episode_index", "index", "task_index"), Feature("int64", (1,))
)
NUMBERED_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def empty_info(
    features: Mapping[str, Feature], fps: int, robot_type: str | None, codec: str
) -> dict[str, Any]:
    """The `info.json` of a dataset that has no episodes yet."""
    described: dict[str, dict[str, Any]] = {}
    for key, feature in {**features, **BOOKKEEPING}.items():
        names = ["height", "width", "channels"] if feature.is_camera else list(feature.names)
        described[key] = {"dtype": feature.dtype, "shape": feature.shape, "names": names or None}
        if feature.dtype == "video":
            video: dict[str, Any] = dict(zip(names, feature.shape, strict=True))
            video |= {"codec": codec, "pix_fmt": PIXEL_FORMAT, "is_depth_map": False, "fps": fps}
            described[key]["info"] = {f"video.{k}": v for k, v in video.items()}
            described[key]["info"]["has_audio"] = False
    has_video = any(feature.dtype == "video" for feature in features.values())
    return {
        "codebase_version": "v3.0",
        "robot_type": robot_type,
        **dict.fromkeys(("total_episodes", "total_frames", "total_tasks"), 0),
        "chunks_size": 1000,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": fps,
        "splits": {},
        "data_path": f"data/{NUMBERED_FILE}.parquet",
        "video_path": f"videos/{{video_key}}/{NUMBERED_FILE}.mp4" if has_video else None,
        "features": described,
    }


def number_column(values: Array) -> pa.Array:
    """(rows,) or (rows, n) numbers as an Arrow column."""
    flat = pa.array(values.ravel())
    return flat if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, values.shape[1])


def image_column(files: Sequence[bytes]) -> pa.Array:
    """PNG files as an Arrow column, in the layout of Hugging Face's `Image` feature."""
    cells = [{"bytes": file, "path": f"frame-{row:06d}.png"} for row, file in enumerate(files)]
    return pa.array(cells, _IMAGE)


def task_table(tasks: Sequence[str]) -> pa.Table:
    """The table of tasks, with each text in the pandas index, where LeRobot reads it."""
    columns = [
        {"name": name, "field_name": field, "pandas_type": kind, "numpy_type": dtype}
        | {"metadata": None}
        for name, field, kind, dtype in (
            ("task_index", "task_index", "int64", "int64"),
            (None, PANDAS_INDEX, "unicode", "object"),
        )
    ]
    pandas = {"index_columns": [PANDAS_INDEX], "column_indexes": [], "columns": columns}
    table = {"task_index": list(range(len(tasks))), PANDAS_INDEX: list(tasks)}
    return pa.table(table, metadata={"pandas": json.dumps(pandas)})
