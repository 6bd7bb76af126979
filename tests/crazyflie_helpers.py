"""A compiled controller app on a twin, with and without the real driver in front of it."""

import functools
import time

import numpy as np
import pytest

from helpers import pretrained
from realward import firmware
from realward_hardware import trajectories
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.crazyflie import CrazyflieDriver
from realward_hardware.firmware import AppMode
from realward_policies.export.c_runner import find_compiler
from realward_sim.twins.crazyflie import CrazyflieTwin, CrazyflieTwinSettings
from realward_sim.twins.crazyflie_board import Board
from realward_sim.twins.crazyflie_radio import CrazyflieRadioTwin

needs_compiler = pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
NOISE = {"position": 0.002, "orientation": 0.003, "velocity": 0.01, "angular_velocity": 0.02}
PATIENCE = 20.0  # s on the wall clock, for cflib's threads on a busy machine


@functools.cache
def bundle():
    return Bundle.load(pretrained("crazyflie"))


@functools.cache
def compiled():
    return firmware.compiled_app(bundle())


def twin_settings(**changes):
    values = {"kind": "", "airframe": "rl_tools", "payload": 0, "delay": 0.008, "air_density": 1.2}
    return CrazyflieTwinSettings(**values | {"start_yaw": 0.7, "noise": NOISE} | changes)


class Lockstep:
    """The board and its twin, with a host that sends a setpoint every 10 ms."""

    def __init__(self, app=None, policy=True, watchdog=True, **changes):
        self.twin, self.board = CrazyflieTwin(twin_settings(**changes), 0), Board(app or compiled())
        self.board.set("realward.enable", policy)
        self.watchdog, self.rows = watchdog, []
        self.fly(0.1)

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
        top = np.array([0, 0, height])
        self.fly(3.5, lambda t: trajectories.move(np.zeros(3), top, 2.5, t))
        assert self.board.mode in (AppMode.POLICY, AppMode.STOCK)
        self.rows.clear()
        return self

    def touchdown_speed(self):
        first = next(i for i, row in enumerate(self.rows) if row["on_floor"])
        return np.linalg.norm(self.rows[first - 1]["linear_velocity"])


class Wired:
    """The real driver and cflib against the twin. The driver's clock is the twin's, and the twin
    waits for its packets to be delivered, so a busy machine changes no result."""

    def __init__(self, app=None, flown=None, **options):
        self.twin = CrazyflieRadioTwin(twin_settings(), app or compiled(), port=0)
        self.driver = CrazyflieDriver(
            flown or bundle(), self.twin.uri, clock=lambda: self.twin.time, **options
        )
        self.readings, self.logging = {}, False

    def step(self, commands=None):
        self.twin.step()
        self.twin.step()
        if commands:
            self.driver.receive(commands)
        session, deadline = self.driver._link.session, time.monotonic() + 1
        expected = self.logging and session.ready and "link_lost" not in self.twin.faults
        while time.monotonic() < deadline:
            time.sleep(1e-4 if expected else 1e-3)
            arrived = {sample[0] for sample in list(session.samples)} >= {"motion", "attitude"}
            if not expected or (arrived and not session._outbox):
                break
        new = self.driver.step()
        self.logging = "position" in new and "orientation" in new
        self.readings |= new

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
