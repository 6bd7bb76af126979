"""Realward's own MCAP recordings."""

from pathlib import Path

from realward.identification.log import Log, Signal, control_of
from realward.identification.signals import kinds
from realward_hardware.errors import InputError
from realward_hardware.recording.format import METADATA
from realward_hardware.recording.reader import Recording

MARK = METADATA.encode() + b" "  # the header names the library that wrote the file


def read(path: Path) -> Log:
    """Read the signals that a fit can use, and the supervisor's modes."""
    recording, signals = Recording.read(path), {}
    for name, track in recording.tracks.items():
        if name in kinds():
            if track.channel and len(track.channel.shape) > 1:
                raise InputError(
                    f"its {name} is in chunks, of which only parts were played. Give the driver's "
                    "recording, or that of realward-excite"
                )
            labels = track.channel.labels if track.channel else ()
            signals[name] = Signal.tidy(name, track.arrived, track.values, labels)
    target = recording.tracks.get("joint_target")
    notes = ["The recording was cut short; what is whole was read."] if recording.cut_short else []
    robot, control = recording.about["robot"], control_of(recording.modes)
    channel = target.channel if target else None
    return Log(str(path), signals, control, channel, robot, notes, supervised=True)
