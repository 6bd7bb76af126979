"""examples/ball_beam, which adds a task and a robot from outside the package."""

from pathlib import Path

import numpy as np
import pytest

from helpers import ROOT, assert_identical, final_state, realward, result_of
from realward.artifacts import checkpoints
from realward_hardware.bundle import Bundle
from realward_hardware.runtime import PolicyRunner

EXAMPLE = ROOT / "examples/ball_beam"
TRAIN = ["train", "--config-dir", EXAMPLE / "configs", "experiment=ball_beam", "threads=1"]
PLUGINS = "plugins=[ball_beam]"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)


@pytest.mark.slow
def test_it_learns_and_its_bundle_steers_a_ball_that_the_example_does_not_simulate():
    assert realward(*TRAIN, "out=run") == 0
    metrics = result_of("run")["metrics"]
    assert metrics["survival_rate"] == 1
    assert metrics["mean_return"] > 75  # of 100; a level beam earns 38
    assert realward("export", "policy=run", PLUGINS, "out=bundle") == 0
    policy, ball, speed = PolicyRunner(Bundle.load("bundle")), np.array([-0.15]), np.zeros(1)
    for _ in range(100):
        slope = policy.step({"ball": ball, "speed": speed, "target": [0.1]})["servo"]
        speed = speed + 0.04 * 7.0 * np.sin(slope)
        ball = ball + 0.04 * speed
    assert ball == pytest.approx(0.1, abs=0.02)


def test_it_resumes_exactly_and_keeps_the_simulators_values_from_an_export(refused):
    words = ["algo.num_envs=16", "steps=4096", "checkpoint_every=2048", "eval_episodes=1"]
    cheat = "+features.actor.lag={term:channel,channel:lag}"
    assert realward(*TRAIN, *words, cheat, "out=whole") == 0
    assert Path("whole/report.html").read_text().count("data:video/mp4") == 1
    first = checkpoints.in_run(Path("whole"))[0]
    assert realward("train", f"resume={first}", PLUGINS, "out=resumed") == 0
    assert_identical(final_state("whole"), final_state("resumed"))
    assert "a real beam cannot supply" in refused("export", "policy=whole", PLUGINS)
    assert "needs robot=beam" in refused(*TRAIN, "robot=go2")


def test_its_form_with_terms_trains_and_exports():
    words = ["experiment=ball_beam_terms", "algo.num_envs=16", "steps=1024", "eval_episodes=2"]
    assert realward(*TRAIN[:3], *words, "task.reward.near=2", "out=run") == 0
    assert 0 < result_of("run")["metrics"]["idle_mean_return"] <= 2 * 100
    assert "The worst episode of 2" in Path("run/report.html").read_text()
    assert realward("export", "policy=run", "plugins=[ball_beam_terms]", "c=false", "out=b") == 0
    assert [c.name for c in Bundle.load("b").manifest.inputs] == ["ball", "speed", "target"]
