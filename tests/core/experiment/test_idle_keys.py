"""A typed key that cannot act is refused. test_manual.py tries the documented commands."""

from pathlib import Path

import pytest

import scaled_down
from helpers import experiment
from realward.experiment import catalogue, idle_keys
from realward_sim.interfaces import Command

IDLE = {
    "rehearse policy=go2": """max_reaction=0.000001 fault_seconds=50 stall_seconds=1
        mission.pass_marks.crossing_rate=1""",
    "rehearse policy=go2 ros=true fault=estop": "stall_seconds=1 mission.episodes=2",
    "rehearse policy=go2_rough twin.course=steps": """mission.pass_marks.velocity_error=0.0001
        mission.seconds=2 mission.commands.forward=[0.1,0.1]""",
    "rehearse policy=crazyflie log=flight.mcap": "twin.payload=0.02 mission.limits.max_tilt=0.01",
    "rehearse policy=crazyflie": "twin.flow_deck.drift=0.1",
    "rehearse policy=carl mission.obstacles=boxes": "twin.lidar.columns=90 twin.takes=ackermann",
    "eval policy=crazyflie": "task.paths.speed=0.1 task.limits.tilt=0.01 task.reward.alive=1",
    "eval policy=go2": "task.terrain.step_height=0.3 task.terrain.slope_degrees=40",
    "eval policy=carl": "task.episode_seconds=1 fas_range=[0,1]",
    "train experiment=quadrotor": """task.limits.tilt=0.01 algo.cat.probability=[1,1]
        wandb.mode=offline +features.symmetric=true +features.action.scale=2""",
    "train experiment=vla_sft": "algo.recording.unit=radians algo.dataset_share=1 algo.num_envs=4",
    "train experiment=found_rl": "algo.clip_bonus.weight=1 teacher.clip.device=cpu",
    "train experiment=found_rl teacher=none": "algo.vmr.margin=1 algo.trusted_after=0",
    "train experiment=rift": "algo.kl_weight=1 features.critic_sees_actor=false",
    "train -m seed=0,1": "task.limits.tilt=0.1,0.2 wandb.group=mine",
    "identify robot=car log=drive.mcap": "propellers=bogus battery_voltage=2.5",
    "twin robot=go2": "port=19851 episode=1",
    "tune kind=clip": "vlm.rank=4 prompt=drive",
}


@pytest.mark.parametrize("command", IDLE)
def test_each_idle_key_is_named_before_anything_is_written(command, refused):
    message = refused(*command.split(), *IDLE[command].split())
    named = ", ".join(line.partition(" would have no effect: ")[0] for line in message.splitlines())
    keys = {word.lstrip("+").partition("=")[0] for word in IDLE[command].split()}
    assert set(named.partition(": ")[2].split(", ")) == keys
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    "command",
    [
        "rehearse policy=go2 max_reaction=null",
        "rehearse policy=go2 ros=true fault=all max_reaction=1 stall_seconds=1",
        "rehearse policy=carl ros=true fault=[estop,model_hung] max_reaction=1 fault_seconds=1",
        "eval policy=crazyflie fas=true task.paths.speed=0.1 fas_range=[0,1]",
        "eval policy=go2 task.terrain.tiles=[blocks] task.terrain.step_height=0.3",
        "train algo.cat.enabled=true task.limits.tilt=0.01 algo.cat.probability=[1,1]",
        "train experiment=go2 task.limits.torque=10",
    ],
)
def test_the_same_keys_are_taken_where_they_act(command):
    assert scaled_down.validated(command.split())


def test_a_key_inside_a_typed_mapping_counts(refused):
    assert "task.limits.tilt would" in refused("train", "task={limits:{tilt:0.1}}")


def test_a_sweep_may_switch_a_keys_part_off_in_some_runs(refused):
    words = ["algo.cat.enabled=true,false", "task.limits.tilt=0.5", f"out={__file__}"]
    assert "is a file" in refused("train", "-m", *words)  # the check that comes next


def _misspelt(settings, command):
    for key, _ in idle_keys.declared(settings, command):
        node = command.config
        for part in key.split("."):
            if not isinstance(node, dict) or (part not in node and "*" not in part):
                yield key
            if not isinstance(node, dict) or part not in node:
                break
            node = node[part]


@pytest.mark.parametrize("verb", ["train", "eval"])
def test_every_key_that_an_experiment_declares_idle_exists(verb):
    needed = {"gym": "task.id=a", "isaaclab": "task.id=a", "legged_gym": "task.id=a"}
    needed["quadruped"] = "robot.model=go2"
    for name in catalogue.options("experiment"):
        made = experiment(f"experiment={name}", *needed.get(name, "").split())
        assert not list(_misspelt(made, Command(verb, made.model_dump()))), name
