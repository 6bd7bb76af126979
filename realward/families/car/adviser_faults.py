"""Slows, hangs or kills a car's adviser. The car should notice nothing but a lack of advice."""

import contextlib
import dataclasses
import json
import math
import os
import signal
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Joy

from realward.families.car import faulty_model
from realward.families.car.faulty_model import CAP
from realward.rehearsal.ros import KILLED, SLOW
from realward.rehearsal.ros.session import LOAD_SECONDS, START_SECONDS, Launch, Session, launched
from realward_hardware.channels import Array
from realward_hardware.errors import CheckError
from realward_hardware.safety.car import CarLimits
from realward_ros.node import DIAGNOSTICS_SECONDS
from realward_ros.robots import car_messages
from realward_ros.robots.car_messages import TWIN_TOPIC
from realward_sim.interfaces import Evaluation, Plot, Series

STAND_IN = f"{faulty_model.__name__}:stand_in"
STAND_IN_AGE = 0.75  # s for which its advice holds
CAP_SLACK, BRAKING_SECONDS = 0.5, 5.0  # m/s over the cap; to come down to it from max_speed
LONGEST_TURN = 4.0  # s, so that a machine's changing load treats all turns alike
Span = tuple[float, float]


class _Watch:
    """When the driver sent each order to the base, and the policy each command, by their clocks."""

    def __init__(self, session: Session, takes: str) -> None:
        self.sent: dict[str, list[float]] = {"driver": [], "policy": []}
        self._offset = time.monotonic() - 1e-9 * time.time_ns()
        order, _ = car_messages.base_message(takes, 1.0)
        for name, kind, topic in (("driver", order, TWIN_TOPIC), ("policy", Joy, "car_command")):
            session.operator.node.create_subscription(kind, topic, self._note(name), 1000, raw=True)

    def _note(self, name: str) -> Callable[[bytes, Any], None]:
        return lambda _, about: self.sent[name].append(
            1e-9 * about["source_timestamp"] + self._offset
        )

    def period(self, name: str, spans: Sequence[Span]) -> float:
        """In ms, at the 99th percentile."""
        times = np.array(self.sent[name])
        gaps = [np.diff(times[(began <= times) & (times <= ended)]) for began, ended in spans]
        return float(1e3 * np.percentile(np.concatenate(gaps), 99))


class _Trials:
    def __init__(self, session: Session, folder: Path, seconds: float) -> None:
        self._session, self._folder, self._seconds = session, folder, seconds
        self._reports = session.operator.diagnostics
        self.normal: list[Span] = []
        self.faulty: list[tuple[str, Span]] = []
        self.advice: list[tuple[float, float]] = []  # when, and the cap in force; NaN for none

    def count(self, name: str) -> int:
        return int(self._reports["inference_node"].get(name, 0))

    def await_answers(self) -> None:
        wanted = self.count("answers") + 2  # the first may be to an old question
        self._session.expect(
            "the model answered", LOAD_SECONDS, lambda: self.count("answers") >= wanted
        )

    def inject_fault(self, fault: str) -> None:
        self.normal.append(self._drive(lambda: None))
        restarts = self.count("restarts")
        (self._folder / fault).touch()
        self.faulty.append((fault, self._drive(self._kill if fault == KILLED else lambda: None)))
        (self._folder / fault).unlink()
        self.await_answers()
        if fault != SLOW and self.count("restarts") == restarts:
            raise CheckError("The model was not restarted, so nothing was shown.")
        self._require_driving()

    def _drive(self, chore: Callable[[], None]) -> Span:
        began = time.monotonic()
        while (now := time.monotonic()) < began + self._seconds:
            chore()
            cap = self._reports["driver_node"]["advice (m/s)"]
            self.advice.append((now, float(cap.replace("none", "nan"))))
            self._session.operator.wait(0.1)
            self._require_driving()
        return began, now

    def _kill(self) -> None:
        """Again each time that it has loaded."""
        if pid := self._reports["inference_node"].pop("model pid", ""):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def _require_driving(self) -> None:
        operator = self._session.operator
        if not self._session.active():
            operator.await_report()
            raise CheckError(f"The car did not drive on. The driver says: {operator.says()}")


def run_fault_trials(
    launch: Launch,
    faults: Sequence[str],
    model: tuple[str, Mapping[str, Any]] | None,
    seconds: float,
) -> Evaluation:
    """In one launch, the faults take turns with normal driving until each has lasted `seconds`.

    `model` is an adviser's factory and options. Without one, a stand-in gives a constant cap.
    """
    max_age = CarLimits.max_advice_age if model else STAND_IN_AGE
    factory, options = model or (STAND_IN, {})
    turn = max(min(seconds, LONGEST_TURN), max_age + 1)
    with tempfile.TemporaryDirectory(prefix="realward-") as folder:
        wrapped = {"folder": folder, "slow_seconds": 1.5 * max_age}
        wrapped |= {"factory": factory, "options": options}
        launch = dataclasses.replace(
            launch,
            arguments={**launch.arguments, "adviser": f"{faulty_model.__name__}:load"},
            limits={**launch.limits, "max_advice_age": max_age},
            inference={
                "model_options": json.dumps(wrapped),
                "model_deadline": max(turn, 3 * max_age),
            },
        )
        with launched(launch) as session:
            trials, fault = _Trials(session, Path(folder), turn), faults[0]
            watch = _Watch(session, launch.arguments["twin_takes"])
            try:
                session.expect("the twin ran", START_SECONDS, session.operator.says)
                trials.await_answers()
                session.arm()
                for fault in [*faults] * math.ceil(seconds / turn):
                    trials.inject_fault(fault)
                said, log = session.operator.diagnostics["inference_node"], session.interrupt()
            except CheckError as error:
                return Evaluation({}, failures=[f"{fault}: {error}"])
    times, caps = np.array(trials.advice).T
    failures = judge(times, caps, trials.faulty, max_age, log, constant=model is None)
    metrics = advice_metrics(said)
    for loop in watch.sent:
        usual = metrics[f"{loop}_period_ms"] = watch.period(loop, trials.normal)
        for fault in faults:
            spans = [span for name, span in trials.faulty if name == fault]
            metrics[f"{fault}_{loop}_period_ratio"] = watch.period(loop, spans) / usual
    shown, start = log["time"] >= times[0], times[0]
    series = [
        Series("driven", log["time"][shown] - start, log["speed"][shown]),
        Series("advice in force", times - start, np.where(np.isinf(caps), np.nan, caps), True),
    ]
    notes = [
        f"{f} lasts from {a - start:.1f} to {b - start:.1f} s."
        for f, (a, b) in trials.faulty[: len(faults)]
    ]
    notes.append("Periods are at the 99th percentile; a ratio is to the time without a fault.")
    if np.isnan(caps).all():
        notes.append("No advice was ever in force, so this shows only that the car drove on.")
    if model is None:
        notes.append(f"The adviser is a stand-in that always says {CAP:g} m/s.")
    return Evaluation(metrics, [Plot("Speed", "time (s)", "m/s", series)], [], failures, notes)


def advice_metrics(report: Mapping[str, str]) -> dict[str, float]:
    """The adviser's metrics, from `inference_node`'s diagnostics."""
    names = {"answers": "answers", "unusable": "unusable_answers", "restarts": "restarts"}
    names["mean answer age (ms)"] = "answer_age_ms"
    return {f"model_{ours}": int(report[theirs]) for theirs, ours in names.items()}


def judge(
    times: Array,
    caps: Array,
    faulty: Sequence[tuple[str, Span]],
    max_age: float,
    log: Mapping[str, Array],
    constant: bool,
) -> list[str]:
    """`caps` has the advice in force at each of `times`. A `constant` one must be seen to act."""
    failures = []
    for fault, (began, ended) in faulty:
        late = (times > began + max_age + 3 * DIAGNOSTICS_SECONDS) & (times < ended)
        if fault != KILLED and not np.isnan(caps[late]).all():
            failures.append(f"{fault}: advice stayed in force for over {max_age:g} s.")
        if constant and caps[times < began][-1] != CAP:
            failures.append(f"{fault}: no advice was in force before it, so nothing was shown.")
    if constant:
        # Since it set off, or for as long as braking can take.
        lapses = times[caps != CAP]
        held = np.array([not ((t - BRAKING_SECONDS < lapses) & (lapses <= t)).any() for t in times])
        fastest = np.interp(times[held], log["time"], log["speed"]).max(initial=0)
        if fastest > CAP + CAP_SLACK:
            failures.append(f"It drove at {fastest:.1f} m/s while advised to keep to {CAP:g}.")
    return failures
