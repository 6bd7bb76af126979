"""The demo's verbs load no slow module that they do not need."""

import subprocess
import sys

from helpers import QUICK, TINY_PPO

NEVER = {
    *("gymnasium", "mujoco_warp", "onnxscript", "sympy", "torch._dynamo", "transformers"),
    *("tensorboard.backend", "trimesh", "wandb", "realward_sim.driving", "realward_sim.legged"),
}
# One process, in the order in which each verb may load more than the one before.
SCRIPT = """
import sys
from realward import cli
from realward_policies.export import check
check.STEPS = 10
for words, unwanted in {verbs}:
    assert cli.run(words) == 0
    assert not (loaded := unwanted & sys.modules.keys()), (words[0], loaded)
"""


def test_each_verb_imports_only_what_it_needs():
    verbs = [
        (["rehearse", "policy=crazyflie", "mission.laps=1"], NEVER | {"onnx", "tensorboard"}),
        (["train", *QUICK, *TINY_PPO, "steps=1", "out=run"], NEVER | {"onnx"}),
        (["export", "policy=run"], NEVER),
    ]
    command = [sys.executable, "-c", SCRIPT.format(verbs=verbs)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
