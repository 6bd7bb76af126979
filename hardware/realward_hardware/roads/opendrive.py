"""Reads an OpenDRIVE file into a road map."""

import dataclasses
from pathlib import Path
from xml.etree.ElementTree import Element

from realward_hardware.errors import InputError
from realward_hardware.roads.attributes import inside, unusable, word
from realward_hardware.roads.junctions import synthesise
from realward_hardware.roads.lanes import Network, check_length
from realward_hardware.roads.links import link
from realward_hardware.roads.road_map import RoadMap
from realward_hardware.roads.signal_records import read_signals, records
from realward_hardware.roads.signals import with_signals
from realward_hardware.roads.speed_signs import apply_speed_signs
from realward_hardware.roads.strips import Road
from realward_hardware.roads.xml_file import label, parse_xml, read_text

MAX_BYTES = 300_000_000


def read_map(path: Path, *, synthesise_lights: bool = False) -> RoadMap:
    """Read an OpenDRIVE file into a map, which is named after the file's stem.

    With `synthesise_lights`, a map that has no signal at all gets lights at its crossings. Only a
    simulator may ask for that: a real car would wait at them for ever.
    """
    return _parse(read_text(path, "the map", MAX_BYTES), path.stem, str(path), synthesise_lights)


def parse_map(text: str, name: str, *, synthesise_lights: bool = False) -> RoadMap:
    """Parse OpenDRIVE text into a map, as `read_map` does a file."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES / 1e6:.0f} MB, which is the limit for a map.")
    return _parse(text, name, name, synthesise_lights)


def _parse(text: str, name: str, source: str, synthesise_lights: bool) -> RoadMap:
    root = parse_xml(text, source)
    with inside(source):
        if root.tag != "OpenDRIVE":
            raise InputError(
                f"this is not a map: it starts with {label(root.tag)}, not <OpenDRIVE>."
            )
        roads = {key: Road(element) for key, element in _by_id(root, "road").items()}
        sections = [section for road in roads.values() for section in road.sections]
        check_length(sum((each.end - each.start) * len(each.driving) for each in sections))
        for road in roads.values():
            road.sample()
        missing = link(roads, _by_id(root, "junction"))
        blank_signs = apply_speed_signs(roads)
        network = Network([strip for section in sections for strip in section.strips.values()])
        synthesised = synthesise_lights and not any(records(roads))
        placed = synthesise(network) if synthesised else read_signals(root, roads, network)
    notes = []
    if missing:
        notes.append(f"{missing} links name a road or junction that it lacks, and lead nowhere.")
    if blank_signs:
        notes.append(f"{blank_signs} speed signs show no speed, and set no limit.")
    bare = RoadMap(name, network.points, network.lanes, (), synthesised, text, tuple(notes))
    signalled = with_signals(bare, [each for each, _ in placed], [points for _, points in placed])
    return dataclasses.replace(signalled, synthesised_signals=synthesised)


def _by_id(root: Element, tag: str) -> dict[str, Element]:
    found: dict[str, Element] = {}
    for element in root.findall(tag):
        if found.setdefault(word(element, "id"), element) is not element:
            raise unusable(element, "id", f"an id that no other <{tag}> has")
    return found
