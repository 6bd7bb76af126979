import math

import numpy as np
import pytest
import torch

from helpers import CPU, experiment, task_of
from realward_hardware import trajectories
from realward_sim.quadrotor.env import QuadrotorEnv
from realward_sim.quadrotor.task import figure_eight


def make(worlds, *overrides, seed=0, device=CPU, **options):
    chosen = experiment(*overrides)
    env = QuadrotorEnv(chosen.robot, chosen.task, worlds, seed, device, **options)
    return env, env.reset()


def hover(env):
    return {"rotor_thrust": torch.full((env.num_envs, 4), 0.07, device=env.device)}


def test_resets_and_disturbances_are_the_papers():
    _, seen = make(40_000, "experiment=quadrotor_l2f")
    guided = (seen["true_position"] == 0).all(dim=1)
    assert guided.float().mean() == pytest.approx(0.1, abs=0.01)
    for name, size in (("position", 0.2), ("linear_velocity", 1), ("angular_velocity", 1)):
        values = seen[f"true_{name}"][~guided]
        assert values.abs().max() <= size
        np.testing.assert_allclose(values.std(dim=0), size / math.sqrt(3), rtol=0.02)
    # The paper rejects uniform rotations of more than 90 degrees.
    uniform = torch.nn.functional.normalize(torch.randn(400_000, 4), dim=1)
    expected = uniform[uniform[:, 0].abs() > math.cos(math.pi / 4)].abs()
    levels = torch.tensor([0.1, 0.5, 0.9])
    drawn = seen["true_orientation"][~guided].abs()
    np.testing.assert_allclose(
        drawn.quantile(levels, dim=0), expected.quantile(levels, dim=0), atol=0.01
    )
    np.testing.assert_allclose(seen["disturbance_force"].std(dim=0), 0.01324, rtol=0.02)
    np.testing.assert_allclose(seen["disturbance_torque"].std(dim=0), 2.649e-5, rtol=0.02)
    assert not seen["rotor_speed"].any()
    for name, deviation in (
        ("position", 0.001),
        ("linear_velocity", 0.002),
        ("angular_velocity", 0.002),
    ):
        assert (seen[name] - seen[f"true_{name}"]).std() == pytest.approx(deviation, rel=0.02)


def test_the_reward_and_its_curriculum_are_the_papers():
    env, seen = make(25_000, "experiment=quadrotor_l2f_td3")
    for steps, position_weight, other_weight in ((0, 2.5, 0.005), (200_000, 3.6, 0.0098)):
        for _ in range(steps // 25_000 - 1):
            seen = env.step(hover(env)).observation
        action = 2 * math.sqrt(0.07 / 0.148829) - 1
        expected = (
            2
            - position_weight * seen["true_position"].square().sum(dim=1)
            - 2.5 * (1 - seen["true_orientation"][:, 0].square())
            - other_weight * seen["true_linear_velocity"].square().sum(dim=1)
            - other_weight * 4 * (action - 0.334) ** 2
        )
        np.testing.assert_allclose(env.step(hover(env)).reward, expected, atol=1e-5)
    env.share_run(1, 10**9)
    env.step(hover(env))
    assert dict(zip(env.reward_names, env.reward_weights.tolist(), strict=True))["position"] == -20


def test_every_world_has_its_own_airframe_within_the_ranges():
    env, _ = make(2000)
    robot = experiment().robot
    for name in ("mass", "arm", "max_thrust", "lag_up", "delay", "torque_per_thrust"):
        (low, high), values = getattr(robot, name), env.worlds[f"vehicle.airframe.{name}"]
        assert low - 1e-8 <= values.min() < low + 0.01 * (high - low)
        assert high - 0.01 * (high - low) < values.max() <= high + 1e-8


def test_every_draw_is_independent_of_every_other():
    env, _ = make(8000, "task.start.guided_share=0", "robot.lag_down=[0.15,0.26]")
    worlds, (seen, frame) = env.worlds, (env.reset(), "vehicle.airframe")
    names = (
        "mass arm torque_per_thrust max_thrust idle_share linear_share lag_up lag_down delay drag"
    )
    gain, inertia = worlds[f"{frame}.thrust_gain"], worlds[f"{frame}.inertia"]
    columns = [worlds[f"{frame}.{name}"] for name in names.split()]
    columns += [gain[:, 0] / gain[:, 1], gain[:, 2] / gain[:, 3], inertia[:, 0]]
    columns += [
        inertia[:, 1:] / inertia[:, :1],
        worlds["path.phase"],
        worlds["path.frequency"][:, 0],
    ]
    columns += [seen[name] for name in ("disturbance_force", "disturbance_torque")]
    columns += [seen["true_angular_velocity"], seen["true_orientation"], seen["rotor_speed"][:, 0]]
    columns += [seen["true_position"] - seen["target_position"]]
    columns += [seen["true_linear_velocity"] - seen["target_velocity"]]
    columns = [column.clone() for column in columns]
    for _ in range(2):  # sensor noise, also from one step to the next
        seen = env.step(hover(env)).observation
        noisy = ("position", "linear_velocity", "angular_velocity")
        columns += [seen[name] - seen[f"true_{name}"] for name in noisy]
    correlation = torch.column_stack(columns).T.corrcoef()
    assert (correlation - torch.eye(len(correlation))).abs().max() < 0.06


def test_a_failure_and_a_time_limit_are_told_apart_and_keep_their_last_observation():
    env, _ = make(2, "task.episode_seconds=0.05")
    for _ in range(4):
        step = env.step(hover(env))
        assert not (step.terminated | step.truncated).any()
    before = step.observation["true_position"].clone()
    env.worlds["vehicle.body.position"][1] += 5.0
    step = env.step(hover(env))
    assert step.truncated.tolist() == [True, False]
    assert step.terminated.tolist() == [False, True]
    assert step.reward[1] == 0
    final = step.final_observation["true_position"]
    np.testing.assert_allclose(final - before, [[0, 0, 0], [5, 5, 5]], atol=0.04)
    assert (step.observation["true_position"] - final).norm(dim=1).min() > 0.05


@pytest.mark.parametrize("cause", ["state", "command"])
def test_a_nan_world_is_reset_alone(cause):
    (env, _), (healthy, _) = make(3), make(3)
    command = hover(env)
    if cause == "state":
        env.worlds["vehicle.body.angular_velocity"][1, 0] = math.nan
    else:
        command["rotor_thrust"][1, 2] = math.nan
    step, expected = env.step(command), healthy.step(hover(env))
    assert step.invalid.tolist() == [False, True, False]
    assert not (step.terminated | step.truncated).any()
    for name, value in step.observation.items():
        assert value.isfinite().all()
        assert step.final_observation[name].isfinite().all()
        assert torch.equal(value[[0, 2]], expected.observation[name][[0, 2]])
    assert step.reward.isfinite().all()
    assert env.last_invalid_world()["world"] == 1
    assert "nan" in str(env.last_invalid_world())


@pytest.mark.parametrize("compiler", [True, False])
def test_the_thread_count_changes_nothing(compiler, monkeypatch):
    if not compiler:
        monkeypatch.setenv("CC", "no-such-compiler")
    results = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        env, _ = make(2000, "task.episode_seconds=0.1")
        assert compiler or len(env.engine._step._launches) == threads
        for _ in range(25):
            env.step(hover(env))
        results.append(env.state_dict()["worlds"])
    assert torch.equal(*results)


def test_evaluations_figure_eight_is_the_one_that_rehearsal_flies():
    env, _ = make(1, "task.max_error=1000", path=figure_eight(5.5))
    for index in range(1, 400):
        seen = env.step(hover(env)).observation
        for name, value in trajectories.figure_eight(np.zeros(3), 5.5, 2, index / 100).items():
            if index != 200:  # the acceleration jumps there
                np.testing.assert_allclose(seen[name][0], value, atol=1e-4)


def test_crashes_count_against_a_policy():
    class MotorsOff:
        def start(self, num_envs):
            self.thrust = torch.zeros(num_envs, 4)

        def act(self, observation):
            return {"rotor_thrust": self.thrust}

    metrics = task_of("task.figure_eight_period=1").evaluate(MotorsOff(), 8, seed=0).metrics
    assert metrics["survival_rate"] == metrics["success_rate"] == 0
    assert metrics["hover_error"] > 1
    assert metrics["tracking_error"] > 0.8


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu():
    finals = []
    for device in (CPU, torch.device("cuda", 0)):
        env, _ = make(256, device=device)
        for _ in range(20):
            step = env.step(hover(env))
        finals.append(step.observation["true_position"].cpu())
    np.testing.assert_allclose(*finals, atol=1e-4)
