"""The robot's side. It is a module of its own, so that it imports without the trainer."""

import contextlib
import os

import numpy as np

from realward_hardware.channels import Channel
from realward_hardware.descriptions import Description
from realward_hardware.drivers.simple import SimpleDriver
from realward_hardware.robots import Robot

INPUTS = (
    Channel("angle", (1,), "rad"),  # of the arm, from hanging straight down
    Channel("rate", (1,), "rad/s"),
    Channel("fan", (1,), "1"),  # the share of its full thrust, from its tachometer
    Channel("knob", (1,), "rad"),  # the angle that is asked for
)
THROTTLE = Channel("throttle", (1,), "1", low=(0.0,), high=(1.0,))  # at rest, zero
ROBOT = Robot("aeropendulum", "aeropendulum", INPUTS, (THROTTLE,))
URDF = """<robot name="aeropendulum">
  <link name="base_link"/>
  <link name="arm"><visual>
    <origin xyz="0 0 -0.15"/><geometry><cylinder radius="0.003" length="0.3"/></geometry>
  </visual></link>
  <link name="fan"><visual><geometry><sphere radius="0.02"/></geometry></visual></link>
  <joint name="hinge" type="continuous">
    <parent link="base_link"/><child link="arm"/><axis xyz="0 -1 0"/>
  </joint>
  <joint name="fan_mount" type="fixed">
    <parent link="arm"/><child link="fan"/><origin xyz="0 0 -0.3"/>
  </joint>
</robot>"""


def describe(parameters, manifest):
    """For RViz and Foxglove: the reading `angle` turns the joint `hinge`."""
    return Description(URDF, reads=INPUTS[:1], joints={"hinge": "angle"}, fixed=True)


class SerialLink:
    """The rig prints lines of `MILLISECONDS ANGLE RATE FAN KNOB`, and reads lines of `THROTTLE`.

    Its firmware must stop the fan by itself when those lines cease.
    """

    def __init__(self, port):
        import serial

        self.port = serial.Serial(port, 115200, timeout=0, write_timeout=0, exclusive=True)
        self.unfinished, self.stamp = b"", None

    def read(self):
        """Return the newest whole line's readings, unless it is garbled or repeats the last."""
        *lines, self.unfinished = (self.unfinished + self.port.read(4096)).split(b"\n")
        try:
            stamp, *values = map(float, lines[-1].split())
            readings = {c.name: np.array([x]) for c, x in zip(INPUTS, values, strict=True)}
        except (IndexError, ValueError):
            return {}
        repeated, self.stamp = stamp == self.stamp, stamp
        return {} if repeated else readings

    def write(self, commands):
        """Send the throttle. pyserial's own `write` would spin for as long as the port is full."""
        line = b"%.4f\n" % commands["throttle"][0]
        with contextlib.suppress(BlockingIOError):
            if os.write(self.port.fileno(), line) == len(line):
                return
        self.port.reset_output_buffer()  # or old throttles would reach the fan after the stop
        raise OSError("the rig is not taking commands")

    def close(self):
        """Close the port."""
        self.port.close()


class PendulumDriver(SimpleDriver):
    """On any fault the fan stops, and the arm swings down."""

    robot = ROBOT
    limits = {"angle": 1.5, "rate": 10.0}  # noqa: RUF012

    def connect(self, address):
        """Open a serial port, such as /dev/ttyACM0."""
        return SerialLink(address)

    def has_stopped(self, readings):
        """Return whether the fan has run down."""
        return readings["fan"][0] < 0.02
