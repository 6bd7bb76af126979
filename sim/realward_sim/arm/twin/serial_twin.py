"""An SO-101 twin that speaks Feetech's protocol on a pseudo-terminal."""

import contextlib
import itertools
import math
import os
import tty
from pathlib import Path

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.calibration import TWIN, Calibration
from realward_hardware.drivers.so101.protocol import Packet, Parser
from realward_hardware.errors import InputError, suggest
from realward_hardware.robots.arm import JOINTS
from realward_sim.arm.twin.firmware import Firmware
from realward_sim.arm.twin.so101 import PERIOD, ArmTwin
from realward_sim.arm.twin.wire import Wire

ERROR_BITS = {"nan_sensor": 2, "overheated": 4}  # a count cannot be NaN, but its sensor can fail
FAULTS = (
    *("bad_checksum", "silent_servo", "brownout", *ERROR_BITS),  # of one servo
    *("unplugged", "link_lost", "stale_sensor", "frozen_camera"),
)
DEFAULT_FAULTY_JOINT = "elbow_flex"
GARBLED = (True, True, True, False)  # `bad_checksum` damages these of a servo's replies, in turn
STILL_SECONDS = 0.05  # for which no goal has moved, in an arm that counts as holding


class ArmSerialTwin:
    """An SO-101 behind a pseudo-terminal; `port` links to it while it is plugged in."""

    period = PERIOD

    def __init__(self, physics: ArmTwin, port: Path, calibration: Calibration = TWIN) -> None:
        self.physics, self.port = physics, port
        self.firmware = Firmware(physics.motors, calibration)
        own = physics.settings
        self._wire = Wire(own.packet_loss, own.packet_corruption, own.jitter, physics.seed)
        self._garbles = itertools.cycle(GARBLED)
        self._faults: dict[str, int] = {}  # each with the joint that it affects
        self._frames: dict[str, Array] = {}
        self._terminal: int | None = None  # the master's descriptor, while plugged in
        self._steered_at = -math.inf
        self._plug_in()

    @property
    def instruction(self) -> str:
        """The sentence that asks for the current layout's task."""
        return self.physics.layout.instruction

    def new_layout(self, seed: int) -> str:
        """Draw a new layout of the table, and return its instruction."""
        return self.physics.new_layout(seed)

    def move_by_hand(self, angles: Array | None) -> None:
        """Move the joints to `angles` by force and hold them there; None lets go."""
        self.physics.move_by_hand(angles)

    def frames(self) -> dict[str, Array]:
        """Return each camera's image by name, or the last ones during a camera fault."""
        if not (self._frames and self._faults.keys() & {"stale_sensor", "frozen_camera"}):
            self._frames = self.physics.frames()
        return self._frames

    def inject(self, fault: str) -> None:
        """Start a fault; a servo's is in the elbow unless named, as `silent_servo:gripper`."""
        kind, _, name = fault.partition(":")
        for word, known in ((kind, FAULTS), (name or DEFAULT_FAULTY_JOINT, JOINTS)):
            if word not in known:
                raise InputError(f"The arm's twin knows no {word!r}. {suggest(word, known)}")
        joint = self._faults[kind] = JOINTS.index(name or DEFAULT_FAULTY_JOINT)
        self.firmware.errors[joint] |= ERROR_BITS.get(kind, 0)
        if kind == "brownout":
            self.firmware.restart(joint)
        elif kind == "unplugged":
            self.close()

    def recover(self) -> None:
        """End all faults, and plug the port back in."""
        self._faults.clear()
        self.firmware.errors[:] = [0] * len(JOINTS)
        if self._terminal is None:
            self._plug_in()

    def step(self) -> None:
        """Answer the packets that have arrived, and advance the physics by one period."""
        physics, goal = self.physics, self.physics.motors.goal.copy()
        if packets := self._arrivals():
            if "stale_sensor" not in self._faults:
                self.firmware.sense(physics.shafts, physics.shaft_speeds)
            self._wire.hold(b"".join(map(self._answer, packets)), physics.time)
            if (goal != physics.motors.goal).any():
                self._steered_at = physics.time
        physics.step()
        if (replies := self._wire.due(physics.time)) and self._terminal is not None:
            with contextlib.suppress(OSError):  # nobody is reading
                os.write(self._terminal, replies)

    def truth(self) -> dict[str, Array]:
        """Return the true state, with `safe` (no goal is moving) and `unattended` (no link)."""
        still = self.physics.time - self._steered_at >= STILL_SECONDS
        alone = bool(self._faults.keys() & {"link_lost", "unplugged"})
        return self.physics.truth() | {"safe": np.array(still), "unattended": np.array(alone)}

    def close(self) -> None:
        """Close the pseudo-terminal, and remove its link."""
        if self._terminal is not None:
            self.port.unlink(missing_ok=True)
            os.close(self._terminal)
        self._terminal = None

    def _plug_in(self) -> None:
        if self.port.is_symlink() and not self.port.exists():  # left by a twin that was killed
            self.port.unlink()
        ours, theirs = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        try:
            self.port.symlink_to(os.ttyname(theirs))
        except OSError as error:
            os.close(ours)
            raise InputError(
                f"Cannot make the twin's port {self.port}: {error.strerror}."
            ) from None
        finally:
            os.close(theirs)  # or a driver would find another program on its port
        self._terminal, self._parser = ours, Parser()

    def _arrivals(self) -> list[Packet]:
        try:
            sent = (
                [] if self._terminal is None else self._parser.feed(os.read(self._terminal, 4096))
            )
        except OSError:  # nothing was sent, or nobody has the port open
            return []
        return [packet for packet in sent if self._wire.reaches_servos()]

    def _answer(self, packet: Packet) -> bytes:
        faults, wire = self._faults, bytearray()
        deaf = {faults["silent_servo"]} if "silent_servo" in faults else set()
        for joint, reply in [] if "link_lost" in faults else self.firmware.answer(packet, deaf):
            if joint == faults.get("bad_checksum") and next(self._garbles):
                wire += reply.encode()
                wire[-2] ^= 0x08  # a flipped bit, in the last byte before the checksum
            else:
                wire += self._wire.reply(reply.encode())
        return bytes(wire)
