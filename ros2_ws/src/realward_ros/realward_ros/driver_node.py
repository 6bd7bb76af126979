"""`driver_node`: talks to a robot or its twin, and holds the supervisor."""

import math
import time
from collections.abc import Callable
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import JointState, Joy
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import MultiDOFJointTrajectoryPoint

from realward_hardware.channels import Values
from realward_hardware.drivers import Status
from realward_hardware.errors import InputError, suggest
from realward_hardware.pacing import Latencies, LoopTimes
from realward_hardware.recording import open_recorder
from realward_hardware.safety.supervisor import HALTING, Fault, Mode
from realward_ros import node
from realward_ros.emergency_stop import EmergencyStop, heartbeat_timeout
from realward_ros.rivals import Rivals
from realward_ros.robots import DRIVERS, policy_of
from realward_ros.topics import messages
from realward_ros.topics.inputs import twist_type
from realward_ros.topics.publishers import outlets

# From a sensor message to the command that answers it. One that a stall has held up for longer
# still counts, but only soon after a timely one: a policy that is always late cannot balance.
MAX_ANSWER_SECONDS, MAX_CAR_ANSWER_SECONDS, STALL_SECONDS = 0.07, 0.15, 0.3
PRIORITY = 20  # above the policy's, and below the 50 of the kernel's interrupt threads
PARTING_SECONDS, MAX_ENDING_SECONDS = 0.3, 15.0  # passive before it exits; to lie down or land


class DriverNode(node.Program):
    def __init__(self) -> None:
        super().__init__("driver_node")
        bundle = policy_of(self)
        own = "car" if bundle.manifest.robot_family == "car" else str(bundle.manifest.robot)
        robot = self.parameter("robot", "") or own
        if robot not in DRIVERS:
            raise InputError(f"There is no driver for {robot!r}. {suggest(robot, DRIVERS)}")
        record, velocity_type = self.parameter("record", ""), twist_type(self)
        self._dry_run = self.parameter("dry_run", False)
        timeout, real_time = heartbeat_timeout(self), self.parameter("real_time_priority", True)
        driver = self._driver = DRIVERS[robot](self, bundle, self._dry_run)
        try:
            self.refuse_unknown_parameters()
            channels = (*driver.sensors, *driver.wants)
            self._estop = EmergencyStop(self, driver, timeout, self._tick)
            self._rivals = Rivals(self, None if self._dry_run else driver.machine)
            self._recorder = open_recorder(record, bundle.manifest, channels, "driver")
        except InputError:
            driver.close()
            raise

        kind = "DRY RUN, sending nothing" if self._dry_run else "LIVE once armed"
        self.node.get_logger().info(f"{kind}, with {self.settings()}")
        self._id, self._wanted = node.bundle_id(bundle), {c.name: c for c in driver.wants}
        self._commands = bundle.manifest.commands
        self._times, self._latencies = LoopTimes(driver.rate_hz), Latencies()
        self._policy_problem, self._cause = "", ""
        self._mode = ""
        self._ending_since: float | None = None
        self._busy_at, self._timely_at = 0.0, -math.inf
        driver.vetoes = self._vetoes
        self._outlets = outlets(self, driver.sensors, bundle.manifest.rate_hz)
        self._modes = self.publisher(String, "mode", node.LATCHED)
        self._subscribe("joint_target", "joint_command", JointState, self._read_command)
        self._subscribe("steering_angle", "car_command", Joy, self._read_car_command)
        self._subscribe("flight_velocity", "cmd_vel", velocity_type, messages.read_twist)
        target = MultiDOFJointTrajectoryPoint
        self._subscribe("target_position", "target", target, messages.read_target)
        self.subscribe(String, "policy_problem", self._on_problem, node.LATCHED)
        for name, action in (("arm", self._arm), ("disarm", self._disarm)):
            self.node.create_service(Trigger, name, self._service(action))
        if hasattr(driver, "home"):
            self.node.create_service(Trigger, "home", self._service(driver.home))
        self.every(1 / driver.rate_hz, self._tick)
        self._offer_report = self.in_the_gaps(self._report)
        if real_time:
            self.hurry(PRIORITY)

    def finished(self) -> bool:
        if self._ending_since is None:
            return False
        now = time.monotonic()
        rested = now - max(self._busy_at, self._ending_since) > PARTING_SECONDS
        return rested or now - self._ending_since > MAX_ENDING_SECONDS

    def close(self) -> None:
        self._driver.close()
        self._rivals.close()
        if self._recorder:
            self._recorder.close()

    def _subscribe(
        self, channel: str, topic: str, kind: type, read: Callable[[Any], Values]
    ) -> None:
        def receive(message: Any) -> None:
            try:
                values = {k: v for k, v in read(message).items() if k in self._wanted}
            except InputError as error:
                self.ignore(topic, error)
                return
            self._driver.receive(values)
            if kind in (JointState, Joy):
                self._latencies.note(self._age_of(message))
                self._offer_report()
            if self._recorder:
                self._recorder.write(time.monotonic(), {**values, **self._driver.sent()})

        if channel in self._wanted:
            self.subscribe(kind, topic, receive)

    def _age_of(self, message: Any) -> float:
        return time.monotonic() - self.stamps.read_at(message.header.stamp)

    def _require_answer(self, message: Any, topic: str, max_age: float) -> None:
        node.require_sender(message, self._id)
        age, now = self._age_of(message), time.monotonic()
        if age <= max_age:
            self._timely_at = now
        elif max(age, now - self._timely_at) > max_age + STALL_SECONDS:
            self._latencies.note(min(age, 1.0))
            raise InputError(f"its stamp is not that of a recent {topic}")

    def _read_car_command(self, message: Any) -> Values:
        self._require_answer(message, "scene", MAX_CAR_ANSWER_SECONDS)
        return messages.read_packed(message, self._commands)

    def _read_command(self, message: Any) -> Values:
        self._require_answer(message, "joint_states", MAX_ANSWER_SECONDS)
        return messages.read_joints(message, ["joint_target"], self._wanted["joint_target"].labels)

    def _on_problem(self, message: Any) -> None:
        self._policy_problem = message.data

    def _tick(self) -> None:
        now = time.monotonic()
        if self.asked_to_end:
            self._ending_since = self._ending_since or now
            self._driver.disarm()  # on every tick, so that nothing can arm it again
        for fault in self._estop.silence():
            self._driver.report(fault)
        readings = self._driver.step()
        if self._rivals.may_speak:
            self._publish(readings, now)
        self._estop.update()
        self._times.note(now)
        status = self._driver.status()
        mode = HALTING if status.phase == HALTING else status.mode.value
        if self.asked_to_end and self._busy(status):
            self._busy_at = now
        if self._recorder:
            self._recorder.note_mode(now, mode)
            self._recorder.write(now, {**readings, **self._driver.sent()})
        if mode != self._mode and self._rivals.may_speak:
            self._mode = mode
            self._modes.publish(String(data=mode))
            self._cause = "; ".join(self._upstream())
            self._report()

    def _busy(self, status: Status) -> bool:
        """Whether the robot still needs its driver. An emergency stop never goes passive."""
        if self._driver.estopped:
            return status.heard and not self._dry_run and bool(self._driver.unconfirmed_stop())
        return status.mode is not Mode.PASSIVE

    def _publish(self, readings: Values, read_at: float) -> None:
        stamp = self.node.get_clock().now().to_msg()
        self.stamps.note(stamp, read_at)
        for outlet in self._outlets:
            outlet.offer(readings, read_at, stamp)

    def _service(self, action: Callable[[], list[Fault]]) -> Callable[[Any, Any], Any]:
        def serve(_: Any, response: Any) -> Any:
            refusals = [fault.message for fault in action()]
            response.success = not refusals
            reasons = "; ".join([*refusals, *self._upstream()])
            response.message = reasons if refusals else self._driver.status().phase
            return response

        return serve

    def _vetoes(self) -> list[Fault]:
        if self.asked_to_end:
            return [Fault("mode", "the driver is shutting down")]
        return [*self._estop.blockers(), *self._rivals.find()]

    def _arm(self) -> list[Fault]:
        if vetoes := self._vetoes():
            return [*vetoes, *self._driver.status().blockers]
        return self._driver.arm()

    def _disarm(self) -> list[Fault]:
        self._driver.disarm()
        return self._estop.blockers()[:1] if self._driver.estopped else []

    def _upstream(self) -> list[str]:
        """Why commands may not be reaching the driver."""
        refusal, when = self.ignored
        recent = refusal if time.monotonic() - when < 1 else ""
        return [*filter(None, [self._policy_problem, recent])]

    def _report(self) -> None:
        rivals = self._rivals.find()
        for fault in rivals:
            self._driver.report(fault)
        status, now = self._driver.status(), time.monotonic()
        faults = "; ".join(fault.message for fault in status.faults)
        faults = f"{faults} ({self._cause})" if faults and self._cause not in faults else faults
        warnings = [*status.warnings, *self._upstream()]
        if self._recorder and self._recorder.problem:
            warnings.append(self._recorder.problem)
        level, message = DiagnosticStatus.OK, status.phase
        passive = status.mode is Mode.PASSIVE
        if stop := self._estop.state():
            level, message = DiagnosticStatus.ERROR, stop
        elif not passive and faults:
            level, message = DiagnosticStatus.ERROR, f"{message}: {faults}"
        elif passive and (blockers := [*self._estop.blockers(), *rivals, *status.blockers]):
            reasons = "; ".join([*(fault.message for fault in blockers), *warnings])
            level, message = DiagnosticStatus.ERROR, f"cannot arm: {reasons}"
        elif status.phase == Mode.PASSIVE.value:
            message = (
                f"ready to arm; the last stop was because {faults}" if faults else "ready to arm"
            )
        elif warnings:
            level, message = DiagnosticStatus.WARN, f"{message}: {'; '.join(warnings)}"
        values = {"mode": status.mode.value, "phase": status.phase, "faults": faults}
        values |= {"bundle": self._id, **node.loop_figures(self._times, now), **status.details}
        if self._wanted.keys() & {"joint_target", "steering_angle"}:
            for percent in (50, 99):
                values[f"latency p{percent} (ms)"] = (
                    f"{1e3 * self._latencies.percentile(percent):.2f}"
                )
        self.diagnose(level, message, values)


def main() -> None:
    node.run("driver_node", DriverNode, shared_memory=False)


if __name__ == "__main__":
    main()
