import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from helpers import QUICK, TINY_PPO, realward, result_of
from realward import cli
from realward.artifacts import folders
from realward.experiment import composition
from realward.experiment.keys import Keys


@pytest.mark.parametrize("verb", cli.verbs())
def test_every_verb_has_help(verb, capsys):
    assert realward(verb, "--help") == 0
    assert ("out:" in capsys.readouterr().out) == (verb not in ("list", "doctor", "twin", "view"))


def test_help_imports_no_library_and_list_no_engine():
    script = """
import sys
before = {*sys.modules, *sys.stdlib_module_names}
from realward import cli
assert cli.run(["--help"]) == 0
loaded = {name.partition(".")[0] for name in sys.modules.keys() - before} - before
assert loaded == {"realward", "realward_hardware"}, loaded
cli.run(["list"])
assert "torch" not in sys.modules
"""
    listing = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert all(name in listing for name in ("quadrotor_l2f", "td3", "crazyflie"))


def test_doctor_finds_this_installation_sound(capsys):
    assert realward("doctor") == 0
    assert "ok      Warp" in capsys.readouterr().out


def test_doctor_warns_of_both_packages(tmp_path, monkeypatch, capsys):
    info = tmp_path / "realward_hardware-0.1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(
        "Metadata-Version: 2.1\nName: realward-hardware\nVersion: 0.1.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    realward("doctor")
    assert "realward-hardware is installed beside" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sed=1", "no key 'sed'. Did you mean 'seed'?"),
        ("algo.learning_rat=0.1", "Did you mean 'algo.learning_rate'?"),
        ("experimnt=quadrotor", "Did you mean 'experiment'?"),
        ("+task.wind=3", "no key 'task.wind'"),
        ("experiment=quadroter", "Did you mean 'quadrotor'?"),
        ("algo=sack", "Did you mean 'sac'?"),
        ("steps=0", "steps=0 is not possible"),
        ("steps=many", "steps='many' is not possible"),
        ("steps=true", "should be a number"),
        ("seed=-1", "seed=-1"),
        ("seed=0,1", "--multirun"),
        ("algo.learning_rate=nan", "algo.learning_rate"),
        ("algo.discount=1.5", "algo.discount=1.5"),
        ("algo.minibatches=99999999", "minibatches"),
        ("robot.mass=[0.04,0.03]", "low <= high"),
        ("robot.mass=[27,32]", "lifts only"),
        ("robot.delay=[0,15]", "milliseconds"),
        ("model.hidden=[]", "model.hidden"),
        ("+features.actor.rotation_matrix.term=rotation", "no term 'rotation'"),
        ("features.actor.position_integral.seconds=-1", "position_integral.seconds"),
        ("features.actor.angular_velocity.channel=gyro", "no channel 'gyro'"),
        ("sim=mujoco", "Use sim=warp"),
        ("robot=go2", "robot=crazyflie"),
        ("device=tpu", "cpu, cuda"),
        ("plugins=[no_such_module]", "no_such_module"),
        ("seed", "key=value"),
        ("steps=[1", "Cannot read"),
        ("resume=nowhere", "no such run"),
        ("out=", "empty"),
        ("task=null", "needed"),
        ("out=" + "x" * 300, "too long"),
        ("resume=~nobody-here/run", "no such run"),
        ("features.actor.position_error.minus=orientation", "wrong shape"),
        ("features.actor.rotation_matrix={channel:position}", "write +features"),
        ("--config-dir=nowhere", "no such folder"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(override, message, refused):
    assert message in refused("train", override)
    assert not list(Path().iterdir())


def test_td3_refuses_a_head_whose_actions_are_unbounded(refused):
    assert "head=gaussian, which lacks: bounded" in refused("train", "algo=td3", "head=gaussian")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("verb", [["train"], ["eval", "policy=crazyflie"]])
def test_cuda_without_a_gpu(verb, refused):
    assert "device=cuda needs a GPU" in refused(*verb, "device=cuda")


@pytest.mark.parametrize("verb", ["eval", "export", "rehearse"])
def test_a_missing_or_unknown_policy(verb, refused):
    assert "policy= is needed" in refused(verb)
    assert "Did you mean 'crazyflie'?" in refused(verb, "policy=crazyfly")
    assert "no key 'sed'" in refused(verb, "policy=crazyflie", "sed=1")
    assert "is not a bundle" in refused(verb, "policy=.")


@pytest.mark.parametrize("verb", ["train", "eval", "export", "rehearse"])
def test_an_output_folder_in_use_is_left_alone(verb, refused):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    words = [verb, *["policy=crazyflie"] * (verb != "train")]
    assert "already in use" in refused(*words, "out=mine")
    assert "is a file" in refused(*words, "out=mine/notes.txt")
    assert [path.name for path in Path("mine").iterdir()] == ["notes.txt"]


def test_a_folder_held_by_a_running_process_is_refused(refused):
    with folders.new_folder("busy", ""):
        assert "another running process" in refused("train", "out=busy")
        assert "another running process" in refused("train", "resume=busy")


@given(st.text(st.sampled_from(list("aé ,[](){}$=:'\"\\#*~+1")), min_size=1, max_size=12))
def test_any_path_reaches_the_config_as_typed(name):
    path = f"./{name}"
    assert composition.compose("export", Keys.parse([f"policy={path}"]))["policy"] == path


def test_awkward_paths_work_through_the_verbs():
    run, scored = "café, [a] (b)/run ${x}", "it's 2=two"
    assert realward("train", *QUICK, *TINY_PPO, "steps=1", f"out={run}") == 0
    assert realward("eval", f"policy={run}", f"out={scored}") == 0
    assert result_of(scored)["metrics"]["hover_error"] == result_of(run)["metrics"]["hover_error"]


def test_a_sweep_makes_a_run_for_each_value():
    words = [*QUICK, *TINY_PPO, "steps=1", "seed=3,4", "out=a sweep"]
    assert realward("train", "--multirun", *words) == 0
    runs = [result_of(f"a sweep/{number}") for number in (0, 1)]
    assert [run["config"]["seed"] for run in runs] == [3, 4]
    errors = [run["metrics"]["hover_error"] for run in runs]
    assert errors[0] != errors[1]
    assert result_of("a sweep")["metrics"]["hover_error"] == pytest.approx(sum(errors) / 2)


@pytest.mark.parametrize("override", ["sed=1,2", "steps=0,1", "experiment=quadrotor,nothing"])
def test_a_bad_sweep_is_refused_before_any_run(override, refused):
    refused("train", "-m", *QUICK, *TINY_PPO, "steps=1", override)
    assert not list(Path().iterdir())


def test_an_experiment_and_an_algorithm_from_outside_the_checkout(tmp_path, monkeypatch, refused):
    (tmp_path / "lab_algorithms.py").write_text(
        "from realward import registry\n"
        "from realward_policies.algorithms.ppo import PPOSettings\n"
        "class Ours(PPOSettings):\n    remark: str\n"
        "registry.register('algo', 'ours', Ours)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my configs/experiment").mkdir(parents=True)
    config = {
        "plugins": ["lab_algorithms"],
        "algo": {"kind": "ours", "remark": "hello"},
        "steps": 1,
    }
    text = "# @package _global_\n" + yaml.safe_dump(config)
    (tmp_path / "my configs/experiment/mine.yaml").write_bytes(
        text.replace("\n", "\r\n").encode("utf-8-sig")
    )
    words = ["--config-dir", "my configs", "experiment=mine", *QUICK, *TINY_PPO, "out=run"]
    assert realward("train", *words) == 0
    assert result_of("run")["config"]["algo"]["remark"] == "hello"
    # A stored run never imports code by itself.
    command = [sys.executable, "-m", "realward", "eval", "policy=run"]
    fresh = subprocess.run(command, capture_output=True, text=True, check=False)
    assert fresh.returncode == 2
    assert "plugins=" in fresh.stderr
