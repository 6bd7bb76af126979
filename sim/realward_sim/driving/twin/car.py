"""A car in MuJoCo, with tyres, springs, brakes and drag that training does not model."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Annotated, Literal

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from typing_extensions import override

from realward_hardware.channels import Array, Values
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot
from realward_hardware.robots.car import Body
from realward_hardware.rotations import rotation_matrix
from realward_sim.driving.scene import sensed_scene
from realward_sim.driving.settings import CarSettings
from realward_sim.driving.twin import model as car_model
from realward_sim.driving.twin.model import PHYSICS_SECONDS, WHEEL_RADIUS, WHEELS
from realward_sim.interfaces import Command, Component, IdleKeys, Scene, Settings, TwinSettings

PERIOD = 2 * PHYSICS_SECONDS  # of its pedals and steering
BOXES = 40  # the nearest others, for the lidar
VEHICLE_HEIGHT, PEDESTRIAN_HEIGHT = 1.5, 1.75  # m
DRAG, ROLLING = 0.4, 0.01  # N/(m/s)², and a share of the weight
POWER = 150e3  # W
BRAKE_SHARES = np.array([0.33, 0.33, 0.17, 0.17])  # the front locks first, which is stable


class Lidar(Settings):
    """A spinning lidar: its height (m), beams' elevations (degrees), columns and range (m)."""

    height: Annotated[float, Field(gt=0.3, le=5)]
    elevations: Annotated[list[Annotated[float, Field(gt=-90, lt=90)]], Field(max_length=128)]
    columns: Annotated[int, Field(ge=16, le=4096)]
    range: PositiveFloat


class Noise(Settings):
    """The standard deviations of the odometry's and the lidar's noise, in SI units."""

    position: NonNegativeFloat
    heading: NonNegativeFloat
    velocity: NonNegativeFloat
    yaw_rate: NonNegativeFloat
    range: NonNegativeFloat


class CarTwinSettings(TwinSettings):
    """The car twin's body, actuators, sensors and link."""

    mass: Annotated[float, Field(ge=400, le=10_000)]
    payload: Annotated[float, Field(ge=0, le=10_000)]
    wheelbase: Annotated[float, Field(ge=1, le=6)]
    friction: Annotated[float, Field(ge=0.05, le=2)]
    delay: Annotated[float, Field(ge=0, le=1)]
    pedal_lag: PositiveFloat
    steering_lag: PositiveFloat
    takes: Literal["twist", "ackermann"]
    lidar: Lidar
    noise: Noise
    steering_gain: Annotated[float, Field(gt=0, le=2)] = 1.0
    steering_offset: Annotated[float, Field(ge=-0.2, le=0.2)] = 0.0
    acceleration_gain: Annotated[float, Field(gt=0, le=3)] = 1.0
    max_acceleration: PositiveFloat | None = None
    max_braking: PositiveFloat | None = None
    packet_loss: Annotated[float, Field(ge=0, le=0.5)] = 0.005
    jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.02

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if command.verb == "rehearse" and not command.value("ros"):
            yield ["takes", "jitter"], "it acts only with ros=true"
        if command.value("mission.obstacles") == "boxes":
            yield ["lidar", "noise.range"], "mission.obstacles=boxes uses no lidar"

    @override
    def build(self, robot: Component, seed: int) -> "CarTwin":
        if not isinstance(robot, CarSettings):
            raise InputError(f"The car twin cannot stand in for a robot of the kind {robot.kind}.")
        return CarTwin(self, robot, seed)


class CarTwin:
    """A four-wheeled car on level ground, which starts at the origin with its brakes on."""

    def __init__(self, settings: CarTwinSettings, car: CarSettings, seed: int) -> None:
        self.settings, self.car, self._random = settings, car, np.random.default_rng(seed)
        self._link = np.random.default_rng([seed, 1])
        mass = settings.mass + settings.payload
        model = self._model = mujoco.MjModel.from_xml_string(
            car_model.car_xml(
                car.length, car.width, settings.wheelbase, mass, settings.friction, BOXES
            )
        )
        self._data = mujoco.MjData(model)
        self._axles = [model.joint(wheel).dofadr[0] for wheel in WHEELS]
        self._rolling = ROLLING * mass * 9.81 * WHEEL_RADIUS / 4
        self._applied = np.array([car.acceleration[0], 0.0])  # it starts with its brakes on
        self._queue = deque([self._applied.copy()] * round(settings.delay / PERIOD))
        up, around = np.meshgrid(
            np.radians(settings.lidar.elevations),
            np.linspace(0, math.tau, settings.lidar.columns, endpoint=False),
        )
        rays = [np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)]
        self._rays = np.stack(rays, axis=-1).reshape(-1, 3)
        self.place(0.0, 0.0, 0.0)

    @property
    def robot(self) -> Robot:
        """The robot's channels and limits."""
        return self.car.describe()

    @property
    def time(self) -> float:
        """The simulated seconds since the start."""
        return float(self._data.time)

    @property
    def wheel_angle(self) -> float:
        """The mean steering angle of the front wheels, in rad."""
        return float(np.mean([self._data.joint(f"{wheel}_steer").qpos for wheel in WHEELS[:2]]))

    def place(self, x: float, y: float, heading: float) -> None:
        """Put the car at rest at a position (m) and heading (rad)."""
        self._data.qpos[:7] = x, y, 0, math.cos(heading / 2), 0, 0, math.sin(heading / 2)
        self.halt()

    def halt(self) -> None:
        """Stop the car at once, as in a crash."""
        self._data.qvel[:] = 0

    def truth(self) -> dict[str, Array]:
        """Return the true pose and velocity of the centre of its outline, at road height."""
        place, motion = self._data.qpos, self._data.qvel
        return {
            "position": place[:3].copy(),
            "orientation": place[3:7].copy(),
            "linear_velocity": motion[:3].copy(),
            "angular_velocity": motion[3:6].copy(),
        }

    def scene(self) -> Scene:
        """Return the car on open ground. The town is not its own, but that of `Streets`."""
        return sensed_scene(self.car.length, self.car.width)

    def sense(self) -> dict[str, Array]:
        """Return the odometry: the true pose and velocity with noise."""
        noise, draw, true = self.settings.noise, self._random.standard_normal(7), self.truth()
        half = noise.heading * draw[6] / 2
        turned = np.zeros(4)
        mujoco.mju_mulQuat(turned, [math.cos(half), 0, 0, math.sin(half)], true["orientation"])
        return {
            "position": true["position"] + [*(noise.position * draw[:2]), 0],
            "orientation": turned,
            "linear_velocity": true["linear_velocity"] + noise.velocity * draw[2:5],
            "angular_velocity": true["angular_velocity"] + [0, 0, noise.yaw_rate * draw[5]],
        }

    def delivers(self) -> bool:
        """Draw whether a message arrives; a corrupt one fails its checksum, and is lost too."""
        return self._link.random() >= self.settings.packet_loss

    def lateness(self) -> float:
        """Draw a message's delay in seconds, which is mostly near zero."""
        return self.settings.jitter * self._link.random() ** 4

    def advance(self, commands: Values, seconds: float) -> None:
        """Hold an acceleration and a steering angle for `seconds`, through delay and lag."""
        wanted = np.array([commands["acceleration"][0], commands["steering_angle"][0]], float)
        wanted[1] = np.clip(wanted[1], -self.car.steering_limit, self.car.steering_limit)
        own = self.settings
        wanted = wanted * [own.acceleration_gain, own.steering_gain] + [0, own.steering_offset]
        wanted[0] = np.clip(wanted[0], -(own.max_braking or np.inf), own.max_acceleration or np.inf)
        lags = np.array([own.pedal_lag, own.steering_lag])
        for _ in range(round(seconds / PERIOD)):
            self._queue.append(wanted)
            self._applied += (self._queue.popleft() - self._applied) * -np.expm1(-PERIOD / lags)
            self._actuate(*self._applied.tolist())
            mujoco.mj_step(self._model, self._data, round(PERIOD / PHYSICS_SECONDS))

    def _actuate(self, acceleration: float, steering: float) -> None:
        data, wheelbase = self._data, self.settings.wheelbase
        # Ackermann's geometry: both front wheels turn about one point on the rear axle's line.
        slope, half = math.tan(steering), car_model.track_of(self.car.width) / 2
        data.ctrl[:2] = [math.atan2(slope, 1 - s * slope * half / wheelbase) for s in (1, -1)]
        speed, force = math.hypot(*data.qvel[:2]), self.settings.mass * acceleration
        # An idling engine's torque is enough to keep it rolling, so any braking begins with that.
        torque = min(force, POWER / max(speed, 1.0)) * WHEEL_RADIUS + 4 * self._rolling
        data.ctrl[2:] = max(torque, 0) / 4
        self._model.dof_frictionloss[self._axles] = self._rolling + BRAKE_SHARES * max(-torque, 0)
        data.qfrc_applied[:2] = -DRAG * speed * data.qvel[:2]

    def scan(self, others: Sequence[Body]) -> Array:
        """Return the lidar's (n, 3) points in its own frame, which tilts with the body."""
        model, data, lidar = self._model, self._data, self.settings.lidar
        self._show(sorted(others, key=lambda o: math.dist((o.x, o.y), data.qpos[:2]))[:BOXES])
        rotation = rotation_matrix(data.qpos[3:7])
        origin, count = data.qpos[:3] + rotation[:, 2] * lidar.height, len(self._rays)
        hit, distance = np.empty(count, np.int32), np.empty(count)
        groups = (np.arange(6) == car_model.SCENERY_GROUP).astype(np.uint8)
        rays = (self._rays @ rotation.T).ravel()
        mujoco.mj_multiRay(
            model, data, origin, rays, groups, 1, -1, hit, distance, None, count, lidar.range
        )
        distance += self.settings.noise.range * self._random.standard_normal(count)
        seen = (hit >= 0) & (distance < lidar.range)
        return self._rays[seen] * distance[seen, None]

    def _show(self, others: Sequence[Body]) -> None:
        model, data = self._model, self._data
        geoms = model.body_geomadr[model.body_mocapid >= 0]
        model.geom_group[geoms] = car_model.CAR_GROUP
        for index, (geom, body) in enumerate(zip(geoms, others, strict=False)):
            height = PEDESTRIAN_HEIGHT if body.is_pedestrian else VEHICLE_HEIGHT
            half = np.array([body.length, body.width, height]) / 2
            model.geom_size[geom] = model.geom_aabb[geom, 3:] = half
            model.bvh_aabb[model.body_bvhadr[model.geom_bodyid[geom]], 3:] = half
            model.geom_rbound[geom] = np.linalg.norm(half)
            model.geom_group[geom] = car_model.SCENERY_GROUP
            data.mocap_pos[index] = body.x, body.y, height / 2
            data.mocap_quat[index] = math.cos(body.heading / 2), 0, 0, math.sin(body.heading / 2)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
