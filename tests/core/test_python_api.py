"""`import realward`: the verbs as functions, also as a notebook calls them."""

import asyncio
import contextlib
import io
import logging
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import numpy as np
import pytest
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.singleton import Singleton
from omegaconf import OmegaConf

import manual
import realward
from helpers import ROOT, assert_identical, final_state, pretrained, result_of
from realward import registry
from realward.training import training_log
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.runtime import PolicyRunner

BRIEF = {"task.episode_seconds": 0.3, "task.figure_eight_period": 1}
TINY = {"algo.num_envs": 16, "algo.rollout_steps": 8, "algo.minibatches": 2}
SHORT = {**TINY, "steps": 128, "eval_episodes": 2}
EXAMPLE = (ROOT / "examples/train_to_rehearsal.py").read_text("utf-8")
SNIPPETS = [text for kind, text in manual.blocks("docs/python.md") if kind == "python"]


def scale_down(monkeypatch, name, keys):
    verb = getattr(realward, name)
    monkeypatch.setattr(realward, name, lambda *given, **own: verb(*given, **own, **keys))


def test_importing_it_loads_no_library():
    script = """
import sys
before = {*sys.modules, *sys.stdlib_module_names}
import realward
assert {name.partition(".")[0] for name in sys.modules} - before == {"realward"}
assert all(getattr(realward, name) for name in realward.__all__)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_example_trains_scores_exports_and_rehearses_in_ten_lines(monkeypatch):
    assert len(EXAMPLE.splitlines()) <= 10
    assert EXAMPLE.endswith(SNIPPETS[0])
    scale_down(monkeypatch, "train", BRIEF | SHORT)
    scale_down(monkeypatch, "rehearse", {"mission.laps": 1})
    exec(EXAMPLE, made := {})
    for result in map(made.get, ("run", "delayed", "bundle", "rehearsal")):
        stored = result_of(result.folder)
        assert (result.passed, result.reasons) == (stored["passed"], stored["failures"])
        assert result.metrics.keys() == stored["metrics"].keys()
    assert result_of(made["delayed"])["config"]["robot"]["delay"] == [0.02, 0.03]
    assert made["bundle"].passed
    assert Bundle.load(made["bundle"].folder).manifest.provenance["seed"] == 1
    assert not made["rehearsal"].passed  # it has not learned to fly, which is no exception
    assert made["rehearsal"].reasons


def test_the_manuals_loop_hovers(capsys):
    exec(SNIPPETS[1], made := {})
    seen = made["observation"]
    assert (seen["position"] - seen["target_position"]).norm(dim=1).median() < 0.3


def test_the_manuals_controller_stands(monkeypatch, capsys):
    scale_down(monkeypatch, "evaluate", {"episodes": 2, "task.episode_seconds": 0.5})
    exec(SNIPPETS[2], {})
    assert float(capsys.readouterr().out.splitlines()[-1]) == 0


def test_python_trains_what_the_command_trains_and_resumes_it(trained_run):
    keys = {"eval_episodes": 4, "threads": 1, "steps": 512, "checkpoint_every": 256}
    run = realward.train(**BRIEF, **TINY, **keys, out=Path("a, b=${c}/it's"))
    assert run.folder == Path("a, b=${c}/it's").absolute()
    assert_identical(final_state(run), final_state(trained_run))
    assert realward.train(resume=run, steps=640).metrics["env_steps"] == 640


def test_a_loaded_policy_acts_as_the_robots_runtime_does():
    policy, env = realward.load("crazyflie"), realward.make_env("quadrotor", 3)
    runner, seen = PolicyRunner(Bundle.load(pretrained("crazyflie"))), env.reset()
    for number in range(10):
        if number == 5:
            policy.forget(torch.tensor([False, True, False]))
            runner.reset()
        commands = policy.act(seen)
        expected = runner.step({c.name: seen[c.name][1].numpy() for c in policy.inputs})
        assert commands["rotor_thrust"][1].numpy() == pytest.approx(expected["rotor_thrust"], 1e-4)
        seen = env.step(commands).observation
    with pytest.raises(InputError, match=r"shape \(2, \d\), but the policy expects \(3, \d\)"):
        policy.act({name: value[:2] for name, value in seen.items()})
    with pytest.raises(InputError, match="lacks position"):
        policy.act({name: value for name, value in seen.items() if name != "position"})
    with pytest.raises(InputError, match="boolean mask"):
        policy.forget(torch.tensor([1]))


def test_a_loaded_run_scores_as_it_did_in_training(trained_run):
    policy = realward.load(trained_run)
    assert Path(policy) == trained_run
    found = realward.evaluate(policy).metrics["hover_error"]
    assert found == result_of(trained_run)["metrics"]["hover_error"]


@pytest.mark.parametrize(
    ("verb", "given", "keys", "message"),
    [
        ("train", [], {"sed": 1}, "Did you mean 'seed'"),
        ("train", [], {"algo": {"learning_rat": 1}}, "Did you mean 'algo.learning_rate'"),
        ("train", ["quadroter"], {}, "Did you mean 'quadrotor'"),
        ("train", [], {"steps": "5,6"}, "steps='5,6' is not possible"),
        ("evaluate", [None], {}, "policy= is needed"),
        ("evaluate", ["crazyflie"], {"fas_range": (0, 1)}, "would have no effect"),
        ("export", ["crazyfly"], {}, "Did you mean 'crazyflie'"),
        ("rehearse", [object()], {}, "text or a path"),
        ("load", ["expert"], {}, "Only eval and view take it"),
        ("load", ["crazyflie"], {"episodes": 2}, "load takes no key 'episodes'"),
        ("make_env", ["quadrotor", 0], {}, "num_envs=0"),
        ("make_env", ["quadrotor", 2], {"steps": 5}, "make_env takes no key 'steps'"),
    ],
)
def test_bad_input_raises_and_writes_nothing(verb, given, keys, message):
    with pytest.raises(InputError, match=message):
        getattr(realward, verb)(*given, **keys)
    assert not list(Path().iterdir())


def process_state():
    loggers = (logging.getLogger(name) for name in (None, "realward_sim"))
    return {
        "environment": dict(os.environ),
        "paths": (Path.cwd(), list(sys.path), list(sys.argv)),
        "streams": (sys.stdout, sys.stderr),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()),
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "hydra": (dict(Singleton._instances), sorted(ConfigStore.instance().repo)),
        "resolver": OmegaConf.has_resolver("trained"),
    }


def test_a_second_call_gives_the_same_and_leaves_the_process_as_it_was(monkeypatch, tmp_path):
    def verbs():
        run = realward.train(**BRIEF, **SHORT, threads=2)
        return final_state(run), realward.evaluate(run, threads=2).metrics

    async def cell():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return verbs()

    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    with ThreadPoolExecutor() as thread:
        first = thread.submit(asyncio.run, cell()).result()
    assert "GOMP_SPINCOUNT" not in os.environ
    (tmp_path / "own.yaml").write_text("value: 7")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        hydra.compose("own")
        before = process_state()
        second = verbs()
        assert process_state() == before
        assert hydra.compose("own").value == 7
    assert_identical(first[0], second[0])
    assert first[1] == second[1]


CELL = """
import torch

from realward import registry
from realward_policies.algorithms.ppo import PPOSettings
from realward_sim import terms
from realward_sim.quadrotor.task import QuadrotorTaskSettings


class CellTask(QuadrotorTaskSettings):
    version: int = VERSION


class CellLearner(PPOSettings):
    version: int = VERSION


@terms.reward
def cell_bonus(state):
    return VERSION + 0.01 * torch.rand(state.num_envs)


registry.register("task", "cell", CellTask)
registry.register("algo", "cell", CellLearner)
"""


def test_what_a_cell_registers_works_and_is_replaced_when_the_cell_runs_again(monkeypatch):
    for group in ("task", "algo"):
        monkeypatch.setitem(registry._KINDS, group, dict(registry._KINDS[group]))
    keys = {"task": {"kind": "cell", "reward": {"cell_bonus": 1}}, "algo": {"kind": "cell"}}
    logged = []
    for version in (1, 2, 2):
        exec(CELL, {"__name__": "__main__", "VERSION": version})
        torch.rand(1)  # as the cells between would
        run = realward.train(**BRIEF, **SHORT, **keys)
        config = result_of(run)["config"]
        assert config["task"]["version"] == config["algo"]["version"] == version
        logged.append(training_log.read(run.folder, "reward/cell_bonus")[-1, 1])
    assert logged == pytest.approx([1, 2, 2], abs=0.01)
    assert logged[1] == logged[2]
    assert realward.evaluate(run).metrics["hover_error"] == run.metrics["hover_error"]
