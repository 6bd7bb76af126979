"""`policy_node`: runs any bundle. Its channels decide the topics. It never touches a motor."""

import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String

from realward_hardware.channels import Array, Values
from realward_hardware.chunks import PolicyPlayer
from realward_hardware.pacing import LoopTimes, Pacer
from realward_hardware.recording import open_recorder
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.supervisor import HALTING, Mode
from realward_hardware.sentences import open_encoder
from realward_hardware.velocity_command import MAX_ACCELERATION, VELOCITY, CommandRamp
from realward_ros import node
from realward_ros.topics import messages
from realward_ros.topics.inputs import Inputs
from realward_ros.topics.table import Table
from realward_ros.topics.topic import Sender

MAX_INPUT_AGE, MAX_ENDING_SECONDS = 0.07, 3.0
MAX_GAP_SECONDS, MAX_GAP_STEPS = 0.5, 10  # after a gap past both, its memory is out of date
LOOSEST = {"max_input_age": 1.0, "max_acceleration": 20.0, "max_speed": 5.0}
PRIORITY = 10
IN_CONTROL = (Mode.ACTIVE.value, HALTING)


class PolicyNode(node.Program):
    """Steps a policy on its inputs, and falls silent when one is stale or invalid."""

    def __init__(self) -> None:
        super().__init__("policy_node")
        bundle = self.bundle()
        manifest = self._manifest = bundle.manifest
        self._id, self._provider = node.bundle_id(bundle), self.parameter("provider", "cpu")
        self._policy = PolicyRunner(bundle, self._provider)
        self._player = PolicyPlayer(manifest, self._infer)
        usual_age = max(MAX_INPUT_AGE, (manifest.chunk_steps or 2) / manifest.rate_hz)
        oldest = max(LOOSEST["max_input_age"], usual_age)
        max_age, encode = self.positive("max_input_age", usual_age, oldest), None
        if manifest.encoder:
            encode = open_encoder(manifest, self.parameter("encoder", "")).encode
        table = Table(self, manifest)
        self._inputs = Inputs(self, table, manifest.inputs, max_age, encode)
        self._ramp = CommandRamp(
            manifest,
            self.positive("max_acceleration", MAX_ACCELERATION, LOOSEST["max_acceleration"]),
            self._max_speed(),
        )
        record, real_time = self.parameter("record", ""), self.parameter("real_time_priority", True)
        urdf = self.parameter("urdf", "")  # for the recording
        self.refuse_unknown_parameters()
        channels = (*manifest.inputs, *manifest.outputs)
        self._recorder = open_recorder(record, manifest, channels, "policy", urdf)

        if manifest.warning:
            self.node.get_logger().warning(manifest.warning)
        self._outputs = [
            (self.publisher(binding.topic.kind, binding.topic.name), binding)
            for binding in table.bind(manifest.commands, Sender.POLICY)
        ]
        self._problems = self.publisher(String, "policy_problem", node.LATCHED)
        self.subscribe(String, "mode", self._on_mode, node.LATCHED)
        self._mode, self._failure = Mode.ACTIVE.value, ""  # without a driver, it simply runs
        self._pacer, self._times = Pacer(manifest.rate_hz), LoopTimes(manifest.rate_hz)
        self._now, self._stepping, self._has_driver = 0.0, False, False
        self._answered_at = 0.0
        self._ending_since: float | None = None
        for source in self._inputs.sensors[-1:]:
            source.on_message = lambda: self._step(on_message=True)
        if self._inputs.sensors:  # for one that is slow or late
            self.every(0.5 / manifest.rate_hz, lambda: self._step(on_message=False))
        else:
            self.every(1 / manifest.rate_hz, lambda: self._step(on_message=True))
        self._offer_report = self.schedule_reports(self._report)
        if real_time:
            self.raise_priority(PRIORITY)

    def finished(self) -> bool:
        """Return whether, after Ctrl-C, the driver no longer needs the policy to halt the robot."""
        if not self.asked_to_end:
            return False
        now = time.monotonic()
        self._ending_since = self._ending_since or now
        needed = self._has_driver and self._mode in IN_CONTROL
        return not needed or now - self._ending_since > MAX_ENDING_SECONDS

    def close(self) -> None:
        """Finish the recording."""
        if self._recorder:
            self._recorder.close()

    def _max_speed(self) -> float:
        most = LOOSEST["max_speed"]
        commanded = any(channel.name == VELOCITY for channel in self._manifest.inputs)
        return self.positive("max_speed", most, most) if commanded else most

    def _on_mode(self, message: Any) -> None:
        self._mode, self._has_driver = message.data, True
        if self._mode != HALTING:
            self._forget()

    def _forget(self) -> None:
        self._policy.reset()
        self._player.clear()
        self._ramp.reset()

    def _step(self, on_message: bool) -> None:
        now = self._now = time.monotonic()
        if not self._pacer.take(now, on_message):
            return
        was_stepping, self._stepping = self._stepping, False
        if now - self._answered_at > max(MAX_GAP_SECONDS, MAX_GAP_STEPS / self._manifest.rate_hz):
            self._forget()
        if (inputs := self._inputs.values(now)) is not None:
            self._stepping = self._answer(inputs, now)
        # Its memory assumes that its commands were carried out, one after the other.
        if self._mode not in IN_CONTROL or self._failure:
            self._forget()
        if was_stepping != self._stepping:
            self._report()
        self._offer_report()

    def _answer(self, inputs: dict[str, Array], now: float) -> bool:
        sensors = self._inputs.sensors
        if VELOCITY in inputs:
            following = self._mode == Mode.ACTIVE.value and not self.asked_to_end
            wanted = inputs[VELOCITY]
            inputs[VELOCITY] = self._ramp.step(wanted) if following else self._ramp.halt()
        try:
            commands = self._player.step(
                inputs, min((s.arrived for s in sensors), default=now), now
            )
            if commands is None:
                raise ValueError("its action chunk ran out")
            if not all(np.isfinite(value).all() for value in commands.values()):
                raise ValueError("it gave NaN or infinity")
        except Exception as error:  # silence is what makes the driver go safe
            self._failure = f"the policy failed: {error}"
            return False
        for publisher, binding in self._outputs:
            message = binding.write(commands)
            messages.set_header(message, sensors[-1].stamp if sensors else None, self._id)
            publisher.publish(message)
        self._failure, self._answered_at = "", now
        self._times.note(now)
        return True

    def _infer(self, inputs: Values) -> dict[str, Array]:
        state, outputs = self._policy.state, self._policy.step(inputs)
        if self._recorder:
            self._recorder.note_mode(self._now, self._mode)
            arrivals = self._inputs.arrivals(self._now)
            self._recorder.write_step(self._now, inputs, state, outputs, arrivals)
        return outputs

    def _report(self) -> None:
        now = time.monotonic()
        problem = "; ".join(self._inputs.problems(now)) or self._failure
        self._problems.publish(String(data=problem))
        values = {"bundle": self._id, "provider": self._provider}
        recording = self._recorder.problem if self._recorder else ""
        warning = "; ".join(filter(None, [*self._inputs.warnings(now), recording]))
        level = DiagnosticStatus.WARN if warning else DiagnosticStatus.OK
        self.diagnose(
            DiagnosticStatus.ERROR if problem else level,
            problem or warning or "running",
            values | node.loop_metrics(self._times, now),
        )


def main() -> None:
    """Run `policy_node`."""
    node.run("policy_node", PolicyNode)


if __name__ == "__main__":
    main()
