"""Means and rates over independent episodes, each with its 95% confidence interval."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from realward_hardware.channels import Array

TAIL = 0.025  # of probability, on either side of an interval
_Z = NormalDist().inv_cdf(1 - TAIL)


class Estimate(float):
    """A metric that is a plain number to its readers, and that results show with its interval.

    An infinite end means that the data set no bound there, as with a single episode.
    """

    low: float
    high: float

    def __new__(cls, value: float, low: float = -math.inf, high: float = math.inf) -> "Estimate":
        """Make the number `value`, with the interval from `low` to `high`."""
        self = super().__new__(cls, value)
        self.low, self.high = float(low), float(high)
        return self


def rate(outcomes: ArrayLike) -> Estimate:
    """Return the share of true outcomes, with Wilson's score interval."""
    flags = np.asarray(outcomes, bool).ravel()
    count = len(flags)
    if not count:
        return Estimate(math.nan)
    share, weight = flags.mean(), _Z**2 / count
    centre = (share + weight / 2) / (1 + weight)
    half = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return Estimate(share, centre - half if share else 0, centre + half if share < 1 else 1)


def mean(values: ArrayLike, low: float = -math.inf, high: float = math.inf) -> Estimate:
    """Return the mean of one value per episode, each of which can lie from `low` to `high`."""
    each = np.asarray(values, float).ravel()
    return ratio(each, np.ones_like(each), low, high)


def ratio(
    totals: ArrayLike, weights: ArrayLike, low: float = -math.inf, high: float = math.inf
) -> Estimate:
    """A mean over steps or metres, from each episode's total and its number of those.

    The interval is Student's, over episodes, since the steps of one are not independent.
    """
    parts, wholes = (np.asarray(array, float).ravel() for array in (totals, weights))
    if not wholes.sum():
        return Estimate(math.nan)
    value, count = parts.sum() / wholes.sum(), np.count_nonzero(wholes)
    if count < 2 or not math.isfinite(value):
        return Estimate(value)
    pulls = (parts - value * wholes) * (count - 1) / (wholes.sum() - wholes)  # the jackknife's
    below, above = _margins(pulls[wholes != 0])
    if math.isfinite(high - low):
        # Three perfect routes have no spread, yet prove little. This is Wilson's bound on the
        # share of episodes of a kind that was never seen, and those may lie at either end.
        unseen = _Z**2 / (count + _Z**2)
        below, above = max(below, unseen * (value - low)), max(above, unseen * (high - value))
    return Estimate(
        value, max(value - below, min(low, value)), min(value + above, max(high, value))
    )


def _margins(residuals: Array) -> tuple[float, float]:
    """Student's, below and above a mean, widened on the side of a long tail such as rare crashes.

    The widening is Hall's cubic transformation, which removes the skewness of Student's statistic.
    """
    from scipy import special  # slow to import, and a single episode needs none

    count, deviation = len(residuals), residuals.std(ddof=1)
    quantile, error = special.stdtrit(count - 1, 1 - TAIL), deviation / math.sqrt(count)
    if count < 3 or not deviation:
        return quantile * error, quantile * error
    skewness = np.power(residuals / deviation, 3).sum() * count / ((count - 1) * (count - 2))
    bend = skewness / (6 * math.sqrt(count))
    if abs(bend) < 1e-9:
        return quantile * error, quantile * error
    below, above = (
        side * (np.cbrt(1 + 6 * bend * (side * quantile - bend)) - 1) / (2 * bend)
        for side in (1, -1)
    )
    return max(below, quantile) * error, max(above, quantile) * error


def frequency(events: ArrayLike, exposures: ArrayLike) -> Estimate:
    """Events per unit of exposure, such as collisions per km, from each episode's two totals.

    The interval is Poisson's exact one, widened where the events cluster in a few episodes.
    """
    from scipy import special

    found, count, exposure = ratio(events, exposures, low=0), np.sum(events), np.sum(exposures)
    if math.isnan(found):
        return found
    low = special.gammaincinv(count, TAIL) / exposure if count else 0.0
    high = special.gammaincinv(count + 1, 1 - TAIL) / exposure
    if math.isfinite(found.high):
        low, high = min(low, found.low), max(high, found.high)
    return Estimate(found, low, high)
