"""What an environment or a twin looks like. The viewer, videos and reports all draw from this.

Lengths are in metres, z is up, and quaternions are w, x, y, z. Everything is plain NumPy.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces.shapes import UPRIGHT, WORLD, Colour, Mesh, Shape, Vector, mesh_of


@dataclass(frozen=True)
class Marker:
    """Something without a body, such as a target, a route or a contact, in world coordinates.

    `points` is (n, 3). Each is a ball, or they make one line, or each pair is a segment or an
    arrow. `radius` is that of a ball, or half the width of a line.
    """

    name: str  # the same from frame to frame, as are its kind and colour
    kind: Literal["balls", "line", "segments", "arrows"]
    points: Array
    colour: Colour
    radius: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", np.asarray(self.points, float).reshape(-1, 3))


@dataclass(frozen=True)
class Frame:
    """One moment of one world, with a row for each of `Scene.bodies`."""

    positions: Array  # (bodies, 3); a body with NaN here is absent
    orientations: Array  # (bodies, 4)
    markers: Sequence[Marker] = ()
    caption: str = ""  # plain text, which may be the user's
    scales: Array | None = None  # (bodies, 3), along each body's own axes

    def __post_init__(self) -> None:
        for name, size in (("positions", 3), ("orientations", 4)):
            object.__setattr__(self, name, np.asarray(getattr(self, name), float).reshape(-1, size))


@dataclass(frozen=True)
class View:
    """Where a camera should stand to show a scene."""

    distance: float = 2.0
    target: Vector = (0.0, 0.0, 0.0)  # what it looks at; with `follow`, an offset from that body
    follow: str | None = None
    azimuth: float = 120.0  # degrees from x, anticlockwise, of the direction in which it looks
    elevation: float = 20.0  # degrees by which it looks down
    turns: bool = False  # whether `azimuth` counts from the followed body's heading
    trail: float = 0.0  # seconds of the followed body's path that a video shows


@dataclass(frozen=True)
class Floor:
    """Level ground without an edge."""

    height: float = 0.0
    colour: Colour = (0.80, 0.82, 0.85)
    tile: float = 0.5  # the side of its chequers; 0 for none


@dataclass(frozen=True)
class Camera:
    """One of the robot's cameras. It looks along its -z with y up, as MuJoCo's do."""

    name: str  # its images are the channel image_NAME
    body: str
    position: Vector = (0.0, 0.0, 0.0)
    orientation: Vector = UPRIGHT
    field_of_view: float = 45.0  # degrees, from top to bottom


@dataclass(frozen=True, eq=False)
class Scene:
    """The shapes of one world, and how to pose them.

    `pose` takes the named arrays of one moment: a world's row of `Env.snapshot()`, a twin's
    `truth()`, or a step of a recording, which has only the robot's own channels.
    """

    bodies: Sequence[str]  # those that move; the shapes of any other are on the body "world"
    shapes: Sequence[Shape]
    pose: Callable[[Values], Frame]
    view: View = field(default_factory=View)
    floor: Floor | None = field(default_factory=Floor)
    cameras: Sequence[Camera] = ()

    def __post_init__(self) -> None:
        known = [WORLD, *self.bodies]
        for name in {shape.body for shape in self.shapes} | {self.view.follow or WORLD}:
            if name not in known:
                raise InputError(f"The scene has no body {name!r}. {suggest(name, known)}")

    @functools.cached_property
    def meshes(self) -> Mapping[str, Mesh]:
        """The shapes of each body that has any, as one mesh in its frame. "world" is among them."""
        by_body: dict[str, list[Shape]] = {}
        for shape in self.shapes:
            by_body.setdefault(shape.body, []).append(shape)
        return {body: mesh_of(shapes) for body, shapes in by_body.items()}


def find_scene(source: Any, world: int = 0) -> Scene | None:
    """Return the scene of a twin, or of one world of an environment, if it has one."""
    if not callable(describe := getattr(source, "scene", None)):
        return None
    scene = describe(world) if hasattr(source, "num_envs") else describe()
    return scene if isinstance(scene, Scene) else None


def scene_of(source: Any, world: int = 0) -> Scene:
    """Return the scene of a twin, or of one world of an environment. Raises InputError for none."""
    if (scene := find_scene(source, world)) is None:
        name = type(getattr(source, "unwrapped", source)).__name__
        raise InputError(
            f"{name} has no scene, so there is nothing to draw. To give it one, see "
            "'Drawing it' in docs/new_robot.md."
        )
    return scene


def snapshot_of(source: Any, world: int = 0) -> dict[str, Array]:
    """Return a copy of what `Scene.pose` needs now, from a twin or one world of an environment."""
    if hasattr(source, "num_envs"):
        return {name: rows[world].cpu().numpy().copy() for name, rows in source.snapshot().items()}
    return {name: np.array(value) for name, value in source.truth().items()}
