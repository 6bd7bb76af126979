"""The benchmarks whose peers the tests have anyway still run. Their figures are not judged."""

import importlib
import sys

import pytest

from helpers import BRIEF, ROOT, TINY_PPO

pytestmark = pytest.mark.slow


@pytest.fixture
def benchmark(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    monkeypatch.setattr(importlib.import_module("timing").rates, "__defaults__", (1, 0.01))

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *words])
        importlib.import_module(name).main()
        return capsys.readouterr().out

    return run


def test_ppo_is_compared_on_equal_networks(benchmark):
    printed = benchmark("ppo_samples", "quadrotor_l2f", "threads=1", *TINY_PPO)
    assert printed.count("times rsl_rl") == 4


def test_every_trainer_is_scored_and_none_walks_at_once(benchmark):
    printed = benchmark("time_to_score", "0.01", *BRIEF, *TINY_PPO)
    assert printed.count("not reached in") == 4


def test_each_listed_benchmark_has_its_script(benchmark):
    for name in importlib.import_module("run").BENCHMARKS:
        assert "def main(" in (ROOT / "benchmarks" / f"{name}.py").read_text()
