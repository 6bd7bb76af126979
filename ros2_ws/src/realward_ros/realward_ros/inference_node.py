"""`inference_node`: serves a slow model, on the robot or another host. It never touches a motor."""

import time

from diagnostic_msgs.msg import DiagnosticStatus
from std_msgs.msg import String

from realward_hardware.errors import InputError
from realward_hardware.plugins import load_plugin, plugin_names
from realward_ros import node
from realward_ros.slow_work import Work

POLL_SECONDS = 0.01
GROUP = "realward.inference"
"""Each entry point is a kind of `Work`, and is named after the parameter that asks for it."""


def _work_of(program: node.Program) -> Work:
    names = plugin_names(GROUP)
    for name in names:
        if program.parameter(name, ""):
            return load_plugin(GROUP, name)(program)
    raise InputError(f"One of these parameters is needed: {', '.join(names)}.")


class InferenceNode(node.Program):
    """Keeps a slow model supplied with questions, and reports how it is doing."""

    def __init__(self) -> None:
        super().__init__("inference_node")
        work = self._work = _work_of(self)
        topic = work.problem_topic
        self._problems = self.publisher(String, topic, node.LATCHED) if topic else None
        self._failure, self._unusable, self._healthy = "", 0, False
        self._warning = ""
        self.every(POLL_SECONDS, self._poll)
        self.every(node.DIAGNOSTICS_SECONDS, self._report)

    def close(self) -> None:
        """End the model's process."""
        self._work.close()

    def _poll(self) -> None:
        work, service = self._work, self._work.service
        counts, warned = service.statistics(), self._warning
        self._warning = work.warning(time.monotonic())
        for answer in service.collect():
            try:
                if answer.error:
                    raise InputError(answer.error)
                work.use(answer)
                self._failure = ""
            except InputError as error:
                self._failure, self._unusable = f"the model failed: {error}", self._unusable + 1
        now = time.monotonic()
        if service.ready and not (self._warning or counts.queue_depth + counts.in_flight):
            work.ask(now)
        was_healthy = self._healthy
        self._healthy = service.ready and not (self._failure or work.starved(now))
        if (self._healthy, self._warning) != (was_healthy, warned):
            self._report()

    def _report(self) -> None:
        service = self._work.service
        problems, counts = self._work.problems(time.monotonic()), service.statistics()
        if not service.ready:
            cause = service.last_problem
            problems.insert(
                0, f"the model is restarting: {cause}" if cause else "the model is loading"
            )
        problem = "; ".join(problems) or self._failure
        if self._problems:
            self._problems.publish(String(data=problem))
        metrics = {
            "queue depth": counts.queue_depth,
            "in flight": counts.in_flight,
            "answers": counts.answered + counts.failed,
            "unusable": self._unusable,
            "dropped": counts.dropped,
            "lost": counts.lost,
            "restarts": counts.restarts,
            "mean answer age (ms)": round(1e3 * counts.mean_answer_age),
            "max answer age (ms)": round(1e3 * counts.max_answer_age),
            "model pid": " ".join(map(str, service.pids)),
        }
        level = DiagnosticStatus.WARN if self._warning else DiagnosticStatus.OK
        self.diagnose(
            DiagnosticStatus.ERROR if problem else level,
            problem or self._warning or "running",
            {name: str(value) for name, value in metrics.items()} | self._work.details(),
        )


def main() -> None:
    """Run `inference_node`."""
    node.run("inference_node", InferenceNode)


if __name__ == "__main__":
    main()
