"""What `device=cuda` does to a run's sizes. Nothing here needs a GPU."""

from pathlib import Path

import pytest

from helpers import experiment
from realward.experiment.keys import Keys
from realward.training.job import Resumption
from realward.training.size_notes import size_notes
from realward.workflows import sweep, train
from realward_hardware.errors import InputError


def job_of(words, config_dir=None):
    return train.parse(Keys.parse(words.split(), config_dir))


def sizes(job):
    return job.experiment.algo.num_envs, job.experiment.steps


def iterations(settings):
    return settings.steps / settings.algo.steps_per_iteration()


@pytest.mark.parametrize(
    "words",
    [
        *("quadrotor algo=ppo", "quadrotor algo=apg", "quadrotor_l2f algo=ppo_hover"),
        *("quadrotor_l2f algo=apg_hover", "go2", "go2_rough", "g1", "carl"),
        "legged_gym task.id=some:make",
    ],
)
def test_a_gpu_gets_thousands_of_worlds_and_as_many_iterations(words):
    words = f"experiment={words}".split()
    on_cpu, on_gpu = experiment(*words), experiment(*words, "device=cuda:1")
    assert on_cpu.algo.num_envs < 2000 < on_gpu.algo.num_envs
    assert iterations(on_gpu) == iterations(on_cpu)
    if on_cpu.algo.kind == "ppo":
        assert on_gpu.steps / on_gpu.checkpoint_every == on_cpu.steps / on_cpu.checkpoint_every


def test_the_learner_that_stands_in_on_a_gpu_brings_its_own_sizes():
    chosen = job_of("experiment=quadrotor_l2f device=cuda").experiment
    assert chosen == experiment("experiment=quadrotor_l2f", "device=cuda", "algo=ppo_hover")


def test_a_learner_without_sizes_for_a_gpu_keeps_the_cpus_steps():
    words = "experiment=quadrotor algo=sac"
    assert sizes(job_of(f"{words} device=cuda")) == sizes(job_of(words))


def test_typed_keys_and_a_users_own_file_win(tmp_path):
    assert sizes(job_of("experiment=go2 device=cuda algo.num_envs=300 steps=77")) == (300, 77)
    more = experiment("experiment=go2", "device=cuda", "algo.num_envs=8192")
    assert iterations(more) == iterations(experiment("experiment=go2"))
    (tmp_path / "experiment").mkdir()
    text = "defaults: [go2, _self_]\nsteps: 1234\nalgo: {num_envs: 96}\n"
    (tmp_path / "experiment" / "mine.yaml").write_text(text)
    assert sizes(job_of("experiment=mine device=cuda", str(tmp_path))) == (96, 1234)
    with pytest.raises(InputError, match=r"algo\.num_envs='many' is not possible"):
        job_of("experiment=go2 device=cuda algo.num_envs=many")


def test_each_gpu_gets_a_full_share_but_a_resumed_run_keeps_its_sizes(monkeypatch):
    alone, on_cpu = job_of("experiment=go2 device=cuda"), job_of("experiment=go2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert sizes(job_of("experiment=go2 device=cuda")) == tuple(4 * n for n in sizes(alone))
    assert sizes(job_of("experiment=go2")) == sizes(on_cpu)
    resumption = Resumption(Path("run"), None, Keys.parse(["device=cuda:1"]))
    assert sizes(resumption.job_for({"experiment": alone.experiment.to_json()})) == sizes(alone)
    small = on_cpu.experiment.to_json() | {"device": "cuda"}  # as release 0.1.0 stored it
    assert sizes(resumption.job_for({"experiment": small})) == sizes(on_cpu)


def test_each_run_of_a_sweep_is_sized_for_its_own_device():
    keys = Keys.parse(["experiment=go2", "device=cpu,cuda"], multirun=True)
    worlds = [sizes(sweep._job_of(words, keys))[0] for words in sweep.parse(keys).runs]
    assert worlds[0] < 2000 < worlds[1]


@pytest.mark.parametrize(
    ("words", "workers", "expected"),
    [
        ("", 1, []),
        ("algo.num_envs=8192 algo.rollout_steps=1000", 1, ["seldom enough"]),
        ("algo.num_envs=16 steps=256", 1, []),
        ("device=cuda", 1, ["untuned"]),
        ("device=cuda algo.num_envs=4096", 8, ["untuned", "each GPU 512 worlds"]),
        ("device=cuda algo.rollout_steps=10 steps=81921", 1, ["untuned", "after iteration 3."]),
    ],
)
def test_doubtful_sizes_get_a_note(words, workers, expected):
    job = job_of(f"experiment=go2 {words}")
    notes = list(size_notes(job.experiment, job.given, workers))
    assert all(text in note for text, note in zip(expected, notes, strict=True))


@pytest.mark.parametrize("key", ["cuda_graph=true", "precision=tf32"])
def test_keys_for_a_gpu_are_refused_on_a_cpu(key):
    job_of(f"experiment=go2 device=cuda {key}")
    with pytest.raises(InputError, match="needs device=cuda"):
        job_of(f"experiment=go2 {key}")
