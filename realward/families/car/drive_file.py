"""Carries the referee's record of a drive from the twin's process to the rehearsal's."""

import dataclasses
import json
from collections import deque
from pathlib import Path

import numpy as np

from realward.artifacts.folders import write_atomically
from realward_sim.driving.records import Drive, Infraction, RouteRecord, Trip

NAME = "drive.json"


def write(folder: Path, drive: Drive) -> None:
    """Save a drive in `folder`, without its trip."""
    parts = vars(drive) | {"trip": None, "frames": list(drive.frames)}
    parts |= {"record": dataclasses.asdict(drive.record)}
    write_atomically(folder / NAME, json.dumps(parts, default=lambda x: x.tolist()).encode())


def read(folder: Path, trip: Trip) -> Drive:
    """Load the drive of this trip from `folder`."""
    parts = json.loads((folder / NAME).read_bytes())
    events = [
        Infraction(**event | {"position": tuple(event["position"])})
        for event in parts["record"]["infractions"]
    ]
    record = RouteRecord(**parts["record"] | {"infractions": events})
    frames = deque(
        {name: np.array(value) for name, value in row.items()} for row in parts["frames"]
    )
    return Drive(**parts | {"trip": trip, "record": record, "frames": frames})
