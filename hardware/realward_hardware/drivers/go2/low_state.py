"""Reads the Go2's LowState into channels, and watches the link and the motors' own reports."""

import math

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.go2 import messages, wire
from realward_hardware.drivers.go2.network import Network, arrivals
from realward_hardware.robots import go2
from realward_hardware.safety.supervisor import Fault

TOPIC = "rt/lowstate"
QUEUE = 160  # states: those of the longest stall that is ridden out
LOAD_SECONDS, MOTION_SECONDS = 0.3, 0.5  # the time constants of `joint_load` and `joint_motion`
DROPOUT_SECONDS = 0.05  # for which a motor must be out of its control mode
# A damped motor gives at most this torque against its motion, and no more than the first with it.
SLACK_TORQUE, MOST_DAMPING = 2.5, 10.0  # N m, and N m s/rad
SLACK_SECONDS = 0.05


class LowStates:
    """A damaged or repeated LowState counts as a lost one, so only a run of them is a fault."""

    def __init__(self, network: Network, check_crc: bool, now: float) -> None:
        self._reader, self._check_crc = network.reader(TOPIC, wire.LowState, QUEUE), check_crc
        self.problem = f"no LowState has arrived on {TOPIC}"  # the likely cause of a silence
        self.damaged = 0
        self.remotes: list[bytes] = []  # each new state's remote: a tap must outlast a stall
        self._tick: int | None = None
        self._read_at = self._in_control_at = self._pushed_at = now
        self._load, self._motion = np.zeros(12), 0.0
        self._motors = np.zeros(12, messages.MOTOR_STATE)

    @property
    def lost_packets(self) -> str:
        """The motors' own counts of packets lost inside the robot, where they are not zero."""
        counts = zip(go2.JOINTS, self._motors["lost"].tolist(), strict=True)
        return ", ".join(f"{joint} {count}" for joint, count in counts if count) or "none"

    @property
    def slack(self) -> bool:
        """Whether no motor has lately done more than resist its own motion."""
        return self._read_at - self._pushed_at >= SLACK_SECONDS

    def dropouts(self) -> list[Fault]:
        """Motors that say that they are not following commands."""
        if self._read_at - self._in_control_at < DROPOUT_SECONDS:
            return []
        names = [go2.JOINTS[i] for i in np.flatnonzero(self._motors["mode"] != messages.SERVO)]
        return [Fault("motor", f"the motor of {', '.join(names)} has dropped out of control")]

    def read(self, now: float) -> dict[str, Array]:
        """The readings of a new state, if there is one."""
        if (state := self._new_state()) is None:
            return {}
        imu, motors = state["imu_state"], state["motor_state"][:12]
        self._motors = motors
        return {
            "orientation": imu["quaternion"],
            "angular_velocity": imu["gyroscope"],
            "linear_acceleration": imu["accelerometer"],
            "joint_position": motors["q"],
            "joint_velocity": motors["dq"],
            "joint_torque": motors["tau_est"],
            "joint_temperature": motors["temperature"].astype(np.int8),  # signed, as sent
            "battery_charge": np.array([state["bms_state"]["soc"] / 100]),
            **self._trends(motors, now),
        }

    def close(self) -> None:
        """Leave the topic. Nothing is read from then on."""
        self._reader = None

    def _trends(self, motors: Array, now: float) -> dict[str, Array]:
        passed, self._read_at = max(now - self._read_at, 0), now
        torque, speed = motors["tau_est"], motors["dq"]
        load, fast = np.abs(torque), np.abs(speed)
        if not (load <= SLACK_TORQUE + MOST_DAMPING * fast * (torque * speed < 0)).all():
            self._pushed_at = now
        if (motors["mode"] == messages.SERVO).all():
            self._in_control_at = now
        load = load + (self._load - load) * math.exp(-passed / LOAD_SECONDS)
        motion = max(float(fast.max()), self._motion * math.exp(-passed / MOTION_SECONDS))
        if math.isfinite(load.sum() + motion):
            self._load, self._motion = load, motion
        return {"joint_load": load, "joint_motion": np.array([motion])}

    def _new_state(self) -> Array | None:
        newest, self.remotes = None, []
        for sample in arrivals(self._reader, QUEUE) if self._reader else ():
            state = sample.record
            if state is None or (self._check_crc and state["crc"] != messages.crc_of(state)):
                self.damaged += 1
                self.problem = "LowState is malformed or fails its CRC"
            elif state["tick"] == self._tick:
                self.problem = "LowState's tick has stopped counting"
            else:
                self._tick = int(state["tick"])
                self.problem = f"LowState has stopped arriving on {TOPIC}"
                self.remotes.append(state["wireless_remote"].tobytes())
                newest = state
        return newest
