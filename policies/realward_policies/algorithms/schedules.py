"""Values that change as `progress` runs from 0 to 1, such as learning rates."""

import math

from realward_policies.algorithms.adam import Optimiser


def linear(first: float, last: float, progress: float) -> float:
    """A straight line from `first` to `last`, which holds once `progress` has passed 1."""
    return first + min(progress, 1.0) * (last - first)


def warm_cosine(progress: float, warm_up: float = 0.05, floor: float = 0.01) -> float:
    """A share that rises from 0.1 over `warm_up`, while half a cosine takes it down to `floor`."""
    warmed = min(1.0, 0.1 + progress / max(warm_up, 1e-9))
    return warmed * (floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2)


def set_learning_rate(optimiser: Optimiser, rate: float) -> None:
    """Set the rate of all of an optimiser's weights."""
    for group in optimiser.param_groups:
        group["lr"] = rate
