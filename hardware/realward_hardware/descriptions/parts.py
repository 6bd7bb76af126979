"""Writes a URDF of boxes, cylinders and spheres. It has no masses, since it is only drawn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

ZERO = (0.0, 0.0, 0.0)
_COLOURS = {"light": "0.78 0.8 0.83 1", "dark": "0.2 0.21 0.24 1", "blue": "0.2 0.45 0.8 1"}
_SIZES = {"box": ("size",), "cylinder": ("radius", "length"), "sphere": ("radius",)}


@dataclass(frozen=True)
class Shape:
    """A box by its three sides, a cylinder by its radius and length, or a sphere, in m."""

    kind: str
    size: Sequence[float]
    xyz: Sequence[float] = ZERO
    rpy: Sequence[float] = ZERO
    colour: str = "light"


@dataclass(frozen=True)
class Part:
    """A link, and the joint to its parent: fixed without an `axis`, endless without `limits`."""

    name: str
    parent: str = ""
    xyz: Sequence[float] = ZERO
    shapes: Sequence[Shape] = ()
    joint: str = ""
    axis: Sequence[float] = ()
    limits: Sequence[float] = ()  # rad
    rpy: Sequence[float] = ZERO


def _text(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.7g}" for number in numbers)


def to_urdf(name: str, parts: Iterable[Part]) -> str:
    """Return the text of a URDF of these parts."""
    robot = Element("robot", name=name)
    for part in parts:
        link = SubElement(robot, "link", name=part.name)
        for shape in part.shapes:
            _add_shape(SubElement(link, "visual"), shape)
        if part.parent:
            _add_joint(robot, part)
    indent(robot)
    return tostring(robot, "unicode")


def _add_shape(visual: Element, shape: Shape) -> None:
    SubElement(visual, "origin", xyz=_text(shape.xyz), rpy=_text(shape.rpy))
    sizes = [_text(shape.size)] if shape.kind == "box" else _text(shape.size).split()
    geometry = SubElement(visual, "geometry")
    SubElement(geometry, shape.kind, dict(zip(_SIZES[shape.kind], sizes, strict=True)))
    material = SubElement(visual, "material", name=shape.colour)
    SubElement(material, "color", rgba=_COLOURS[shape.colour])


def _add_joint(robot: Element, part: Part) -> None:
    kind = "revolute" if part.limits else "continuous" if part.axis else "fixed"
    joint = SubElement(robot, "joint", name=part.joint or f"{part.name}_joint", type=kind)
    SubElement(joint, "parent", link=part.parent)
    SubElement(joint, "child", link=part.name)
    SubElement(joint, "origin", xyz=_text(part.xyz), rpy=_text(part.rpy))
    if part.axis:
        SubElement(joint, "axis", xyz=_text(part.axis))
    if part.limits:  # URDF demands an effort and a velocity, which drawing has no use for
        lower, upper = _text(part.limits).split()
        SubElement(joint, "limit", lower=lower, upper=upper, effort="0", velocity="0")
