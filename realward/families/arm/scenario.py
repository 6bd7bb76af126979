"""An arm through ROS 2: its episodes, or its faults, follow one another in a single launch."""

import dataclasses
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from typing_extensions import override

from realward.families.arm.lockstep import Episode
from realward.families.arm.mission import ManipulateMission
from realward.rehearsal.ros import HUNG, KILLED, real_time
from realward.rehearsal.ros.scenario import COMMON_FAULTS, Scenario
from realward.rehearsal.ros.session import END_SECONDS, LOAD_SECONDS, Run, Session
from realward.rehearsal.ros.trial import Reaction, Trial
from realward_hardware.channels import Array, Values
from realward_hardware.drivers.so101.calibration import RADIANS_PER_COUNT
from realward_hardware.drivers.so101.chunked_arm import ASKED_STEP, DRY, SENT_STEP
from realward_hardware.errors import CheckError, InputError
from realward_hardware.robots.arm import PARK, RATE_HZ
from realward_hardware.safety.arm import HOLD_SLACK, LINKS, PARKED
from realward_hardware.safety.supervisor import Mode
from realward_sim.arm.twin.so101 import CPU, ArmTwin
from realward_sim.interfaces import Evaluation, Scene

LAYOUT = "layout:"  # and a seed. It is no fault: the table is laid anew once the arm is home
SUCCESS_TOPIC = "twin/success"
OF_CAMERAS, OF_THE_POLICY = ("stale_sensor", "frozen_camera"), ("policy_killed", HUNG, KILLED)
OF_THE_BUS = ("bad_checksum", "silent_servo", "unplugged")
MAX_REACTION = 0.25  # s, beyond the age limit or the chunk that a fault has to outlast
MOVING_SECONDS = 0.8
MOVED = 0.02  # rad, by which a goal other than the jaw's must have moved before the fault
MOST_STOPS = 3  # in a row, after which there is no point in going on


@dataclass(frozen=True)
class _Turn:
    seed: int
    began: float
    ended: float
    stop: str


class Manipulate(Scenario):
    """Carries out the mission's instructions. After a fault it must hold still until disarmed."""

    mission_class, twin_class = ManipulateMission, ArmTwin
    faults = (*COMMON_FAULTS, "frozen_camera", *OF_THE_POLICY, *OF_THE_BUS)
    policy_node, outages, rearms = "inference_node", (*OF_CAMERAS, *OF_THE_POLICY), True
    stalls_metric, traced = "stalls", ("The goals' distance from the held pose", "rad")
    mission: ManipulateMission
    twin: ArmTwin  # it only draws the layouts

    @property
    def _chunk_seconds(self) -> float:
        manifest = self.rehearsal.source.manifest
        return manifest.chunk_steps / manifest.rate_hz

    @override
    def arguments(self) -> dict[str, str]:
        if (latency := self.mission.latency) >= self._chunk_seconds:
            raise InputError(
                f"mission.latency={latency:g} outlasts a chunk of {self._chunk_seconds:g} s."
            )
        return {"added_latency": str(latency)}

    @override
    def arm(self, session: Session) -> None:
        operator = session.operator
        if operator.mode == Mode.SAFE_STOP.value:
            operator.call("disarm")
            session.expect(
                "it was passive", END_SECONDS, lambda: operator.mode == Mode.PASSIVE.value
            )
            operator.await_report()
        session.expect(
            "the model had loaded",
            LOAD_SECONDS,
            lambda: operator.diagnostics["inference_node"].get("model pid"),
        )
        session.arm()

    @override
    def perform(self, session: Session, number: int) -> Run:
        successes, turns = session.operator.listen(SUCCESS_TOPIC), list[_Turn]()
        session.expect("the twin ran", LOAD_SECONDS, (session.scratch / real_time.SOCKET).exists)
        for episode in range(self.mission.episodes):
            turns.append(turn := self._take_turn(session, episode, successes))
            if len(turns) >= MOST_STOPS and all(each.stop for each in turns[-MOST_STOPS:]):
                raise CheckError(f"It was stopped {MOST_STOPS} times in a row: {turn.stop}.")
        session.operator.await_report()
        run = session.finish(turns[0].began)
        self._turns, self._episodes = turns, [_episode(run.log, turn) for turn in turns]
        return run

    def _take_turn(self, session: Session, episode: int, successes: list[bool]) -> _Turn:
        operator, seed = session.operator, self.mission.layout_seed(self.seed, episode)
        real_time.inject(session.scratch, f"{LAYOUT}{seed}")
        heard = len(operator.modes)
        if session.active() and operator.call("home")[0]:
            session.expect(
                "it was home",
                END_SECONDS,
                lambda: len(operator.modes) > heard and operator.mode != Mode.RAMP.value,
            )
        else:
            self.arm(session)
        began = operator.modes[-1][0]
        left = began + self.mission.seconds - time.monotonic()
        operator.wait(left, lambda: successes[-1] or not session.active())
        ended, stop = time.monotonic(), ""
        if not session.active():
            operator.await_report()
            stop = operator.diagnostics["driver_node"]["faults"]
        return _Turn(seed, began, ended, stop)

    @override
    def judge(self, runs: Sequence[Run]) -> Evaluation:
        (run,), twin = runs, self.twin
        driver, model = run.reports["driver_node"], run.reports["inference_node"]
        layouts = [twin.layout for turn in self._turns if twin.new_layout(turn.seed)]
        found = self.mission.judge(self._episodes, layouts, self._reference(), RATE_HZ)
        found.metrics.update(
            max_join_step=(sent := float(driver[SENT_STEP])),
            max_requested_join_step=float(driver[ASKED_STEP]),
            joins=int(driver["joins"]),
            answer_age_ms=int(model["mean answer age (ms)"]),
            max_answer_age_ms=int(model["max answer age (ms)"]),
        )
        if sent > found.metrics["step_limit"] + RADIANS_PER_COUNT:
            found.failures.append(f"A goal jumped by {sent:.3g} rad at a join.")
        if not (self._turns[-1].stop or _ends_parked(run.log)):
            found.failures.append("After Ctrl-C it did not end parked, with its torque off.")
        if model["holding"]:
            found.warnings.append(f"The arm held still. {model['holding']}")
        return dataclasses.replace(found, plots=found.plots[:1])  # the twin does not see the queue

    def _reference(self) -> float:
        """The policy's success rate on the same layouts in training's simulator."""
        mission, source = self.mission, self.rehearsal.source
        if self.bundle:
            return mission.training_success_rate(self.bundle, self.twin, self.seed)
        task = mission.reference_task(self.twin).build(self.twin.arm, source.experiment.sim, CPU)
        controller, first = source.controller(task.spec, CPU), mission.layout_seed(self.seed, 0)
        return task.evaluate(controller, mission.episodes, first).metrics["success_rate"]

    @override
    def get_moving(self, session: Session) -> None:
        session.operator.wait(MOVING_SECONDS)

    @override
    def max_reaction(self, fault: str) -> float:
        from realward_ros.topics.camera import MAX_IMAGE_AGE  # it needs ROS 2

        if fault in OF_CAMERAS:
            return MAX_REACTION + MAX_IMAGE_AGE
        return MAX_REACTION + (self._chunk_seconds if fault in OF_THE_POLICY else 0)

    @override
    def reaction(self, trial: Trial) -> Reaction:
        return holds_still(trial)

    @override
    def scene(self, log: dict[str, Array]) -> Scene:
        self.twin.new_layout(int(log["layout"][-1]))
        return self.twin.scene()

    @override
    def trace(self, log: dict[str, Array]) -> Array:
        return np.asarray(np.abs(log["joint_goal"] - log["joint_goal"][-1]).max(axis=1))


def holds_still(trial: Trial) -> Reaction:
    """The arm's safe action: the driver stops, no goal moves again, and the pose is held."""
    log, began = trial.log, trial.injected_at
    times, goal = log["time"], log["joint_goal"]
    stopped_at, *later = (when for when, _ in trial.modes if began <= when <= trial.ended)
    moves = times[1:][np.diff(goal, axis=0).any(axis=1) & (times[1:] <= trial.ended)]
    seconds = float(moves.max(initial=stopped_at) - began)
    held = (times > began + seconds) & (times <= trial.ended)
    before = goal[(times > began - MOVING_SECONDS) & (times <= began)]
    sag = np.abs(log["joint_position"] - goal)[held][-1:, :-1].max(initial=0)
    problems = {
        "it was not moving, so nothing was shown": np.ptp(before[:, LINKS], 0).max() < MOVED,
        "it lost its torque": not log["torque_on"][held].all(),
        "it did not hold its pose": sag > 2 * HOLD_SLACK,
        "the driver left the safe state": bool(later),
    }
    return seconds, [problem for problem, found in problems.items() if found]


def _ends_parked(log: Values) -> bool:
    parked = np.abs(log["joint_position"][-1] - PARK)[LINKS].max() < 2 * PARKED
    return bool(parked and not log["torque_on"][-1].any())


def _episode(log: dict[str, Array], turn: _Turn) -> Episode:
    """The twin's states at the policy's rate. Joins are measured by the driver."""
    ticks = np.append(np.arange(turn.began, turn.ended, 1 / RATE_HZ), turn.ended)
    rows = np.minimum(np.searchsorted(log["time"], ticks), len(log["time"]) - 1)
    states = {name: values[rows] for name, values in log.items()}
    if not turn.stop and (states["layout"] != turn.seed).any():
        raise CheckError("The twin had not laid the table when an episode began.")
    states["success"] &= states["layout"] == turn.seed
    never = np.zeros(len(rows), bool)
    dry = (ticks == turn.ended) & (DRY.message in turn.stop)  # the first dry tick stops the arm
    unseen = {"target": states["joint_goal"], "queued": never, "join": never}
    return Episode(states | unseen | {"dry": dry}, turn.stop)
