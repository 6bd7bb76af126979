import itertools
import xml.etree.ElementTree as ET

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers import CPU, assert_identical, shared, task_of
from realward.families.arm.lockstep import ArmLockstep
from realward_hardware.errors import CheckError
from realward_hardware.instructions import skill_asked
from realward_hardware.robots import arm
from realward_sim.arm import wordings
from realward_sim.arm.demonstrator import Demonstrator
from realward_sim.arm.judge import Judge, objects_in
from realward_sim.arm.kinematics import Pose, cylindrical, reaching
from realward_sim.arm.layouts import COLOURS
from realward_sim.arm.model import BOWL, SHAPES, ZONE, scene_spec
from realward_sim.arm.settings import SKILLS
from realward_sim.arm.twin import motors
from so101_helpers import default_twin

POSES = np.random.default_rng(0).uniform(arm.LOW, arm.HIGH, (50, 6))


@pytest.fixture(scope="module")
def task():
    return task_of("experiment=vla_sft")


def tool_and_torque(model, joints, site):
    data = mujoco.MjData(model)
    for name, angle in zip(arm.JOINTS, joints, strict=True):
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    dofs = [model.joint(name).dofadr[0] for name in arm.JOINTS]
    return data.site(site).xpos.copy(), data.qfrc_bias[dofs]


def test_a_full_contact_buffer_fails_the_check_after_an_iteration(task):
    env = task.make_env(2, 0)
    env.reset()
    env.check()
    env.engine._batch.warning[1, mujoco.mjtWarning.mjWARN_CONTACTFULL, 1] = 1
    with pytest.raises(CheckError, match="out of room for contacts in 1 worlds"):
        env.check()


def test_the_model_agrees_with_the_makers():
    root = ET.parse(shared("arm/so101/so101_new_calib.xml")).getroot()
    for parent in list(root.iter()):  # the meshes are not among the shared files
        for child in list(parent):
            if child.tag in ("geom", "asset"):
                parent.remove(child)
    makers = mujoco.MjModel.from_xml_string(ET.tostring(root, encoding="unicode"))
    ours = scene_spec({}).compile()
    for joints in POSES:
        theirs, got = (
            tool_and_torque(makers, joints, "gripperframe"),
            tool_and_torque(ours, joints, "tool"),
        )
        np.testing.assert_allclose(got[0], theirs[0], atol=1e-5)
        np.testing.assert_allclose(got[1], theirs[1], atol=1e-3)
    for name, low, high in zip(arm.JOINTS, arm.LOW, arm.HIGH, strict=True):
        for model in (makers, ours):
            np.testing.assert_allclose(model.joint(name).range, [low, high], atol=1e-5)


def test_kinematics_agree_with_mujoco_and_with_published_points():
    model, pose = scene_spec({}).compile(), Pose.of(POSES)
    tools, torques = zip(*(tool_and_torque(model, q, "tool") for q in POSES), strict=True)
    np.testing.assert_allclose(pose.tool, tools, atol=1e-9)
    np.testing.assert_allclose(pose.holding_torque(), torques, atol=1e-9)
    known = Pose.of(np.array([[0.0] * 6, [0.5, -0.5, 0.8, 0.6, -1, 0]])).tool
    expected = [[0.39136, -0.00001, 0.22647], [0.24133, -0.10315, 0.06662]]
    np.testing.assert_allclose(known, expected, atol=2e-5)


def test_inverse_kinematics_reach_the_whole_workspace():
    places = np.random.default_rng(1).uniform((0.1, -1.1, 0.01), (0.23, 1.1, 0.085), (200, 3))
    joints = np.column_stack([reaching(places), np.zeros(200)])
    errors = cylindrical(Pose.of(joints).tool) - places
    assert np.abs(errors * [1, 0.2, 1]).max() < 0.001


@given(st.integers(0, 2**62))
def test_only_the_words_depend_on_what_is_asked(task, seed):
    lift, place = (task.stage.layouts.draw(seed, skill) for skill in ("lift", "place"))
    for field in ("qpos", "mocap_pos", "named"):
        np.testing.assert_array_equal(getattr(lift, field), getattr(place, field))
    (colour,) = (name for name in COLOURS if f"{name} " in lift.instruction)
    painted = np.array([lift.looks["geom_rgba"][task.stage.model.geom(s).id, :3] for s in SHAPES])
    assert np.abs(painted - COLOURS[colour]).max(axis=1).argmin() == lift.named


def test_every_wording_is_read_as_its_skill():
    random = np.random.default_rng(0)
    for skill, kind, shape in itertools.product(SKILLS, ("trained", "paraphrased"), range(3)):
        for colour in [*COLOURS] * 30:
            assert skill_asked(wordings.instruction(random, skill, colour, shape, kind)) == skill


def test_a_low_supply_makes_the_servos_sag_as_the_twins_motors_do():
    def sag(volts):
        keys = [f"task.randomise.supply=[{volts},{volts}]", "task.randomise.gain=0"]
        task = task_of("experiment=vla_sft", *keys, "task.randomise.servos.friction=[0,0]")
        env = task.make_env(1, 0)
        env.begin([0])
        env.play(env.goal[:, None].repeat(1, 45, 1))
        return env.rows["qpos"][0, :6].double().numpy(), env.goal[0].double().numpy()

    for volts in (5.0, 7.4):
        joints, goal = sag(volts)
        per_rad = 16 * motors.DUTY_PER_RAD * volts * motors.TORQUE_CONSTANT / motors.RESISTANCE
        weight = Pose.of(joints[None]).holding_torque()[0]
        np.testing.assert_allclose((goal - joints)[1:3] * per_rad, weight[1:3], rtol=0.03)


def test_no_paraphrase_is_a_training_sentence():
    random, sentences = np.random.default_rng(0), {"trained": set(), "paraphrased": set()}
    for kind, seen in sentences.items():
        for index in range(3000):
            seen.add(wordings.instruction(random, SKILLS[index % 3], "red", index // 3 % 3, kind))
    assert len(sentences["paraphrased"]) > 50
    assert not sentences["trained"] & sentences["paraphrased"]


def verdict(task, skill, *moments, jaw=0.6):
    """Each moment says where the objects are, and lasts as long as success must."""
    rows, judge = task.stage.rows([task.stage.layouts.draw(3, skill)]), Judge(1, 30.0, CPU)
    spots = {"bowl": rows["mocap_pos"][0, BOWL], "zone": rows["mocap_pos"][0, ZONE]}
    named = int(rows["named"])
    rows["qpos"][0, 5] = jaw
    for moment in moments:
        for other, (spot, height) in enumerate(moment):
            place = objects_in(rows["qpos"])[0, (named + other) % 3]
            place[:] = spots.get(spot, place.clone())
            place[2] = height
        names = ("qpos", "mocap_pos", "mocap_quat", "skill", "named")
        verdicts = [bool(judge.step(*(rows[name] for name in names))) for _ in range(9)]
    assert not any(verdicts[:-1])
    return verdicts[-1]


def test_the_judge_wants_the_named_object_alone_and_no_short_cut(task):
    resting, high = ("", 0.0125), ("", 0.07)
    assert verdict(task, "lift", [high])
    assert not verdict(task, "lift", [("", 0.05)])
    assert not verdict(task, "lift", [resting, high])
    assert verdict(task, "push", [("zone", 0.0125)])
    assert not verdict(task, "push", [("zone", 0.0125), ("zone", 0.0125)])
    assert not verdict(task, "push", [high], [("zone", 0.0125)])
    assert verdict(task, "place", [high], [("bowl", 0.0125)])
    assert not verdict(task, "place", [("bowl", 0.0125)], jaw=0.12)
    assert not verdict(task, "place", [("bowl", 0.05)])


def test_the_demonstrator_succeeds_and_needs_friction_to_lift(task):
    metrics = task.evaluate(Demonstrator(), 18, seed=5).metrics
    assert min(metrics[f"{skill}_success_rate"] for skill in SKILLS) >= 5 / 6
    slippery = ("task.randomise.grip=[1e-4,1e-4]", "task.randomise.friction=[1e-4,1e-4]")
    icy = task_of("experiment=vla_sft", "task.skills=[lift]", "task.episode_seconds=3", *slippery)
    assert icy.evaluate(Demonstrator(), 6, seed=5).metrics["success_rate"] <= 1 / 6


def test_keypoints_lie_on_the_named_colour(task):
    scenes = task.make_env(1, 0).scenes(48, seed=2)
    for index, name in enumerate(("image_front", "image_wrist")):
        hits = []
        for image, point, text in zip(
            scenes[name], scenes["keypoints"][:, index, 0], scenes["instruction_text"], strict=True
        ):
            if point.abs().max() < 1:
                right, down = ((point + 1) / 2 * len(image)).long()
                shades = {k: torch.cosine_similarity(image[down, right].float(), torch.tensor(v), 0)
                          for k, v in COLOURS.items()}  # fmt: skip
                best = max(shades, key=shades.get)
                hits.append(f"{best} " in arm.text_of(text.numpy()) and bool(shades[best] > 0.95))
        assert len(hits) > 20
        assert np.mean(hits) > 0.6  # the hand hides some


def test_equal_layouts_give_equal_trials_and_a_saved_state_goes_on_exactly(task):
    env, twin = task.make_env(3, 0), task.make_env(3, 1)
    env.begin([7, 7, 8])
    targets = torch.tensor(arm.HOME) + 0.3 * torch.randn(1, 12, 6).expand(3, -1, -1)
    env.play(targets)
    seen = dict(env.observe(torch.arange(3)))
    assert_identical(*({k: v[world] for k, v in seen.items()} for world in (0, 1)))
    assert not torch.equal(seen["image_front"][0], seen["image_front"][2])
    twin.load_state_dict(env.state_dict())
    for each in (env, twin):
        for _ in range(175):  # past the time limit
            step = each.step({"joint_target": targets[:, 0]})
    assert_identical(env.state_dict(), twin.state_dict())
    assert step.observation["time_left"].min() > 0.9


def test_targets_keep_to_the_speed_limit_and_nan_ends_only_its_own_world(task):
    env = task.make_env(2, 0)
    start = env.reset()["joint_position"].clone()
    far = torch.tensor([[9.0] * 6, [torch.nan] * 6])
    step = env.step({"joint_target": far})
    torch.testing.assert_close(env.goal[0], start[0] + arm.SPEED_LIMIT / 30)
    assert step.invalid.tolist() == [False, True]
    assert all(v.float().isfinite().all() for v in step.observation.values())
    assert not env.step({"joint_target": start}).invalid.any()


@pytest.mark.gpu
def test_the_demonstrator_succeeds_on_a_gpu():
    on_gpu = task_of("experiment=vla_sft", device=torch.device("cuda"))
    assert on_gpu.evaluate(Demonstrator(), 60, seed=5).metrics["success_rate"] > 0.8


def test_a_rehearsal_waits_for_servos_whose_first_replies_are_lost():
    with ArmLockstep(default_twin()) as rig:
        rig.twin.inject("silent_servo:gripper")
        step = rig.twin.step
        rig.twin.step = lambda: (step(), rig.time > 0.15 and rig.twin.recover())
        assert rig.arm() == ""
