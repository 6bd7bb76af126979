"""A Crazyflie that cflib can connect to as udp://127.0.0.1:PORT, flown by the compiled app."""

import contextlib
import socket
from collections import Counter

import numpy as np

from realward_hardware.channels import Array
from realward_hardware.drivers.crazyflie.firmware import AppMode
from realward_hardware.errors import InputError, suggest
from realward_hardware.robots.quadrotor import GRAVITY
from realward_sim.quadrotor.twin.board import Board, CompiledApp
from realward_sim.quadrotor.twin.crazyflie import CrazyflieTwin, CrazyflieTwinSettings
from realward_sim.quadrotor.twin.crtp import COMMANDER, SETPOINT, SUPERVISOR, Crtp
from realward_sim.quadrotor.twin.imperfections import Battery, RadioLink

FAULTS = ("stale_sensor", "nan_sensor", "link_lost")
MAX_PACKETS_PER_STEP = 64  # so that a flood cannot stop time
STREAMED_PORTS = (COMMANDER, SETPOINT, SUPERVISOR)


class CrazyflieRadioTwin:
    """A Crazyflie behind CRTP over UDP; with port 0 it takes a free one, which `uri` names."""

    def __init__(
        self, settings: CrazyflieTwinSettings, app: CompiledApp, port: int, seed: int = 0
    ) -> None:
        self.body, self.board = CrazyflieTwin(settings, seed), Board(app)
        self.period = self.board.sample_ms / 1000
        self.faults: set[str] = set()
        self.battery, self._crtp = Battery(settings.battery), Crtp(self.board)
        self._weight = GRAVITY * float(self.body.model.body_mass.sum())
        self._up, self._down = (
            RadioLink(settings.radio, np.random.default_rng([seed, n])) for n in (2, 3)
        )
        self._peer: tuple[str, int] | None = None
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            self._socket.close()
            raise InputError(f"The twin cannot listen on UDP port {port}: {error}.") from None
        self._socket.setblocking(False)
        self.uri = f"udp://127.0.0.1:{self._socket.getsockname()[1]}"

    @property
    def time(self) -> float:
        """The simulated seconds since the start."""
        return self.body.time

    @property
    def heard(self) -> Counter[str]:
        """Packets received, by kind: setpoint, parameter, arming, watchdog, emergency stop."""
        return self._crtp.heard

    def step(self) -> None:
        """Answer packets, run the board and the physics for one period, and send the logs."""
        for _ in range(MAX_PACKETS_PER_STEP):
            try:
                request, sender = self._socket.recvfrom(64)
            except (BlockingIOError, ConnectionError):  # Windows reports a closed peer here
                break
            if "link_lost" not in self.faults:
                self._peer = sender
                self._up.send(
                    request, self.time, bool(request) and request[0] >> 4 in STREAMED_PORTS
                )
        for request in self._up.arrivals(self.time + self.period / 2):
            self._send(self._crtp.answer(request))

        if "stale_sensor" not in self.faults:
            readings = self.body.sense()
            if "nan_sensor" in self.faults:
                readings["angular_velocity"][1] = np.nan
            self.board.sense(readings)
        self.board.run(self.board.sample_ms)
        self.body.advance({"rotor_thrust": self.board.thrust}, self.period)
        load = float(np.nan_to_num(self.board.thrust).sum()) / self._weight
        self.board.logs["pm.vbat"].cell.value = self.battery.draw(load, self.period)
        for packet in self._crtp.log_packets():
            self._down.send(packet, self.time, losable=True, garbles=True)
        for packet in self._down.arrivals(self.time + self.period / 2):
            self._send(packet)

    def _send(self, packet: bytes | None) -> None:
        if packet and self._peer and "link_lost" not in self.faults:
            with contextlib.suppress(BlockingIOError, ConnectionError):  # lost, as on a radio
                self._socket.sendto(packet, self._peer)

    def inject(self, fault: str) -> None:
        """Start a fault: the estimate on board freezes, the gyro gives NaN, or the link is lost."""
        if fault not in FAULTS:
            raise InputError(f"The Crazyflie twin has no fault {fault!r}. {suggest(fault, FAULTS)}")
        self.faults.add(fault)

    def recover(self) -> None:
        """End all faults."""
        self.faults.clear()

    def truth(self) -> dict[str, Array]:
        """Return the true state and thrusts; it is `safe` from the start of a landing or a cut."""
        mode, thrust = self.board.mode, self.board.thrust.copy()
        safe = mode is AppMode.LANDING or not (mode.flying or thrust.any())
        return self.body.truth() | {"rotor_thrust": thrust, "safe": np.array(safe)}

    def close(self) -> None:
        """Close the UDP socket."""
        self._socket.close()
