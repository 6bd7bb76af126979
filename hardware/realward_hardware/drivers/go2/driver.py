"""The Go2's driver: LowState in, the supervisor's LowCmd out."""

import dataclasses
import itertools
import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from realward_hardware.channels import Array, Channel, Values
from realward_hardware.drivers import Status
from realward_hardware.drivers.go2 import low_command
from realward_hardware.drivers.go2.low_state import LowStates
from realward_hardware.drivers.go2.network import Network
from realward_hardware.drivers.go2.remote import REMOTE_COMMAND, Remote
from realward_hardware.drivers.go2.sport_mode import SportMode
from realward_hardware.drivers.supervised import DRY_RUN, SupervisedDriver
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import go2
from realward_hardware.safety.go2 import Go2Limits, Go2Safeguards
from realward_hardware.safety.supervisor import HALTING, Fault, Mode
from realward_hardware.velocity_command import HALT_SECONDS

MAX_STIFFNESS, MAX_DAMPING = 100.0, 10.0  # N m/rad and N m s/rad
LYING_KNEE, LYING_SPEED = -2.4, 0.5  # rad and rad/s: it lies once it is below both
WAKING_SECONDS = 0.5  # from the first LowCmd, for the motors to enter their control mode
PARTING_SECONDS = 0.05  # of damping before it yields to a rival, which may send no more
SELECT = Fault("select", "select was pressed on the remote")
RIVAL = Fault("rival", f"another program is writing motor commands to {low_command.TOPIC}")
NO_REMOTE = Fault("remote", "the remote is off or out of range, so B cannot stop it", urgent=False)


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


class Go2Driver(SupervisedDriver):
    """Takes a Go2 over from its sport mode, and supervises a policy's joint targets.

    It sends LowCmd only once sport mode is known to be off. A dry run has no DDS writer at all.
    """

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
        require_remote: bool = True,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        try:
            target, unfit = policy_target(manifest), []
        except InputError as error:
            target, unfit = go2.GO2.outputs[0], [Fault("bundle", str(error))]
        limits = limits or Go2Limits()
        self.wants, self._safeguards = (target,), Go2Safeguards(target, limits)
        machine, watched, timing = f"go2 {network.address}", self.sensors[:4], limits.timing
        super().__init__(
            machine, watched, self.wants, self._safeguards, timing, clock, dry_run, HALT_SECONDS
        )
        self._standing_blockers[:0] = unfit
        self._remote, self._require_remote = Remote(), require_remote

        self._states = LowStates(network, check_crc, clock())
        self._commands = None if dry_run else low_command.LowCommands(network)
        self._sport = None if dry_run else SportMode(network, clock)
        self._watching: Iterator[None] = self._sport.watch() if self._sport else iter(())
        self._releasing: Iterator[None] | None = None
        self._holding_down: Iterator[None] = iter(())
        self._sending_since, self._stiff_at = math.inf, -math.inf

    def step(self) -> dict[str, Array]:
        """Read LowState and the remote, and send a LowCmd. Returns the new readings."""
        readings, now = self._read(), self._clock()
        if self._commands:
            self._commands.listen(now)
        if self._releasing and self._sport:
            self._go_on_releasing(self._releasing)
            self._watching = self._sport.watch()  # afresh, since its answer may have been taken
        else:
            next(self._watching, None)
        if self._supervisor.mode is not Mode.PASSIVE:
            for fault in (*self._hazards(now), *self._taken_back()):
                self._supervisor.report(fault)
        if self.estopped:
            next(self._holding_down, None)
        self._send(self._supervisor.tick(), now)
        return readings

    def receive(self, values: Values) -> None:
        """Take the policy's `joint_target`, in motor order."""
        self._supervisor.command(values)
        if self._supervisor.armed:  # on to the motors now, rather than at the next step
            self._send(self._supervisor.tick(), self._clock())
        self._answers.receive(values, self._clock())

    def arm(self) -> list[Fault]:
        """Begin to release sport mode, and then stand up. Returns any reasons for refusing."""
        if self.estopped:
            return self._supervisor.arm()
        status = self.status()
        if status.mode is not Mode.PASSIVE or self._releasing:
            return [Fault("mode", f"the robot is in the phase '{status.phase}'; disarm it first")]
        if self._sport and not status.blockers:
            self._releasing, self._gave_up = self._sport.release(self._is_lying), []
        return status.blockers

    def disarm(self) -> None:
        """Halt, lie down, and go passive."""
        self._releasing = None
        self._supervisor.disarm()

    def estop(self) -> None:
        """Damp the motors, through sport mode if that is on, and latch."""
        if self._sport and not self.estopped:
            self._holding_down = self._sport.hold_down()
            next(self._holding_down)
        self._releasing, self._gave_up = None, []
        self._supervisor.estop()

    def unconfirmed_stop(self) -> str:
        """Return "" once the motors report no torque, or else why not."""
        now = self._clock()
        if not self._sport:
            return DRY_RUN.message
        if not self.status().heard:
            return self._states.problem
        if self._sport.mode and not self._sport.damped:
            return f"its mode {self._sport.mode!r} has not agreed to damp"
        if self._rivalled(now):
            return RIVAL.message
        return "" if self._states.slack else "its motors still give torque"

    def reset_estop(self) -> list[Fault]:
        """Release the emergency stop, unless B is still held on the remote."""
        if self._remote.estop_held and self.status().heard:
            return [Fault("estop", "B is still held on the remote")]
        return super().reset_estop()

    def report(self, fault: Fault) -> None:
        """Stop, or abandon the release of sport mode, for a fault that was found elsewhere."""
        if self._releasing:
            self._releasing, self._gave_up = None, [fault]
        self._supervisor.report(fault)

    def status(self) -> Status:
        """Return the phase, with sport mode, the battery and the hottest motor."""
        supervisor, states = self._supervisor, self._states
        mode, warnings = supervisor.mode, []
        phase = "standing up" if mode is Mode.RAMP else mode.value
        if self._releasing:
            phase = "releasing sport mode"
        elif supervisor.halting:
            phase = HALTING
        elif self._safeguards.lying_down:
            phase = "lying down"
        if supervisor.stalling:
            warnings.append("holding the last targets through a stall")
        readings = supervisor.readings()
        details = {"bad LowStates": str(states.damaged)}
        if self._sport:
            known = self._sport.mode
            details["sport mode"] = "unknown" if known is None else known or "off"
        if readings.keys() >= {"battery_charge", "joint_temperature"}:
            details["battery"] = f"{readings['battery_charge'][0]:.0%}"
            details["hottest motor"] = f"{readings['joint_temperature'].max():.0f} °C"
            details["motors' lost packets"] = states.lost_packets
        return self._status(mode, phase, details, bool(readings), warnings)

    def close(self) -> None:
        """Send a last command of pure damping, and leave DDS."""
        # What the motors do with their last command is not documented.
        self._send(self._safeguards.passive({}), self._clock())
        self._commands = self._sport = self._releasing = None
        self._watching = self._holding_down = iter(())
        self._states.close()

    def _blockers(self) -> list[Fault]:
        inputs, now = self._supervisor.blockers(), self._clock()
        if any(fault.kind in ("silent", "stale") for fault in inputs):
            inputs = [Fault("link", self._states.problem)]
        else:
            inputs += self._hazards(now)
        return [*self._standing_blockers, *inputs, *self._unanswered()]

    def _hazards(self, now: float) -> list[Fault]:
        """What both blocks arming and stops an armed robot."""
        found = self._states.dropouts() if now - self._sending_since > WAKING_SECONDS else []
        if self._require_remote and self._remote.silent(now):
            found.append(NO_REMOTE)
        if self._rivalled(now):
            found.append(RIVAL)
        return found

    def _rivalled(self, now: float) -> bool:
        if self._sport is None or self._commands is None:
            return False
        off = self._sport.mode == "" or (self._sport.mode is None and self._sport.released)
        return off and self._commands.contested(now)

    def _taken_back(self) -> list[Fault]:
        if self._sport and self._sport.mode and not self.estopped:
            return [Fault("sport mode", f"the robot's mode {self._sport.mode!r} has come back on")]
        return []

    def _is_lying(self) -> bool:
        seen = self._supervisor.readings()
        if not seen.keys() >= {"joint_position", "joint_velocity"}:
            return False
        folded = seen["joint_position"][2::3].max() < LYING_KNEE
        return bool(folded and np.abs(seen["joint_velocity"]).max() < LYING_SPEED)

    def _go_on_releasing(self, releasing: Iterator[None]) -> None:
        try:
            if not (faults := self._blockers()):
                next(releasing)
                return
        except CheckError as error:
            faults = [Fault("sport mode", str(error))]
        except StopIteration:
            faults = self._blockers() or self._supervisor.arm()
        self._releasing, self._gave_up = None, faults

    def _read(self) -> dict[str, Array]:
        now = self._clock()
        if not (readings := self._states.read(now)):
            return {}
        self._supervisor.observe(readings)
        del readings["joint_load"], readings["joint_motion"]
        velocity = None
        for content, _ in itertools.groupby(self._states.remotes):
            action, velocity = self._remote.read(content, now)
            self._obey(action)
        return readings if velocity is None else readings | {REMOTE_COMMAND.name: velocity}

    def _obey(self, action: str | None) -> None:
        if action == "estop":
            self.estop()
        elif action == "arm" and self._supervisor.mode is Mode.PASSIVE:
            self._gave_up = self.vetoes() or self.arm()
        elif action in ("damp", "disarm"):
            if action == "damp":
                self._supervisor.report(SELECT)
            self.disarm()

    def _send(self, command: Values, now: float) -> None:
        """Two controllers would fight, so it leaves the motors to any other, but for a stop."""
        sport, commands = self._sport, self._commands
        if sport is None or commands is None:
            return
        if command["joint_stiffness"].any():
            self._stiff_at = now
        rivalled = self._rivalled(now) and now - self._stiff_at > PARTING_SECONDS
        if self.estopped and not sport.mode:  # even if the robot will not say what is on
            sport.released = True
        elif rivalled and self._supervisor.mode is Mode.PASSIVE:
            sport.released = False
        if sport.released and (self.estopped or not rivalled):
            self._sending_since = min(self._sending_since, now)
            commands.send(command)
        else:
            self._sending_since = math.inf
