"""Runs any verb as typed, but on worlds and budgets that take seconds."""

import contextlib
import hashlib
import importlib
import io
import json
import re
import shutil
from pathlib import Path

import filelock
import pytest

from helpers import realward, result_of
from realward import cli
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Keys
from realward.training import resuming
from realward.training.job import Resumption
from realward_policies.export import check

# A row applies to a verb, or a config that has that entry, and sets those of its keys that exist.
SMALL = {
    "": """steps=64 eval_episodes=2 episodes=2 threads=1 task.episode_seconds=0.3
        precision=float32
        algo.num_envs=16 algo.rollout_steps=8 algo.minibatches=2 algo.batch_size=16 algo.updates=2
        algo.replay_size=2000 algo.random_steps=16 algo.warmup_steps=16 algo.updates_per_step=1
        algo.critic_warmup_steps=16 algo.actor_warmup_steps=16 algo.actor_batch_size=8
        algo.rollouts=1
        task.figure_eight_period=1 task.episode_steps=10 task.moments=100
        task.towns=1 task.routes_per_town=2 task.route_length=20 task.vehicles=3""",
    "model.kind=raster": "task.raster.pixels=224 algo.rollout_steps=2",
    "algo.kind=vla_sft": """steps=1 task.episode_seconds=6 task.skills=[lift] algo.demonstrations=1
        algo.grounding.scenes=16 algo.grounding.pointing_batch=8 algo.grounding.locating_batch=8
        algo.grounding.locating=0.3""",
    "demonstrate": "task.episode_seconds=6",  # the demonstrator has to succeed
    "wandb.mode=online": "wandb.mode=offline",
    "mission.kind=flight": "mission.laps=1",
    "mission.kind=walk": "mission.episodes=2 mission.seconds=10",
    "mission.kind=drive": "mission.episodes=1 mission.route_length=40 mission.obstacles=boxes",
    "mission.kind=manipulate": "mission.episodes=3 mission.pass_marks.success_loss=0.7",
}
SMALL_KEYS = Keys.parse(" ".join(SMALL.values()).split())
EXPORT_CHECK_STEPS = 40
IDLE = "(idle keys)"


class _ValidatedError(Exception):
    """Ends a verb before it builds, opens or contacts anything."""


def _call(words):
    """The exit status, and all that was printed. A missing optional part skips the test."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        status = realward(*words)
    if status == 2 and (
        part := re.search(r"the \w+ extra|the system library \S+|C compiler", printed.getvalue())
    ):
        pytest.skip(f"{words[0]} lacks: {part[0]}")
    return status, f"realward {' '.join(words)}\n{printed.getvalue()}"


def validated(words):
    """The config that the verb composes from these words and accepts, as {dotted key: value}.

    Under IDLE are the keys of SMALL that cannot act on it.
    """
    module = importlib.import_module(cli.verbs()[words[0]].module)
    compose, found, config, idle = composition.compose, idle_keys.found, {}, set()

    def composing(verb, *arguments, **options):
        values = compose(verb, *arguments, **options)
        if verb == words[0]:
            config.clear()
            config.update(_flat(values))
        return values

    def finding(verb, keys, *settings):
        idle.update(found(verb, SMALL_KEYS, *settings))
        return found(verb, keys, *settings)

    def stop(job):
        if isinstance(job, Resumption):
            job.job_for(resuming.last_state(job.path))
        raise _ValidatedError

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(composition, "compose", composing)
        patch.setattr(idle_keys, "found", finding)
        patch.setattr(module, "run", stop)
        try:
            _, printed = _call(words)
        except _ValidatedError:
            return config | {IDLE: sorted(idle)}
    raise AssertionError(printed)


def _flat(tree, prefix=""):
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def smaller(config, verb=""):
    """The overrides from SMALL for this config."""
    holds = {"", verb, *(f"{key}={value}" for key, value in config.items())}
    pairs = [word.split("=") for when in SMALL if when in holds for word in SMALL[when].split()]
    return {key: value for key, value in pairs if key in config and key not in config[IDLE]}


def run(words, store):
    """The output folder of the scaled-down command, which may have failed a check.

    A config that reads no local file runs once for all tests and workers, which share `store`.
    """
    config = validated(words)
    small, out = smaller(config, words[0]), config.pop("out", None)
    values = [word.partition("=")[2] for word in words if not word.startswith("out=")]
    words = [*words, *(f"{key}={value}" for key, value in small.items())]
    if "--multirun" in words or any(value and Path(value).exists() for value in values):
        return _really(words)
    kept = store / hashlib.sha256(json.dumps([words[0], config | small]).encode()).hexdigest()
    with filelock.FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            return shutil.copytree(_really(words), kept)
    return Path(shutil.copytree(kept, out)) if out else kept


def _really(words):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(check, "STEPS", EXPORT_CHECK_STEPS)
        status, printed = _call(words)
    outputs = re.findall(r"^Output: (.*)", printed, re.MULTILINE)
    assert outputs, printed
    result = result_of(outputs[-1])
    assert status == (result["verb"] not in ("train", "eval") and not result["passed"]), printed
    return Path(outputs[-1])
