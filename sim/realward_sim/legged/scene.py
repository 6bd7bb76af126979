"""A legged robot's scene: its links, the ground, the command and the feet that touch."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Floor, Frame, Marker, Scene, Shape, Tensors, View
from realward_sim.interfaces.shapes import WORLD, heightfield
from realward_sim.legged.appearance import body_names, robot_shapes
from realward_sim.legged.mjcf import quaternion_of
from realward_sim.legged.robot import LeggedRobot
from realward_sim.legged.terrain import TILE, Course, Terrain

if TYPE_CHECKING:
    from realward_sim.legged.state import LeggedState

GROUND, COMMAND, CONTACT = (0.78, 0.74, 0.66), (0.13, 0.65, 0.35), (0.98, 0.55, 0.12)
REACH = 1.1 * TILE  # m of terrain that is drawn, on each side of where an episode starts
TOUCHING = 0.008  # m above the ground, for a twin, which gives no contacts
ARROW_SECONDS = 0.5  # the arrow shows the way that the command covers in this time


def walking_scene(
    robot: LeggedRobot,
    ground: Sequence[Shape] = (),
    height_at: Callable[[Array], Array] | None = None,
    floor: float = 0.0,
) -> Scene:
    """Return the scene of a robot on the ground. Without a `base_position`, it walks in place."""
    skeleton, shapes = robot.skeleton, robot_shapes(robot)
    radius = skeleton.sole(skeleton.legs[0])[1]
    upper = [skeleton.links[number] for number in (0, *skeleton.upper_body)]
    tops = [shape.position[2] + shape.size.min() for link in upper for shape in link.shapes]
    size = robot.height + float(max([0.2 * robot.height, *tops]))  # to the top of its head

    def pose(values: Values) -> Frame:
        turn, angles = rotation_matrix(values["orientation"]), values["joint_position"]
        origins, rotations = skeleton.posed(angles)
        soles = skeleton.feet(angles) @ turn.T - [0, 0, radius]
        base = values.get("base_position", np.array([0, 0, -soles[:, 2].min()]))
        soles += base
        touching = values.get("foot_contact")
        if touching is None:
            touching = soles[:, 2] - (height_at(soles) if height_at else 0) < TOUCHING
        feet = soles[touching > 0] + [0, 0, radius]
        markers = [Marker("contacts", "balls", feet, CONTACT, max(1.15 * radius, 0.04 * size))]
        caption, command = "", values.get("velocity_command")
        if command is not None:
            caption = "command {:+.1f} m/s, {:+.1f} m/s, {:+.1f} rad/s".format(*command)
            way = (turn[0, 0] + 1j * turn[1, 0]) * (command[0] + 1j * command[1]) * ARROW_SECONDS
            tail = base + [0, 0, 1.12 * size - robot.height]
            arrow = [tail, tail + [way.real, way.imag, 0]] if abs(way) > 0.02 else []
            markers.append(Marker("command", "arrows", np.array(arrow), COMMAND, 0.012 * size**0.5))
        orientations = np.array([quaternion_of(turn @ rotation) for rotation in rotations])
        return Frame(base + origins @ turn.T, orientations, markers, caption)

    names, length = body_names(robot), np.ptp(skeleton.feet(robot.pose), axis=0).max()
    centre = (0, 0, 0.52 * size - robot.height)
    view = View(2.1 * max(size, 1.7 * length), centre, names[0], elevation=27 if ground else 17)
    return Scene(names, [*shapes, *ground], pose, view, Floor(floor))


def course_scene(robot: LeggedRobot, course: Course | None) -> Scene:
    """Return the scene of a twin, on any obstacle course."""
    if course is None:
        return walking_scene(robot)
    slabs = [
        Shape(WORLD, "box", box.size, box.position, quaternion_of(box.rotation), GROUND)
        for box in course.as_boxes()
    ]
    return walking_scene(robot, slabs, lambda points: course.height_at(points[..., 0]))


def snapshot(state: "LeggedState") -> Tensors:
    """Return what the scene poses, for every world of an environment."""
    return {
        "base_position": state.qpos[:, :3],
        "orientation": state.qpos[:, 3:7],
        "joint_position": state.qpos[:, 7:],
        "velocity_command": state.command,
        "foot_contact": state.touching,
        "start": state.start,
    }


class TerrainScenes:
    """The scenes of one robot on a terrain, each with the ground around one starting place."""

    def __init__(self, robot: LeggedRobot, terrain: Terrain) -> None:
        self._robot, self._terrain = robot, terrain
        self._around = functools.lru_cache(8)(self._make)

    def near(self, place: Any) -> Scene:
        """Return the scene of an episode that starts near this x and y."""
        return self._around(*((0, 0) if self._terrain.is_flat else map(round, place[:2].tolist())))

    def _make(self, x: int, y: int) -> Scene:
        terrain = self._terrain
        if terrain.is_flat:
            return walking_scene(self._robot)
        low, high = (np.rint(np.add([x, y], d) / terrain.cell).astype(int) for d in (-REACH, REACH))
        low = low.clip(0, np.array(terrain.heights.shape) - 2)
        heights = terrain.heights[low[0] : max(high[0], 2), low[1] : max(high[1], 2)]
        ground = heightfield(heights, terrain.cell, (*(low * terrain.cell), 0), GROUND)
        return walking_scene(self._robot, [ground], floor=float(heights.min()) - 0.01)
