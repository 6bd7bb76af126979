"""Policies of Unitree's three trainers: their configs, metadata, clocks and TorchScript."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import foreign_policies as foreign
from foreign_policies import DAMPING, MOTORS, NEWTON, PHYSX, POSE, SCALE, STIFFNESS, listed, save
from helpers import realward, result_of
from imported_rollout import assert_rollout, describe, robot
from realward.experiment.keys import Keys
from realward.importing import metadata, placement
from realward.importing.formats import ConfigReader, Hints
from realward.importing.network_file import open_network
from realward_hardware.bundle import Bundle
from realward_hardware.errors import InputError
from realward_hardware.runtime import PolicyRunner
from realward_policies.export import check

pytestmark = pytest.mark.filterwarnings("ignore")  # torch has deprecated TorchScript


def gym_config(**changes):
    per_joint = {"kps": STIFFNESS, "kds": DAMPING, "default_angles": POSE, "action_scale": SCALE}
    config = {key: listed(values, NEWTON) for key, values in per_joint.items()}
    config |= {"control_dt": 0.02, "leg_joint2motor_idx": [MOTORS.index(n) for n in NEWTON]}
    config |= {"ang_vel_scale": 0.25, "dof_pos_scale": 1.5, "dof_vel_scale": 0.05}
    config |= {"cmd_scale": [2, 2, 0.25], "max_cmd": [0.8, 0.5, 1.5]}
    config |= {"num_actions": 12, "num_obs": 47} | changes
    return save(Path("go2.yaml"), {k: v for k, v in config.items() if v is not None})


def gym_terms(now, action, step, period=0.8, names=NEWTON):
    angle = 2 * np.pi * step * 0.02 / period
    return {
        "ang_vel": now.spin / 4,
        "gravity": now.gravity,
        "cmd": now.command * [2, 2, 0.25],
        "dof_pos": (now.angles - listed(POSE, names)) * 1.5,
        "dof_vel": now.speeds / 20,
        "action": action,
        "phase": [np.sin(angle), np.cos(angle)],
    }


SIMULATED = {"control_dt": None, "simulation_dt": 0.002, "control_decimation": 10}
SIMULATED["leg_joint2motor_idx"] = None
STOCK = ["ang_vel", "gravity", "cmd", "dof_pos", "dof_vel", "action", "phase"]


@pytest.mark.parametrize(
    ("changes", "hints", "terms", "period", "names"),
    [
        ({}, {}, STOCK, 0.8, NEWTON),
        (SIMULATED | {"num_obs": 45}, {}, STOCK[:-1], 0.8, NEWTON),
        ({"cycle_time": 0.5}, {"terms": STOCK[::-1]}, STOCK[::-1], 0.5, NEWTON),
        (
            {"mujoco_joint_names": NEWTON, "model_joint_names": PHYSX},
            {"gait_period": 0.3},
            STOCK,
            0.3,
            PHYSX,
        ),
    ],
    ids=["real", "simulated", "reordered", "named"],
)
def test_unitree_rl_gym(changes, hints, terms, period, names):
    def observe(now, action, step):
        values = gym_terms(now, action, step, period, names)
        return np.concatenate([values[term] for term in terms])

    description = describe(gym_config(**changes), **hints)
    assert_rollout(description, names, observe)
    assert (description.rate_hz, description.commands[0]) == (50, (-0.8, 0.8))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"num_obs": 48}, "linear velocity"),
        ({"num_obs": 235}, "num_obs is 235, but the terms add up to 47"),
        ({"num_actions": 10}, "num_actions is 10"),
        ({"cmd_scale": None}, "cmd_scale is missing"),
        ({"control_dt": None}, "control_dt is missing"),
        ({"simulation_dt": 0.005, "control_decimation": 10}, "make 0.05"),
    ],
)
def test_a_gym_config_that_does_not_add_up(changes, cause):
    with pytest.raises(InputError, match=cause):
        describe(gym_config(**changes))


def test_a_forks_own_keys_are_named():
    assert "has no action_filter." in " ".join(describe(gym_config(action_filter=0.8)).notes)


def written(**changes):
    """As mjlab's exporter writes it."""
    values = {"joint_stiffness": STIFFNESS, "joint_damping": DAMPING}
    values |= {"default_joint_pos": POSE, "action_scale": SCALE}
    return {
        **{key: ",".join(f"{x:.3f}" for x in listed(each, PHYSX)) for key, each in values.items()},
        "joint_names": ",".join(PHYSX),
        "observation_names": "base_ang_vel,projected_gravity,command,joint_pos,joint_vel,actions,"
        "phase",
        **changes,
    }


def deploy(found, **hints):
    path = save(Path("deploy.yaml"), foreign.deploy({}))
    return ConfigReader(path, robot(), Hints(**hints), found).describe()


@pytest.mark.parametrize(
    ("changes", "both_values"),
    [
        ({"action_scale": "0.5"}, r"action_scale of FL_hip_joint is 0.5; .* is 0.136719"),
        (
            {"joint_stiffness": ",".join(["40"] * 12)},
            "joint_stiffness of FL_hip_joint is 40; .* 23",
        ),
        ({"joint_damping": "[2.0]"}, "joint_damping of FL_hip_joint is 2; .* 0.6875"),
        ({"default_joint_pos": "0.04"}, "default_joint_pos of FL_hip_joint is 0.04; .* 0.03"),
        ({"joint_names": ",".join(NEWTON)}, "joints are FL_hip_joint, FL_thigh.*FL_hip_joint, FR"),
        (
            {"observation_names": "command,base_ang_vel,a,b,c,d,e"},
            "terms are command, .*; .* base_",
        ),
        ({"observation_names": "a,b,c,d,e,f"}, "terms are a, b"),
    ],
)
def test_metadata_that_contradicts_the_config_is_refused_with_both_values(changes, both_values):
    with pytest.raises(InputError, match=both_values):
        metadata.check(deploy({}), written(**changes), lambda *_: False)


def test_gains_that_the_user_gives_need_not_be_trainings():
    found = written(joint_stiffness="40")
    notes = placement.place(
        deploy(found), Keys.parse(["robot=go2", "robot.stiffness=35"]), found
    ).notes
    assert any("Checked against the network's metadata" in note for note in notes)
    with pytest.raises(InputError, match="joint_stiffness of FL_thigh_joint"):
        placement.place(
            deploy(found), Keys.parse(["robot=go2", "robot.stiffness={*hip*:35}"]), found
        )


@pytest.mark.parametrize(
    ("found", "hint", "below"), [(written(), None, 0.1), ({}, None, 0), ({}, "zero", 0.1)]
)
def test_mjlabs_clock_is_told_by_the_metadata(found, hint, below):
    description = deploy(found, clock_at_rest=hint)
    assert description.observation.readings[-1].rest_below == below
    assert any("clock_at_rest=zero" in note for note in description.notes) == (not below)


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = torch.nn.LSTM(47, 8), torch.nn.Linear(8 + 2 * 47, 12)
        self.register_buffer("h", torch.zeros(1, 1, 8))
        self.register_buffer("c", torch.full((1, 1, 8), 0.3))
        self.recent = torch.zeros(2, 47)

    def forward(self, x):
        """Its memory is written in each of the ways that exporters have."""
        out, (h, c) = self.cell(x[None], (self.h, self.c))
        self.h[:] = h
        self.c = c
        self.recent[0] = self.recent[1].clone()
        self.recent[1:] = x
        return self.head(torch.cat([out[0], self.recent.reshape(1, -1)], dim=1)) / 4


def test_a_recurrent_script_with_a_clock_that_rests_becomes_a_bundle(monkeypatch):
    monkeypatch.setattr(check, "STEPS", 20)
    network = Recurrent().requires_grad_(False)
    torch.jit.script(network).save("motion.pt")
    words = "network=motion.pt", f"config={gym_config()}", "robot=go2", "clock_at_rest=zero"
    brief = "episodes=1", "task.episode_seconds=0.2"
    assert realward("import", *words, *brief, "c=true", "out=bundle") == 0
    assert "The network's memory is its h and c and recent." in result_of("bundle")["notes"]
    bundle, random, action = Bundle.load("bundle"), np.random.default_rng(0), np.zeros(12)
    runner, (target,) = PolicyRunner(bundle), bundle.manifest.outputs
    for step, command in enumerate([[0, 0, 0], [0.07, 0, 0.07], [0.07, -0.08, 0], [0, 0, 1]] * 4):
        channels = foreign.random_channels(random, target.labels)
        channels["velocity_command"] = np.array(command, np.float32)
        terms = gym_terms(foreign.Sensed(channels, target.labels, NEWTON), action, step)
        terms["phase"] = np.multiply(terms["phase"], step % 4 > 1)
        action = network(torch.tensor(np.concatenate([*terms.values()])).float()[None])[0].numpy()
        expected = target.clip(listed(POSE, NEWTON) + action * listed(SCALE, NEWTON))
        np.testing.assert_allclose(runner.step(channels)["joint_target"], expected, atol=1e-5)


class WritesAFile(torch.nn.Module):
    def forward(self, x):
        torch.save(x, "ran")
        return x[:, :12]


class WritesOnLoading(torch.nn.Module):
    def forward(self, x):
        return x[:, :12]

    @torch.jit.export
    def __getstate__(self):
        return self.training

    @torch.jit.export
    def __setstate__(self, state: bool):
        self.training = state
        torch.save(torch.zeros(1), "ran")


class Samples(torch.nn.Module):
    def forward(self, x):
        return x[:, :12] + torch.randn(12)


class Counts(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x[:, :12] * self.steps


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (WritesAFile, "not run.* aten::save"),
        (WritesOnLoading, "not run.* __setstate__"),
        (Samples, "not run.* aten::randn"),
        (Counts, "changes its steps"),
    ],
)
def test_a_script_that_does_more_than_compute_is_refused(module, cause):
    torch.jit.script(module()).save("policy.pt")
    Path("ran").unlink(missing_ok=True)  # saving tries its __getstate__ and __setstate__ out
    with pytest.raises(InputError, match=cause):
        open_network(Path("policy.pt"), describe(gym_config()))
    assert not Path("ran").exists()


def test_a_call_in_a_default_argument_is_refused_before_loading():
    torch.jit.script(Samples()).save("plain.pt")
    with zipfile.ZipFile("plain.pt") as plain, zipfile.ZipFile("policy.pt", "w") as edited:
        for name in plain.namelist():
            edited.writestr(
                name, plain.read(name).replace(b"x: Tensor)", b"x: Tensor=torch.ones([1]))")
            )
    with pytest.raises(InputError, match=r"call of torch\.ones"):
        open_network(Path("policy.pt"), describe(gym_config()))
