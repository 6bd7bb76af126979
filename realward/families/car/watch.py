"""A car's supervisor, as the viewer runs it."""

import math

import numpy as np
from typing_extensions import override

from realward.viewer.watch import Watch
from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots.car import Body
from realward_hardware.safety.car import ODOMETRY, CarLimits, CarSafeguards, Chassis
from realward_hardware.safety.supervisor import Safeguards, Timing
from realward_sim.driving.env import DrivingEnv


class DriveWatch(Watch):
    """Judges the speed and the distance from the route by the driver's default limits."""

    @override
    def supervision(self) -> tuple[Safeguards, Timing]:
        if not isinstance(self.env, DrivingEnv):
            raise InputError("It watches a car only on sim=warp.")
        worlds, limits = self.env.worlds, CarLimits()
        self._state, route = self.env.state, int(worlds.world["route"][0])
        self._origin, steering = worlds.map_tables.origins[route], self.robot.outputs[1].high[0]
        self._safeguards = CarSafeguards(limits, Chassis.wheelbase, steering, lambda: self.seconds)
        self._safeguards.follow(worlds.trips[route].route)
        return self._safeguards, limits.timing(self.env.spec.rate_hz)

    @override
    def readings(self, sensed: dict[str, Array]) -> Values:
        state = self._state
        x, y = (state.position[0].cpu().numpy() + self._origin).tolist()
        (cos, sin), speed = state.direction[0].tolist(), float(state.speed[0])
        motion = x, y, 0.0, math.atan2(sin, cos), speed * cos, speed * sin
        self._safeguards.locate(Body(*motion, Chassis.length, Chassis.width))
        return sensed | {ODOMETRY.name: np.array([*motion, float(state.yaw_rate[0])])}
