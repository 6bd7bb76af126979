"""A CommonRoad lanelet network as a flat road map, with a lane for each lanelet that cars use."""

from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.lanes import DEFAULT_SPEED, NARROW
from realward_hardware.roads.road_map import GREEN, NONE, Lanes, Points, RoadMap, Signal
from realward_hardware.roads.strips import MAX_LANES, NO_LIMIT
from realward_sim.driving.learned_traffic.commonroad_elements import (
    factories,
    finite,
    reading,
    shapely,
)
from realward_sim.driving.learned_traffic.lanelet_junctions import junctions
from realward_sim.driving.learned_traffic.lanelet_signals import TURNS, Light, Rules, Signs

MAX_LENGTH = 1000e3  # m, of all lanelets together
NOT_FOR_CARS = frozenset({"sidewalk", "crosswalk", "bicycleLane"})
MOTORWAYS = frozenset({"highway", "interstate"})
ABREAST = 1.5  # m along a lane, within which a point of the next one is beside it


@dataclass(frozen=True, eq=False)
class Network:
    """A lanelet network as a road map, with its traffic lights.

    A way through a junction may be several lanes here. The map's own lights have no timing, since a
    recorded cycle may have any number of phases and differ between the turns from one lane.
    """

    road_map: RoadMap
    lights: tuple[tuple[Light, ...], ...]  # of each signal

    def shows(self, signal: int, turn: str, step: int) -> int:
        """Return the most permissive colour among a signal's lights for a turn, at a time step."""
        colours = (light.shows(step) for light in self.lights[signal] if turn in light.turns)
        return min((colour for colour in colours if colour != NONE), default=GREEN)


@dataclass(frozen=True, eq=False)
class _Lane:
    lanelet: Any
    rules: Rules
    kinds: frozenset[str]
    centre: Any  # shapely's line
    place: Array  # complex, evenly spaced
    heading: Array
    width: Array

    def nearest(self, places: Array) -> Array:
        spots = shapely.points(places.real, places.imag)
        share = shapely.line_locate_point(self.centre, spots, normalized=True)
        return np.rint(share * (len(self.place) - 1)).astype(np.int64)


def read_network(root: Element, name: str) -> Network:
    """Convert a scenario's lanelets to a network; `name` stands for the file in messages."""
    lanes = _read_lanes(root, name)
    index = {lane.lanelet.lanelet_id: i for i, lane in enumerate(lanes)}
    counts = [len(lane.place) for lane in lanes]
    first, owner = np.cumsum([0, *counts]), np.repeat(np.arange(len(lanes)), counts)
    place, heading, width = (
        np.concatenate([getattr(lane, field) for lane in lanes])
        for field in ("place", "heading", "width")
    )
    successors = _successors(lanes, index)
    centres = np.array([lane.centre for lane in lanes], dtype=object)
    junction = junctions(centres, successors, _named_in_junctions(root, name, lanes, index))
    (left, may_left), (right, may_right) = (
        _beside(lanes, index, first, side) for side in ("left", "right")
    )
    free = junction[owner] == NONE
    signals, lights, marks = _signals(lanes, first)
    points = Points(
        np.column_stack([place.real, place.imag, np.zeros(len(place))]),
        heading,
        width,
        _speed_limits(root, lanes, successors)[owner],
        owner,
        left,
        right,
        may_left & free & (width[left] >= NARROW),
        may_right & free & (width[right] >= NARROW),
        _edge(left, right, heading, width),
        _edge(right, left, heading, width),
        marks,
    )
    names = tuple((str(number), 0) for number in index)
    graph = Lanes(first, shapely.length(centres), junction, successors, names)
    return Network(RoadMap(name, points, graph, signals, False, ""), lights)


def _read_lanes(root: Element, name: str) -> list[_Lane]:
    signs, lanes, seen, total = Signs(root, name), [], set(), 0.0
    for element in root.iterfind("lanelet"):
        with reading(name, element):
            rules = signs.rules_of(element)
            for limit in element.findall("speedLimit"):  # the library would keep it for ever
                element.remove(limit)
            for bound in ("leftBound", "rightBound", "stopLine"):
                texts = [value.text or "" for value in element.iterfind(f"{bound}/point/*")]
                finite([float(text) for text in texts], f"a coordinate of its <{bound}>")
            sizes = [len(element.findall(f"{side}Bound/point")) for side in ("left", "right")]
            if sizes[0] != sizes[1] or sizes[0] < 2:
                raise InputError(
                    f"its bounds have {sizes[0]} and {sizes[1]} points. "
                    "Give both the same number, two or more."
                )
            lanelet = factories.LaneletFactory.create_from_xml_node(element)
            if lanelet.lanelet_id in seen:
                raise InputError("another lanelet has this id. Give each its own.")
            seen.add(lanelet.lanelet_id)
            if (total := total + lanelet.distance[-1]) > MAX_LENGTH:
                raise InputError(
                    f"the lanelets up to here are over the limit of {MAX_LENGTH / 1e3:,.0f} km. "
                    "Check that they are in metres, or cut out the part that you need."
                )
            kinds = frozenset(kind.value for kind in lanelet.lanelet_type)
            if not kinds & NOT_FOR_CARS:
                lanes.append(_lane(lanelet, rules, kinds))
    if not lanes:
        raise InputError(f"{name} has no <lanelet> for cars, so its vehicles have no route.")
    return lanes


def _lane(lanelet: Any, rules: Rules, kinds: frozenset[str]) -> _Lane:
    along = lanelet.distance
    if along[-1] <= 0:
        raise InputError("it has no length. Remove it, and link its neighbours.")
    even = np.linspace(0.0, along[-1], int(np.ceil(along[-1])) + 1)
    left, right = (
        np.interp(even, along, bound @ (1, 1j))
        for bound in (lanelet.left_vertices, lanelet.right_vertices)
    )
    place = (left + right) / 2
    heading = np.angle(np.gradient(place))
    width = np.abs(((left - right) * np.exp(-1j * heading)).imag)  # pairs need not be abreast
    centre = shapely.LineString(lanelet.center_vertices)
    return _Lane(lanelet, rules, kinds, centre, place, heading, width)


def _successors(lanes: list[_Lane], index: dict[int, int]) -> tuple[tuple[int, ...], ...]:
    """Each lane's successors, as either end states them, without those outside the map."""
    following = [{index[n] for n in lane.lanelet.successor if n in index} for lane in lanes]
    for i, lane in enumerate(lanes):
        for number in index.keys() & lane.lanelet.predecessor:
            following[index[number]].add(i)
    return tuple(tuple(sorted(group)) for group in following)


def _named_in_junctions(
    root: Element, name: str, lanes: list[_Lane], index: dict[int, int]
) -> set[int]:
    named = {i for i, lane in enumerate(lanes) if "intersection" in lane.kinds}
    for element in root.iterfind("intersection"):
        with reading(name, element):
            for entry in factories.IntersectionFactory.create_from_xml_node(element).incomings:
                ways = (n for turn in TURNS for n in getattr(entry, f"successors_{turn}"))
                named.update(index[number] for number in ways if number in index)
    return named


def _beside(
    lanes: list[_Lane], index: dict[int, int], first: Array, side: str
) -> tuple[Array, Array]:
    """The point next to each on that side, and whether direction and marking allow a change."""
    beside, allowed = np.full(first[-1], NONE), np.zeros(first[-1], bool)
    for i, lane in enumerate(lanes):
        if (j := index.get(getattr(lane.lanelet, f"adj_{side}"))) is None:
            continue
        near, rows = lanes[j].nearest(lane.place), slice(first[i], first[i + 1])
        ahead = ((lanes[j].place[near] - lane.place) * np.exp(-1j * lane.heading)).real
        beside[rows] = np.where(np.abs(ahead) <= ABREAST, first[j] + near, NONE)
        solid = "solid" in getattr(lane.lanelet, f"line_marking_{side}_vertices").value
        allowed[rows] = getattr(lane.lanelet, f"adj_{side}_same_direction") and not solid
    return beside, allowed & (beside != NONE)


def _edge(outwards: Array, inwards: Array, heading: Array, width: Array) -> Array:
    edge, rows, at = width / 2, np.arange(len(width)), outwards
    for _ in range(MAX_LANES):
        rows, at = rows[at != NONE], at[at != NONE]
        edge[rows] += width[at]
        at = np.where(np.cos(heading[at] - heading[rows]) > 0, outwards[at], inwards[at])
    return edge


def _speed_limits(
    root: Element, lanes: list[_Lane], successors: tuple[tuple[int, ...], ...]
) -> Array:
    """Each lane's limit: its own, the last one upstream, or the default for its kind of road."""
    limits = np.array([lane.rules.speed_limit or 0.0 for lane in lanes])
    known = np.flatnonzero(limits).tolist()
    for lane in known:  # it grows
        for successor in successors[lane]:
            if not limits[successor]:
                limits[successor] = limits[lane]
                known.append(successor)
    tags = {*root.get("tags", "").split(), *(tag.tag for tag in root.iterfind("scenarioTags/*"))}
    fast = [bool((lane.kinds | tags) & MOTORWAYS) for lane in lanes]
    return np.where(limits > 0, limits, np.where(fast, NO_LIMIT, DEFAULT_SPEED))


def _signals(
    lanes: list[_Lane], first: Array
) -> tuple[tuple[Signal, ...], tuple[tuple[Light, ...], ...], Array]:
    """The signals, their lights and each point's signal; working lights overrule a stop sign."""
    numbers: dict[Signal, int] = {}
    lights, marks = [], np.full(first[-1], NONE)
    for i, lane in enumerate(lanes):
        if lane.rules.lights:
            signal = Signal("+".join(light.name for light in lane.rules.lights), True)
        elif lane.rules.must_stop:
            signal = Signal(f"stop on {lane.lanelet.lanelet_id}", False)
        else:
            continue
        if signal not in numbers:
            numbers[signal] = len(numbers)
            lights.append(lane.rules.lights)
        point = len(lane.place) - 1  # with no stop line, the lanelet's end
        if (line := lane.lanelet.stop_line) is not None:
            point = lane.nearest((line.start + line.end)[None] @ (0.5, 0.5j)).item()
        marks[first[i] + point] = numbers[signal]
    return tuple(numbers), tuple(lights), marks
