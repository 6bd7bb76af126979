"""What a rehearsal makes of its session, with no process started."""

import contextlib
import os
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
from helpers import realward
from realward.rehearsal.ros import cpu_idle_guard, rehearsal, stalls
from realward.rehearsal.ros.scenarios import Walk
from realward_sim.interfaces import Evaluation


@pytest.mark.parametrize("faults", ["", "orientation is 0.105 s old (limit 0.06 s)"])
def test_a_stop_after_ctrl_c_is_named(faults, monkeypatch):
    reports = {"driver_node": {"mode": "active", "faults": "", "overruns": 0}, "policy_node": {}}

    def interrupt():
        reports["driver_node"] = {"mode": "passive", "faults": faults}
        return {"time": np.arange(3.0), "simulated": np.arange(3.0)}

    operator = SimpleNamespace(diagnostics=reports)
    session = SimpleNamespace(arm=list, interrupt=interrupt, operator=operator, sent=[])
    scenario = SimpleNamespace(
        perform=lambda *_: None, judge=lambda *_: Evaluation({}), began=0, silent_at=1, ended=2
    )
    monkeypatch.setattr(rehearsal, "launched", lambda _: contextlib.nullcontext(session))
    named = [f"On its way down, the supervisor stopped it: {faults}."]
    assert rehearsal.drive(None, scenario, 0).failures == (named if faults else [])


def test_all_faults_are_each_given_a_launch(monkeypatch):
    launched = []

    def run_fault_trials(launches, _, **__):
        launched.extend(fault for fault, _ in launches)
        return Evaluation({"reaction_seconds": 0.0})

    def drive(launch, *_):
        launched.append("stall" if launch.stalls else "no fault")
        return Evaluation({})

    monkeypatch.setattr(rehearsal, "run_fault_trials", run_fault_trials)
    monkeypatch.setattr(rehearsal, "drive", drive)
    assert realward("rehearse", "policy=go2", "ros=true", "fault=all") == 0
    assert launched == [*Walk.faults, "stall"]


def test_a_stall_rehearsal_fails_unless_each_node_was_paused(tmp_path):
    pauses = stalls.Stalls(0.12, seed=0)
    with pauses.during({"twin": None, "driver_node": None}, tmp_path, lambda: False):
        pass
    assert pauses.judge(Evaluation({})).failures == [
        f"stall: The mission was over before {name} had been paused."
        for name in ("driver_node", "the link")
    ]


@pytest.mark.parametrize(("switch", "loops"), [(None, 0), ("0", 0), ("1", 2)])
def test_cores_are_kept_busy_only_on_request(switch, loops, monkeypatch):
    started = []
    monkeypatch.delenv(cpu_idle_guard.SWITCH, raising=False)
    if switch:
        monkeypatch.setenv(cpu_idle_guard.SWITCH, switch)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    loop = SimpleNamespace(kill=started.pop, wait=list)
    monkeypatch.setattr(
        cpu_idle_guard.subprocess, "Popen", lambda words: started.append(words) or loop
    )
    with cpu_idle_guard.cores_awake():
        assert len(started) == loops
    assert not started
