"""`watchdog_node`: brakes a car's base if its orders stop while it is being told to move.

A base with no watchdog of its own would otherwise drive on when `driver_node` dies or hangs.
"""

import math
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus

from realward_hardware.drivers.car.driver import Order
from realward_hardware.safety.car import CarLimits
from realward_ros import node
from realward_ros.robots import car_messages
from realward_ros.topics import messages

PERIOD = 0.05  # s
SILENT_TICKS = 6  # counted, and not timed, so that a pause of this node is no silence
BRAKING_SECONDS = 2.0  # for which the order is repeated. The base then keeps to it


class WatchdogNode(node.Program):
    """Listens to the base's orders, and sends its own to brake once they stop."""

    def __init__(self) -> None:
        super().__init__(car_messages.WATCHDOG)
        takes, topic = car_messages.base_of(self)
        self.refuse_unknown_parameters()
        kind, self._write = car_messages.base_message(takes, 1.0)  # any wheelbase, at no speed
        self._orders = self.publisher(kind, topic)
        self._moving, self._steering, self._silent_ticks = False, 0.0, 0
        self._braked_at = -math.inf
        self.subscribe(kind, topic, self._on_order)
        self.every(PERIOD, self._tick)
        self.every(node.DIAGNOSTICS_SECONDS, self._report)

    def finished(self) -> bool:
        """Return whether the car is at rest after Ctrl-C: the driver has first to brake it."""
        return self.asked_to_end and not (self._moving or self._braking)

    @property
    def _braking(self) -> bool:
        return time.monotonic() - self._braked_at < BRAKING_SECONDS

    def _on_order(self, message: Any) -> None:
        speed, self._steering = car_messages.read_order(message, 1.0)
        self._moving, self._silent_ticks = speed != 0, 0
        if self._moving:  # the driver is back, and has the better view
            self._braked_at = -math.inf

    def _tick(self) -> None:
        self._silent_ticks += 1
        if self._moving and self._silent_ticks > SILENT_TICKS:
            self._moving, self._braked_at = False, time.monotonic()
        if self._braking:
            message = self._write(Order(-CarLimits.braking, self._steering, 0.0, stopping=True))
            messages.set_header(message, self.node.get_clock().now().to_msg())
            self._orders.publish(message)

    def _report(self) -> None:
        if self._braking:
            self.diagnose(DiagnosticStatus.ERROR, "braking: the driver's orders stopped", {})
        else:
            self.diagnose(DiagnosticStatus.OK, "running", {})


def main() -> None:
    """Run `watchdog_node`."""
    node.run(car_messages.WATCHDOG, WatchdogNode, shared_memory=False)


if __name__ == "__main__":
    main()
