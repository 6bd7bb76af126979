"""The driver of a simple robot: one that is safe as soon as its actuators are put at rest."""

import contextlib
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import ClassVar, Protocol

import numpy as np

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array, Channel, Values, require_channels
from realward_hardware.drivers import Status
from realward_hardware.drivers.supervised import DRY_RUN, SupervisedDriver
from realward_hardware.drivers.twin_link import DEFAULT_PORT, TwinLink
from realward_hardware.errors import InputError, suggest
from realward_hardware.parameters import Parameters
from realward_hardware.robots import Robot
from realward_hardware.safety.latch import Claim
from realward_hardware.safety.supervisor import Fault, Safeguards, Timing

TWIN = "twin"


class Link(Protocol):
    """The connection to a robot. No method may wait; an OSError from one stops the robot."""

    def read(self) -> Values:
        """Return the readings that are new since the last call. A repeated one must be left out."""

    def write(self, commands: Values) -> None:
        """Send one command for each of the robot's outputs."""

    def close(self) -> None:
        """Release the connection."""


def rest_commands(outputs: Iterable[Channel]) -> dict[str, Array]:
    """Return each output's `default`, or else zero, held within its limits."""
    return {c.name: c.clip(np.zeros(c.shape) + (c.default or 0.0)) for c in outputs}


def timing_for(rate_hz: float) -> Timing:
    """Return age limits that ride out a stall of 0.12 s, for a policy that runs at `rate_hz`."""
    period = 1 / rate_hz
    return Timing(0.17, 0.15 + period, ramp=0.2, stall=0.04 + period, max_pause=0.3)


class SimpleSafeguards:
    """Ramps from rest to the policy's commands, and goes back to rest on any fault.

    `limits` gives the largest magnitude that each of some inputs may have, in its own unit.
    """

    def __init__(self, robot: Robot, limits: Mapping[str, float]) -> None:
        inputs = {channel.name: channel for channel in robot.inputs}
        for name in limits.keys() - inputs.keys():
            raise InputError(f"There is no input {name!r} to limit. {suggest(name, inputs)}")
        self.needs = tuple(inputs[name] for name in limits)
        self._limits, self._rest = limits, rest_commands(robot.outputs)

    def breaches(self, readings: Values) -> Iterator[Fault]:
        """Yield a fault for each input that is past its limit."""
        for channel in self.needs:
            name, limit = channel.name, self._limits[channel.name]
            if name in readings and (size := np.abs(readings[name]).max()) > limit:
                yield Fault(name, f"{name} is {size:.2f} {channel.unit} (limit {limit:g})")

    def passive(self, readings: Values) -> Values:
        """Return the rest commands."""
        return self._rest

    def drive(self, share: float, at_arming: Values, command: Values) -> Values:
        """Return the command that lies `share` of the way from rest to the policy's."""
        return {
            name: rest + share * np.subtract(command[name], rest, dtype=float)  # uint8 would wrap
            for name, rest in self._rest.items()
        }

    def stop(self, faults: list[Fault], readings: Values, seconds: float) -> Values:
        """Return the rest commands."""
        return self._rest


class SimpleDriver(SupervisedDriver):
    """The base of your own driver. Give it `robot`, `limits`, `connect` and `has_stopped`.

    The parameter `address` names the real robot; by default it talks to a twin, on `twin_port`.
    Each of `limits` becomes a parameter `max_NAME`, which can only tighten it. A rehearsal in
    lockstep gives its own `link` and `clock`.
    """

    rate_hz = 200.0
    robot: ClassVar[Robot]
    limits: ClassVar[Mapping[str, float]] = {}
    """The largest magnitude that each of some inputs may have, in its own unit."""
    supplied_elsewhere: ClassVar[tuple[str, ...]] = ()
    """The robot's inputs that the link does not read, such as a `velocity_command`."""

    def __init__(
        self,
        parameters: Parameters,
        bundle: Bundle,
        dry_run: bool = False,
        clock: Callable[[], float] = time.monotonic,
        link: Link | None = None,
    ) -> None:
        robot, manifest = self.robot, bundle.manifest
        if manifest.robot != robot.name:
            raise InputError(f"The bundle is for the robot {manifest.robot!r}, not {robot.name!r}.")
        require_channels(manifest.inputs, robot.inputs, robot.name)
        require_channels(manifest.commands, robot.outputs, robot.name)
        self.sensors = tuple(c for c in robot.inputs if c.name not in self.supplied_elsewhere)
        self.wants = robot.outputs
        address = parameters.parameter("address", TWIN)
        port = parameters.parameter("twin_port", DEFAULT_PORT)
        limits = {
            name: parameters.positive(f"max_{name}", float(limit), most=limit)
            for name, limit in self.limits.items()
        }
        machine = f"{robot.name} {TWIN} {port}" if address == TWIN else f"{robot.name} {address}"
        safeguards, timing = self.safeguards(limits), self.timing(manifest.rate_hz)
        super().__init__(machine, self.sensors, self.wants, safeguards, timing, clock, dry_run)
        self._link_errors: dict[str, Fault] = {}  # of the latest read and the latest write
        self._sent: Values = {}
        self._unheard: set[str] = set()  # the sensors with no reading since the emergency stop
        with contextlib.ExitStack() as opened:
            if link is None:
                # Even a passive driver writes, so a second one would fight the first.
                claim = opened.enter_context(contextlib.closing(Claim(f"{machine} link")))
                if claim.blockers():
                    raise InputError(f"Another driver on this computer has the {machine}.")
                try:
                    link = TwinLink(port) if address == TWIN else self.connect(address)
                except OSError as error:
                    raise InputError(
                        f"Cannot reach the {robot.name} at {address}: {error}."
                    ) from None
            self._link = opened.enter_context(contextlib.closing(link))
            self._opened = opened.pop_all()

    @abstractmethod
    def connect(self, address: str) -> Link:
        """Open the link to the real robot. It must move nothing."""

    @abstractmethod
    def has_stopped(self, readings: Values) -> bool:
        """Return whether these readings show the actuators at rest, to confirm a stop."""

    @classmethod
    def safeguards(cls, limits: Mapping[str, float]) -> Safeguards:
        """Return the safeguards. Override it if the robot needs more than `SimpleSafeguards`."""
        for channel in cls.robot.outputs:
            if channel.stiffness or channel.name == "joint_target":
                raise InputError(
                    f"{channel.name} is a position target, so sending its rest value would move "
                    f"the {cls.robot.name} unarmed. Override `safeguards` in its driver."
                )
        return SimpleSafeguards(cls.robot, limits)

    @classmethod
    def timing(cls, rate_hz: float) -> Timing:
        """Return the supervisor's age limits, for a policy that runs at `rate_hz`."""
        return timing_for(rate_hz)

    def step(self) -> dict[str, Array]:
        """Read the link, and send what the supervisor allows."""
        readings: dict[str, Array] = {}
        with self._using_link("read"):
            readings = {name: np.asarray(value) for name, value in self._link.read().items()}
        if readings:
            self._unheard -= readings.keys()
            self._supervisor.observe(readings)
        self._act()
        # One that is invalid has stopped the robot, and may not even fit its message.
        return {k: v for k, v in self._supervisor.readings().items() if k in readings}

    def receive(self, values: Values) -> None:
        """Pass the policy's commands on at once, rather than at the next step."""
        super().receive(values)
        self._act()

    def sent(self) -> dict[str, Array]:
        """Return the last commands that were written, each as `sent_NAME`."""
        return {f"sent_{name}": value for name, value in self._sent.items()}

    def arm(self) -> list[Fault]:
        """Begin the ramp, unless something blocks it."""
        return self.status().blockers or self._supervisor.arm()

    def disarm(self) -> None:
        """Go passive."""
        self._supervisor.disarm()

    def estop(self) -> None:
        """Put the actuators at rest now, and latch."""
        if not self.estopped:
            self._unheard = {channel.name for channel in self.sensors}
        self._supervisor.estop()
        self._act()

    def unconfirmed_stop(self) -> str:
        """Return "" once readings from after the stop satisfy `has_stopped`, or else why not."""
        if self._dry_run:
            return DRY_RUN.message
        for fault in self._link_errors.values():  # the robot may still have its last command
            return fault.message
        readings = self._supervisor.readings()
        if self._unheard or len(readings) < len(self.sensors):
            return "the robot is not answering"
        return "" if self.has_stopped(readings) else "its readings do not yet show it at rest"

    def status(self) -> Status:
        """Return the supervisor's mode, and what is wrong."""
        supervisor = self._supervisor
        warnings = ["holding the last command through a stall"] if supervisor.stalling else []
        heard = bool(supervisor.readings())
        return self._status(supervisor.mode, supervisor.mode.value, {}, heard, warnings)

    def close(self) -> None:
        """Leave the actuators at rest, and close the link."""
        self._supervisor.disarm()
        self._act()
        self._opened.close()

    def _blockers(self) -> list[Fault]:
        found = [*self._link_errors.values(), *self._supervisor.blockers(), *self._unanswered()]
        return [*self._standing_blockers, *found]

    def _act(self) -> None:
        commands = self._supervisor.tick()
        if not self._dry_run:
            with self._using_link("write to"):
                self._link.write(commands)
                self._sent = commands

    @contextlib.contextmanager
    def _using_link(self, verb: str) -> Iterator[None]:
        try:
            yield
            self._link_errors.pop(verb, None)
        except OSError as error:
            self._link_errors[verb] = Fault("link", f"it cannot {verb} the link: {error}")
            self._supervisor.report(self._link_errors[verb])
