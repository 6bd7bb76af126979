"""Both stages of RIFT through the command, and learned traffic in other tasks."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import (
    CPU,
    assert_identical,
    experiment,
    final_state,
    pretrained,
    realward,
    result_of,
    shared,
    task_of,
)
from realward.artifacts import checkpoints, sources
from realward.experiment import catalogue
from realward.training.loop import Training
from realward_hardware.bundle import Bundle
from realward_hardware.runtime import checked_network
from realward_sim.driving.expert import Expert

SHORT = ["task.route_length=40", "task.towns=2", "task.routes_per_town=2", "task.vehicles=20"]
TINY = [*SHORT, "eval_episodes=1", "threads=1", "algo.num_envs=12"]
RIFT = ["experiment=rift", *TINY, "algo.round_steps=16", "algo.epochs=2"]


@pytest.mark.parametrize("tuned", [name for name in catalogue.pretrained() if "rift" in name])
def test_stage_2_moves_only_the_scores_of_the_shipped_stage_1(tuned):
    bundles = [Bundle.load(pretrained(name)) for name in ("traffic_imitation", tuned)]
    seen = bundles[1].test_vectors()
    before, after = (checked_network(bundle)(seen) for bundle in bundles)
    assert seen["actors_mask"].any()
    assert np.array_equal(before["candidates"], after["candidates"])
    assert (before["scores"].argmax(axis=1) != after["scores"].argmax(axis=1)).any()


@pytest.mark.parametrize("objective", ["grpo", "reinforce"])
def test_each_objective_trains_the_scoring_head_alone(objective):

    training = Training(experiment(*RIFT, f"algo.objective={objective}"))
    before = {name: value.clone() for name, value in training.policy.state_dict().items()}
    for _ in range(2):
        training.learner.iterate(0.0)
    after = training.policy.state_dict()
    moved = {name.split(".")[1] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"scoring_head"}


def test_a_run_resumes_exactly_exports_and_then_drives_the_traffic():
    words = [*RIFT, "steps=576", "checkpoint_every=384"]
    assert realward("train", *words, "out=whole") == 0
    first = checkpoints.in_run(Path("whole"))[0]
    assert realward("train", f"resume={first}", "out=resumed") == 0
    assert_identical(final_state("whole"), final_state("resumed"))

    assert realward("export", "policy=whole", "out=my traffic, 1") == 0
    assert json.loads(Path("my traffic, 1/manifest.json").read_text())["kind"] == "traffic"
    kept = sources.find_policy("my traffic, 1").content.files
    assert "weights.safetensors" in kept
    task = task_of("experiment=carl", *SHORT, "task.traffic=my traffic, 1")
    env, expert = task.make_env(4, seed=0), Expert(task.car)
    seen = env.reset()
    for _ in range(61):
        seen = env.step(expert.act(seen)).observation
    assert any(env.worlds.traffic.driven(w) for w in range(4))
    saved, commands = env.state_dict(), expert.act(seen)
    futures = []
    for _ in range(2):
        env.load_state_dict(saved)
        for _ in range(10):
            env.step(commands)
        futures.append(env.state_dict())
    assert_identical(*futures)


def test_vehicles_that_were_handed_over_are_never_chosen():
    task = task_of("experiment=carl", *SHORT, "task.traffic=rules")
    env, expert = task.make_env(2, seed=0), Expert(task.car)
    env.hand_over(range(20), Expert(task.car))
    seen = env.reset()
    for _ in range(60):
        seen = env.step(expert.act(seen)).observation
    assert not any(env.worlds.traffic.tally(w)["chosen"] for w in range(2))


def test_watching_the_rule_based_traffic_does_not_change_it():
    found = []
    for words in ([], ["task.traffic=rules"], ["task.traffic=traffic_rift"]):
        task = task_of("experiment=carl", *SHORT, "task.route_length=80", *words)
        found.append(task.evaluate(Expert(task.car), 2, seed=0).metrics)
    plain, watched, learned = found
    assert "traffic_progress_m" not in plain
    assert plain.items() <= watched.items()
    assert 0 < watched["traffic_progress_m"] != learned["traffic_progress_m"] > 0
    assert learned.keys() >= {
        *("traffic_collisions_per_km", "traffic_offroad_rate", "blocked_rate"),
        *("traffic_discomfort_rate", "traffic_speed_wasserstein"),
    }


def test_imitation_learns_from_recordings_and_is_scored_on_other_vehicles():
    pytest.importorskip("commonroad")
    words = [*TINY, f"task.recordings={shared('driving/traffic/USA_US101-4_1_T-1.xml')}"]
    task = task_of("experiment=traffic_imitation", *words, device=CPU)
    learned, scored = (set(task._recordings(held_out).track) for held_out in (False, True))
    assert len(learned) == 4 * len(scored)
    assert not learned & scored
    assert realward("train", "experiment=traffic_imitation", *words, "steps=1200", "out=run") == 0
    metrics = result_of("run")["metrics"]
    assert metrics["displacement_best_of_6"] < metrics["displacement_constant_velocity"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["eval", "policy=expert", "task.traffic=trafic_rift"], "Did you mean 'traffic_rift'"),
        (["eval", "policy=expert", "task.traffic=go2"], "needs a traffic bundle"),
        (["eval", "policy=expert", "task.traffic=."], "use realward export"),
        (["eval", "policy=traffic_rift", "task.traffic=rules"], "must stay null"),
        (["eval", "policy=expert", "task.recordings=x.xml"], "Add task.traffic"),
        (["rehearse", "policy=traffic_rift"], "controls no robot"),
        (["train", *RIFT, "task.style=agressive"], "Did you mean 'aggressive'"),
        (["train", *RIFT, "init=go2"], "no weights"),
        (["train", *RIFT, "init=nowhere"], "init=nowhere"),
        (["train", *RIFT, "model.hidden=[32,32]"], "does not fit"),
        (["train", *RIFT, "task.stage=imitation"], "task.stage=closed_loop"),
        (["train", *RIFT, "sim=mujoco"], "sim=warp only"),
        (["train", "experiment=carl", "algo=rift", *TINY], "task=traffic"),
    ],
)
def test_bad_input_is_named(refused, words, cause):
    assert cause in refused(*words)


def test_absent_recordings_are_named(refused):
    pytest.importorskip("commonroad")
    assert "x.xml" in refused("train", *RIFT, "task.recordings=x.xml")
