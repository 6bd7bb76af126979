"""The car's state as terms see it, and its built-in terms."""

from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from realward_sim import terms
from realward_sim.driving.state import EVENTS, PEDESTRIAN, VEHICLE
from realward_sim.engines.warp_engine import Records
from realward_sim.terms.registry import Outcome

FUSED_REWARDS = ("completion", "infraction")  # the kernel's columns
# The events that end an episode of training. Only scoring has a time limit for a route.
ENDINGS = tuple(name for name in EVENTS if name != "route_timeout")
NOISE_KEYS = {"speed": ("speed",), "actors": ("actor_position", "actor_velocity", "actor_size")}


class Roads(Protocol):
    """The kernel's memory that the state reads."""

    count: int
    device: torch.device
    world: Records
    events: Tensor

    def actor(self, member: str, /) -> Tensor:
        """Return a live view of one member of every actor, (worlds, actors, ...)."""


class CarState(terms.State):
    """The true state of each world's car and of those around it, as live views.

    Positions and velocities are x and y in the frame of the town.
    """

    writable = (
        *("speed", "acceleration", "steering_angle"),
        *("grip", "acceleration_gain", "steering_gain", "steering_offset"),
    )

    def __init__(self, worlds: Roads, rate_hz: float, seed: int) -> None:
        super().__init__(worlds.count, rate_hz, seed, worlds.device)

        def car(member: str) -> Tensor:
            return worlds.actor(member)[:, 0]

        self.steps, self._events = worlds.world["step"], worlds.events
        self._bits = 1 << torch.arange(len(EVENTS), device=self.device)[:, None]
        self.position = car("position")  # (2) m, of its centre
        self.direction = car("direction")  # (2) unit vector
        self.speed = car("speed")  # m/s, forwards
        self.yaw_rate = car("yaw_rate")  # rad/s
        self.acceleration = car("acceleration")  # m/s², as the actuators deliver it
        self.steering_angle = car("steering")  # rad, likewise
        self.command = car("command")  # (2) this step's acceleration and steering angle
        self.lane_offset = car("offset")  # m to the left of its route
        self.standing_seconds = car("standing")
        self.progress = worlds.world["progress"]  # m along the route
        # As the robot's keys of the same names.
        self.grip = car("chassis.grip")
        self.acceleration_gain = car("chassis.acceleration_gain")
        self.steering_gain = car("chassis.steering_gain")
        self.steering_offset = car("chassis.steering_offset")
        self.actor_position = worlds.actor("position")[:, 1:]  # (others, 2) m
        self.actor_velocity = worlds.actor("velocity")[:, 1:]  # (others, 2) m/s
        self._kinds = worlds.actor("kind")[:, 1:]

    @property
    def is_vehicle(self) -> Tensor:
        """Which of the others are vehicles that are present, (worlds, others) bools."""
        return self._kinds == VEHICLE

    @property
    def is_pedestrian(self) -> Tensor:
        """Which of the others are pedestrians that are present, (worlds, others) bools."""
        return self._kinds == PEDESTRIAN

    @cached_property
    def happened(self) -> dict[str, Tensor]:
        """Whether each of the leaderboard's events, such as `red_light`, happened on this step."""
        return dict(zip(EVENTS, (self._events & self._bits) != 0, strict=True))


def _offer_ending(event: str, outcome: Outcome) -> None:
    def ending(state: CarState) -> Tensor:
        return state.happened[event]

    ending.__name__ = event
    terms.termination(ending, outcome=outcome)


for _name in ENDINGS:
    _offer_ending(_name, "time_out" if _name == "arrived" else "failure")
for _name in FUSED_REWARDS:
    terms.fused("reward", CarState, _name, on_failure=True)
for _name, _keys in NOISE_KEYS.items():
    terms.fused("sensors", CarState, _name, *(f"noise.{key}" for key in _keys))
terms.fused("events", CarState, "hazards", "hazards")
