"""The task of ball_beam.py as dynamics and terms. Realward then supplies the environment."""

import torch
from ball_beam import HIDDEN, ROLLING, SENSORS, Beam
from ball_beam_scene import beam_scene
from pydantic import PositiveFloat

from realward import registry
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_sim import terms


class Beams(terms.Simulation):
    """The dynamics, and the state that the terms below read."""

    def start(self):
        """Put the ball at rest on a level beam, whose servo has a random lag."""
        ball, lag = self.signed(self.robot.reach / 2, 1), self.between(*self.robot.lag, 1)
        return {"ball": ball, "speed": self.zeros(1), "slope": self.zeros(1), "lag": lag}

    def advance(self, commands):
        """Turn the beam towards the commanded slope, and roll the ball."""
        self.slope = commands["servo"].lerp(self.slope, torch.exp(-self.dt / self.lag))
        self.speed = self.speed + self.dt * ROLLING * self.slope.sin()
        self.ball = self.ball + self.dt * self.speed

    def scene(self):
        """Describe what it looks like."""
        return beam_scene(self.robot.reach)


@terms.command
def target(state: Beams):
    """Draw a place on the inner half of the beam, in metres from the pivot."""
    return state.signed(state.robot.reach / 2, 1)


@terms.reward
def near(state: Beams, scale: PositiveFloat = 0.1):
    """Give 1 on the target, falling off over `scale` metres."""
    return torch.exp(-(state.ball - state.commands["target"])[:, 0].abs() / scale)


@terms.termination
def fell(state: Beams):
    """Fail when the ball rolls off an end."""
    return state.ball[:, 0].abs() > state.robot.reach


class Balance(terms.SimulationSettings):
    """The task's settings, whose values are in configs/task/balance_terms.yaml."""

    state = Beams
    simulator_only = HIDDEN

    def describe(self, robot):
        """Return what the real beam senses and takes."""
        if not isinstance(robot, Beam):
            raise InputError("This task needs robot=beam.")
        servo = Channel("servo", (1,), "rad", low=(-robot.max_slope,), high=(robot.max_slope,))
        return Robot("beam", "beam", SENSORS, (servo,))


registry.register("task", "balance_terms", Balance)
