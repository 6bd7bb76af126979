import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import (
    BRIEF,
    QUICK,
    TINY_PPO,
    TINY_TD3,
    assert_identical,
    final_state,
    realward,
    result_of,
)
from realward.artifacts import checkpoints
from realward_hardware.errors import InputError
from realward_sim.quadrotor.env import QuadrotorEnv

CURRICULUM = ["experiment=quadrotor_l2f_td3", "task.curriculum.position.every=900"]
SOFT = [
    *("algo.num_envs=50", "algo.batch_size=64", "algo.replay_size=1200", "algo.random_steps=200"),
    *("algo.critic_hidden=[16]", "algo.final_learning_rate=1e-5"),
]
TINY_SAC, TINY_SRL = ["algo=sac", *SOFT], ["algo=srl", *SOFT, "algo.sequence_length=3"]
RUNS = {
    "recurrent ppo": [*QUICK, *TINY_PPO, "model=gru", "algo.cat.enabled=true", "steps=8000"],
    "td3": [*CURRICULUM, *QUICK, *TINY_TD3, "steps=12000"],
    "go2": ["experiment=go2_cat", *BRIEF, *TINY_PPO, "threads=2", "steps=4000"],
}


def interrupt(words, signal_number):
    """Train in another process, and signal it once it has saved twice."""
    command = [sys.executable, "-m", "realward", "train", *words, "out=broken"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True
    ) as process:
        while len(checkpoints.in_run(Path("broken"))) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal_number)
        message = process.communicate()[1]
    assert not Path("broken/result.json").exists()
    return process.returncode, message


@pytest.mark.parametrize(
    ("name", "signal_number"),
    [
        *((name, signal.SIGKILL) for name in RUNS),
        ("recurrent ppo", signal.SIGINT),
        ("td3", signal.SIGTERM),
    ],
)
@pytest.mark.slow
def test_an_interrupted_and_resumed_run_is_bit_identical(name, signal_number):
    words = [*RUNS[name], "checkpoint_every=1000"]
    status, message = interrupt(words, signal_number)
    saved = final_state("broken")["learner"]["interaction"]["env_steps"]
    if signal_number != signal.SIGKILL:
        assert status == 128 + signal_number
        assert "Stopped and saved" in message
        assert "Traceback" not in message
        events = EventAccumulator("broken/tensorboard").Reload()
        assert events.Scalars("nan_resets")[-1].step == saved  # nothing was lost
    assert realward("train", "resume=broken") == 0
    assert realward("train", *words, "out=whole") == 0
    assert saved < result_of("whole")["metrics"]["env_steps"]
    assert_identical(final_state("broken"), final_state("whole"))


@pytest.mark.parametrize("algo", [TINY_SAC, TINY_SRL], ids=["sac", "srl"])
def test_a_soft_learner_resumes_bit_identically(algo):
    """From a step that is in the middle of a sequence, with replay already overwritten."""
    words = [*QUICK, *algo, "steps=3000", "checkpoint_every=1000"]
    assert realward("train", *words, "out=whole") == 0
    assert realward("train", f"resume={checkpoints.in_run(Path('whole'))[1]}", "out=again") == 0
    assert_identical(final_state("again"), final_state("whole"))


@pytest.fixture
def run(trained_run):
    return Path(shutil.copytree(trained_run, "run"))


def test_a_run_reports_its_figures(run):
    assert {"env_steps", "train_seconds", "hover_error", "tracking_error"} <= result_of(run)[
        "metrics"
    ].keys()
    logged = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("ppo/kl")
    assert [event.step for event in logged] == [128, 256, 384, 512]


def test_a_run_killed_before_its_first_checkpoint_starts_again(run, trained_run):
    shutil.rmtree(run / "checkpoints")
    (run / "result.json").unlink()
    assert realward("train", f"resume={run}") == 0
    assert_identical(final_state(run), final_state(trained_run))


def test_resuming_an_earlier_checkpoint_leaves_its_run_alone(run):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert realward("train", f"resume={checkpoints.in_run(run)[0]}", "out=again") == 0
    assert_identical(final_state("again"), final_state(run))
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_a_resumed_run_may_be_longer_but_not_different(run, refused):
    assert "cannot change algo.clip from 0.2 to 0.3" in refused(
        "train", f"resume={run}", "algo.clip=0.3"
    )
    assert "cannot change" in refused("train", f"resume={run}", "experiment=quadrotor_l2f")
    same = ["experiment=quadrotor", *QUICK, *TINY_PPO]
    assert realward("train", *same, f"resume={run}", "steps=1024", "keep_checkpoints=2") == 0
    assert [path.name for path in checkpoints.in_run(run)] == [
        "step_000000000768.safetensors",
        "step_000000001024.safetensors",
    ]


def test_a_longer_run_remembers_its_new_length_through_a_kill(run, monkeypatch, refused):
    assert "fewer than the 512" in refused("train", f"resume={run}", "steps=128")
    with monkeypatch.context() as patch:
        patch.setattr(QuadrotorEnv, "step", lambda *_: sys.exit("killed"))
        with pytest.raises(SystemExit):
            realward("train", f"resume={run}", "steps=768")
    assert not (run / "result.json").exists()
    assert realward("train", f"resume={run}") == 0
    assert result_of(run)["metrics"]["env_steps"] == 768


def test_a_full_disk_keeps_the_previous_checkpoint_and_says_so(run, monkeypatch, capsys):
    before, real_fsync = checkpoints.in_run(run), os.fsync

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 50_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        real_fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync)
    assert realward("train", f"resume={run}", "steps=1024", "keep_checkpoints=1") == 1
    message = capsys.readouterr().err
    assert "disk is full" in message
    assert f"{before[-1]} is kept" in message
    assert sorted((run / "checkpoints").iterdir()) == before
    assert final_state(run)["learner"]["interaction"]["env_steps"] == 512


def truncate(path):
    path.write_bytes(path.read_bytes()[:-100])


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    content[-2000] ^= 1
    path.write_bytes(content)


def make_newer(path):
    safetensors.torch.save_file({"new": torch.zeros(1)}, path, {"format_version": "3"})


@pytest.mark.parametrize("key", ["train resume", "eval policy", "export policy"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (truncate, "truncated"),
        (flip_a_weight, "altered"),
        (make_newer, "newer"),
        (lambda p: torch.save({}, p), "not a checkpoint"),
    ],
)
def test_a_damaged_checkpoint_is_refused_with_its_cause(run, key, damage, cause, refused):
    newest = checkpoints.in_run(run)[-1]
    damage(newest)
    message = refused(*f"{key}={run}".split())
    assert newest.name in message
    assert cause in message


TREES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=4)
    | st.lists(st.integers(0, 9), max_size=3).map(lambda values: torch.tensor(values).float()),
    lambda inner: st.lists(inner, max_size=3)
    | st.dictionaries(st.sampled_from([0, 1, "0", "a/0", "tensor", "dict"]), inner, max_size=3),
)  # fmt: skip


@given(tree=TREES, data=st.data())
def test_a_checkpoint_comes_back_exactly_or_not_at_all(tmp_path_factory, tree, data):
    path, state = tmp_path_factory.mktemp("checkpoint") / "file", {"tree": tree, "w": torch.ones(3)}
    checkpoints.save(path, state)
    assert_identical(checkpoints.load(path), state)
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    with pytest.raises(InputError):
        checkpoints.load(path)


def poison(monkeypatch, every):
    real_step, calls = QuadrotorEnv.step, [0]

    def step(env, commands):
        calls[0] += 1
        if env.num_envs == 16 and calls[0] % every == 0:
            env.worlds["vehicle.body.velocity"][5] = float("nan")
        return real_step(env, commands)

    monkeypatch.setattr(QuadrotorEnv, "step", step)


@pytest.mark.parametrize(
    "algo",
    [TINY_PPO, *([*words, "algo.num_envs=16"] for words in (TINY_TD3, TINY_SRL))],
    ids=["ppo", "td3", "srl"],
)
def test_rare_nan_worlds_are_counted_and_training_goes_on(algo, monkeypatch):
    poison(monkeypatch, every=10)
    assert realward("train", *QUICK, *algo, "steps=900", "out=run") == 0
    metrics = result_of("run")["metrics"]
    assert metrics["nan_resets"] == metrics["env_steps"] // 16 // 10 > 0
    assert all(value.isfinite().all() for value in final_state("run")["learner"]["policy"].values())


def test_constant_nan_worlds_stop_the_run_and_leave_their_state(monkeypatch, capsys):
    poison(monkeypatch, every=1)
    assert realward("train", *QUICK, *TINY_PPO, "out=run") == 1
    assert "worlds keep going NaN: 104 resets" in capsys.readouterr().err
    assert json.loads(Path("run/nan_world.json").read_text())["world"] == 5


def test_divergence_stops_the_run_without_saving_it(capsys):
    words = [*QUICK, *TINY_PPO, "task.reward.alive=1e38", "checkpoint_every=1", "out=run"]
    assert realward("train", *words) == 1
    assert "diverged" in capsys.readouterr().err
    assert not checkpoints.in_run(Path("run"))
