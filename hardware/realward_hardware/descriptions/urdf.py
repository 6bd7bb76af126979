"""Reads a URDF's links and joints, and gives their transforms as robot_state_publisher does."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from realward_hardware.errors import InputError
from realward_hardware.roads.xml_file import parse_xml

MAX_BYTES = 4 * 2**20
_KINDS = ("fixed", "revolute", "continuous", "prismatic", "floating", "planar")
Numbers = tuple[float, ...]  # plain floats, which are faster than arrays at this size


class Transform(NamedTuple):
    """Where the frame `child` is in the frame `parent`: in m, and as w, x, y, z."""

    parent: str
    child: str
    position: Numbers = (0.0, 0.0, 0.0)
    orientation: Numbers = (1.0, 0.0, 0.0, 0.0)

    def then(self, other: "Transform") -> "Transform":
        """Return where the child of `other`, which starts from this one's child, is."""
        offset = _turned(self.orientation, other.position)
        position = tuple(a + b for a, b in zip(self.position, offset, strict=True))
        orientation = _product(self.orientation, other.orientation)
        return Transform(self.parent, other.child, position, orientation)

    def inverse(self) -> "Transform":
        """Return where the parent is in the child's frame."""
        back = (self.orientation[0], *(-part for part in self.orientation[1:]))
        position = tuple(-part for part in _turned(back, self.position))
        return Transform(self.child, self.parent, position, back)


def _product(first: Numbers, second: Numbers) -> Numbers:
    (a, b, c, d), (w, x, y, z) = first, second
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def _turned(turn: Numbers, vector: Numbers) -> Numbers:
    w, x, y, z = turn
    return _product(_product(turn, (0.0, *vector)), (w, -x, -y, -z))[1:]


def _about(axis: Numbers, angle: float) -> Numbers:
    sine = math.sin(angle / 2)
    return math.cos(angle / 2), axis[0] * sine, axis[1] * sine, axis[2] * sine


@dataclass(frozen=True)
class _Joint:
    name: str
    kind: str
    origin: Transform
    axis: Numbers
    source: str  # the joint whose value moves it: itself, or the one that it mimics
    multiplier: float
    offset: float

    def at(self, value: float) -> Transform:
        value = self.multiplier * value + self.offset
        if self.kind == "prismatic":
            slide = tuple(value * part for part in self.axis)
            return self.origin.then(Transform("", self.origin.child, slide))
        parent, child, position, turn = self.origin
        return Transform(parent, child, position, _product(turn, _about(self.axis, value)))


class Tree:
    """The links of a URDF, whose text is checked. Raises InputError for a bad one."""

    def __init__(self, text: str) -> None:
        robot = parse_xml(text, "The URDF")
        if robot.tag != "robot":
            raise InputError(f"The URDF starts with <{robot.tag[:40]}>, and not with <robot>.")
        if any(part.tag in ("macro", "property", "include") for part in robot):
            raise InputError("The URDF is a xacro file. Expand it first: xacro FILE > robot.urdf")
        links = {_name(link, "name") for link in robot.findall("link")}
        joints = [_joint(element) for element in robot.findall("joint")]
        self._above = {joint.origin.child: joint for joint in joints}
        self.root = _root(links, joints)
        self.fixed = [joint.origin for joint in joints if joint.kind == "fixed"]
        self._moving = [joint for joint in joints if joint.kind in _KINDS[1:4]]
        self.joints = {joint.source for joint in self._moving}

    def moved(self, values: Mapping[str, float]) -> list[Transform]:
        """Return the transform across each joint that has a value, in rad or m."""
        return [joint.at(values[joint.source]) for joint in self._moving if joint.source in values]

    def from_root(self, link: str) -> Transform | None:
        """Return where a link is fixed in the root's frame, or None if there is no such link."""
        if link == self.root:
            return Transform(link, link)
        found = None
        while link in self._above:
            joint = self._above[link]
            if joint.kind != "fixed":
                raise InputError(
                    f"The URDF's joint {joint.name!r} moves the robot's base. Remove it and the "
                    "links above it, since odometry places the base."
                )
            found, link = joint.origin.then(found) if found else joint.origin, joint.origin.parent
        return found


def _name(element: Element | None, key: str) -> str:
    if element is None or not (name := element.get(key)):
        raise InputError("The URDF has a link or a joint without its name, type, parent or child.")
    return name


def _numbers(joint: Element, tag: str, key: str, default: Numbers) -> Numbers:
    element = joint.find(tag)
    if element is None or not (text := element.get(key, "").strip()):
        return default
    try:
        numbers = tuple(map(float, text.split()))
    except ValueError:
        numbers = ()
    if len(numbers) != len(default) or not all(abs(number) < 1e9 for number in numbers):
        raise InputError(
            f'The URDF\'s joint {joint.get("name")!r} has {key}="{text[:60]}" in <{tag}>, '
            f"where it needs {len(default)} numbers."
        )
    return numbers


def _joint(element: Element) -> _Joint:
    name, kind = _name(element, "name"), _name(element, "type")
    if kind not in _KINDS:
        raise InputError(f"The URDF's joint {name!r} has the unknown type {kind!r}.")
    roll, pitch, yaw = _numbers(element, "origin", "rpy", (0.0, 0.0, 0.0))
    turn = _product(_about((0, 1, 0), pitch), _about((1, 0, 0), roll))
    origin = Transform(
        _name(element.find("parent"), "link"),
        _name(element.find("child"), "link"),
        _numbers(element, "origin", "xyz", (0.0, 0.0, 0.0)),
        _product(_about((0, 0, 1), yaw), turn),
    )
    axis = (1.0, 0.0, 0.0)
    given = axis if kind == "fixed" else _numbers(element, "axis", "xyz", axis)
    if not (length := math.hypot(*given)) and kind != "floating":
        raise InputError(f"The URDF's joint {name!r} has an axis of length zero.")
    mimic = element.find("mimic")
    return _Joint(
        *(name, kind, origin, tuple(part / (length or 1) for part in given)),
        source=name if mimic is None else _name(mimic, "joint"),
        multiplier=_numbers(element, "mimic", "multiplier", (1.0,))[0],
        offset=_numbers(element, "mimic", "offset", (0.0,))[0],
    )


def _root(links: set[str], joints: list[_Joint]) -> str:
    below: dict[str, list[str]] = {link: [] for link in links}
    roots = set(links)
    for joint in joints:
        parent, child = joint.origin[:2]
        for link in {parent, child} - links:
            raise InputError(f"The URDF's joint {joint.name!r} names the missing link {link!r}.")
        if child not in roots:
            raise InputError(f"The URDF's link {child!r} has two parents.")
        roots.remove(child)
        below[parent].append(child)
    reached = sorted(roots)[:1]
    for link in reached:
        reached += below[link]
    if not links or len(reached) < len(links):
        apart = ", ".join(sorted(links - {*reached})[:3]) or "it has none"
        raise InputError(f"The URDF's links do not form one tree: {apart}.")
    return reached[0]
