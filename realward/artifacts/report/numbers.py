"""How metrics are written for people, in the terminal and in reports."""

import math

from realward_sim.interfaces.estimates import Estimate


def shown(value: float) -> str:
    """A count in full, and any other number to four digits."""
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def shown_interval(value: float) -> str:
    """An estimate's 95% interval; empty for any other metric, such as a count."""
    if not isinstance(value, Estimate) or not math.isfinite(value):
        return ""
    if not math.isfinite(value.high - value.low):
        return "unknown from one sample"
    return f"{shown(value.low)} to {shown(value.high)}"
