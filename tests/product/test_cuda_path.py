"""Every tensor is on the right device, and no step waits for the host.

Each test runs on a CPU that is made to act as two devices, and again on a GPU where there is one.
"""

import contextlib
import warnings
from collections import Counter

import pytest
import torch

import scaled_down
from helpers import BRIEF, QUICK, TINY_DRIVING, TINY_PPO, experiment
from realward import registry
from realward.training import distributed
from realward.training.loop import Training
from two_devices import DEVICE, TwoDevices

PPO_LOOPS = {
    "quadrotor": ["experiment=quadrotor", *QUICK, *TINY_PPO],
    "recurrent": ["experiment=quadrotor_l2f", "model=gru", *QUICK, *TINY_PPO],
    "legged": ["experiment=go2_rough", "algo.cat.enabled=true", *BRIEF, *TINY_PPO],
    "driving": ["experiment=carl", *BRIEF, *TINY_DRIVING, "algo.num_envs=4"],
}
ARMS = [*BRIEF, "algo.num_envs=4"]
VLA_LOOPS = {
    "grpo": ["experiment=vla_grpo", *ARMS, "algo.group_size=2", "algo.keep=[0,1]", "algo.groups=1"],
    "ppo": ["experiment=vla_ppo", *ARMS, "algo.warm_up=0"],
}
BUSY = ["task.episode_seconds=30", "task.route_length=40", "task.vehicles=20"]  # so that cars meet
OTHER_LOOPS = {
    "apg": ["experiment=quadrotor", "algo=apg", "algo.rollouts=1"],
    "td3": ["experiment=quadrotor_l2f_td3"],
    "sac": ["experiment=quadrotor_l2f", "algo=sac"],
    "recurrent sac": ["experiment=quadrotor_l2f", "algo=sac", "model=gru", "algo.memory_steps=2"],
    "srl": ["experiment=srl_quadrotor"],
    "guided_sac": ["experiment=found_rl"],
    "drq": ["experiment=found_rl_drq"],
    "imitation": ["experiment=traffic_imitation"],
    "rift": ["experiment=rift", *BUSY],
    "in_learned_traffic": ["experiment=carl", "task.traffic=traffic_rift", *BUSY],
    "vla_sft": ["experiment=vla_sft"],
}


class Pretended:
    def __init__(self, mode):
        self.device, self._mode = DEVICE, mode

    def training(self, words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(distributed, "device_for", lambda *_: DEVICE)
            return Training(experiment(*words))

    def trips(self, work):
        self._mode.trips.clear()
        work()
        return Counter(self._mode.trips)


class Real:
    device = torch.device("cuda", 0)

    def training(self, words):
        return Training(experiment(*words, "device=cuda"))

    def trips(self, work):
        with warnings.catch_warnings(record=True) as caught, contextlib.ExitStack() as stack:
            warnings.simplefilter("always")
            stack.callback(torch.cuda.set_sync_debug_mode, "default")
            torch.cuda.set_sync_debug_mode("warn")
            work()
        waits = (w for w in caught if "called a synchronizing" in str(w.message))
        return Counter(f"{wait.filename}:{wait.lineno}" for wait in waits)


@pytest.fixture(params=["pretended", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    """A real one raises where devices are mixed. The other's faults fail the test at its end."""
    if request.param == "real":
        yield Real()
        return
    with TwoDevices() as mode:
        yield Pretended(mode)
    assert not mode.faults


@pytest.mark.parametrize("loop", PPO_LOOPS)
def test_more_steps_and_minibatches_make_no_more_trips_to_the_host(gpu, loop):
    learner = gpu.training(PPO_LOOPS[loop]).learner

    def trips(**sizes):
        learner.settings = learner.settings.model_copy(update=sizes)
        return gpu.trips(lambda: learner.iterate(0.0))

    trips(rollout_steps=1, epochs=1)
    few, many = trips(rollout_steps=2, epochs=1), trips(rollout_steps=14, epochs=3)
    assert few  # the iteration's figures
    assert many == few
    assert learner.interaction.statistics()["episode/length"] > 0  # so resets were among them


@pytest.mark.parametrize("loop", VLA_LOOPS)
def test_arms_learn_on_the_device_and_play_a_chunk_without_the_host(gpu, loop):
    learner = gpu.training(VLA_LOOPS[loop]).learner
    learner.iterate(0.0)
    assert learner.optimiser.state  # it took a step
    learner.trials.begin([1, 2, 3, 4])
    chunk = learner.trials.goal[:, None].repeat(1, 4, 1)
    assert not gpu.trips(lambda: learner.trials.play(chunk))
    assert learner.trials.progress.steps.tolist() == [4] * 4
    assert not learner.trials.last_invalid_world()
    chunk[2] = torch.nan
    assert not gpu.trips(lambda: learner.trials.play(chunk))
    assert learner.trials.last_invalid_world() == {"qpos": learner.trials.rows["qpos"][2].tolist()}


@pytest.mark.slow
@pytest.mark.parametrize("loop", OTHER_LOOPS)
def test_the_other_learners_keep_their_tensors_on_the_device(gpu, loop):
    words = OTHER_LOOPS[loop]
    small = scaled_down.smaller(scaled_down.validated(["train", *words]))
    training = gpu.training([*(f"{key}={value}" for key, value in small.items()), *words])
    before = [weight.clone() for weight in training.policy.parameters()]
    with training.teachers:
        for _ in range(20):
            training.learner.iterate(0.0)
            if not all(map(torch.equal, before, training.policy.parameters())):
                break
        else:
            pytest.fail("It never learned, so its update was not checked.")
        training.load_state_dict(training.state_dict())


def test_every_learner_is_among_those_loops():
    loops = [*PPO_LOOPS.values(), *VLA_LOOPS.values(), *OTHER_LOOPS.values()]
    built_in = {kind for kind, ref in registry._KINDS["algo"].items() if isinstance(ref, str)}
    assert {experiment(*words).algo.kind for words in loops} == built_in


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: bool(x.any()),
        lambda x: x[x > 0],
        lambda x: x[[0, 2]],
        lambda x: x[x.argmax()],
        lambda x: x.cpu(),
        lambda x: torch.tensor([1.0], device=x.device),
        lambda x: x.copy_(torch.ones(3)),
    ],
)
def test_a_trip_is_noticed(gpu, slip):
    values = torch.ones(3, device=gpu.device)
    assert not gpu.trips(lambda: torch.where(values > 0, 2 * values, 0.0).sum())
    assert gpu.trips(lambda: slip(values))


@pytest.mark.parametrize("slip", [lambda x: x + torch.ones(3), lambda x: x.numpy()])
def test_a_tensor_on_the_wrong_device_is_noticed(slip):
    with TwoDevices() as mode:
        slip(torch.ones(3, device=DEVICE))
    assert mode.faults
