import functools
from importlib import resources

import numpy as np
import pytest

from helpers import experiment, realward, result_of, shared
from realward import registry
from realward_hardware.safety.legged import TIMING, LeggedLimits, LeggedSafeguards
from realward_hardware.safety.supervisor import Mode, Supervisor

NOISE = dict.fromkeys(
    ("orientation", "angular_velocity", "joint_position", "joint_velocity", "height_scan"), 0
)


@functools.cache
def robot_settings(name):
    return experiment(f"experiment={name}").robot


def twin_of(engine, name="go2", **changes):
    if engine == "pybullet":
        pytest.importorskip("pybullet")
    values = {"kind": "", "model": None, "course": "flat", "physics_seconds": 0.002, "delay": 0.01}
    values |= {"payload": 1.0, "joint_damping": 0.1, "noise": NOISE} | changes
    settings = registry.settings_class("twin", f"{engine}_legged")(**values)
    return settings.build(robot_settings(name), seed=0)


def sway(twin, steps):
    body = twin.body
    for step in range(steps):
        target = body.pose + 0.12 * np.sin(step / 5 + 2.0 * np.arange(len(body.pose)))
        gains = {"joint_stiffness": body.stiffness, "joint_damping": body.damping}
        twin.advance({"joint_target": target, **gains}, 0.02)
    return twin.truth()


@pytest.mark.parametrize(("name", "steps"), [("go2", 30), ("g1", 12)])
def test_the_two_engines_agree_on_a_lopsided_sway(name, steps):
    a, b = (sway(twin_of(engine, name), steps) for engine in ("mujoco", "pybullet"))
    assert np.abs(a["orientation"][1:]).max() > 0.015
    tolerances = {"base_position": 0.01, "orientation": 0.012, "joint_position": 0.04}
    tolerances |= {"base_velocity": 0.08, "angular_velocity": 0.25}
    for key, tolerance in tolerances.items():
        np.testing.assert_allclose(a[key], b[key], atol=tolerance, err_msg=key)


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_when_the_policy_dies_the_robot_sinks_damped(engine):
    twin = twin_of(engine)
    (target,) = twin.robot.outputs
    supervisor = Supervisor(
        [], [target], LeggedSafeguards(target, LeggedLimits()), TIMING, lambda: twin.time
    )
    supervisor.observe(twin.sense())
    assert supervisor.arm() == []
    fastest = 0
    for step in range(250):
        supervisor.observe(twin.sense())
        if step < 40:
            supervisor.command({"joint_target": twin.body.pose})
        commands = supervisor.tick()
        assert commands["joint_stiffness"].any() == (
            step < 48
        )  # its last command is held for 0.17 s
        twin.advance(commands, 0.02)
        fastest = max(fastest, -twin.truth()["base_velocity"][2] * (step > 40))
    assert supervisor.mode is Mode.SAFE_STOP
    assert twin.truth()["base_position"][2] < 0.15
    assert fastest < 0.5


def test_a_joint_past_its_limit_is_named():
    twin = twin_of("mujoco")
    readings = twin.sense()
    readings["joint_position"][8], readings["joint_velocity"][3] = -0.5, -50
    faults = LeggedSafeguards(twin.robot.outputs[0], LeggedLimits()).breaches(readings)
    assert [fault.message.split()[0] for fault in faults] == ["RL_calf_joint", "FR_hip_joint"]


@pytest.mark.parametrize("course", ["steps", "slope"])
def test_the_scan_describes_the_boxes_that_the_twin_walks_on(course):
    import mujoco

    twin = twin_of("mujoco", course=course)
    for x in np.arange(0.61, 5, 0.1):
        start, down = np.array([x, 0.3, 2.0]), np.array([0, 0, -1.0])
        depth = mujoco.mj_ray(
            twin.model, twin.data, start, down, None, True, -1, np.zeros(1, np.int32)
        )
        assert 2 - depth == pytest.approx(twin.height_at(start), abs=1e-6)
    assert twin.course.z.max() == pytest.approx(0.32 if course == "steps" else 0.402, abs=1e-3)


def test_the_pretrained_go2_walks_in_pybullet():
    pytest.importorskip("pybullet")
    words = ["twin=pybullet", "mission.episodes=2", "mission.seconds=10", "out=walk"]
    assert realward("rehearse", "policy=go2", *words) == 0


def test_the_pretrained_go2_walks_on_the_makers_model_and_no_other_robot_does(refused):
    model = f"twin.model={shared('legged/unitree_go2/go2.xml')}"
    assert realward("rehearse", "policy=go2", model, "mission.episodes=1", "out=walk") == 0
    assert "2 legs" in refused("rehearse", "policy=g1", model)


@pytest.mark.parametrize("name", ["go2", "g1"])
def test_a_pretrained_robot_stands_still_on_a_zero_command(name):
    words = [f"mission.commands.{axis}=[0,0]" for axis in ("forward", "sideways", "yaw_rate")]
    assert (
        realward(
            "rehearse", f"policy={name}", *words, "mission.episodes=1", "mission.seconds=6", "out=w"
        )
        == 1
    )
    (reason,) = result_of("w")["failures"]
    assert "no movement" in reason
    assert result_of("w")["metrics"]["settled_velocity_error"] < 0.02


@pytest.mark.parametrize("course", ["steps", "slope"])
def test_the_pretrained_rough_policy_crosses(course):
    words = [f"twin.course={course}", "mission.episodes=2", "out=walk"]
    assert realward("rehearse", "policy=go2_rough", *words) == 0


def test_a_fall_fails_the_rehearsal(capsys):
    assert (
        realward("rehearse", "policy=go2", "twin.payload=60", "mission.episodes=1", "out=walk") == 1
    )
    assert "Episode 1" in capsys.readouterr().err
    assert result_of("walk")["metrics"]["fall_rate"] == 1


@pytest.mark.parametrize("engine", ["mujoco", "pybullet"])
def test_a_joints_spring_acts_in_the_twin(engine, tmp_path):
    """A spring that is far stiffer than the servo holds the knee near its own rest angle."""
    text = (resources.files("realward_sim.legged") / "models/go2.xml").read_text()
    spring = 'name="FL_calf_joint" stiffness="600" springref="-1.9"'
    (tmp_path / "spring.xml").write_text(text.replace('name="FL_calf_joint"', spring))
    twin = twin_of(engine, model=str(tmp_path / "spring.xml"))
    assert sway(twin, 40)["joint_position"][2] == pytest.approx(-1.9, abs=0.05)
