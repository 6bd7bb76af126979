"""The ground as a grid of heights: flat, generated in levels of difficulty, or a test course."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from realward_hardware.channels import Array
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Settings
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.legged.skeleton import Shape

CELL = 0.05  # m
TILE = 7.0  # m, square
PLATFORM = 0.6  # m: half the side of the level middle of a tile, where episodes start
BORDER = 1.0  # m of level ground around the tiles
COURSE_SPEED = 0.6  # m/s
TileKind = Literal["steps_up", "steps_down", "slope_up", "slope_down", "noise", "blocks"]


class TerrainSettings(Settings):
    """The ground to train on: flat, generated tiles, or a scan."""

    tiles: Annotated[list[TileKind], Field(max_length=12)]
    levels: Annotated[int, Field(ge=1, le=12)]
    step_height: Annotated[NonNegativeFloat, Field(le=0.5)]
    step_depth: Annotated[PositiveFloat, Field(ge=2 * CELL)]
    slope_degrees: Annotated[NonNegativeFloat, Field(le=45)]
    noise_height: Annotated[NonNegativeFloat, Field(le=0.5)]
    scan: Annotated[str | None, InputPath()]
    scan_unit: Literal["auto", "m", "cm", "mm"]
    scan_up: Literal["auto", "x", "y", "z", "-x", "-y", "-z"]

    @field_validator("scan")
    @classmethod
    def _from_any_folder(cls, scan: str | None) -> str | None:
        return scan and str(user_path(scan).absolute())


@dataclass(frozen=True)
class Terrain:
    """A grid of heights, with the places where episodes start."""

    heights: Array  # [i, j] is the height in m at x = i * cell, y = j * cell
    cell: float
    starts: Array  # (levels, places, 2): where episodes may start, from easy to hard
    roam: float  # m from its start at which an episode is cut short

    @property
    def is_flat(self) -> bool:
        """Whether it is flat ground, which has no edge and is simulated as a plane."""
        return self.heights.size == 1


FLAT = Terrain(np.zeros((1, 1), np.float32), CELL, np.zeros((1, 1, 2)), np.inf)


def generated(settings: TerrainSettings, seed: int) -> Terrain:
    """Generate a row of tiles for each level. Heights and slopes grow evenly with the level."""
    random, border = np.random.default_rng(seed), round(BORDER / CELL)
    rows = [
        np.hstack(
            [
                _tile(kind, (level + 1) / settings.levels, settings, random)
                for kind in settings.tiles
            ]
        )
        for level in range(settings.levels)
    ]
    grid = np.mgrid[: settings.levels, : len(settings.tiles)].transpose(1, 2, 0)
    heights = np.pad(np.vstack(rows), border).astype(np.float32)
    return Terrain(heights, CELL, BORDER + (grid + 0.5) * TILE, TILE / 2 - 0.3)


def _tile(
    kind: TileKind, difficulty: float, settings: TerrainSettings, random: np.random.Generator
) -> Array:
    size = round(TILE / CELL)
    along = np.abs(np.arange(size) * CELL - TILE / 2)
    from_middle = np.maximum(along[:, None], along[None, :])
    inward = (TILE / 2 - 0.3 - np.maximum(from_middle, PLATFORM)).clip(min=0)  # 0 at the rim
    sign = -1 if kind.endswith("up") else 1  # walking out of a pit is walking up
    if kind.startswith("steps"):
        heights = sign * np.ceil(inward / settings.step_depth) * difficulty * settings.step_height
    elif kind.startswith("slope"):
        heights = sign * inward * np.tan(np.radians(difficulty * settings.slope_degrees))
    else:
        noise = kind == "noise"
        patch = 2 if noise else 9  # cells
        top = difficulty * (settings.noise_height if noise else settings.step_height)
        coarse = random.uniform(-top / 2, top / 2, (size // patch + 1,) * 2)
        heights = np.kron(coarse, np.ones((patch, patch)))[:size, :size] * (from_middle > PLATFORM)
    return np.asarray(heights)


@dataclass(frozen=True)
class Course:
    """An obstacle across the way, along x from the start at the origin: up, level, and down."""

    x: Array  # corners of the profile; a riser has two at the same x
    z: Array

    @classmethod
    def steps(cls, height: float = 0.08, depth: float = 0.3, count: int = 4) -> "Course":
        """Make `count` steps up and as many down, each `height` by `depth` metres."""
        up = 1.0 + depth * np.arange(count)
        edges = np.concatenate([up, up + up[-1]])
        levels = height * np.concatenate([np.arange(count), np.arange(count, -1, -1)])
        return cls(np.repeat(edges, 2), np.stack([levels[:-1], levels[1:]], axis=1).ravel())

    @classmethod
    def slope(cls, degrees: float = 15.0, run: float = 1.5) -> "Course":
        """Make a ramp up and a ramp down, each over `run` metres."""
        top = run * np.tan(np.radians(degrees))
        return cls(np.array([1, 1 + run, 2 + run, 2 + 2 * run]), np.array([0, top, top, 0]))

    @property
    def finish(self) -> float:
        """The x at which all of the robot is past the obstacle."""
        return float(self.x[-1] + 0.6)

    @property
    def seconds_allowed(self) -> float:
        """Twice the time that a crossing takes at the commanded speed."""
        return 2 * self.finish / COURSE_SPEED

    def height_at(self, x: Array) -> Array:
        """Return the height in metres at each `x`."""
        return np.asarray(np.interp(x, self.x + 1e-9 * np.arange(len(self.x)), self.z))

    def as_terrain(self) -> Terrain:
        """Return the course as a grid of heights, with one starting place."""
        margin, half_width = 2.0, self.finish + 2.0
        profile = self.height_at(np.arange(-margin, self.finish + margin, CELL) + CELL / 100)
        heights = np.tile(profile[:, None], round(2 * half_width / CELL)).astype(np.float32)
        return Terrain(heights, CELL, np.array([[[margin, half_width]]]), self.finish + 1.0)

    def as_boxes(self) -> list[Shape]:
        """Return one thick slab under each tread or ramp, so that risers are truly vertical."""
        boxes, thickness = [], 0.25
        corners = np.stack([self.x, 0 * self.x, self.z], axis=1)
        for start, end in itertools.pairwise(corners):
            if end[0] > start[0]:
                length = float(np.linalg.norm(end - start))
                along = (end - start) / length
                normal = np.array([-along[2], 0, along[0]])
                size = np.array([length / 2, 10.0, thickness])
                rotation = np.stack([along, [0, 1, 0], normal], axis=1)
                boxes.append(
                    Shape("box", size, (start + end) / 2 - thickness * normal, rotation, {})
                )
        return boxes


def course_command(off_line: Any, heading: Any) -> tuple[Any, Any, Any]:
    """Forward, sideways and yaw rate that keep to a line along x, for NumPy and torch alike."""
    turn = (-2 * heading - 0.5 * off_line).clip(-1, 1)
    return COURSE_SPEED + 0 * turn, 0 * turn, turn


COURSES: dict[str, Callable[[], Course]] = {"steps": Course.steps, "slope": Course.slope}
