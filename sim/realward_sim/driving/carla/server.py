"""One CARLA server, attached to or started. After a failure, its next use brings it back."""

import dataclasses
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from realward_hardware.errors import InputError
from realward_sim.driving.carla import launcher
from realward_sim.driving.carla.link import Link
from realward_sim.driving.carla.messages import SimulatorError
from realward_sim.driving.carla.settings import CarlaSettings, host_and_port

Result = TypeVar("Result")
_PAUSE = 0.02  # of start_timeout, between two tries to connect


class ServerLostError(SimulatorError):
    """It did not come up in time, so there is no use in asking again."""


def in_background(work: Callable[..., Result], *arguments: Any) -> "Future[Result]":
    """Unlike an executor's, the thread does not hold up the end of the program."""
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
    script: Path
    gpu: int | None


class Server:
    """One thread at a time uses it, but any may close it."""

    def __init__(
        self, sim: CarlaSettings, index: int, address: str, installation: Installation | None
    ) -> None:
        self.address, self._sim, self._installation = address, sim, installation
        self._manager_port = sim.traffic_manager_port and sim.traffic_manager_port + index
        self.towns: list[str] = []
        self.manager_port = 0
        self.loaded: Any = None  # what its user knows of the world, which a failure makes void
        self.was_reached = False
        self._link: Link | None = None
        self._launched: launcher.Launched | None = None
        self._lock, self._closed = threading.RLock(), threading.Event()

    @property
    def is_connected(self) -> bool:
        return self._link is not None

    def connect(self) -> None:
        """Does nothing if it is connected."""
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
        if (link := self._link) is None:
            raise SimulatorError("It is not connected.")
        return link.call(name, seconds, **arguments)

    def drop(self) -> None:
        """Ends the worker, and a server that was started here."""
        with self._lock:
            self._drop_link()
            if self._launched is not None:
                self._launched.stop()
            self._launched = self.loaded = None

    def close(self) -> None:
        self._closed.set()
        self.drop()

    def _open(self, port: int) -> Link:
        with self._lock:
            if self._closed.is_set():
                raise ServerLostError("It was closed.")
            if self._installation and self._launched is None:
                self._await_ports(port)
                script, gpu = self._installation.script, self._installation.gpu
                self._launched = launcher.Launched(script, port, gpu, self._sim.quality)
            self._link = Link(self._sim.timeout)
            return self._link

    def _await_ports(self, port: int) -> None:
        """A killed server keeps them until the GPU's driver has let go of it."""
        deadline = time.monotonic() + self._sim.start_timeout
        while not all(map(launcher.is_free, range(port, port + launcher.PORTS))):
            if time.monotonic() >= deadline or self._closed.wait(0.1):
                raise ServerLostError(f"Its ports, from {port} on, are still in use.")

    def _drop_link(self) -> None:
        with self._lock:
            link, self._link = self._link, None
            if link is not None:
                link.close()


def open_servers(sim: CarlaSettings) -> list[Server]:
    """It contacts and starts nothing yet."""
    if sim.servers:
        servers = [Server(sim, i, address, None) for i, address in enumerate(sim.servers)]
    else:
        servers, script = [], launcher.require_script()
        for i in range(sim.start):
            port = sim.port + launcher.PORTS * i
            if not all(map(launcher.is_free, range(port, port + launcher.PORTS))):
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


def close_all(servers: list[Server]) -> None:
    for closing in [in_background(server.close) for server in servers]:
        closing.result()
