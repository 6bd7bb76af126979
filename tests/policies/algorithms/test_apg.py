"""Analytic policy gradients: their values, their runs, and when PPO learns in their place."""

from pathlib import Path

import pytest
import torch

import scaled_down
from helpers import CPU, QUICK, assert_identical, experiment, final_state, realward
from realward.artifacts import checkpoints
from realward.training.loop import Training
from realward_policies.data.batch import ACTOR
from realward_policies.features import VECTOR
from realward_policies.policy import PolicyController
from realward_sim import terms
from realward_sim.interfaces import native
from realward_sim.quadrotor.terms import QuadrotorState

needs_compiler = pytest.mark.skipif(not native.runs_on(CPU), reason="needs a C compiler")
HOVER = ["experiment=quadrotor_l2f", "threads=1"]
TINY = [*HOVER, "algo.num_envs=20", "algo.rollout_steps=6", "algo.rollouts=1"]
RECURRENT = ["model=gru", "model.hidden=[8]", "model.recurrent_size=4"]


def flown(training, steps):
    """Each world's rewards under the plain policy, from the first step of a new run."""
    env, controller = training.env, PolicyController(training.policy, CPU)
    controller.start(env.num_envs)
    observation, rewards = env.tape(1, []).result.observation, []
    for _ in range(steps):
        step = env.step(controller.act(observation))
        controller.forget(step.terminated | step.truncated)
        observation = step.observation
        rewards.append(step.reward.double())
    return torch.stack(rewards)


@pytest.mark.parametrize("model", [[], RECURRENT], ids=["mlp", "gru"])
def test_the_weights_gradient_is_the_finite_difference_of_the_return(model, monkeypatch):
    """Through the features' memory and any recurrent state, but not across a reset."""
    words = [*TINY, *model, "algo.rollout_steps=25", "algo.discount=1", "task.episode_seconds=0.4"]
    training = Training(experiment(*words, "task.max_error=100"))
    network, unrolled, env = training.policy.network, training.learner.unrolled, training.env
    assert (unrolled.obstacle is None) == native.runs_on(CPU)
    with torch.no_grad():
        network.head.weight.normal_(0, 0.2, generator=torch.Generator().manual_seed(0))
    start, first = env.state_dict(), unrolled.state_dict()
    rollout = {k: v.flatten(0, 1) for k, v in unrolled.collect(0.0, torch.Generator()).items()}
    statistics = training.context.statistics()
    action, hidden = network({VECTOR: rollout[ACTOR]}, rollout["hidden"])
    gain = (action * rollout["action_gradient"]).sum() + (hidden * rollout["hidden_gradient"]).sum()
    weight = next(network.encoder.parameters())
    (gradient,) = torch.autograd.grad(gain, weight)

    def rewards(nudge):
        env.load_state_dict(start)
        unrolled.load_state_dict(first)
        weight.data += nudge * gradient / gradient.norm()
        found = flown(training, 25)
        weight.data -= nudge * gradient / gradient.norm()
        return found

    slope = (rewards(0.01) - rewards(-0.01)).sum() / 0.02
    assert float(slope) == pytest.approx(float(gradient.norm()), rel=0.01)
    logged = sum(value for name, value in statistics.items() if name.startswith("reward/"))
    assert logged == pytest.approx(float(rewards(0.0).mean()), rel=1e-4)
    assert 1 < statistics["episode/length"] < 25 and training.env_steps == 25 * 20


@needs_compiler
def test_it_learns_to_hover():
    training = Training(experiment(*HOVER, "task.figure_eight_period=1", "task.episode_seconds=2"))
    with training.arithmetic.in_use():
        while training.env_steps < 400_000:
            training.learner.iterate(training.env_steps / 400_000)
    metrics = training.task.evaluate(PolicyController(training.policy, CPU), 64, seed=1).metrics
    assert metrics["survival_rate"] > 0.85 and metrics["hover_error"] < 0.15


def test_a_run_resumes_bit_identically():
    words = [*QUICK, *TINY, "steps=1000", "checkpoint_every=300"]
    assert realward("train", *words, "out=whole") == 0
    assert realward("train", f"resume={checkpoints.in_run(Path('whole'))[0]}", "out=again") == 0
    assert final_state("whole")["experiment"]["algo"]["kind"] == "apg"
    assert_identical(final_state("again"), final_state("whole"))


def test_without_a_compiler_torch_takes_the_same_step_and_a_nan_world_spoils_none(monkeypatch):
    def gradient():
        training = Training(experiment(*TINY, "precision=float32"))
        training.env.worlds["vehicle.body.velocity"][3] = torch.nan
        training.learner.iterate(0.0)
        training.context.statistics()
        assert training.context.nan_resets == 1
        return torch.cat([w.grad.flatten() for w in training.policy.network.encoder.parameters()])

    compiled = gradient()
    monkeypatch.setenv("CC", "no-such-compiler")
    assert (gradient() - compiled).norm() < 1e-3 * compiled.norm()


@pytest.mark.parametrize(
    ("words", "kind", "steps"),
    [
        ("algo.num_envs=32 init=crazyflie task.reward.action=-0.1", "apg", None),
        ("algo.clip=0.1", "ppo", 6_000_000),
        ("-m experiment=quadrotor_l2f algo.clip=0.1,0.2", "ppo", 2_000_000),
        ("head=beta", "ppo", 6_000_000),
        ("task.reward.alive=3 steps=7", "ppo", 7),
        ("task.flow_deck.enabled=true", "ppo", 6_000_000),
        ("-m task.flow_deck.enabled=false,true", "ppo", 6_000_000),
        ("algo=td3", "td3", 6_000_000),
    ],
)
def test_ppo_learns_where_gradients_would_miss_a_key(words, kind, steps):
    config = scaled_down.validated(["train", *words.split()])
    assert config["algo.kind"] == kind
    assert config["steps"] == (steps or config["algo.usual_steps"])


def test_choosing_the_learner_does_not_miss_a_required_key_that_is_swept():
    config = scaled_down.validated(["train", "-m", "task=gym", "task.id=Pendulum-v1,Hopper-v5"])
    assert config["task.id"] == "Hopper-v5"


@terms.reward
def climbing(state: QuadrotorState):
    return state.velocity[:, 2]


def test_a_users_term_is_never_ignored(capsys, refused):
    words = ["+task.reward.climbing=0.5", *QUICK, "steps=1"]
    assert "and not task.reward.climbing" in refused("train", "algo=apg", *words)
    assert "alive would have no effect" in refused("train", "algo=apg", "task.reward.alive=3")
    assert realward("train", *words, "algo.num_envs=16", "out=run") == 0
    assert "learns with algo=ppo, and not algo=apg" in capsys.readouterr().err
    assert final_state("run")["experiment"]["algo"]["kind"] == "ppo"
