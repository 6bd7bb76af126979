"""Sweeps through Hydra's real launchers, and the real Weights & Biases client, offline."""

import csv
import statistics
import sys
from pathlib import Path

import pytest

from helpers import QUICK, TINY_PPO, realward, result_of
from realward.artifacts import sweep_summary
from realward.training import runs, training_log
from realward.training.loop import Training
from realward_hardware.errors import CheckError
from realward_sim.interfaces import Evaluation

SHORT = [*QUICK, *TINY_PPO, "steps=768"]


@pytest.mark.slow
def test_each_setting_has_its_mean_and_spread_over_seeds():
    words = [*SHORT, "algo.initial_std=0.1,0.8", "seed=3,4", "out=sweep"]
    assert realward("train", "-m", *words) == 0
    runs = [result_of(f"sweep/{number}") for number in range(4)]
    errors = [r["metrics"]["hover_error"] for r in runs if r["config"]["algo"]["initial_std"] > 0.5]
    metrics = result_of("sweep")["metrics"]
    assert metrics["algo.initial_std=0.8: hover_error"] == pytest.approx(statistics.mean(errors))
    spread = abs(errors[0] - errors[1]) / 2
    assert metrics["algo.initial_std=0.8: hover_error_std"] == pytest.approx(spread)
    rows = list(csv.DictReader(Path("sweep/sweep.csv").read_text().splitlines()))
    assert [row["setting"] for row in rows] == ["algo.initial_std=0.1", "algo.initial_std=0.8"]
    assert float(rows[1]["hover_error_std"]) == pytest.approx(spread)

    (plot,) = sweep_summary.summarise(Path("sweep"), [["seed=3"], ["seed=4"]], []).plots
    assert len(plot.series) == 1  # runs that no job accounts for are not left out
    last = [training_log.read(Path(f"sweep/{n}"), "episode/return")[-1, 1] for n in range(4)]
    assert plot.series[0].y[-1] == pytest.approx(statistics.mean(last))
    assert plot.series[0].spread[-1] == pytest.approx(statistics.pstdev(last))
    assert "standard deviation" in Path("sweep/report.html").read_text()


def test_a_failed_run_is_named_and_the_others_are_reported(monkeypatch):
    def diverge(training, *_):
        if training.experiment.seed == 3:
            raise CheckError("It diverged.")

    monkeypatch.setattr(Training, "_guard_weights", diverge)
    assert realward("train", "-m", *SHORT, "seed=3,4", "out=sweep") == 1
    result = result_of("sweep")
    lost, *untrained = result["failures"]
    assert lost == "Run 0 (seed=3): It diverged."
    assert {reason.partition(":")[0] for reason in untrained} == {"Run 1 (seed=4)"}
    assert result["metrics"]["runs"] == 1


def test_a_failed_check_in_a_runs_evaluation_fails_the_sweep(monkeypatch):
    failed = Evaluation({"env_steps": 1}, failures=["The simulator crashed."])
    monkeypatch.setattr(runs, "_final_evaluation", lambda *_: failed)
    assert realward("train", "-m", *SHORT, "out=sweep") == 1
    assert "The simulator crashed." in result_of("sweep")["failures"][0]


def test_a_missing_dataset_refuses_the_sweep_before_anything_is_written(refused):
    words = ["experiment=vla_sft", "dataset=absent", "seed=0,1", "out=sweep"]
    assert "absent" in refused("train", "-m", *words)
    assert not Path("sweep").exists()


def test_a_run_that_is_refused_as_it_starts_leaves_the_others_their_report():
    words = ["algo.cat.enabled=true,false", "~task.limits", "+task.limits={}", "out=sweep"]
    assert realward("train", "-m", *SHORT, *words) == 1
    result = result_of("sweep")
    assert "needs constraints" in result["failures"][0]
    assert result["metrics"]["runs"] == 1


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
@pytest.mark.slow
def test_a_launcher_gives_what_a_plain_run_gives(launcher):
    words = [*SHORT, "seed=3"]
    more = ["hydra.launcher.n_jobs=2"] if launcher == "joblib" else []
    assert realward("train", "-m", f"hydra/launcher={launcher}", *more, *words, "out=a sweep") == 0
    assert realward("train", *words, "out=plain") == 0
    swept, plain = (result_of(name)["metrics"]["hover_error"] for name in ("a sweep", "plain"))
    assert swept == plain


@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [
        ("hydra_plugins.hydra_joblib_launcher", ["-m", "hydra/launcher=joblib"], "sweep"),
        ("wandb", ["wandb.project=p"], "wandb"),
    ],
)
def test_a_missing_extra_is_named(module, words, extra, monkeypatch, refused):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"needs the {extra} extra" in refused("train", *words, *SHORT)
    assert not list(Path().iterdir())


@pytest.fixture
def wandb_at_home(tmp_path, monkeypatch):
    """No key, no reports, and a server that can only be this machine."""
    import wandb

    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home" / name))
    yield wandb
    wandb.teardown()


def test_wandb_gets_the_metrics_under_one_id_across_a_resume(wandb_at_home, monkeypatch):
    runs, init = [], wandb_at_home.init
    monkeypatch.setattr(wandb_at_home, "init", lambda **k: runs.append(init(**k)) or runs[-1])
    logger = ["wandb.project=hover", "wandb.mode=offline"]
    assert realward("train", *SHORT, *logger, "out=run") == 0
    (stored,) = Path("run/wandb").glob("offline-run-*/*.wandb")
    for name in (b"episode/return", b"env_steps", b"hover_error", b"rollout_steps"):
        assert name in stored.read_bytes()
    assert "wandb" not in result_of("run")["config"]
    assert realward("train", "resume=run", "steps=896", *logger) == 0
    assert [run.id for run in runs] == [Path("run/wandb_id").read_text()] * 2


def test_wandb_without_a_key_is_refused_before_anything_is_written(wandb_at_home, refused):
    assert "wandb login" in refused("train", *SHORT, "wandb.project=hover", "out=run")
    assert not Path("run").exists()
