"""Typed settings of velocity tracking. Values, units and meanings are in `configs/task/`."""

from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from realward_hardware.errors import suggest
from realward_sim.interfaces import Range, Settings
from realward_sim.legged.gait import Gait
from realward_sim.legged.terms import LeggedState
from realward_sim.legged.terrain import TerrainSettings
from realward_sim.terms import Table, TermTables

# A limit holds for every joint or foot, on every physics step.
LIMITS = ("torque", "joint_speed", "foot_force")
Share = Annotated[float, Field(ge=0, le=1)]


class Commands(Table):
    """The table of command terms, beside the parameters of the built-in `velocity_command`."""

    forward: Range[float]
    sideways: Range[float]
    yaw_rate: Range[float]
    max_speed: NonNegativeFloat
    standing_share: Share
    mean_seconds: PositiveFloat


class Randomisation(Settings):
    """The ranges from which each world's robot is drawn, once for a run."""

    friction: Range[PositiveFloat]
    foot_softness: Range[Share]
    added_mass: Range[Annotated[float, Field(gt=-0.3, le=2)]]
    link_mass: Range[PositiveFloat]
    centre_of_mass: NonNegativeFloat
    stiffness: Range[PositiveFloat]
    damping: Range[NonNegativeFloat]
    joint_damping: Range[NonNegativeFloat]
    delay: Range[Annotated[float, Field(ge=0, le=0.2)]]
    joint_friction: Range[NonNegativeFloat] | None
    armature: Range[PositiveFloat] | None


class Pushes(Settings):
    """The parameters of the event `pushes`."""

    speed: NonNegativeFloat
    mean_seconds: PositiveFloat


class Start(Settings):
    """How far from standing still a robot starts an episode."""

    joint_offset: NonNegativeFloat
    velocity: NonNegativeFloat


class SensorNoise(Settings):
    """The most that each built-in sensor's uniform noise adds."""

    orientation: NonNegativeFloat
    angular_velocity: NonNegativeFloat
    joint_position: NonNegativeFloat
    joint_velocity: NonNegativeFloat
    height_scan: NonNegativeFloat


class Walking(TermTables):
    """All that an environment needs to know besides the robot."""

    state = LeggedState

    rate_hz: Annotated[float, Field(ge=10, le=1000)]
    physics_seconds: Annotated[float, Field(ge=0.0005, le=0.02)]
    episode_seconds: Annotated[float, Field(ge=0.1, le=600)]
    max_tilt: Annotated[float, Field(gt=0, le=3.1416)]
    min_height: Share
    commands: Commands
    gait: Gait
    terrain: TerrainSettings
    randomisation: Randomisation
    pushes: Pushes
    start: Start
    noise: SensorNoise
    limits: dict[str, PositiveFloat]

    @field_validator("limits")
    @classmethod
    def _known_limits(cls, values: dict[str, float]) -> dict[str, float]:
        for name in values.keys() - set(LIMITS):
            raise ValueError(f"there is no term {name!r}. {suggest(name, LIMITS)[:-1]}")
        return values

    @model_validator(mode="after")
    def _whole_substeps(self) -> Self:
        if abs(self.substeps * self.physics_seconds * self.rate_hz - 1) > 1e-6:
            raise ValueError("1 / rate_hz must be a whole multiple of physics_seconds")
        return self

    @property
    def substeps(self) -> int:
        """The physics steps in one control step."""
        return round(1 / (self.rate_hz * self.physics_seconds))

    @property
    def episode_steps(self) -> int:
        """The control steps in a whole episode."""
        return round(self.episode_seconds * self.rate_hz)
