"""The CARLA leaderboard's route files, in the layout of version 1 or 2."""

import math
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.planner import MAX_KEYPOINTS
from realward_hardware.roads.xml_file import label, read_xml

MAX_BYTES, MAX_ROUTES = 20_000_000, 10_000
LARGEST = 1e7  # of any number


@dataclass(frozen=True, eq=False)
class RouteEntry:
    """One route of a route file, before it is planned on a map."""

    id: str
    town: str
    keypoints: Array  # (n, 3) m, in the map's frame; z is NaN where the file has none
    weather: list[tuple[float, dict[str, float]]]  # by percentage of the route, in order
    scenarios: tuple[str, ...]  # the type of each


def read_routes(path: Path) -> list[RouteEntry]:
    """Read a route file, converting CARLA's left-handed positions to the map's frame."""
    root = read_xml(Path(path), "a route file", MAX_BYTES)
    if root.tag != "routes":
        raise InputError(
            f"{path} is not a leaderboard route file: it starts with {label(root.tag)}, "
            "not <routes>."
        )
    routes = list(root.iter("route"))
    if not 1 <= len(routes) <= MAX_ROUTES:
        raise InputError(
            f"{path}: <routes> needs 1 to {MAX_ROUTES:,} <route> elements, and has {len(routes):,}."
        )
    entries: dict[str, RouteEntry] = {}
    for number, route in enumerate(routes, 1):
        name = _text(route, "id", f"{path}: <route> number {number}")
        where = f"{path}: {label('route', name)}"
        if name in entries:
            raise InputError(f"{where} appears twice. Give each route its own id.")
        scenarios = tuple(
            _text(scenario, "type", f"{where}, <scenario> number {i}")
            for i, scenario in enumerate(route.iterfind("scenarios/scenario"), 1)
        )
        town = _text(route, "town", where)
        entries[name] = RouteEntry(
            name, town, _keypoints(route, where), _weather(route, where), scenarios
        )
    return list(entries.values())


def _keypoints(route: Element, where: str) -> Array:
    old, new = route.findall("waypoint"), route.findall("waypoints/position")
    if old and new:
        raise InputError(f"{where} has both <waypoint> and <waypoints>. Keep one layout.")
    elements = old or new
    if not 2 <= len(elements) <= MAX_KEYPOINTS:
        raise InputError(
            f"{where} needs 2 to {MAX_KEYPOINTS:,} keypoints, and has {len(elements):,}. "
            "Each is a <waypoint>, or a <position> inside <waypoints>."
        )
    rows = []
    for i, element in enumerate(elements, 1):
        here = f"{where}, <{element.tag}> number {i}"
        z = _number(element, "z", here) if "z" in element.attrib else math.nan
        # CARLA's y points the other way from OpenDRIVE's.
        rows.append((_number(element, "x", here), -_number(element, "y", here), z))
    return np.array(rows)


def _weather(route: Element, where: str) -> list[tuple[float, dict[str, float]]]:
    weather = []
    for i, element in enumerate(route.iter("weather"), 1):
        here = f"{where}, <weather> number {i}"
        # Some version 1 files give the weather a name as well as its values.
        values = {key: _number(element, key, here) for key in element.attrib if key != "id"}
        percentage = values.pop("route_percentage", 0.0)
        if not 0 <= percentage <= 100:
            raise InputError(f"{here}: route_percentage={percentage:g} must be from 0 to 100.")
        weather.append((percentage, values))
    return sorted(weather, key=lambda entry: entry[0])


def _text(element: Element, key: str, where: str) -> str:
    if not (text := element.get(key, "").strip()):
        raise InputError(f"{where} needs the attribute {key}.")
    return text


def _number(element: Element, key: str, where: str) -> float:
    text = _text(element, key, where)
    try:
        if abs(value := float(text)) <= LARGEST:
            return value
    except ValueError:
        pass
    raise InputError(
        f'{where}: {key[:40]}="{text[:40]}" must be a number such as -12.5, '
        f"of at most {LARGEST:,.0f}."
    )
