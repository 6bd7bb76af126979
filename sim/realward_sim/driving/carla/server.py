"""One CARLA server, attached to or started here. After a failure, its next use reconnects."""

import dataclasses
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from realward_hardware.errors import InputError
from realward_hardware.roads.road_map import RoadMap
from realward_sim.driving.carla import launcher
from realward_sim.driving.carla.link import Link
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.driving.carla.settings import CarlaSettings, host_and_port

Result = TypeVar("Result")
_PAUSE = 0.02  # of start_timeout, between two tries to connect


class ServerLostError(SimulatorError):
    """The server did not come up in time, so retrying would not help."""


def in_background(work: Callable[..., Result], *arguments: Any) -> "Future[Result]":
    """Run `work` on a daemon thread, which unlike an executor's does not delay exit."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@dataclasses.dataclass(frozen=True)
class Installation:
    """How to start a server: CARLA's script, and the GPU to render on, if any."""

    script: Path
    gpu: int | None


class Server:
    """The connection to one server. One thread at a time may use it, but any may close it."""

    def __init__(
        self, sim: CarlaSettings, index: int, address: str, installation: Installation | None
    ) -> None:
        self.address, self._sim, self._installation = address, sim, installation
        self._manager_port = sim.traffic_manager_port and sim.traffic_manager_port + index
        self.towns: list[str] = []
        self.manager_port = 0
        self.loaded: tuple[object, RoadMap] | None = None  # the town's key and map, until a failure
        self.was_reached = False
        self._link: Link | None = None
        self._launched: launcher.ServerProcess | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()

    @property
    def is_connected(self) -> bool:
        """Whether a worker process is attached to the server."""
        return self._link is not None

    def connect(self) -> None:
        """Start the server if it is ours to start, and connect unless already connected."""
        if self._link is not None:
            return
        sim, (host, port) = self._sim, host_and_port(self.address)
        # A wrong address should show at once, so only a known server is waited for.
        patience = sim.start_timeout if self.was_reached or self._installation else 0.0
        deadline = time.monotonic() + patience
        while True:
            link = self._open(port)
            try:
                arguments = {"host": host, "port": port, "check_version": sim.check_version}
                self.towns = link.call("connect", sim.timeout, **arguments)
                break
            except SimulatorError as error:
                if ending := self._launched and self._launched.ending():
                    self.drop()
                    raise SimulatorError(ending) from None
                self._drop_link()
                if time.monotonic() >= deadline or self._closed.wait(_PAUSE * patience):
                    self.drop()
                    raise ServerLostError(f"It does not answer. {error}") from None
        self.manager_port = self._manager_port or launcher.free_port()
        self.was_reached = True

    def call(self, name: str, seconds: float, **arguments: Any) -> Any:
        """Call a method of the worker's `WorldSession`, with a deadline of `seconds`."""
        if (link := self._link) is None:
            raise SimulatorError("It is not connected.")
        return link.call(name, seconds, **arguments)

    def drop(self) -> None:
        """End the worker, and the server if it was started here; `connect` brings both back."""
        with self._lock:
            self._drop_link()
            if self._launched is not None:
                self._launched.stop()
            self._launched = self.loaded = None

    def close(self) -> None:
        """Drop the connection for good."""
        self._closed.set()
        self.drop()

    def _open(self, port: int) -> Link:
        with self._lock:
            if self._closed.is_set():
                raise ServerLostError("It was closed.")
            if self._installation and self._launched is None:
                self._await_ports(port)
                script, gpu = self._installation.script, self._installation.gpu
                self._launched = launcher.ServerProcess(script, port, gpu, self._sim.quality)
            self._link = Link(self._sim.timeout)
            return self._link

    def _await_ports(self, port: int) -> None:
        """Wait for the ports, which a killed server keeps until the GPU's driver releases it."""
        deadline = time.monotonic() + self._sim.start_timeout
        while not launcher.has_room_at(port):
            if time.monotonic() >= deadline or self._closed.wait(0.1):
                raise ServerLostError(f"Its ports, from {port} on, are still in use.")

    def _drop_link(self) -> None:
        with self._lock:
            link, self._link = self._link, None
            if link is not None:
                link.close()


def open_servers(sim: CarlaSettings) -> list[Server]:
    """Return the servers that the settings name, without contacting or starting any."""
    if sim.servers:
        servers = [Server(sim, i, address, None) for i, address in enumerate(sim.servers)]
    else:
        servers, script = [], launcher.require_script()
        for i in range(sim.start):
            port = sim.port + launcher.PORTS * i
            if not launcher.has_room_at(port):
                raise InputError(
                    f"A port from {port} to {port + launcher.PORTS - 1} is in use. Choose another "
                    f"sim.port or, if that is CARLA, attach with sim.servers=localhost:{port}"
                )
            gpu = sim.gpus[i % len(sim.gpus)] if sim.gpus else None
            servers.append(Server(sim, i, f"127.0.0.1:{port}", Installation(script, gpu)))
    first = sim.traffic_manager_port
    for port in range(first, first + len(servers)) if first else ():
        if not launcher.is_free(port):
            raise InputError(f"The port {port} is in use. Choose another sim.traffic_manager_port.")
    return servers
