"""Configs as other trainers write them, and their observation pipelines written again by hand."""

from collections import deque

import numpy as np
import torch
import yaml

PARTS = ("hip", "thigh", "calf")
MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in PARTS]
NEWTON = [f"{leg}_{part}_joint" for leg in ("FL", "FR", "RL", "RR") for part in PARTS]
PHYSX = [f"{leg}_{part}_joint" for part in PARTS for leg in ("FL", "FR", "RL", "RR")]
# Each joint differs from every other, so that any mix-up shows.
POSE = {n: round((0.0, 0.8, -1.6)[i % 3] + 0.01 * i, 2) for i, n in enumerate(MOTORS)}
STIFFNESS = {name: 20.0 + i for i, name in enumerate(MOTORS)}
DAMPING = {name: 0.5 + i / 16 for i, name in enumerate(MOTORS)}
SCALE = {name: 0.125 + i / 256 for i, name in enumerate(MOTORS)}
MDP = "isaaclab.envs.mdp"


def listed(values, names):
    return [values[name] for name in names]


def save(path, content):
    """Like Isaac Lab's dump, it tags tuples and slices."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.dump(content, sort_keys=False))
    return path


def rl_sar(folder, **changes):
    base = {"dt": 0.005, "decimation": 4, "joint_names": MOTORS, "joint_mapping": list(range(12))}
    save(folder / "go2/base.yaml", {"go2": base | {"default_dof_pos": [0.0] * 12}})
    config = {
        "num_observations": 45,
        "observations": ["commands", "ang_vel", "gravity_vec", "dof_pos", "dof_vel", "actions"],
        "observations_history": [],
        "observations_history_priority": "time",
        "clip_obs": 0.9,
        "clip_actions_lower": [-1.5] * 12,
        "clip_actions_upper": [1.0 + i / 10 for i in range(12)],
        "rl_kp": listed(STIFFNESS, PHYSX),
        "rl_kd": listed(DAMPING, PHYSX),
        "action_scale": listed(SCALE, PHYSX),
        "wheel_indices": [],
        "ang_vel_scale": 0.25,
        "dof_pos_scale": 1.5,
        "dof_vel_scale": 0.05,
        "commands_scale": [2.0, 2.0, 0.25],
        "default_dof_pos": listed(POSE, PHYSX),
        "joint_mapping": [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8],
    }
    return save(folder / "go2/mine/config.yaml", {"go2/mine": config | changes})


def deploy(switches):
    def term(scale, clip=None, **params):
        return {"params": params, "clip": clip, "scale": scale, "history_length": 3}

    ranges = {"lin_vel_x": [-0.5, 1.5], "lin_vel_y": [-0.3, 0.3], "ang_vel_z": [-0.2, 0.2]}
    return {
        "joint_ids_map": [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8],
        "step_dt": 0.025,
        "stiffness": listed(STIFFNESS, MOTORS),
        "damping": listed(DAMPING, MOTORS),
        "default_joint_pos": listed(POSE, PHYSX),
        "commands": {"base_velocity": {"ranges": ranges | {"heading": None}}},
        "actions": {
            "JointPositionAction": {
                "clip": None,
                "joint_names": [".*"],
                "scale": listed(SCALE, PHYSX),
                "offset": listed(POSE, PHYSX),
                "joint_ids": slice(None),
            }
        },
        "observations": {
            **switches,
            "base_ang_vel": term([0.2, 0.3, 0.4], [-0.5, 0.5]),
            "projected_gravity": term([1.0] * 3),
            "velocity_commands": term([1.0] * 3, command_name="base_velocity"),
            "joint_pos_rel": term([1.0] * 12),
            "joint_vel_rel": term([0.05] * 2, asset_cfg={"joint_ids": [9, 2]}),
            "last_action": term([1.0] * 12),
            "gait_phase": term([1.0] * 2, period=0.35),
        },
    }


def env_term(function, scale=None, clip=None, history_length=0, **params):
    options = {"scale": scale, "clip": clip, "history_length": history_length, "modifiers": None}
    return {"func": f"{MDP}.observations:{function}", "params": params, **options}


def isaac_env(version=2, **terms):
    """Its own terms come first, then `terms`, which may also be options of the group."""
    level = (1.0, 0.0, 0.0, 0.0) if version == 2 else (0.0, 0.0, 0.0, 1.0)
    on_base = {"prim_path": "{ENV_REGEX_NS}/Robot/base"}
    actuator = {"joint_names_expr": [".*"], "stiffness": STIFFNESS, "damping": DAMPING}
    ranges = {"lin_vel_x": (-0.5, 1.5), "lin_vel_y": (-0.3, 0.3), "ang_vel_z": (-0.2, 0.2)}
    return {
        "sim": {"dt": 0.005, "physx" if version == 2 else "physics": {}},
        "decimation": 4,
        "scene": {
            "robot": {
                "init_state": {"joint_pos": POSE, "joint_vel": {".*": 0.0}},
                "actuators": {"legs": actuator},
            },
            "imu": {**on_base, "offset": {"pos": (0.0, 0.0, 0.0), "rot": level}},
            "height_scanner": {
                **on_base,
                "offset": {"pos": (0.0, 0.0, 20.0), "rot": level},
                "ray_alignment": "yaw",
                "pattern_cfg": {"resolution": 0.1, "size": [1.6, 1.0], "ordering": "xy"},
            },
        },
        "observations": {
            "policy": {
                "concatenate_terms": True,
                "history_length": None,
                "base_lin_vel": None,
                "spin": env_term("base_ang_vel", 0.25, (-0.5, 0.5)),
                "gravity": env_term("projected_gravity"),
                "commands": env_term("generated_commands", command_name="base_velocity"),
                "joint_pos": env_term("joint_pos_rel", history_length=2),
                "joint_vel": env_term("joint_vel_rel", 0.05),
                "actions": env_term("last_action"),
                **terms,
            }
        },
        "actions": {
            "joint_pos": {
                "class_type": f"{MDP}.actions.joint_actions:JointPositionAction",
                "joint_names": [".*"],
                "scale": SCALE,
                "offset": 0.0,
                "use_default_offset": True,
                "clip": {".*_hip_joint": (-0.1, float("inf"))},
            }
        },
        "commands": {"base_velocity": {"class_type": "a:UniformVelocityCommand", "ranges": ranges}},
    }


def descriptors(version=2, history=None):
    """Of `isaac_env` on PhysX. Version 3 has no gains for its explicit actuators."""

    def term(name, size, scale=None, clip=None, steps=0, **fields):
        overloads = {"scale": scale, "clip": clip, "history_length": history or steps}
        overloads |= {"delay_max_lag": 0} if version == 3 else {}
        path = f"{MDP}.observations.{name}"
        return {"name": name, "full_path": path, "shape": [size], "overloads": overloads, **fields}

    pose, zeros = listed(POSE, PHYSX), [0.0] * 12
    terms = [
        term("base_ang_vel", 3, 0.25, [-0.5, 0.5]),
        term("projected_gravity", 3),
        term("generated_commands", 3),
        term("joint_pos_rel", 12, steps=2, joint_names=PHYSX, joint_pos_offsets=pose),
        term("joint_vel_rel", 12, 0.05, joint_names=PHYSX, joint_vel_offsets=zeros),
        term("last_action", 12),
    ]
    action = {
        "name": "joint_position_action",
        "full_path": f"{MDP}.actions.joint_actions.JointPositionAction",
        "shape": [12],
        "joint_names": PHYSX,
        "scale": listed(SCALE, PHYSX),
        "offset": pose,
        "clip": [[-0.1 if "hip" in name else -np.inf, np.inf] for name in PHYSX],
    }
    robot = {
        "joint_names": PHYSX,
        "default_joint_pos": pose,
        "default_joint_stiffness": listed(STIFFNESS, PHYSX) if version == 2 else zeros,
        "default_joint_damping": listed(DAMPING, PHYSX) if version == 2 else zeros,
    }
    return {
        "actions": [action],
        "articulations": {"robot": robot},
        "observations": {"policy": terms},
        "scene": {"physics_dt": 0.005, "dt": 0.02, "decimation": 4},
    }


def product(a, b):
    """Of quaternions w, x, y, z."""
    return np.r_[a[0] * b[0] - a[1:] @ b[1:], a[0] * b[1:] + b[0] * a[1:] + np.cross(a[1:], b[1:])]


def into_frame(quaternion, vector):
    return product(product(quaternion * [1, -1, -1, -1], np.r_[0, vector]), quaternion)[1:]


class Sensed:
    """One step's channels, as a pipeline with the joint order `names` sees them."""

    def __init__(self, channels, labels, names):
        order = [list(labels).index(name) for name in names]
        self.channels, self.orientation = channels, channels["orientation"]
        self.spin, self.command = channels["angular_velocity"], channels["velocity_command"]
        self.gravity = into_frame(self.orientation, [0, 0, -1])
        self.angles = channels["joint_position"][order]
        self.speeds = channels["joint_velocity"][order]


class History:
    """Steps of lists of terms. `ages` count back from the newest."""

    def __init__(self, ages, by_time, zeros):
        self.ages, self.by_time, self.zeros = ages, by_time, zeros
        self.steps = deque(maxlen=max(ages) + 1)

    def __call__(self, terms):
        while len(self.steps) < self.steps.maxlen:
            self.steps.append([0 * term for term in terms] if self.zeros else terms)
        self.steps.appendleft(terms)
        rows = [self.steps[age] for age in self.ages]
        rows = rows if self.by_time else zip(*rows, strict=True)
        return np.concatenate([term for row in rows for term in row])


def random_channels(random, labels):
    orientation = random.normal(size=4)
    channels = {
        "orientation": orientation / np.linalg.norm(orientation),
        "angular_velocity": random.normal(size=3),
        "joint_position": listed(POSE, labels) + random.normal(size=12) / 2,
        "joint_velocity": random.normal(size=12) * 10,
        "velocity_command": random.uniform(-1, 1, 3),
        "height_scan": random.uniform(-1, 2, (17, 11)),
    }
    return {name: value.astype(np.float32) for name, value in channels.items()}


def perceptron(inputs, outputs=12):
    layers = torch.nn.Linear(inputs, 16), torch.nn.ELU(), torch.nn.Linear(16, outputs)
    with torch.no_grad():
        layers[2].weight *= 8  # so that actions reach their clips
    return torch.nn.Sequential(*layers).requires_grad_(False)
