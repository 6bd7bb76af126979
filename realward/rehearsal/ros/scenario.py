"""What a robot is asked to do through ROS 2, which faults it meets, and how it is judged."""

import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from typing_extensions import override

from realward.artifacts.sources import Source
from realward.experiment.settings import seed_for
from realward.rehearsal.mission import Mission, require_kind
from realward.rehearsal.regulate import ERROR, RegulateMission, error_sizes, try_out
from realward.rehearsal.ros import RECORDING
from realward.rehearsal.ros.session import Launch, Run, Session
from realward.rehearsal.ros.trial import Reaction, Trial, stays_safe
from realward.rehearsal.settings import RehearseSettings
from realward_hardware.bundle import Bundle
from realward_hardware.channels import Array
from realward_hardware.user_files import user_path
from realward_sim.interfaces import Evaluation, Scene
from realward_sim.interfaces.scene import find_scene

COMMON_FAULTS = ("stale_sensor", "nan_sensor", "link_lost", "estop")
SUDDEN = ("estop", "nan_sensor")  # there is nothing to ride out
MAX_REACTION, MAX_SUDDEN_REACTION = 0.2, 0.03  # s
MOVING_SECONDS = 1.0  # before a fault


@dataclass(frozen=True)
class Rehearsal:
    """What `rehearse` was asked for."""

    settings: RehearseSettings
    source: Source
    robot: str | None = None  # with ros=true: its name among those that have a driver
    moved: Sequence[str] = ()  # where the policy's large inputs are now
    given: Collection[str] = ()  # the names of the keys that the user typed


class Scenario(ABC):
    """One robot's part in `rehearse ros=true`. Only the mission and its score have no default."""

    settings_class: ClassVar[type[RehearseSettings]] = RehearseSettings
    mission_class: ClassVar[type] = Mission
    twin_class: ClassVar[type] = object
    faults: ClassVar[tuple[str, ...]] = (*COMMON_FAULTS, "policy_killed")
    """Those that must end in the safe action. The settings name those that it must ride out."""
    policy_node: ClassVar[str | None] = "policy_node"  # None if the policy runs on board, as C
    outages: ClassVar[tuple[str, ...]] = ("policy_killed",)  # the policy must restart after these
    rearms: ClassVar[bool] = False  # whether all faults share a launch, with an arming for each
    stalls_metric: ClassVar[str] = "stalls_ridden_out"
    traced: ClassVar[tuple[str, str]]  # the name and the unit of `trace`

    def __init__(self, rehearsal: Rehearsal, bundle: Bundle | None, folder: Path) -> None:
        """Without a `bundle`, the run's checkpoint is served. Recordings go into `folder`."""
        self.rehearsal, self.bundle, self.folder = rehearsal, bundle, folder
        settings, robot = rehearsal.settings, rehearsal.source.experiment.robot
        self.settings: Any = settings
        self.mission: Any = require_kind(settings.mission, self.mission_class)
        self.twin: Any = require_kind(settings.twin.build(robot, settings.seed), self.twin_class)
        self.seed = seed_for("mission", settings.seed)

    def launch(self, recording: str) -> Launch:
        """The robot's launch, which with record=true writes the file of this name."""
        settings, rehearsal = self.settings, self.rehearsal
        if self.bundle:
            arguments = {"bundle": str(self.bundle.folder.resolve())}
        else:
            arguments = {"checkpoint": str(user_path(rehearsal.source.name).resolve())}
        if settings.record:
            arguments["record"] = str(self.folder.resolve() / recording)
        limits = getattr(self.mission, "limits", None)
        return Launch(
            str(rehearsal.robot),
            arguments | self.arguments(),
            twin={"twin": settings.twin, "mission": self.mission, "seed": settings.seed},
            plugins=settings.plugins,
            moved=rehearsal.moved,
            limits=limits.model_dump() if limits else {},
        )

    def arguments(self) -> dict[str, str]:
        """Further arguments of the launch file."""
        return {}

    def mission_launches(self, prefix: str) -> list[Launch]:
        """One launch for each part of the mission. `prefix` starts each recording's name."""
        return [self.launch(prefix + RECORDING)]

    @abstractmethod
    def perform(self, session: Session, number: int) -> Run:
        """Arm the robot, do this part of the mission, and end with `session.finish`."""

    @abstractmethod
    def judge(self, runs: Sequence[Run]) -> Evaluation:
        """The mission's score and verdict, from each part's run."""

    def fault_launch(self, recording: str) -> Launch:
        """The launch in which a fault is injected."""
        return self.launch(recording)

    def arm(self, session: Session) -> None:
        """Return once the robot is under its policy's control."""
        session.arm()

    def get_moving(self, session: Session) -> None:
        """Return once the armed robot moves enough for a fault to show something."""
        self.keep_going(session, MOVING_SECONDS)

    def keep_going(
        self, session: Session, seconds: float, until: Callable[[], object] = lambda: False
    ) -> None:
        """Wait, while asking the robot to move if it has to be asked."""
        session.operator.wait(seconds, until)

    def max_reaction(self, fault: str) -> float:
        """The seconds allowed from this fault to the safe action, unless max_reaction= says."""
        return MAX_SUDDEN_REACTION if fault in SUDDEN else MAX_REACTION

    def reaction(self, trial: Trial) -> Reaction:
        """Judge a trial by the safe action that is expected of this robot."""
        return stays_safe(trial)

    def trial_metrics(self, trial: Trial) -> dict[str, float]:
        """Further metrics of a trial, besides its reaction."""
        return {}

    @abstractmethod
    def trace(self, log: dict[str, Array]) -> Array:
        """The one quantity to plot around a fault, from that part of the twin's log."""

    def scene(self, log: dict[str, Array]) -> Scene | None:
        """The scene that poses this part of the twin's log, if it has one."""
        return find_scene(self.twin)

    def ride_out(self, faults: Sequence[str]) -> Evaluation:
        """Inject these faults of its own, which the settings say it must ride out."""
        raise NotImplementedError(f"{type(self).__name__} cannot inject {', '.join(faults)}.")


class PlainScenario(Scenario):
    """The generic mission, through ROS 2: arm, let the policy regulate, and press Ctrl-C."""

    mission_class = RegulateMission
    traced = ("Error", ERROR)

    def __init__(self, rehearsal: Rehearsal, bundle: Bundle | None, folder: Path) -> None:
        super().__init__(rehearsal, bundle, folder)
        # Once the twin runs in a process of its own, a mistake in it is harder to see.
        manifest = rehearsal.source.manifest
        try_out(self.twin, manifest.inputs, manifest.rate_hz)

    @override
    def perform(self, session: Session, number: int) -> Run:
        self.arm(session)
        began = time.monotonic()
        session.operator.wait(self.mission.seconds, lambda: not session.active())
        return session.finish(began)

    @override
    def judge(self, runs: Sequence[Run]) -> Evaluation:
        (run,), source = runs, self.rehearsal.source
        log = {name: rows[run.during & run.log["regular"]] for name, rows in run.log.items()}
        make_twin = functools.partial(self.settings.make_twin, source.experiment.robot)
        found: Evaluation = self.mission.judge([log], run.stops, make_twin, source.manifest.rate_hz)
        unsafe = [] if run.log["safe"][-1] else ["After Ctrl-C it did not end safe."]
        return replace(found, failures=found.failures + unsafe)

    @override
    def trace(self, log: dict[str, Array]) -> Array:
        return error_sizes(log)
