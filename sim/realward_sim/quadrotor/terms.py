"""The quadrotor's state as terms see it, and its built-in terms."""

from functools import cached_property

import torch
from torch import Tensor

from realward_sim import terms
from realward_sim.quadrotor.columns import Table
from realward_sim.terms.state import rotation_matrices

# The kernel's columns. It computes them from the command and the state BEFORE the step.
FUSED_REWARDS = (
    *("alive", "position", "distance", "guidance", "orientation", "velocity"),
    *("angular_velocity", "action", "action_change"),
)
FUSED_TERMINATIONS = ("off_target", "runaway")
NOISE_KEYS = {  # by sensor: its key in task.noise
    "position": "position",
    "orientation": "orientation",
    "linear_velocity": "velocity",
    "angular_velocity": "angular_velocity",
}
RUNAWAY = 1000.0  # m/s or rad/s


class QuadrotorState(terms.State):
    """The true state of each quadrotor and its target, as live views of the kernel's memory."""

    writable = (
        *("position", "orientation", "velocity", "angular_velocity", "rotor_speed"),
        *("force", "torque", "mass", "thrust_gain"),
    )

    def __init__(self, worlds: Table, rate_hz: float, seed: int, device: torch.device) -> None:
        super().__init__(len(worlds.words), rate_hz, seed, device)
        self.steps = worlds["step"]
        self.position = worlds["vehicle.body.position"]  # (3) m, world frame
        self.orientation = worlds["vehicle.body.orientation"]  # (4) w, x, y, z; body to world
        self.velocity = worlds["vehicle.body.velocity"]  # (3) m/s, world frame
        self.angular_velocity = worlds["vehicle.body.angular_velocity"]  # (3) rad/s, body frame
        self.rotor_speed = worlds["vehicle.rotor_speed"]  # (4) 0 to 1 over each rotor's range
        self.force = worlds["vehicle.force"]  # (3) N, world frame: the disturbance
        self.torque = worlds["vehicle.torque"]  # (3) N m, body frame: the disturbance
        self.mass = worlds["vehicle.airframe.mass"]  # kg
        self.thrust_gain = worlds["vehicle.airframe.thrust_gain"]  # (4) factor on each command
        self.target_position = worlds["target.position"]  # (3) m, world frame
        self.target_velocity = worlds["target.velocity"]  # (3) m/s
        self.target_acceleration = worlds["target.acceleration"]  # (3) m/s²
        self.rotor_thrust = self.zeros(4)  # (4) N: this step's command

    @cached_property
    def rotation(self) -> Tensor:
        """The rotation matrices from body to world, (worlds, 3, 3)."""
        return rotation_matrices(self.orientation)

    @cached_property
    def tilt(self) -> Tensor:
        """The angle between the body's z axis and the vertical, (worlds,), in radians."""
        return tilt_of(self.orientation)


def tilt_of(orientation: Tensor) -> Tensor:
    """Return the angles from the vertical, in radians, of (worlds, 4) unit quaternions."""
    return 2 * orientation[:, 1:3].square().sum(dim=1).sqrt().clamp(max=1).asin()


@terms.termination(keys={"max_error": "max_error"})
def off_target(state: QuadrotorState, max_error: float) -> Tensor:
    """Fail beyond `max_error` metres from the target, on any axis."""
    return (state.position - state.target_position).abs().amax(dim=1) > max_error


@terms.termination
def runaway(state: QuadrotorState) -> Tensor:
    """Fail at a speed that only diverging physics reaches."""
    return torch.maximum(state.velocity.abs(), state.angular_velocity.abs()).amax(dim=1) > RUNAWAY


for _name in FUSED_REWARDS:
    terms.fused("reward", QuadrotorState, _name)
for _name, _key in NOISE_KEYS.items():
    terms.fused("sensors", QuadrotorState, _name, f"noise.{_key}")
terms.fused("events", QuadrotorState, "disturbance", "disturbance")
terms.fused("commands", QuadrotorState, "target_position", "paths")
