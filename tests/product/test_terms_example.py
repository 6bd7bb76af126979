"""examples/terms, copied out of the checkout as a user's own files."""

import math
import shutil
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import realward as library
from helpers import BRIEF, QUICK, ROOT, TINY_PPO, assert_identical, final_state, realward, result_of
from realward.artifacts import checkpoints
from realward_hardware.manifest import Manifest
from realward_sim.returns import IdleController
from term_modules import forget

EXAMPLE = ROOT / "examples/terms"
PAIRS = {"go2_terms": "go2_crouch", "quadrotor_terms": "quadrotor_indoors"}
TRAIN = ["train", "--config-dir", "lab/configs", *TINY_PPO, "steps=256", "checkpoint_every=128"]


@pytest.fixture(autouse=True)
def _copied(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(shutil.copytree(EXAMPLE, tmp_path / "lab"))


def started(experiment, worlds):
    env = library.make_env(experiment, worlds, config_dir="lab/configs").unwrapped
    env.reset()
    return env


def earned(env, step, name):
    index = env.reward_names.index(name)
    return (step.reward_terms[:, index] * env.reward_weights[index]).tolist()


@pytest.mark.parametrize("module", PAIRS)
def test_each_takes_thirty_lines_with_its_config(module):
    files = EXAMPLE / f"{module}.py", EXAMPLE / f"configs/experiment/{PAIRS[module]}.yaml"
    assert sum(len(file.read_text().splitlines()) for file in files) <= 30


def test_the_go2_earns_and_fails_as_worked_out_by_hand():
    env = started("go2_crouch", 2)
    state, standing = env.state, env.state.robot.height
    state.qvel[:] = 0
    state.qpos[:, 7:] = env.targets[:] = state.standing_pose
    state.qpos[:, 2] = standing + torch.tensor([0.05, 0.2])  # each foot's clearance
    step = env.step(IdleController(env).act({}))
    height = standing + 0.05 - 9.81 * 0.01**2 * (1 + 2)  # after two Euler steps of free fall
    crouch = 1.5 * math.exp(-(height - 0.22) / 0.05)
    assert earned(env, step, "crouch") == pytest.approx([crouch, 0], rel=1e-3)
    assert step.terminated.tolist() == [False, True]
    assert "height" not in env.reward_names


def test_the_quadrotor_earns_and_fails_as_worked_out_by_hand():
    env = started("quadrotor_indoors", 3)
    state, half_yaw = env.state, torch.tensor([0, math.pi / 6, 0])
    state.orientation[:] = torch.stack([half_yaw.cos(), *torch.zeros(2, 3), half_yaw.sin()], dim=1)
    state.position[:] = state.target_position
    state.position[:, 2] += torch.tensor([0.0, 0.4, 0.6])
    state.angular_velocity[:] = 0
    step = env.step(IdleController(env).act({}))
    assert earned(env, step, "heading") == pytest.approx([0.5, 0.25, 0], abs=1e-3)
    assert step.terminated.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("module", "reward", "termination"),
    [
        pytest.param("go2_terms", "crouch", "airborne", marks=pytest.mark.slow),
        ("quadrotor_terms", "heading", "ceiling"),
    ],
)
def test_a_run_logs_and_resumes_them_and_its_bundle_works_without_their_code(
    module, reward, termination, refused, capsys
):
    brief = BRIEF if module == "go2_terms" else QUICK
    assert realward(*TRAIN, f"experiment={PAIRS[module]}", *brief, "out=run") == 0
    tags = EventAccumulator("run/tensorboard").Reload().Tags()["scalars"]
    assert {f"reward/{reward}", f"task/termination/{termination}"} <= set(tags)

    forget()
    first = checkpoints.in_run(Path("run"))[0]
    assert f"no term '{reward}'" in refused("train", f"resume={first}")
    assert realward("export", "policy=run", "c=false", "out=bundle") == 0
    assert f"task.reward.{reward} is left out" in capsys.readouterr().err
    assert reward in Manifest.read(Path("bundle")).provenance["config"]["task"]["reward"]
    assert realward("eval", "policy=bundle", "out=without") == 0
    assert result_of("without")["config"]["task"]["left_out"] == [
        f"reward.{reward}",
        f"terminations.{termination}",
    ]
    assert f"task.terminations.{termination} is left out" in str(result_of("without"))
    mission = ["mission.laps=1"] if brief is QUICK else ["mission.episodes=1", "mission.seconds=2"]
    realward("rehearse", "policy=bundle", *mission, "out=rehearsal")  # too briefly trained to pass
    assert result_of("rehearsal")["metrics"]
    assert module not in sys.modules

    assert realward("train", f"resume={first}", f"plugins=[{module}]", "out=resumed") == 0
    assert_identical(final_state("run"), final_state("resumed"))


def test_a_policy_that_reads_a_sensor_whose_code_is_absent_is_refused_by_name(refused):
    Path("lab/rangefinder.py").write_text(
        "from realward_sim import terms\n"
        "@terms.sensor(shape=(1,), unit='m')\n"
        "def altitude(state):\n"
        "    return state.position[:, 2:]\n"
    )
    words = ["plugins=[rangefinder]", "+task.sensors.altitude={}", *QUICK, "out=run"]
    assert realward(*TRAIN, *words, "+features.actor.up={term:channel,channel:altitude}") == 0
    forget()
    assert "reads task.sensors.altitude, whose code is not loaded" in refused("eval", "policy=run")
