"""Several workers against one. They are threads here, joined by real Gloo on loopback."""

import copy
import dataclasses
import datetime
import gc
import signal
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
from torch import distributed

from helpers import QUICK, TINY_PPO, assert_identical, experiment, result_of
from realward.artifacts import checkpoints
from realward.experiment.keys import Keys
from realward.training.distributed import _unused_part_of, require_same_config
from realward.training.loop import Stopped, Training
from realward.training.runs import Worker
from realward.workflows import train
from realward_hardware.errors import CheckError, InputError
from realward_policies.ranks import Ranks

ONE_UPDATE = ["algo.num_envs=16", "algo.rollout_steps=8", "algo.minibatches=1", "algo.epochs=1"]
UNCLIPPED = "algo.max_gradient_norm=1e6"  # clipping would hide a wrong scale


@pytest.fixture(autouse=True)
def _on_loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture(scope="module", autouse=True)
def _kernels_loaded():
    """Warp can crash if two threads load the same kernels at once. Real workers are processes."""
    Training(experiment(*QUICK, *TINY_PPO)).learner.iterate(0.0)


def together(count, work, seconds=120):
    """What `work(ranks)` returns or raises on each rank."""
    store, timeout = distributed.HashStore(), datetime.timedelta(seconds=seconds)

    def worker(index):
        try:
            return work(Ranks(distributed.ProcessGroupGloo(store, index, count, timeout)))
        except (CheckError, InputError, Stopped) as error:
            return error.with_traceback(None)  # which closes the sockets, as an exit would

    gc.disable()  # Python 3.11's parser fails if a finaliser lets a second thread into it
    try:
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(worker, range(count)))
    finally:
        gc.enable()


def gradients_at_each_step(learner):
    found, weights = [], [w for group in learner.optimiser.param_groups for w in group["params"]]

    step = learner.optimiser.step

    def note():
        own = [torch.zeros_like(w) if w.grad is None else w.grad for w in weights]
        found.append(torch.cat([gradient.flatten() for gradient in own]))
        step()

    learner.optimiser.step = note
    return found


def assert_same_gradient(found, expected):
    assert expected.norm() > 1e-3
    assert (found - expected).norm() < 1e-5 * expected.norm()


@pytest.mark.parametrize("more", [[], ["model=gru"]])
def test_two_ppo_workers_learn_what_one_learns_from_the_same_batch(more):
    config = experiment(*QUICK, *ONE_UPDATE, UNCLIPPED, *more)
    single = Training(config)
    alone = single.learner
    alone.iterate(0.0)  # so that the normalisers and the critic are not at their start
    before = copy.deepcopy(single.state_dict())
    batch = alone.collect(0.0)
    batch["valid"][2:, :5] = False  # the workers' shares are unequal

    def learn(learner, rollout):
        gradients = gradients_at_each_step(learner)
        learner.collect = lambda _: rollout
        figures = learner.iterate(0.0)
        return gradients, figures, learner.policy.state_dict() | learner.critic.state_dict()

    def share(ranks):
        training = Training(config, True, ranks)
        training.load_state_dict(copy.deepcopy(before))
        own = slice(8 * ranks.index, 8 * ranks.index + 8)
        columns = {k: v[own] if k == "hidden" else v[:, own] for k, v in batch.items()}
        return learn(training.learner, columns)

    shares = together(2, share)
    (expected,), _, state = learn(alone, batch)
    for (gradient,), _, own in shares:
        assert_same_gradient(gradient, expected)
        for name in (name for name in state if "normaliser" in name):
            torch.testing.assert_close(own[name], state[name], rtol=1e-4, atol=1e-6)
    assert shares[0][1] == shares[1][1]  # the learning rate follows these figures


@pytest.mark.parametrize("first_share", [2, 0])
def test_two_grpo_workers_learn_what_one_learns_from_the_same_groups(first_share):
    words = ["init=null", "task.episode_seconds=0.3", "task.blind=true", "algo.num_envs=8"]
    config = experiment("experiment=vla_grpo", *words, "algo.group_size=2", UNCLIPPED)
    alone = Training(config).learner
    episodes = alone.collect(torch.arange(8) // 2, torch.zeros(8, dtype=torch.long))
    success = torch.arange(8) % 2 == 0
    episodes = dataclasses.replace(episodes, success=success, reward=success.float())

    def learn(learner, own):
        gradients = gradients_at_each_step(learner)
        learner._informative_groups, learner.statistics = lambda: own, dict
        assert learner.iterate(0.0)["grpo/groups"] == 4
        return gradients

    def share(ranks):
        learner = Training(config, False, ranks).learner
        learner.policy.load_state_dict(alone.policy.state_dict())
        return learn(learner, episodes.only((torch.arange(8) < first_share) == (ranks.index == 0)))

    shares = together(2, share)
    expected = learn(alone, episodes)
    for gradients in shares:
        assert len(gradients) == len(expected)
        assert_same_gradient(gradients[0], expected[0])


def trained(folder, count, *words, state=None, stop=None):
    """Each worker's Training, after a run. `stop` is a rank and the step at which it is told to."""
    config = experiment(*QUICK, *TINY_PPO, "checkpoint_every=256", *words)
    folder.mkdir()

    def work(ranks):
        training, signals = Training(config, state is not None, ranks), []
        if state:
            training.load_state_dict(copy.deepcopy(state))

        def follow(steps, _):
            if (ranks.index, steps) == stop:
                signals.append(signal.SIGTERM)

        training.run(folder if ranks.index == 0 else folder / "not on this host", signals, follow)
        return training

    return together(count, work)


def last_checkpoint(folder):
    return checkpoints.load(checkpoints.in_run(folder)[-1])


def test_a_signal_to_one_worker_stops_all_and_they_resume_exactly(tmp_path):
    words = ["steps=768", "model=gru"]
    words += ["algo.cat.enabled=true", "task.limits.tilt=0.1"]
    trained(tmp_path / "start", 2, *words, "steps=128")  # threads race to draw the first weights
    start = last_checkpoint(tmp_path / "start")
    first, second = trained(tmp_path / "whole", 2, *words, state=start)
    assert first.env_steps == second.env_steps == 768  # counted over both
    assert_identical(first.policy.state_dict(), second.policy.state_dict())
    assert not torch.equal(first.context.critic_input, second.context.critic_input)

    stopped = trained(tmp_path / "cut", 2, *words, state=start, stop=(1, 384))
    assert [error.exit_status for error in stopped] == [143, 143]
    state = last_checkpoint(tmp_path / "cut")
    assert state["learner"]["interaction"]["env_steps"] == 384
    trained(tmp_path / "rest", 2, *words, state=state)
    assert_identical(last_checkpoint(tmp_path / "rest"), last_checkpoint(tmp_path / "whole"))


def test_a_run_goes_on_with_fewer_workers_and_keeps_its_place_in_the_curriculum(tmp_path, capsys):
    before, _ = trained(tmp_path / "two", 2, "steps=256")
    assert before.env.state.env_steps == 256
    state = last_checkpoint(tmp_path / "two")
    (after,) = trained(tmp_path / "one", 1, "steps=256", state=state)
    assert "workers was 2, and is now 1" in capsys.readouterr().err
    assert (after.env.num_envs, after.env.state.env_steps) == (16, 256)
    assert_identical(after.policy.state_dict(), before.policy.state_dict())


def test_only_the_first_worker_writes_the_run_and_gets_its_metrics():
    job = train.parse(Keys.parse([*QUICK, *TINY_PPO, "steps=128", "out=run"]))
    first, second = together(2, lambda ranks: Worker(ranks, restarts=True).start(job))
    assert first.metrics["env_steps"] == result_of("run")["metrics"]["env_steps"] == 128
    assert second.metrics == {}


def test_a_worker_that_leaves_is_named_as_the_cause(tmp_path):
    config = experiment(*QUICK, *TINY_PPO, "steps=512")

    def work(ranks):
        training = Training(config, False, ranks)
        return None if ranks.index else training.run(tmp_path, [])

    error, _ = together(2, work, seconds=5)
    assert "worker of this run was lost" in str(error)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["algo=td3"], "algo=td3 trains in one process"),
        (["algo.num_envs=15"], "multiple of 2"),
        (["experiment=vla_grpo", "algo.num_envs=8"], "multiple of 16"),
        (["device=cuda:0"], "every worker on one GPU"),
    ],
)
def test_what_cannot_be_shared_out_is_refused(words, cause):
    config = experiment(*words)
    for error in together(2, lambda ranks: Training(config, False, ranks)):
        assert isinstance(error, InputError)
        assert cause in str(error)


def test_restarted_workers_meet_afresh_even_if_one_arrives_twice():
    store = distributed.HashStore()
    store.set_timeout(datetime.timedelta(seconds=5))
    for _ in range(2):  # attempts, in the one store that torchrun keeps
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(_unused_part_of, store, 0, 3)
            # Rank 1 dies and is started again, before rank 2 is up.
            parts = [_unused_part_of(store, index, 3) for index in (1, 1)]
            assert not wait([first], timeout=0.15).done
            parts += [_unused_part_of(store, 2, 3), first.result()]
        assert [part.add("seen", 1) for part in parts] == [1, 2, 3, 4]


def test_hosts_with_different_commands_are_refused():
    configs = [experiment("seed=1", "threads=1"), experiment("seed=2", "threads=2")]
    for error in together(2, lambda ranks: require_same_config(ranks, configs[ranks.index])):
        assert "Rank 0 has seed=1, but rank 1 has 2" in str(error)
