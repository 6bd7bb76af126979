"""A Crazyflie in MuJoCo, with a floor and air. It shares no physics code with training."""

from collections import deque
from typing import Annotated

import mujoco
import numpy as np
from pydantic import Field, NonNegativeFloat
from typing_extensions import override

from realward_hardware.channels import Array, Values
from realward_hardware.robots.quadrotor import quadrotor
from realward_sim.interfaces import Command, Component, IdleKeys, Scene, TwinSettings
from realward_sim.quadrotor.scene import flight_scene
from realward_sim.quadrotor.settings import FlowDeck, Noise
from realward_sim.quadrotor.twin.airframes import AIRFRAMES, AirframeChanges, AirframeName
from realward_sim.quadrotor.twin.imperfections import BatterySettings, RadioSettings

PHYSICS_SECONDS = 0.001
HALF_HEIGHT = 0.012  # m: the centre's height when standing on the floor
_COMMANDS = np.linspace(0, 1, 2001)

# The rotors are spelt out here, so that a wrong sign in training's tables would show.
_MODEL = """
<mujoco>
  <compiler balanceinertia="true"/>
  <option timestep="{step}" integrator="RK4" density="{density}" viscosity="{viscosity}"/>
  <worldbody>
    <geom type="plane" size="5 5 0.1" pos="0 0 {floor}"/>
    <body pos="0 0 {standing}">
      <freejoint/>
      <inertial pos="0 0 0" mass="{mass}" diaginertia="{inertia}"/>
      <geom type="box" size="{arm} {arm} {half_height}"/>
      <site name="M1" pos="{arm} -{arm} 0"/>
      <site name="M2" pos="-{arm} -{arm} 0"/>
      <site name="M3" pos="-{arm} {arm} 0"/>
      <site name="M4" pos="{arm} {arm} 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor site="M1" gear="0 0 1 0 0 -{torque}"/>
    <motor site="M2" gear="0 0 1 0 0 {torque}"/>
    <motor site="M3" gear="0 0 1 0 0 -{torque}"/>
    <motor site="M4" gear="0 0 1 0 0 {torque}"/>
  </actuator>
</mujoco>
"""


class CrazyflieTwinSettings(TwinSettings):
    """The Crazyflie twin's airframe, surroundings, sensors, radio and battery."""

    airframe: AirframeName
    payload: Annotated[float, Field(ge=0, le=1)]
    delay: Annotated[float, Field(ge=0, le=1)]
    air_density: Annotated[NonNegativeFloat, Field(le=10)]
    start_yaw: float
    noise: Noise
    flow_deck: FlowDeck = FlowDeck(enabled=False, drift=0, lag=(0, 0))
    changes: AirframeChanges = AirframeChanges()
    drag: Annotated[float, Field(ge=0, le=20)] = 0.0
    floor: Annotated[float, Field(ge=-10, le=10)] = 0.0
    radio: RadioSettings = RadioSettings()
    battery: BatterySettings = BatterySettings()

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.flow_deck.enabled:
            yield ["flow_deck.drift", "flow_deck.lag"], "twin.flow_deck.enabled is false"
        if command.verb == "rehearse" and not command.value("ros"):
            yield ["radio", "battery"], "only a driver sees them, with ros=true"

    @override
    def build(self, robot: Component, seed: int) -> "CrazyflieTwin":
        return CrazyflieTwin(self, seed)


class _Flow:
    """A Flow deck's horizontal velocity is late and biased, and its position is their integral."""

    def __init__(self, settings: FlowDeck, seed: int) -> None:
        random = np.random.default_rng([seed, 1])
        self._share = -np.expm1(-PHYSICS_SECONDS / max(random.uniform(*settings.lag), 1e-6))
        self._bias, self._lagging = random.normal(0, settings.drift, 2), np.zeros(2)
        self.position_error, self.velocity_error = np.zeros(2), self._bias

    def step(self, velocity: Array) -> None:
        self._lagging += self._share * (velocity - self._lagging)
        self.velocity_error = self._lagging + self._bias - velocity
        self.position_error += self.velocity_error * PHYSICS_SECONDS


class CrazyflieTwin:
    """A Crazyflie that starts on the floor, with its rotors at rest."""

    def __init__(self, settings: CrazyflieTwinSettings, seed: int) -> None:
        frame = self._frame = settings.changes.applied_to(AIRFRAMES[settings.airframe])
        self.robot = quadrotor("crazyflie", sum(frame.thrust_curve))
        self.model = mujoco.MjModel.from_xml_string(
            _MODEL.format(
                step=PHYSICS_SECONDS,
                density=settings.air_density,
                viscosity=1.5e-5 * settings.air_density,
                half_height=HALF_HEIGHT,
                floor=settings.floor,
                standing=settings.floor + HALF_HEIGHT,
                mass=frame.mass + settings.payload,
                inertia=" ".join(map(str, frame.inertia)),
                arm=frame.arm,
                torque=frame.torque_per_thrust,
            )
        )
        self.model.dof_damping[:3] = settings.drag * (frame.mass + settings.payload)
        self.data = mujoco.MjData(self.model)
        self.data.qpos[3:] = np.cos(settings.start_yaw / 2), 0, 0, np.sin(settings.start_yaw / 2)
        mujoco.mj_forward(self.model, self.data)
        self.rotor_speed = np.zeros(4)  # 0 to 1
        self._noise, self._random = settings.noise, np.random.default_rng(seed)
        self._flow = _Flow(settings.flow_deck, seed) if settings.flow_deck.enabled else None
        self._in_transit: deque[Array] = deque(
            [np.zeros(4)] * round(settings.delay / PHYSICS_SECONDS)
        )
        self._floor, self._elapsed = settings.floor, 0.0
        self._steps = 0
        curve = self._thrust(_COMMANDS)
        rising = len(curve) - 1 - int(curve[::-1].argmin())
        self._inverse_curve = curve[rising:], _COMMANDS[rising:]

    @property
    def time(self) -> float:
        """The simulated seconds since the start."""
        return self._steps * PHYSICS_SECONDS

    def advance(self, commands: Values, seconds: float) -> None:
        """Command each rotor's thrust in N for `seconds`, through the delay and the motor lag."""
        wanted = np.interp(commands["rotor_thrust"], *self._inverse_curve)
        self._elapsed += seconds
        while self._steps < round(self._elapsed / PHYSICS_SECONDS):
            self._in_transit.append(wanted)
            self._step(self._in_transit.popleft())

    def _step(self, wanted: Array) -> None:
        gap = self.rotor_speed - wanted
        lag = np.where(gap < 0, self._frame.lag_up, self._frame.lag_down)
        half_decay = np.exp(-0.5 * PHYSICS_SECONDS / np.maximum(lag, 1e-5))
        self.data.ctrl[:] = self._thrust(wanted + gap * half_decay)
        self.rotor_speed = wanted + gap * half_decay**2
        mujoco.mj_step(self.model, self.data)
        if self._flow:
            self._flow.step(self.data.qvel[:2])
        self._steps += 1

    def _thrust(self, speed: Array) -> Array:
        c0, c1, c2 = self._frame.thrust_curve
        return np.maximum(c0 + c1 * speed + c2 * speed**2, 0.0)

    def truth(self) -> dict[str, Array]:
        """Return the true pose and velocity, whether it is on the floor, and the floor's z."""
        return {
            "position": self.data.qpos[:3].copy(),
            "linear_velocity": self.data.qvel[:3].copy(),
            "orientation": self.data.qpos[3:].copy(),
            "angular_velocity": self.data.qvel[3:].copy(),
            "on_floor": np.array(self.data.ncon > 0),
            "floor": np.array(self._floor),
        }

    def scene(self) -> Scene:
        """Return the vehicle above its floor."""
        return flight_scene(self._frame.arm, self._floor)

    def sense(self) -> dict[str, Array]:
        """Return the state estimate: the truth with noise, and any Flow deck's drift."""
        seen, noise = self.truth(), self._noise
        del seen["on_floor"], seen["floor"]
        seen["position"] += self._random.normal(0, noise.position, 3)
        seen["linear_velocity"] += self._random.normal(0, noise.velocity, 3)
        seen["angular_velocity"] += self._random.normal(0, noise.angular_velocity, 3)
        if self._flow:
            seen["position"][:2] += self._flow.position_error
            seen["linear_velocity"][:2] += self._flow.velocity_error
        mujoco.mju_quatIntegrate(
            seen["orientation"], self._random.normal(0, noise.orientation, 3), 1
        )
        return seen
