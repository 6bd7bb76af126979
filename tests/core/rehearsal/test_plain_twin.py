"""The generic mission and the generic faults, on a twin whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from realward.rehearsal.lockstep import Lockstep
from realward.rehearsal.regulate import RegulateMission, try_out
from realward.rehearsal.ros.scenario import PlainScenario
from realward.rehearsal.ros.wiring import PlainWiredTwin
from realward_hardware.channels import Channel
from realward_hardware.errors import InputError
from realward_hardware.robots import Robot


class Tank:
    """Its level rises at the rate of its pump, and should be 2."""

    robot = Robot("tank", "tank", (Channel("level", (1,)),), (Channel("pump", (1,)),))

    def __init__(self):
        self.time = self.level = 0.0

    def sense(self):
        return {"level": np.array([self.level])}

    def advance(self, commands, seconds):
        self.time += seconds
        self.level += seconds * commands["pump"][0]

    def truth(self):
        return {"error": np.array(abs(2 - self.level))}


def pumping(fault):
    """The twin, and what it has sent, after 0.1 s of pumping and then 0.5 s of a fault."""
    sent = []
    port = SimpleNamespace(
        receive=lambda: {"pump": np.ones(1)},
        send=lambda readings, time: sent.append((time, readings["level"][0])),
    )
    twin = PlainWiredTwin(Tank(), port)
    for step in range(120):
        if step == 20:
            twin.inject(fault)
        twin.step()
    return twin, sent


@pytest.mark.parametrize(
    ("fault", "last_sent"),
    [("", (0.6, 0.6)), ("stale_sensor", (0.1, 0.1)), ("nan_sensor", (0.6, np.nan))],
)
def test_a_sensors_fault_shows_in_the_readings_and_commands_still_arrive(fault, last_sent):
    twin, sent = pumping(fault)
    assert len(sent) == 120
    assert sent[-1] == pytest.approx(last_sent, nan_ok=True)
    assert not twin.truth()["safe"]


def test_without_its_link_it_falls_silent_and_goes_to_rest_by_itself():
    twin, sent = pumping("link_lost")
    assert len(sent) == 20
    assert twin.truth()["safe"]
    assert twin.truth()["error"] == pytest.approx(2 - 0.1 - 0.3, abs=0.011)
    twin.recover()
    twin.step()
    assert (len(sent), twin.truth()["safe"]) == (21, False)


@pytest.mark.parametrize(
    ("settled", "max_error", "failure"),
    [(0.5, None, None), (0.5, 0.4, "above the pass mark"), (1.6, None, "doing nothing gives 2")],
)
def test_the_second_half_must_beat_its_mark_and_a_robot_at_rest(settled, max_error, failure):
    mission = RegulateMission(kind="regulate", episodes=1, seconds=2, max_error=max_error)
    log = {"time": np.arange(4) / 2, "error": np.array([9, 9, settled, settled])}
    found = mission.judge([log], [], lambda _: Tank(), rate_hz=10)
    assert (found.metrics["error"], found.metrics["idle_error"]) == (settled, 2)
    assert [failure in text for text in found.failures] == ([True] if failure else [])


def tank(**changes):
    return type("Tank", (Tank,), changes)()


def judged(errors, make_twin=lambda _: Tank()):
    mission = RegulateMission(kind="regulate", episodes=1, seconds=2, max_error=1)
    log = {"time": np.arange(4) / 2, "error": np.array(errors)}
    return mission.judge([log], [], make_twin, rate_hz=10), PlainScenario.trace(None, log)


@pytest.mark.parametrize("errors", [[-5] * 4, [5, -5, 5, -5], [[3, -4]] * 4])
def test_the_size_of_a_signed_error_or_a_vector_is_scored(errors):
    found, trace = judged(errors, lambda _: tank(truth=lambda _: {"error": [-6, 8]}))
    assert (found.metrics["error"], found.metrics["idle_error"], *trace) == (5, 10, 5, 5, 5, 5)
    assert found.failures == ["error is 5, above the pass mark of 1."]


@pytest.mark.parametrize("errors", [[np.nan, 0, 0, 0], [0, 0, 0, -np.inf], [[0, np.nan]] * 4])
def test_an_error_that_is_ever_not_finite_fails(errors):
    assert judged(errors)[0].failures == ["Episode 1: the twin's error was NaN or infinite."]


def test_a_twin_may_start_at_any_time_and_change_its_arrays_in_place():
    def advance(twin, commands, seconds):
        twin.time += seconds
        error[:] = 8 if twin.time < 101.45 else 0

    error, twin = np.full(1, 8.0), tank(advance=advance, truth=lambda _: {"error": error})
    twin.time = 100.0
    assert judged([0] * 4, lambda _: twin)[0].metrics["idle_error"] == pytest.approx(4, abs=0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"advance": lambda *_: None}, "Tank.time moved by 0 s.*must add `seconds`"),
        ({"advance": lambda t, *_: setattr(t, "time", t.time + 1)}, "time moved by 1 s"),
        ({"sense": lambda _: {"height": [0]}}, r"sense\(\) lacks level.*It gives: height"),
        ({"sense": lambda _: {"level": 0.0}}, r"'level' with shape \(\). It must have shape \(1,"),
        ({"sense": lambda _: None}, "gave a NoneType. It must give a dict"),
        ({"truth": lambda _: {"err": 1}}, "to give 'error'.*It gives: err=1"),
        ({"truth": lambda _: {"error": None}}, "to give 'error'"),
        ({"truth": lambda t: {} if t.time else {"error": 1}}, "must keep its names and shapes"),
        ({"robot": "tank"}, "Tank.robot is a str, not a Robot"),
    ],
)
def test_a_mistake_in_a_twin_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        try_out(tank(**changes), Tank.robot.inputs, rate_hz=50)


def test_no_mission_waits_for_ever_on_a_clock_that_stands_still():
    run = SimpleNamespace(twin=Tank(), rate_hz=1, rows=[], _advance=lambda _: ({}, {}))
    with pytest.raises(InputError, match="time moved by 0 s"):
        Lockstep.step(run, {})
