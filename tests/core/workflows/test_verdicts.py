"""A task's verdict needs more than doing nothing, and no metric lacks its interval."""

from pathlib import Path

import pytest

from helpers import realward, result_of
from realward_sim.legged.tracking import SWAY, no_better_than_idle


@pytest.mark.parametrize(
    ("errors", "idle", "named"),
    [
        ((0.05, 0.22), (0.5, 0.29), []),  # a biped's sway
        ((0.05, 0.1), (0.5, 0.02), []),  # hardly asked to turn
        ((0.05, 0.29), (0.5, 0.29), ["yaw_rate_error"]),  # walks, and never turns
        ((0.05, 0.0), (0.05, 0.0), ["velocity_error"]),  # the slowest command still counts
    ],
)
def test_a_walk_is_judged_on_what_its_commands_ask(errors, idle, named):
    names = [*SWAY, *(f"idle_{name}" for name in SWAY)]
    reasons = no_better_than_idle(dict(zip(names, [*errors, *idle], strict=True)))
    assert [reason.split()[0] for reason in reasons] == named


def test_standing_on_command_is_no_pass():
    words = ["mission.commands.max_speed=0", "mission.commands.yaw_rate=[0,0]", "out=still"]
    assert (
        realward("rehearse", "policy=go2", "mission.episodes=1", "mission.seconds=2", *words) == 1
    )
    assert "no movement" in result_of("still")["failures"][0]


def test_an_untrained_gymnasium_policy_is_no_better_than_no_torque():
    words = ["task=gym", "task.id=InvertedPendulum-v5", "steps=1", "eval_episodes=3", "out=run"]
    assert realward("train", *words) == 0
    assert "doing nothing gives" in result_of("run")["failures"][0]


def test_an_interval_is_in_the_terminal_the_result_and_the_report(capsys):
    words = ["episodes=20", "task.figure_eight_period=2", "out=scored"]
    assert realward("eval", "policy=crazyflie", *words) == 0
    result = result_of("scored")
    assert (result["passed"], result["metrics"]["survival_rate"]) == (True, 1)
    assert result["intervals"].keys() == result["metrics"].keys() - {"episodes"}
    assert result["intervals"]["survival_rate"] == pytest.approx([1 - 0.1611, 1], abs=1e-4)
    assert "0.8389 to 1" in capsys.readouterr().out
    assert "0.8389 to 1" in Path("scored/report.html").read_text("utf-8")


def test_one_episode_claims_no_interval(capsys):
    words = ["episodes=1", "task.episode_seconds=0.1", "task.figure_eight_period=1", "out=scored"]
    assert realward("eval", "policy=crazyflie", *words) == 0
    assert result_of("scored")["intervals"]["hover_error"] == [None, None]
    assert "unknown from one sample" in capsys.readouterr().out
