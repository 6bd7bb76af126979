"""What the first release stored of a user's legged model opens whole.

The fixture's wheels were driven as servos, and its feet were misplaced on them.
"""

import shutil
from importlib import resources
from pathlib import Path

import pytest

from helpers import CPU, ROOT, assert_identical, experiment, final_state, realward, task_of
from realward.artifacts import checkpoints, migrations, sources
from realward.artifacts.inputs import Inputs, require_same_actions
from realward.families.legged import migrate_feet
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_policies.export import check

RELEASED = ROOT / "tests/fixtures/v1_own_legged"
CHECKPOINT, MOVED = RELEASED / "checkpoint.safetensors", f"moved={RELEASED / 'roller.urdf'}"


def test_a_released_run_resumes_with_its_joints_pose_and_gains(capsys):
    old = checkpoints.load(CHECKPOINT)
    assert realward("train", f"resume={CHECKPOINT}", MOVED, "steps=32", "out=run") == 0
    assert "keeps the joints, pose and gains" in capsys.readouterr().err
    first, last = checkpoints.load(checkpoints.in_run(Path("run"))[0]), final_state("run")
    assert_identical(first["learner"], old["learner"])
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
