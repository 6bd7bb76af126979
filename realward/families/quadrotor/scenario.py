"""A quadrotor through ROS 2: it flies by `cmd_vel`, and lands on Ctrl-C."""

import numpy as np
from typing_extensions import override

from realward.families.quadrotor.mission import FlightMission
from realward.rehearsal.ros import real_time
from realward.rehearsal.ros.scenario import COMMON_FAULTS
from realward.rehearsal.ros.session import Run, Session
from realward.rehearsal.ros.velocity_scenario import Plan, VelocityScenario
from realward_hardware.channels import Array
from realward_hardware.errors import InputError
from realward_sim.interfaces import Clip, Evaluation, Plot, Series, estimates, marks

CIRCLING_SPEED = 0.4  # m/s


class Flight(VelocityScenario):
    """Steers the mission's laps by `cmd_vel`, as circles that are slow enough for its cap."""

    mission_class, faults, policy_node = FlightMission, COMMON_FAULTS, None
    velocity, traced = "linear_velocity", ("Height", "m")
    mission: FlightMission

    @override
    def arguments(self) -> dict[str, str]:
        if self.mission.observation_hz:
            raise InputError(
                "With ros=true the policy is on board, so leave mission.observation_hz out."
            )
        return {"height": str(self.mission.height)}

    @override
    def plan(self, session: Session) -> tuple[float, Plan]:
        def circling(clock: float) -> Array:
            angle = 2 * np.pi * clock / self.mission.period
            return CIRCLING_SPEED * np.array([np.cos(angle), np.sin(angle), 0, 0])

        return self.mission.laps * self.mission.period, circling

    @override
    def score(self, log: dict[str, Array], run: Run) -> Evaluation:
        chosen, position, clock = log["commanded"], log["position"], log["time"] - run.began
        velocity, height = log["linear_velocity"], position[:, 2] - log["floor"]
        commands = log["command"]
        holding = (log["time"] > run.ended - 0.5) & (log["time"] < run.ended)
        errors = {
            "velocity_error": np.linalg.norm(velocity - commands[:, :3], axis=1)[chosen],
            "idle_velocity_error": np.linalg.norm(commands[chosen, :3], axis=1),
            "hover_error": np.abs(height[holding] - self.mission.height),
        }
        metrics: dict[str, float] = {k: estimates.mean([v.mean()]) for k, v in errors.items()}
        landed = np.flatnonzero(log["on_floor"] & (clock > 0))
        if len(landed):
            metrics["touchdown_speed"] = float(np.linalg.norm(velocity[landed[0] - 1]))
        allowed = self.mission.pass_marks.model_dump() | {"velocity_error": CIRCLING_SPEED / 2}
        failures = [
            failure
            for name in sorted(allowed.keys() & metrics.keys())
            for failure in marks.at_most(metrics, name, allowed[name])
        ]
        speeds = [
            Series("flown", clock, velocity[:, 0]),
            Series("cmd_vel", clock, commands[:, 0], True),
        ]
        plots = [
            Plot("From above", "x (m)", "y (m)", [Series("", *position.T[:2])], equal_axes=True),
            Plot("Height", "time (s)", "z (m)", [Series("", clock, height)]),
            Plot("Speed along x", "time (s)", "m/s", speeds),
        ]
        clip = Clip(self.twin.scene(), log, real_time.LOG_HZ, "The flight")
        note = "hover_error is of the height alone, after cmd_vel has fallen silent."
        return Evaluation(metrics, plots, [clip], failures, [note])

    @override
    def trace(self, log: dict[str, Array]) -> Array:
        return log["position"][:, 2]
