"""Polls an arm's six servos, keeps a copy of their registers, and names any that fails."""

import math
import statistics
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101 import protocol
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.bus_conflicts import GoalWatch
from realward_hardware.drivers.so101.calibration import GRIPPER, Calibration
from realward_hardware.drivers.so101.protocol import Packet, Register
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.freshness import Fault

STORED = range(protocol.MODEL.address, protocol.OVERLOAD_TORQUE.end)
LIVE = range(protocol.TORQUE_ENABLE.address, protocol.TEMPERATURE.end)
REPLY_SECONDS = 0.03  # for which the bus is left free for replies. A USB adapter may add 16 ms
CHECKSUM_SECONDS = 1.0  # over which bad checksums are counted
_CALIBRATED = {
    "homing_offset": protocol.HOMING_OFFSET,
    "range_min": protocol.MIN_POSITION,
    "range_max": protocol.MAX_POSITION,
}


class Servos:
    """A copy of six servos' registers, kept up to date by polling.

    The bus is half duplex: call `listen`, and then `ask` only if it is `idle`.
    """

    def __init__(self, bus: Bus, calibration: Calibration, limits: ArmLimits) -> None:
        self.bus, self.calibration, self._limits = bus, calibration, limits
        self._joint_of = {servo: joint for joint, servo in enumerate(calibration.ids)}
        self._registers = [bytearray(LIVE.stop) for _ in self._joint_of]
        self._errors = [0] * len(self._joint_of)
        self._heard_at = [-math.inf] * len(self._joint_of)
        self._stored: set[int] = set()  # joints whose stored registers were read since a silence
        self._updated: set[int] = set()  # joints with a position that `listen` has not yet given
        self._awaited: list[int] = []
        self._asked_at, self._asked_for = -math.inf, LIVE
        self._damaged: deque[tuple[float, int]] = deque(maxlen=math.ceil(limits.max_bad_checksums))
        self._goals = GoalWatch(len(self._joint_of))
        self.bad_checksums = 0

    @property
    def idle(self) -> bool:
        """Whether the bus is free: every reply has arrived, or has timed out."""
        return not self._awaited or self.bus.clock() - self._asked_at >= REPLY_SECONDS

    @property
    def known(self) -> bool:
        """Whether every servo is answering, and its stored registers have been read."""
        return len(self._stored) == len(self._joint_of) and not self.silent()

    @property
    def gripper_protected(self) -> bool:
        """Whether the gripper's overload protection is limiting its torque."""
        return bool(self._errors[GRIPPER] & protocol.OVERLOAD_ERROR)

    def value(self, register: Register) -> Array:
        """Each servo's latest value of a register."""
        return np.array([register.decode(block) for block in self._registers])

    def angles(self) -> Array:
        """Each servo's latest position, in the model's radians."""
        return self.calibration.radians(self.value(protocol.POSITION))

    def listen(self) -> Array | None:
        """Take in replies. Returns the counts once every servo has sent a new position, or None."""
        for packet in self.bus.receive():
            self._take(packet)
        for joint in self.silent():  # it may come back as another arm's
            self._stored.discard(joint)
            self._goals.read(joint, None, self.bus.clock())
        if len(self._updated) < len(self._joint_of):
            return None
        self._updated.clear()
        return self.value(protocol.POSITION)

    def ask(self, writes: bytes = b"", stored: bool = False) -> None:
        """Send `writes`, and request the live registers; with `stored`, alternately those too."""
        wanted = stored or len(self._stored) < len(self._joint_of)
        block = self._asked_for = STORED if wanted and self._asked_for is LIVE else LIVE
        self._awaited, self._asked_at = list(self._joint_of.values()), self.bus.clock()
        self.bus.send(writes + protocol.sync_read(block.start, len(block), self._joint_of))

    def write(self, register: Register, values: Array, joints: Sequence[int] = range(6)) -> bytes:
        """The packet, to pass to `ask`, that writes a register of these joints."""
        if register is protocol.GOAL:
            self._goals.wrote({joint: int(values[joint]) for joint in joints})
        chosen = {self.calibration.ids[joint]: int(values[joint]) for joint in joints}
        return protocol.sync_write(register, chosen) if chosen else b""

    def faults(self) -> Iterator[Fault]:
        """The current faults of the port, the bus and each servo."""
        name, limits, silent = self.calibration.name, self._limits, self.silent()
        if self.bus.problem:
            yield Fault("port", f"{self.bus.problem}, so {name(0)} and all after it are cut off")
            return
        yield from self._rivals()
        if len(damaged := self.recently_damaged()) == self._damaged.maxlen:
            message = f"{len(damaged)} replies in {CHECKSUM_SECONDS:g} s had a bad checksum"
            yield Fault("checksum", f"{message}, most from {name(statistics.mode(damaged))}")
        if silent:
            hint = "; check its power and cable" if len(silent) == len(self._joint_of) else ""
            who = ", ".join(map(name, silent))
            message = f"no answer on {self.bus.port} from {who} in {limits.max_silence:g} s{hint}"
            yield Fault("silent servo", message)
        for joint, bits in enumerate(self._errors):
            # The gripper's overload bit is its torque protection at work, as in any long grasp.
            bits &= ~protocol.OVERLOAD_ERROR if joint == GRIPPER else 0xFF
            if bits and joint not in silent:
                yield Fault("servo", f"{name(joint)} reports {protocol.describe_errors(bits)}")

    def mismatches(self) -> Iterator[Fault]:
        """The ways in which the servos differ from those that the calibration describes."""
        for joint in sorted(self._stored):
            block, name = self._registers[joint], self.calibration.name(joint)
            if (model := protocol.MODEL.decode(block)) != protocol.STS3215:
                yield Fault("model", f"{name} is of model {model}, and no STS3215")
            elif mode := protocol.MODE.decode(block):
                yield Fault("model", f"{name} is in mode {mode}, and not in position mode")
            for key, register in _CALIBRATED.items():
                held, filed = register.decode(block), getattr(self.calibration.servos[joint], key)
                if held != filed:
                    message = f"{name} holds the {key} {held}, but the calibration has {filed}"
                    yield Fault("calibration", f"{message}: is the file another arm's?")
                    return

    def blockers(self) -> list[Fault]:
        """Why the counts cannot be trusted now, whatever the zeros and signs."""
        found = [*self.faults(), *self.mismatches()]
        if found or self.known:
            return found
        return [Fault("link", "the servos' registers are not yet read")]

    def silent(self) -> list[int]:
        """The joints that have not answered within `max_silence`."""
        return self.unheard_since(self.bus.clock() - self._limits.max_silence)

    def unheard_since(self, moment: float) -> list[int]:
        """The joints that have not answered since the time `moment`."""
        return [joint for joint, heard_at in enumerate(self._heard_at) if heard_at < moment]

    def recently_damaged(self) -> list[int]:
        """The joint of each reply that had a bad checksum, over the last CHECKSUM_SECONDS."""
        return [joint for at, joint in self._damaged if self.bus.clock() - at <= CHECKSUM_SECONDS]

    def _rivals(self) -> Iterator[Fault]:
        if users := self.bus.users.names:
            yield Fault("rival", f"{self.bus.port} is also open in {', '.join(users)}")
        if (joint := self._goals.foreign(self.bus.clock())) is not None:
            name = self.calibration.name(joint)
            yield Fault("rival", f"another program is writing goals to {name}")

    def _take(self, packet: Packet) -> None:
        joint = self._joint_of.get(packet.id)
        if not packet.intact:
            joint = next(iter(self._awaited), 0) if joint is None else joint  # they answer in order
            self._damaged.append((self.bus.clock(), joint))
            self.bad_checksums += 1
        elif joint is None:  # such as an adapter's echo of our own packet
            return
        elif len(packet.parameters) == len(LIVE):
            self._registers[joint][LIVE.start : LIVE.stop] = packet.parameters
            self._heard_at[joint], self._errors[joint] = self.bus.clock(), packet.code
            self._updated.add(joint)
            block = self._registers[joint]
            goal = protocol.GOAL.decode(block) if protocol.TORQUE_ENABLE.decode(block) else None
            self._goals.read(joint, goal, self.bus.clock())
        elif len(packet.parameters) == len(STORED):
            self._registers[joint][STORED.start : STORED.stop] = packet.parameters
            self._stored.add(joint)
        if packet.intact and joint in self._awaited:  # any before it were lost, and will not come
            del self._awaited[: self._awaited.index(joint) + 1]
        elif joint in self._awaited[:1]:
            del self._awaited[0]
