"""A live world: its pace, the user's holds, the supervisor that watches, and newer checkpoints."""

import shutil

import numpy as np
import pytest
import torch

import viewing
from realward.artifacts import checkpoints
from realward.experiment.keys import Keys
from realward.viewer import following
from realward.viewer.canvas import blended
from realward.viewer.readouts import picture, table
from realward_hardware.errors import InputError
from realward_sim.interfaces import Frame
from viewing import hook, opened


@pytest.fixture
def pendulum(monkeypatch):
    viewing.offer_pendulum(monkeypatch)
    with opened(*viewing.PENDULUM) as viewer:
        yield viewer


def test_it_steps_at_the_chosen_speed_and_not_while_paused(pendulum):
    for speed, paused, steps in ((1.0, False, 50), (0.5, False, 75), (1.0, True, 75)):
        pendulum.speed, pendulum.paused = speed, paused
        for _ in range(8):
            pendulum.tick(0.1251)
        assert pendulum.player.steps == steps


def test_a_slow_computer_takes_one_step_a_frame_and_keeps_no_backlog(pendulum):
    pendulum.tick(60.0, deadline=0.0)
    assert pendulum.player.steps == 1
    pendulum.tick(0.0)
    assert pendulum.player.steps * 0.02 < 0.3


def test_held_values_outlast_the_time_limit_and_a_reset_until_they_are_put_back(pendulum):
    world = pendulum.player
    state = world.env.state
    drawn = float(state.mass)
    world.change(hook(world, "knob"), 0.2)
    world.change(hook(world, "mass"), 0.062)
    pendulum.tick(4.0)
    assert world.episode == 1 and float(state.angle) == pytest.approx(0.2, abs=0.01)
    world.reset()
    pendulum.tick(0.1)
    assert (float(state.mass), float(state.commands["knob"])) == pytest.approx((0.062, 0.2))
    world.release(commanding=False)
    assert float(state.mass) == drawn and [h.control.name for h in world.held] == ["knob"]
    world.release(commanding=True)
    pendulum.tick(3.1)
    assert world.status()["Last episode"].startswith("ran out of time")


def test_an_added_delay_gives_the_motors_the_commands_of_that_long_ago(pendulum, monkeypatch):
    world, applied, count = pendulum.player, [], iter(range(100))
    step = world.env.step
    monkeypatch.setattr(
        viewing.HoldKnob, "act", lambda *_: {"throttle": torch.tensor([[next(count) / 100]])}
    )
    monkeypatch.setattr(
        world.env, "step", lambda c: applied.append(float(c["throttle"])) or step(c)
    )
    world.change(hook(world, "added_delay"), 0.05)
    pendulum.tick(0.121)
    assert applied == pytest.approx([0, 0, 0, 0.005, 0.015, 0.025])


def test_the_plotted_terms_are_the_weighted_rewards(monkeypatch):
    viewing.offer_pendulum(monkeypatch)
    with opened(*viewing.PENDULUM, "task.reward.on_angle=3") as viewer:
        viewer.tick(0.101)
        state, plot = viewer.player.env.state, viewer.player.plots()["Reward terms"]
    assert plot.times == pytest.approx([0.02, 0.04, 0.06, 0.08, 0.1])
    error = abs(float(state.angle - state.commands["knob"]))
    assert plot.curves["on_angle"][-1] == pytest.approx(3 * np.exp(-error / 0.2))


def test_each_number_gives_its_own_world_again(pendulum):
    masses = []
    for number in (5, 6, 5):
        pendulum.player.open(number)
        masses.append(float(pendulum.player.env.state.mass))
    assert masses[0] == masses[2] != masses[1]


@pytest.mark.parametrize(
    ("policy", "keys", "control", "value", "reason"),
    [
        ("crazyflie", ["task.start.guided_share=1"], "target", [0.0, 0.0, 3.0], "geofence"),
        ("go2", ["task.terminations.toppled=null"], "velocity", [0.0, 9.0], "limit"),
        ("expert", ["task.vehicles=0", "task.routes_per_town=1"], "acceleration", 3.0, "speed is"),
    ],
)
def test_the_supervisor_stops_for_what_it_would_on_the_robot(policy, keys, control, value, reason):
    with opened(f"policy={policy}", *keys) as viewer:
        world = viewer.player
        viewer.tick(0.5)
        assert world.status()["Supervisor"] == "active"
        if policy == "expert":
            world.env.state.speed[:] = 20.0
        world.change(hook(world, control), value)
        while world.steps < 400 and world.episode == 1 and world.watch.supervisor.armed:
            world.step()
        assert world.status()["Supervisor"].startswith("safe stop: ")
        assert reason in world.status()["Supervisor"]
        assert world.plots()["Supervisor"].curves["safe stop"].tolist()[-2:] == [False, True]


def test_a_traffic_policy_drives_the_others_around_the_experts_car():
    with opened("policy=traffic_rift", "task.routes_per_town=1") as viewer:
        start = viewer.player.env.state.position.clone()
        viewer.tick(1.0)
        assert viewer.player.env.worlds.traffic and viewer.player.steps == 10
        assert not torch.equal(viewer.player.env.state.position, start)


def test_it_follows_a_run_past_damaged_and_pruned_checkpoints(trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "POLL_SECONDS", 0.0)
    run = shutil.copytree(trained_run, tmp_path / "run")
    *_, older, newer = checkpoints.in_run(run)
    whole = newer.read_bytes()
    newer.write_bytes(whole[: len(whole) // 2])
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*") if path.is_file()}

    with opened(f"policy={run}") as viewer:

        def caught_up():
            for _ in range(3):
                viewer.tick(0.02)
                viewer.player._follower.close()
            return viewer.player.status()

        assert caught_up()["Checkpoint"] == "256 steps"
        assert "truncated" in caught_up()["Passed over"]
        assert before == {p: p.stat().st_mtime_ns for p in run.rglob("*") if p.is_file()}
        older.unlink()
        assert caught_up()["Checkpoint"] == "256 steps"
        newer.write_bytes(whole)
        assert caught_up()["Checkpoint"] == "512 steps" and "Passed over" not in caught_up()
        weights = checkpoints.load(newer)["learner"]["policy"]
        used = viewer.player.policy.content.state_dict()
        assert all(torch.equal(used[name], weights[name]) for name in weights)


def test_it_waits_for_a_runs_first_checkpoint_but_not_for_a_damaged_one(
    trained_run, tmp_path, monkeypatch, capsys
):
    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("step_*"))
    first = checkpoints.in_run(trained_run)[0]
    monkeypatch.setattr(following.time, "sleep", lambda _: shutil.copy(first, run / "checkpoints"))
    assert following.Follower(run, Keys()).first().manifest.provenance["env_steps"] == 256
    assert "Waiting for the first checkpoint" in capsys.readouterr().out
    checkpoints.in_run(run)[0].write_bytes(b"not a checkpoint")
    with pytest.raises(InputError, match="truncated"):
        following.Follower(run, Keys()).first()


def test_frames_blend_the_short_way_round_but_not_across_a_jump():
    before = Frame(
        np.array([[0.0, 0, 0], [0, 0, 0], [np.nan] * 3]), np.tile([1.0, 0, 0, 0], (3, 1))
    )
    after = Frame(
        np.array([[1.0, 0, 0], [9, 0, 0], [2, 0, 0]]), np.tile([-0.6, 0, 0, -0.8], (3, 1))
    )
    between = blended(before, after, 0.5, jump=2.0)
    assert between.positions[:, 0].tolist() == [0.5, 9, 2]
    assert between.orientations[0] == pytest.approx(-np.array([2, 0, 0, 1]) / 5**0.5)


def test_text_is_escaped_and_a_raster_gets_a_colour_for_each_layer():
    assert "<i>" not in table({"<i>": "<i>"})
    layers = np.zeros((4, 192, 192), np.uint8)
    layers[0, :2], layers[1, 1:3] = 255, 255
    assert len({tuple(pixel) for pixel in picture(layers)[:4, 0].tolist()}) == 3
