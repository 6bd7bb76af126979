"""A recording is played as it was written."""

import numpy as np
import pytest

from helpers import pretrained
from realward_hardware.bundle import Bundle
from realward_hardware.recording import open_recorder
from viewing import opened


def record(name, steps):
    """Writes each step's (seconds, mode, values) as that pretrained policy's recording."""
    manifest = Bundle.load(pretrained(name)).manifest
    recorder = open_recorder("log.mcap", manifest, manifest.inputs, "policy")
    for seconds, mode, values in steps:
        recorder.note_mode(seconds, mode)
        recorder.write(seconds, values)
    recorder.close()


def climb(times):
    for t in times:
        yield (
            t,
            "ramp" if t < 0.5 else "active",
            {"position": [0, 0, t], "orientation": [1, 0, 0, 0]},
        )


def test_it_plays_in_real_time_seeks_and_starts_again():
    record("crazyflie", climb(np.arange(101) / 100))
    with opened("log=log.mcap") as viewer:
        playback = viewer.player
        viewer.tick(0.305)
        assert playback.frame().positions[0] == pytest.approx([0, 0, 0.3])
        assert playback.status() == {"Recording": "0.30 of 1.00 s", "Supervisor": "ramp"}
        playback.seek(0.8)
        playback.plotted = "position"
        assert playback.status()["Supervisor"] == "active"
        *_, height = playback.plots()["position (m)"].curves.values()
        assert height == pytest.approx(np.arange(81) / 100)
        viewer.tick(0.2 + 0.5 + 0.1)  # to the end, a pause there, and into the next round
        assert playback.seconds == pytest.approx(0.1)


def test_a_value_that_is_not_finite_hides_the_robot_and_ends_nothing():
    steps = list(climb([0.0, 0.1, 0.2]))
    steps[1][2]["position"] = [np.nan] * 3
    record("crazyflie", steps)
    with opened("policy=log.mcap") as viewer:
        body, shown = viewer.server.scene.get_handle_by_name("/world/body0"), []
        for _ in range(2):
            viewer.tick(0.101)
            shown.append(body.visible)
    assert shown == [False, True]


def test_without_the_channels_to_draw_it_says_so_and_still_plots():
    record("crazyflie", [(0.0, "active", {"linear_velocity": [1, 2, 3]})])
    with opened("log=log.mcap") as viewer:
        viewer.tick(1.0)
        assert "lacks 'position'" in viewer.player.status()["Scene"]
        assert "linear_velocity (m/s)" in viewer.player.plots()


def test_another_robots_policy_and_the_keys_of_a_simulation_are_refused(refused):
    record("crazyflie", climb([0.0]))
    assert "is of the robot 'crazyflie'" in refused("view", "log=log.mcap", "policy=go2")
    assert "simulates nothing" in refused("view", "log=log.mcap", "task.episode_seconds=3")
