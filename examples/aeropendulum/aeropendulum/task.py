"""The training task: a point mass on a massless arm, in torch."""

import torch
from aeropendulum_driver import ROBOT, URDF
from pydantic import PositiveFloat

from realward_hardware.errors import InputError
from realward_sim import terms
from realward_sim.interfaces import Component, Range, mujoco_scene
from realward_sim.interfaces.controls import Push, Slider


class Rig(Component):
    """The machine. Each range is drawn anew for every episode."""

    length: PositiveFloat
    thrust: PositiveFloat
    mass: Range[PositiveFloat]
    lag: Range[PositiveFloat]
    knob: Range[PositiveFloat]

    def scene(self):
        """Return what it looks like: the driver's URDF, with its one joint at `angle`."""
        return mujoco_scene(URDF, qpos=lambda values: values["angle"])


class Pendulums(terms.Simulation):
    """The dynamics, and the state that the terms below read."""

    controls = (  # for the viewer
        Slider("knob", 0.0, 1.2, "rad"),
        Slider("mass", 0.03, 0.12, "kg"),
        Push("rate", 2.0, "rad/s"),
    )

    def start(self):
        """Let the arm hang at rest, with the fan off."""
        drawn = {name: self.between(*getattr(self.robot, name), 1) for name in ("mass", "lag")}
        return drawn | {name: self.zeros(1) for name in ("angle", "rate", "fan")}

    def advance(self, commands):
        """Spin the fan up or down, and swing the arm."""
        self.fan = commands["throttle"].lerp(self.fan, torch.exp(-self.dt / self.lag))
        push = self.robot.thrust * self.fan / self.mass - 9.81 * self.angle.sin()
        self.rate = self.rate + self.dt * push / self.robot.length
        self.angle = self.angle + self.dt * self.rate


@terms.command
def knob(state: Pendulums):
    """Draw the angle to hold, in rad."""
    return state.between(*state.robot.knob, 1)


@terms.reward
def on_angle(state: Pendulums, scale: PositiveFloat = 0.2):
    """Give 1 at the knob's angle, falling off over `scale` rad."""
    return torch.exp(-(state.angle - state.commands["knob"])[:, 0].abs() / scale)


@terms.termination
def too_high(state: Pendulums):
    """Fail a little short of the angle at which the driver would stop the fan."""
    return state.angle[:, 0].abs() > 1.4


class HoldAngle(terms.SimulationSettings):
    """Hold the arm at the knob's angle."""

    state = Pendulums

    def describe(self, robot):
        """Return the driver's own channels."""
        if not isinstance(robot, Rig):
            raise InputError("This task needs robot=aeropendulum.")
        return ROBOT
