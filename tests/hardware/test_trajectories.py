import numpy as np
import pytest

from realward_hardware import trajectories

ORIGIN, TOP = np.zeros(3), np.array([0.3, -0.2, 1.0])


def sampled(target_at, seconds):
    times = np.arange(-0.5, seconds + 0.5, 1e-3) + 5e-4
    rows = [target_at(t) for t in times]
    return [np.array([row[name] for row in rows]) for name in rows[0]]


@pytest.mark.parametrize(
    ("target_at", "seconds", "start"),
    [
        (lambda t: trajectories.move(ORIGIN, TOP, 2.0, t), 2.0, ORIGIN),
        (lambda t: trajectories.figure_eight(TOP, 5.5, 1, t), 7.5, TOP),
    ],
)
def test_position_velocity_and_acceleration_agree_from_rest_to_rest(target_at, seconds, start):
    position, velocity, acceleration = sampled(target_at, seconds)
    np.testing.assert_allclose(start + np.cumsum(velocity, axis=0) * 1e-3, position, atol=2e-3)
    np.testing.assert_allclose(np.cumsum(acceleration, axis=0) * 1e-3, velocity, atol=3e-3)
    np.testing.assert_allclose(position[-1], TOP, atol=1e-9)
    assert not velocity[[0, -1]].any()


def test_the_figure_eight_has_the_published_size_speed_and_acceleration():
    position, velocity, acceleration = sampled(
        lambda t: trajectories.figure_eight(TOP, 5.5, 2, t), 13
    )
    np.testing.assert_allclose(np.ptp(position, axis=0), [2, 1, 0], atol=1e-4)
    assert np.linalg.norm(velocity, axis=1).max() == pytest.approx(1.62, abs=0.005)
    assert np.linalg.norm(acceleration[2600:11000], axis=1).max() == pytest.approx(2.77, abs=0.005)
