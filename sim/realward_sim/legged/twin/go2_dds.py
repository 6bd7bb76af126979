"""A Go2 twin that speaks Unitree's DDS messages on loopback, and starts in sport mode.

Where the real firmware's behaviour is not documented, it has to guess: when commands stop it
follows the last one, and in sport mode it only counts them, and writes commands of its own. Its
link loses, damages and delays packets, and its battery sags under load.
"""

import json
from dataclasses import dataclass

import numpy as np

from realward_hardware.channels import Array, Values
from realward_hardware.drivers.go2 import messages, sport_mode, wire
from realward_hardware.drivers.go2.network import LOOPBACK, Network, arrivals
from realward_hardware.errors import InputError
from realward_hardware.robots.go2 import POSING_STIFFNESS
from realward_hardware.robots.quadrotor import GRAVITY
from realward_hardware.rotations import rotation_matrix
from realward_sim.legged.twin.base import LeggedTwin

# Spelt out here, so that a wrong order in the driver's tables would show.
MOTORS = """FR_hip FR_thigh FR_calf FL_hip FL_thigh FL_calf
    RR_hip RR_thigh RR_calf RL_hip RL_thigh RL_calf""".split()  # noqa: SIM905
LYING = np.tile([0.0, 1.36, -2.65], 4)
SPORT_JOINT_SPEED = 1.0  # rad/s, as it lies down
UNKNOWN_API = 3203
CLOUD_POINTS, CLOUD_REACH = 4000, 1.1  # m each way
REMOTE_HEAD = (0x55, 0x51)  # the first bytes from a remote that is on
FULL_VOLTS, BATTERY_OHMS, IDLE_WATTS, BATTERY_JOULES = 31.5, 0.12, 60.0, 8.3e5
DROPPED_MOTOR = 5


@dataclass(frozen=True)
class Link:
    """The chance of each kind of error for one packet; the defaults are assumptions."""

    lost: float = 0.01
    damaged: float = 0.002
    held_up: float = 0.005  # with those that follow it, for up to `longest_hold`
    longest_hold: float = 0.015  # s


LOSSY, CLEAN = Link(), Link(0, 0, 0)


class Go2DdsTwin:
    """A legged twin behind Unitree's low-level DDS topics and its sport-mode services."""

    period = 0.002

    def __init__(self, physics: LeggedTwin, domain: int, seed: int = 0, link: Link = LOSSY) -> None:
        names = [name.removesuffix("_joint") for name in physics.robot.outputs[0].labels]
        if sorted(names) != sorted(MOTORS):
            raise InputError(f"A Go2's twin needs the joints {', '.join(MOTORS)}.")
        self.physics, self._motor_of = physics, [MOTORS.index(name) for name in names]
        self._joint_of = np.argsort(self._motor_of)
        network = Network(LOOPBACK, domain)
        self._states = network.writer("rt/lowstate", wire.LowState, 1)
        self._commands = network.reader("rt/lowcmd", wire.LowCmd, 8)
        self._own_commands = network.writer("rt/lowcmd", wire.LowCmd, 1)
        self._services = {
            name: (
                network.reader(f"rt/api/{name}/request", wire.Request, 8),
                network.writer(f"rt/api/{name}/response", wire.Response, 8),
            )
            for name in ("motion_switcher", "sport")
        }
        self.state = np.zeros((), messages.LOW_STATE)  # tests set its battery, heat and remote
        self.state["head"], self.state["bms_state"]["soc"] = messages.HEAD, 80
        self.state["motor_state"]["temperature"] = 30
        self.state["motor_state"]["mode"][:12] = messages.SERVO
        self.state["wireless_remote"][:2] = REMOTE_HEAD
        self.mode = "normal"  # empty once released
        self.accepted = self.rejected = self.ignored = 0  # LowCmds; ignored in sport mode
        self._sport_goal = physics.body.pose
        self._drive = _holding(self._sport_goal, stiffness=60, damping=5)
        self._faults: set[str] = set()
        self._velocity, self._steps = np.zeros(3), 0
        self._random, self._link, self._held_until = np.random.default_rng(seed), link, 0.0
        self._used_joules, self._walked = 0.0, False

    def inject(self, fault: str) -> None:
        """Start a fault: one of every twin's, `remote_lost`, `motor_lost` or `sport_mode`."""
        self._faults.add(fault)
        if fault == "remote_lost":
            self.state["wireless_remote"] = 0
        elif fault == "motor_lost":
            self.state["motor_state"]["mode"][DROPPED_MOTOR] = 0
        elif fault == "sport_mode":
            self.mode, self._sport_goal = "normal", self.physics.body.pose
            self._drive = _holding(self.physics.joints()[0].copy(), stiffness=60, damping=5)

    def recover(self) -> None:
        """End all faults, and bring back the remote and the motors."""
        self._faults.clear()
        self.state["wireless_remote"][:2] = REMOTE_HEAD
        self.state["motor_state"]["mode"][:12] = messages.SERVO

    def step(self) -> None:
        """Take commands and requests, advance by one period, and publish the state."""
        linked = "link_lost" not in self._faults
        if linked:
            for sample in arrivals(self._commands, 8):
                if self._random.random() >= self._link.lost:
                    self._take_command(sample.record)
            if self._steps % 10 == 0:
                self._serve()
                if self.mode:
                    self._own_commands.write(wire.LowCmd(messages.idle_command()))
        if self.mode:
            target, most = self._drive["joint_target"], SPORT_JOINT_SPEED * self.period
            step = np.clip(self._sport_goal - target, -most, most)
            self._drive = {**self._drive, "joint_target": target + step}
        self.physics.advance(self._drive, self.period)
        self._steps += 1
        if "stale_sensor" not in self._faults:  # else the last state is repeated
            self._sense()
        if linked:
            self._transmit()

    def truth(self) -> dict[str, Array]:
        """Return the true state; it is `safe` while damped, or lying down after a policy ran."""
        stiffness = self.physics.applied_stiffness
        damped, posing = not stiffness.any(), bool((stiffness == POSING_STIFFNESS).all())
        states = {
            "safe": damped or (posing and self._walked and not self.mode),
            "on_floor": damped,
            "unattended": bool(self.mode) or "link_lost" in self._faults,  # by any driver
        }
        return self.physics.truth() | {name: np.array(value) for name, value in states.items()}

    def points(self) -> Array:
        """Return points on the ground all around, in the base frame, as an elevation map would."""
        position, orientation, *_ = self.physics.base()
        places = position[:2] + self._random.uniform(-CLOUD_REACH, CLOUD_REACH, (CLOUD_POINTS, 2))
        heights = self.physics.height_at(places) + self._random.normal(0, 0.005, CLOUD_POINTS)
        return (np.column_stack([places, heights]) - position) @ rotation_matrix(orientation)

    def close(self) -> None:
        """Remove the twin's DDS readers and writers."""
        del self._states, self._commands, self._own_commands, self._services

    def _transmit(self) -> None:
        link, now, (loss, damage, hold) = self._link, self.physics.time, self._random.random(3)
        if hold < link.held_up and now >= self._held_until:
            self._held_until = now + self._random.uniform(0, link.longest_hold)
        if loss < link.lost or now < self._held_until:
            return
        state = self.state
        if damage < link.damaged:
            state = state.copy()
            state["motor_state"]["q"][self._random.integers(12)] *= -2  # its CRC no longer fits
        self._states.write(wire.LowState(state))

    def _take_command(self, command: Array | None) -> None:
        if (
            command is None
            or command["crc"] != messages.crc_of(command)
            or (*command["head"], command["level_flag"]) != (*messages.HEAD, messages.LOW_LEVEL)
        ):
            self.rejected += 1
        elif self.mode:
            self.ignored += 1
        else:
            self.accepted += 1
            motors = command["motor_cmd"][self._motor_of]
            working = self.state["motor_state"]["mode"][self._motor_of] == messages.SERVO
            on = working & (motors["mode"] == messages.SERVO)
            posing = (motors["kp"] == POSING_STIFFNESS).all()
            self._walked = bool(motors["kp"].any() and (self._walked or not posing))
            self._drive = {
                "joint_target": motors["q"],
                "joint_stiffness": on * motors["kp"],
                "joint_damping": on * motors["kd"],
                "joint_torque": on * (motors["tau"] + motors["kd"] * motors["dq"]),
            }

    def _serve(self) -> None:
        for name, (requests, responses) in self._services.items():
            for request in arrivals(requests, 8):
                identity = request.header.identity
                if name == "sport" and not self.mode:
                    continue  # that service is what a release switches off
                code, data = self._answer((name, identity.api_id))
                header = wire.ResponseHeader(identity, wire.ResponseStatus(code))
                responses.write(wire.Response(header, data, []))

    def _answer(self, api: tuple[str, int]) -> tuple[int, str]:
        if api == sport_mode.CHECK:
            return 0, json.dumps({"form": "0", "name": self.mode})
        if api == sport_mode.LIE_DOWN:
            self._sport_goal = LYING[self._motor_of]
        elif api == sport_mode.DAMP:
            self._drive = _holding(self._sport_goal, stiffness=0, damping=5)
        elif api == sport_mode.RELEASE:
            self.mode, self._drive = "", _holding(self._sport_goal, stiffness=0, damping=0)
        else:
            return UNKNOWN_API, ""
        return 0, ""

    def _sense(self) -> None:
        seen = self.physics.sense(scan=False)
        _, orientation, velocity, _ = self.physics.base()
        felt = (velocity - self._velocity) / self.period + [0, 0, GRAVITY]
        self._velocity = velocity
        imu, motors = self.state["imu_state"], self.state["motor_state"][:12]
        imu["quaternion"], imu["gyroscope"] = seen["orientation"], seen["angular_velocity"]
        imu["accelerometer"] = felt @ rotation_matrix(orientation)
        motors["q"] = seen["joint_position"][self._joint_of]
        motors["dq"] = seen["joint_velocity"][self._joint_of]
        motors["tau_est"] = self.physics.applied_torque[self._joint_of]
        if "motor_lost" in self._faults:
            motors["lost"][DROPPED_MOTOR] += 1
        if self._steps % 50 == 0:
            self._drain(float(np.abs(motors["tau_est"] * motors["dq"]).sum()), 50 * self.period)
        if "nan_sensor" in self._faults:
            imu["gyroscope"] = np.nan
        self.state["tick"] = round(self.physics.time * 1000) % 2**32
        self.state["crc"] = messages.crc_of(self.state)

    def _drain(self, motor_watts: float, seconds: float) -> None:
        watts, battery = IDLE_WATTS + motor_watts, self.state["bms_state"]
        resting = FULL_VOLTS * (0.8 + 0.002 * battery["soc"])
        self.state["power_a"] = watts / resting
        self.state["power_v"] = resting - BATTERY_OHMS * watts / resting
        percent, self._used_joules = divmod(
            self._used_joules + watts * seconds, BATTERY_JOULES / 100
        )
        battery["soc"] = max(int(battery["soc"]) - int(percent), 0)


def _holding(pose: Array, stiffness: float, damping: float) -> Values:
    gains = {"joint_stiffness": np.full(12, stiffness), "joint_damping": np.full(12, damping)}
    return {"joint_target": pose, **gains}
