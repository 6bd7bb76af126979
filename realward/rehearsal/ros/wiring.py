"""Puts a twin behind the protocol that its robot's driver speaks, for `realward twin`."""

import math
import socket
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny
from typing_extensions import override

from realward.artifacts.sources import Source
from realward.experiment.settings import Seed, seed_for
from realward.rehearsal.checked_twin import CheckedTwin
from realward_hardware.channels import Array, Values
from realward_hardware.drivers.simple import rest_commands
from realward_hardware.drivers.twin_link import TwinPort
from realward_sim.interfaces import Component, Settings, Twin, TwinSettings, WiredTwin

NAMESPACE = "/twin"  # so that a twin shares no name with a real robot
WATCHDOG_SECONDS = 0.3  # without a command, after which a plain twin's actuators go to rest


class Wiring(Settings):
    """The keys of `realward twin` that one robot reads, and the wired twin that they give.

    If it has the key `policy`, then `robot` is the one that this policy was trained for.
    """

    default_policy: ClassVar[str | None] = None

    robot: SerializeAsAny[Component]
    twin: SerializeAsAny[TwinSettings]
    seed: Seed
    plugins: list[str]
    control: str | None

    @classmethod
    def private_address(cls, scratch: Path, domain: int) -> dict[str, object]:
        """Launch arguments that keep one launch's twin apart, given a spare folder and domain."""
        return {}

    @abstractmethod
    def connect(self, source: Source | None) -> WiredTwin:
        """Build the twin, and start listening. `source` is the policy, if it has that key."""


class PlainWiring(Wiring):
    """Wires any `Twin` to a `SimpleDriver`, by UDP on loopback."""

    policy: str
    moved: str | None
    port: Annotated[int, Field(ge=1, le=65535)]

    @classmethod
    @override
    def private_address(cls, scratch: Path, domain: int) -> dict[str, object]:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            return {"twin_port": probe.getsockname()[1]}

    @override
    def connect(self, source: Source | None) -> WiredTwin:
        twin = self.twin.build(self.robot, seed_for("twin 0", self.seed))
        checked = CheckedTwin(twin, source.manifest.inputs if source else ())
        return PlainWiredTwin(checked, TwinPort(self.port))


class PlainWiredTwin:
    """A `WiredTwin` around any `Twin`. Unless that gives `safe`, it is safe while at rest."""

    period = 0.005

    def __init__(self, twin: Twin, port: TwinPort) -> None:
        self._twin, self._port = twin, port
        self._rest = rest_commands(twin.robot.outputs)
        self._commands: Values = self._rest
        self._readings, self._read_at = twin.sense(), twin.time
        self._fault, self._heard_at = "", -math.inf

    def step(self) -> None:
        """Take the newest commands, let one period pass, and send the readings."""
        twin, linked = self._twin, self._fault != "link_lost"
        if (commands := self._port.receive()) and linked:
            self._commands, self._heard_at = commands, twin.time
        elif twin.time - self._heard_at > WATCHDOG_SECONDS:
            self._commands = self._rest
        twin.advance(self._commands, self.period)
        if self._fault != "stale_sensor":
            self._readings, self._read_at = dict(twin.sense()), twin.time
        if self._fault == "nan_sensor":
            first = twin.robot.inputs[0]
            self._readings[first.name] = np.full(first.shape, np.nan)
        if linked:
            self._port.send(self._readings, self._read_at)

    def inject(self, fault: str) -> None:
        """From now on, have `stale_sensor`, `nan_sensor` or `link_lost`."""
        self._fault = fault

    def recover(self) -> None:
        """End the fault."""
        self._fault = ""

    def truth(self) -> dict[str, Array]:
        """The twin's true state, with `safe`."""
        at_rest = all(np.allclose(self._commands[name], rest) for name, rest in self._rest.items())
        return {"safe": np.array(at_rest), **self._twin.truth()}

    def close(self) -> None:
        """Stop listening."""
        self._port.close()


def twin_node(namespace: str) -> Any:
    """Start ROS 2, and give the node through which a twin publishes what is around the robot."""
    import rclpy
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    return rclpy.create_node("twin", namespace=namespace, start_parameter_services=False)
