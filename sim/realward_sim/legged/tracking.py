"""How closely a legged robot follows its velocity commands, beside one that stands still."""

from collections.abc import Mapping

import numpy as np

from realward_hardware.channels import Array
from realward_sim.interfaces import estimates, marks

# In m/s and rad/s. A gait's own sway can hide a command that is smaller than this.
SWAY = {"velocity_error": 0.15, "yaw_rate_error": 0.25}


def tracking_errors(
    velocity: Array, angular_velocity: Array, command: Array, episode: Array
) -> dict[str, float]:
    """Return the mean errors over rows in the body frame, beside those of standing still.

    `command` is vx, vy and yaw rate, and `episode` is the index of each row's episode.
    """
    rows = {
        "velocity_error": np.linalg.norm(velocity[:, :2] - command[:, :2], axis=1),
        "idle_velocity_error": np.linalg.norm(command[:, :2], axis=1),
        "yaw_rate_error": np.abs(angular_velocity[:, 2] - command[:, 2]),
        "idle_yaw_rate_error": np.abs(command[:, 2]),
    }
    steps = np.bincount(episode)
    return {
        name: estimates.ratio(np.bincount(episode, errors), steps, low=0)
        for name, errors in rows.items()
    }


def no_better_than_idle(metrics: Mapping[str, float]) -> list[str]:
    """Return the reasons why these errors do not beat those of standing still.

    The error that the commands ask most of must beat it clearly. The other must merely beat it,
    and only if its commands exceed the gait's sway.
    """
    asked = {name: metrics[marks.IDLE + name] / sway for name, sway in SWAY.items()}
    if not any(asked.values()):
        return ["The commands ask for no movement, so following them is the same as doing nothing."]
    lesser, greater = sorted(asked, key=asked.__getitem__)
    reasons = marks.below_idle(metrics, greater)
    if asked[lesser] >= 1:
        reasons += marks.below_idle(metrics, lesser, share=1)
    return reasons


def episode_scores(velocity_errors: Array, failed: Array) -> Array:
    """Return scores that rank episodes: by their mean error, with any that failed below all."""
    return np.asarray(-np.arctan(velocity_errors) - np.pi * failed)
