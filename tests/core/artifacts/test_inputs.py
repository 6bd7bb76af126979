"""A run and its bundle outlive their input files, or refuse a changed one by name."""

import dataclasses
import json
import shutil
from importlib import resources
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from helpers import (
    BRIEF,
    ROOT,
    TINY_DRIVING,
    TINY_PPO,
    assert_identical,
    experiment,
    final_state,
    pretrained,
    realward,
    result_of,
    task_of,
)
from opendrive_text import crossroads, document, road
from realward.artifacts import checkpoints, input_contents, inputs, sources
from realward.experiment.keys import Keys
from realward.training.loop import Training
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_sim.driving import state
from realward_sim.driving.task import DrivingTaskSettings
from realward_sim.engines.warp_engine import Records
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.saved_state import StateError

DRIVE = ["experiment=carl", *TINY_DRIVING, "algo.num_envs=4", "eval_episodes=1", "threads=1"]
DRIVE += ["model.hidden=[8]", "task.rate_hz=5", "task.rules=1.0"]  # an idle car's route ends soon
WALK = ["experiment=quadruped", *BRIEF, *TINY_PPO, "model.hidden=[8]"]
RELEASED = ROOT / "tests/fixtures/v1_with_map"


def write_map():
    path = Path("secret folder/my town.xodr")
    path.parent.mkdir()
    path.write_text(crossroads())
    return path


def assert_no_paths(bundle, *texts):
    for file in filter(Path.is_file, Path(bundle).rglob("*")):
        for text in (*texts, str(Path.cwd()), str(ROOT)):
            assert text.encode() not in file.read_bytes(), (file, text)


def scores(policy, out, *words):
    assert realward("eval", f"policy={policy}", f"out={out}", *words) == 0
    return result_of(out)["metrics"]


def test_a_run_keeps_its_map_and_its_traffic():
    town, traffic = write_map(), Path("secret folder/drivers")
    shutil.copytree(pretrained("traffic_rift"), traffic)
    words = [*DRIVE, f"task.map={town}", f"task.traffic={traffic.resolve()}"]
    assert realward("train", *words, "steps=64", "checkpoint_every=32", "out=whole") == 0
    shutil.copytree("whole", "moved run")
    checkpoints.in_run(Path("moved run"))[-1].unlink()
    town.write_text(document(road("1")))
    shutil.rmtree(traffic)

    assert realward("train", "resume=moved run", "out=resumed") == 0
    assert_identical(final_state("resumed"), final_state("whole"))
    shutil.rmtree("moved run")
    assert realward("export", f"policy={Path.cwd()}/resumed", "c=false", "out=bundle") == 0
    assert_no_paths("bundle", "secret folder")
    shutil.rmtree("secret folder")
    Path("bundle").rename("elsewhere")
    after, before = scores("elsewhere", "after"), result_of("whole")["metrics"]
    assert after["vehicles_nearby"] == pytest.approx(before["vehicles_nearby"])


def test_a_run_keeps_its_robot_with_the_files_that_it_includes(capsys):
    folder, models = Path("secret folder"), resources.files("realward_sim.legged") / "models"
    folder.mkdir()
    (folder / "body.xml").write_text((models / "go2.xml").read_text())
    (folder / "mine.xml").write_text('<mujoco><include file="body.xml"/></mujoco>')
    words = [*WALK, f"robot.model={folder}/mine.xml", "steps=256", "checkpoint_every=128"]
    assert realward("train", *words, "out=whole") == 0
    assert "FL_calf_joint" in capsys.readouterr().out  # what was found, for the user to check
    (folder / "body.xml").write_text((models / "g1.xml").read_text())

    middle = checkpoints.in_run(Path("whole"))[-2]
    assert realward("train", f"resume={middle}", "out=resumed") == 0
    assert_identical(final_state("resumed"), final_state("whole"))
    assert realward("export", "policy=resumed", "c=false", "out=bundle") == 0
    assert_no_paths("bundle", "secret folder")
    shutil.rmtree(folder)
    assert realward("rehearse", "policy=bundle", "mission.episodes=1", "out=rehearsed") == 1
    assert result_of("rehearsed")["failures"]
    assert sources.find_policy("bundle").experiment.robot.robot_name == "mine"


def test_a_changed_robot_is_refused_by_a_run_that_has_no_record_of_it(refused):
    model = (resources.files("realward_sim.legged") / "models/go2.xml").read_text()
    Path("mine.xml").write_text(model)
    state = Training(experiment(*WALK, "robot.model=mine.xml")).state_dict()
    del state["inputs"]
    checkpoints.save(Path("old.safetensors"), state)
    Path("mine.xml").write_text(model.replace('mass="6.921"', 'mass="14"'))
    for words in (["train", "resume=old.safetensors"], ["export", "policy=old.safetensors"]):
        assert "mine.xml changed?" in refused(*words)


def test_a_large_input_is_refused_by_name_until_it_is_found(monkeypatch, refused):
    field = DrivingTaskSettings.model_fields["map"]
    monkeypatch.setattr(field, "metadata", [InputPath(max_kept_bytes=10)])
    town = write_map()
    assert realward("train", *DRIVE, f"task.map={town}", "steps=32", "out=run") == 0
    assert not Path("run/inputs").exists()
    before = scores("run", "before")
    shutil.copy(town, "renamed.xodr")
    town.write_text(document(road("1")))
    for words in (["train", "resume=run"], *([v, "policy=run"] for v in ("eval", "export"))):
        assert "my town.xodr has changed" in refused(*words)
    town.unlink()
    assert "task.map was my town.xodr" in refused("rehearse", "policy=run")
    Path("other.xodr").write_text(document(road("1")))
    for key in ("moved", "task.map"):
        assert "other.xodr does not hold" in refused("train", "resume=run", f"{key}=other.xodr")

    assert scores("run", "after", "moved=renamed.xodr") == before
    assert scores("run", "on another", "task.map=other.xodr") != before
    assert realward("train", "resume=run", "task.map=renamed.xodr") == 0
    assert sources.find_policy("run").experiment.task.map == str(Path.cwd() / "renamed.xodr")


def test_a_map_edited_during_training_does_not_reach_the_final_evaluation():
    town = write_map()
    training = Training(experiment(*DRIVE, f"task.map={town}"))
    training.inputs.keep_in(Path("run"))
    assert training.final_task(Path("run")) is training.task
    town.write_text("no map")
    assert training.final_task(Path("run")) is not training.task


def test_a_folder_is_known_by_the_files_that_are_read():
    Path("set/meta").mkdir(parents=True)
    Path("videos").mkdir()
    Path("set/videos").symlink_to(Path.cwd() / "videos")
    for name in ("set/meta/info.json", "videos/0.mp4"):
        Path(name).write_text(name)
    arm = experiment("experiment=vla_sft")
    arm = input_contents.with_value(arm, "algo.dataset", "set")
    recorded = inputs.Inputs().completed(arm, training=True)

    def problem(holder="nowhere"):
        found = inputs.Inputs.find(recorded.to_json(), arm, Path(holder), training=True)
        return found.by_key["algo.dataset"].problem

    recorded.keep_in(Path("run"))
    Path("set/.DS_Store").write_text("")
    assert not problem()
    Path("videos/0.mp4").write_text("another")
    assert "set/videos/0.mp4 has changed" in problem()
    Path("videos/1.mp4").write_text("")
    assert "set/videos/1.mp4 is new" in problem()
    assert not problem("run")
    Path("run/inputs/algo.dataset/set/meta/info.json").unlink()
    assert "set/meta/info.json is missing" in problem("run")


@pytest.mark.parametrize(
    ("value", "record"),
    [
        ("../town.xodr", None),
        ("/maps/town.xodr", None),
        ("town.xodr", {"name": "../../../town.xodr"}),
        ("town.xodr", {"place": "town.xodr"}),
    ],
)
def test_a_bundle_names_nothing_outside_itself(value, record):
    Path("town.xodr").write_text(crossroads())
    shutil.copytree(pretrained("carl"), "bundle")
    manifest, sha = Manifest.read(Path("bundle")), input_contents.sha256_of(Path("town.xodr"))
    whole = {"name": "town.xodr", "files": {"town.xodr": sha}, "kept": True}
    provenance = {**manifest.provenance, "inputs": {"task.map": whole | record} if record else {}}
    provenance["config"]["task"]["map"] = value
    dataclasses.replace(manifest, provenance=provenance).write(Path("bundle"))
    with pytest.raises(InputError, match=r"outside itself|lists its inputs wrongly"):
        sources.find_policy("bundle")


@given(st.text("./\\a\0 ", max_size=6))
def test_a_kept_copy_lies_in_its_own_folder(name):
    try:
        inputs.Record(name=name, files={name: ""}, kept=True)
    except ValidationError:
        assert not name.strip(".") or set(name) & set("/\\\0")
    else:
        assert (Path.cwd() / name).resolve().parent == Path.cwd()


def test_no_index_out_of_range_reaches_a_kernel():
    env = task_of(*DRIVE, "task.traffic=traffic_rift").make_env(2, seed=0)
    env.reset()
    good = env.state_dict()
    members = {
        (state.World, "worlds"): ("index", "route", "town", "progress"),
        (state.Actor, "actors"): ("slot", "lane", "way", "leader", "next_in_cell", "along"),
    }
    spoilt = [good | {"slots": good["slots"] + 999}, good | {"actors": good["actors"][:1]}]
    for (struct, part), names in members.items():
        for name, value in ((name, value) for name in names for value in (10**8, -(10**8))):
            records = Records(struct, len(good[part]), env.device)
            records.words.view(torch.int32).copy_(good[part])
            records[name][-1] = value
            spoilt.append(good | {part: records.words.view(torch.int32)})
    for stored in spoilt:
        with pytest.raises(StateError):
            env.load_state_dict(stored)
    assert_identical(env.state_dict(), good)

    ahead = {"acceleration": torch.ones(2, 1), "steering_angle": torch.zeros(2, 1)}
    for _ in range(150):  # whatever the simulator itself reaches is accepted
        env.step(ahead)
        env.load_state_dict(env.state_dict())


def test_a_released_run_and_bundle_with_a_map_still_open(capsys):
    """The fixtures stand for users' stored files: never write them again."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    weights = checkpoints.load(Path("checkpoint.safetensors"))["learner"]["policy"]
    assert realward("export", "policy=bundle", "c=false", "out=again") == 0
    assert "task.map=town.xodr, so it cannot be checked" in capsys.readouterr().err
    assert Path("again/inputs/task.map/town.xodr").read_bytes() == Path("town.xodr").read_bytes()
    assert json.loads(Path("again/manifest.json").read_text())["provenance"]["scores"]["failures"]

    Path("town.xodr").write_text(document(road("1")))  # far fewer lanes than the saved cars are on
    assert realward("train", "resume=checkpoint.safetensors", "steps=32", "out=on") == 0
    assert "new episodes start here" in capsys.readouterr().err
    first = checkpoints.load(checkpoints.in_run(Path("on"))[0])
    assert_identical(first["learner"]["policy"], weights)

    Path("maps").mkdir()
    Path("town.xodr").rename("maps/town.xodr")
    source = sources.open_policy(Keys.parse(["policy=bundle", "moved=maps/town.xodr"]))
    assert source.experiment.task.map == str(Path.cwd() / "maps/town.xodr")
