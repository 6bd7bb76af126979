"""The lights and stop signs of an OpenDRIVE file, as stop lines on its lanes."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from realward_hardware.roads.attributes import inside, integer, keyword, number, unusable, word
from realward_hardware.roads.junctions import SETBACK, approach, approaches, stop_point
from realward_hardware.roads.lanes import Network
from realward_hardware.roads.road_map import NONE, Signal
from realward_hardware.roads.sign_codes import is_light, is_stop_sign
from realward_hardware.roads.signals import Placed, cycle_phases
from realward_hardware.roads.strips import Road, Strip

FAR_SIDE = 15.0  # m: a light this soon after a junction is for the traffic that crosses it
_SAME_LINE = 10.0  # m: stop lines this close in one lane are one
_NEAR_JUNCTION = 50.0  # m: a light this close before a junction belongs to it

Lit = Mapping[Element, list[int]]  # each light, with its stop points
Turns = dict[Hashable, tuple[Hashable, float]]


class Claim(NamedTuple):
    """A signal's claim to a stop line. The first two fields rank it: False comes first."""

    by_extension: bool
    is_sign: bool
    point: int
    signal: Element


def read_signals(root: Element, roads: Mapping[str, Road], network: Network) -> list[Placed]:
    """The file's lights, timed by phase, and then its stop signs, each with its stop points."""
    stops = _one_signal_per_line(list(_claims(roads, network)), network)
    controller_of: dict[str, str] = {}
    for controller in root.findall("controller"):
        for control in controller.findall("control"):
            controller_of.setdefault(word(control, "signalId"), word(controller, "id"))
    # Each phase's group, and its turn there. A phase is a controller, an approach or a lone light.
    turns: Turns = {}
    for junction in root.findall("junction"):
        for place, entry in enumerate(junction.findall("controller")):
            turns[word(entry, "id")] = word(junction, "id"), number(entry, "sequence", place)

    signs = [(Signal(word(e, "id"), False), at) for e, at in stops.items() if not is_light(e)]
    lit = {element: points for element, points in stops.items() if is_light(element)}
    phase_of: dict[Element, Hashable] = {}
    side_of: dict[Element, Hashable] = {}
    for element, points in lit.items():
        ahead, side = _junction_ahead(network, points[0])
        side_of[element] = side or element
        phase_of[element] = controller_of.get(word(element, "id"), side_of[element])
        turns.setdefault(phase_of[element], (ahead or element, math.inf))
    _split_lone_controllers(lit, phase_of, side_of, turns, network)
    _join_near_lights(lit, phase_of, turns, network)
    groups: dict[Hashable, dict[Hashable, list[tuple[str, list[int]]]]] = {}
    for element, phase in phase_of.items():
        members = groups.setdefault(turns[phase][0], {}).setdefault(phase, [])
        members.append((word(element, "id"), lit[element]))
    lights: list[Placed] = []
    for index, phases in enumerate(groups.values()):
        in_turn = [phases[phase] for phase in sorted(phases, key=lambda phase: turns[phase][1])]
        lights += cycle_phases(in_turn, index, network.points.speed_limit)
    return lights + signs


def _split_lone_controllers(
    lit: Lit,
    phase_of: dict[Element, Hashable],
    side_of: Mapping[Element, Hashable],
    turns: Turns,
    network: Network,
) -> None:
    """Split by approach the one controller that SUMO gives all of a junction's crossing lights."""
    members: dict[Hashable, list[Element]] = {}
    for element, phase in phase_of.items():
        members.setdefault(phase, []).append(element)
    phases_in = Counter(turns[phase][0] for phase in members)
    for phase, elements in members.items():
        heading = network.points.heading[[lit[element][0] for element in elements]]
        if phases_in[turns[phase][0]] == 1 and np.abs(np.sin(heading - heading[0])).max() > 0.5:
            for element in elements:
                phase_of[element] = phase, side_of[element]
                turns[phase_of[element]] = turns[phase]


def _join_near_lights(
    lit: Lit, phase_of: dict[Element, Hashable], turns: Turns, network: Network
) -> None:
    """Give lights with no room to wait between them one phase, so that a car can pass both."""
    owner = {point: element for element, points in lit.items() for point in points}
    for point, element in owner.items():
        for later in _points_after(network, point, _SAME_LINE):
            kept, other = phase_of[element], phase_of[owner.get(later, element)]
            if (group := turns[kept][0]) != (merged := turns[other][0]):
                turns |= {key: (group, at) for key, (own, at) in turns.items() if own == merged}
                phase_of |= {each: kept for each, phase in phase_of.items() if phase == other}


def _points_after(network: Network, point: int, metres: float) -> Iterator[int]:
    lanes, pending, seen = network.lanes, [(point, metres)], {point}
    for here, left in pending:
        lane = network.points.lane[here]
        at_end = here == lanes.first[lane + 1] - 1
        for there in lanes.first[list(lanes.successors[lane])].tolist() if at_end else [here + 1]:
            rest = left - math.dist(network.points.position[here], network.points.position[there])
            if rest > 0 and there not in seen:
                seen.add(there)
                pending.append((there, rest))
                yield there


def records(roads: Mapping[str, Road]) -> Iterator[tuple[Road, Element, Element]]:
    """Each <signal> and <signalReference>, as (road, record, the <signal> that it stands for)."""
    by_id = {
        signal.get("id", "").strip(): signal
        for road in reversed(list(roads.values()))
        for signal in reversed(road.element.findall("signals/signal"))
    }
    for road in roads.values():
        for record in road.element.findall("signals/*"):
            if record.tag == "signal":
                yield road, record, record
            elif record.tag == "signalReference":
                with inside(road.element):
                    if (signal := by_id.get(word(record, "id"))) is None:
                        raise unusable(record, "id", "the id of a <signal> in this file")
                yield road, record, signal


def _claims(roads: Mapping[str, Road], network: Network) -> Iterator[Claim]:
    for road, record, signal in records(roads):
        with inside(road.element):
            if (light := is_light(signal)) or is_stop_sign(signal):
                s = number(record, "s")
                for strip in governed_strips(record, road, s):
                    for point, direct in _lines(network, strip, s, light):
                        if direct or record.find("validity") is None:
                            yield Claim(not direct, not light, point, signal)


def governed_strips(record: Element, road: Road, s: float) -> list[Strip]:
    """The strips that a signal's record at `s` applies to, by its validity and orientation."""
    sections = [each for each in road.sections if each.start <= s] or road.sections[:1]
    strips = list(sections[-1].strips.values())
    if valid := record.findall("validity"):
        spans = [sorted((integer(each, "fromLane"), integer(each, "toLane"))) for each in valid]
        strips = [each for each in strips if any(a <= each.lane <= b for a, b in spans)]
    orientation = keyword(record, "orientation")
    facing = [each for each in strips if orientation != ("-" if each.forward else "+")]
    # Exporters contradict the lanes that they name, and give a reference in a junction the
    # orientation that its signal has on another road. The lanes then decide.
    certain = valid or (record.tag == "signalReference" and road.junction is not None)
    return strips if certain and not facing else facing


def _lines(network: Network, strip: Strip, s: float, light: bool) -> Iterator[tuple[int, bool]]:
    """A signal's stop points, each with False if its lane only shares the approach."""
    lanes = network.lanes
    for lane, place in network.places.get(strip, ()):
        if (junction := lanes.junction[lane]) != NONE:
            if not network.predecessors[lane]:
                yield int(lanes.first[lane]), True
            for before in network.predecessors[lane]:
                for each in _beside(network, before, junction):
                    yield stop_point(network, each), each == before
            continue
        step = 1 if strip.forward else -1
        distance = float(np.interp(s, strip.s[::step], network.chains[lane].along(place)[::step]))
        beyond = light and distance < min(FAR_SIDE, lanes.length[lane] / 2)
        if beyond and (incoming := _straight_across(network, lane)):
            yield from ((stop_point(network, each), True) for each in incoming)
        else:
            yield int(network.point_at(lane, min(distance, lanes.length[lane] - SETBACK))), True


def _straight_across(network: Network, lane: int) -> list[int]:
    """The lanes of the approach that faces this one's start across a junction, if there is one."""
    lanes, heading = network.lanes, network.points.heading
    facing = [
        (math.cos(heading[lanes.first[way]] - heading[lanes.first[lane]]), source, way)
        for way in network.predecessors[lane]
        if lanes.junction[way] != NONE
        for source in network.predecessors[way]
    ]
    if not facing or max(facing)[0] < math.sqrt(0.5):
        return []
    _, source, way = max(facing)
    return _beside(network, source, lanes.junction[way])


def _beside(network: Network, lane: int, junction: int) -> list[int]:
    """All the lanes of this one's approach to the junction."""
    return approaches(network, network.ways[junction])[approach(network, lane)]


def _one_signal_per_line(claims: list[Claim], network: Network) -> dict[Element, list[int]]:
    """Each signal's stop points. Where several share a line, the first light keeps it."""
    lanes = network.lanes
    taken: dict[int, list[int]] = {}
    kept: dict[Element, list[int]] = {}
    for _, _, point, signal in sorted(claims, key=lambda claim: claim[:2]):
        lane = int(network.points.lane[point])
        spacing = lanes.length[lane] / (lanes.first[lane + 1] - lanes.first[lane] - 1)
        if all(abs(point - other) * spacing > _SAME_LINE for other in taken.get(lane, ())):
            taken.setdefault(lane, []).append(point)
            kept.setdefault(signal, []).append(point)
    return kept


def _junction_ahead(network: Network, point: int) -> tuple[str | None, Hashable]:
    """The junction that a stop line guards, and the approach to it."""
    lanes, position = network.lanes, network.points.position
    pending = [int(network.points.lane[point])]
    for lane in pending:
        if math.dist(position[point], position[lanes.first[lane + 1] - 1]) <= _NEAR_JUNCTION:
            for onward in lanes.successors[lane]:
                if lanes.junction[onward] != NONE:
                    return network.junction_names[lanes.junction[onward]], approach(network, lane)
            pending += [each for each in lanes.successors[lane] if each not in pending]
    return None, None
