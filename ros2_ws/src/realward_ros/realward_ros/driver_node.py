"""`driver_node`: talks to a robot or its twin, and holds the supervisor."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String
from std_srvs.srv import Trigger

from realward_hardware.bundle import Bundle
from realward_hardware.channels import Values
from realward_hardware.drivers import Driver, Status, find_driver
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.pacing import Latencies, LoopTimes
from realward_hardware.recording import open_recorder
from realward_hardware.safety.supervisor import HALTING, Fault, Mode
from realward_ros import node
from realward_ros.emergency_stop import EmergencyStop, heartbeat_timeout
from realward_ros.rivals import Rivals
from realward_ros.topics import messages
from realward_ros.topics.publishers import publishers
from realward_ros.topics.table import Table
from realward_ros.topics.topic import Binding, Sender

# From a sensor message to the command that answers it. One that a stall has held up for longer
# still counts, but only soon after a timely one: a policy that is always late cannot balance.
MAX_ANSWER_SECONDS, STALL_SECONDS = 0.07, 0.3
PRIORITY = 20  # above the policy's, and below the 50 of the kernel's interrupt threads
PARTING_SECONDS, MAX_ENDING_SECONDS = 0.3, 15.0  # passive before it exits; to lie down or land


def _driver_and_bundle(program: node.Program) -> tuple[Callable[..., Driver], Bundle]:
    """The driver cannot open a checkpoint, so its plugin gives a `checkpoint_bundle` instead."""
    robot = program.parameter("robot", "")
    if not program.checkpoint():
        bundle = program.bundle()
        names = [robot] if robot else [bundle.manifest.robot, bundle.manifest.robot_family]
        return find_driver(*map(str, names)), bundle
    if not robot:
        raise InputError("With a checkpoint, the parameter robot is needed.")
    open_driver = find_driver(robot)
    if not hasattr(open_driver, "checkpoint_bundle"):
        raise InputError(f"The driver of {robot!r} needs a bundle, and not a checkpoint.")
    return open_driver, open_driver.checkpoint_bundle


def _bind_wants(table: Table, driver: Driver, manifest: Manifest) -> list[Binding]:
    """What the policy gives, and what no user's topic carries, must come as a policy's command."""
    wanted = {channel.name: channel for channel in driver.wants}
    commands = [wanted.pop(c.name) for c in manifest.commands if c.name in wanted]
    from_user = table.bind(wanted.values(), Sender.USER, generic=False)
    bound = {channel for binding in from_user for channel in binding.channels}
    commands += [channel for channel in wanted.values() if channel not in bound]
    return [*table.bind(commands, Sender.POLICY), *from_user]


class DriverNode(node.Program):
    """Steps a driver, publishes its readings and status, and offers its services."""

    def __init__(self) -> None:
        super().__init__("driver_node")
        open_driver, bundle = _driver_and_bundle(self)
        record, table = self.parameter("record", ""), Table(self, bundle.manifest)
        self._dry_run, urdf = self.parameter("dry_run", False), self.parameter("urdf", "")
        timeout, real_time = heartbeat_timeout(self), self.parameter("real_time_priority", True)
        driver = self._driver = open_driver(self, bundle, self._dry_run)
        wants = _bind_wants(table, driver, bundle.manifest)
        self._commanded = any(binding.topic.sender is Sender.POLICY for binding in wants)
        topics = (*table.topics, *(binding.topic for binding in wants))
        commands = dict.fromkeys(topic.name for topic in topics if topic.sender is Sender.POLICY)
        try:
            self.refuse_unknown_parameters()
            channels = (*driver.sensors, *driver.wants)
            self._estop = EmergencyStop(self, driver, timeout, self._tick)
            self._rivals = Rivals(self, commands, None if self._dry_run else driver.machine)
            self._recorder = open_recorder(record, bundle.manifest, channels, "driver", urdf)
        except InputError:
            driver.close()
            raise

        kind = "DRY RUN, sending nothing" if self._dry_run else "LIVE once armed"
        self.node.get_logger().info(f"{kind}, with {self.settings()}")
        self._id = node.bundle_id(bundle)
        self._times, self._latencies = LoopTimes(driver.rate_hz), Latencies()
        self._policy_problem, self._cause = "", ""
        self._mode = ""
        self._ending_since: float | None = None
        self._busy_at, self._timely_at = 0.0, -math.inf
        driver.vetoes = self._vetoes
        self._publishers = publishers(self, table, driver.sensors, bundle.manifest)
        self._modes = self.publisher(String, "mode", node.LATCHED)
        for binding in wants:
            self.subscribe(binding.topic.kind, binding.topic.name, partial(self._receive, binding))
        self.subscribe(String, "policy_problem", self._on_problem, node.LATCHED)
        services = {**driver.services(), "arm": self._arm, "disarm": self._disarm}
        for name, action in services.items():
            self.node.create_service(Trigger, name, self._service(action))
        self.every(1 / driver.rate_hz, self._tick)
        self._offer_report = self.schedule_reports(self._report)
        if real_time:
            self.raise_priority(PRIORITY)

    def finished(self) -> bool:
        """Return whether the robot has come down after Ctrl-C, or has run out of time to."""
        if self._ending_since is None:
            return False
        now = time.monotonic()
        rested = now - max(self._busy_at, self._ending_since) > PARTING_SECONDS
        return rested or now - self._ending_since > MAX_ENDING_SECONDS

    def close(self) -> None:
        """Close the driver, the claim on the robot and the recording."""
        self._driver.close()
        self._rivals.close()
        if self._recorder:
            self._recorder.close()

    def _receive(self, binding: Binding, message: Any) -> None:
        is_command, header = binding.topic.sender is Sender.POLICY, messages.header_of(message)
        try:
            if is_command:
                self._require_answer(header, binding.topic.max_age or MAX_ANSWER_SECONDS)
            values = binding.read(message)
        except InputError as error:
            self.ignore(binding.topic.name, error)
            return
        self._driver.receive(values)
        if is_command:
            self._latencies.note(self._age_of(header))
            self._offer_report()
        if self._recorder:
            self._recorder.write(time.monotonic(), {**values, **self._driver.sent()})

    def _age_of(self, header: Any) -> float:
        return time.monotonic() - self.stamps.read_at(header.stamp)

    def _require_answer(self, header: Any, max_age: float) -> None:
        node.require_sender(header, self._id)
        age, now = self._age_of(header), time.monotonic()
        if age <= max_age:
            self._timely_at = now
        elif max(age, now - self._timely_at) > max_age + STALL_SECONDS:
            self._latencies.note(min(age, 1.0))
            answered = next(reversed(self._publishers), "reading")
            raise InputError(f"its stamp is not that of a recent {answered}")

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
        for publisher in self._publishers.values():
            publisher.offer(readings, read_at, stamp)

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
        values |= {"bundle": self._id, **node.loop_metrics(self._times, now), **status.details}
        if self._commanded:
            for percent in (50, 99):
                values[f"latency p{percent} (ms)"] = (
                    f"{1e3 * self._latencies.percentile(percent):.2f}"
                )
        self.diagnose(level, message, values)


def main() -> None:
    """Run `driver_node`."""
    node.run("driver_node", DriverNode, shared_memory=False)


if __name__ == "__main__":
    main()
