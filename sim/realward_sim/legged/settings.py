"""Typed settings of velocity tracking. Values, units and meanings are in `configs/task/`."""

from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from realward_hardware.errors import suggest
from realward_sim.interfaces import Range, Settings
from realward_sim.legged.rewards import LIMITS, REWARDS
from realward_sim.legged.terrain import TerrainSettings

Share = Annotated[float, Field(ge=0, le=1)]


class Commands(Settings):
    forward: Range[float]
    sideways: Range[float]
    yaw_rate: Range[float]
    max_speed: NonNegativeFloat
    standing_share: Share
    mean_seconds: PositiveFloat


class Gait(Settings):
    frequency: Annotated[float, Field(gt=0, le=10)]
    swing_share: Annotated[float, Field(gt=0, lt=1)]
    swing_height: PositiveFloat
    base_height: PositiveFloat
    linger: Annotated[float, Field(ge=0, le=10)] = 0.0


class Randomisation(Settings):
    friction: Range[PositiveFloat]
    foot_softness: Range[Share]
    added_mass: Range[Annotated[float, Field(gt=-0.3, le=2)]]
    link_mass: Range[PositiveFloat]
    centre_of_mass: NonNegativeFloat
    stiffness: Range[PositiveFloat]
    damping: Range[NonNegativeFloat]
    joint_damping: Range[NonNegativeFloat]
    delay: Range[Annotated[float, Field(ge=0, le=0.2)]]
    joint_friction: Range[NonNegativeFloat] | None = None
    armature: Range[PositiveFloat] | None = None


class Pushes(Settings):
    speed: NonNegativeFloat
    mean_seconds: PositiveFloat


class Start(Settings):
    joint_offset: NonNegativeFloat
    velocity: NonNegativeFloat


class SensorNoise(Settings):
    orientation: NonNegativeFloat
    angular_velocity: NonNegativeFloat
    joint_position: NonNegativeFloat
    joint_velocity: NonNegativeFloat
    height_scan: NonNegativeFloat


class Walking(Settings):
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
    reward: dict[str, float]
    limits: dict[str, PositiveFloat]

    @field_validator("reward", "limits")
    @classmethod
    def _known_terms(cls, values: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        known = REWARDS if info.field_name == "reward" else LIMITS
        if unknown := [name for name in values if name not in known]:
            raise ValueError(f"there is no term {unknown[0]!r}. {suggest(unknown[0], known)[:-1]}")
        return values

    @model_validator(mode="after")
    def _whole_substeps(self) -> Self:
        if abs(self.substeps * self.physics_seconds * self.rate_hz - 1) > 1e-6:
            raise ValueError("1 / rate_hz must be a whole multiple of physics_seconds")
        return self

    @property
    def substeps(self) -> int:
        return round(1 / (self.rate_hz * self.physics_seconds))

    @property
    def episode_steps(self) -> int:
        return round(self.episode_seconds * self.rate_hz)
