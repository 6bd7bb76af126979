"""A velocity task in 2.3's conventions: plain tensors, w first, joints breadth first."""

import re
from dataclasses import dataclass, field
from types import SimpleNamespace as Fields

import gymnasium
import numpy as np
import torch
from isaaclab import events

JOINTS = [
    f"{leg}_{part}_joint" for part in ("hip", "thigh", "calf") for leg in ("FL", "FR", "RL", "RR")
]
POSE = torch.tensor([0.1, -0.1] * 2 + [0.8] * 4 + [-1.5] * 4)
ROBOT, IMU = Fields(name="robot", joint_ids=slice(None)), Fields(name="imu")


@dataclass
class SceneConfig:
    num_envs: int = 4096


@dataclass
class Config:
    scene: SceneConfig = field(default_factory=SceneConfig)
    seed: int | None = None
    decimation: int = 4
    episode_length_s: float = 0.1
    is_finite_horizon: bool = False
    imu_rot: tuple = (1.0, 0.0, 0.0, 0.0)
    odd_term: bool = False


def stock(item):
    item.__module__ = "isaaclab.envs.mdp.stand_in"
    return item


@stock
def imu_ang_vel(env, asset_cfg=IMU):
    return env.data.root_ang_vel_b


@stock
def root_quat_w(env, make_quat_unique=False, asset_cfg=ROBOT):
    return env.data.root_quat_w


@stock
def joint_pos_rel(env, asset_cfg=ROBOT):
    return env.data.joint_pos - POSE


@stock
def generated_commands(env, command_name=None):
    return env.command.command


def foot_warmth(env):
    return env.data.joint_vel


@stock
class JointPositionAction:
    action_dim = 12
    cfg = Fields(
        asset_name="robot", joint_names=[".*"], preserve_order=False, scale=0.25, offset=0.0,
        use_default_offset=True, clip=None,
    )  # fmt: skip


class UniformVelocityCommand:
    cfg = Fields(ranges=Fields(lin_vel_x=(-1, 1), lin_vel_y=(-0.5, 0.5), ang_vel_z=(-1, 1)))


class Scene(dict):
    @property
    def articulations(self):
        return {"robot": self["robot"]}


def find_joints(patterns, preserve_order=False):
    names = [joint for joint in JOINTS if any(re.fullmatch(p, joint) for p in patterns)]
    return [JOINTS.index(name) for name in names], names


def robot(data):
    start = {".*L_hip_joint": 0.1, ".*R_hip_joint": -0.1, ".*thigh.*": 0.8, ".*calf.*": -1.5}
    motors = Fields(
        joint_names_expr=[".*"], stiffness={".*calf.*": 40, ".*h[i].*": 25}, damping=0.5
    )
    config = Fields(
        prim_path="/World/envs/env_.*/Robot",
        init_state=Fields(joint_pos=start, joint_vel={".*": 0.0}),
        actuators={"legs": motors},
    )
    return Fields(
        joint_names=JOINTS, body_names=["base"], find_joints=find_joints, data=data, cfg=config
    )


class Go2(gymnasium.Env):
    device, step_dt, physics_dt = "cpu", 0.02, 0.005
    single_action_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,))

    def __init__(self, cfg, **_):
        assert events[-1] in ("app", "stage"), "the last environment's stage is still there"
        events.append("env")
        self.cfg, self.num_envs = cfg, cfg.scene.num_envs
        self.max_episode_length = round(cfg.episode_length_s / self.step_dt)
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)
        unset = torch.zeros(1, 12)  # explicit actuators leave the simulator's own gains at 0
        limits = torch.tensor([-3.0, 3.0]).expand(1, 12, 2)
        self.data = Fields(joint_pos_limits=limits, joint_stiffness=unset, joint_damping=unset)
        self.command = UniformVelocityCommand()
        self._draw()
        mount = Fields(prim_path="/World/envs/env_.*/Robot/base", offset=Fields(rot=cfg.imu_rot))
        self.scene = Scene(robot=robot(self.data), imu=Fields(cfg=mount))
        self._terms = {
            "gyro": imu_ang_vel, "turn": root_quat_w, "joints": joint_pos_rel,
            "command": generated_commands, **({"feet": foot_warmth} if cfg.odd_term else {}),
        }  # fmt: skip
        plain = {"params": {}, "scale": None, "clip": None, "modifiers": None, "history_length": 0}
        configs = [Fields(func=f, flatten_history_dim=True, **plain) for f in self._terms.values()]
        self.observation_manager = Fields(
            active_terms={"policy": list(self._terms)},
            _group_obs_term_cfgs={"policy": configs},
            group_obs_term_dim={"policy": [f(self).shape[1:] for f in self._terms.values()]},
        )
        self.action_manager = Fields(
            active_terms=["legs"], get_term=lambda _: JointPositionAction()
        )
        self.command_manager = Fields(active_terms=["go"], get_term=lambda _: self.command)

    def reset(self, seed=None, options=None):
        torch.manual_seed(seed)
        self.episode_length_buf[:] = 0
        self._draw()
        return self._observe(), {}

    def step(self, action):
        self.targets = POSE + 0.25 * action
        self.episode_length_buf += 1
        timed_out = self.episode_length_buf >= self.max_episode_length
        fallen = action[:, 0] > 50
        self.episode_length_buf[timed_out | fallen] = 0
        self._draw()
        log = {"Episode_Reward/still": torch.tensor(0.5), "Curriculum/level": 2}
        return self._observe(), -action.square().mean(dim=1), fallen, timed_out, {"log": log}

    def close(self):
        events.append("close")

    def _draw(self):
        data, count = self.data, self.num_envs
        data.root_quat_w = torch.nn.functional.normalize(torch.randn(count, 4))
        data.root_ang_vel_b, self.command.command = torch.randn(2, count, 3)
        data.joint_pos, data.joint_vel = POSE + 0.1 * torch.randn(2, count, 12)

    def _observe(self):
        policy = torch.cat([term(self) for term in self._terms.values()], dim=1)
        # Not concatenated, as a group may be.
        return {"policy": policy, "critic": {"age": self.episode_length_buf, "all": policy}}
