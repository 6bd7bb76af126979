"""`eval` of a controller that the user wrote."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import helpers
import realward
from realward_hardware.errors import InputError

BRIEF = {"experiment": "quadrotor", "task.episode_seconds": 0.3, "task.figure_eight_period": 1}
TOWN = {"towns": 1, "route_length": 20, "vehicles": 3}
MODULE = """
import numpy as np

class Push:
    def __init__(self, spec):
        self.name = spec.actions[0].name
    def start(self, num_envs):
        self.worlds = num_envs
    def forget(self, worlds):
        pass
    def act(self, observation):
        return {self.name: np.full((self.worlds, 1), 50.0)}

class Needy(Push):
    def __init__(self, gain):
        pass
"""


class Scripted:
    def __init__(self, act, **attributes):
        self.act = act
        vars(self).update(attributes)

    def start(self, num_envs):
        pass

    def forget(self, worlds):
        pass


def thrust(seen):
    return {"rotor_thrust": torch.full((len(seen["position"]), 4), 0.08)}


@pytest.mark.parametrize(
    ("name", "experiment", "task"),
    [
        ("crazyflie", "quadrotor", {"episode_seconds": 0.3, "figure_eight_period": 1}),
        ("go2", "go2", {"episode_seconds": 0.3}),
        ("carl", "carl", TOWN),
        ("so101", "vla_grpo", {"episode_seconds": 0.6}),
    ],
)
def test_in_every_family_it_scores_as_the_policy_that_it_passes_on(name, experiment, task):
    policy, keys = realward.load(name), {"experiment": experiment, "task": task, "episodes": 2}
    own = Scripted(policy.act, start=policy.start, forget=policy.forget)
    expected = realward.evaluate(policy, **keys).metrics
    assert realward.evaluate(own, **keys).metrics == pytest.approx(expected, nan_ok=True)


@pytest.fixture
def module(monkeypatch):
    Path("mine.py").write_text(MODULE)
    Path("broken.py").write_text("1 / 0")
    yield
    sys.modules.pop("mine", None)


def test_the_command_scores_a_class_and_clips_its_commands(module, monkeypatch):
    taken, step = [], gymnasium.wrappers.TimeLimit.step
    monkeypatch.setattr(
        gymnasium.wrappers.TimeLimit, "step", lambda env, a: taken.append(a[0]) or step(env, a)
    )
    words = ["task=gym", "task.id=Pendulum-v1", "task.episode_steps=5", "episodes=2", "out=scored"]
    assert helpers.realward("eval", "policy=mine:Push", *words) == 0
    assert set(taken) == {2, 0}  # its largest torque, and the idle robot's
    assert helpers.result_of("scored")["config"]["policy"] == "mine:Push"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("eval policy=mine:Push", "experiment=NAME"),
        ("eval policy=yours:Push experiment=quadrotor", "No module named 'yours'"),
        ("eval policy=mine:Pull experiment=quadrotor", "no attribute 'Pull'"),
        ("eval policy=broken:Push experiment=quadrotor", "ZeroDivisionError"),
        ("eval policy=mine:Needy experiment=quadrotor", "argument: 'gain'"),
        ("eval policy=mine:np experiment=quadrotor", "has no method start"),
    ],
)
def test_a_name_that_gives_no_controller_is_refused(words, message, module, refused):
    assert message in refused(*words.split())


@pytest.mark.parametrize("words", ["export policy=", "rehearse policy=", "train init="])
def test_no_other_key_imports_code(words, module, refused):
    assert "Only eval and view take it" in refused(*f"{words}mine:Push".split())
    assert "mine" not in sys.modules


@pytest.mark.parametrize(
    ("controller", "message"),
    [
        (Scripted(thrust, forget=None), r"no method forget. A controller has start\(num_envs\)"),
        (Scripted(lambda: None), "act cannot be called"),
        (Scripted(lambda _: torch.ones(2, 4)), r"a Tensor.*'rotor_thrust' of shape \(2, 4\)"),
        (Scripted(lambda _: {"thrust": 1}), r"channels \['thrust'\].*'rotor_thrust'"),
        (Scripted(lambda _: {"rotor_thrust": None}), "a tensor or an array"),
        (Scripted(lambda _: {"rotor_thrust": np.ones(4)}), r"shape \(4,\).*shape \(2, 4\)"),
        (Scripted(lambda _: {"rotor_thrust": [[0] * 4, [np.nan] * 4]}), "NaN.*world 1 at step 0"),
        (Scripted(lambda seen: seen["positon"]), "Did you mean 'position'"),
        (Scripted(lambda seen: seen["true_position"]), "only a simulator knows.*extra_channels"),
        (Scripted(thrust, extra_channels=["true_positon"]), "Did you mean 'true_position'"),
    ],
)
def test_a_mistake_is_named_with_what_was_expected(controller, message):
    with pytest.raises(InputError, match=message):
        realward.evaluate(controller, **BRIEF, episodes=2)
    assert not list(Path().glob("runs/*"))


def test_it_sees_the_robots_channels_and_those_that_it_asks_for_and_changes_none():
    def meddle(seen):
        names.update(seen)
        assert seen.get("airframe") is None
        assert isinstance(seen, dict)
        seen["true_position"].zero_()
        seen["position"] *= 0
        assert not seen["position"].any()
        return thrust(seen)

    names = set()
    plain = realward.evaluate(Scripted(thrust), **BRIEF, episodes=2)
    asked = realward.evaluate(
        Scripted(meddle, extra_channels=["true_position"]), **BRIEF, episodes=2
    )
    sensed = {channel.name for channel in realward.make_env("quadrotor", 1).spec.robot.inputs}
    assert names == sensed | {"true_position"}
    assert asked.metrics == pytest.approx(plain.metrics, nan_ok=True)
    assert set(asked.notes) - set(plain.notes) == {
        "The controller reads true_position, which a real robot lacks."
    }


def test_with_a_sequence_length_it_acts_that_seldom():
    calls = []
    controller = Scripted(lambda seen: calls.append(1) or {"action": np.zeros((2, 1))})
    task = {"task": "gym", "task.id": "Pendulum-v1", "task.episode_steps": 12}
    realward.evaluate(controller, **task, episodes=2, sequence_length=4)
    assert len(calls) == 3
