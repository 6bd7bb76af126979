"""What can be set for the car and the driving task. The values are explained in `configs/`."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NegativeFloat,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)
from typing_extensions import override

from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_hardware.robots.car import ACTOR_FOCUS, ACTOR_RANGE, car
from realward_sim.driving.terms import ENDINGS, NOISE_KEYS, CarState
from realward_sim.interfaces import Command, Component, IdleKeys, Range, Settings
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.terms import Table, TermTables

SIGHT = ACTOR_FOCUS + ACTOR_RANGE  # m: the car sees no actor beyond this
MAX_ACTORS = 2000  # of each kind, in a world


class CarSettings(Component):
    """The car's size and limits, and the ranges from which each episode draws its dynamics."""

    name: str
    length: Annotated[float, Field(gt=0, le=8)]
    width: Annotated[float, Field(gt=0, le=3)]
    acceleration: tuple[NegativeFloat, PositiveFloat]
    steering_limit: Annotated[float, Field(gt=0, le=1.2)]
    wheelbase: Range[PositiveFloat]
    acceleration_lag: Range[NonNegativeFloat]
    steering_lag: Range[NonNegativeFloat]
    acceleration_gain: Range[PositiveFloat]
    steering_gain: Range[Annotated[float, Field(gt=0, le=1.25)]]
    steering_offset: Range[Annotated[float, Field(ge=-0.05, le=0.05)]]
    understeer: Range[NonNegativeFloat]
    grip: Range[PositiveFloat]
    delay: Range[NonNegativeFloat]

    def describe(self) -> Robot:
        """Return the real car's channels."""
        return car(self.name, self.acceleration, self.steering_limit)

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.value("sim.kind") == "carla":
            dynamics = ["*_lag", "*_gain", "steering_offset", "understeer", "grip", "delay"]
            yield dynamics, "CARLA's own vehicle has the dynamics"

    @property
    def turning_radius(self) -> float:
        """The least radius of its centre's path, in metres, for the car that steers worst."""
        angle = self.steering_limit * min(self.steering_gain[0], 1.0)
        return round(self.wheelbase[1] * math.hypot(1 / math.tan(angle), 0.5), 1)


class Hazards(Settings):
    """The mean metres driven between two hazards of each kind, or None for no such hazard."""

    cut_in: PositiveFloat | None
    hard_brake: PositiveFloat | None
    red_light_runner: PositiveFloat | None
    crossing_pedestrian: PositiveFloat | None


class Noise(Settings):
    """The most that the built-in sensors' uniform noise adds."""

    speed: NonNegativeFloat
    actor_position: NonNegativeFloat
    actor_velocity: NonNegativeFloat
    actor_size: Annotated[float, Field(ge=0, le=0.4)]


class Raster(Settings):
    """The size and scale of the bird's-eye image."""

    pixels: Annotated[int, Field(ge=16, le=512)]  # along each side
    pixels_per_metre: Annotated[float, Field(ge=0.5, le=10)]
    behind: Annotated[float, Field(ge=0, le=1)]  # the share of the image behind the car


class Reward(Table):
    """The table of rewards, beside the parameters of CaRL's."""

    terminal_penalty: NonNegativeFloat
    penalty_seconds: PositiveFloat
    overspeed: PositiveFloat
    max_deviation: Annotated[float, Field(gt=0, le=30)]

    @property
    @override
    def entries(self) -> Mapping[str, Any]:
        if "infraction" in (entries := super().entries):
            raise InputError(
                "task.reward.infraction is not a key. Set task.reward.terminal_penalty."
            )
        return {**entries, "infraction": -self.terminal_penalty}


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, float) else value  # Hydra reads 2.1 as a number


class Driving(TermTables):
    """All that an environment needs to know besides the car."""

    state = CarState

    rate_hz: Annotated[float, Field(ge=5, le=100)]
    map: Annotated[str | None, InputPath(patterns=("*.[xX][oO][dD][rR]",))]
    routes: Annotated[str | None, InputPath()]
    rules: Annotated[
        Literal["1.0", "2.0", "2.1", "longest6", "bench2drive"], BeforeValidator(_as_text)
    ]
    towns: Annotated[int, Field(ge=1, le=1000)]
    routes_per_town: Annotated[int, Field(ge=1, le=10_000)]
    route_length: Annotated[float, Field(ge=20, le=20_000)]
    vehicles: Annotated[int, Field(ge=0, le=MAX_ACTORS)]
    pedestrians: Annotated[int, Field(ge=0, le=MAX_ACTORS)]
    traffic_radius: Annotated[float, Field(ge=SIGHT + 20, le=2000)]
    hazards: Hazards
    noise: Noise
    raster: Raster | None
    episode_seconds: Annotated[float, Field(gt=0, le=100_000)]
    reward: Reward
    traffic: Annotated[
        str | None, InputPath(patterns=("manifest.json", "*.onnx", "*.npz", "weights.*", "c/*"))
    ]
    recordings: Annotated[str | None, InputPath(patterns=("**/*.[xX][mM][lL]",))]

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.verb == "eval" and not command.value("fas"):
            unused = ["episode_seconds", "reward", "terminations", "routes_per_town"]
            yield unused, "only training uses it"
            if self.map is not None:
                yield ["towns"], "task.map gives the roads"
        if self.routes is not None:
            yield ["towns", "routes_per_town", "route_length"], "task.routes gives the routes"
        yield from super().idle_keys(command)

    @property
    def hazard_spacing(self) -> dict[str, float]:
        """The mean metres between two of each hazard that is in use."""
        in_use = self.fuses("events", "hazards")
        return {name: spacing for name, spacing in self.hazards if spacing and in_use}

    @property
    def noise_sizes(self) -> dict[str, float]:
        """The values of `noise`, with 0 for those of a sensor that is dropped or replaced."""
        return {
            key: getattr(self.noise, key) if self.fuses("sensors", sensor) else 0.0
            for sensor, keys in NOISE_KEYS.items()
            for key in keys
        }

    def require_kernel_terms(self, user: str, *tables: str) -> None:
        """Refuse what `user`, which has only the kernels, would silently ignore in these tables."""
        for entry in self.entries(*tables):
            is_ending = entry.term.is_built_in and entry.name == entry.term.name in ENDINGS
            if entry.term.function and not is_ending:
                raise InputError(f"{user} cannot run task.{entry.key}. Set it to null.")
        for name in ENDINGS if "terminations" in tables else ():
            if not self.fuses("terminations", name):
                raise InputError(f"{user} cannot drop task.terminations.{name}.")

    @model_validator(mode="after")
    def _routes_fit_in_memory(self) -> Self:
        if (metres := self.towns * self.routes_per_town * self.route_length) > 2e7:
            raise ValueError(
                f"towns * routes_per_town * route_length is {metres / 1000:,.0f} km, and the "
                "limit is 20,000 km"
            )
        return self
