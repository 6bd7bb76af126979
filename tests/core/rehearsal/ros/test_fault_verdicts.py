"""What a rehearsal makes of its session, with no process started."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("rclpy")
from helpers import realward, result_of
from realward.families.legged.scenario import Walk
from realward.rehearsal.ros import cpu_idle_guard, faults, real_time, runner, stalls
from realward.rehearsal.ros.session import Session
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation


@pytest.mark.parametrize("cause", ["", "orientation is 0.105 s old (limit 0.06 s)"])
def test_a_stop_after_ctrl_c_is_named(cause, tmp_path):
    reports = {"driver_node": {"mode": "active", "faults": ""}}
    session = Session(tmp_path, SimpleNamespace(diagnostics=reports, mode="active"))
    session.interrupt = lambda: reports.update(driver_node={"mode": "passive", "faults": cause})
    named = [f"On its way down, the supervisor stopped it: {cause}."]
    assert session.finish(began=0).stops == (named if cause else [])


def test_only_tf_node_may_be_slow_to_end(tmp_path):
    def process(status):
        return SimpleNamespace(poll=iter([None, status]).__next__, send_signal=lambda _: None)

    def interrupt(name, status):
        session = Session(tmp_path, SimpleNamespace(wait=lambda *_: None))
        session.processes = {"twin": process(0), name: process(status)}
        (tmp_path / f"{name}.log").touch()
        return session.interrupt()

    np.savez(tmp_path / real_time.LOG, time=1.0)
    assert interrupt("tf_node", None) == {"time": 1.0}
    for name, status in (("tf_node", 1), ("driver_node", None)):
        with pytest.raises(CheckError, match=f"{name} did not end well"):
            interrupt(name, status)


def test_all_faults_are_each_given_a_launch(monkeypatch):
    launches = []

    def launched(launch):
        launches.append("stall" if launch.stalls else Path(launch.arguments["record"]).stem)
        return contextlib.nullcontext(SimpleNamespace(arm=refuse, operator=None))

    def refuse():
        raise CheckError("Arming was refused.")

    for module in (faults, runner):
        monkeypatch.setattr(module, "launched", launched)
    words = ["policy=go2", "ros=true", "fault=all", "record=true", "out=out"]
    assert realward("rehearse", *words) == 1
    assert launches == [*Walk.faults, "stall"]
    assert result_of("out")["failures"] == [f"{name}: Arming was refused." for name in launches]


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
