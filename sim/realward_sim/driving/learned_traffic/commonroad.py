"""Recorded traffic from CommonRoad scenarios."""

import importlib
import math
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

from realward_hardware.errors import InputError
from realward_hardware.roads.xml_file import label, read_xml
from realward_hardware.user_files import user_path
from realward_sim.driving.learned_traffic.samples import Samples

MAX_BYTES, MAX_FOLDER_BYTES = 100_000_000, 500_000_000
VERSIONS = ("2018b", "2020a")
STEP_SECONDS = (0.01, 1.0)  # the least and the most
_UNCERTAIN = ("*/intervalStart", "position/rectangle", "position/circle", "position/polygon")


class Recordings(NamedTuple):
    """The samples of a set of CommonRoad files, and which files were left out."""

    samples: Samples
    notes: list[str]  # one for each file that was left out


class NothingRecordedError(InputError):
    """A valid file that has nothing to learn from, as collections often include."""


def read_recordings(text: str) -> Recordings:
    """Read a CommonRoad XML file, or a folder with such files at any depth.

    A valid file with nothing to learn from is left out. Damaged files are refused, all in one
    error.
    """
    if not text.strip():  # it would name the working folder
        raise InputError("No recordings are named. Give a CommonRoad file, or a folder of them.")
    # A missing extra must not be reported as a damaged file.
    importlib.import_module("realward_sim.driving.learned_traffic.commonroad_elements")
    parts, empty, damaged = [], [], []
    for path in _files(user_path(text)):
        try:
            parts.append(_read(path))
        except NothingRecordedError as error:
            empty.append(str(error))
        except InputError as error:
            damaged.append(str(error))
    if damaged:
        raise InputError("\n  ".join(damaged))
    if not parts:
        raise InputError("\n  ".join([*empty, "Give scenarios with recorded vehicles."]))
    return Recordings(Samples.joined(parts), [f"Left out: {reason}" for reason in empty])


def _files(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            return [path]
        files = sorted(
            file
            for file in path.rglob("*.[xX][mM][lL]")
            if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts)
        )
        size = sum(file.stat().st_size for file in files)
    except OSError as error:
        raise InputError(f"Cannot read the recordings {path}: {error.strerror}.") from None
    if not files:
        raise InputError(f"{path} holds no .xml file. Give a folder of CommonRoad scenarios.")
    if size > MAX_FOLDER_BYTES:
        raise InputError(
            f"{path} has {size / 1e6:,.1f} MB of recordings, and the limit is "
            f"{MAX_FOLDER_BYTES / 1e6:,.1f} MB. Give a folder with fewer."
        )
    return files


def _read(path: Path) -> Samples:
    # These load the extra.
    from realward_sim.driving.learned_traffic.lanelets import read_network
    from realward_sim.driving.learned_traffic.moments import LEAST_FUTURE, moments
    from realward_sim.driving.learned_traffic.tracks import read_tracks

    root, name = read_scenario(path), str(path)
    if root.find("*/occupancySet") is not None:
        raise NothingRecordedError(f"{name} has set-based predictions, which are no recordings.")
    if root.find("*/trajectory/state") is None:
        raise NothingRecordedError(f"{name} has no trajectories.")
    if any(root.find(f"*/trajectory/state/{part}") is not None for part in _UNCERTAIN):
        raise NothingRecordedError(f"{name} has uncertain states, which are no recordings.")
    step_seconds = _step_seconds(root, name)
    tracks = read_tracks(root, name, step_seconds)
    if (samples := moments(read_network(root, name), tracks, step_seconds)) is None:
        raise NothingRecordedError(
            f"{name} has no motor vehicle that is recorded for {LEAST_FUTURE:g} s on end and "
            "heads along a lanelet."
        )
    return samples


def read_scenario(path: Path) -> Element:
    """Parse a CommonRoad file, dropping heights and the white space around values."""
    root = read_xml(path, "a recording", MAX_BYTES)
    if root.tag != "commonRoad":
        raise NothingRecordedError(
            f"{path} is no CommonRoad scenario: it starts with {label(root.tag)}."
        )
    if (version := root.get("commonRoadVersion", "").strip()) not in VERSIONS:
        raise NothingRecordedError(
            f"{path} has commonRoadVersion={version[:20]!r}. Convert it to {' or '.join(VERSIONS)}."
        )
    for element in root.iter():
        element.text = element.text and element.text.strip()
        for key, value in element.items():
            element.set(key, value.strip())
        if element.tag in ("point", "center"):
            for height in element.findall("z"):
                element.remove(height)
    return root


def _step_seconds(root: Element, name: str) -> float:
    text, (least, most) = root.get("timeStepSize", ""), STEP_SECONDS
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= most:
        raise InputError(
            f"{name} has timeStepSize={text[:20]!r}. Give seconds, from {least:g} to {most:g}."
        )
    return seconds
