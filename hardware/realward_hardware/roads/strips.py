"""Roads cut into strips: one driving lane of one lane section, sampled closely along it."""

import math
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_hardware.roads.attributes import inside, integer, keyword, number, unusable, word
from realward_hardware.roads.geometry import (
    MAX_COORDINATE,
    MAX_ROAD_LENGTH,
    ReferenceLine,
    cubics,
    steps,
)

DRIVING = frozenset(
    (
        "driving",
        "entry",
        "exit",
        "onramp",
        "offramp",
        "connectingramp",
        "sliplane",
        "mwyentry",
        "mwyexit",
    )
)
NO_LIMIT = 130 / 3.6  # m/s, where a road says "no limit"
MAX_WIDTH = 100.0  # m, of a driving lane
MAX_LANES = 100  # in a section
# The rows of `Strip.samples`. Those up to RIGHT_EDGE may be interpolated.
X, Y, Z, HEADING, WIDTH, LEFT_EDGE, RIGHT_EDGE, SPEED, MAY_LEFT, MAY_RIGHT = range(10)

_STEP = 0.5  # m of s between samples
_HAIRLINE = 0.01  # m: a lane that is never wider is not there
_MAX_JUMP = 10.0  # m between samples
UNITS = {"m/s": 1.0, "km/h": 1 / 3.6, "mph": 0.44704}


@dataclass(eq=False)
class Strip:
    """One driving lane of one lane section, with its samples and its neighbours."""

    road: str
    lane: int
    junction: str | None
    forward: bool  # traffic moves towards greater s
    s: Array  # in the order of travel, as are the samples
    samples: Array  # (10, len(s)); the speed is NaN where the file gives none
    left: "Strip | None" = field(default=None, repr=False)
    right: "Strip | None" = field(default=None, repr=False)
    successors: list["Strip"] = field(default_factory=list, repr=False)
    predecessors: list["Strip"] = field(default_factory=list, repr=False)


@dataclass(eq=False)
class Section:
    """A <laneSection>: its range of s, its lanes by id, and the strips of its driving lanes."""

    start: float
    end: float
    lanes: dict[int, Element]  # of every type
    driving: list[int]
    strips: dict[int, Strip] = field(default_factory=dict)


class Road:
    """A <road> and its sections. It is cheap to make, so a map's size is known before `sample`."""

    def __init__(self, element: Element) -> None:
        self.element, self.name = element, word(element, "id")
        junction = element.get("junction", "").strip()
        self.junction = None if junction in ("", "-1") else junction
        length = number(element, "length", None, 0.0, MAX_ROAD_LENGTH)
        if (rule := keyword(element, "rule", "rht")) not in ("rht", "lht"):
            raise unusable(element, "rule", '"RHT" or "LHT"')
        self._keeps_left = rule == "lht"
        with inside(element):
            self.sections = _sections(element, length)

    def sample(self) -> None:
        """Fills in each section's strips."""
        used = [section for section in self.sections if section.driving]
        if not used:
            return
        with inside(self.element):
            line = ReferenceLine(self.element)
            grids = [_grid(section, line.starts) for section in used]
            s = np.concatenate(grids)
            origin, heading, curvature = line.at(s)
            normal = 1j * np.exp(1j * heading)
            z = cubics(self.element.findall("elevationProfile/elevation"), "s", s)[0]
            offset = cubics(self.element.findall("lanes/laneOffset"), "s", s)
            limits = [
                (number(kind, "s"), _speed(kind.find("speed")))
                for kind in self.element.findall("type")
            ]
            speed = steps(limits, s, math.nan)
            stop = 0
            for section, grid in zip(used, grids, strict=True):
                part = slice(stop, stop := stop + len(grid))
                borders = _borders(section, grid - section.start, offset[:, part])
                for lane in section.driving:
                    right, left = borders[lane]
                    (t, slope), width = (left + right) / 2, left[0] - right[0]
                    if width.max() < _HAIRLINE:
                        continue
                    centre = origin[part] + t * normal[part]
                    samples = np.zeros((10, len(grid)))
                    samples[X], samples[Y], samples[Z] = centre.real, centre.imag, z[part]
                    stretch = np.abs(1 - curvature[part] * t)
                    samples[HEADING] = heading[part] + np.arctan2(slope, stretch)
                    samples[WIDTH], samples[SPEED] = width, speed[part]
                    with inside(section.lanes[lane]):
                        _check(samples, centre, grid)
                        section.strips[lane] = self._strip(section, lane, grid, samples)
                _join_sides(section, borders, grid - section.start)

    def _strip(self, section: Section, lane: int, s: Array, samples: Array) -> Strip:
        element = section.lanes[lane]
        if records := element.findall("speed"):
            limits = [(number(each, "sOffset", 0.0), _speed(each)) for each in records]
            own = steps(limits, s - section.start, math.nan)
            samples[SPEED] = np.where(np.isnan(own), samples[SPEED], own)
        forward = (lane < 0) ^ self._keeps_left ^ (keyword(element, "direction") == "reversed")
        if not forward:
            samples[HEADING] += np.pi
            s, samples = s[::-1], samples[:, ::-1]
        return Strip(self.name, lane, self.junction, forward, s, samples)


def _sections(road: Element, length: float) -> list[Section]:
    found = sorted(
        (
            (number(each, "s", None, -1.0, MAX_ROAD_LENGTH), each)
            for each in road.findall("lanes/laneSection")
        ),
        key=lambda entry: entry[0],
    )
    if not found:
        raise InputError("has no <laneSection> in its <lanes>.")
    sections: list[Section] = []
    ends = [start for start, _ in found[1:]] + [length]
    for (start, element), end in zip(found, ends, strict=True):
        where = f'<laneSection s="{start:g}">'
        if start > length + 1.0:
            raise InputError(f"{where} starts past the end of the road, at {length:g} m.")
        listed = [lane for side in element for lane in side.findall("lane")]
        lanes = {integer(lane, "id"): lane for lane in listed}
        if len(lanes) < len(listed) or len(lanes) > MAX_LANES:
            raise InputError(f"{where} may have {MAX_LANES} lanes at most, each with its own id.")
        if sections and keyword(element, "singleSide") == "true":
            sides = {lane > 0 for lane in lanes if lane}
            if any((lane > 0) not in sides for lane in sections[-1].driving):
                raise InputError(f"{where} uses singleSide, which is not read. List both sides.")
        driving = [key for key, lane in lanes.items() if key and keyword(lane, "type") in DRIVING]
        sections.append(Section(start, max(start, end), lanes, sorted(driving)))
    return sections


def _grid(section: Section, corners: Array) -> Array:
    """The s of a section's samples. It stops just short of where the next section begins."""
    start, end = section.start, max(section.start, section.end - 1e-6)
    count = max(math.ceil((end - start) / _STEP), 1)
    grid = start + np.arange(count + 1) * ((end - start) / count)
    corners = corners[(corners > start) & (corners < end)]
    return np.sort(np.concatenate([grid, corners])) if len(corners) else grid


def _speed(record: Element | None) -> float:
    if record is None or (text := keyword(record, "max")) == "undefined":
        return math.nan
    if text == "no limit":
        return NO_LIMIT
    if (unit := keyword(record, "unit", "m/s")) not in UNITS:
        raise unusable(record, "unit", "m/s, km/h or mph")
    # Some exporters write 0 or -1 for "not known".
    limit = number(record, "max", None, -1.0, 1000.0)
    return limit * UNITS[unit] if limit > 0 else math.nan


def _borders(section: Section, ds: Array, offset: Array) -> dict[int, tuple[Array, Array]]:
    """Each lane's right and left border, looking along s, as rows of t and its slope."""
    borders = {}
    for side in (-1, 1):
        outermost, inner = max(lane * side for lane in section.driving), offset
        for rank in sorted(key * side for key in section.lanes if 0 < key * side <= outermost):
            lane = section.lanes[rank * side]
            with inside(lane):
                if widths := lane.findall("width"):
                    outer = inner + side * cubics(widths, "sOffset", ds)
                elif records := lane.findall("border"):
                    outer = cubics(records, "sOffset", ds)
                elif rank * side in section.driving:
                    raise InputError("has neither a <width> nor a <border>.")
                else:
                    outer = inner
            borders[rank * side] = (inner, outer) if side > 0 else (outer, inner)
            inner = outer
    return borders


def _check(samples: Array, centre: Array, s: Array) -> None:
    if (widest := samples[WIDTH].max()) > MAX_WIDTH:
        raise InputError(f"is {widest:.4g} m wide. The limit is {MAX_WIDTH:g} m.")
    if np.abs(samples[: Z + 1]).max() > 2 * MAX_COORDINATE:
        raise InputError("lies too far out. Check <elevation>, <laneOffset> and <geometry>.")
    gaps = np.abs(centre[1:] - centre[:-1])
    if gaps[worst := gaps.argmax()] > _MAX_JUMP:
        raise InputError(
            f"jumps by {gaps[worst]:.4g} m at s={s[worst + 1]:.1f}. "
            "Check <geometry>, <laneOffset> and <width> there."
        )
    np.maximum(samples[WIDTH], 0.0, out=samples[WIDTH])


def _join_sides(section: Section, borders: dict[int, tuple[Array, Array]], ds: Array) -> None:
    """Sets the strips' neighbours, edges and lane changes."""
    runs: list[list[Strip]] = [[]]  # of adjoining driving lanes, from right to left along s
    for lane in sorted(borders):
        if lane in section.strips:
            runs[-1].append(section.strips[lane])
        elif (borders[lane][1][0] - borders[lane][0][0]).max() >= _HAIRLINE:
            runs.append([])
    for run in runs:
        for place, strip in enumerate(run):
            t = (borders[strip.lane][0][0] + borders[strip.lane][1][0]) / 2
            along_s = strip.samples if strip.forward else strip.samples[:, ::-1]
            for towards, rim in ((1, borders[run[-1].lane][1]), (-1, borders[run[0].lane][0])):
                on_left = (towards > 0) == strip.forward
                along_s[LEFT_EDGE if on_left else RIGHT_EDGE] = np.abs(rim[0] - t)
                if not 0 <= place + towards < len(run):
                    continue
                other = run[place + towards]
                if on_left:
                    strip.left = other
                else:
                    strip.right = other
                if other.forward == strip.forward and strip.junction is None:
                    allowed = _may_cross(section, strip.lane, other.lane, ds)
                    along_s[MAY_LEFT if on_left else MAY_RIGHT] = allowed


def _may_cross(section: Section, lane: int, other: int, ds: Array) -> Array:
    """Where the marking between two lanes allows a change. The inner lane owns the marking."""
    owner = section.lanes.get(0 if lane * other < 0 else min(lane, other, key=abs))
    permits = ("both", "increase" if other > lane else "decrease")
    marks = [
        (number(mark, "sOffset", 0.0), keyword(mark, "laneChange", "both") in permits)
        for mark in (() if owner is None else owner.findall("roadMark"))
    ]
    return steps(marks, ds, True)
