"""The Go2's driver and its twin in lockstep, through real Cyclone DDS on loopback."""

import contextlib
import functools
import gc
import os

import numpy as np

from helpers import pretrained
from realward.experiment.keys import Keys
from realward.rehearsal.ros.loopback import spare_domains
from realward.workflows.twin import parse as parse_twin
from realward_hardware.bundle import Bundle
from realward_hardware.drivers.go2.driver import Go2Driver
from realward_hardware.drivers.go2.network import Network
from realward_hardware.robots import go2
from realward_hardware.rotations import tilt
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.supervisor import Mode
from realward_hardware.velocity_command import toward
from realward_sim.legged.twin.go2_dds import LOSSY, Go2DdsTwin

# Odd or even by the test process, so that two never meet.
DOMAIN = spare_domains()[0] // 2 * 2 + (os.environ.get("PYTEST_XDIST_WORKER") == "gw1")
BUNDLE = Bundle.load(pretrained("go2"))
ARM_KEYS, SELECT, B, LIE_DOWN_KEYS = 0b111, 1 << 3, 1 << 9, 1 << 5 | 1 << 8


@functools.cache
def twin_settings():
    return parse_twin(Keys.of({"robot": "go2"})).wiring


class Rig:
    def __init__(self, manifest=BUNDLE.manifest, released=False, seed=0, link=LOSSY, **options):
        made = twin_settings()
        self.twin = Go2DdsTwin(made.twin.build(made.robot, seed), DOMAIN, seed, link)
        self.twin.mode = "" if released else self.twin.mode
        physics = self.physics = self.twin.physics
        self.driver = Go2Driver(
            manifest, Network("lo", DOMAIN), clock=lambda: physics.time, **options
        )
        self.policy, self.velocity, self.policy_alive = PolicyRunner(BUNDLE), np.zeros(3), True
        labels = BUNDLE.manifest.outputs[0].labels
        self.motor_of = [go2.JOINTS.index(name) for name in labels]
        self.asked = np.zeros(3)
        self.steps, self.max_tilt, self.readings = 0, 0.0, {}
        self.run(0.1)

    def run(self, seconds):
        for _ in range(round(seconds / 0.004)):
            self.twin.step()
            self.twin.step()
            self.readings |= self.driver.step()
            self.steps += 1
            if self.steps % 5 == 0:
                self.max_tilt = max(self.max_tilt, tilt(self.physics.base()[1]))
                if self.policy_alive and self.readings:
                    self.answer()
        return self

    def pause_driver(self, seconds):
        for _ in range(round(seconds / self.twin.period)):
            self.twin.step()
        return self

    def answer(self):
        if self.mode is not Mode.ACTIVE:
            self.policy.reset()
        seen = {k: v[self.motor_of] if len(v) == 12 else v for k, v in self.readings.items()}
        wanted = self.velocity * (self.driver.status().phase == "active")
        velocity = self.asked = toward(self.asked, wanted, 0.03)
        command = self.policy.step(seen | {"velocity_command": velocity})["joint_target"]
        self.driver.receive({"joint_target": command[np.argsort(self.motor_of)]})

    def until(self, phase):
        for _ in range(200):
            if self.driver.status().phase == phase:
                return self
            self.run(0.1)
        raise AssertionError(self.driver.status())

    def bring_to(self, phase):
        assert self.driver.arm() == []
        return self.until(phase)

    def press(self, keys):
        self.twin.state["wireless_remote"][2:4] = keys & 255, keys >> 8
        self.run(0.02)
        self.twin.state["wireless_remote"][2:4] = 0
        return self.run(0.02)

    @property
    def mode(self):
        return self.driver.status().mode

    @property
    def height(self):
        return self.physics.base()[0][2]

    @property
    def damped(self):
        return not self.physics.applied_stiffness.any()

    def close(self):
        self.driver.close()
        self.twin.close()


@contextlib.contextmanager
def rigs():
    """Gives a maker of rigs, and closes all that it made."""
    made = []
    yield lambda **options: made.append(Rig(**options)) or made[-1]
    for each in made:
        each.close()
    gc.collect()
