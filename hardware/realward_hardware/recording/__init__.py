"""Recordings: MCAP files of standard ROS 2 messages, one topic for each channel."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from realward_hardware.channels import Channel
from realward_hardware.manifest import Manifest
from realward_hardware.user_files import user_path

if TYPE_CHECKING:
    from realward_hardware.recording.writer import Recorder


def open_recorder(
    path: str,
    manifest: Manifest,
    channels: Iterable[Channel],
    source: Literal["policy", "driver"],
    urdf: str = "",
) -> Recorder | None:
    """Start a recording at `path`. An empty path gives None, and needs no `record` extra."""
    if not path:
        return None
    from realward_hardware.recording.writer import Recorder

    return Recorder(user_path(path), manifest, channels, source, urdf)
