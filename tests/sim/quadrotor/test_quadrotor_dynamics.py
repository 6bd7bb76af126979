import math
import sys

import numpy as np
import pytest
import torch
import warp as wp

from helpers import CPU, experiment
from realward_hardware.rotations import rotation_matrix
from realward_sim.quadrotor import dynamics, kernels
from realward_sim.quadrotor.env import QuadrotorEnv
from realward_sim.quadrotor.task import HOVER
from realward_sim.quadrotor.twin.airframes import AIRFRAMES
from realward_sim.quadrotor.twin.crazyflie import CrazyflieTwinSettings

STILL = [
    *("experiment=quadrotor_l2f", "task.max_error=100", "task.start.guided_share=1"),
    *("task.start.velocity=0", "task.start.angular_velocity=0"),
    *("task.disturbance.force=0", "task.disturbance.torque=0"),
]
HOVER_THRUST, MAX_THRUST = 0.027 * 9.81 / 4, 3.16e-10 * 21702**2
TURNED = np.array([0.8, 0.2, -0.4, 0.4])  # a unit quaternion about no special axis


def still_env(*overrides):
    chosen = experiment(*STILL, *overrides)
    env = QuadrotorEnv(chosen.robot, chosen.task, 1, 0, CPU, path=HOVER)
    env.reset()
    return env


def put(env, **values):
    for name, value in values.items():
        env.worlds[f"vehicle.{name.replace('__', '.')}"][:] = torch.tensor(value)


def fly(env, thrust, steps):
    for _ in range(steps):
        step = env.step({"rotor_thrust": torch.tensor(thrust, dtype=torch.float32).expand(1, 4)})
    return {name: value[0].double().numpy() for name, value in step.final_observation.items()}


def test_free_fall():
    seen = fly(still_env("task.start.rotor_speed=[0,0]"), 0.0, 100)
    np.testing.assert_allclose(seen["true_position"], [0, 0, -9.81 / 2], atol=1e-4)


def test_it_hovers_at_the_papers_rotor_speed():
    speed = 14475.8 / 21702
    seen = fly(still_env(f"task.start.rotor_speed=[{speed},{speed}]"), HOVER_THRUST, 100)
    np.testing.assert_allclose(seen["true_position"], 0, atol=1e-4)
    np.testing.assert_allclose(seen["rotor_speed"], 0.334, atol=1e-4)


def test_rotors_speed_up_and_slow_down_with_their_own_lags():
    env = still_env("robot.lag_up=[0.05,0.05]", "robot.lag_down=[0.2,0.2]")
    speed = (fly(env, [MAX_THRUST, 0, MAX_THRUST, 0], 10)["rotor_speed"] + 1) / 2
    np.testing.assert_allclose(speed, [1 - 0.5 * math.exp(-2), 0.5 * math.exp(-0.5)] * 2, atol=1e-5)


@pytest.mark.parametrize("delay", [0.0, 0.004, 0.01, 0.015, 0.033])
def test_thrust_begins_exactly_one_delay_late(delay):
    lags = ["robot.lag_up=[0,0]", "robot.lag_down=[0,0]", "task.start.rotor_speed=[0,0]"]
    seen = fly(still_env(f"robot.delay=[{delay},{delay}]", *lags), HOVER_THRUST, 10)
    assert seen["true_linear_velocity"][2] == pytest.approx(-9.81 * delay, abs=1e-5)


@pytest.mark.parametrize(
    ("rotor", "signs"), [(0, [-1, -1, -1]), (1, [-1, 1, 1]), (2, [1, 1, -1]), (3, [1, -1, 1])]
)
def test_each_rotor_turns_the_body_as_on_a_crazyflie(rotor, signs):
    env = still_env("robot.lag_up=[0,0]", "robot.lag_down=[0,0]")
    seen = fly(env, 0.001 * np.eye(4)[rotor], 1)
    turning = 0.001 * np.array([0.028 / 3.85e-6, 0.028 / 3.85e-6, 0.005964552 / 5.9675e-6])
    np.testing.assert_allclose(seen["true_angular_velocity"], 0.01 * turning * signs, rtol=1e-3)


def test_a_tumbling_body_keeps_its_angular_momentum():
    env = still_env("task.start.rotor_speed=[0,0]", "robot.inertia_y_over_x=[1.3,1.3]")
    inertia, spin = np.array([1, 1.3, 1.55]), np.array([3.0, -7.0, 2.0])
    put(env, body__orientation=TURNED, body__angular_velocity=spin)
    seen = fly(env, 0.0, 200)
    after = rotation_matrix(seen["true_orientation"]) @ (inertia * seen["true_angular_velocity"])
    assert np.abs(seen["true_angular_velocity"] - spin).max() > 1
    np.testing.assert_allclose(after, rotation_matrix(TURNED) @ (inertia * spin), atol=1e-3)


def test_drag_and_disturbances_act_in_their_own_frames():
    env = still_env("task.start.rotor_speed=[0,0]")
    put(env, body__velocity=[2.0, 0, 0], airframe__drag=[0.5, 0.0], force=[0, 0.027, 0])
    velocity = fly(env, 0.0, 100)["true_linear_velocity"]
    np.testing.assert_allclose(
        velocity, [2 * math.exp(-0.5), 2 - 2 * math.exp(-0.5), -9.81], atol=1e-4
    )
    env = still_env("task.start.rotor_speed=[0,0]")
    put(env, body__orientation=TURNED, torque=[3.85e-6, 0, 0])
    np.testing.assert_allclose(fly(env, 0.0, 100)["true_angular_velocity"], [1, 0, 0], atol=1e-4)


def in_training_terms(frame):
    top = sum(frame.thrust_curve)
    return {
        "mass": frame.mass,
        "inertia_xy": frame.inertia[0],
        "inertia_y_over_x": frame.inertia[1] / frame.inertia[0],
        "inertia_z_over_x": frame.inertia[2] / frame.inertia[0],
        "arm": frame.arm,
        "torque_per_thrust": frame.torque_per_thrust,
        "max_thrust": top,
        "idle_share": frame.thrust_curve[0] / top,
        "linear_share": frame.thrust_curve[1] / top,
        "lag_up": frame.lag_up,
        "lag_down": frame.lag_down,
    }


@pytest.mark.parametrize("name", AIRFRAMES)
def test_the_default_ranges_cover_the_published_airframes(name):
    robot = experiment().robot
    for key, value in in_training_terms(AIRFRAMES[name]).items():
        low, high = getattr(robot, key)
        assert low <= value <= high, key
    assert robot.delay == (0, 0.015)


@pytest.mark.parametrize("name", AIRFRAMES)
def test_one_second_of_the_same_commands_agrees_with_mujoco(name):
    """The tolerances are those stated in docs/quadrotor.md."""
    frame = AIRFRAMES[name]
    exact = [f"robot.{key}=[{value},{value}]" for key, value in in_training_terms(frame).items()]
    env = still_env(*exact, "robot.delay=[0.013,0.013]", "task.start.rotor_speed=[0,0]")
    put(
        env,
        body__orientation=TURNED,
        body__velocity=[0.5, -1, 2],
        body__angular_velocity=[1.0, -2, 3],
    )
    noise = dict.fromkeys(("position", "orientation", "velocity", "angular_velocity"), 0)
    twin = CrazyflieTwinSettings(
        kind="", airframe=name, payload=0, delay=0.013, air_density=0, start_yaw=0, noise=noise
    ).build(None, seed=0)
    twin.data.qpos[:], twin.data.qvel[:] = [0, 0, 50, *TURNED], [0.5, -1, 2, 1, -2, 3]
    for thrust in np.random.default_rng(1).uniform(0.06, 0.085, (100, 4)):
        twin.advance({"rotor_thrust": thrust}, 0.01)
        ours, theirs = fly(env, thrust, 1), twin.truth()
    theirs["position"][2] -= 50
    tolerances = {
        "position": 1e-3,
        "linear_velocity": 3e-3,
        "orientation": 1e-3,
        "angular_velocity": 5e-3,
    }
    for key, tolerance in tolerances.items():
        np.testing.assert_allclose(ours[f"true_{key}"], theirs[key], atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("module", "kernel"), [(dynamics, "step_dynamics"), (kernels, "step_worlds")]
)
@pytest.mark.slow
def test_the_kernels_compile_for_cuda(module, kernel, tmp_path):
    if sys.platform == "darwin":
        pytest.skip("Warp has no CUDA compiler on macOS")
    wp.compile_aot_module(module, arch=80, module_dir=tmp_path, use_ptx=True)
    (ptx,) = tmp_path.rglob("*.ptx")
    assert f".entry {kernel}" in ptx.read_text()
