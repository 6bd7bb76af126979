"""Finds where a leg touches the ground, as spheres: one at its tip, or a sole's corners."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.errors import InputError, suggest
from realward_sim.legged.skeleton import Link, Shape

TIP_ARC = np.linspace(-0.9, 0.9, 19)  # rad from the shin: where a foot meets the ground
SOLE_RADIUS = 0.005  # m, of the spheres at a sole's corners
_CIRCLE = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def mark_feet(links: list[Link], legs: list[list[int]], names: Sequence[str] | None) -> list[str]:
    """Mark or fit each leg's foot spheres in place, and return notes on those fitted."""
    known = {n for leg in legs for shape in links[leg[-1]].shapes for n in shape.names} - {""}
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(
            f"robot.feet: the legs' last links have no collision shape called {unknown[0]!r}. "
            + suggest(unknown[0], known)
        )
    fitted = []
    for leg in legs:
        link = links[leg[-1]]
        assert link.joint is not None
        shapes = [s for s in link.shapes if names is None or set(s.names) & set(names)]
        if link.lost_mesh and names is None and not _ends_in_spheres(link, shapes):
            raise InputError(
                f"the foot after {link.joint.name} needs the mesh {link.lost_mesh}, which is "
                "missing or unreadable. Keep the model in its package's folders, or name the "
                "feet's other shapes in robot.feet=[...]."
            )
        if not shapes:
            raise InputError(
                f"it has no feet: nothing after the joint {link.joint.name!r} can collide. Give "
                "each foot a collision shape, such as a sphere."
            )
        spheres = _sole(link, shapes, [links[n].origin for n in leg]) or [_tip(link, shapes)]
        others = [shape for shape in link.shapes if not any(shape is s for s in spheres)]
        if len(others) == len(link.shapes):
            fitted.append(link.joint.name)
        link.shapes = others + [dataclasses.replace(shape, is_foot=True) for shape in spheres]
    if not fitted:
        return []
    return [f"Spheres were fitted to the feet's shapes after {', '.join(fitted)}."]


def ends_in_own_sphere(link: Link) -> bool:
    """Return whether a link has no mesh, and ends in one foot sphere from its file."""
    feet = [shape for shape in link.shapes if shape.is_foot]
    if len(feet) > 1 or not feet[0].names or any(s.hull is not None for s in link.shapes):
        return False
    return _furthest(link, feet)[0] >= _furthest(link, link.shapes)[0]


def is_round(shapes: list[Shape], centre: Array, axis: Array) -> bool:
    """Return whether the shapes are nearly circular about an axis, as a wheel is."""
    first, second = _plane(axis, np.eye(3)[np.abs(axis).argmin()])
    reach = _reach(
        shapes, centre, np.outer(np.cos(_CIRCLE), first) + np.outer(np.sin(_CIRCLE), second)
    )
    return bool(reach.min() > 0.85 * reach.max())


def _outline(shape: Shape) -> tuple[Array, float]:
    """Points, and a radius around them, whose convex hull is the shape."""
    size, radius = shape.size, 0.0
    if shape.hull is not None:
        return shape.hull, radius
    if shape.type == "box":
        points = _CORNERS * size
    elif shape.type == "cylinder":
        ring = size[0] * np.stack([np.cos(_CIRCLE), np.sin(_CIRCLE), 0 * _CIRCLE], axis=1)
        points = np.concatenate([ring + [0, 0, size[1]], ring - [0, 0, size[1]]])
    else:
        half = size[1] if shape.type == "capsule" else 0.0
        points, radius = np.array([[0, 0, half], [0, 0, -half]]), float(size[0])
    return shape.position + points @ shape.rotation.T, radius


def _outlines(shapes: list[Shape]) -> tuple[Array, Array]:
    outlines = [_outline(shape) for shape in shapes]
    radii = np.concatenate([np.full(len(points), radius) for points, radius in outlines])
    return np.concatenate([points for points, _ in outlines]), radii


def _reach(shapes: list[Shape], origin: Array, directions: Array) -> Array:
    """How far the shapes extend from `origin` along each direction."""
    points, radii = _outlines(shapes)
    return np.asarray(((points - origin) @ directions.T + radii[:, None]).max(axis=0))


def _plane(axis: Array, along: Array) -> tuple[Array, Array]:
    """Two directions across the axis, the first as near to `along` as can be."""
    second = np.cross(axis, along)
    second /= np.linalg.norm(second)
    return np.cross(second, axis), second


def _furthest(link: Link, shapes: list[Shape]) -> tuple[float, Array]:
    """The distance from the joint to the far end of the shapes, and that end's middle."""
    points, radii = _outlines(shapes)
    distances = np.linalg.norm(points - link.origin, axis=1) + radii
    return float(distances.max()), points[distances > 0.98 * distances.max()].mean(axis=0)


def _ends_in_spheres(link: Link, shapes: list[Shape]) -> bool:
    """Whether a sphere lies out along the link as a foot does, whatever mesh is missing."""
    outward = link.centre - link.origin
    spheres = [shape for shape in shapes if shape.type == "sphere"]
    return any((s.position - link.origin - outward / 2) @ outward > 0 for s in spheres)


def _tip(link: Link, shapes: list[Shape]) -> Shape:
    """The sphere at the tip of a link.

    It is the file's own if one reaches about as far as any shape, and otherwise a fit to the
    shapes' outline in the plane in which the link swings.
    """
    assert link.joint is not None
    length, end = _furthest(link, shapes)
    spheres = [shape for shape in shapes if shape.type == "sphere"]
    own = max(spheres, key=lambda sphere: _furthest(link, [sphere])[0], default=None)
    if own and _furthest(link, [own])[0] > length - own.size[0] / 2:
        return own
    axis, outward = link.joint.axis, end - link.origin
    if is_round(shapes, link.origin, axis):
        outward = np.eye(3)[np.abs(axis).argmin()]
    elif np.linalg.norm(np.cross(axis, outward)) < 0.3 * np.linalg.norm(outward):  # it twists
        axis = _plane(outward / np.linalg.norm(outward), np.eye(3)[np.abs(outward).argmin()])[1]
    ahead, aside = _plane(axis, outward)
    directions = np.outer(np.cos(TIP_ARC), ahead) + np.outer(np.sin(TIP_ARC), aside)
    reach = _reach(shapes, link.origin, directions)
    terms = np.stack([np.cos(TIP_ARC), np.sin(TIP_ARC), np.ones(len(TIP_ARC))], axis=1)
    radius = float(np.clip(np.linalg.lstsq(terms, reach)[0][2], 0.02 * length, length))
    along, across = np.linalg.lstsq(terms[:, :2], reach - radius)[0]
    points, radii = _outlines(shapes)
    short = reach - (points - link.origin) @ directions.T - radii[:, None]
    sideways = (points[short.min(axis=1) < 0.01 * radius] - link.origin) @ axis
    middle = (sideways.min() + sideways.max()) / 2
    centre = link.origin + along * ahead + across * aside + middle * axis
    contact = max(shapes, key=lambda shape: _furthest(link, [shape])[0]).contact
    return _sphere(radius, centre, contact)


def _sole(link: Link, shapes: list[Shape], joints: list[Array]) -> list[Shape]:
    """Spheres at the corners of a flat foot under an ankle; none if the foot is not flat."""
    length = _furthest(link, shapes)[0]
    if len(joints) < 4 or length > 0.45 * np.linalg.norm(np.diff(joints, axis=0), axis=1).sum():
        return []
    points, radii = _outlines(shapes)
    lowest = (points[:, 2] - radii).min()
    patch = points[points[:, 2] - radii < lowest + 0.02 * length, :2]
    if np.ptp(patch[:, 0]) < 0.5 * length:
        return []
    spheres = [
        s
        for s in shapes
        if s.type == "sphere" and s.position[2] - s.size[0] < lowest + 0.02 * length
    ]
    if len(spheres) > 1:
        return spheres
    scaled = patch / np.maximum(np.ptp(patch, axis=0), 1e-6)
    corners = np.unique(patch[(scaled @ _CORNERS[::2, :2].T).argmax(axis=0)], axis=0)
    contact = min(shapes, key=lambda shape: _outline(shape)[0][:, 2].min()).contact
    centres = [np.append(corner, lowest + SOLE_RADIUS) for corner in corners]
    return [_sphere(SOLE_RADIUS, centre, contact) for centre in centres]


def _sphere(radius: float, centre: Array, contact: Mapping[str, Any]) -> Shape:
    return Shape("sphere", np.array([radius]), centre, np.eye(3), contact)
