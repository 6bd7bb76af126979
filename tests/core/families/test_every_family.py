"""What holds for each registered family. A new one needs only its row in SHORT."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from helpers import (
    BRIEF,
    QUICK,
    ROOT,
    TINY_DRIVING,
    TINY_PPO,
    TINY_VLA,
    experiment,
    pretrained,
    realward,
    result_of,
)
from realward import registry
from realward.experiment import catalogue
from realward.experiment.keys import Keys
from realward.identification.model import Model
from realward.identification.signals import kinds
from realward.rehearsal.ros import launch_file
from realward.rehearsal.ros.scenario import COMMON_FAULTS
from realward.rehearsal.ros.session import Launch, hand_over
from realward.workflows import rehearse, twin
from realward_hardware.bundle import NETWORK, TEST_VECTORS, Bundle, checksum
from realward_hardware.manifest import Manifest
from realward_hardware.runtime import Network

SLOWLY = ["commands.max_speed=0.19", "commands.yaw_rate=[-0.5,0.5]"]
# By family: a short training run, and keys that shorten the rehearsal and leave its marks alone.
SHORT = {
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
FAMILIES = registry.families()
ROBOTS = {robot: name for name, family in FAMILIES.items() for robot in family.robots}


def shipped(robot):
    """The name of a pretrained policy for this robot."""
    bundles = catalogue.pretrained().items()
    return next(name for name, folder in bundles if Manifest.read(folder).robot == robot)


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
    assert set(catalogue.options("mission")) == {*FAMILIES, "chirp", "regulate"}


@pytest.mark.parametrize(
    ("group", "kind"),
    [(group, kind) for f in FAMILIES.values() for group in f.kinds for kind in f.kinds[group]],
)
def test_each_of_its_kinds_has_settings(group, kind):
    if kind == "pybullet_legged":
        pytest.importorskip("pybullet")
    assert "kind" in registry.settings_class(group, kind).model_fields


@pytest.mark.parametrize("name", FAMILIES)
def test_its_record_names_only_what_exists(name):
    family = FAMILIES[name]
    hooks = family.firmware, family.prepare_run, family.wrap_controller, family.migrate_fit
    scripts = [each.controller for each in family.scripted.values()]
    for reference in filter(None, [*hooks, *scripts, *family.checks.values()]):
        assert registry.resolve(reference)
    experiments = [*family.gym_ids.values(), *family.experiment_for.values()]
    experiments += [each.experiment for each in family.scripted.values()]
    assert set(experiments) <= set(catalogue.options("experiment"))
    assert all((ROOT / f"configs/{verb}.yaml").is_file() for verb in family.verbs)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].fit_model])
def test_its_fit_reads_known_signals_and_has_an_experiment_of_its_robot(name):
    model = registry.resolve(FAMILIES[name].fit_model)
    assert issubclass(model, Model)
    assert set(model.signals) <= set(kinds())
    robot = experiment(f"experiment={FAMILIES[name].experiment}").robot
    assert robot.kind == name
    assert set(model.settings_class.unread) <= set(robot.model_dump())


@pytest.mark.parametrize("robot", ROBOTS)
def test_each_robot_meets_the_common_faults_and_refuses_an_unknown_one(robot, refused):
    scenario = registry.resolve(FAMILIES[ROBOTS[robot]].robots[robot].scenario)
    assert set(COMMON_FAULTS) <= set(scenario.faults)
    assert launch_file.path_of(robot).is_file()
    words = ["rehearse", f"policy={shipped(robot)}", "ros=true", "fault=stale_senser"]
    assert "Did you mean 'stale_sensor'" in refused(*words)


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_twins_process_gets_the_rehearsals_own_settings(robot, tmp_path):
    policy, odd = f"policy={shipped(robot)}", ["seed=7", "twin.delay=0.0123"]
    settings = rehearse.parse(Keys.parse([policy, "ros=true", *odd])).settings
    handed = {"twin": settings.twin, "mission": settings.mission, "seed": settings.seed}
    keys = hand_over(Launch(robot, {}, handed), tmp_path)
    wiring = twin.parse(Keys.parse([f"robot={robot}", policy, f"keys={keys}"])).wiring
    assert (wiring.seed, wiring.twin.delay) == (7, 0.0123)
    assert wiring.twin == settings.twin
    assert getattr(wiring, "mission", settings.mission) == settings.mission


@pytest.mark.parametrize("family", FAMILIES)
def test_an_untrained_and_an_idle_policy_fail(family, capsys):
    training, shorter = SHORT[family]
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
        ("carl", [*SHORT["car"][1], "mission.min_score=0", "mission.max_score_loss=100"]),
    ],
)
def test_within_every_fixed_mark_only_a_working_policy_passes(policy, words):
    words = [*words, "mission.episodes=1"]
    assert realward("rehearse", f"policy={policy}", *words) == 0
    idle = doing_nothing(pretrained(policy), "idle")
    assert realward("rehearse", f"policy={idle}", *words, "out=still") == 1
    assert all("doing nothing gives" in reason for reason in result_of("still")["failures"])
