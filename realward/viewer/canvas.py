"""Draws a `Scene` and its frames in the browser."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import viser

from realward_hardware.channels import Array
from realward_hardware.rotations import rotation_matrix
from realward_sim.interfaces import Frame, Marker, Scene
from realward_sim.interfaces.shapes import UPRIGHT, WORLD, Colour, Mesh, Shape, mesh_of

ROOT = "/world"  # following moves this node under the camera, which stays the user's to turn
FOLLOW_SECONDS, TURN_SECONDS = 0.2, 0.7  # time constants, which hide a gait's shaking
MOST_LAG = 0.15  # of the camera's distance, so that a fast robot stays in view
FIELD_OF_VIEW = math.radians(45)
STEP_BACK = 1.5  # times a scene's own distance, which suits a wide video with no panels
JUMP = 0.3  # of the camera's distance: a body that moves further in a step has been put there


def blended(before: Frame, after: Frame, share: float, jump: float) -> Frame:
    """Return the frame `share` of the way to `after`. A body that moves `jump` m is just there."""
    near = np.linalg.norm(after.positions - before.positions, axis=1, keepdims=True) < jump
    positions = before.positions + share * (after.positions - before.positions)
    side = np.where((before.orientations * after.orientations).sum(1, keepdims=True) < 0, -1, 1)
    turns = (1 - share) * side * before.orientations + share * after.orientations
    turns /= np.maximum(np.linalg.norm(turns, axis=1, keepdims=True), 1e-9)
    return replace(
        after,
        positions=np.where(near, positions, after.positions),
        orientations=np.where(near, turns, after.orientations),
    )


class Canvas:
    """The nodes of one scene. They are named by number, since a body's name is the user's."""

    def __init__(self, server: viser.ViserServer) -> None:
        self._server, self._nodes = server, server.scene
        self._root = self._nodes.add_frame(ROOT, show_axes=False)
        self.scene: Scene | None = None
        self.follows = True
        self._bodies: list[viser.FrameHandle] = []  # the last is the world's own
        self._meshes: list[tuple[Mesh | None, list[viser.MeshHandle]]] = []
        self._extras: list[Any] = []
        self._markers: dict[str, tuple[Any, Array]] = {}
        self._floor: viser.GridHandle | None = None
        self._focus, self._heading = np.zeros(3), 0.0

    def show(self, scene: Scene) -> None:
        """Change to this scene, sending only the meshes that differ from the last one's."""
        old, self.scene, names = self.scene, scene, [*scene.bodies, WORLD]
        for node in self._extras:
            node.remove()
        if old is None or len(old.bodies) != len(scene.bodies):
            for body in self._bodies:
                body.remove()
            paths = [f"{ROOT}/body{index}" for index in range(len(names))]
            self._bodies = [self._nodes.add_frame(path, show_axes=False) for path in paths]
            self._meshes = [(None, []) for _ in names]
        for index, name in enumerate(names):
            self._show_mesh(index, scene.meshes.get(name))
        self._extras = [*self._frusta(scene, names)]
        self._floor = self._add_floor(scene)
        self._extras += [self._floor] if self._floor else []
        if old is None:
            self._aim_camera(scene)

    def draw(self, frame: Frame, seconds: float | None) -> None:
        """Pose the scene `seconds` after the last frame. With None, the camera jumps there."""
        poses = np.concatenate([frame.positions, frame.orientations], axis=1)
        present = np.isfinite(poses).all(axis=1)
        for index, (body, pose) in enumerate(zip(self._bodies, poses.tolist(), strict=False)):
            body.visible = bool(present[index])
            if present[index]:
                body.position, body.wxyz = tuple(pose[:3]), tuple(pose[3:])
                for part in self._meshes[index][1] if frame.scales is not None else ():
                    part.scale = tuple(frame.scales[index].tolist())  # type: ignore[index]
        for marker in frame.markers:
            self._draw_marker(marker)
        for name in self._markers.keys() - {marker.name for marker in frame.markers}:
            self._markers[name][0].visible = False
        if self.follows:
            self._follow(poses, present, seconds)

    def _follow(self, poses: Array, present: Array, seconds: float | None) -> None:
        assert self.scene
        view, heading = self.scene.view, 0.0
        focus = np.array(view.target, float)
        if view.follow:
            if not present[index := list(self.scene.bodies).index(view.follow)]:
                return
            ahead = rotation_matrix(poses[index, 3:])[:, 0]
            focus += poses[index, :3]
            heading = math.atan2(ahead[1], ahead[0]) if view.turns else 0.0
        seconds = math.inf if seconds is None else seconds
        lag = (self._focus - focus) * math.exp(-seconds / FOLLOW_SECONDS)
        self._focus = focus + lag / max(1.0, np.linalg.norm(lag) / (MOST_LAG * view.distance))
        turn = math.remainder(heading - self._heading, math.tau)
        self._heading += turn * -math.expm1(-seconds / TURN_SECONDS)
        back = np.array([math.cos(self._heading / 2), 0, 0, -math.sin(self._heading / 2)])
        self._root.wxyz, self._root.position = back, -rotation_matrix(back) @ self._focus
        if self._floor and (floor := self.scene.floor):
            stride = 2 * self._floor.section_size  # so that its lines seem to stay in place
            centre = stride * np.round(self._focus[:2] / stride)
            self._floor.position = np.append(centre, floor.height)

    def _show_mesh(self, index: int, mesh: Mesh | None) -> None:
        old, parts = self._meshes[index]
        if old and mesh and all(map(np.array_equal, vars(old).values(), vars(mesh).values())):
            return
        for part in parts:
            part.remove()
        is_world = index == len(self._bodies) - 1
        parts = [
            self._nodes.add_mesh_simple(
                f"{self._bodies[index].name}/{number}",
                vertices,
                faces,
                color=colour,
                cast_shadow=not is_world,
                receive_shadow=is_world,  # on a small robot, its own would be blotchy
            )
            for number, (colour, vertices, faces) in enumerate(_by_colour(mesh) if mesh else ())
        ]
        self._meshes[index] = mesh, parts

    def _frusta(self, scene: Scene, names: list[str]) -> Iterator[viser.CameraFrustumHandle]:
        for number, camera in enumerate(scene.cameras):
            w, x, y, z = camera.orientation
            yield self._nodes.add_camera_frustum(
                f"{self._bodies[names.index(camera.body)].name}/camera{number}",
                math.radians(camera.field_of_view),
                aspect=1.0,
                scale=scene.view.distance / 60,
                thickness=scene.view.distance / 1000,
                position=np.array(camera.position),
                wxyz=(-x, w, z, -y),  # half a turn about x: viser's cameras look along +z
            )

    def _add_floor(self, scene: Scene) -> viser.GridHandle | None:
        if not (floor := scene.floor):
            return None
        colour, tile, reach = np.array(floor.colour), floor.tile or 1.0, 15 * scene.view.distance
        lines = _bytes(0.8 * colour)
        return self._nodes.add_grid(
            f"{ROOT}/floor",
            *(2 * reach, 2 * reach),
            cell_size=tile,
            section_size=2 * tile,
            cell_thickness=float(floor.tile > 0),
            section_thickness=float(floor.tile > 0),
            cell_color=lines,
            section_color=lines,
            plane_color=_bytes(colour),
            plane_opacity=1.0,
            shadow_opacity=0.25,
            fade_distance=reach,
            position=(0.0, 0.0, floor.height),
        )

    def _aim_camera(self, scene: Scene) -> None:
        view = scene.view
        azimuth, elevation = math.radians(view.azimuth), math.radians(view.elevation)
        level = math.cos(elevation) * np.array([math.cos(azimuth), math.sin(azimuth)])
        position = STEP_BACK * view.distance * np.append(-level, math.sin(elevation))
        clients: list[Any] = [client.camera for client in self._server.get_clients().values()]
        for camera in (self._server.initial_camera, *clients):
            camera.position, camera.look_at, camera.fov = position, (0.0, 0.0, 0.0), FIELD_OF_VIEW
            camera.near, camera.far = view.distance / 100, view.distance * 200

    def _draw_marker(self, marker: Marker) -> None:
        points: Array = np.asarray(marker.points, np.float32)
        if marker.kind == "line":
            points = np.stack([points[:-1], points[1:]], axis=1)
        points = points.reshape(-1, 1 if marker.kind == "balls" else 2, 3)
        points = points[np.isfinite(points).all(axis=(1, 2))]
        if marker.kind == "arrows":  # one without a length has no direction
            points = points[np.linalg.norm(points[:, 1] - points[:, 0], axis=1) > marker.radius]
        points = points[:, 0] if marker.kind == "balls" else points
        node, drawn = self._markers.get(marker.name, (None, None))
        if node is None and len(points):
            node = self._add_marker(marker, points)
        elif node and len(points) and not np.array_equal(points, drawn):  # type: ignore[arg-type]
            if marker.kind == "balls":
                node.batched_positions, node.batched_wxyzs = points, _upright(points)
            else:
                node.points = points
        if node:
            node.visible = bool(len(points))
            self._markers[marker.name] = node, points

    def _add_marker(self, marker: Marker, points: Array) -> Any:
        path, colour = f"{ROOT}/marker{len(self._markers)}", _bytes(marker.colour)
        size = marker.radius
        if marker.kind == "balls":
            _, vertices, faces = next(_by_colour(mesh_of([Shape(WORLD, "sphere", [size])])))
            return self._nodes.add_batched_meshes_simple(
                path, vertices, faces, _upright(points), points, batched_colors=colour, lod="off"
            )
        if marker.kind == "arrows":
            return self._nodes.add_arrows(
                path,
                points,
                colour,
                shaft_radius=size,
                head_radius=2.5 * size,
                head_length=5 * size,
            )
        return self._nodes.add_line_segments(path, points, colour, thickness=2 * size)


def _upright(points: Array) -> Array:
    return np.tile(np.array(UPRIGHT, np.float32), (len(points), 1))


def _bytes(colour: Colour | Array) -> tuple[int, int, int]:
    red, green, blue = np.rint(255 * np.clip(colour, 0, 1)).astype(int).tolist()
    return red, green, blue


def _by_colour(mesh: Mesh) -> Iterator[tuple[tuple[int, int, int], Array, Array]]:
    """The browser smooths across shared vertices, so corners are shared where their normals are."""
    packed = mesh.colours.astype(np.int32) @ [1 << 16, 1 << 8, 1]
    for colour in np.unique(packed):
        own = packed == colour
        rows = np.concatenate([mesh.corners[own], mesh.normals[own].round(3)], axis=2) + 0.0
        rows = np.ascontiguousarray(rows.reshape(-1, 6), np.float32)
        _, first, faces = np.unique(rows.view("V24")[:, 0], return_index=True, return_inverse=True)
        yield _bytes(mesh.colours[own.argmax()] / 255), rows[first, :3], faces.reshape(-1, 3)
