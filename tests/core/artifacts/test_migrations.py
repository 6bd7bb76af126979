"""Stored versions choose the migrations, and a released run on a user's legged model opens whole.

That fixture's wheels were driven as servos, and its feet were misplaced on them.
"""

import dataclasses
import shutil
from importlib import resources
from pathlib import Path

import pytest

from helpers import (
    CPU,
    QUICK,
    ROOT,
    TINY_PPO,
    assert_identical,
    experiment,
    final_state,
    pretrained,
    realward,
    task_of,
    without_adam_options,
)
from realward.artifacts import checkpoints, migrations, sources
from realward.artifacts.inputs import Inputs, require_same_actions
from realward.families.legged import migrate_feet
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_policies.export import check

RELEASED = ROOT / "tests/fixtures/v1_own_legged"
CHECKPOINT, MOVED = RELEASED / "checkpoint.safetensors", f"moved={RELEASED / 'roller.urdf'}"


def with_provenance(**changes):
    folder = Path(shutil.copytree(pretrained("crazyflie"), "changed"))
    manifest = Manifest.read(folder)
    dataclasses.replace(manifest, provenance={**manifest.provenance, **changes}).write(folder)
    return folder


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"config_version": 3}, "format version 3, newer than the 2"),
        ({"weights_version": 3}, "format version 3, newer than the 2"),
        ({"config_version": "2"}, "no valid format version"),
        ({"config": {"task": {"kind": "traffic"}}}, "cannot be brought up to date"),
    ],
)
def test_a_bundle_that_cannot_be_migrated_is_refused_but_still_runs_on_a_robot(
    changes, cause, refused
):
    folder = with_provenance(**changes)
    assert cause in refused("eval", f"policy={folder}")
    assert Bundle.load(folder).manifest.rate_hz == 100


def test_a_newer_config_file_is_refused(refused):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("format_version: 3\nname: later\n")
    assert "Upgrade Realward" in refused("train", "resume=run")


def test_steps_run_only_on_what_is_older():
    old = migrations.of_config_file({"algo": {"kind": "ppo"}}, Path())
    assert old["algo"]["distribution"] == "gaussian"
    new = migrations.of_config_file({"format_version": 2, "algo": {"kind": "ppo"}}, Path())
    assert new == {"algo": {"kind": "ppo"}}


def test_an_old_bundle_exported_again_has_a_new_config_and_its_old_weights():
    assert realward("export", "policy=crazyflie", "c=false", "out=again") == 0
    provenance = Manifest.read(Path("again")).provenance
    assert (provenance["config_version"], provenance["weights_version"]) == (2, 1)
    assert provenance["config"] == sources.find_policy("crazyflie").manifest.provenance["config"]
    assert realward("train", *QUICK, *TINY_PPO, "init=again", "steps=1", "out=run") == 0


def test_a_released_run_resumes_with_its_joints_pose_and_gains(capsys):
    old = checkpoints.load(CHECKPOINT)
    assert realward("train", f"resume={CHECKPOINT}", MOVED, "steps=32", "out=run") == 0
    assert "keeps the joints, pose and gains" in capsys.readouterr().err
    first, last = checkpoints.load(checkpoints.in_run(Path("run"))[0]), final_state("run")
    assert_identical(first["learner"], without_adam_options(old["learner"]))
    assert last["spec"]["actions"] == old["spec"]["actions"]
    assert last["learner"]["interaction"]["env_steps"] == 32
    assert not sources.find_policy("run").content.symmetric
    assert realward("train", "resume=run", "steps=48") == 0


@pytest.mark.parametrize("stored", [CHECKPOINT, RELEASED / "bundle"], ids=["run", "bundle"])
def test_what_is_exported_of_it_needs_no_migration(stored, monkeypatch):
    monkeypatch.setattr(check, "STEPS", 4)
    words = MOVED, "c=false", "episodes=1", "out=again"
    assert realward("export", f"policy={stored}", *words) == 0
    body = sources.find_policy("again").experiment.robot.load()
    assert body.describe().outputs == Bundle.load(RELEASED / "bundle").manifest.outputs


def test_a_changed_mass_still_shows_where_the_feet_are_as_they_were():
    model = Path(shutil.copy(resources.files("realward_sim.legged") / "models/go2.xml", "."))
    words = "experiment=quadruped", f"robot.model={model.absolute()}"
    spec = task_of(*words).spec
    config = migrations.StoredConfig(experiment(*words).to_json(), spec.actions)
    migrate_feet.config_to_v2(config)

    def reopen():
        stored = sources.stored_experiment(config.values, model)
        require_same_actions(spec, stored.make_task(CPU).spec, Inputs().unchecked(stored))

    reopen()
    model.write_text(model.read_text().replace(' mass="', ' mass="1', 1))
    with pytest.raises(InputError, match=r"go2\.xml changed"):
        reopen()
