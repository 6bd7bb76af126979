"""The follower's driver: the servos' positions in, the supervisor's goals out."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from realward_hardware.channels import Array, require_channels
from realward_hardware.drivers import Status
from realward_hardware.drivers.so101 import protocol, torque
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import UNCHECKED, Calibration
from realward_hardware.drivers.so101.servos import Servos
from realward_hardware.drivers.so101.supply import Supply
from realward_hardware.drivers.supervised import SupervisedDriver
from realward_hardware.errors import CheckError, InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET, JOINTS, trained_supply
from realward_hardware.safety.arm import NO_WAY, REQUEST, ArmLimits, ArmSafeguards, can_park
from realward_hardware.safety.arm_paths import way_home
from realward_hardware.safety.supervisor import Fault, Mode

ENGAGING, HOMING, PARKING = "engaging", "homing", "parking"
# A holding goal is sent for this long, in s. Later, it could jerk a servo that has been cut off.
HOLD_SECONDS = 0.2
LATE_SECONDS = 0.06  # of a servo's silence, after which the goals wait for it
STILL = 100  # counts a second, or 0.15 rad/s: two steps of a servo's own reading of its speed


def require_bundle(manifest: Manifest) -> None:
    """Raise InputError unless the bundle's joint channels are an SO-101's."""
    if manifest.robot != "so101":
        raise InputError(f"The bundle is for the robot {manifest.robot!r}, not 'so101'.")
    joints = [channel for channel in manifest.inputs if channel.name == JOINT_POSITION.name]
    require_channels([*joints, *manifest.commands], [JOINT_POSITION, JOINT_TARGET], "the SO-101")


class So101Driver(SupervisedDriver):
    """Drives an SO-101 under its supervisor.

    While passive, and in a dry run, it only reads. It cuts the torque only of a parked arm.
    """

    rate_hz = 90.0
    sensors = (JOINT_POSITION,)
    wants = (JOINT_TARGET,)

    def __init__(
        self,
        bus: Bus,
        calibration: Calibration,
        limits: ArmLimits | None = None,
        *,
        manifest: Manifest | None = None,
        dry_run: bool = False,
    ) -> None:
        limits = self._limits = limits or ArmLimits()
        self._calibration = calibration
        self._servos = Servos(bus, calibration, limits)
        self.supply = Supply(trained_supply(manifest) if manifest else None)
        names = [calibration.name(joint) for joint in range(len(JOINTS))]
        self._safeguards = ArmSafeguards(
            limits, calibration.reach, names, self._servos.angles, bus.clock
        )
        machine, timing = f"so101 {bus.address}", limits.timing
        super().__init__(machine, (), self.wants, self._safeguards, timing, bus.clock, dry_run)
        if not calibration.checked:
            self._standing_blockers.insert(0, Fault("unchecked", UNCHECKED))
        try:
            if manifest:
                require_bundle(manifest)
        except InputError as error:
            self._standing_blockers.insert(0, Fault("bundle", str(error).rstrip(".")))
        self._engaging: Iterator[bytes] | None = None
        self._releasing: Iterator[bytes] | None = None
        self._wants_passive, self._commanded_at = False, -math.inf
        self._estopped_at = -math.inf
        self._temperatures = deque[Array]([np.zeros(6)], maxlen=3)  # one spike is no fault

    @property
    def goal(self) -> Array | None:
        """The angles that the servos are being sent, in rad."""
        return self._safeguards.goal

    def step(self) -> dict[str, Array]:
        """Read the servos, supervise, and send the next goals. Returns any new joint positions."""
        readings, supervisor = self._read(), self._supervisor
        if supervisor.mode is not Mode.PASSIVE:
            for fault in (*self._servos.faults(), *self._health_faults()):
                supervisor.report(fault)
        supervisor.observe(readings)
        self._safeguards.waiting = bool(self._late())
        supervisor.tick()  # which moves the goal
        if supervisor.armed or self._safeguards.parking:
            self._commanded_at = self._clock()
        if self._safeguards.parked:
            self._safeguards.end()
            self._releasing = torque.release(self._servos)
        sending_goals = self.goal is not None and self._clock() - self._commanded_at <= HOLD_SECONDS
        if self._servos.idle:
            writes = self._continue_switching() + (self._goals() if sending_goals else b"")
            self._servos.ask(writes, stored=self._engaging is not None)
        if self._wants_passive and not (sending_goals or self._releasing):
            self._go_passive()
        return readings

    def sent(self) -> dict[str, Array]:
        """The supply voltage, for a recording, since it sets how the servos follow a goal."""
        return {"supply_voltage": np.array([self._volts()])} if self._servos.known else {}

    def arm(self) -> list[Fault]:
        """Begin to switch the torque on and go home. Returns the reasons for refusing, if any."""
        if self.estopped:
            return self._supervisor.arm()  # which refuses
        if self._supervisor.mode is Mode.PASSIVE and not self._engaging:
            self._servos.bus.users.sweep()
        status = self.status()
        if status.mode is not Mode.PASSIVE:
            return [Fault("mode", f"the arm is in the phase '{status.phase}'; disarm it first")]
        if status.blockers:
            return status.blockers
        if way_home(self._servos.angles()) is None:
            return [NO_WAY]
        self._go_passive()
        self._engaging, self._gave_up = self._engage(), []
        return []

    def home(self) -> None:
        """If armed, go gently to HOME with the jaw as it is, and then follow the commands again."""
        if self._supervisor.armed:
            self._safeguards.home()

    def pause_homing(self, paused: bool) -> None:
        """Stand still on the way home, or go on. Each new homing starts unpaused."""
        self._safeguards.paused = paused

    def disarm(self) -> None:
        """Park and cut the torque. If it is not safe to move, go passive with the torque on."""
        self._engaging, supervisor = None, self._supervisor
        if supervisor.mode is Mode.PASSIVE or self._wants_passive or self.estopped:
            return
        supervisor.report(REQUEST)
        self._wants_passive = True
        if self.goal is None:
            self._go_passive()
        elif can_park(supervisor.faults):
            self._safeguards.park()

    def estop(self) -> None:
        """Hold still. The torque stays on, since without it the arm would fall."""
        if not self.estopped:
            self._estopped_at = self._clock()
        self._engaging = self._releasing = None
        self._wants_passive, self._gave_up = False, []
        self._supervisor.estop()
        self._supervisor.tick()  # chooses the hold, even if a reset comes before the next step

    def unconfirmed_stop(self) -> str:
        """After `estop`: why the arm may not have stopped, or "" once every servo holds still."""
        servos, name = self._servos, self._calibration.name
        if self._dry_run:
            return "this is a dry run"
        if unheard := servos.silent() or servos.unheard_since(self._estopped_at + LATE_SECONDS):
            return f"{', '.join(map(name, unheard))} did not answer"
        if rivals := [fault.message for fault in servos.faults() if fault.kind == "rival"]:
            return rivals[0]
        if self.goal is not None:
            off_goal = servos.value(protocol.GOAL) != self._calibration.counts(self.goal)
            if (off_goal := off_goal | torque.lapsed(servos)).any():
                return f"{name(int(off_goal.argmax()))} is not holding"
        if (speeds := np.abs(servos.value(protocol.SPEED))).max() > STILL:
            return f"{name(int(speeds.argmax()))} is still moving"
        return ""

    def reset_estop(self) -> list[Fault]:
        """Release the emergency stop. The torque is unchanged, and a pending hold is sent."""
        self._wants_passive |= self.estopped
        return super().reset_estop()

    def report(self, fault: Fault) -> None:
        """Stop for a fault that was found elsewhere, such as a frozen camera."""
        if self._engaging:
            self._engaging, self._gave_up = None, [fault]
        self._supervisor.report(fault)

    def status(self) -> Status:
        """The mode and phase, any faults and blockers, and the servos' health."""
        mode, servos = self._supervisor.mode, self._servos
        phase = mode.value
        if self._engaging:
            mode, phase = Mode.RAMP, ENGAGING
        elif self._supervisor.armed and self._safeguards.homing:
            mode, phase = Mode.RAMP, HOMING
        elif self._safeguards.parking or self._releasing:
            phase = PARKING
        details = {"bad checksums": str(servos.bad_checksums)}
        if heard := servos.known:
            details["torque"] = "on" if servos.value(protocol.TORQUE_ENABLE).any() else "off"
            details["hottest servo"] = f"{self._temperatures[-1].max():.0f} °C"
            details["supply"] = f"{self._volts():.1f} V"
            details["gripper protection"] = "acting" if servos.gripper_protected else "idle"
        faults = [f for f in self._supervisor.faults if f != REQUEST and not self._engaging]
        warnings = list(self._warnings()) if self._supervisor.armed else []
        status = self._status(mode, phase, details, heard, warnings)
        return replace(status, faults=self._gave_up or faults)

    def close(self) -> None:
        """Close the port. Servos whose torque is on keep holding their last goal."""
        self._engaging = self._releasing = None
        self._servos.bus.close()

    def _read(self) -> dict[str, Array]:
        if (counts := self._servos.listen()) is None:
            return {}
        self._temperatures.append(self._servos.value(protocol.TEMPERATURE))
        self.supply.note(self._volts(), self._clock())
        return {JOINT_POSITION.name: self._calibration.radians(counts).astype(np.float32)}

    def _goals(self) -> bytes:
        """The packet of goals, for servos whose position is known: any other might jump."""
        assert self.goal is not None
        servos = self._servos
        lapsed, silent = torque.lapsed(servos), servos.silent()
        joints = [joint for joint in range(len(JOINTS)) if not (lapsed[joint] or joint in silent)]
        return servos.write(protocol.GOAL, self._calibration.counts(self.goal), joints)

    def _volts(self) -> float:
        return float(self._servos.value(protocol.VOLTAGE).min() / 10)

    def _late(self) -> list[int]:
        return self._servos.unheard_since(self._clock() - LATE_SECONDS)

    def _warnings(self) -> Iterator[str]:
        if late := self._late():
            yield f"waiting for {', '.join(map(self._calibration.name, late))}"
        elif self._supervisor.stalling:
            yield "waiting for a target"
        if len(damaged := self._servos.recently_damaged()) > self._limits.max_bad_checksums / 2:
            yield f"{len(damaged)} recent replies had a bad checksum"
        if self.supply.sagging:
            yield "the supply is sagging"

    def _health_faults(self) -> Iterator[Fault]:
        yield from self.supply.faults()
        heat, limit = np.min(self._temperatures, axis=0), self._limits.max_temperature
        if heat.max() > limit:
            name = self._calibration.name(heat.argmax())
            yield Fault("temperature", f"{name} is at {heat.max():.0f} °C (limit {limit:g})")
        if self.goal is not None and (lapsed := torque.lapsed(self._servos)).any():
            name = self._calibration.name(int(lapsed.argmax()))
            yield Fault("torque", f"{name} has restarted or gone limp; check its supply")

    def _blockers(self) -> list[Fault]:
        arm = self._servos.blockers() or [*self._health_faults(), *self._supervisor.blockers()]
        return [*self._standing_blockers, *arm, *self._unanswered()]

    def _engage(self) -> Iterator[bytes]:
        goal = yield from torque.engage(self._servos)
        self._gave_up = self._supervisor.arm()
        if not self._gave_up:
            self._safeguards.begin(goal)

    def _continue_switching(self) -> bytes:
        if not (procedure := self._engaging or self._releasing):
            return b""
        try:
            if not (faults := self._blockers() if self._engaging else []):
                return next(procedure)
            self._gave_up = faults
        except CheckError as error:
            self._gave_up = [Fault("servo", str(error))]
        except StopIteration:
            pass
        self._engaging = self._releasing = None
        return b""

    def _go_passive(self) -> None:
        self._wants_passive = False
        self._supervisor.disarm()
        self._safeguards.end()
