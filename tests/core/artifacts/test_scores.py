"""A bundle says how its policy did, and one that failed gets no firmware unasked."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import QUICK, ROOT, TINY_PPO, experiment, final_state, pretrained, realward, result_of
from realward import registry
from realward.artifacts import bundle_paths, checkpoints, inputs, sources
from realward.experiment import catalogue
from realward.identification.fit_file import Fit
from realward.training import fit_start
from realward_hardware.manifest import Manifest
from realward_hardware.tools import check
from realward_sim.interfaces.c_builder import find_compiler


@pytest.fixture(scope="module")
def crashing(tmp_path_factory):
    run = tmp_path_factory.mktemp("crashing") / "run"
    words = [*TINY_PPO, "eval_episodes=4", "threads=1", "steps=256", "checkpoint_every=128"]
    assert realward("train", *words, f"out={run}") == 0
    return run


@pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
def test_a_policy_that_crashes_gets_firmware_only_when_asked(crashing, refused, capsys):
    assert realward("export", f"policy={crashing}", "out=bundle") == 0
    assert "FAILED its own evaluation" in capsys.readouterr().out
    assert not Path("bundle/firmware").exists()
    scores, own = Manifest.read(Path("bundle")).scores, result_of(crashing)
    assert not scores["passed"]
    assert scores["metrics"]["survival_rate"] == own["metrics"]["survival_rate"] == 0
    assert scores["intervals"] == own["intervals"]
    check.run(["bundle"])
    assert "FAILED its own evaluation" in capsys.readouterr().out

    assert "cannot overturn" in refused("export", "policy=bundle", "episodes=1")
    assert "firmware=true" in refused("export", "policy=bundle", "mass=0.03")
    assert realward("export", "policy=bundle", "firmware=true", "out=asked") == 0
    assert "FAILED its own evaluation" in capsys.readouterr().out
    assert Path("asked/firmware/Makefile").exists()


def test_a_hover_too_short_to_fall_in_does_not_pass_a_policy():
    short = ["task.episode_seconds=0.2", "task.start.position=0.1", "task.figure_eight_period=1"]
    assert realward("train", *TINY_PPO, *short, "eval_episodes=2", "steps=1", "out=run") == 0
    assert "tracking_survival_rate" in result_of("run")["failures"][0]


def test_only_the_checkpoint_that_was_evaluated_has_the_runs_scores(crashing):
    shutil.copytree(crashing, "run")
    earlier, last = checkpoints.in_run(Path("run"))[-2:]
    assert sources.find_policy(str(last)).manifest.scores
    assert sources.find_policy(str(earlier)).manifest.scores is None
    as_released = {k: v for k, v in result_of("run").items() if k != "intervals"}
    Path("run/result.json").write_text(json.dumps(as_released | {"passed": True, "failures": []}))
    assert sources.find_policy("run").manifest.scores is None


def test_a_checkpoint_without_scores_is_evaluated():
    checkpoint = ROOT / "tests/fixtures/v1/checkpoint.safetensors"
    assert realward("export", f"policy={checkpoint}", "out=bundle") == 0
    assert Manifest.read(Path("bundle")).scores["failures"]
    assert not Path("bundle/firmware").exists()


@pytest.mark.parametrize("name", catalogue.pretrained())
def test_a_shipped_bundle_carries_its_scores_and_holds_no_path(name):
    manifest = Manifest.read(pretrained(name))
    assert manifest.scores["passed"]
    assert manifest.scores["intervals"]
    texts = [value for _, value in inputs.leaves(manifest.provenance) if isinstance(value, str)]
    assert not list(filter(bundle_paths.is_path, texts))


def test_each_robots_fit_has_a_policy_to_start_from():
    defaults = [registry.family(name).experiment for name in ("quadrotor", "legged", "arm", "car")]
    found = [fit_start.shipped_for(experiment(f"experiment={name}")) for name in defaults]
    assert found == ["crazyflie", "go2", "so101_sft", "carl"]
    assert fit_start.shipped_for(experiment("experiment=go2_rough")) == "go2_rough"


@pytest.mark.parametrize(
    ("words", "init", "said"),
    [
        ([], "crazyflie", "Starting from the pretrained policy crazyflie"),
        (["init=null"], None, ""),
        (["model=gru"], None, "Starting from scratch"),
    ],
)
def test_training_on_a_fit_starts_from_a_policy_that_works(words, init, said, capsys):
    fit = Fit("quadrotor", "crazyflie", {"robot.mass": [0.03, 0.034]}, {})
    Path("fit.yaml").write_bytes(fit.to_yaml())
    assert realward("train", "fit=fit.yaml", *QUICK, *TINY_PPO, "steps=1", *words, "out=run") == 0
    assert final_state("run")["experiment"]["init"] == init
    assert said in capsys.readouterr().out
