"""`rehearse ros=true` for an arm: the mission's episodes, one after the other in one launch."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from std_msgs.msg import Bool

from realward.families.arm.lockstep import Episode
from realward.families.arm.mission import ManipulateMission
from realward.families.arm.wired_twin import LAYOUT, SUCCESS_TOPIC
from realward.rehearsal.ros import real_time, rehearsal
from realward.rehearsal.ros.session import END_SECONDS, LOAD_SECONDS, Launch, Session, launched
from realward_hardware.channels import Array, Values
from realward_hardware.drivers.so101.calibration import RADIANS_PER_COUNT
from realward_hardware.drivers.so101.chunked_arm import ASKED_STEP, DRY, SENT_STEP
from realward_hardware.errors import CheckError
from realward_hardware.robots.arm import PARK, RATE_HZ
from realward_hardware.safety.arm import LINKS, PARKED
from realward_hardware.safety.supervisor import Mode
from realward_ros.node import DIAGNOSTICS_SECONDS, LATCHED
from realward_sim.arm.twin.so101 import ArmTwin
from realward_sim.interfaces import Evaluation

ACTIVE = Mode.ACTIVE.value
MOST_STOPS = 3  # in a row, after which there is no point in going on


@dataclass(frozen=True)
class _Turn:
    seed: int
    began: float
    ended: float
    stop: str


def attempt(
    launch: Launch,
    mission: ManipulateMission,
    twin: ArmTwin,
    seed: int,
    reference: Callable[[], float],
) -> Evaluation:
    """`reference` gives the success rate in training's simulator. `twin` only draws the layouts."""
    seeds = [mission.layout_seed(seed, number) for number in range(mission.episodes)]
    with launched(launch) as session:
        try:
            turns = _take_turns(session, seeds, mission.seconds)
            driver, model = (
                session.operator.diagnostics[f"{n}_node"] for n in ("driver", "inference")
            )
            log = session.interrupt()
            episodes = [_episode(log, turn) for turn in turns]
        except CheckError as error:
            return Evaluation({}, failures=[str(error)])
    layouts = [twin.layout for turn in turns if twin.new_layout(turn.seed)]
    evaluation = mission.judge(episodes, layouts, reference(), RATE_HZ)
    during = (log["time"] >= turns[0].began) & (log["time"] <= turns[-1].ended)
    pace, sent = rehearsal.pace_of(log, during), float(driver[SENT_STEP])
    metrics = evaluation.metrics | {
        "max_join_step": sent,
        "max_requested_join_step": float(driver[ASKED_STEP]),
        "joins": int(driver["joins"]),
        "answer_age_ms": int(model["mean answer age (ms)"]),
        "max_answer_age_ms": int(model["max answer age (ms)"]),
        "real_time_factor": pace,
        "stalls": int(driver["stalls"]),
        "driver_overruns": int(driver["overruns"]),
    }
    failures = [*evaluation.failures, *rehearsal.too_slow(pace)]
    if sent > metrics["step_limit"] + RADIANS_PER_COUNT:
        failures.append(f"A goal jumped by {sent:.3g} rad at a join.")
    if not turns[-1].stop:
        failures += unparked(log)
    notes = [*evaluation.notes, "The nodes and the serial protocol are real."]
    plots = evaluation.plots[:1]  # the twin does not see the queue
    warnings = list(evaluation.warnings)
    if model["holding"]:
        warnings.append(f"The arm held still. {model['holding']}")
    return dataclasses.replace(
        evaluation, metrics=metrics, plots=plots, failures=failures, notes=notes, warnings=warnings
    )


def arm_when_ready(session: Session) -> None:
    operator = session.operator
    if operator.mode == Mode.SAFE_STOP.value:
        operator.call("disarm")
        session.expect("it was passive", END_SECONDS, lambda: operator.mode == Mode.PASSIVE.value)
        operator.wait(2 * DIAGNOSTICS_SECONDS)
    session.expect(
        "the model had loaded",
        LOAD_SECONDS,
        lambda: operator.diagnostics["inference_node"].get("model pid"),
    )
    session.arm()


def unparked(log: Values) -> list[str]:
    parked = np.abs(log["joint_position"][-1] - PARK)[LINKS].max() < 2 * PARKED
    if parked and not log["torque_on"][-1].any():
        return []
    return ["After Ctrl-C it did not end parked, with its torque off."]


def _take_turns(session: Session, seeds: list[int], seconds: float) -> list[_Turn]:
    operator, turns = session.operator, list[_Turn]()
    successes = [False]
    operator.node.create_subscription(
        Bool, SUCCESS_TOPIC, lambda m: successes.append(m.data), LATCHED
    )
    session.expect("the twin ran", LOAD_SECONDS, (session.scratch / real_time.SOCKET).exists)
    for seed in seeds:
        real_time.inject(session.scratch, f"{LAYOUT}{seed}")
        heard = len(operator.modes)
        if operator.mode == ACTIVE and operator.call("home")[0]:
            session.expect(
                "it was home",
                END_SECONDS,
                lambda: len(operator.modes) > heard and operator.mode != Mode.RAMP.value,  # noqa: B023
            )
        else:
            arm_when_ready(session)
        began = operator.modes[-1][0]
        left = began + seconds - time.monotonic()
        operator.wait(left, lambda: successes[-1] or operator.mode != ACTIVE)
        ended, stop = time.monotonic(), ""
        if operator.mode != ACTIVE:
            operator.wait(2 * DIAGNOSTICS_SECONDS)
            stop = operator.diagnostics["driver_node"]["faults"]
        turns.append(_Turn(seed, began, ended, stop))
        if len(turns) >= MOST_STOPS and all(turn.stop for turn in turns[-MOST_STOPS:]):
            raise CheckError(f"It was stopped {MOST_STOPS} times in a row: {stop}.")
    operator.wait(DIAGNOSTICS_SECONDS)
    return turns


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
