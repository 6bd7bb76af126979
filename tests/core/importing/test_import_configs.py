"""Each kind of config, against its own runtime's pipeline, over a rollout."""

import contextlib
import copy
import functools

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import foreign_policies as foreign
from foreign_policies import NEWTON, PHYSX, POSE, History, env_term, listed, save
from imported_rollout import Spy, assert_rollout, describe, robot
from realward.experiment.keys import Keys
from realward.importing import config_file, isaac_descriptors, isaac_env, placement, unitree_deploy
from realward.importing.formats import ConfigReader, Hints
from realward_hardware.errors import InputError
from realward_hardware.robots import go2
from realward_policies.imported.policy import ImportedPolicy


@pytest.mark.parametrize("order", ["time", "term"])
@pytest.mark.parametrize("ages", [[], [3, 2, 1, 0], [0, 4, 2]])
def test_rl_sar_scales_then_clips_and_starts_its_history_at_zero(tmp_path, ages, order):
    path = foreign.rl_sar(tmp_path, observations_history=ages, observations_history_priority=order)
    history = History(ages or [0], order == "time", zeros=True)

    def observe(now, action, _):
        offsets = (now.angles - listed(POSE, PHYSX)) * 1.5
        terms = now.command * [2, 2, 0.25], now.spin / 4, now.gravity, offsets, now.speeds / 20
        return history([term.clip(-0.9, 0.9) for term in (*terms, action)])

    assert_rollout(describe(path), PHYSX, observe, clip=(-1.5, 1 + np.arange(12) / 10))


@pytest.mark.parametrize("switches", [{}, {"use_gym_history": True}, {"scale_first": True}])
def test_unitree_deploy(tmp_path, switches):
    description = describe(save(tmp_path / "deploy.yaml", foreign.deploy(switches)))
    history = History([2, 1, 0], "use_gym_history" in switches, zeros=False)

    def observe(now, action, step):
        spin = now.spin.clip(-0.5, 0.5) * [0.2, 0.3, 0.4]
        if "scale_first" in switches:
            spin = (now.spin * [0.2, 0.3, 0.4]).clip(-0.5, 0.5)
        angle = 2 * np.pi * step * 0.025 / 0.35
        joints = now.angles - listed(POSE, PHYSX), now.speeds[[9, 2]] / 20
        clock = np.array([np.sin(angle), np.cos(angle)])
        return history([spin, now.gravity, now.command, *joints, action, clock])

    assert_rollout(description, PHYSX, observe)
    assert description.rate_hz == 40
    assert description.commands == ((-0.5, 1.5), (-0.3, 0.3), (-0.2, 0.2))


def isaac_pipeline(names, by_time=None, more=lambda now: []):
    """With `by_time` set, the whole group has 3 steps of history; else joint_pos alone has 2."""
    own, whole = History([1, 0], False, False), History([2, 1, 0], by_time, False)

    def observe(now, action, _):
        offsets = now.angles - listed(POSE, names)
        terms = [now.spin.clip(-0.5, 0.5) / 4, now.gravity, now.command]
        terms += [own([offsets]) if by_time is None else offsets, now.speeds / 20, action]
        return np.concatenate(terms + more(now)) if by_time is None else whole(terms)

    return observe


@pytest.mark.parametrize(
    ("order", "names"), [("physx", PHYSX), ("newton", NEWTON), (PHYSX[::-1], PHYSX[::-1])]
)
def test_isaac_env_in_each_joint_order(tmp_path, order, names):
    description = describe(save(tmp_path / "env.yaml", foreign.isaac_env()), joint_order=order)
    assert_rollout(description, names, isaac_pipeline(names), least_hip=-0.1)


@pytest.mark.parametrize("name", ["params/env.yaml", "io_descriptors/IO_descriptors.yaml"])
@pytest.mark.parametrize("order", ["term", "time"])
def test_the_files_of_an_isaac_run_complete_each_other(tmp_path, name, order):
    save(tmp_path / "params/env.yaml", foreign.isaac_env(3, history_length=3, history_order=order))
    save(tmp_path / "io_descriptors/IO_descriptors.yaml", foreign.descriptors(3, history=3))
    save(
        tmp_path / "params/agent.yaml", {"clip_actions": 1.25, "obs_groups": {"actor": ["policy"]}}
    )
    description = describe(tmp_path / name)
    assert_rollout(description, PHYSX, isaac_pipeline(PHYSX, order == "time"), (-1.25, 1.25), -0.1)
    assert description.commands[0] == (-0.5, 1.5)


def test_the_empty_descriptors_of_a_failed_export_are_passed_over(tmp_path):
    (tmp_path / "IO_descriptors.yaml").touch()
    config = foreign.isaac_env(3)
    config["scene"]["robot"]["joint_ordering"] = "physx"
    assert describe(save(tmp_path / "env.yaml", config)).joint_names == tuple(PHYSX)


def test_descriptors_alone(tmp_path):
    description = describe(save(tmp_path / "IO_descriptors.yaml", foreign.descriptors()))
    assert_rollout(description, PHYSX, isaac_pipeline(PHYSX), least_hip=-0.1)


@pytest.mark.parametrize("version", [2, 3])
def test_isaac_sensors_with_a_turned_imu(tmp_path, version):
    mount = np.array([0.8, 0.2, -0.4, 0.4])
    written = (lambda q: q) if version == 2 else (lambda q: q[[1, 2, 3, 0]])
    knees = {"name": "robot", "joint_names": ["RR_calf.*", "FL_calf.*"], "preserve_order": True}
    config = foreign.isaac_env(
        version,
        gyro=env_term("imu_ang_vel"),
        down=env_term("imu_projected_gravity"),
        turn=env_term("imu_orientation"),
        root=env_term("root_quat_w", make_quat_unique=True),
        knees=env_term("joint_pos", asset_cfg=knees),
        scan=env_term("height_scan", 5.0, (-1.0, 1.0), offset=0.3),
    )
    config["scene"]["imu"]["offset"]["rot"] = tuple(written(mount).tolist())

    def more(now):
        imu, scan = foreign.product(now.orientation, mount), now.channels["height_scan"]
        return [
            foreign.into_frame(mount, now.spin),
            foreign.into_frame(imu, [0, 0, -1]),
            written(imu),
            written(now.orientation * np.sign(now.orientation[0])),
            now.angles[[11, 8]],
            5 * np.clip([scan[x, y] - 0.3 for y in range(11) for x in range(17)], -1, 1),
        ]

    description = describe(save(tmp_path / "env.yaml", config), joint_order="physx")
    assert_rollout(description, PHYSX, isaac_pipeline(PHYSX, more=more), least_hip=-0.1)


def test_terms_that_list_their_joints_need_no_simulator_order(tmp_path):
    names = NEWTON[5:] + NEWTON[:5]
    config, chosen = foreign.isaac_env(), {"joint_names": names, "preserve_order": True}
    config["actions"]["joint_pos"] |= chosen
    for term in ("joint_pos", "joint_vel"):
        config["observations"]["policy"][term]["params"] = {
            "asset_cfg": {"name": "robot", **chosen}
        }
    description = describe(save(tmp_path / "env.yaml", config))
    assert_rollout(description, names, isaac_pipeline(names), least_hip=-0.1)


def changed(config, key, value):
    *parents, last = [int(part) if part.isdigit() else part for part in key.split("/")]
    config = copy.deepcopy(config)
    functools.reduce(lambda node, part: node[part], parents, config)[last] = value
    return config


ENV = foreign.isaac_env(gyro=env_term("imu_ang_vel"), scan=env_term("height_scan"))
DEPLOY, DESCRIPTORS = foreign.deploy({"use_gym_history": True}), foreign.descriptors()
TERM, FIRST = "observations/policy/spin", "observations/policy/0"


@pytest.mark.parametrize(
    ("config", "key", "value", "message"),
    [
        (ENV, TERM, env_term("base_lin_vel"), r"spin \(base_lin_vel\) needs the base's linear vel"),
        (ENV, TERM, env_term("imu_lin_acc"), r"spin \(imu_lin_acc\) is unknown"),
        (ENV, f"{TERM}/func", "my_lab:base_ang_vel", r"my_lab:base_ang_vel\) is unknown"),
        (ENV, f"{TERM}/func", "unitree_rl_lab.mdp:base_ang_vel", r"base_ang_vel\) is unknown"),
        (ENV, f"{TERM}/modifiers", [{"func": "a:b"}], "spin has modifiers"),
        (ENV, f"{TERM}/scale", (1.0, 2.0), "spin has 3 values, but its scale has 2"),
        (ENV, f"{TERM}/scale", float("nan"), "spin.scale.0=nan is not possible"),
        (ENV, f"{TERM}/history_length", 10**9, "spin.history_length=1000000000 is not possible"),
        (ENV, "scene/imu/prim_path", "/Robot/head", "gyro reads a sensor on the body head"),
        (ENV, "scene/height_scanner/pattern_cfg/size", [1.8, 1.0], "scan has rays that"),
        (ENV, "scene/height_scanner/ray_alignment", "base", "scan has rays that"),
        (ENV, "actions/joint_pos/class_type", "a:JointEffortAction", "joint_pos is a a:JointEff"),
        (ENV, "actions/joint_pos/joint_names", ["arm.*"], "'arm.*' matches none of the joints"),
        (ENV, "commands/base_velocity/class_type", "a:UniformPose2dCommand", "commands reads"),
        (DEPLOY, "observations/base_lin_vel", {}, "base_lin_vel needs the base's linear velocity"),
        (DEPLOY, "observations/motion_command", {}, "motion_command is unknown"),
        (DEPLOY, "observations/last_action/history_length", 2, "last_action has 2 steps"),
        (DEPLOY, "joint_ids_map/0", 0, "joint_ids_map has the number 0 twice"),
        (DEPLOY, "joint_ids_map", list(range(29)), "29 joints, but the robot has 12"),
        (DEPLOY, "stiffness", [25.0] * 11, "stiffness has 11 values, for 12 joints"),
        (DESCRIPTORS, f"{FIRST}/full_path", f"{foreign.MDP}.base_lin_vel", "linear velocity"),
        (DESCRIPTORS, "observations/policy/2/shape", [7], r"generated_commands has the shape \[7"),
        (
            DESCRIPTORS,
            f"{FIRST}/unsupported",
            "it is odd",
            "base_ang_vel cannot be used: it is odd",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" in value else "",
)
def test_refusals_name_the_term(config, key, value, message):
    with pytest.raises(InputError, match=message):
        translate(config, changed(config, key, value))


def translate(original, config):
    if original is ENV:
        return isaac_env.describe(config, PHYSX)
    if original is DEPLOY:
        return unitree_deploy.describe(config, go2.JOINTS)
    return isaac_descriptors.describe(config)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": ["lin_vel", "ang_vel"]}, "lin_vel needs the base's linear velocity"),
        ({"observations": ["phase"]}, "phase is unknown"),
        ({"clip_actions_upper": []}, "clip_actions_upper has 0 values"),
        ({"clip_obs": 0}, "clip_obs=0 is not possible"),
        ({"wheel_indices": [3]}, "wheel_indices"),
        ({"ang_vel_scale": None}, "ang_vel_scale is missing"),
        ({"observations_history": [0, 1], "observations_history_priority": None}, "_priority is"),
        ({"joint_mapping": [12, *range(11)]}, "joint_mapping has the number 12"),
    ],
)
def test_rl_sar_refusals(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        describe(foreign.rl_sar(tmp_path, **changes))


def test_what_a_config_does_not_tell_is_never_guessed(tmp_path):
    with pytest.raises(InputError, match="Give joint_order=physx"):
        describe(save(tmp_path / "a/env.yaml", ENV))
    alone = save(tmp_path / "b/IO_descriptors.yaml", foreign.descriptors(3, history=3))
    with pytest.raises(InputError, match="Give history_order=term"):
        describe(alone)
    with pytest.raises(InputError, match=r"no stiffness for FL_hip_joint.*robot\.stiffness="):
        placement.place(describe(alone, history_order="time"), Keys.parse(["robot=go2"]))
    with pytest.raises(InputError, match="It leaves out the term gyro"):
        describe(save(tmp_path / "a/IO_descriptors.yaml", DESCRIPTORS))
    path = foreign.rl_sar(tmp_path)
    with pytest.raises(InputError, match="joint_order= does not apply"):
        describe(path, joint_order="physx")
    (tmp_path / "go2/base.yaml").unlink()
    with pytest.raises(InputError, match=r"base\.yaml: no such file"):
        describe(path)


def test_the_stored_experiment_has_the_configs_rate_and_ranges_and_the_users_gains():
    description = unitree_deploy.describe(DEPLOY, go2.JOINTS)
    placed = placement.place(description, Keys.parse(["robot=go2", "robot.damping=2"]))
    task, body = placed.experiment.task, placed.experiment.robot.load()
    assert (task.rate_hz, task.commands.forward) == (40, (-0.5, 1.5))
    (target,) = placed.policy(Spy()).outputs
    assert body.describe().outputs == (target,)
    assert list(target.stiffness) == listed(foreign.STIFFNESS, target.labels)
    assert target.damping == (2,) * 12


def test_a_wider_range_that_max_speed_still_caps_is_noted():
    description = unitree_deploy.describe(DEPLOY, go2.JOINTS)
    assert not placement.place(description, Keys.parse(["robot=go2"])).notes
    (note,) = placement.place(
        description, Keys.parse(["robot=go2", "task.commands.forward=[-2,2]"])
    ).notes
    assert "max_speed holds commands to 1.5" in note


def test_gains_for_some_joints_leave_the_others_as_the_config_has_them():
    description = unitree_deploy.describe(DEPLOY, go2.JOINTS)
    words = ["robot=go2", "robot.stiffness={FL_hip_joint:55}", "robot.damping=null"]
    joints = placement.place(description, Keys.parse(words)).description.joints
    assert {j.name: j.stiffness for j in joints} == foreign.STIFFNESS | {"FL_hip_joint": 55}
    assert {j.name: j.damping for j in joints} == foreign.DAMPING


def test_damping_that_is_left_to_the_asset_is_not_taken_for_zero():
    description = translate(ENV, changed(ENV, "scene/robot/actuators/legs/damping", None))
    with pytest.raises(InputError, match="no damping for FL_hip_joint"):
        placement.place(description, Keys.parse(["robot=go2"]))


def test_the_gains_in_env_yaml_outrank_the_randomised_ones_in_descriptors(tmp_path):
    save(
        tmp_path / "env.yaml",
        changed(foreign.isaac_env(), "scene/robot/actuators/legs/damping", None),
    )
    drawn = changed(DESCRIPTORS, "articulations/robot/default_joint_stiffness", [17.3] * 12)
    joints = describe(save(tmp_path / "IO_descriptors.yaml", drawn)).joints
    assert {j.name: j.stiffness for j in joints} == foreign.STIFFNESS
    assert {j.name: j.damping for j in joints} == foreign.DAMPING


@pytest.mark.parametrize("key", ["joint_mapping", "default_dof_pos"])
def test_a_policy_never_gets_the_joint_order_or_pose_of_standing_up(tmp_path, key):
    path = foreign.rl_sar(tmp_path)
    path.write_text(path.read_text().replace(key, "misspelt"))
    with pytest.raises(InputError, match=f"{key} is missing"):
        describe(path)


@pytest.mark.parametrize(("config", "hints"), [(DEPLOY, {}), (ENV, {"joint_order": "physx"})])
def test_a_config_whose_terms_were_sorted_is_refused(tmp_path, config, hints):
    (tmp_path / "saved.yaml").write_text(yaml.dump(config))
    with pytest.raises(InputError, match="keys have been sorted"):
        describe(tmp_path / "saved.yaml", **hints)


def test_unitrees_clock_is_known_and_another_learners_settings_are_warned_of(tmp_path):
    clock = env_term("", period=0.8) | {"func": "unitree_rl_lab.tasks.mdp.observations:gait_phase"}
    save(tmp_path / "agent.yaml", {"params": {"env": {"clip_actions": 1.0}}})  # rl_games'
    path = save(tmp_path / "env.yaml", foreign.isaac_env(clock=clock))
    reader = ConfigReader(path, robot(), Hints(joint_order="physx"))
    assert reader.describe().observation.readings[-1].period == 0.8
    assert "agent.yaml has no clip_actions" in reader.notes[0]


def test_python_tags_call_nothing(tmp_path):
    path = save(tmp_path / "deploy.yaml", DEPLOY)
    clean, call = path.read_text(), f"!!python/object/apply:os.mkdir [{tmp_path / 'called'}]"
    expected = describe(path)
    path.write_text(f"{clean}other: {call}\nmore: !!python/name:os.system ''\n")
    assert describe(path) == expected
    path.write_text(clean.replace("step_dt: 0.025", f"step_dt: {call}"))
    with pytest.raises(InputError, match="step_dt is not possible"):
        describe(path)
    assert not (tmp_path / "called").exists()
    with pytest.raises(yaml.YAMLError):
        yaml.safe_load("!!python/tuple [1]")  # our constructors stay on our own loader


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    path = foreign.rl_sar(tmp_path)
    expected, text = describe(path), path.read_text().replace("0.05", "5e-2")
    path.write_text(f"# é\n{text}", encoding=encoding, newline="\r\n")
    assert describe(path) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no keys"),
        ("a: [1, 2\nb: 3", "line 2, is not valid YAML"),
        ("a: 1\na: 2", "line 2, is not valid YAML: a is set twice"),
        ("a: " + "[" * 600, "not valid YAML"),
        ("a: \0", "not valid YAML"),
        ("#" * (2**20 + 1), "larger than the limit of 1 MiB"),
    ],
    ids=range(6),
)
def test_bad_yaml(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        config_file.read_yaml(tmp_path / "bad.yaml")


def keys_of(node, path=""):
    children = node.items() if isinstance(node, dict) else ()
    if isinstance(node, list):
        children = list(enumerate(node))[: 6 if isinstance(node[0], dict) else 1]
    for key, child in children:
        yield f"{path}{key}"
        yield from keys_of(child, f"{path}{key}/")


ODD = [None, True, 0, -1, 1e300, 1e-320, float("nan"), float("inf"), "", "(", [], [[]], {}, {1: 2}]


@settings(max_examples=100)
@given(st.data(), st.sampled_from([ENV, DEPLOY, DESCRIPTORS]), st.sampled_from(ODD))
def test_any_wrong_value_gives_a_policy_or_a_message(data, config, value):
    key = data.draw(st.sampled_from(list(keys_of(config))))
    with contextlib.suppress(InputError):
        description = translate(config, changed(config, key, value))
        policy = ImportedPolicy(description, Spy(), go2.GO2)
        assert policy.features.size == description.observation.size
