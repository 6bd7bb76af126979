"""Training with teachers, whose processes are real."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch

from helpers import ROOT, assert_identical, experiment, final_state, realward, result_of
from realward.artifacts import checkpoints
from realward.artifacts.report import page
from realward.teachers.served import ModelSpec, ServedTeacher
from realward.teachers.settings import Clip, VLMSettings
from realward.training.loop import Training
from realward_hardware.inference import Answer, Limits, model_command
from realward_sim.driving.expert import Expert
from realward_sim.driving.task import DrivingTask
from realward_sim.interfaces import Evaluation

WORLD = ["task.towns=1", "task.routes_per_town=2", "task.route_length=20", "task.vehicles=3"]
LEARNER = ["algo.batch_size=32", "algo.updates_per_step=1", "algo.critic_hidden=[16]"]
TINY = [*WORLD, *LEARNER, "algo.num_envs=50", "algo.replay_size=1200", "eval_episodes=1"]
SAC = ["experiment=found_rl", *TINY, "threads=1"]
PICTURE = ["task.raster.pixels=16", "model.kernels=[4,3,1]", "algo.warmup_steps=0"]
DRQ = ["experiment=found_rl_drq", *TINY, *PICTURE, "threads=1"]
KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def patient(monkeypatch):
    """Each step waits for the answers, so that what arrives does not depend on the machine."""
    monkeypatch.setattr(ServedTeacher, "collect", lambda self: self.read(self.service.wait()))


@pytest.fixture
def unscored(monkeypatch):
    """Leaves out the final evaluation and its report, which take longer than these runs."""
    monkeypatch.setattr(DrivingTask, "evaluate", lambda *_: Evaluation({}))
    monkeypatch.setattr(page, "render", lambda *_: "")


@pytest.fixture
def stand_in_models(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/support"))
    monkeypatch.setattr(Clip, "command", lambda _: model_command("slow_teachers:judge"))
    monkeypatch.setattr(VLMSettings, "factory", "slow_teachers:fragile")


def children(parent):
    found = []
    for path in Path(f"/proc/{parent}/task").glob("*/children"):
        found += path.read_text().split()
    return [p for p in found if b"inference" in Path(f"/proc/{p}/cmdline").read_bytes()]


def test_the_experts_answer_is_for_the_scene_before_the_step(patient):
    """The scenes are gathered here, beside the learner, as each step is about to be taken."""
    training = Training(experiment(*SAC))
    learner, expert, expected = training.learner, Expert(training.experiment.robot), []
    with training.teachers:
        for _ in range(6):
            expected.append(torch.cat(list(expert.act(training.env.worlds.seen).values()), dim=1))
            learner.collect()
    commands, _ = training.policy.action_map(learner.replay.column("teacher_action"))
    found = torch.cat(list(commands.values()), dim=1)
    torch.testing.assert_close(found[50:250], torch.cat(expected[1:5]), atol=1e-4, rtol=0)
    assert learner.replay.column("taught")[:, 0].tolist() == [0] * 50 + [1] * 200 + [0] * 50
    assert (torch.cat(expected[1:5]) - torch.cat(expected[2:6])).abs().mean() > 0.01
    assert not children(os.getpid())


def test_training_reports_its_teachers_and_counts_on_over_a_resume(
    patient, unscored, stand_in_models
):
    words = ["teacher=vlm", "algo.clip_bonus.enabled=true", "teacher.clip.model=my clip, tuned"]
    Path("my clip, tuned").mkdir()
    assert realward("train", *DRQ, *words, "steps=500", "out=run") == 0
    metrics = result_of("run")["metrics"]
    for name in ("teacher", "clip"):  # nine steps are asked about, and eight of those collected
        found = [metrics[f"{name}_{count}"] for count in ("requests", "dropped", "answers")]
        assert found == [9 * 50, 9 * 42, 8 * 8]
        assert 0 < metrics[f"{name}_answer_age"] <= metrics[f"{name}_max_answer_age"]
    stored = result_of("run")["config"]["teacher"]
    assert stored["clip"]["model"] == str(Path("my clip, tuned").absolute())
    assert stored["model"].startswith("HuggingFaceTB/")
    changes = ["teacher.latency=0.001", "teacher.service.deadline=400"]
    assert realward("train", "resume=run", "steps=1000", *changes) == 0
    metrics = result_of("run")["metrics"]
    assert (metrics["teacher_requests"], metrics["clip_answers"]) == (2 * 9 * 50, 2 * 8 * 8)
    assert not children(os.getpid())


@pytest.mark.parametrize("words", [SAC, DRQ], ids=["sac", "drq"])
def test_with_no_teacher_a_resumed_run_is_bit_identical(words, unscored):
    words = [*words, "teacher=none", "steps=1500", "checkpoint_every=500", "keep_checkpoints=3"]
    assert realward("train", *words, "out=whole") == 0
    assert result_of("whole")["metrics"]["teacher_answers"] == 0
    assert realward("train", f"resume={checkpoints.in_run(Path('whole'))[1]}", "out=again") == 0
    assert_identical(final_state("again"), final_state("whole"))


def test_with_no_teacher_it_is_plain_sac():
    guided = Training(experiment(*SAC, "teacher=none"))
    algo = guided.experiment.algo.model_dump(
        exclude={"vmr", "awag", "clip_bonus", "answered_share", "trusted_after"}
    )
    words = [f"algo.{key}={value}" for key, value in algo.items() if key != "kind"]
    plain = Training(experiment(*SAC, "teacher=none", "algo=sac", *words))
    for training in (guided, plain):
        training.learner.iterate(0.0)
    assert_identical(guided.policy.state_dict(), plain.policy.state_dict())


def test_a_teacher_that_cannot_come_back_stops_the_run_with_its_state_saved(
    patient, stand_in_models, capsys, refused
):
    Path("weights").touch()
    Path("weights.licence").touch()  # the stand-in deletes this, and then dies
    assert realward("train", *SAC, "teacher=vlm", "teacher.adapter=weights", "out=run") == 1
    message = capsys.readouterr().err
    assert "could not be restarted" in message
    assert "There is no licence" in message
    assert "resume=run" in message
    assert final_state("run")["teachers"]["teacher"]["totals"]["lost"] == 8
    assert "teacher: The model cannot start: There is no" in refused("train", "resume=run", "out=b")
    assert not Path("b").exists()


@pytest.mark.parametrize(
    ("factory", "steps", "cause", "stops_early"),
    [
        ("tiring", 100_000, "unparsable: 'I am not sure.'", True),
        ("reckless", 100_000, "out of range", True),
        ("crashing", 100_000, "ended with status 3", True),
        ("reckless", 500, "out of range", False),
    ],
)
def test_a_teacher_without_usable_answers_stops_the_run(
    factory, steps, cause, stops_early, patient, unscored, stand_in_models, monkeypatch, capsys
):
    monkeypatch.setattr(VLMSettings, "factory", f"slow_teachers:{factory}")
    monkeypatch.setattr("realward_hardware.inference.service.LONGEST_RESTART", 0.01)
    assert realward("train", *SAC, "teacher=vlm", f"steps={steps}", "out=run") == 1
    message = capsys.readouterr().err
    assert "no usable answer" in message and cause in message and "resume=run" in message
    asks = final_state("run")["teachers"]["teacher"]["totals"]["asks"]  # each of 50 steps
    assert (50 * asks < steps / 2) == stops_early


def test_a_teacher_that_is_only_slow_is_left_alone(unscored, stand_in_models):
    words = ["teacher=vlm", "teacher.latency=200", "steps=1000"]
    assert realward("train", *SAC, *words, "out=run") == 0
    assert result_of("run")["metrics"]["teacher_dropped"] > 500


def test_a_killed_run_takes_its_teacher_with_it():
    words = [*SAC, "teacher.latency=200", "out=run"]
    command = [sys.executable, "-m", "realward", "train", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline().startswith(b"Training found_rl")
        (teacher,) = children(process.pid)
        process.send_signal(signal.SIGKILL)
    for _ in range(500):
        try:
            if not Path(f"/proc/{teacher}/cmdline").read_bytes():  # ended, but not yet reaped
                return
        except OSError:
            return
        time.sleep(0.01)
    pytest.fail("The teacher's process lives on.")


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        key = self.headers["Authorization"]
        text = next(self.server.replies).replace("KEY", key)
        body = json.dumps({"choices": [{"message": {"content": text}}]}).encode()
        self.server.keys.add(key)
        self.send_response(400 if "refused" in text else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_): ...


@pytest.mark.alone
def test_a_remote_teachers_words_stay_text_and_its_key_stays_out(patient, monkeypatch):
    replies = ["-1.5 +4", "nan 0", "9 0", "refused KEY", "<script>KEY</script>\x1b\ud800"]
    monkeypatch.setenv("REALWARD_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.replies, server.keys = iter(["0 0", *replies * 9]), set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        words = [f"teacher.url=http://127.0.0.1:{server.server_port}/v1", "teacher.model=driver"]
        words += ["teacher.service.queue_size=5", "teacher.picture_size=32", "steps=500"]
        try:
            assert realward("train", *SAC, "teacher=remote", *words, "out=run") == 0
        finally:
            server.shutdown()
    assert server.keys == {f"Bearer {KEY}"}
    result = result_of("run")
    assert (result["metrics"]["teacher_answers"], result["metrics"]["teacher_masked"]) == (8, 32)
    for problem in ("not_finite", "out_of_range", "failed", "unparsable"):
        assert f"8 of the teacher model's replies were masked as '{problem}'" in " ".join(
            result["notes"]
        )
    report = Path("run/report.html").read_text()
    assert "&lt;script&gt;Bearer [key]&lt;/script&gt;\\x1b\\ud800" in report
    assert "<script" not in report
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    assert {"config.yaml", "result.json", "report.html"} < {path.name for path in files}
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_replies_of_the_wrong_shape_are_masked():
    teacher = ServedTeacher(ModelSpec([], Limits(), "action", 2))
    replies = [{"action": [1, 2]}, {"action": 1}, {"action": ["a", "b"]}, {"action": [1, 2, 3]}, {}]
    values = teacher.read([Answer(7, 0, 0, reply) for reply in replies]).values
    np.testing.assert_equal(values.numpy(), [[1, 2], *[[np.nan] * 2] * 4])
    assert teacher.problems == {"malformed": 4}


REMOTE = ["experiment=found_rl", "teacher=remote", "teacher.model=driver"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["teacher=expert"], "algo=apg on task=quadrotor takes no teacher"),
        (["experiment=found_rl", "teacher=exprt"], "Did you mean 'expert'?"),
        (["experiment=found_rl", "teacher.latency=-1"], "teacher.latency=-1 is not possible"),
        (["experiment=found_rl", "teacher.latency=300"], "teacher.service.deadline"),
        (["experiment=found_rl", "algo.clip_bonus.enabled=true"], "needs teacher.clip.model"),
        (["experiment=found_rl", "algo.vmr.hold_steps=9000000"], "more than hold_steps"),
        ([*DRQ, "algo.replay_size=9000000"], "the limit is 16 GiB"),
        ([*SAC, "algo=drq"], "needs a raster model"),
        ([*SAC, "features.action.map=offset"], "features.action.map=linear"),
        (REMOTE, "needs teacher.url"),
        ([*REMOTE, f"teacher.url='http://me:{KEY}@127.0.0.1/v1'"], "no password"),
        (
            [*REMOTE, "teacher.url=http://127.0.0.1/v1", f"teacher.key_variable={KEY}"],
            "not the key",
        ),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(refused, words, message):
    said = refused("train", *words, "out=run")
    assert message in said
    assert KEY not in said
    assert not Path("run").exists()


@pytest.mark.alone
@pytest.mark.parametrize("words", [SAC, DRQ], ids=["sac", "drq"])
def test_a_teacher_is_asked_about_carlas_scenes(words, patient, stand_in_models, monkeypatch):
    pytest.importorskip("carla")
    from carla_stand_in.scene import route_xml, stand_in_path, write_town
    from carla_stand_in.server import StandInServer

    monkeypatch.setenv("PYTHONPATH", f"{stand_in_path()}:{ROOT / 'tests'}")
    server = StandInServer()
    carla = ["sim=carla", f"sim.servers={server.address}", *write_town(Path.cwd(), route_xml(0, 4))]
    small = ["algo.num_envs=1", "algo.batch_size=4", "task.vehicles=0", "task.pedestrians=0"]
    training = Training(experiment(*words, *carla, *small, "teacher=vlm"))
    try:
        training.learner.steps_per_iteration = 8
        with training.teachers:
            figures = training.learner.iterate(0.0)
    finally:
        training.env.close()
        server.close()
    assert training.teachers.metrics()["teacher_answers"] == 6
    assert figures[f"{training.experiment.algo.kind}/taught_share"] > 0
