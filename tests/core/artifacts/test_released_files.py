"""Files that Realward 0.1.0 wrote still give the results that it gave.

The fixtures stand for users' stored files: add to them, and never write them again.
`released.json` has the command of each run, and what that release measured with `probe`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import probe
import scaled_down
from foundation_helpers import tiny_model
from helpers import ROOT, final_state, leaves, realward, result_of
from realward.artifacts import checkpoints, sources
from realward_hardware.drivers.so101.calibration import TWIN, Calibration
from realward_hardware.lerobot.so101 import So101Dataset
from realward_hardware.runtime import checked_network
from realward_policies.export import check
from realward_policies.vlm import DEFAULT_VLM

RUNS, FILES = ROOT / "tests/fixtures/v1_runs", ROOT / "tests/fixtures/v1_files"
RELEASED = json.loads((RUNS / "released.json").read_text())
# These start a teacher's process, or build a town or demonstrations once more, which takes seconds.
SLOW_TO_TRAIN = {"drq", "guided_sac", "imitation", "ppo_raster", "ppo_terrain", "vla_sft"}
READ_A_RASTER = ("drq", "ppo_raster")  # which only the simulator draws
EXPORTABLE = [name for name in RELEASED if name not in READ_A_RASTER]


def each_run(names=RELEASED, slow=()):
    cases = [pytest.param(n, marks=pytest.mark.slow) if n in slow else n for n in names]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture
def checkpoint(name, request):
    if name == "ppo_isaaclab":
        request.getfixturevalue("isaac_events")
    return RUNS / f"{name}.safetensors"


def learned_values(tensors):
    """Every distinct float, whatever the names and shapes of the tensors that hold them."""
    floats = [t.flatten().float() for t in tensors if torch.is_tensor(t) and t.is_floating_point()]
    return torch.cat(floats).nan_to_num().unique()


def assert_scores(folder, released):
    """An evaluation may give more metrics than it did. A teacher's depend on the wall clock."""
    metrics = result_of(folder)["metrics"]
    released = {k: v for k, v in released.items() if v is not None and "teacher" not in k}
    assert {key: metrics[key] for key in released} == pytest.approx(released, rel=1e-3, abs=1e-5)


@each_run()
def test_a_run_acts_as_it_did(name, checkpoint):
    policy = sources.find_policy(str(checkpoint)).content
    assert probe.commands(policy) == pytest.approx(RELEASED[name]["commands"], rel=1e-4, abs=1e-6)


@each_run(slow=SLOW_TO_TRAIN)
def test_a_run_scores_and_trains_on_as_it_did(name, checkpoint):
    released = RELEASED[name]
    assert realward("train", f"resume={checkpoint}", "out=run") == 0
    assert_scores("run", released["metrics"])
    stored = load_file(checkpoint)  # as on disk, before any migration
    if name in ("ppo_beta", "ppo_raster"):  # the release kept a deviation that Beta never used
        del stored["/learner/companion/log_std"]
    learned = (t for key, t in stored.items() if "/learner/" in key and "/interaction/" not in key)
    kept = learned_values(value for _, value in leaves(final_state("run")["learner"]))
    assert torch.isin(learned_values(learned), kept).all()

    steps = released["metrics"]["env_steps"]
    assert realward("train", "resume=run", f"steps={2 * steps}") == 0
    assert result_of("run")["metrics"]["env_steps"] >= 2 * steps
    if "resumed" in released:  # where the release could restore its worlds, and they are unchanged
        named = sources.find_policy("run").content.named_parameters()
        weights = [w for key, w in named if not key.endswith("log_std")]  # the release's had none
        assert probe.weight_moments(weights) == pytest.approx(released["resumed"], abs=2e-3)


@each_run(EXPORTABLE, slow=set(EXPORTABLE) - {"sac"})  # tracing a graph takes seconds
def test_a_run_exports_a_graph_that_acts_as_it_did(name, checkpoint, monkeypatch):
    monkeypatch.setattr(check, "STEPS", 4)
    opaque = ["robot=none"] if name == "ppo_isaaclab" else []
    words = "c=false", "episodes=1", "out=bundle", *opaque
    assert realward("export", f"policy={checkpoint}", *words) == 0
    bundle = sources.find_policy("bundle").content
    graph = probe.GraphPolicy(checked_network(bundle), bundle.manifest)
    assert probe.commands(graph) == pytest.approx(RELEASED[name]["commands"], rel=1e-3, abs=1e-5)


@each_run(READ_A_RASTER, slow=READ_A_RASTER)
def test_a_run_that_reads_the_simulator_is_still_not_exported(checkpoint, refused):
    assert "which a real car cannot supply" in refused(
        "export", f"policy={checkpoint}", "episodes=1"
    )


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again():
    shutil.copytree(FILES / "killed_run", "run")
    assert realward("train", "resume=run") == 0
    assert_scores("run", RELEASED["ppo_gru"]["metrics"])
    assert checkpoints.in_run(Path("run"))


def test_an_imported_bundle_scores_as_it_did():
    assert realward("eval", f"policy={FILES / 'imported'}", "episodes=2", "out=scored") == 0
    assert_scores("scored", json.loads((FILES / "imported_metrics.json").read_text()))


@pytest.mark.parametrize(
    ("fit", "expected"),
    [
        ("fit_car", {"robot.wheelbase": [2.8556, 2.9722], "robot.delay": [0.046715, 0.1]}),
        (
            "fit_arm",
            {
                "task.randomise.servos.stiffness_gain": [0.85916, 1.1624],
                "task.randomise.supply": [6.66, 7.4],  # that release knew no other supply
            },
        ),
    ],
)
def test_a_fit_centres_training_as_it_did(fit, expected):
    config = scaled_down.validated(["train", f"fit={FILES / fit}"])
    for key, bounds in expected.items():
        assert config[key] == pytest.approx(bounds)


def test_our_files_beside_lerobots_keep_their_meaning():
    assert Calibration.read(FILES / "lerobot/arm.json") == TWIN
    (episode,) = So101Dataset(FILES / "lerobot/dataset", {"front": 16})
    angles = np.repeat([[0.0], [0.1], [0.2]], 6, axis=1)
    assert episode.task == "lift the red cube"
    assert episode.joint_position == pytest.approx(angles, abs=1e-5)
    assert episode.joint_target == pytest.approx(angles + 0.05, abs=1e-5)


@pytest.mark.slow
def test_a_tuned_teacher_loads_whole(tmp_path_factory):
    from realward_policies.vlm.vlm import VisionLanguageModel  # it loads transformers

    base = tiny_model(DEFAULT_VLM, tmp_path_factory.getbasetemp())
    teacher = VisionLanguageModel(str(base), adapter=str(FILES / "tuned"))
    assert (teacher.size, teacher.template) == (64, "{speed} m/s, {command}")
    connector = load_file(FILES / "tuned/connector.safetensors").values()
    assert torch.isin(learned_values(connector), learned_values(teacher.model.parameters())).all()
