"""Every tensor is on the right device, and no step waits for the host.

Each test runs on a CPU that is made to act as two devices, and again on a GPU where there is one.
"""

import contextlib
import functools
import warnings
from collections import Counter
from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_map_only

import outside_simulators  # noqa: F401  (registers task.id=slider)
import scaled_down
from helpers import BRIEF, CPU, QUICK, TINY_DRIVING, TINY_PPO, experiment, task_of
from realward import registry
from realward.training import distributed
from realward.training.device_bundles import controller_on
from realward.training.loop import Training
from realward_hardware.errors import InputError
from realward_policies.algorithms import guidance
from realward_policies.algorithms.off_policy import OffPolicyLearner
from realward_policies.data.replay import Replay
from realward_policies.data.teachers import guide
from realward_policies.layers import Normaliser
from realward_sim.isaac.env import IsaacEnv
from two_devices import DEVICE, TwoDevices

NAN = float("nan")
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


def assert_more_steps_make_no_more_trips(gpu, learner):
    def trips(**sizes):
        learner.settings = learner.settings.model_copy(update=sizes)
        return gpu.trips(lambda: learner.iterate(0.0))

    trips(rollout_steps=1, epochs=1)
    few, many = trips(rollout_steps=2, epochs=1), trips(rollout_steps=14, epochs=3)
    assert few  # the iteration's figures
    assert many == few


def assert_steps_and_updates_do_not_wait(gpu, learner):
    """A teacher is another process, so it needs one copy a step. Its answers are counted once."""
    steps = guide.RECOUNT_EVERY

    def work():
        for number in range(steps):
            learner.collect()
            learner.update(number)

    trips = gpu.trips(work)
    assert trips.total() == (steps + 1 if hasattr(learner, "guide") else 0), trips


@pytest.mark.parametrize("loop", PPO_LOOPS)
def test_more_steps_and_minibatches_make_no_more_trips_to_the_host(gpu, loop):
    learner = gpu.training(PPO_LOOPS[loop]).learner
    assert_more_steps_make_no_more_trips(gpu, learner)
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
    if loop == "drq":
        training.learner.steps_per_iteration = 8  # an update on images is slow
    with training.teachers:
        for _ in range(20):
            training.learner.iterate(0.0)
            if not all(map(torch.equal, before, training.policy.parameters())):
                break
        else:
            pytest.fail("It never learned, so its update was not checked.")
        if isinstance(training.learner, OffPolicyLearner):
            assert_steps_and_updates_do_not_wait(gpu, training.learner)
        if loop == "in_learned_traffic":
            assert_more_steps_make_no_more_trips(gpu, training.learner)
        training.load_state_dict(training.state_dict())


def test_rows_that_replay_drops_leave_nothing_behind(gpu):
    replay = Replay(8, {"x": 1, "image": (1, 1, 1)}, gpu.device)

    def add(*values):
        x = torch.tensor(values, device=gpu.device)[:, None]
        columns = {"x": x, "image": x[..., None, None] / 255}
        return gpu.trips(lambda: replay.add(columns, x[:, 0].isfinite()))

    add(1.0, NAN, 3.0)
    assert not add(NAN, 5.0, NAN) + add(7.0, NAN, 9.0) + add(NAN, NAN, NAN)
    rows = replay.rows(torch.arange(8, device=gpu.device))
    assert set(rows["x"].flatten().tolist()) == {3, 5, 7, 9}
    torch.testing.assert_close(255 * rows["image"].flatten(), rows["x"].flatten())
    replay.check()
    add(1.0, 300.0, 1.0)
    with pytest.raises(InputError, match="must be scaled"):
        replay.check()


def test_rows_that_a_normaliser_drops_do_not_count(gpu):
    masked, picked = Normaliser(2).to(gpu.device), Normaliser(2).to(gpu.device)
    for keep in ([False] * 3, [True, False, True], [False] * 3, [False, True, True]):
        keep = torch.tensor(keep, device=gpu.device)
        rows = torch.randn(3, 2, device=gpu.device).where(keep[:, None], NAN)
        masked.update(rows, keep=keep)
        if keep.any():
            picked.update(rows[keep])
        torch.testing.assert_close(masked.state_dict(), picked.state_dict())


def test_rows_without_a_teachers_answer_add_nothing_to_its_losses(gpu):
    awag = experiment("experiment=found_rl").algo.awag
    values = torch.randn(3, 2, 40, 1, generator=torch.Generator().manual_seed(0))

    def losses(device):
        theirs, own, log_prob = values.to(device)
        answered = (torch.arange(40, device=device)[:, None] % 3 == 0).float()
        rows, counted = guide.taught_rows({"taught": answered})
        margin = guidance.value_margin(theirs[:, rows], own[:, rows], 0.1, 40, counted)
        weights = guidance.advantage_weights(theirs[0, rows], own[0, rows], awag, counted)
        return margin.item(), guidance.action_guidance(log_prob[0, rows], weights).item()

    assert losses(gpu.device) == pytest.approx(losses(CPU), rel=1e-4)


@pytest.mark.slow
def test_a_planner_on_the_device_drives_as_its_bundle_does():
    def driven(on_device):
        task = task_of(
            *OTHER_LOOPS["in_learned_traffic"],
            "task.towns=1",
            "task.route_length=150",
            device=DEVICE,
        )
        task.open_bundle = functools.partial(controller_on, DEVICE) if on_device else None
        env = task.make_env(8, 0)
        env.reset()
        for _ in range(30):  # no vehicle is chosen at first
            env.step({c.name: torch.zeros(8, 1, device=DEVICE) for c in env.spec.actions})
        env.check()
        assert any(map(env.worlds.traffic.driven, range(8)))
        return env.worlds.commands.clone()

    with TwoDevices():
        torch.testing.assert_close(driven(True), driven(False), atol=1e-3, rtol=0)


def test_an_arm_starts_new_episodes_without_the_host(gpu):
    task = task_of("experiment=vla_sft", "task.episode_seconds=4", device=gpu.device)
    env = task.make_env(2, 0)
    env.reset()
    hold = {"joint_target": env.goal.clone()}
    env.step(hold)  # draws the spare layouts
    before = {name: rows.clone() for name, rows in env.rows.items()}
    env.progress.steps[1] = env.stage.settings.episode_steps - 1
    assert not gpu.trips(lambda: env.step(hold))
    assert env.progress.steps.tolist() == [2, 0]
    assert (env.rows["mocap_pos"] != before["mocap_pos"]).flatten(1).any(1).tolist() == [0, 1]
    assert torch.equal(env.engine.qpos.float(), env.rows["qpos"])
    assert env.engine.qvel.any(dim=1).tolist() == [True, False]


def test_an_isaac_step_adds_no_trip_to_its_simulators(gpu):
    env = task_of("experiment=legged_gym", "task.id=slider").make_scoring_env(3, 0)
    env.reset()
    result = env.simulation.step(torch.zeros(3, 1))
    moved = tree_map_only(torch.Tensor, lambda value: value.to(gpu.device), vars(result))
    moved["log"] = {"level": 2.0}
    simulation = mock.Mock(num_envs=3, device=gpu.device, finite_horizon=False)
    simulation.step.return_value = type(result)(**moved)
    env = IsaacEnv(simulation, env._wiring, 0, staggered=False)
    action = torch.zeros(3, 1, device=gpu.device)
    assert not gpu.trips(lambda: env.step({"action": action}))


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
