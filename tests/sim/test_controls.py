"""Each control that the viewer offers has its physical effect, in its own world only."""

import pytest
import torch

from helpers import CPU, task_of
from realward_hardware.errors import InputError
from realward_hardware.robots import arm
from realward_sim import terms
from realward_sim.arm.layouts import COLOURS
from realward_sim.arm.model import SHAPES, geoms_of
from realward_sim.driving.expert import Expert
from realward_sim.interfaces.controls import Push, Slider
from realward_sim.terms.controls import declared_hooks


def opened(task, worlds=2):
    """An environment after its reset, and the last world's hooks by name."""
    env = task.make_scoring_env(worlds, 0)
    env.reset()
    return env, {hook.control.name: hook for hook in env.controls(worlds - 1)}


def held(env, **commands):
    return {name: torch.tensor(value).expand(env.num_envs, -1) for name, value in commands.items()}


@pytest.fixture(scope="module")
def flight():
    still = ["start.angle", "start.velocity", "start.angular_velocity", "disturbance.force"]
    keys = [f"task.{key}=0" for key in (*still, "disturbance.torque", "start.position")]
    return task_of("experiment=quadrotor", *keys, "robot.drag=[0,0]", "task.episode_seconds=0.1")


def test_a_quadrotor_is_pushed_and_its_lift_falls_as_its_mass_grows(flight):
    (plain, _), (env, hooks) = opened(flight), opened(flight)
    hooks["mass"].write(2 * hooks["mass"].read())
    hooks["velocity"].write([0.5, 0.0, 0.0])
    for each in (plain, env):
        each.step(held(env, rotor_thrust=[0.08] * 4))
    assert torch.equal(env.state.velocity[0], plain.state.velocity[0])
    assert float(env.state.velocity[1, 0] - plain.state.velocity[1, 0]) == pytest.approx(0.5, 0.01)
    started, _ = opened(flight)
    lifts = [e.state.velocity[1, 2] - started.state.velocity[1, 2] + 0.0981 for e in (plain, env)]
    assert float(lifts[1] / lifts[0]) == pytest.approx(0.5, rel=0.01)


def test_a_dragged_target_stays_within_reach_and_outlasts_the_time_limit(flight):
    env, hooks = opened(flight)
    hover, ended = held(env, rotor_thrust=[0.075] * 4), torch.zeros(2, dtype=torch.bool)
    near = (env.state.position[1] + torch.tensor([0.1, -0.2, 0.1])).tolist()
    for _ in range(15):
        assert hooks["target"].write(near)["target_position"][1].tolist() == pytest.approx(near)
        step = env.step(hover)
        ended |= step.truncated | step.terminated
    assert step.observation["target_position"][1].tolist() == pytest.approx(near, abs=1e-6)
    assert ended.tolist() == [True, False]
    hooks["target"].write([50.0, 0.0, 0.0])
    assert (env.state.target_position - env.state.position)[1].norm() == pytest.approx(0.5)
    assert not env.step(hover).terminated[1]


@pytest.fixture(scope="module")
def walking():
    quiet = ["task.events.pushes=null", "task.start.velocity=0", "task.start.joint_offset=0"]
    stiff = ["task.randomisation.stiffness=[3,3]", "task.randomisation.damping=[3,3]"]
    return task_of("experiment=go2", *quiet, *stiff)


def stand(env, steps):
    for _ in range(steps):
        step = env.step({"joint_target": env.state.standing_pose.expand(env.num_envs, -1)})
    return step


def test_a_legged_robot_takes_the_command_and_outlasts_the_time_limit():
    env, hooks = opened(task_of("experiment=go2", "task.episode_seconds=0.1"))
    for _ in range(5):
        for name, value in (("forward", 0.5), ("sideways", 0.0), ("yaw_rate", -0.25)):
            hooks[name].write(value)
        step = stand(env, 1)
    assert step.observation["velocity_command"][1].tolist() == [0.5, 0.0, -0.25]
    assert step.truncated.tolist() == [True, False]


def test_a_legged_robots_feet_carry_its_added_mass(walking):
    env, hooks = opened(walking)
    loads = []
    for added in (0.0, 3.0):
        hooks["added_mass"].write(added)
        stand(env, 75)
        loads.append(env.state.foot_force.sum(dim=1))
    assert (loads[1] - loads[0]).tolist() == pytest.approx([0, 3 * 9.81], abs=3)


def test_a_pushed_legged_robot_slides_only_where_its_friction_is_low(walking):
    slid = []
    for friction in (0.2, 1.5):
        env, hooks = opened(walking)
        stand(env, 50)
        start, speed = env.state.foot_position[1].clone(), env.state.velocity[:, 0].clone()
        hooks["friction"].write(friction)
        hooks["velocity"].write([1.0, 0.0])
        assert (env.state.velocity[:, 0] - speed).tolist() == pytest.approx([0, 1], abs=1e-4)
        stand(env, 15)
        slid.append(float((env.state.foot_position[1] - start)[:, :2].norm(dim=1).min()))
    assert slid[0] > 0.15 and slid[1] < 0.06  # 1 m/s, slowed at 0.2 g, covers 0.21 m in that time


@pytest.fixture(scope="module")
def driving():
    small = ["task.towns=1", "task.routes_per_town=2", "task.vehicles=0", "task.pedestrians=0"]
    return task_of("experiment=carl", *small, "task.events.hazards=null")


def test_a_car_brakes_no_harder_than_its_grip_and_is_shoved_to_its_left(driving):
    env, hooks = opened(driving)
    state = env.state
    state.speed[:], state.acceleration[:] = 8.0, 0.0
    hooks["grip"].write(1.0)
    before, (cos, sin) = state.position[1].clone(), state.direction[1].tolist()
    hooks["position"].write([0.5])
    assert (state.position[1] - before).tolist() == pytest.approx([-sin / 2, cos / 2], abs=1e-4)
    for _ in range(6):
        env.step(held(env, acceleration=[-8.0], steering_angle=[0.0]))
    assert state.acceleration[0] < -4 and -1 <= state.acceleration[1] < -0.6
    assert hooks["acceleration"].read() == -8
    assert hooks["acceleration"].write(2.0)["acceleration"].tolist() == [[-8], [2]]


def test_a_steering_offset_turns_a_car_whose_wheel_is_straight(driving):
    env, hooks = opened(driving)
    env.state.speed[:], env.state.steering_angle[:] = 3.0, 0.0
    hooks["steering_offset"].write(0.1)
    for _ in range(6):
        env.step(held(env, acceleration=[0.0], steering_angle=[0.0]))
    assert env.state.yaw_rate.tolist() == pytest.approx([0, 3 * 0.1 / 2.85], abs=0.025)


def test_a_triggered_pedestrian_steps_out(driving):
    env, hooks = opened(driving)
    hooks["hazard"].write("crossing_pedestrian")
    expert, seen, met = Expert(driving.car), env.worlds.seen, torch.zeros(2, dtype=torch.bool)
    for _ in range(300):  # until the road suits it
        seen = env.step(expert.act(seen)).observation
        if (met := met | env.state.is_pedestrian.any(dim=1))[1]:
            break
    assert met.tolist() == [False, True]


@pytest.fixture(scope="module")
def tabletop():
    pytest.importorskip("tokenizers")
    return task_of("experiment=vla_sft")


def test_a_typed_sentence_reaches_the_policy_and_the_judge(tabletop):
    env, hooks = opened(tabletop)
    other, first = (int(env.state.named[1]) + 1) % 3, env.rows["instruction"][0].clone()
    tint = env.rows["geom_rgba"][1, geoms_of(tabletop.stage.model, SHAPES[other])[0], :3]
    colour = min(COLOURS, key=lambda name: (tint - torch.tensor(COLOURS[name])).norm())
    hooks["instruction"].write(sentence := f"put the {colour} thing in the bowl")
    seen = env.step({"joint_target": env.goal}).observation
    assert arm.text_of(seen["instruction_text"][1].numpy()) == sentence
    embedding = torch.from_numpy(tabletop.stage.encoder.encode([sentence])[0])
    assert torch.allclose(seen["instruction"], torch.stack([first, embedding]), atol=1e-6)
    assert (env.state.named[1], env.state.skill[1]) == (other, 2)
    hooks["instruction"].write("lift the {colour} {shape}")
    assert hooks["instruction"].read() == f"lift the {colour} {SHAPES[other]}"
    with pytest.raises(InputError, match="over the limit"):
        hooks["instruction"].write("lift " * 200)


def test_a_pushed_cube_slides_as_far_as_its_friction_allows(tabletop):
    env, hooks = opened(tabletop)
    env.rows["named"][1], start = 0, env.state.object_position.clone()
    hooks["object_friction"].write(0.1)
    hooks["object_velocity"].write([0.2, 0.0])
    for _ in range(12):
        env.step({"joint_target": env.goal})
    slid = (env.state.object_position - start)[:, 0, 0]
    assert slid.tolist() == pytest.approx([0, 0.2**2 / (2 * 0.1 * 9.81)], abs=0.004)


def test_a_heavier_cube_knocks_the_ball_further(tabletop):
    env, hooks = opened(tabletop)
    hooks["object_mass"].write(20.0)
    cube, ball = [0.3, 0.0, 0.0125, 1, 0, 0, 0], [0.33, 0.0, 0.0135, 1, 0, 0, 0]
    env.state.qpos[:, 6:20], env.state.qvel[:, 6] = torch.tensor(cube + ball), 0.6
    for _ in range(3):
        env.step({"joint_target": env.goal})
    light, heavy = env.state.qvel[:, 12].tolist()
    assert heavy > 1.3 * light > 0


def test_a_simulation_declares_controls_by_the_names_of_its_tensors():
    state = terms.State(2, 50.0, 0, CPU)
    state.writable, state.mass, state.rate = ("mass", "rate"), state.zeros(), state.zeros(2)
    state.commands["knob"], prolonged = state.zeros(1), []
    controls = Slider("knob", 0, 1), Slider("mass", 0, 9), Push("rate", 1)
    knob, mass, push = declared_hooks(state, 1, controls, prolonged.append)
    assert knob.write(0.5)["knob"].tolist() == [[0], [0.5]] and prolonged == [1]
    mass.write(3.0)
    push.write([-2.0])
    assert state.mass.tolist() == [0, 3] and state.rate.tolist() == [[0, 0], [-2, 0]]
    assert knob.control.drives and not mass.control.drives
    with pytest.raises(InputError, match="Did you mean 'mass'"):
        declared_hooks(state, 0, [Slider("mas", 0, 1)], prolonged.append)
