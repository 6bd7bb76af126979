"""The service with real processes, which die, hang and fail to start."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from realward_hardware.errors import InputError
from realward_hardware.inference import InferenceService, Limits, ModelError, model_command, service

pytestmark = pytest.mark.alone
OBEDIENT = model_command("slow_models:obedient")


def eventually(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("It never happened.")


def test_batches_reach_a_limited_process_and_a_failure_costs_only_its_own_answer():
    with InferenceService(OBEDIENT, Limits(batch_size=4, queue_size=6, threads=3)) as served:
        rows = np.arange(20.0).reshape(10, 2)
        served.submit_many(np.arange(10), {"row": rows}, observed_at=5.0)
        rows[:] = 0
        answers = served.wait()
        assert [(a.id, a.reply["row"][1], a.reply["batch"], a.observed_at) for a in answers] == [
            (n, 2 * n + 1, 4 if n < 8 else 2, 5) for n in range(4, 10)
        ]
        assert answers[0].reply["threads"] == "3"
        assert answers[0].reply["niceness"] == min(os.nice(0) + 10, 19)

        served.submit("alone", {})  # only the timeout can close this batch
        eventually(served.collect)
        for words, errors in [(["refuse", ""], ["Not this one.", ""]), (["raise"], ["No."])]:
            for word in words:
                served.submit(word, {"do": word})
            assert [answer.error for answer in served.wait()] == errors
        served.submit(0, {"x": object()})
        assert "not sent" in served.wait()[0].error
        counts, (pid,) = served.statistics(), served.pids
        assert (counts.answered, counts.failed, counts.dropped, counts.restarts) == (8, 3, 4, 0)
        with pytest.raises(InputError, match="rows of row"):
            served.submit_many([1], {"row": rows})
    assert not Path(f"/proc/{pid}").exists()


def test_a_model_that_dies_or_hangs_is_restarted_and_its_requests_are_lost():
    with InferenceService(OBEDIENT, Limits(deadline=0.5)) as served:
        for word, problem in [("die", "status 3"), ("hang", "no answer in 0.5 s")]:
            served.submit(word, {"do": word})
            assert served.wait() == []
            served.submit("next", {})
            assert [answer.id for answer in served.wait()] == ["next"]
            assert problem in served.last_problem
        os.kill(served.pids[0], signal.SIGKILL)  # while idle
        eventually(lambda: "signal 9" in served.last_problem and served.ready)
        assert (served.statistics().lost, served.statistics().restarts) == (2, 3)


def test_the_caller_goes_on_while_a_frozen_model_leaves_the_pipe_full():
    """If any of these calls waited for the model, it would be for the deadline of an hour."""
    with InferenceService(OBEDIENT, Limits(batch_size=2, queue_size=2, deadline=3600)) as served:
        served.wait_ready()
        os.kill(served.pids[0], signal.SIGSTOP)
        image = np.zeros(8 * 2**20, np.uint8)
        served.submit_many([0, 1], {"image": np.stack([image, image])})
        eventually(lambda: served.statistics().in_flight)
        for id in range(2, 1000):
            served.submit(id, {"image": image})
            assert served.collect() == []
        os.kill(served.pids[0], signal.SIGCONT)
        assert [answer.id for answer in served.wait()] == [0, 1, 998, 999]
        served.submit(0, {"do": "hang"})
        eventually(lambda: served.statistics().in_flight)  # and closing does not wait for it


def test_two_workers_answer_out_of_order():
    with InferenceService(OBEDIENT, Limits(batch_size=1, workers=2)) as served:
        eventually(lambda: len(served.pids) == 2)
        served.submit("hung", {"do": "hang"})
        served.submit("quick", {})
        eventually(lambda: served.statistics().answered)
        assert [answer.id for answer in served.collect()] == ["quick"]


@pytest.mark.parametrize(
    ("argv", "reason"),
    [
        (model_command("slow_models:obedient", {"needs": "nowhere"}), "no weights at nowhere"),
        (model_command("no_such_package:load"), "No module named 'no_such_package'"),
        (["./no-such-program"], "No such file"),
        ([sys.executable, "-c", "raise SystemExit(4)"], "status 4"),
        ([sys.executable, "-c", "import time; time.sleep(99)"], "no answer in 0.2 s"),
    ],
)
def test_a_model_that_cannot_start_is_an_error_and_is_not_restarted(argv, reason):
    with InferenceService(argv, Limits(start_deadline=0.2 if "0.2" in reason else 60)) as served:
        served.submit(0, {})
        for call in (served.wait_ready, served.wait, served.collect):
            with pytest.raises(ModelError, match=reason):
                call()
        assert served.statistics().restarts == 0


def test_a_model_that_can_no_longer_load_is_given_up(monkeypatch):
    monkeypatch.setattr(service, "RELOAD_ATTEMPTS", 2)
    (weights := Path("weights")).touch()
    with InferenceService(model_command("slow_models:obedient", {"needs": "weights"})) as served:
        served.wait_ready()
        weights.unlink()
        served.submit(0, {"do": "die"})
        served.wait()
        served.submit(1, {})
        with pytest.raises(ModelError, match="no weights"):
            served.wait()
        assert served.statistics().restarts == 2


CALLER = """
import os, signal, time
from realward_hardware.inference import *
served = InferenceService(model_command("slow_models:obedient"))
served.wait_ready()
os.kill(served.pids[0], signal.SIGSTOP)
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_even_a_frozen_model_ends_with_a_caller_that_is_killed():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    argv = [sys.executable, "-c", CALLER]
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE) as caller:
        assert caller.wait() == -signal.SIGKILL
        assert select.select([caller.stdout], [], [], 30)[0]  # the model shared this pipe
        assert caller.stdout.read() == b""
