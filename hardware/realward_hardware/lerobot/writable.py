"""Validates what goes into a dataset: its features, frames and tasks, and an appended layout."""

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.lerobot import tables
from realward_hardware.lerobot.files import reading
from realward_hardware.lerobot.images import ENCODERS
from realward_hardware.lerobot.info import INFO, Feature, Info
from realward_hardware.perception.images import MAX_SIDE

MIN_VIDEO_SIDE = 16


def require_task(task: str) -> None:
    """Raise InputError if the task is blank, or is not valid Unicode."""
    if not task.strip() or any("\ud800" <= character <= "\udfff" for character in task):
        raise InputError(f"An episode needs a task in words, not {task!r}.")


def codec_of(info: Info, key: str) -> str:
    """The codec of a video feature. Raises InputError if Realward cannot write it."""
    with reading(info.folder / INFO):
        codec = info.values["features"][key].get("info", {}).get("video.codec", "h264")
        if codec not in ENCODERS:
            raise InputError(f"{key} in {info.folder} is {codec}. Realward writes h264 and av1.")
    return codec


def require_writable(key: str, feature: Feature) -> None:
    """Raise InputError unless the feature is a vector or a camera that can be stored."""
    shape = feature.shape
    if key in tables.BOOKKEEPING or "/" in key:
        raise InputError(f"{key!r} cannot be a feature's key in a LeRobot dataset.")
    if not feature.is_camera and not (feature.is_numeric and len(shape) == 1):
        raise InputError(f"{key} is {feature.dtype} {shape}: neither a camera nor a vector.")
    if feature.is_camera and not (shape[2:] == (3,) and 1 <= min(shape) <= max(shape) <= MAX_SIDE):
        raise InputError(f"{key} has the shape {shape}, not (height, width, 3) up to {MAX_SIDE}.")
    if feature.dtype == "video" and any(side % 2 or side < MIN_VIDEO_SIDE for side in shape[:2]):
        raise InputError(f"{key} is {shape}. Video needs even sides, of {MIN_VIDEO_SIDE} or more.")


def require_same_layout(found: Info, wanted: Info) -> None:
    """Raise InputError unless episodes laid out as `wanted` can be appended to `found`."""
    pairs: dict[str, tuple[object, object]] = {
        "format": (found.version, wanted.version),
        "rate": (found.fps, wanted.fps),
    }
    for key in {**found.features, **wanted.features}:
        pairs[key] = found.features.get(key, "absent"), wanted.features.get(key, "absent")
    for what, (theirs, ours) in pairs.items():
        if theirs != ours:
            raise InputError(
                f"Cannot append to {found.folder}: its {what} is {theirs}, and that of the new "
                f"episodes is {ours}."
            )
    for key in found.keys("video"):
        codec_of(found, key)


def checked_value(key: str, feature: Feature, given: Array) -> Array:
    """One frame's value of a feature, validated and converted to its dtype."""
    value = np.asarray(given)
    if feature.is_camera:
        if value.dtype != np.uint8 or value.shape != feature.shape:
            raise InputError(f"{key} is {value.dtype} {value.shape}, not uint8 {feature.shape}.")
        return np.ascontiguousarray(value)
    value = np.array(value, feature.dtype, ndmin=1)
    if value.shape != feature.shape or not np.isfinite(value).all():
        raise InputError(f"{key} should be {feature.shape[0]} finite numbers, not {given}.")
    return value[0] if feature.shape == (1,) else value
