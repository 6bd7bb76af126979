import json
from pathlib import Path

import pytest

from helpers import TINY_VLA, assert_identical, experiment, realward, result_of
from realward.artifacts import checkpoints, sources
from realward.training.loop import Training
from realward_hardware.instructions import Repertoire
from realward_policies.export import check
from realward_sim.arm.task import ArmTask

QUICK = ["eval_episodes=1", "threads=1", "task.skills=[lift]", "task.episode_seconds=3"]


def learner_of(run):
    return checkpoints.load(checkpoints.in_run(Path(run))[-1])["learner"]


def test_recorded_demonstrations_mix_with_scripted_ones_and_tune_the_backbone(refused, monkeypatch):
    recorded = ["episodes=2", "task.skills=[lift]", "task.sentence=hebe {colour}"]
    assert realward("demonstrate", *recorded, "out=my demos") == 0
    info = json.loads(Path("my demos/dataset/meta/info.json").read_text())
    assert info["total_frames"] == result_of("my demos")["metrics"]["frames"] > 60
    words = [*QUICK, *TINY_VLA, "experiment=vla_sft", "init=so101_sft", "steps=16"]
    assert realward("train", *words, "dataset=my demos/dataset", "out=mixed") == 0
    assert learner_of("mixed")["policy"]["backbone.free.weight"].any()
    assert realward("train", "resume=mixed", "steps=32") == 0
    again = ["experiment=vla_sft", "init=mixed", "steps=16"]
    assert realward("train", *QUICK, *TINY_VLA, *again, "out=again") == 0
    obeyed = Repertoire.of(sources.find_policy("again").manifest)
    assert obeyed.requests and all(text.startswith("hebe ") for text in obeyed.requests)
    assert not obeyed.refusal(obeyed.requests[0]) and obeyed.refusal("hebe nichts")
    assert "cannot take dataset=" in refused("train", "experiment=vla_grpo", "dataset=my demos")
    assert "info.json" in refused("train", *words, "dataset=.")
    assert "nothing to learn" in refused("train", *words, "algo.demonstrations=0")

    monkeypatch.setattr(ArmTask, "make_env", lambda *_: pytest.fail("A simulator was built."))
    offline = Training(experiment(*words, "dataset=my demos/dataset", "algo.demonstrations=0"))
    before = offline.policy.tokens.weight.clone()
    assert offline.learner.iterate(0.5)["sft/token_loss"] > 0
    assert not offline.policy.tokens.weight.equal(before)


@pytest.mark.parametrize(
    ("words", "steps"),
    [
        (["experiment=vla_sft", *TINY_VLA, "algo.grounding.pointing=0.2"], 160),
        (["experiment=vla_grpo", "algo.num_envs=4", "algo.group_size=4", "algo.max_rounds=1"], 400),
        (["experiment=vla_ppo", "algo.num_envs=2", "algo.warm_up=1"], 300),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(words, steps):
    every = ["checkpoint_every=1", "keep_checkpoints=99", f"steps={steps}"]
    assert realward("train", *QUICK, *words, *every, "out=whole") == 0
    first = checkpoints.in_run(Path("whole"))[0]
    assert realward("train", f"resume={first}", "out=resumed") == 0
    assert_identical(learner_of("whole"), learner_of("resumed"))


def test_the_export_names_its_encoder_and_reads_no_pose(monkeypatch):
    monkeypatch.setattr(check, "STEPS", 20)
    words = [*QUICK, "experiment=vla_grpo", "steps=1", "algo.num_envs=8", "algo.max_rounds=1"]
    assert realward("train", *words, "out=run") == 0
    assert realward("export", "policy=run", "out=bundle") == 0
    manifest = sources.find_policy("bundle").manifest
    names = [channel.name for channel in manifest.inputs]
    assert names == ["image_front", "image_wrist", "instruction", "joint_position"]
    assert manifest.encoder.name == "sentence-transformers/all-MiniLM-L6-v2"
    assert manifest.outputs[0].shape == (24, 6)


def test_the_pretrained_policy_follows_its_words_and_needs_its_eyes():
    def success(name, *words):
        assert realward("eval", "policy=so101", "episodes=9", *words, f"out={name}") == 0
        return result_of(name)["metrics"]["success_rate"]

    assert success("another", "task.name_another=true", "task.instructions=paraphrased") >= 6 / 9
    assert success("blind", "task.blind=true") <= 2 / 9


@pytest.mark.parametrize(
    ("verb", "keys", "status"),
    [
        ("eval", ["episodes=3", "task.episode_seconds=1", "task.randomise.supply=[4.5,4.5]"], 0),
        (
            "rehearse",
            ["mission.episodes=1", "mission.seconds=1", "mission.pass_marks.success_rate=0"],
            1,
        ),
    ],
)
def test_the_arm_holds_still_for_a_negation_and_says_why(verb, keys, status, capsys):
    def run(out, sentence):
        code = realward(verb, "policy=so101", *keys, f"task.sentence={sentence}", f"out={out}")
        return code, result_of(out)["metrics"]["arm_moved_rate"], capsys.readouterr().out

    code, moved, printed = run("negated", "don't lift the {colour} {shape}")
    assert (code, moved) == (status, 0) and "says what not to do" in printed
    assert any("doing nothing" in f or "below" in f for f in result_of("negated")["failures"])
    _, moved, printed = run("asked", "do lift the {colour} {shape}")
    assert moved == 1 and "held still" not in printed


def test_bad_input_is_named(refused):
    sft = ("train", "experiment=vla_sft")
    assert "model=vla_small" in refused(*sft, "model=mlp")
    assert "no dataset=" in refused(*sft, "algo.recording.unit=radians")
    assert "frozen" in refused(*sft, "algo.backbone_learning_rate=0.1")
    assert "not {color}" in refused("eval", "policy=so101", "task.sentence=lift the {color} one")
    assert "knots" in refused(*sft, "model.knots=[0,9,5]")
    assert "look_at" in refused(*sft, "robot.cameras.front.look_at=[0.5,0,0.45]")
    assert "model.span=1.2" in refused(*sft, "init=so101_sft", "model.span=2.4")
    assert "group_size" in refused("train", "experiment=vla_grpo", "algo.num_envs=12")
    assert "image_wrist" in refused("eval", "policy=so101_sft", "robot.cameras.wrist=null")
    assert "task=arm" in refused("demonstrate", "task=quadrotor", "robot=crazyflie")
