"""The Go2's driver: LowState in, the supervisor's LowCmd out."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.drivers import Driver, Status
from realward_hardware.drivers.go2 import messages, wire
from realward_hardware.drivers.go2.network import Network, arrivals
from realward_hardware.drivers.go2.remote import REMOTE_COMMAND, Remote
from realward_hardware.drivers.go2.sport_mode import REPEAT_SECONDS, SportMode
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import go2
from realward_hardware.safety.freshness import Latest
from realward_hardware.safety.go2 import HALT_SECONDS, REQUEST, TIMING, Go2Limits, Go2Safeguards
from realward_hardware.safety.supervisor import HALTING, Fault, Mode, Supervisor

LOAD_SECONDS = 0.3  # the time constant of `joint_load`
MAX_STIFFNESS, MAX_DAMPING = 100.0, 10.0  # N m/rad and N m s/rad
LYING_KNEE, LYING_SPEED = -2.4, 0.5  # rad and rad/s: it lies once it is below both
STATE_TOPIC, COMMAND_TOPIC = "rt/lowstate", "rt/lowcmd"


def policy_target(manifest: Manifest) -> Channel:
    """The Go2's `joint_target`, in motor order, with this policy's pose and gains."""
    if manifest.robot != go2.GO2.name:
        raise InputError(f"the bundle is for the robot {manifest.robot!r}, not 'go2'")
    theirs = next((c for c in manifest.outputs if c.name == "joint_target"), None)
    if theirs is None or not (theirs.default and theirs.stiffness and theirs.damping):
        raise InputError("the bundle has no joint_target with a pose and gains")
    if odd := sorted(set(theirs.labels) ^ set(go2.JOINTS)):
        raise InputError(f"the bundle and the Go2 do not share the joints {', '.join(odd)}")
    order = [theirs.labels.index(name) for name in go2.JOINTS]

    def ordered(values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(values[index] for index in order)

    for name, gains, most in (
        ("stiffness", theirs.stiffness, MAX_STIFFNESS),
        ("damping", theirs.damping, MAX_DAMPING),
    ):
        if not 0 < min(gains) <= max(gains) <= most:
            found = f"{min(gains):g} to {max(gains):g}"
            raise InputError(
                f"the bundle's {name} is {found}, but must be above 0 and at most {most:g}"
            )
    # The limits stay the robot's own: it folds its legs further than a policy may.
    return dataclasses.replace(
        go2.GO2.outputs[0],
        default=ordered(theirs.default),
        stiffness=ordered(theirs.stiffness),
        damping=ordered(theirs.damping),
    )


class Go2Driver(Driver):
    """Sends LowCmd only once sport mode is known to be off. A dry run has no DDS writer at all."""

    rate_hz = 200.0
    sensors = (
        *go2.GO2.inputs[:4],
        go2.LINEAR_ACCELERATION,
        go2.JOINT_TORQUE,
        go2.JOINT_TEMPERATURE,
        go2.BATTERY_CHARGE,
        REMOTE_COMMAND,
    )

    def __init__(
        self,
        manifest: Manifest,
        network: Network,
        limits: Go2Limits | None = None,
        *,
        dry_run: bool = False,
        check_crc: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._standing_blockers = [Fault("dry run", "this is a dry run")] * dry_run
        try:
            target = policy_target(manifest)
        except InputError as error:
            target = go2.GO2.outputs[0]
            self._standing_blockers.insert(0, Fault("bundle", str(error)))
        self.wants = (target,)
        self._safeguards = Go2Safeguards(target, limits or Go2Limits())
        self._supervisor = Supervisor(
            self.sensors[:4], self.wants, self._safeguards, TIMING, clock, HALT_SECONDS
        )
        self._answers = Latest(self.wants, TIMING.max_command_age)  # proof of a live policy
        self._clock, self._check_crc, self._remote = clock, check_crc, Remote()

        self._states = network.reader(STATE_TOPIC, wire.LowState, depth=1)
        self._commands = None if dry_run else network.writer(COMMAND_TOPIC, wire.LowCmd, depth=1)
        self._sport = None if dry_run else SportMode(network, clock)
        self._outgoing = messages.idle_command()
        self._releasing: Iterator[None] | None = None
        self._holding_down: Iterator[None] = iter(())
        self._wants_passive, self._estop_at = False, -math.inf
        self._gave_up: list[Fault] = []
        self._tick: int | None = None
        self._read_at, self._load, self._bad_states = clock(), np.zeros(12), 0
        self._link_problem = f"no LowState has arrived on {STATE_TOPIC}"

    def step(self) -> dict[str, Array]:
        readings = self._read()
        self._go_on_releasing()
        command = self._supervisor.tick()
        if self._wants_passive and not (self._supervisor.armed or self._safeguards.lying_down):
            self._wants_passive = False
            self._supervisor.disarm()
        if self._supervisor.mode is Mode.SAFE_STOP:
            next(self._holding_down, None)
        if self._sport and self._sport.released:
            self._send(command)
        return readings

    def receive(self, values: Values) -> None:
        self._answers.receive(values, self._clock())
        self._supervisor.command(values)
        if self._supervisor.armed:  # on to the motors now, rather than at the next step
            self._send(self._supervisor.tick())

    def arm(self) -> list[Fault]:
        status = self.status()
        if status.mode is not Mode.PASSIVE or self._releasing:
            return [Fault("mode", f"the robot is in the phase '{status.phase}'; disarm it first")]
        if self._sport and not status.blockers:
            self._releasing, self._gave_up = self._sport.release(self._is_lying), []
            self._holding_down = iter(())
        return status.blockers

    def disarm(self) -> None:
        self._releasing = None
        if self._supervisor.armed:
            self._supervisor.report(REQUEST)
        self._wants_passive = self._supervisor.mode is not Mode.PASSIVE

    def estop(self) -> None:
        self._releasing, self._wants_passive, self._gave_up = None, False, []
        self._supervisor.estop()
        if self._sport and self._clock() - self._estop_at > REPEAT_SECONDS:  # B may be held down
            self._estop_at, self._holding_down = self._clock(), self._sport.hold_down()
            next(self._holding_down)

    def status(self) -> Status:
        mode = self._supervisor.mode
        phase = "standing up" if mode is Mode.RAMP else mode.value
        if self._releasing:
            phase = "releasing sport mode"
        elif self._supervisor.halting:
            phase = HALTING
        elif self._safeguards.lying_down:
            phase = "lying down"
        readings, details = self._supervisor.readings(), {"bad LowStates": str(self._bad_states)}
        if "battery_charge" in readings:
            details["battery"] = f"{readings['battery_charge'][0]:.0%}"
            details["hottest motor"] = f"{readings['joint_temperature'].max():.0f} °C"
        blockers = self._blockers() if mode is Mode.PASSIVE else []
        faults = [fault for fault in self._supervisor.faults if fault != REQUEST]
        return Status(mode, phase, self._gave_up or faults, blockers, details, bool(readings))

    def close(self) -> None:
        if (
            self._sport and self._sport.released
        ):  # what the motors do with their last command is not documented
            self._send(self._safeguards.passive({}))
        self._states = self._commands = self._sport = self._releasing = None
        self._holding_down = iter(())

    def _blockers(self) -> list[Fault]:
        inputs = self._supervisor.blockers()
        if any(fault.kind in ("silent", "stale") for fault in inputs):
            inputs = [Fault("link", self._link_problem)]
        answers = [
            Fault("policy", f"the policy's {fault.message}")
            for fault in self._answers.judge(self._clock())[1]
        ]
        return [*self._standing_blockers, *inputs, *answers]

    def _is_lying(self) -> bool:
        seen = self._supervisor.readings()
        if not seen.keys() >= {"joint_position", "joint_velocity"}:
            return False
        folded = seen["joint_position"][2::3].max() < LYING_KNEE
        return bool(folded and np.abs(seen["joint_velocity"]).max() < LYING_SPEED)

    def _go_on_releasing(self) -> None:
        if self._releasing is None:
            return
        try:
            if not (faults := self._blockers()):
                next(self._releasing)
                return
        except CheckError as error:
            faults = [Fault("sport mode", str(error))]
        except StopIteration:
            faults = self._supervisor.arm()
        self._releasing, self._gave_up = None, faults

    def _read(self) -> dict[str, Array]:
        state, now = self._new_state(), self._clock()
        if state is None:
            return {}
        imu, motors = state["imu_state"], state["motor_state"][:12]
        load = np.abs(motors["tau_est"])
        load = load + (self._load - load) * math.exp(min(self._read_at - now, 0) / LOAD_SECONDS)
        self._read_at, self._load = now, load if np.isfinite(load).all() else self._load
        readings = {
            "orientation": imu["quaternion"],
            "angular_velocity": imu["gyroscope"],
            "linear_acceleration": imu["accelerometer"],
            "joint_position": motors["q"],
            "joint_velocity": motors["dq"],
            "joint_torque": motors["tau_est"],
            "joint_temperature": motors["temperature"].astype(np.int8),  # signed, as sent
            "battery_charge": np.array([state["bms_state"]["soc"] / 100]),
        }
        self._supervisor.observe(readings | {"joint_load": load})

        action, velocity = self._remote.read(state["wireless_remote"].tobytes(), now)
        if action == "arm":
            self._gave_up = self.arm() if self._supervisor.mode is Mode.PASSIVE else self._gave_up
        elif action:
            getattr(self, action)()
        return readings if velocity is None else readings | {REMOTE_COMMAND.name: velocity}

    def _new_state(self) -> Array | None:
        """A damaged or repeated LowState counts as none, so a run of them is a stale input."""
        for sample in arrivals(self._states, 1):
            state = sample.record
            if state is None or (self._check_crc and state["crc"] != messages.crc_of(state)):
                self._bad_states += 1
                self._link_problem = "LowState is malformed or fails its CRC"
            elif state["tick"] == self._tick:
                self._link_problem = "LowState's tick has stopped counting"
            else:
                self._tick = int(state["tick"])
                self._link_problem = f"LowState has stopped arriving on {STATE_TOPIC}"
                return state
        return None

    def _send(self, command: Values) -> None:
        if self._commands is None:
            return
        motors = self._outgoing["motor_cmd"][:12]
        motors["q"], motors["dq"] = command["joint_target"], 0
        motors["kp"], motors["kd"] = command["joint_stiffness"], command["joint_damping"]
        self._outgoing["crc"] = messages.crc_of(self._outgoing)
        self._commands.write(wire.LowCmd(self._outgoing))
