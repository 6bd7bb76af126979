"""The arm's serial twin, with what stands around a real arm: cameras, and an instruction."""

import gc
from pathlib import Path

import numpy as np
import rclpy
import torch
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, String

from realward.families.arm.scenario import LAYOUT, SUCCESS_TOPIC
from realward.rehearsal.ros.wiring import twin_node
from realward_hardware.channels import Array
from realward_hardware.robots.arm import HOME, IMAGE_PREFIX, RATE_HZ
from realward_hardware.safety.arm import LINKS
from realward_ros.node import LATCHED
from realward_ros.topics import images
from realward_sim.arm.twin.serial_twin import ArmSerialTwin
from realward_sim.arm.twin.so101 import ArmTwin

AT_HOME = 0.03  # rad
WIDTH, HEIGHT = 640, 480  # pixels, as from a webcam


def full_size(frame: Array) -> Array:
    """A webcam's image whose central square is `frame`, enlarged. Rendering it would be slow."""
    margin, side = (WIDTH - HEIGHT) // 2, len(frame)
    rows = np.arange(HEIGHT) * side // HEIGHT
    return frame[:, np.pad(rows, margin, "edge")][rows]


class ArmRosTwin:
    """A `WiredTwin` that also publishes camera images and the instruction, through ROS 2."""

    period = ArmSerialTwin.period

    def __init__(self, physics: ArmTwin, port: Path, namespace: str, seed: int) -> None:
        torch.set_num_threads(1)
        cameras = physics.frames()  # the first may take seconds, so the port comes after it
        node = twin_node(namespace)
        self._cameras = {
            name: node.create_publisher(Image, IMAGE_PREFIX + name, 1) for name in cameras
        }
        self._instructions = node.create_publisher(String, "instruction", LATCHED)
        self._successes = node.create_publisher(Bool, SUCCESS_TOPIC, LATCHED)
        self._node, self._physics, self._twin = node, physics, ArmSerialTwin(physics, port)
        self._steps, self._success = 0, False
        self._seed = self._wanted_seed = seed
        self._instructions.publish(String(data=self._twin.instruction))

    def step(self) -> None:
        """Step the servos, and at the policy's rate publish images and any success."""
        self._twin.step()
        self._steps += 1
        in_frame = round(1 / RATE_HZ / self.period)
        if self._steps % in_frame != in_frame // 2:  # not in the step that judges
            return
        is_home = np.abs(self._physics.motors.goal - HOME)[LINKS].max() < AT_HOME
        if is_home and self._wanted_seed != self._seed:
            self._seed = self._wanted_seed
            self._instructions.publish(String(data=self._twin.new_layout(self._seed)))
        stamp = self._node.get_clock().now().to_msg()
        for name, frame in self._twin.frames().items():
            message = images.image(full_size(frame))
            message.header.stamp, message.header.frame_id = stamp, name
            self._cameras[name].publish(message)
        if (success := bool(self._physics.truth()["success"])) != self._success:
            self._success = success
            self._successes.publish(Bool(data=success))
        gc.collect(0)  # Warp's launches make cycles, and the caller turns collection off

    def inject(self, fault: str) -> None:
        """Start a fault, or ask for the layout of a seed."""
        if fault.startswith(LAYOUT):
            self._wanted_seed = int(fault.removeprefix(LAYOUT))
        else:
            self._twin.inject(fault)

    def recover(self) -> None:
        """End the fault."""
        self._twin.recover()

    def truth(self) -> dict[str, Array]:
        """The true state, with the seed of the present `layout`."""
        return self._twin.truth() | {"layout": np.array(self._seed, np.uint64)}

    def close(self) -> None:
        """Remove the serial port, and leave ROS 2."""
        self._twin.close()
        self._node.destroy_node()
        rclpy.shutdown()
