"""The person at the terminal: calls the services, sends velocities, and watches the nodes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.rotations import rotation_matrix
from realward_ros.node import DIAGNOSTICS_SECONDS, LATCHED, NEWEST
from realward_ros.topics import messages

SERVICE_SECONDS = 6.0
NODES = ("driver_node", "policy_node", "inference_node")


class Operator:
    """A ROS 2 node in the robot's namespace. It hears messages only while it waits."""

    def __init__(self, namespace: str) -> None:
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node("operator", namespace=namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._prefix = namespace.rstrip("/") + "/"
        self.modes: list[tuple[float, str]] = []  # each change, and when it was heard
        self.diagnostics: dict[str, dict[str, str]] = {name: {} for name in NODES}
        self.node.create_subscription(String, "mode", self._on_mode, LATCHED)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._velocities = self.node.create_publisher(Twist, "cmd_vel", 1)
        self._button = self.node.create_publisher(Bool, "estop", LATCHED)
        names = ("arm", "disarm", "estop", "reset_estop", "home")
        self._clients = {name: self.node.create_client(Trigger, name) for name in names}
        self._heading: float | None = None

    @property
    def mode(self) -> str:
        """The driver's latest mode, or "" before the first."""
        return self.modes[-1][1] if self.modes else ""

    def says(self, node: str = "driver_node") -> str:
        """A node's latest diagnostic message."""
        return self.diagnostics[node].get("message", "")

    def heading(self) -> float:
        """The robot's yaw. The first call subscribes, and gives zero."""
        if self._heading is None:
            self._heading = 0.0
            self.node.create_subscription(Imu, "imu", self._on_imu, NEWEST)
        return self._heading

    def wait(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Take messages for `seconds`, or `until` it holds. Returns whether it did."""
        deadline = time.monotonic() + seconds
        while not until():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._executor.spin_once(timeout_sec=min(left, 0.05))
        return True

    def await_report(self) -> None:
        """Wait until each node has reported on what has just happened."""
        self.wait(2 * DIAGNOSTICS_SECONDS)

    def listen(self, topic: str) -> list[bool]:
        """A list that starts with False, and grows by each value on this latched topic of Bool."""
        values = [False]
        self.node.create_subscription(Bool, topic, lambda m: values.append(m.data), LATCHED)
        return values

    def send_velocity(self, linear: Array, yaw_rate: float) -> None:
        """Publish on `cmd_vel`, in m/s and rad/s."""
        self._velocities.publish(messages.twist(np.asarray(linear), yaw_rate))

    def send_estop(self, pressed: bool) -> None:
        """Press or release the emergency stop's button."""
        self._button.publish(Bool(data=pressed))

    def call(self, service: str) -> tuple[bool, str]:
        """Call one of the driver's services. Returns whether it succeeded, and its message."""
        client = self._clients[service]
        if self.wait(SERVICE_SECONDS, client.service_is_ready):
            answer = client.call_async(Trigger.Request())
            if self.wait(SERVICE_SECONDS, answer.done):
                return answer.result().success, answer.result().message
        raise CheckError(f"The service {service} did not answer within {SERVICE_SECONDS:g} s.")

    def close(self) -> None:
        """Leave ROS 2."""
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def _on_mode(self, message: Any) -> None:
        self.modes.append((time.monotonic(), message.data))

    def _on_imu(self, message: Any) -> None:
        ahead = rotation_matrix(messages.read_imu(message)["orientation"])[:, 0]
        self._heading = float(np.arctan2(ahead[1], ahead[0]))

    def _on_diagnostics(self, report: Any) -> None:
        for status in report.status:
            if (name := status.name.removeprefix(self._prefix)) in self.diagnostics:
                values = {pair.key: pair.value for pair in status.values}
                self.diagnostics[name] = {"message": status.message, **values}
