"""A replayed step must equal a real one: on a CPU that mimics CUDA graphs, and on any GPU."""

import pytest
import torch

from helpers import BRIEF, QUICK, TINY_DRIVING, TINY_PPO, assert_identical, experiment
from realward.artifacts import checkpoints
from realward.training import distributed
from realward.training.loop import Training
from realward_hardware.errors import InputError
from realward_policies.data.step_graph import WARM_UP_STEPS
from realward_policies.kernels.arithmetic import Arithmetic
from realward_sim.quadrotor.env import QuadrotorEnv
from replayed import pretend_graphs
from two_devices import DEVICE, TwoDevices

QUADROTOR = ["experiment=quadrotor", *QUICK, *TINY_PPO]
LOOPS = {
    "quadrotor": [*QUADROTOR, "task.episode_seconds=0.1"],
    "recurrent, with a torch term": [*QUADROTOR, "model=gru", "+task.reward.failure=-1"],
    "legged": [
        "experiment=go2_rough",
        "task.terrain.levels=2",
        *BRIEF,
        *TINY_PPO,
        "algo.num_envs=4",
    ],
    "driving": ["experiment=carl", *BRIEF, *TINY_DRIVING, "algo.num_envs=4"],
}


@pytest.fixture
def pretended(monkeypatch):
    monkeypatch.setattr(distributed, "device_for", lambda *_: DEVICE)
    pretend_graphs(monkeypatch)
    with TwoDevices() as mode:
        yield
    assert not mode.faults


def iterated(training, count):
    return [training.learner.iterate(0.0) | training.context.statistics() for _ in range(count)]


def assert_replays_equal_real_steps(words):
    replayed, real = (Training(experiment(*words), cuda_graph=flag) for flag in (True, False))
    metrics = iterated(replayed, 1)
    replayed.env.step = None  # no later step may run its Python
    metrics += iterated(replayed, 2)
    assert metrics == iterated(real, 3)
    assert any("episode/length" in logged for logged in metrics[1:])  # resets were replayed
    assert_identical(replayed.state_dict(), real.state_dict())


@pytest.mark.usefixtures("pretended")
@pytest.mark.parametrize("loop", LOOPS)
def test_training_on_replayed_steps_is_bit_identical(loop):
    assert_replays_equal_real_steps(LOOPS[loop])


@pytest.mark.usefixtures("pretended")
def test_a_step_that_replaces_its_state_is_noticed(monkeypatch):
    step = QuadrotorEnv.step

    def smoothing(env, commands):
        env.last = (commands["rotor_thrust"] + getattr(env, "last", 0)) / 2
        return step(env, {"rotor_thrust": env.last})

    monkeypatch.setattr(QuadrotorEnv, "step", smoothing)
    with pytest.raises(AssertionError, match="ppo/"):
        assert_replays_equal_real_steps(LOOPS["quadrotor"])


@pytest.mark.usefixtures("pretended")
def test_a_loaded_state_is_recorded_anew():
    replayed, real = (Training(experiment(*QUADROTOR), cuda_graph=flag) for flag in (True, False))
    iterated(replayed, 1)
    iterated(real, 2)
    replayed.load_state_dict(checkpoints.from_bytes(stored(real)))
    assert iterated(replayed, 1) == iterated(real, 1)


def stored(training):
    return checkpoints.to_bytes(training.state_dict())


@pytest.mark.usefixtures("pretended")
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["experiment=quadrotor", "algo=sac", "algo.replay_size=300"], "is for PPO"),
        ([*QUADROTOR, "task=quadrotor_l2f_paper"], "changes a weight"),
        ([*LOOPS["driving"], "task.traffic=rules"], "planners"),
    ],
)
def test_a_step_that_needs_the_host_is_refused(words, cause):
    with pytest.raises(InputError, match=cause):
        Training(experiment(*words), cuda_graph=True)


@pytest.mark.gpu
@pytest.mark.parametrize("loop", LOOPS)
def test_a_gpu_replays_the_steps_that_it_would_take(loop):
    """MuJoCo Warp adds in no fixed order, so only the first few replays stay close."""
    words = [*LOOPS[loop], "device=cuda", f"algo.rollout_steps={WARM_UP_STEPS + 4}"]
    replayed, real = (Training(experiment(*words), cuda_graph=flag) for flag in (True, False))
    rollouts = [training.learner.collect(0.0) for training in (replayed, real)]
    torch.testing.assert_close(*rollouts, atol=1e-2, rtol=1e-2)
    assert replayed.env_steps == real.env_steps


@pytest.mark.parametrize(("precision", "inside"), [("tf32", "high"), ("auto", "highest")])
def test_tf32_holds_only_while_training(precision, inside):
    with Arithmetic(torch.device("cuda"), precision).in_use():
        assert torch.get_float32_matmul_precision() == inside
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.gpu
def test_tf32_rounds_a_gpus_products_a_little():
    matrix = torch.rand(512, 512, device="cuda")
    with Arithmetic(matrix.device, "tf32").in_use():
        rounded = matrix @ matrix
    torch.testing.assert_close(rounded, matrix @ matrix, atol=0, rtol=2e-3)
    assert torch.cuda.get_device_capability() < (8, 0) or not torch.equal(rounded, matrix @ matrix)
