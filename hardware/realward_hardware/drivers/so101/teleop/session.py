"""A teleoperation session: what each key does, and what ends an episode."""

from collections.abc import Callable

from realward_hardware.channels import Array
from realward_hardware.drivers.so101.driver import So101Driver
from realward_hardware.drivers.so101.leader import Leader
from realward_hardware.drivers.so101.teleop.cameras import CameraWatch
from realward_hardware.drivers.so101.teleop.recorder import EpisodeRecorder
from realward_hardware.robots.arm import JOINT_POSITION, JOINT_TARGET, RATE_HZ
from realward_hardware.safety.latch import StoredStop
from realward_hardware.safety.supervisor import Fault, Mode

KEYS = (
    "f follow   s start an episode   k keep it   d discard it   p park   q quit\n"
    "SPACE emergency stop   r reset it"
)
MAX_LATENESS = 2 / RATE_HZ  # s: a dataset's frames are taken to be evenly spaced


class Session:
    """Makes the follower track the leader, and records episodes. Only a key starts the arm."""

    def __init__(
        self,
        leader: Leader,
        follower: So101Driver,
        cameras: CameraWatch,
        recorder: EpisodeRecorder | None,
        clock: Callable[[], float],
        say: Callable[[str], None],
    ) -> None:
        self._leader, self._follower, self._cameras = leader, follower, cameras
        self._recorder, self._clock, self._say = recorder, clock, say
        self._stop = StoredStop(follower)
        self._position: Array | None = None
        self._faults: list[Fault] = []  # of the leader and the cameras
        self._due: float | None = None  # the next frame's time, during an episode
        self._frames, self._said, self._quitting = 0, Mode.PASSIVE.value, False
        self._actions = {
            "f": self._follow,
            "s": self._start,
            "k": self._keep,
            "d": self._discard,
            " ": self._estop,
            "r": self._reset,
            "p": self._park,
            "q": self._quit,
        }

    @property
    def recording(self) -> bool:
        """Whether an episode is in progress."""
        return self._due is not None

    @property
    def finished(self) -> bool:
        """Whether the user has quit, and the follower is passive or emergency-stopped."""
        follower = self._follower
        return self._quitting and (follower.estopped or follower.status().mode is Mode.PASSIVE)

    def blockers(self) -> list[Fault]:
        """Why the follower cannot begin to follow."""
        return self._faults or self._follower.status().blockers

    def press(self, key: str) -> None:
        """Do what a key in KEYS asks for. Other keys are ignored."""
        if action := self._actions.get(key.lower()):
            action()

    def hold(self) -> None:
        """Hold the follower where it is, for a program that is ending. It latches no stop."""
        self._follower.report(Fault("hold", "the program is ending"))

    def step(self) -> None:
        """Pass the leader's pose on, and record. Call it at the driver's rate; it never blocks."""
        follower, pose = self._follower, self._leader.step()
        now = self._clock()
        self._faults = self._cameras.step(now)
        if pose is None:
            # With their own kinds, the follower would take these for its faults, and not park.
            problems = self._leader.problems()
            self._faults += [Fault("leader", f"on the leader, {p.message}") for p in problems]
        else:
            follower.receive({JOINT_TARGET.name: pose})
        for fault in self._faults:
            follower.report(fault)
        self._position = follower.step().get(JOINT_POSITION.name, self._position)
        status = follower.status()
        if status.phase != self._said:
            self._said = status.phase
            phase = "following" if status.mode is Mode.ACTIVE else status.phase
            causes = f" It stopped because {reasons(status.faults)}." if status.faults else ""
            key = "r" if follower.estopped else "p"
            advice = f" Press {key}, and then f to go on." if phase == Mode.SAFE_STOP.value else ""
            self._say(f"The follower: {phase}.{causes}{advice}")
        self._record(now, status.mode)
        while self._recorder and self._recorder.messages:
            self._say(self._recorder.messages.popleft())

    def _record(self, now: float, mode: Mode) -> None:
        if self._due is None or not self._recorder:
            return
        if mode is not Mode.ACTIVE:
            self._drop("the follower stopped")
        elif problem := self._recorder.problem:
            self._drop(problem)
        elif now - self._due > MAX_LATENESS:
            self._drop(f"the control loop was held up for {now - self._due:.2f} s")
        elif now >= self._due - 0.5 / self._follower.rate_hz:
            assert self._position is not None and self._follower.goal is not None
            self._recorder.add(self._position, self._follower.goal, self._cameras.images)
            self._due, self._frames = self._due + 1 / RATE_HZ, self._frames + 1

    def _follow(self) -> None:
        if self._quitting:
            return
        if refusals := self._stop.blockers() or self._faults or self._follower.arm():
            self._say(f"Cannot follow: {reasons(refusals)}.")

    def _estop(self) -> None:
        self._quitting = False
        self._follower.estop()
        self._stop.update()
        if self._stop.problem:
            self._say(f"Stopping, but {self._stop.problem}.")

    def _reset(self) -> None:
        if self._stop.blockers() and not self._stop.reset():
            self._say("The emergency stop is reset.")

    def _start(self) -> None:
        if not self._recorder:
            self._say("Nothing is recorded without --out and --task.")
        elif self._follower.status().mode is not Mode.ACTIVE:
            self._say("An episode can start once the follower is following.")
        elif not self.recording:
            self._due, self._frames = self._clock() + 1 / self._follower.rate_hz, 0
            self._say("Recording.")

    def _keep(self) -> None:
        if not (self._recorder and self.recording and self._frames):
            self._say("There is no episode to keep.")
            return
        self._due = None
        self._recorder.keep()
        self._say(f"Keeping {self._frames / RATE_HZ:.1f} s.")

    def _discard(self) -> None:
        self._drop("you asked")

    def _drop(self, cause: str) -> None:
        if self._recorder and self.recording:
            self._due = None
            self._recorder.discard()
            self._say(f"The episode is discarded: {cause}.")

    def _park(self) -> None:
        if self.recording:
            self._say("First keep or discard the episode.")
        else:
            self._follower.disarm()

    def _quit(self) -> None:
        self._park()
        self._quitting = not self.recording


def reasons(faults: list[Fault]) -> str:
    """The faults' messages, joined into one clause."""
    return "; ".join(fault.message for fault in faults)
