"""Typed settings of the quadrotor. Values, units and meanings are in `configs/`."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from realward_hardware.robots import Robot
from realward_hardware.robots.quadrotor import GRAVITY, quadrotor
from realward_sim.interfaces import Component, Range, Settings
from realward_sim.quadrotor.terms import FUSED_TERMINATIONS, QuadrotorState
from realward_sim.terms import TermTables
from realward_sim.terms.registry import TABLES

Share = Annotated[float, Field(ge=0, le=1)]


class QuadrotorSettings(Component):
    """The airframes to train on. Each world draws from every range at every reset."""

    name: str
    thrust_limit: PositiveFloat
    mass: Range[PositiveFloat]
    inertia_xy: Range[PositiveFloat]
    inertia_y_over_x: Range[PositiveFloat]
    inertia_z_over_x: Range[PositiveFloat]
    arm: Range[PositiveFloat]
    torque_per_thrust: Range[PositiveFloat]
    max_thrust: Range[PositiveFloat]
    idle_share: Range[Annotated[float, Field(ge=0, lt=0.5)]]
    linear_share: Range[Annotated[float, Field(gt=-0.5, lt=0.5)]]
    lag_up: Range[NonNegativeFloat]
    lag_down: Range[NonNegativeFloat]
    delay: Range[NonNegativeFloat]
    drag: Range[NonNegativeFloat]
    thrust_gain: Range[PositiveFloat]
    rotor_gain: Range[PositiveFloat]

    @model_validator(mode="after")
    def _can_hover(self) -> Self:
        lift, weight = 4 * min(self.max_thrust[0], self.thrust_limit), self.mass[1] * GRAVITY
        if lift <= weight:
            raise ValueError(
                f"the heaviest mass weighs {weight:.3g} N, but the lowest max_thrust or the "
                f"thrust_limit lifts only {lift:.3g} N"
            )
        return self

    def describe(self) -> Robot:
        """Return the real quadrotor's channels."""
        return quadrotor(self.name, self.thrust_limit)


class Start(Settings):
    """How far from its target, and from rest, a quadrotor starts an episode."""

    position: NonNegativeFloat
    angle: Annotated[float, Field(ge=0, le=3.1416)]
    heading: Annotated[float, Field(ge=0, le=6.2832)]
    velocity: NonNegativeFloat
    angular_velocity: NonNegativeFloat
    rotor_speed: Range[Share]
    guided_share: Share


class Paths(Settings):
    """The random sines that the target follows."""

    hover_share: Share
    frequency: Range[PositiveFloat]
    acceleration: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]
    speed: NonNegativeFloat


class Disturbance(Settings):
    """The deviations of a force (N) and a torque (N m) that last for an episode."""

    force: NonNegativeFloat
    torque: NonNegativeFloat


class Noise(Settings):
    """The deviations of the sensors' Gaussian noise."""

    position: NonNegativeFloat
    orientation: NonNegativeFloat
    velocity: NonNegativeFloat
    angular_velocity: NonNegativeFloat


class FlowDeck(Settings):
    """A Flow deck's errors in horizontal velocity and position."""

    enabled: bool
    drift: Annotated[float, Field(ge=0, le=1)]
    lag: Range[Annotated[float, Field(ge=0, le=1)]]


class ShortEpisodes(Settings):
    """The share of training's episodes that are cut short, and their length."""

    share: Share
    seconds: PositiveFloat


class Guidance(Settings):
    """The spring and damper whose acceleration the `guidance` reward asks for."""

    stiffness: NonNegativeFloat
    damping: NonNegativeFloat


class Flight(TermTables):
    """All that an environment needs to know besides the airframes."""

    state = QuadrotorState

    rate_hz: Annotated[float, Field(ge=20, le=2000)]
    episode_seconds: Annotated[float, Field(ge=0.05, le=600)]
    short_episodes: ShortEpisodes
    max_error: PositiveFloat
    start: Start
    paths: Paths
    disturbance: Disturbance
    noise: Noise
    flow_deck: FlowDeck
    guidance: Guidance
    limits: dict[Literal["tilt", "angular_velocity"], PositiveFloat]
    figure_eight_period: Annotated[float, Field(ge=1, le=120)]

    @property
    def episode_steps(self) -> int:
        """The control steps in a whole episode."""
        return round(self.episode_seconds * self.rate_hz)

    def torch_terms(self) -> list[str]:
        """Return the keys of the terms that the step's kernel cannot stand in for."""
        return [
            entry.key
            for entry in self.entries(*TABLES)
            if entry.term.function
            # The kernel has these terminations too, and `raise_weight` reads no state.
            and not (
                entry.term.is_built_in
                and (
                    entry.name == entry.term.name in FUSED_TERMINATIONS
                    or entry.table == "curriculum"
                )
            )
        ]

    def gradient_obstacle(self) -> str | None:
        """Return the setting that analytic gradients would miss, or None if there is none."""
        if self.flow_deck.enabled:
            return "task.flow_deck is not differentiated"
        keys = ", ".join(f"task.{key}" for key in self.torch_terms())
        return f"only the built-in terms are differentiated, and not {keys}" if keys else None
