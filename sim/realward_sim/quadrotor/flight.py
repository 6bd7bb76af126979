"""One control period of flight and its rewards, in torch.

The CPU's vector kernel is compiled from these functions, and analytic gradients are taken through
them. `dynamics.py` and `kernels.py` say the same in Warp, for CUDA; a test holds the two equal.
Every tensor is (worlds, n). A `body` has the columns of `BODY`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from realward_hardware.robots.quadrotor import GRAVITY, ROTOR_X, ROTOR_Y, ROTOR_YAW
from realward_sim.interfaces import Tensors
from realward_sim.quadrotor.columns import AIRFRAME, BODY, Table, split

TINY = 1e-12  # under a square root, it keeps the slope finite


class Rules(NamedTuple):
    """What `fly` needs of the settings."""

    seconds: float  # the control period
    stiffness: float  # of the reward `guidance`
    damping: float
    has_delay: bool


class Vehicle:
    """An airframe and the disturbances on it, which last for an episode."""

    def __init__(self, airframe: Tensor, force: Tensor, torque: Tensor) -> None:
        self.frame = frame = split(airframe, AIRFRAME)
        self._force, self._torque = force, torque
        self._square_share = 1 - frame["idle_share"] - frame["linear_share"]
        self._per_mass, self._per_inertia = 1 / frame["mass"], 1 / frame["inertia"]

    def speed_for(self, thrust: Tensor) -> Tensor:
        """Return the rotor speeds, held from 0 to 1, that give thrusts in newtons."""
        frame = self.frame
        a, b = self._square_share, frame["linear_share"]
        c = frame["idle_share"] - thrust / frame["max_thrust"]
        return (((b * b - 4 * a * c).clamp(min=TINY).sqrt() - b) / (2 * a)).clamp(0, 1)

    def rate_of_change(self, body: Tensor, rotor_speed: Tensor) -> Tensor:
        """Return the time derivative of `body` at these rotor speeds."""
        frame, (_, orientation, velocity, spin) = self.frame, split(body, BODY).values()
        slope = frame["linear_share"] + self._square_share * rotor_speed
        thrust = frame["max_thrust"] * (frame["idle_share"] + slope * rotor_speed).clamp(min=0)
        w, x, y, z = orientation.split(1, dim=1)
        up = 2 * torch.cat([x * z + w * y, y * z - w * x, 0.5 - x * x - y * y], dim=1)
        in_plane, axial = frame["drag"].split(1, dim=1)
        along_up = _sum(thrust) * self._per_mass - (axial - in_plane) * _sum(up * velocity)
        felt = up * along_up - in_plane * velocity + self._force * self._per_mass
        acceleration = [felt[:, :2], felt[:, 2:] - GRAVITY]
        rotors = thrust.split(1, dim=1)
        roll, pitch, yaw = (_signed(rotors, signs) for signs in (ROTOR_Y, ROTOR_X, ROTOR_YAW))
        turning = [frame["arm"] * roll, -frame["arm"] * pitch, frame["torque_per_thrust"] * yaw]
        torque = torch.cat(turning, dim=1) + self._torque - _cross(spin, frame["inertia"] * spin)
        half, axis = 0.5 * spin, orientation[:, 1:]
        turn = [-_sum(axis * half), w * half + _cross(axis, half)]
        return torch.cat([velocity, *turn, *acceleration, torque * self._per_inertia], dim=1)

    def advance(
        self, body: Tensor, rotor_speed: Tensor, wanted_speed: Tensor, seconds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Take one RK4 step. Rotor speeds follow their exact solution, so any lag is stable."""
        half, gap = 0.5 * seconds, rotor_speed - wanted_speed
        rising, falling = (_remaining(self.frame[lag], half) for lag in ("lag_up", "lag_down"))
        decay = torch.where(gap < 0, rising, falling)
        gap = torch.where(decay > 0, gap, 0.0)
        halfway, final = wanted_speed + gap * decay, wanted_speed + gap * decay * decay
        k1 = self.rate_of_change(body, wanted_speed + gap)
        k2 = self.rate_of_change(body + half * k1, halfway)
        k3 = self.rate_of_change(body + half * k2, halfway)
        k4 = self.rate_of_change(body + seconds * k3, final)
        after = split(body + seconds * (1 / 6) * (k1 + 2 * (k2 + k3) + k4), BODY)
        after["orientation"] = after["orientation"] * (1 / _length(after["orientation"]))
        return torch.cat(list(after.values()), dim=1), final


def inputs_of(worlds: Table, queue: Tensor, thrust: Tensor) -> dict[str, Tensor]:
    """Return views for `fly`. `queue` is (worlds, 4 * length): past commands, the newest first."""
    parts = ("body", "rotor_speed", "airframe", "force", "torque")
    given = {name: worlds[f"vehicle.{name}"] for name in parts}
    return given | {"target": worlds["target"], "queue": queue, "thrust": thrust}


def fly(rules: Rules, given: Tensors) -> dict[str, Tensor]:
    """Return the next `body`, `rotor_speed` and `queue`, and the `terms` of `FUSED_REWARDS`."""
    vehicle = Vehicle(given["airframe"], given["force"], given["torque"])
    command = vehicle.speed_for(given["thrust"] * vehicle.frame["thrust_gain"])
    queue = [command, *given["queue"].split(4, dim=1)[:-1]]
    body, speed = given["body"], given["rotor_speed"]
    seconds = torch.full_like(speed[:, :1], rules.seconds)
    due = command
    if rules.has_delay:  # a command that falls due mid-step splits the step
        late = vehicle.frame["delay"] / seconds
        earlier, share = queue[1], late
        for age in range(1, len(queue) - 1):
            is_due = late >= age
            due, earlier = queue[age].where(is_due, due), queue[age + 1].where(is_due, earlier)
            share = (late - age).where(is_due, share)
        wait = share * seconds
        body, waited = vehicle.advance(body, speed, earlier, wait)
        speed, seconds = waited.where(wait > 0, speed), seconds - wait
    body, speed = vehicle.advance(body, speed, due, seconds)
    terms = _reward_terms(rules, vehicle, given, command)
    return {"body": body, "rotor_speed": speed, "queue": torch.cat(queue, dim=1), "terms": terms}


def _reward_terms(rules: Rules, vehicle: Vehicle, given: Tensors, command: Tensor) -> Tensor:
    """They are of the state before the step. Actions count as rotor speeds scaled to [-1, 1]."""
    position, orientation, velocity, spin = split(given["body"], BODY).values()
    target_position, target_velocity, target_acceleration = given["target"].split(3, dim=1)
    error, velocity_error = position - target_position, velocity - target_velocity
    rate = vehicle.rate_of_change(given["body"], given["rotor_speed"])
    spring = rules.stiffness * error + rules.damping * velocity_error
    hover = vehicle.speed_for(0.25 * GRAVITY * vehicle.frame["mass"])
    columns = [
        torch.ones_like(hover),
        _sum(error * error),
        _length(error),
        _length(split(rate, BODY)["velocity"] - target_acceleration + spring),
        1 - orientation[:, :1].square(),
        _sum(velocity_error.square()),
        _sum(spin.square()),
        4 * _sum((command - hover).square()),
        4 * _sum((command - given["queue"][:, :4]).square()),
    ]
    return torch.cat(columns, dim=1)


def _remaining(lag: Tensor, seconds: Tensor) -> Tensor:
    """The share of its gap that a first-order lag has left. Slow subnormal numbers stay out."""
    return (-seconds / lag).exp().where(lag * 20 > seconds, 0.0)


def _sum(values: Tensor) -> Tensor:
    return values.sum(dim=1, keepdim=True)


def _length(vector: Tensor) -> Tensor:
    return _sum(vector * vector).clamp(min=TINY * TINY).sqrt()


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a.roll(-1, 1) * b.roll(1, 1) - a.roll(1, 1) * b.roll(-1, 1)


def _signed(rotors: tuple[Tensor, ...], signs: tuple[float, ...]) -> Tensor:
    first, *others = (rotor * sign for rotor, sign in zip(rotors, signs, strict=True))
    return sum(others, first)
