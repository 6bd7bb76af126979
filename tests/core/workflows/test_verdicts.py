"""No policy passes by doing nothing, and no figure is shown without its interval."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from helpers import BRIEF, QUICK, TINY_DRIVING, TINY_PPO, TINY_VLA, pretrained, realward, result_of
from realward.experiment import catalogue
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.runtime import Network
from realward_sim.legged.tracking import SWAY, no_better_than_idle

SLOWLY = ["commands.max_speed=0.19", "commands.yaw_rate=[-0.5,0.5]"]
# By mission: a short training run, and keys that shorten the rehearsal and leave its marks alone.
FAMILIES = {
    "quadrotor": (["experiment=quadrotor", *QUICK, *TINY_PPO], ["mission.laps=1"]),
    "legged": (
        ["experiment=go2", *BRIEF, *TINY_PPO, *(f"task.{word}" for word in SLOWLY)],
        ["mission.episodes=2", "mission.seconds=2"],
    ),
    "car": (
        ["experiment=carl", "eval_episodes=1", "algo.num_envs=2", *TINY_DRIVING],
        ["mission.episodes=1", "mission.route_length=20", "mission.obstacles=boxes"],
    ),
    "arm": (
        ["experiment=vla_sft", "eval_episodes=1", "task.episode_seconds=3", *TINY_VLA],
        ["mission.episodes=1"],
    ),
}


def doing_nothing(source, folder):
    """A copy of a bundle that keeps its motors off, holds its pose, or stays on its brakes."""
    bundle = Bundle.load(source)
    manifest, model = bundle.manifest, onnx.load_from_string(bundle.files[NETWORK])
    graph = model.graph

    def constant(name, values):
        graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    for channel in manifest.outputs:
        name = channel.name
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [f"{name}_wanted" if each == name else each for each in names]
        if manifest.robot_family == "arm":
            axis = constant("step_axis", np.array([1]))
            graph.node.append(helper.make_node("Unsqueeze", ["joint_position", axis], ["held"]))
            resting = "held"
        else:
            values = {"rotor_thrust": 0, "acceleration": -1, "steering_angle": 0}
            resting = constant(f"{name}_resting", np.float32(values.get(name, channel.default)))
        zero = constant(f"{name}_factor", np.float32(0))
        graph.node.append(helper.make_node("Mul", [f"{name}_wanted", zero], [f"{name}_zero"]))
        graph.node.append(helper.make_node("Add", [f"{name}_zero", resting], [name]))

    network, vectors, packed = model.SerializeToString(), bundle.test_vectors(), io.BytesIO()
    np.savez(packed, **vectors | Network(network, manifest)(vectors))
    files = {NETWORK: network, TEST_VECTORS: packed.getvalue()}
    Path(folder).mkdir()
    for name, content in files.items():
        Path(folder, name).write_bytes(content)
    checksums = {name: checksum(name, content) for name, content in files.items()}
    dataclasses.replace(manifest, checksums=checksums).write(Path(folder))
    return folder


def test_every_mission_that_judges_a_policy_is_held_to_this():
    assert set(catalogue.options("mission")) == {*FAMILIES, "chirp"}


@pytest.mark.parametrize("family", FAMILIES)
def test_an_untrained_and_an_idle_policy_fail(family, capsys):
    training, shorter = FAMILIES[family]
    assert realward("train", *training, "steps=1", "out=run") == 0
    assert "FAILED its evaluation" in capsys.readouterr().out
    assert not result_of("run")["passed"]
    assert realward("export", "policy=run", "c=false", "out=untrained") == 0
    for policy in ("untrained", doing_nothing("untrained", "idle")):
        assert realward("rehearse", f"policy={policy}", *shorter, f"out={policy}-result") == 1
        assert ": failed" in capsys.readouterr().out
    if family != "quadrotor":  # whose errors need a flight that got as far as the figure-eight
        metrics = result_of("idle-result")["metrics"]
        name = next(name for name in metrics if f"idle_{name}" in metrics)
        assert metrics[name] == pytest.approx(metrics[f"idle_{name}"], abs=0.02)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (
            "go2",
            [
                "mission.seconds=2",
                "mission.pass_marks.velocity_error=0.3",
                *(f"mission.{word}" for word in SLOWLY),
            ],
        ),
        ("carl", [*FAMILIES["car"][1], "mission.min_score=0", "mission.max_score_loss=100"]),
    ],
)
def test_within_every_fixed_mark_only_a_working_policy_passes(policy, words):
    words = [*words, "mission.episodes=1"]
    assert realward("rehearse", f"policy={policy}", *words) == 0
    idle = doing_nothing(pretrained(policy), "idle")
    assert realward("rehearse", f"policy={idle}", *words, "out=still") == 1
    assert all("doing nothing gives" in reason for reason in result_of("still")["failures"])


@pytest.mark.parametrize(
    ("errors", "idle", "named"),
    [
        ((0.05, 0.22), (0.5, 0.29), []),  # a biped's sway
        ((0.05, 0.1), (0.5, 0.02), []),  # hardly asked to turn
        ((0.05, 0.29), (0.5, 0.29), ["yaw_rate_error"]),  # walks, and never turns
        ((0.05, 0.0), (0.05, 0.0), ["velocity_error"]),  # the slowest command still counts
    ],
)
def test_a_walk_is_judged_on_what_its_commands_ask(errors, idle, named):
    names = [*SWAY, *(f"idle_{name}" for name in SWAY)]
    reasons = no_better_than_idle(dict(zip(names, [*errors, *idle], strict=True)))
    assert [reason.split()[0] for reason in reasons] == named


def test_standing_on_command_is_no_pass():
    words = ["mission.commands.max_speed=0", "mission.commands.yaw_rate=[0,0]", "out=still"]
    assert (
        realward("rehearse", "policy=go2", "mission.episodes=1", "mission.seconds=2", *words) == 1
    )
    assert "no movement" in result_of("still")["failures"][0]


def test_an_untrained_gymnasium_policy_is_no_better_than_no_torque():
    words = ["task=gym", "task.id=InvertedPendulum-v5", "steps=1", "eval_episodes=3", "out=run"]
    assert realward("train", *words) == 0
    assert "doing nothing gives" in result_of("run")["failures"][0]


def test_an_interval_is_in_the_terminal_the_result_and_the_report(capsys):
    words = ["episodes=20", "task.figure_eight_period=2", "out=scored"]
    assert realward("eval", "policy=crazyflie", *words) == 0
    result = result_of("scored")
    assert (result["passed"], result["metrics"]["survival_rate"]) == (True, 1)
    assert result["intervals"].keys() == result["metrics"].keys() - {"episodes"}
    assert result["intervals"]["survival_rate"] == pytest.approx([1 - 0.1611, 1], abs=1e-4)
    assert "0.8389 to 1" in capsys.readouterr().out
    assert "0.8389 to 1" in Path("scored/report.html").read_text("utf-8")


def test_one_episode_claims_no_interval(capsys):
    words = ["episodes=1", "task.episode_seconds=0.1", "task.figure_eight_period=1", "out=scored"]
    assert realward("eval", "policy=crazyflie", *words) == 0
    assert result_of("scored")["intervals"]["hover_error"] == [None, None]
    assert "unknown from one sample" in capsys.readouterr().out
