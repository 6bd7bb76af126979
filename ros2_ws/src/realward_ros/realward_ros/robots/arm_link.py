"""Joins an SO-101's driver to its port and its topics."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from std_msgs.msg import Float64MultiArray, String

from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.drivers.so101.bus import Bus
from realward_hardware.drivers.so101.calibration import TWIN, Calibration
from realward_hardware.drivers.so101.chunked_arm import ChunkedArm
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots import arm
from realward_hardware.safety.arm import ArmLimits
from realward_hardware.safety.supervisor import Fault
from realward_hardware.user_files import user_path
from realward_ros import node
from realward_ros.topics.table import CHUNKS, Table
from realward_ros.topics.topic import Binding

SUPPLY_TOPIC = "trained_supply"
TWIN_SECONDS = 120.0  # for a twin to make its port
MAX_CHUNK_SECONDS = 10.0
MAX_BLEND_STEPS = 30
CHECKPOINT = Bundle(
    Path(),
    Manifest(
        *("so101", "arm", arm.RATE_HZ, (arm.JOINT_POSITION,), (arm.JOINT_TARGET,), 0),
        checksums={NETWORK: "checkpoint"},
    ),
    {},
)
"""All that the driver knows of a policy that is served from a run, which it cannot open."""


def twin_port(given: str | None) -> Path:
    """Return the path of the link to a twin's serial port: the one given, or the user's default."""
    if given:
        return user_path(given)
    return Path(tempfile.gettempdir(), f"realward-so101-twin-{os.getuid()}")


def is_live(link: Path) -> bool:
    """Return whether a twin's link is in use. A killed twin's may point to a newer terminal."""
    try:
        return link.stat().st_ctime_ns <= link.lstat().st_mtime_ns
    except OSError:
        return False


class ArmLink(ChunkedArm):
    """The SO-101's driver, which plays the chunks that arrive on `joint_trajectory`."""

    checkpoint_bundle = CHECKPOINT

    def __init__(self, program: node.Program, bundle: Bundle, dry_run: bool) -> None:
        manifest, limits = bundle.manifest, program.limits(ArmLimits())
        blend_steps = program.parameter("blend_steps", manifest.blend_steps)
        if not 0 <= blend_steps <= MAX_BLEND_STEPS:
            raise InputError(f"blend_steps is {blend_steps}, not from 0 to {MAX_BLEND_STEPS}.")
        bus, calibration = _connect(program)
        follower = So101Driver(bus, calibration, limits, manifest=manifest, dry_run=dry_run)
        super().__init__(follower, manifest.rate_hz, blend_steps, time.monotonic)
        self._program, self._id = program, node.bundle_id(bundle)
        self._chunks = Binding(Table(program, manifest)[CHUNKS], (arm.JOINT_TARGET,))
        program.stamps.keep_for(MAX_CHUNK_SECONDS)
        program.subscribe(self._chunks.topic.kind, CHUNKS, self._on_chunk, node.OFFERED)
        program.subscribe(String, "policy_problem", self._on_problem, node.LATCHED)
        self._supply = follower.supply
        if bundle is CHECKPOINT:
            program.subscribe(Float64MultiArray, SUPPLY_TOPIC, self._on_supply, node.LATCHED)

    def services(self) -> dict[str, Callable[[], list[Fault]]]:
        """Offer `home` too."""
        return {"home": self.home}

    def _on_supply(self, message: Any) -> None:
        if len(message.data) == 2:
            self._supply.trained = message.data[0], message.data[1]

    def _on_chunk(self, message: Any) -> None:
        try:
            node.require_sender(message.header, self._id)
            if not message.points:  # as for ros2_control's controllers: stop, and hold
                self.hold()
                return
            self.add(self._chunks.read(message), self._program.stamps.read_at(message.header.stamp))
        except InputError as error:
            self._program.ignore(CHUNKS, error)

    def _on_problem(self, message: Any) -> None:
        """The rest of the chunk is not played blind."""
        if message.data:
            self.report(Fault("policy", message.data))


def _connect(program: node.Program) -> tuple[Bus, Calibration]:
    port, file = program.parameter("port", "twin"), program.parameter("calibration", "")
    link = twin_port(program.parameter("twin_port", ""))
    if port != "twin":
        if not file:
            raise InputError("A real arm needs the parameter calibration: LeRobot's JSON file.")
        calibration = Calibration.read(user_path(file))
        return Bus(port), calibration
    if file:
        raise InputError("calibration is for a real arm. Give its port too, such as /dev/ttyACM0.")
    deadline = time.monotonic() + TWIN_SECONDS
    while not is_live(link):
        if time.monotonic() > deadline:
            raise InputError(f"No twin has made the port {link}: realward twin robot=so101 does.")
        node.pause()
    return Bus(str(link)), TWIN
