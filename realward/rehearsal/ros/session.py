"""One launch of a robot's launch file against its twin, on loopback, with an operator."""

import contextlib
import json
import os
import secrets
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from realward import registry
from realward.rehearsal.ros import launch_file, loopback, real_time
from realward.rehearsal.ros.cpu_idle_guard import cores_awake
from realward.rehearsal.ros.stalls import Stalls
from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.safety.supervisor import Mode

if TYPE_CHECKING:
    from realward.rehearsal.ros.operator import Operator

START_SECONDS, ARMING_SECONDS, END_SECONDS = 90.0, 30.0, 20.0
LOAD_SECONDS = 600.0  # of a model, with a download


@dataclass(frozen=True)
class Launch:
    """One start of a robot's launch file, against its twin."""

    robot: str
    arguments: Mapping[str, str]
    twin: Mapping[str, Any] = field(default_factory=dict)  # settings, by key of `realward twin`
    plugins: Sequence[str] = ()  # which the twin's process needs, as it does `moved`
    moved: Sequence[str] = ()
    limits: Mapping[str, object] = field(default_factory=dict)  # the driver's parameters
    inference: Mapping[str, object] = field(default_factory=dict)  # those of inference_node
    stalls: Stalls | None = None

    def changed(self, arguments: Mapping[str, str] | None = None, **twin: Any) -> "Launch":
        """This launch with further arguments, and further settings of its twin."""
        arguments = {**self.arguments, **(arguments or {})}
        return replace(self, arguments=arguments, twin={**self.twin, **twin})


@dataclass(frozen=True)
class Run:
    """What one launch of a mission left behind. Times are those of the monotonic clock."""

    log: dict[str, Array]  # the twin's true states
    began: float
    ended: float  # at Ctrl-C
    reports: Mapping[str, Mapping[str, str]]  # each node's diagnostics, then
    last_faults: str  # the driver's, when it had brought the robot down

    @property
    def during(self) -> Array:
        """Which rows of the log belong to the mission."""
        return (self.log["time"] >= self.began) & (self.log["time"] <= self.ended)

    @property
    def stopped(self) -> bool:
        """Whether the supervisor had taken control from the policy by the mission's end."""
        return self.reports["driver_node"]["mode"] != Mode.ACTIVE.value

    @property
    def stops(self) -> list[str]:
        """Why the supervisor stopped the robot, during the mission or after it, if it did."""
        if self.stopped:
            return [f"The supervisor stopped it: {self.reports['driver_node']['faults']}."]
        if self.last_faults:
            return [f"On its way down, the supervisor stopped it: {self.last_faults}."]
        return []


class Process(subprocess.Popen[bytes]):
    """A process of a launch."""

    def kill(self) -> None:
        """Kill it, and remove the shared memory that Fast DDS then leaves behind."""
        running = self.poll() is None
        files = Path(f"/proc/{self.pid}/fd").glob("*") if running else ()
        links = [Path(os.path.realpath(file)) for file in files]
        super().kill()
        for lock in links:
            if lock.match("/dev/shm/fast*_el") and "_port" not in lock.name:
                lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)
                lock.unlink(missing_ok=True)


class Session:
    """The running processes of one launch, and the operator who watches them."""

    def __init__(self, scratch: Path, operator: "Operator") -> None:
        self.scratch, self.operator = scratch, operator
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, command: Sequence[str]) -> None:
        """Start a process, whose output goes to a file in `scratch`."""
        with (self.scratch / f"{name}.log").open("ab") as log:
            self.processes[name] = Process(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def restart(self, name: str) -> None:
        """Start again a node that has been killed."""
        self.processes[name].wait()
        self.operator.diagnostics[name] = {}
        self.start(name, self.processes[name].args)  # type: ignore[arg-type]

    def active(self) -> bool:
        """Whether the policy is in control."""
        return self.operator.mode == Mode.ACTIVE.value

    def output_of(self, name: str) -> str:
        """All that a process has printed."""
        return (self.scratch / f"{name}.log").read_text(errors="replace")

    def expect(self, what: str, seconds: float, condition: Callable[[], object]) -> None:
        """Wait for a condition. Raises CheckError if it takes too long, or a process ends."""

        def dead() -> list[str]:
            return [name for name, process in self.processes.items() if process.poll() is not None]

        self.operator.wait(seconds, lambda: condition() or dead())
        for name in dead():
            raise CheckError(f"{name} ended before {what}:\n{self.output_of(name)[-1500:]}")
        if not condition():
            said = self.operator.says() or "nothing"
            if model := self.operator.says("inference_node"):
                said += f". inference_node says: {model}"
            raise CheckError(
                f"It was more than {seconds:g} s before {what}. The driver says: {said}"
            )

    def arm(self) -> None:
        """Arm the robot when it is ready, and return once its policy is in control."""
        operator = self.operator
        self.expect("it was ready", START_SECONDS, lambda: operator.says().startswith("ready"))
        accepted, reason = operator.call("arm")
        if not accepted:
            raise CheckError(f"Arming was refused: {reason}.")

        before = operator.diagnostics["driver_node"]  # which may name the last stop's faults

        def failed() -> bool:
            report = operator.diagnostics["driver_node"]
            return bool(report["faults"]) and not (before["faults"] and report["mode"] == "passive")

        self.expect("it was active", ARMING_SECONDS, lambda: self.active() or failed())
        if failed():
            raise CheckError(f"It did not get going. The driver says: {operator.says()}")

    def finish(self, began: float) -> Run:
        """End, with Ctrl-C, the mission that `began` at this time."""
        ended, diagnostics = time.monotonic(), self.operator.diagnostics
        if not self.active():
            self.operator.await_report()
        reports, log = dict(diagnostics), self.interrupt()
        return Run(log, began, ended, reports, diagnostics["driver_node"]["faults"])

    def interrupt(self) -> dict[str, Array]:
        """Press Ctrl-C, which reaches every process at once. Returns the twin's true states."""
        running = {name: p for name, p in self.processes.items() if p.poll() is None}
        for process in running.values():
            process.send_signal(signal.SIGINT)
        self.operator.wait(END_SECONDS, lambda: all(p.poll() is not None for p in running.values()))
        for name, process in (running | {"twin": self.processes["twin"]}).items():
            # tf_node runs only on an idle core, so on a busy machine it may not have had its turn.
            if process.poll() not in ((0, None) if name == "tf_node" else (0,)):
                raise CheckError(f"{name} did not end well:\n{self.output_of(name)[-1500:]}")
        with np.load(self.scratch / real_time.LOG) as log:
            return dict(log)

    def kill(self) -> None:
        """Kill every process that is left."""
        for process in self.processes.values():
            process.kill()
            process.wait()


@contextlib.contextmanager
def launched(launch: Launch) -> Iterator[Session]:
    """Start the launch, under a new namespace from which no real driver can be reached."""
    from realward.rehearsal.ros.operator import Operator  # it needs ROS 2

    namespace = f"/rehearsal_{secrets.token_hex(4)}"
    ros_domain, twin_domain = loopback.spare_domains()
    wiring = registry.resolve(registry.merged("robots")[launch.robot].wiring)
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="realward-")))
        stack.enter_context(loopback.environment(ros_domain, scratch))
        stack.enter_context(cores_awake())
        session = Session(scratch, stack.enter_context(contextlib.closing(Operator(namespace))))
        stack.callback(session.kill)
        place = wiring.private_address(scratch, twin_domain)
        keys = hand_over(launch, scratch)
        arguments = {"namespace": namespace, "twin": keys, **place, **launch.arguments}
        if launch.limits or launch.inference:
            sections = {"/**/driver_node": launch.limits, "/**/inference_node": launch.inference}
            arguments["parameters"] = launch_file.write_sections(scratch / "limits.yaml", sections)
        texts = {name: str(value) for name, value in arguments.items()}
        path = launch_file.path_of(launch.robot)
        for name, command in launch_file.commands(path, texts, scratch).items():
            session.start(name, command)
        if launch.stalls:
            stack.enter_context(launch.stalls.during(session.processes, scratch, session.active))
        yield session


def hand_over(launch: Launch, scratch: Path) -> str:
    """Leave the twin's settings in `scratch`, and give the keys that lead its process to them."""
    text = json.dumps(launch.twin, default=lambda settings: settings.model_dump(mode="json"))
    (scratch / real_time.SETTINGS).write_text(text, encoding="utf-8")
    words = [f"control={scratch}", f"plugins={list(launch.plugins)}"]
    return shlex.join([*words, *(f"moved={path}" for path in launch.moved)])
