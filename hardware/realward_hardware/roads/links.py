"""Which strip leads to which: road links, lane links and junction connections."""

import math
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from realward_hardware.roads.attributes import inside, integer, keyword
from realward_hardware.roads.strips import HEADING, Road, Section, Strip, X, Y

# m between the ends of linked lanes. Converters fit their ways through junctions only roughly.
MAX_GAP, MAX_JUNCTION_GAP = 1.0, 2.5
_TAGS = {False: "predecessor", True: "successor"}

End = tuple[Strip | None, bool]  # True for the end with the greater s


def link(roads: Mapping[str, Road], junctions: Mapping[str, Element]) -> int:
    """Set each strip's successors and predecessors, and return the number of dangling links.

    Files state a link from either side or both, along s, whichever way the traffic goes. Converters
    leave dangling links at dead ends, and at the edge of the area that they cut out.
    """
    missing = 0
    for road in roads.values():
        with inside(road.element):
            for first, second in _lane_links(road, roads):
                _connect(first, second)
            for tag in _TAGS.values():
                for target in road.element.findall(f"link/{tag}"):
                    known = junctions if keyword(target, "elementType") == "junction" else roads
                    missing += _name(target, "elementId") not in known
    for name, junction in junctions.items():
        with inside(junction):
            for connection in junction.findall("connection"):
                source = _name(connection, "incomingRoad")
                goal = _name(connection, "linkedRoad") or _name(connection, "connectingRoad")
                if keyword(connection, "type") == "virtual" or source == "-1":
                    continue
                if source not in roads or goal not in roads:
                    missing += 1
                    continue
                for first, second in _connection_links(
                    name, connection, roads[source], roads[goal]
                ):
                    _connect(first, second)
    return missing


def _name(element: Element, key: str) -> str:
    return element.get(key, "").strip()


def _section(road: Road, at_end: bool) -> Section:
    return road.sections[-1 if at_end else 0]


def _contacts(element: Element) -> tuple[bool, ...]:
    """The ends to try for a link: both, if it names no contact point."""
    return {"start": (False,), "end": (True,)}.get(keyword(element, "contactPoint"), (False, True))


def _lane_links(road: Road, roads: Mapping[str, Road]) -> Iterator[tuple[End, End]]:
    for at_end, tag in _TAGS.items():
        beyond: list[tuple[Section, bool]] = []
        for target in road.element.findall(f"link/{tag}")[:1]:
            other = roads.get(_name(target, "elementId"))
            if other and keyword(target, "elementType") != "junction":
                beyond = [(_section(other, end), end) for end in _contacts(target)]
        for index, section in enumerate(road.sections):
            step = index + (1 if at_end else -1)
            within = 0 <= step < len(road.sections)
            for near, end in [(road.sections[step], not at_end)] if within else beyond:
                for lane, strip in section.strips.items():
                    for links in section.lanes[lane].findall("link"):
                        for each in links.findall(tag):
                            yield (strip, at_end), (near.strips.get(integer(each, "id")), end)


def _connection_links(
    junction: str, connection: Element, incoming: Road, onward: Road
) -> Iterator[tuple[End, End]]:
    pairs = [
        (integer(each, "from"), integer(each, "to")) for each in connection.findall("laneLink")
    ]
    ends = [
        at_end
        for at_end, tag in _TAGS.items()
        for target in incoming.element.findall(f"link/{tag}")
        if keyword(target, "elementType") == "junction" and _name(target, "elementId") == junction
    ]
    for at_end in ends or (False, True):
        for contact in _contacts(connection):
            here, there = _section(incoming, at_end).strips, _section(onward, contact).strips
            for source, goal in pairs:
                yield (here.get(source), at_end), (there.get(goal), contact)


def _connect(first: End, second: End) -> None:
    (a, a_end), (b, b_end) = first, second
    if a is None or b is None or (a.forward == a_end) == (b.forward == b_end):
        return  # not driving lanes, or their traffic meets head on
    if a.forward != a_end:
        a, b = b, a
    if b in a.successors:
        return
    step = b.samples[:, 0] - a.samples[:, -1]
    gap = MAX_GAP if a.junction == b.junction else MAX_JUNCTION_GAP
    if math.hypot(step[X], step[Y]) <= gap and math.cos(step[HEADING]) > 0:
        a.successors.append(b)
        b.predecessors.append(a)
