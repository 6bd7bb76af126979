"""The solids of a driving scene: roads with their markings, cars and pedestrians."""

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.roads.road_map import NONE, RoadMap, directions
from realward_sim.interfaces import Shape
from realward_sim.interfaces.shapes import WORLD, Colour, mesh_of

ASPHALT, VERGE, GRASS = (0.30, 0.32, 0.35), (0.66, 0.67, 0.66), (0.50, 0.62, 0.42)
WHITE, YELLOW, DARK = (0.93, 0.93, 0.90), (0.92, 0.76, 0.25), (0.09, 0.10, 0.12)
GLASS, SKIN = (0.16, 0.22, 0.29), (0.85, 0.68, 0.55)
CAR_LENGTH, CAR_WIDTH = 4.6, 1.9  # m, of the solids, which are scaled to each vehicle
LAMP_HEIGHT = 3.6  # m
STRIDE = 2  # lane points to a stretch of road, and to a dash
_AXLE = (0.5**0.5, 0.5**0.5, 0, 0)


def across(road_map: RoadMap, points: Array) -> Array:
    """Return the level unit vector to the left at each of these lane points."""
    return np.pad(directions(road_map.points.heading[points] + np.pi / 2), ((0, 0), (0, 1)))


def road_shapes(road_map: RoadMap, shown: Array, origin: Array) -> list[Shape]:
    """Return the road at the lane points of the mask `shown`, with `origin` taken off."""
    points, lanes = road_map.points, road_map.lanes
    along = np.arange(len(shown)) - lanes.first[points.lane]
    last = lanes.first[points.lane + 1] - 1
    starts = np.flatnonzero(shown & (along % STRIDE == 0) & (np.arange(len(shown)) < last))
    ends = np.minimum(starts + STRIDE, last[starts])

    def strip(chosen: Array, side: float, half: float, lift: float, colour: Colour) -> Shape:
        """Along the left edge for a `side` of 1, the right for -1, or over the whole lane for 0."""
        corners = []
        for index in (starts[chosen], ends[chosen]):
            width, left = points.width[index, None] / 2, across(road_map, index)
            middle = points.position[index] - origin + side * width * left + [0, 0, lift]
            reach = (half + (0 if side else width)) * left
            corners += [middle - reach, middle + reach]
        quads = 4 * np.arange(len(corners[0]))[:, None]
        faces = np.concatenate([quads + [0, 2, 3], quads + [0, 3, 1]])
        vertices = np.stack(corners, axis=1).reshape(-1, 3)
        return Shape(WORLD, "mesh", colour=colour, vertices=vertices, faces=faces, smooth=False)

    marked = lanes.junction[points.lane[starts]] == NONE
    left, right = points.left[starts], points.right[starts]
    opposed = (left != NONE) & (np.cos(points.heading[left] - points.heading[starts]) < 0)
    painted = ~points.may_change_left[starts] | (along[starts] // STRIDE % 3 == 0)
    return [
        strip(marked | ((left == NONE) | (right == NONE)), 0, 1.8, -0.04, VERGE),
        strip(starts >= 0, 0, 0.3, 0, ASPHALT),
        strip(marked & opposed, 1, 0.08, 0.02, YELLOW),
        strip(marked & ~opposed & painted, 1, 0.07, 0.02, WHITE),
        strip(marked & (right == NONE), -1, 0.07, 0.02, WHITE),
    ]


def pole_shapes(lamps: Array) -> list[Shape]:
    """Return a pole under each of these lamps."""
    pole = mesh_of([Shape(WORLD, "box", (0.07, 0.07, LAMP_HEIGHT / 2), (0, 0, -LAMP_HEIGHT / 2))])
    vertices = (lamps[:, None] + pole.corners.reshape(-1, 3)).reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    return [Shape(WORLD, "mesh", colour=DARK, vertices=vertices, faces=faces, smooth=False)]


def car_shapes(body: str, colour: Colour) -> list[Shape]:
    """Return a car that stands on its origin and faces along x."""
    x, y = CAR_LENGTH / 2, CAR_WIDTH / 2
    shapes = [
        _block(body, colour, (-x, x, y, 0.25), (-x, x, y, 0.68)),
        _block(body, colour, (-x, x, y, 0.68), (0.1 - x, x - 0.35, y - 0.07, 0.93)),
        _block(body, GLASS, (-1.75, 1.05, y - 0.09, 0.93), (-1.2, 0.3, y - 0.26, 1.42)),
        _block(body, colour, (-1.22, 0.32, y - 0.25, 1.42), (-1.1, 0.2, y - 0.32, 1.47)),
    ]
    for side in (-1, 1):
        for end, lamp in ((1, WHITE), (-1, (0.8, 0.1, 0.1))):
            wheel = (1.42 * end, (y - 0.1) * side, 0.34)
            shapes += [
                Shape(body, "cylinder", (0.34, 0.12), wheel, _AXLE, DARK),
                Shape(body, "box", (0.02, 0.22, 0.06), (x * end, 0.62 * side, 0.6), colour=lamp),
            ]
    return shapes


def pedestrian_shapes(body: str, colour: Colour) -> list[Shape]:
    """Return a person who stands on the origin."""
    return [
        *(Shape(body, "box", (0.08, 0.08, 0.43), (0, y, 0.43), colour=DARK) for y in (-0.1, 0.1)),
        Shape(body, "ellipsoid", (0.17, 0.27, 0.39), (0, 0, 1.15), colour=colour),
        Shape(body, "sphere", (0.125,), (0, 0, 1.63), colour=SKIN),
    ]


def _block(body: str, colour: Colour, *levels: tuple[float, float, float, float]) -> Shape:
    """A solid between two level rectangles, each given by its rear, front, half width and z."""
    vertices = [
        (x, side * half, z)
        for rear, front, half, z in levels
        for x, side in ((rear, -1), (front, -1), (front, 1), (rear, 1))
    ]
    quads = [
        (3, 2, 1, 0),
        (4, 5, 6, 7),
        *((i, (i + 1) % 4, (i + 1) % 4 + 4, i + 4) for i in range(4)),
    ]
    faces = np.array(quads)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Shape(
        body, "mesh", colour=colour, vertices=np.array(vertices), faces=faces, smooth=False
    )
