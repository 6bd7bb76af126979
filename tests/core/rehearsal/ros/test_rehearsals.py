"""Each launch file's own processes, against its twin in real time."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")
from helpers import ROOT, pretrained, realward, result_of
from realward import registry
from realward.experiment import catalogue
from realward.families.legged.scenario import Walk
from realward.families.quadrotor.scenario import Flight
from realward_hardware.manifest import Manifest
from realward_hardware.recording.reader import Recording
from realward_sim.interfaces.c_builder import find_compiler

ROBOTS = sorted(registry.merged("robots"))


def rehearse(*words):
    status = realward("rehearse", "ros=true", *words, "out=out")
    assert status == 0, " ".join(result_of("out")["failures"])
    return result_of("out")["metrics"]


def require_parts_of(robot):
    if robot == "crazyflie" and not find_compiler():
        pytest.skip("needs a C compiler")
    for module in {"crazyflie": ["cflib"], "go2": ["cyclonedds"]}.get(robot, []):
        pytest.importorskip(module)


def recorded(channel):
    return Recording.read(Path("out/recording.mcap")).tracks[channel].values


def test_no_test_is_retried_until_it_passes():
    """A rerun would hide the very stop that a user meets."""
    files = [ROOT / "pyproject.toml", *ROOT.glob("tests/**/*.py")]
    assert not [
        file for file in files if re.search(r"rerun[f]ailures|mark\.flaky", file.read_text())
    ]


def go2():
    """It climbs four steps of 8 cm by its points."""
    shutil.copytree(pretrained("go2_rough"), "my bundle, é [1]")
    rehearse("policy=my bundle, é [1]", "twin.course=steps", "record=true")
    heights = np.ptp(recorded("height_scan"), axis=1)
    assert np.percentile(heights, 90) == pytest.approx(0.32, abs=0.04)


def crazyflie():
    """It follows cmd_vel, and lands on Ctrl-C."""
    metrics = rehearse("policy=crazyflie", "mission.laps=1", "mission.height=0.5")
    assert metrics["touchdown_speed"] < 1


def car():
    """It drives a route by its lidar."""
    assert (
        rehearse("policy=carl", "mission.episodes=1", "mission.route_length=30", "record=true")[
            "route_completion"
        ]
        == 100
    )
    assert recorded("actors_mask").any()


def so101():
    """Chunks come late, yet it never runs dry, jumps or stops. Two episodes give no rate."""
    words = ["policy=so101", "mission.episodes=2", "mission.latency=0.2"]
    metrics = rehearse(
        *words, "mission.pass_marks.success_rate=0", "mission.pass_marks.success_loss=1"
    )
    assert metrics["answer_age_ms"] >= 200
    assert metrics["joins"] > 5


MISSIONS = {mission.__name__: mission for mission in (go2, crazyflie, car, so101)}


@pytest.mark.parametrize("robot", ROBOTS)
def test_every_launch_file_passes_a_rehearsal(robot):
    """One with no mission here gets the default rehearsal of its robot's pretrained bundle."""
    require_parts_of(robot)
    if robot in MISSIONS:
        MISSIONS[robot]()
    else:
        names = {Manifest.read(path).robot: name for name, path in catalogue.pretrained().items()}
        rehearse(f"policy={names[robot]}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("robot", "fault"),
    [*(("go2", fault) for fault in Walk.faults), *(("crazyflie", f) for f in Flight.faults)],
)
def test_every_fault_ends_safe(robot, fault):
    """The limit itself is tested on the twins' clocks, where a busy machine cannot matter."""
    require_parts_of(robot)
    words = ["mission.height=0.5"] if robot == "crazyflie" else []
    metrics = rehearse(f"policy={robot}", f"fault={fault}", "max_reaction=0.5", *words)
    assert 0 < metrics[f"{fault}_seconds"] == metrics["reaction_seconds"]


@pytest.mark.slow
def test_a_go2_walks_on_while_each_node_is_paused():
    """Past the release's 70 ms, and with room for a pause of the host's own on top."""
    words = ["fault=stall", "stall_seconds=0.09", "mission.episodes=1", "mission.seconds=4"]
    marks = ["mission.pass_marks.velocity_error=0.35", "mission.pass_marks.yaw_rate_error=0.4"]
    metrics = rehearse("policy=go2", *words, *marks)
    assert metrics["stalls_ridden_out"] >= 3


def test_the_car_brakes_when_its_policy_is_killed():
    """The age limits themselves are tested on an injected clock."""
    words = ["fault=policy_killed", "mission.obstacles=boxes", "max_reaction=1"]
    assert 3 < rehearse("policy=carl", *words)["policy_killed_metres"] < 20


@pytest.mark.slow
def test_the_car_drives_on_while_its_adviser_is_too_slow():
    metrics = rehearse("policy=carl", "fault=slow_model", "mission.obstacles=boxes")
    assert metrics["model_answers"] > metrics["model_restarts"] == 0
