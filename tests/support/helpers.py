"""Short runs, configs and a toy environment for the tests."""

import copy
import functools
import json
import os
from pathlib import Path

import pytest
import torch

from realward import cli
from realward.artifacts import checkpoints
from realward.experiment import catalogue, composition
from realward.experiment.keys import Keys
from realward.training import job
from realward_hardware.channels import Channel
from realward_sim.interfaces import Env, EnvSpec, Step

ROOT = Path(__file__).parents[2]
SHARED = Path(os.environ.get("REALWARD_TEST_DATA", ROOT.parent / "shared" / "data"))
CPU = torch.device("cpu")
BRIEF = ["eval_episodes=4", "task.episode_seconds=0.3", "threads=1"]
QUICK = [*BRIEF, "task.figure_eight_period=1"]
TINY_PPO = ["algo.num_envs=16", "algo.rollout_steps=8", "algo.minibatches=2"]
TINY_DRIVING = [
    *("task.towns=1", "task.routes_per_town=2", "task.route_length=20", "task.vehicles=3"),
    *("algo.rollout_steps=8", "algo.minibatches=2"),
]
TINY_VLA = [
    *("algo.demonstrations=1", "algo.batch_size=8", "algo.updates=2", "algo.grounding.scenes=16"),
    *("algo.grounding.pointing_batch=8", "algo.grounding.locating_batch=8"),
    "algo.grounding.locating=0.3",
]
TINY_TD3 = [
    *("algo=td3", "algo.num_envs=50", "algo.batch_size=16", "algo.replay_size=1200"),
    *("algo.critic_warmup_steps=100", "algo.actor_warmup_steps=200", "algo.normalise=true"),
]


def realward(*words):
    return cli.run([str(word) for word in words])


def result_of(folder):
    return json.loads((Path(folder) / "result.json").read_text())


@functools.cache
def _composed(overrides):
    return composition.compose("train", job.with_suitable_learner(Keys.parse(overrides))[0])


def experiment(*overrides):
    return job.prepared(job.Job.of(copy.deepcopy(_composed(overrides))).experiment)


def final_state(run):
    return checkpoints.load(checkpoints.in_run(Path(run))[-1])


def task_of(*overrides, device=CPU):
    return experiment(*overrides).make_task(device)


def pretrained(name):
    return catalogue.pretrained()[name]


def shared(relative):
    """One of the files in public_files.md; the test is skipped without it."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs the public file {relative}")
    return path


def leaves(tree, path=""):
    if isinstance(tree, dict | list | tuple):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, f"{path}/{key}")
    else:
        yield path, tree


def assert_identical(first, second):
    """Two checkpoints' states, bit for bit, apart from wall time."""
    first, second = dict(leaves(first)), dict(leaves(second))
    assert first.keys() == second.keys(), first.keys() ^ second.keys()
    for path in first.keys() - {"/train_seconds"}:
        a, b = first[path], second[path]
        assert torch.equal(a, b) if isinstance(a, torch.Tensor) else a == b, path


def without_adam_options(learner):
    """A released PPO state without torch's fixed options for Adam, which are no longer stored."""
    (group,) = learner["optimiser"]["param_groups"]
    kept = {"param_groups": [{key: group[key] for key in ("lr", "params")}]}
    return learner | {"optimiser": learner["optimiser"] | kept}


class Counter(Env):
    """Observes its step count and earns 1 a step. `ending` is the flag raised after `length`."""

    spec = EnvSpec(
        None,
        10.0,
        (Channel("observation", (1,)),),
        (Channel("action", (1,), low=(-1.0,), high=(1.0,)),),
    )
    reward_names = ("alive",)
    device = CPU

    def __init__(self, num_envs, length, ending):
        self.num_envs, self.length, self.ending = num_envs, length, ending
        self.reward_weights = torch.ones(1)
        self.count = torch.zeros(num_envs, 1)

    def reset(self):
        self.count = torch.zeros(self.num_envs, 1)
        return {"observation": self.count}

    def step(self, commands):
        final = self.count + 1
        over = final[:, 0] >= self.length
        self.count = final.masked_fill(over[:, None], 0.0)
        flags = {
            name: over & (name == self.ending) for name in ("terminated", "truncated", "invalid")
        }
        terms = torch.ones(self.num_envs, 1)
        return Step(
            {"observation": self.count},
            terms @ self.reward_weights,
            terms,
            final_observation={"observation": final} if self.has_final_observation else None,
            **flags,
        )

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]
