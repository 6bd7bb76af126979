"""A rule-based driver that reads only the car's channels, and so drives wherever a policy can.

It pursues a point on the route, and takes the lowest of the accelerations that the speed limit,
the bends, the signals and a forecast of every actor allow.
"""

import torch
from torch import Tensor

from realward_hardware.robots.car import ROUTE_POINTS, ROUTE_SPACING, SIGNAL_BEHIND
from realward_sim.driving.settings import CarSettings
from realward_sim.interfaces import Tensors

MAX_ACCELERATION, BRAKING, CORNERING = 2.5, 3.0, 2.6  # m/s²
TOP_SPEED = 17.0  # m/s, from which it can stop within what it sees
HEADWAY, REST_GAP = 1.2, 3.0  # s, m
YELLOW_BRAKING, RED_BRAKING = 4.5, 8.0  # m/s², the hardest braking to stop for each
FORECAST = (0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5)  # s
MARGIN, PEDESTRIAN_MARGIN = 0.2, 0.7  # m beside the car
SIDE_ROOM = 0.9  # m
FREE = 1000.0  # m


class Expert:
    """A rule-based controller for a batch of cars: pure pursuit and Intelligent Driver Model."""

    def __init__(self, car: CarSettings) -> None:
        self._car, self._half = car, (car.length / 2, car.width / 2)
        self._wheelbase, self._understeer = sum(car.wheelbase) / 2, sum(car.understeer) / 2

    def start(self, num_envs: int) -> None:
        """Do nothing, since the expert has no memory."""

    def forget(self, worlds: Tensor) -> None:
        """Do nothing, since the expert has no memory."""

    @torch.no_grad()
    def act(self, observation: Tensors) -> Tensors:
        """Return each car's acceleration (m/s²) and steering angle (rad)."""
        speed, route = observation["speed"].clamp(min=0), observation["route"]
        along = ROUTE_SPACING * torch.arange(ROUTE_POINTS, device=speed.device)
        wanted = self._safe_speed(speed, route, along)
        free = (1 - (speed / wanted) ** 4).clamp(min=-1.6)
        line = self._stop_line(speed, observation["signals"])
        pressure = torch.maximum(
            _idm_braking(speed, line, torch.zeros_like(speed), 1.0, 0.3),
            self._actors(speed, route, along, observation["actors"], observation["actors_mask"]),
        )
        acceleration = MAX_ACCELERATION * (free - pressure)
        giving_way = acceleration.clamp(max=-BRAKING)
        acceleration = torch.where(self._is_side_blocked(observation), giving_way, acceleration)
        # The model alone would creep for ever, which no stop sign accepts.
        halting = (speed < 1) & (line < 2.5) | (speed < 0.3) & (acceleration < 0.4)
        acceleration = torch.where(halting, acceleration.clamp(max=-1.5), acceleration)
        return {
            "acceleration": acceleration.clamp(*self._car.acceleration),
            "steering_angle": self._steering(speed, route),
        }

    def _steering(self, speed: Tensor, route: Tensor) -> Tensor:
        index = ((2.0 + 0.5 * speed) / ROUTE_SPACING).clamp(max=ROUTE_POINTS - 2)
        pair = (index.long() + torch.arange(2, device=speed.device))[..., None].expand(-1, -1, 2)
        before, after = route.gather(1, pair).unbind(1)
        x, y = torch.lerp(before, after, index.frac()).split(1, dim=1)
        curvature = 2 * y / ((x + self._wheelbase / 2) ** 2 + y**2).clamp(min=1)
        angle = (curvature * (self._wheelbase + self._understeer * speed**2)).atan()
        return angle.clamp(-self._car.steering_limit, self._car.steering_limit)

    def _safe_speed(self, speed: Tensor, route: Tensor, along: Tensor) -> Tensor:
        turn = (route[:, 2:, 2] - route[:, :-2, 2] + torch.pi) % (2 * torch.pi) - torch.pi
        bends = CORNERING * 2 * ROUTE_SPACING / turn.abs().clamp(min=1e-4)
        squared = torch.minimum(bends.clamp(min=9), route[:, :-2, 4].clamp(max=TOP_SPEED) ** 2)
        shed = BRAKING * (along[:-2] - 0.5 * speed).clamp(min=0)
        return (squared + shed).amin(dim=1, keepdim=True).sqrt().clamp(min=1)

    def _stop_line(self, speed: Tensor, signals: Tensor) -> Tensor:
        """Metres from its nose to the first line at which it will stop."""
        distance, _, yellow, red, stop = signals.unbind(dim=2)
        room = distance - self._half[0]
        needed = speed**2 / 2 / (room + 1.5 - 0.3 * speed).clamp(min=0.01)
        # Past the line, it is still better to stand than to carry the tail over on red.
        last_chance = speed**2 / 2 / (distance + SIGNAL_BEHIND / 3 - 0.3 * speed).clamp(min=0.01)
        stops = (yellow > 0) & (needed < YELLOW_BRAKING) & (room > -1.5) | (stop > 0)
        stops |= (red > 0) & (last_chance < RED_BRAKING)
        return torch.where(stops, room, FREE).amin(dim=1, keepdim=True)

    def _is_side_blocked(self, observation: Tensors) -> Tensor:
        """Whether it is changing lanes with someone close beside it, who will not stay behind."""
        speed, here, lane = (
            observation["speed"],
            observation["route"][:, 0],
            observation["lanes"][:, 1],
        )
        dx, dy = (here[:, :2] - lane[:, :2]).unbind(dim=1)
        changing = (dy * lane[:, 2].cos() - dx * lane[:, 2].sin()).abs() > 0.15
        x, y, heading, vx, vy, length, width, _ = observation["actors"].unbind(dim=2)
        reach, gaining = self._half[0] + length / 2, (vx - speed).clamp(min=0)
        room = y.abs() + (vy * y.sign()).clamp(max=0) - self._half[1] - width / 2
        alongside = (x < reach + 1) & (x + 2 * gaining > -speed.clamp(max=0.7 * self._car.length))
        parallel = (heading.cos().abs() > 0.8) & (vx > -1) & (y.abs() > 1.5)
        blocking = alongside & parallel & (room < SIDE_ROOM) & observation["actors_mask"]
        return (changing & blocking.any(dim=1))[:, None]

    def _actors(
        self, speed: Tensor, route: Tensor, along: Tensor, actors: Tensor, mask: Tensor
    ) -> Tensor:
        """The greatest braking term, over every actor and every time of the forecast."""
        x, y, heading, vx, vy, length, width, pedestrian = actors.unbind(dim=2)
        apart = (actors[:, :, None, :2] - route[:, None, :, :2]).square().sum(dim=3)
        nearest = apart.argmin(dim=2)
        there = route.gather(1, nearest[..., None].expand(-1, -1, route.shape[2]))
        cos, sin = there[..., 2].cos(), there[..., 2].sin()
        dx, dy = x - there[..., 0], y - there[..., 1]
        s, d = along[nearest] + dx * cos + dy * sin, dy * cos - dx * sin
        moving = vx**2 + vy**2 > 0.5**2
        forward, sideways = (vx * cos + vy * sin) * moving, (vy * cos - vx * sin) * moving
        turned = heading - there[..., 2]
        a, b = turned.cos().abs() / 2, turned.sin().abs() / 2
        reach = self._half[0] + length * a + width * b
        clearance = self._half[1] + length * b + width * a
        clearance = clearance + torch.where(pedestrian > 0, PEDESTRIAN_MARGIN, MARGIN)

        times = torch.tensor(FORECAST, device=speed.device)[:, None, None]
        # Along the road a driver straightens up again; across it, one carries on.
        crossing = (sideways.abs() > 0.5 * forward.abs()) | (pedestrian > 0)
        drift = (sideways.abs() - 0.3).clamp(min=0) * sideways.sign()
        later = d + torch.where(crossing, sideways * times, drift * times.clamp(max=1.5))
        in_way = (later.abs() < clearance) & mask
        # Only what the car could get to by then, and would not have left behind.
        gap = s + forward * times - reach
        soonest = (speed + 0.5 * MAX_ACCELERATION * times) * times + 4 + speed
        meets = (gap < soonest) & (gap + 2 * reach + 1 > 0.8 * speed * times)
        counts = in_way & ((times == 0) | meets) & (s + forward.clamp(max=0) * times > 0.3 * reach)
        ahead = torch.where(crossing, 0.0, forward)
        gap_now = s - reach + (forward - ahead).clamp(max=0) * times
        pressure = _idm_braking(speed, gap_now, ahead, REST_GAP, HEADWAY * ~crossing)
        return (pressure * counts).amax(dim=(0, 2))[:, None]


def _idm_braking(
    speed: Tensor, gap: Tensor, speed_ahead: Tensor, rest: float, headway: Tensor | float
) -> Tensor:
    """The Intelligent Driver Model's braking term."""
    closing = speed * (speed - speed_ahead) / (2 * (MAX_ACCELERATION * BRAKING) ** 0.5)
    return ((rest + (speed * headway + closing).clamp(min=0)) / gap.clamp(min=0.1)) ** 2
