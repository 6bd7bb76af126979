"""A compiled controller app on a twin, with and without the real driver in front of it."""

import functools
import threading
import time

import numpy as np
import pytest

from helpers import pretrained
from realward.families.quadrotor import firmware
from realward_hardware import trajectories
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.crazyflie.driver import CrazyflieDriver
from realward_hardware.drivers.crazyflie.firmware import AppMode
from realward_hardware.drivers.crazyflie.link import Session
from realward_sim.interfaces.c_builder import find_compiler
from realward_sim.quadrotor.twin.board import Board
from realward_sim.quadrotor.twin.crazyflie import CrazyflieTwin, CrazyflieTwinSettings
from realward_sim.quadrotor.twin.radio import CrazyflieRadioTwin

needs_compiler = pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
NOISE = {"position": 0.002, "orientation": 0.003, "velocity": 0.01, "angular_velocity": 0.02}
MARKER = 0xB0  # the header of a port that nothing uses
FLOOR = 0.06  # m
PATIENCE = 60.0  # s on the wall clock, for cflib's threads on a busy machine


@functools.cache
def bundle():
    return Bundle.load(pretrained("crazyflie"))


@functools.cache
def compiled():
    return firmware.compiled_app(bundle())


def twin_settings(**changes):
    values = {"kind": "", "airframe": "rl_tools", "payload": 0, "delay": 0.008, "air_density": 1.2}
    values |= {"start_yaw": 0.7, "noise": NOISE, "floor": FLOOR}
    return CrazyflieTwinSettings(**values | changes)


class Lockstep:
    """The board and its twin, with a host that sends a setpoint every 10 ms."""

    def __init__(self, app=None, policy=True, watchdog=True, **changes):
        self.twin, self.board = CrazyflieTwin(twin_settings(**changes), 0), Board(app or compiled())
        self.board.set("realward.enable", policy)
        self.watchdog, self.rows = watchdog, []
        self.fly(0.5)

    def fly(self, seconds, target_at=None):
        """Without `target_at`, the link is silent."""
        for index in range(round(100 * seconds)):
            if target_at:
                self.board.follow(target_at(index / 100))
                if self.watchdog:
                    self.board.feed_watchdog()
            self.board.fly(self.twin, 10)
            self.rows.append(self.twin.truth())

    def take_off(self, height):
        start = self.twin.truth()["position"]
        self.fly(3.5, lambda t: trajectories.move(start, start + (0, 0, height), 2.5, t))
        assert self.board.mode in (AppMode.POLICY, AppMode.STOCK)
        self.rows.clear()
        return self

    def touchdown_speed(self):
        first = next(i for i, row in enumerate(self.rows) if row["on_floor"])
        return np.linalg.norm(self.rows[first - 1]["linear_velocity"])


class Wired:
    """The real driver and cflib against the twin. The driver's clock is the twin's, and each waits
    until the other's packets have been delivered, so a busy machine changes no flight."""

    def __init__(self, app=None, flown=None, twin=None, **options):
        self.twin = CrazyflieRadioTwin(twin_settings(**twin or {}), app or compiled(), port=0)
        self.driver = CrazyflieDriver(
            flown or bundle(), self.twin.uri, clock=lambda: self.twin.time, **options
        )
        self.readings, self._cf, self._echoed = {}, None, threading.Event()
        link, flush = self.driver._link, Session.flush

        def spy(session, cf, wait):
            if session.ready and self._cf is not cf:
                cf.packet_received.add_callback(self._on_packet)
                self._cf = cf
            with self._flushing:
                flush(session, cf, 0)
            session._posted.wait(wait)

        self._flushing = threading.Lock()
        link.session.flush = functools.partial(spy, link.session)

    def _on_packet(self, packet):
        if packet.port == MARKER >> 4:
            self._echoed.set()

    def _deliver(self):
        """cflib takes packets in order, so once it has this marker, it has all before it."""
        if self._cf is None or not self._cf.link:
            time.sleep(1e-3)  # still connecting, which only takes more or less simulated time
            return
        self._echoed.clear()
        self.twin._socket.sendto(bytes([MARKER, 0]), self.twin._peer)
        assert self._echoed.wait(PATIENCE)

    def step(self, commands=None, paused=False):
        """While `paused`, the driver does not run."""
        self.twin.step()
        self.twin.step()
        self._deliver()
        if paused:
            return
        if commands:
            self.driver.receive(commands)
        self.readings |= self.driver.step()
        if self._cf and self._cf.link:
            with self._flushing:
                Session.flush(self.driver._link.session, self._cf, 0)

    def run(self, seconds, commands=None):
        for _ in range(round(100 * seconds)):
            self.step(commands)

    def until(self, condition):
        """Returns the simulated seconds that it took."""
        start, deadline = self.twin.time, time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.driver.status()
            self.step()
        return round(self.twin.time - start, 3)

    def blockers(self):
        return {fault.kind: fault.message for fault in self.driver.status().blockers}

    def settle(self):
        """Until it is connected, and the estimator has converged."""
        self.until(lambda: not self.blockers().keys() & {"link", "estimator", "silent"})
        return self

    def take_off(self):
        assert self.settle().driver.arm() == []
        self.until(lambda: self.driver.status().phase not in ("starting", "taking off"))
        assert self.driver.status().phase == "flying", self.driver.status()
        return self

    def close(self):
        self.driver.close()
        self.twin.close()
