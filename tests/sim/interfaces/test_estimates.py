"""Intervals against published values, and against how often they cover a known truth."""

import math

import numpy as np
import pytest

from realward_sim.interfaces import estimates, marks

TRIALS = 600


def ends(estimate):
    return estimate.low, estimate.high


@pytest.mark.parametrize(
    ("successes", "count", "interval"),
    # Newcombe, Statistics in Medicine 17 (1998), table II, method 3.
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_a_rate_has_wilsons_interval(successes, count, interval):
    found = estimates.rate(np.arange(count) < successes)
    assert found == successes / count
    assert ends(found) == pytest.approx(interval, abs=5e-5)


def test_a_mean_of_even_values_has_students_interval():
    half = 2.7764 * math.sqrt(2.5 / 5)  # t with 4 degrees of freedom
    assert ends(estimates.mean([1, 2, 3, 4, 5])) == pytest.approx((3 - half, 3 + half), abs=1e-4)


def test_a_frequency_has_poissons_interval():
    assert ends(estimates.frequency([0, 0], [1, 1])) == pytest.approx((0, -math.log(0.025) / 2))
    assert ends(estimates.frequency([5, 5], [1, 1])) == pytest.approx((2.398, 9.195), abs=1e-3)


def test_one_episode_bounds_no_mean_and_a_few_perfect_ones_prove_little():
    assert ends(estimates.mean([100], 0, 100)) == (-math.inf, math.inf)
    assert estimates.mean([100] * 3, 0, 100).low < 50
    assert math.isnan(estimates.mean([]))


def _walks(random):
    """Episodes whose steps share one error, so that only the episodes are independent."""
    steps = random.integers(10, 1000, 12)
    return estimates.ratio(steps * random.normal(1, 0.3, 12), steps, low=0)


def _routes(random):
    return estimates.mean(random.choice([100, 60, 10], 5, p=[0.8, 0.15, 0.05]), 0, 100)


def _hovers(random):
    """Mostly centimetres, and a metre after a crash."""
    crashed = random.random(200) < 0.02
    return estimates.mean(np.where(crashed, 1, random.exponential(0.02, 200)), low=0)


def _pile_ups(random):
    return estimates.frequency(3 * random.poisson(0.5, 30), np.full(30, 0.5))


@pytest.mark.parametrize(
    ("draw", "truth"), [(_walks, 1), (_routes, 89.5), (_hovers, 0.0396), (_pile_ups, 3)]
)
def test_intervals_cover_the_truth(draw, truth):
    random = np.random.default_rng(0)
    found = [draw(random) for _ in range(TRIALS)]
    assert np.mean([each.low <= truth <= each.high for each in found]) > 0.93


def test_nan_misses_every_mark():
    metrics = {"score": math.nan, "idle_score": 1.0}
    assert marks.at_most(metrics, "score", 1)
    assert marks.at_least(metrics, "score", 0)
    assert marks.below_idle(metrics, "score")
    assert marks.above_idle(metrics, "score", best=2)
    assert marks.above_idle(metrics, "score")


def test_without_a_scale_a_lead_must_exceed_both_intervals():
    idle = {"idle_return": estimates.mean([9, 10, 11])}
    assert marks.above_idle(idle | {"return": estimates.mean([12, 13, 14])}, "return")
    assert not marks.above_idle(idle | {"return": estimates.mean([19, 20, 21])}, "return")
