"""The driver's side of the emergency stop: its topic, its heartbeat and its two services."""

import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.task import Future
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from realward_hardware.drivers import Driver
from realward_hardware.errors import InputError
from realward_hardware.safety.latch import StoredStop
from realward_hardware.safety.supervisor import Fault
from realward_ros.node import LATCHED, Program

TOPIC = "estop"
KEY_TOPIC = "estop_key"  # `estop_node` has its own, so that its false never outweighs a button
STOPPED, UNCONFIRMED = "EMERGENCY STOP: the motors have stopped", "EMERGENCY STOP NOT CONFIRMED"
CONFIRM_SECONDS = 4.0  # a car needs over 3 s to brake from its top speed
HELD_SECONDS = 0.5  # after a true, for which the stop cannot be reset
MAX_TIMEOUT = 10.0
# A latched reader hears only latched publishers, and any other misses what came before it.
# The second keeps a queue, so that a true is not lost behind the false that follows it.
PASSING = QoSProfile(depth=20, reliability=ReliabilityPolicy.BEST_EFFORT)


def heartbeat_timeout(program: Program) -> float:
    """The longest silence on the topic in seconds, or 0 if no heartbeat is required."""
    if not 0 <= (seconds := program.parameter("estop_timeout", 0.0)) <= MAX_TIMEOUT:
        raise InputError(f"estop_timeout is {seconds:g}, but must be from 0 to {MAX_TIMEOUT:g} s.")
    return float(seconds)


class EmergencyStop:
    """Listens for an emergency stop, latches it in the driver, and confirms it to callers.

    `act` sends the stop to the motors at once. Call `update` after each step of the driver.
    """

    def __init__(
        self, program: Program, driver: Driver, timeout: float, act: Callable[[], None]
    ) -> None:
        self._driver, self._timeout, self._act = driver, timeout, act
        self._stored = StoredStop(driver)
        self._held, self._held_at, self._heard_at = False, -math.inf, -math.inf
        self._waiting: list[tuple[Any, float]] = []  # each caller's future, and its deadline
        for qos in (LATCHED, PASSING):
            self._topic = program.subscribe(Bool, TOPIC, self._on_button, qos).topic_name
        program.subscribe(Bool, KEY_TOPIC, self._on_message, PASSING)
        group = ReentrantCallbackGroup()  # so that control goes on while a caller waits
        program.node.create_service(Trigger, "estop", self._serve_stop, callback_group=group)
        program.node.create_service(Trigger, "reset_estop", self._serve_reset)

    def blockers(self) -> list[Fault]:
        """Why the robot may not be armed: a stop that stands, or a missing heartbeat."""
        return [*self._stored.blockers(), *self.silence()]

    def silence(self) -> list[Fault]:
        """The fault of a heartbeat that is required and missing."""
        if self._timeout and time.monotonic() - self._heard_at > self._timeout:
            message = f"no heartbeat has come on {self._topic} for {self._timeout:g} s"
            return [Fault("heartbeat", message, urgent=False)]
        return []

    def state(self) -> str:
        """What the robot itself shows of a latched stop, or "" if there is none."""
        if not self._driver.estopped:
            return ""
        doubt = self._driver.unconfirmed_stop()
        state = f"{UNCONFIRMED}: {doubt}" if doubt else STOPPED
        return "; ".join(filter(None, [state, self._stored.problem]))

    def update(self) -> None:
        """Store a new stop, and answer those who wait to hear whether it has taken effect."""
        self._stored.update()
        if self._waiting:
            settled = not (self._driver.unconfirmed_stop() and self._driver.status().heard)
            for future, deadline in self._waiting:
                if settled or time.monotonic() > deadline:
                    future.set_result(None)
            self._waiting = [pair for pair in self._waiting if not pair[0].done()]

    def _press(self) -> None:
        self._driver.estop()
        self._act()

    def _on_button(self, message: Any) -> None:
        self._held = message.data
        self._on_message(message)

    def _on_message(self, message: Any) -> None:
        self._heard_at = time.monotonic()
        if message.data:
            self._held_at = self._heard_at
            if not self._driver.estopped:
                self._press()

    async def _serve_stop(self, _: Any, response: Any) -> Any:
        self._press()
        settled = Future()
        self._waiting.append((settled, time.monotonic() + CONFIRM_SECONDS))
        await settled
        response.message = self.state() or f"{UNCONFIRMED}: it was reset meanwhile"
        response.success = response.message.startswith(STOPPED)
        return response

    def _serve_reset(self, _: Any, response: Any) -> Any:
        standing = self._stored.blockers()
        if self._held or time.monotonic() - self._held_at < HELD_SECONDS:
            refusals = [f"it is still pressed: publish false on {self._topic}, or use Shift+R"]
        else:
            refusals = [fault.message for fault in self._stored.reset()]
        done = "released; nothing moves until it is armed" if standing else "no stop was set"
        response.success, response.message = not refusals, "; ".join(refusals) or done
        return response
