"""The Frequency-Averaged Score, and chunks from training through ONNX and C to the control loop."""

import dataclasses
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from helpers import CPU, QUICK, pretrained, realward, result_of
from realward.artifacts import sources
from realward.evaluation import frequency_score
from realward.experiment.keys import Keys
from realward.experiment.settings import seed_for
from realward_hardware import trajectories
from realward_hardware.bundle import Bundle
from realward_hardware.control import ControlLoop
from realward_hardware.errors import InputError
from realward_hardware.manifest import Manifest
from realward_hardware.robots.quadrotor import quadrotor
from realward_hardware.runtime import PolicyRunner
from realward_hardware.safety.quadrotor import TIMING, FlightLimits, QuadrotorSafeguards
from realward_hardware.safety.supervisor import Mode
from realward_policies.export import check
from realward_policies.sequence import OpenLoopController
from realward_sim.interfaces.c_builder import find_compiler
from realward_sim.quadrotor.twin.airframes import AIRFRAMES

SMALL = ["model.hidden=[16]", "algo.critic_hidden=[16]", "algo.num_envs=50", "steps=1000"]
HOVERING = {
    "position": np.array([0.0, 0.0, 1.0]),
    "linear_velocity": np.zeros(3),
    "orientation": np.array([1.0, 0.0, 0.0, 0.0]),
    "angular_velocity": np.zeros(3),
    **trajectories.hold(np.array([0.0, 0.0, 1.0])),
}


def test_the_score_equals_hand_worked_numbers():
    lengths = frequency_score.LENGTHS
    assert frequency_score.score(np.full(16, -200.0), -1550, -200) == pytest.approx(29 / 30)
    assert frequency_score.score(100.0 * (lengths == 1), 0, 100) == pytest.approx(0.5 / 30)
    assert frequency_score.score(100.0 * (lengths <= 4), 0, 100) == pytest.approx(4 / 30)


def test_an_open_loop_controller_holds_past_a_chunk_and_looks_again_after_a_reset():
    def decide(channels, state):
        return {"y": channels["x"][:, None] + torch.tensor([[0.0], [0.5]])}, state

    controller, played = OpenLoopController(decide, 0, 3, CPU), []
    controller.start(2)
    for step in range(5):
        played.append(controller.act({"x": torch.full((2, 1), float(step))})["y"][:, 0].tolist())
        controller.forget(torch.tensor([False, step == 0]))
    assert np.transpose(played).tolist() == [[0, 0.5, 0.5, 3, 3.5], [0, 1, 1.5, 1.5, 4]]


def test_fas_of_an_ordinary_policy_equals_a_plain_loop_that_holds_its_action(monkeypatch):
    monkeypatch.setattr(check, "STEPS", 100)
    assert realward("train", "experiment=sac_pendulum", *SMALL, "eval_episodes=1", "out=run") == 0
    assert realward("eval", "policy=run", "fas=true", "out=scored") == 0
    policy, world = (
        sources.open_policy(Keys.parse(["policy=run"])).content,
        gymnasium.make("Pendulum-v1"),
    )
    seed = np.random.SeedSequence(seed_for("evaluation", 0)).generate_state(1).item()
    lengths, returns = [1, *range(2, 31, 2)], []
    for length in lengths:
        seen, total = world.reset(seed=seed)[0], 0.0
        for step in range(200):
            if step % length == 0:
                commands, _ = policy({"observation": torch.tensor(seen)[None]}, torch.zeros(1, 0))
            seen, reward, *_ = world.step(commands["action"][0].detach().numpy())
            total += reward
        returns.append(total)
    metrics = result_of("scored")["metrics"]
    assert [metrics[f"return_at_{n}"] for n in lengths] == pytest.approx(returns, rel=1e-5)
    area = np.trapezoid(np.add(returns, 1550), lengths)
    assert metrics["fas"] == pytest.approx(area / (30 * 1350), rel=1e-4)
    assert "Return against sequence length" in Path("scored/report.html").read_text()

    assert realward("export", "policy=run", "out=bundle") == 0
    assert realward("eval", "policy=bundle", "sequence_length=6", "out=held") == 0
    assert result_of("held")["metrics"]["mean_return"] == pytest.approx(returns[3], rel=1e-3)


@pytest.mark.parametrize(
    ("override", "message"),
    [("sequence_length=0", "sequence_length=0 is not"), ("fas_range=[5,5]", "worst < best")],
)
def test_bad_evaluation_keys_are_named(override, message, refused):
    assert message in refused("eval", "policy=crazyflie", override)


@pytest.mark.skipif(find_compiler() is None, reason="needs a C compiler")
def test_a_sequence_policy_exports_chunks_that_score_as_its_run_does(monkeypatch):
    monkeypatch.setattr(check, "STEPS", 200)
    words = ["algo=srl", "algo.sequence_length=2", *QUICK, *SMALL]
    assert realward("train", *words, "out=run") == 0
    assert realward("export", "policy=run", "c=true", "out=bundle") == 0
    metrics = result_of("bundle")["metrics"]
    assert metrics["onnx_error"] < 1e-4
    assert 0 < metrics["c_error"] < 1e-4
    assert PolicyRunner(Bundle.load("bundle")).step(HOVERING)["rotor_thrust"].shape == (3, 4)
    assert (
        "#define REALWARD_POLICY_DECISION_STEPS 2" in Path("bundle/c/realward_policy.h").read_text()
    )
    assert realward("eval", "policy=bundle", "fas=true", "out=scored") == 0
    scored, trained = result_of("scored"), result_of("run")["metrics"]
    assert scored["metrics"]["hover_error"] == pytest.approx(trained["hover_error"], rel=1e-3)
    assert "holds its last command after 3 steps" in scored["notes"][-1]


@pytest.mark.parametrize(
    "change", [{"chunk_steps": 7}, {"decision_steps": 99}, {"blend_steps": -1}]
)
def test_a_manifest_whose_chunk_does_not_fit_is_refused(change):
    folder = Path(shutil.copytree(pretrained("crazyflie_srl"), "bundle"))
    dataclasses.replace(Manifest.read(folder), **change).write(folder)
    with pytest.raises(InputError, match="malformed"):
        Bundle.load(folder)


class Bench:
    """A control loop on a clock that the test moves, which notes when the policy saw what."""

    def __init__(self, name, monkeypatch, timing=TIMING, observation_hz=None):
        self.tick, self.calls, real = 0, [], PolicyRunner.step

        def step(runner, inputs):
            self.calls.append((self.tick, round(inputs["position"][0] * 1e4)))
            return real(runner, inputs)

        monkeypatch.setattr(PolicyRunner, "step", step)
        parts = quadrotor("crazyflie", 0.15), QuadrotorSafeguards(FlightLimits()), timing
        bundle = Bundle.load(pretrained(name))
        self.loop = ControlLoop(bundle, *parts, lambda: self.tick / 100, observation_hz)
        self.loop.step(HOVERING | {"position": np.zeros(3)})
        assert not self.loop.arm()

    def run(self, ticks, sensing=True):
        for _ in range(ticks):
            readings = HOVERING | {"position": np.array([self.tick / 1e4, 0, 1])}
            thrust = self.loop.step(readings if sensing else {})["rotor_thrust"]
            self.tick += 1
        return thrust


@pytest.mark.parametrize(("name", "every"), [("crazyflie", 1), ("crazyflie_srl", 10)])
def test_slow_observations_reach_the_policy_while_silence_still_stops(name, every, monkeypatch):
    bench = Bench(name, monkeypatch, observation_hz=10)
    assert bench.run(41).any()
    assert bench.calls == [(tick, tick // 10 * 10) for tick in range(0, 41, every)]
    assert bench.loop.supervisor.mode is Mode.ACTIVE
    bench.run(6, sensing=False)
    assert bench.loop.supervisor.faults[0].kind == "stale"
    assert not bench.run(13, sensing=False).any()


def test_a_dry_queue_stops_the_robot_on_that_tick_and_it_lands(monkeypatch):
    bench = Bench("crazyflie_srl", monkeypatch, observation_hz=2)
    bench.run(bench.loop.manifest.chunk_steps)
    assert bench.loop.supervisor.mode is Mode.ACTIVE
    assert bench.run(1).all()  # the lander's
    assert [fault.kind for fault in bench.loop.supervisor.faults] == ["dry"]
    bench.run(60)
    assert bench.loop.supervisor.mode is Mode.SAFE_STOP
    bench.loop.disarm()
    bench.loop.step(HOVERING | {"position": np.zeros(3)})
    assert not bench.loop.arm()
    bench.run(12)
    assert bench.loop.supervisor.mode is Mode.ACTIVE


def test_a_chunk_is_as_old_as_its_oldest_reading(monkeypatch):
    bench = Bench("crazyflie_srl", monkeypatch, dataclasses.replace(TIMING, max_input_age=1.0))
    bench.tick = 4  # the readings of tick 0 are all that it has
    bench.run(bench.loop.manifest.chunk_steps - 4, sensing=False)
    assert bench.loop.supervisor.armed
    bench.run(1, sensing=False)
    assert bench.loop.supervisor.faults[0].kind == "dry"
    assert bench.calls == [(4, 0)]


@pytest.mark.parametrize("airframe", AIRFRAMES)
def test_the_shipped_sequence_policy_flies_every_airframe_at_10_hz(airframe, refused):
    words = ["rehearse", "policy=crazyflie_srl", "mission.laps=1", f"twin.airframe={airframe}"]
    assert realward(*words, "mission.observation_hz=10", "out=flight") == 0
    assert result_of("flight")["metrics"]["hover_error"] < 0.2
    assert "most the policy's 100 Hz" in refused(*words, "mission.observation_hz=200")
