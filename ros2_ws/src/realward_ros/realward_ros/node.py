"""What the nodes share: parameters, diagnostics, and a life that ends gently on a signal."""

import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from realward_hardware.bundle import NETWORK, Bundle
from realward_hardware.errors import InputError, RealwardError, suggest
from realward_hardware.pacing import LoopTimes
from realward_hardware.parameters import Parameters
from realward_hardware.tools.console import ENDING_SIGNALS, never_fail_on_encoding
from realward_hardware.user_files import user_path
from realward_ros import discovery
from realward_ros.parameters_file import check_parameters_file
from realward_ros.topics.stamps import Stamps

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks

# Only the newest message matters. A best-effort reader matches every publisher, and a reliable
# publisher every reader.
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
OFFERED = QoSProfile(depth=1)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DIAGNOSTICS_SECONDS = 0.25
_OWNED_BY_ROS = ("use_sim_time", "start_type_description_service", "qos_overrides")
_FROM_LAUNCH = "launch."
_signals: list[int] = []


class Program(Parameters):
    """A ROS 2 node and its parameters. Time is monotonic, so `use_sim_time` has no effect."""

    def __init__(self, name: str) -> None:
        self.node = rclpy.create_node(name, start_parameter_services=False)
        self.asked_to_end = False
        self.stamps = Stamps()  # of the readings that it has published
        self.ignored = ("", 0.0)  # why a message was last ignored, and when
        self._declared: set[str] = set()
        self._diagnostics = self.publisher(DiagnosticArray, "/diagnostics", QoSProfile(depth=10))
        self._said = ""
        self._take_launch_arguments()

    def _take_launch_arguments(self) -> None:
        """A launch file passes an optional number as the text `launch.NAME`, empty if not given."""
        given = self.node._parameter_overrides
        for key in [key for key in given if key.startswith(_FROM_LAUNCH)]:
            name, text = key.removeprefix(_FROM_LAUNCH), given.pop(key).value
            try:
                if text:
                    given[name] = Parameter(name, value=float(text))
            except ValueError:
                raise InputError(f"{name}:={text} should be a number.") from None

    def _given(self, name: str, default: Any) -> Any:
        if name not in self._declared:
            self._declared.add(name)
            free = ParameterDescriptor(dynamic_typing=True, read_only=True)
            self.node.declare_parameter(name, default, free)
        return self.node.get_parameter(name).value

    def bundle(self) -> Bundle:
        """Load the bundle that the parameter `bundle` names."""
        if not (folder := self.parameter("bundle", "")):
            raise InputError("The parameter bundle is needed: the folder of an exported policy.")
        return Bundle.load(user_path(folder))

    def checkpoint(self) -> str:
        """Return the run folder that is served in place of a bundle, or ""."""
        run, bundle = self.parameter("checkpoint", ""), self.parameter("bundle", "")
        if run and bundle:
            raise InputError("Give the parameter bundle or checkpoint, not both.")
        return str(run)

    def refuse_unknown_parameters(self) -> None:
        """Raise InputError for a parameter that nothing has read: it may be a misspelt limit."""
        if path := self.parameter("parameters_file", ""):
            check_parameters_file(user_path(path))
        for name in self.node._parameter_overrides.keys() - self._declared:
            if not name.startswith(_OWNED_BY_ROS):
                raise InputError(f"There is no parameter {name!r}. {suggest(name, self._declared)}")

    # rclpy's default event handlers would double the cost of each wait for a message.
    def publisher(self, kind: type, topic: str, qos: Any = OFFERED) -> Any:
        """Create a publisher of the message class `kind`."""
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return self.node.create_publisher(kind, topic, qos, event_callbacks=events)

    def subscribe(
        self,
        kind: type,
        topic: str,
        take: Callable[[Any], None],
        qos: Any = NEWEST,
        raw: bool = False,
    ) -> Any:
        """Call `take` with each message, or with its serialised bytes if `raw`."""
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        return self.node.create_subscription(
            kind, topic, take, qos, event_callbacks=events, raw=raw
        )

    def ignore(self, topic: str, reason: Exception) -> None:
        """Note why a message was not used, for the diagnostics."""
        self.ignored = f"{topic} is ignored: {reason}", time.monotonic()

    def settings(self) -> str:
        """Return the parameters in force, as one line for the log."""
        values = {name: self.node.get_parameter(name).value for name in sorted(self._declared)}
        return ", ".join(f"{name}={value}" for name, value in values.items() if value != "")

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """Call `callback` with a period of `seconds`, on the monotonic clock."""
        self.node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def schedule_reports(self, report: Callable[[], None]) -> Callable[[], None]:
        """Call `report` regularly.

        Call the result just after an answer, so that a report which is due cannot delay the next.
        """
        due = 0.0

        def offer(slack: float = 0.0) -> None:
            nonlocal due
            if (now := time.monotonic()) >= due + slack:
                due = now + DIAGNOSTICS_SECONDS
                report()

        self.every(DIAGNOSTICS_SECONDS / 2, lambda: offer(DIAGNOSTICS_SECONDS / 4))
        return offer

    def raise_priority(self, priority: int) -> None:
        """Run ahead of ordinary programs, where this user may, as ros2_control's loop does."""
        wanted = os.sched_param(priority)
        try:
            for thread in Path("/proc/self/task").iterdir():
                os.sched_setscheduler(int(thread.name), os.SCHED_RR, wanted)
        except PermissionError:
            self.node.get_logger().info("This user's rtprio allows no real-time priority.")

    def diagnose(self, level: bytes, message: str, values: Mapping[str, str]) -> None:
        """Publish a status on /diagnostics, and log it if more than a number has changed."""
        status = DiagnosticStatus(level=level, message=message)
        status.name = f"{self.node.get_namespace().rstrip('/')}/{self.node.get_name()}"
        status.values = [KeyValue(key=key, value=value) for key, value in values.items()]
        report = DiagnosticArray(status=[status])
        report.header.stamp = self.node.get_clock().now().to_msg()
        self._diagnostics.publish(report)
        if (gist := gist_of(message)) != self._said:
            self._said = gist
            self.node.get_logger().info(message)

    def finished(self) -> bool:
        """Return whether the node may exit now."""
        return self.asked_to_end

    def close(self) -> None:
        """Release what the node holds. It is called however the program ends."""


_NO_DIGITS = str.maketrans("", "", "0123456789")


def gist_of(message: str) -> str:
    """What is left to compare of a message whose ages and speeds change every time."""
    return message.translate(_NO_DIGITS)


def bundle_id(bundle: Bundle) -> str:
    """Return the short name by which a command says which bundle it comes from."""
    return f"{bundle.manifest.robot}:{bundle.manifest.checksums[NETWORK][:12]}"


def require_sender(header: Any, bundle: str) -> None:
    """Raise InputError unless a command's header names this bundle, by its `bundle_id`."""
    if header is None:
        raise InputError("it does not name its bundle")
    if header.frame_id != bundle:
        raise InputError(f"it comes from the bundle {header.frame_id}, not {bundle}")


def pause() -> None:
    """Sleep briefly while a node is waiting to start, and exit if Ctrl-C was pressed."""
    time.sleep(0.05)
    if _signals:
        sys.exit(0)


def loop_metrics(times: LoopTimes, now: float) -> dict[str, str]:
    """Return a loop's rate and overruns, as text for the diagnostics."""
    return {"loop rate (Hz)": f"{times.rate(now):.1f}", "overruns": str(times.overruns)}


def run(name: str, make: Callable[[], Program], shared_memory: bool = True) -> None:
    """Run a node until it has finished, and turn an error for the user into an exit status.

    A node that takes no images or clouds does without `shared_memory`, and its locks.
    """
    never_fail_on_encoding()
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda number, _: _signals.append(number))
    try:
        reach = discovery.confine(shared_memory)
        # rclpy's own handlers would shut its context down, while the robot has still to come down.
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        program = make()
        program.node.get_logger().info(f"It can be reached from {reach.description}.")
        _spin(program)
    except RealwardError as error:
        print(f"{name}: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


def _spin(program: Program) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(program.node)
    gc.collect()
    gc.freeze()  # a full collection of what the imports made would take several periods
    try:
        while not program.finished():
            executor.spin_once()
            program.asked_to_end = bool(_signals)
    finally:
        program.close()
        program.node.destroy_node()
        rclpy.shutdown()
