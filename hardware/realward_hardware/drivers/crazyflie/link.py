"""Keeps a cflib connection in a thread of its own, since cflib's calls may block for seconds."""

import contextlib
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from realward_hardware.channels import Values
from realward_hardware.errors import InputError, missing_extra

SCHEMES = ("radio://", "usb://", "udp://", "tcp://")
SUPERVISOR_PROTOCOL = 12  # the CRTP version that has the supervisor's port
SILENCE_SECONDS, SETUP_SECONDS, RETRY_SECONDS = 2.0, 60.0, 0.2
_POLL_SECONDS = 0.02

LogBlocks = Mapping[str, tuple[int, Mapping[str, str]]]
"""By name, each block's period in ms and its variables with their types on the wire."""


class Session:
    """One connection. Its methods only queue, and with `dry_run` not even that."""

    def __init__(self, dry_run: bool) -> None:
        self.parameters: dict[str, str] = {}  # as last read from the vehicle, or echoed by it
        # Each sample of a log block: its name, its values and its time of arrival.
        self.samples: deque[tuple[str, dict[str, float], float]] = deque(maxlen=256)
        self.ready = False
        self.setpoints = 0  # that have been sent
        self._dry_run = dry_run
        self._unconfirmed: set[str] = set()
        # One slot for each kind of packet: a slow radio must not build a backlog of old ones.
        self._outbox: dict[str, Callable[[Any], None]] = {}
        self._lock, self._posted = threading.Lock(), threading.Event()

    @property
    def confirmed(self) -> bool:
        """Whether the vehicle has echoed every parameter that was written."""
        return not self._unconfirmed

    def follow(self, target: Values) -> None:
        """Queue a setpoint of position, velocity and acceleration, facing along x."""
        parts = [target[f"target_{name}"] for name in ("position", "velocity", "acceleration")]
        facing_x = (0.0, 0.0, 0.0, 1.0)  # cflib's order is x, y, z, w
        self._post(
            "setpoint", lambda cf: cf.commander.send_full_state_setpoint(*parts, facing_x, 0, 0, 0)
        )

    def stop_motors(self) -> None:
        """Queue the stop setpoint, which does not lock the firmware."""
        self._post("setpoint", lambda cf: cf.commander.send_stop_setpoint())

    def emergency_stop(self) -> None:
        """Queue the firmware's emergency stop, which locks it until a restart."""
        self._post("emergency stop", lambda cf: cf.supervisor.send_emergency_stop())

    def feed_watchdog(self) -> None:
        """Queue a keep-alive. After the first, the firmware stops the motors if they cease."""
        self._post("watchdog", lambda cf: cf.supervisor.send_emergency_stop_watchdog())

    def request_arming(self, wanted: bool) -> None:
        """Queue a request to the firmware to arm or to disarm."""
        self._post("arming", lambda cf: cf.supervisor.send_arming_request(wanted))

    def write(self, name: str, value: float) -> None:
        """Queue a parameter, unless a write of it is pending: cflib repeats each until its echo."""
        if self.ready and name in self.parameters and name not in self._unconfirmed:
            self._unconfirmed.add(name)
            self._post(name, lambda cf: cf.param.set_value(name, value))

    def _post(self, kind: str, send: Callable[[Any], None]) -> None:
        if not self._dry_run:
            with self._lock:
                self._outbox[kind] = send
            self._posted.set()

    def echoed(self, name: str, value: str) -> None:
        """Note a parameter's value as the vehicle reports it."""
        self.parameters[name] = value
        self._unconfirmed.discard(name)

    def flush(self, cf: Any, wait: float) -> None:
        """For the link's thread: send what has been queued, waiting a while for something."""
        self._posted.wait(wait)
        if cf.platform.get_protocol_version() < SUPERVISOR_PROTOCOL:  # or not yet known
            time.sleep(wait)
            return
        self._posted.clear()
        with self._lock:
            due, self._outbox = self._outbox, {}
        for send in due.values():
            send(cf)
        self.setpoints += "setpoint" in due


class Link:
    """Connects, and connects again whenever the vehicle falls silent, until it is closed."""

    def __init__(
        self, uri: str, blocks: LogBlocks, dry_run: bool, clock: Callable[[], float]
    ) -> None:
        if not uri.startswith(SCHEMES):
            raise InputError(
                f"{uri!r} is not a Crazyflie's URI, such as radio://0/80/2M/E7E7E7E7E7 or, for a "
                "twin, udp://127.0.0.1:19850."
            )
        try:
            import cflib.crtp
            from cflib.crazyflie import Crazyflie
            from cflib.crazyflie.log import LogConfig
        except ImportError as error:
            raise missing_extra("The Crazyflie driver", "crazyflie", error) from None
        if not cflib.crtp.CLASSES:
            cflib.crtp.init_drivers()
        # Or each failed attempt would print a traceback. `problem` has what matters of it.
        if not (logger := logging.getLogger("cflib")).handlers:
            logger.addHandler(logging.NullHandler())
        self._new_crazyflie, self._new_block = Crazyflie, LogConfig
        self._uri, self._blocks, self._dry_run, self._clock = uri, blocks, dry_run, clock
        self.session = Session(dry_run)
        self.problem = f"connecting to {uri}"  # why the session is not ready
        self._heard_at = 0.0
        self._closing, self._flushed = threading.Event(), threading.Event()
        threading.Thread(target=self._keep_connected, name="crazyflie", daemon=True).start()

    def close(self) -> None:
        """Disconnect, once what was queued, which may be an emergency stop, has been sent."""
        self._closing.set()
        if self.session.ready:
            self._flushed.wait(0.5)

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            cf = self._new_crazyflie()
            try:
                self._serve(cf, self.session)
            except Exception as error:  # cflib raises plain Exceptions
                cause = " ".join(str(error).split("\n\n")[0].split())  # without its traceback
                self.problem = f"no link to {self._uri}: {cause}"
            self.session = Session(self._dry_run)
            _hang_up(cf)
            self._closing.wait(RETRY_SECONDS)

    def _serve(self, cf: Any, session: Session) -> None:
        errors: queue.SimpleQueue[str] = queue.SimpleQueue()
        connected = threading.Event()
        cf.connection_failed.add_callback(lambda uri, message: errors.put(message))
        cf.connection_lost.add_callback(lambda uri, message: errors.put(message))
        cf.fully_connected.add_callback(lambda uri: connected.set())
        cf.packet_received.add_callback(self._heard)
        cf.param.add_update_callback(cb=session.echoed)
        # cflib's latency probe can deadlock with a failing send, and nothing here reads it.
        cf.connected.add_callback(lambda uri: cf.link_statistics.stop())
        cf.open_link(self._uri)
        opened_at = self._heard_at = time.monotonic()
        while not self._closing.is_set():
            session.flush(cf, _POLL_SECONDS)
            if not errors.empty():
                raise ConnectionError(errors.get())
            if time.monotonic() - self._heard_at > SILENCE_SECONDS:
                raise ConnectionError("it does not answer")
            if not session.ready and connected.is_set():
                self._start_logging(cf, session, errors.put)
                session.ready = True
            elif not session.ready and time.monotonic() - opened_at > SETUP_SECONDS:
                raise ConnectionError("it answers, but the connection's set-up does not finish")
        session.flush(cf, 0.0)
        time.sleep(_POLL_SECONDS)  # closing a radio discards the packet that it still holds
        self._flushed.set()

    def _heard(self, packet: object) -> None:
        self._heard_at = time.monotonic()

    def _start_logging(self, cf: Any, session: Session, fail: Callable[[str], None]) -> None:
        """Without the app, its variables are left out, and the rest can still be read."""
        if cf.platform.get_protocol_version() < SUPERVISOR_PROTOCOL:
            raise ConnectionError("its firmware is too old; flash the bundle's firmware/")
        for name, (period, variables) in self._blocks.items():
            block = self._new_block(name, period)
            for variable, wire_type in variables.items():
                if cf.log.toc.get_element(*variable.split(".")):
                    block.add_variable(variable, wire_type)
            block.data_received_cb.add_callback(
                lambda _, values, block: session.samples.append((block.name, values, self._clock()))
            )
            block.error_cb.add_callback(lambda block, text: fail(f"logging failed: {text}"))
            cf.log.add_config(block)
            block.start()


def _hang_up(cf: Any) -> None:
    """cflib's close_link first sends zero thrust, which would drop a vehicle that could land."""
    link, cf.link = cf.link, None
    with contextlib.suppress(Exception):  # a link that has failed may be half closed already
        if link is not None:
            link.close()
    with contextlib.suppress(Exception):
        cf.close_link()
