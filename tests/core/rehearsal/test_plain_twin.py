"""The generic mission and the generic faults, on a twin whose answers are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from realward.rehearsal.regulate import RegulateMission, require_error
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


def test_a_twin_without_one_error_is_refused():
    with pytest.raises(InputError, match=r"as one number. It gives: error \(3,\)"):
        require_error(SimpleNamespace(truth=lambda: {"error": np.zeros(3)}))
