"""Describes a manager-based Isaac Lab task's observation and action terms, as JSON.

The layout is that of Isaac Lab's IO descriptors. Its own export is not used: that is deprecated,
leaves out the terms that it does not know, and gives zero gains for explicit actuators. Poses and
gains come from the config, since the live ones may have been randomised.
"""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from realward_sim.isaac import launch

NO_BOUND = 1e30  # JSON has no infinity
STOCK_MODULE = "isaaclab.envs.mdp."
POSITION_ACTION = "joint_position_action"
VELOCITY_COMMANDS = {"UniformVelocityCommand", "NormalVelocityCommand"}
VELOCITY_AXES = ("lin_vel_x", "lin_vel_y", "ang_vel_z")
Description = dict[str, Any]


def tensor_of(value: Any) -> Tensor:
    """Return an asset's data as a tensor; Isaac Lab 3.0 wraps it, and 2.3 does not."""
    return getattr(value, "torch", value)


def robot_name(env: Any) -> str:
    """Return the scene's name for the asset that the first action term drives."""
    manager = env.action_manager
    return manager.get_term(manager.active_terms[0]).cfg.asset_name


def is_velocity_command(term: Any) -> bool:
    """Return whether a command term is, or extends, a stock velocity command."""
    return any(kind.__name__ in VELOCITY_COMMANDS for kind in type(term).__mro__)


def describe(env: Any, group: str) -> Description:
    """Describe an observation group, the actions and the robot of a manager-based task."""
    manager, robot = env.observation_manager, robot_name(env)
    parts = zip(
        manager.active_terms[group],
        manager._group_obs_term_cfgs[group],  # the only copies whose joints are resolved
        manager.group_obs_term_dim[group],
        strict=True,
    )
    articulations = {
        name: _articulation(asset)
        for name, asset in env.scene.articulations.items()
        if name == robot
    }
    time_major = getattr(manager, "_group_obs_time_major", {}).get(group)
    return {
        "observations": {"policy": [_observation(env, *part, articulations) for part in parts]},
        "history_order": "time" if time_major else "term",
        "w_last": launch.is_release_3(),  # of its quaternions
        "actions": [_action(env, name, articulations) for name in env.action_manager.active_terms],
        "articulations": articulations,
        "scene": {
            "physics_dt": env.physics_dt,
            "dt": env.step_dt,
            "decimation": env.cfg.decimation,
        },
    }


def _by_joint(given: Any, joints: Sequence[str], otherwise: Any) -> list[Any]:
    """Expand one value for all joints, or values by regular expression, to a list."""
    if not isinstance(given, Mapping):
        return [given] * len(joints)
    return [
        next((value for key, value in given.items() if re.fullmatch(key, joint)), otherwise)
        for joint in joints
    ]


def _finite(values: Any) -> Any:
    return np.clip(np.asarray(values, float), -NO_BOUND, NO_BOUND).tolist()


def _articulation(asset: Any) -> Description:
    joints, start = list(asset.joint_names), asset.cfg.init_state
    return {
        "joint_names": joints,
        "default_joint_pos": _finite(_by_joint(start.joint_pos, joints, 0)),
        "default_joint_vel": _finite(_by_joint(start.joint_vel, joints, 0)),
        "default_joint_pos_limits": _finite(tensor_of(asset.data.joint_pos_limits)[0].tolist()),
        "default_joint_stiffness": _gains(asset, "stiffness"),
        "default_joint_damping": _gains(asset, "damping"),
    }


def _gains(asset: Any, kind: str) -> list[float]:
    """Each joint's gain from its actuator's config, or else from the asset's own drive."""
    own = tensor_of(getattr(asset.data, f"joint_{kind}"))[0].tolist()
    gains = dict(zip(asset.joint_names, own, strict=True))
    for actuator in asset.cfg.actuators.values():
        if (given := getattr(actuator, kind)) is not None:
            joints = asset.find_joints(actuator.joint_names_expr)[1]
            gains.update(zip(joints, _by_joint(given, joints, 0), strict=True))
    return _finite(list(gains.values()))


def _path(function: Any) -> tuple[str, str]:
    named = function if hasattr(function, "__name__") else type(function)
    return named.__name__, f"{named.__module__}.{named.__name__}"


def _observation(
    env: Any, term: str, config: Any, shape: Sequence[int], robots: Mapping[str, Description]
) -> Description:
    name, path = _path(config.func)
    frames = max(config.history_length, 1)
    entry: Description = {
        "name": name,
        "full_path": path,
        "term": term,
        "shape": [int(np.prod(shape)) // frames],
        "overloads": {
            "scale": None if config.scale is None else config.scale.tolist(),
            "clip": _finite(config.clip) if config.clip else None,
            "history_length": config.history_length,
            "flatten_history_dim": config.flatten_history_dim,
            "delay_max_lag": getattr(config, "delay_max_lag", None),
        },
    }
    if config.modifiers:
        return entry | {"unsupported": "it has modifiers"}
    if frames > 1 and not config.flatten_history_dim:
        return entry | {"unsupported": "its history is not flattened"}
    defaults = {key: p.default for key, p in inspect.signature(config.func).parameters.items()}
    arguments = defaults | config.params
    entry["params"] = {
        key: _finite(value) if isinstance(value, float) else value
        for key, value in arguments.items()
        if isinstance(value, str | int | float)
    }
    if not path.startswith(STOCK_MODULE):
        return entry  # its name says nothing of what it does, and export will refuse it
    if name == "height_scan":
        return entry | _scanner(env, env.scene[arguments["sensor_cfg"].name].cfg)
    if name == "generated_commands":
        return entry | _command(env, arguments["command_name"])
    if hasattr(arguments.get("asset_cfg"), "name"):
        return entry | _source(env, name, arguments["asset_cfg"], robots)
    return entry


def _command(env: Any, name: str) -> Description:
    term = env.command_manager.get_term(name)
    command: Description = {"name": name, "class": type(term).__name__}
    if not is_velocity_command(term):
        return {"command": command, "unsupported": f"{command['class']} is no velocity command"}
    if all(hasattr(term.cfg.ranges, axis) for axis in VELOCITY_AXES):
        command["ranges"] = {
            axis: _finite(getattr(term.cfg.ranges, axis)) for axis in VELOCITY_AXES
        }
    return {"command": command}


def _source(env: Any, name: str, entity: Any, robots: Mapping[str, Description]) -> Description:
    """The joints that a term reads, or why what it reads is not the robot's own."""
    if name.startswith(("imu_", "pva_")):
        return _mount(env, env.scene[entity.name].cfg)
    if entity.name not in robots:
        return {"unsupported": f"it reads {entity.name}, which is not the robot"}
    if not name.startswith("joint_"):
        return {}
    robot, ids = robots[entity.name], tensor_of(entity.joint_ids)
    chosen = ids.tolist() if isinstance(ids, Tensor) else ids
    fields = {
        "joint_names": "joint_names",
        "joint_pos_offsets": "default_joint_pos",
        "joint_vel_offsets": "default_joint_vel",
    }
    return {key: np.array(robot[field])[chosen].tolist() for key, field in fields.items()}


def _mount(env: Any, sensor: Any) -> Description:
    robot = env.scene[robot_name(env)]
    base = robot.body_names[0]
    if not (
        sensor.prim_path.startswith(robot.cfg.prim_path) and sensor.prim_path.endswith(f"/{base}")
    ):
        return {"unsupported": f"its sensor is at {sensor.prim_path}, not on the body {base}"}
    turn = sensor.offset.rot[:3] if launch.is_release_3() else sensor.offset.rot[1:]
    return {"unsupported": "its sensor is turned against the base"} if any(turn) else {}


def _scanner(env: Any, sensor: Any) -> Description:
    grid, keys = sensor.pattern_cfg, ("resolution", "size", "direction", "ordering")
    if type(grid).__name__ != "GridPatternCfg":
        return {"unsupported": "its rays are not a grid"}
    return _mount(env, sensor) | {
        "sensor": {
            "prim_path": sensor.prim_path,
            "offset": {"pos": _finite(sensor.offset.pos), "rot": _finite(sensor.offset.rot)},
            "ray_alignment": sensor.ray_alignment,
            "attach_yaw_only": getattr(sensor, "attach_yaw_only", None),
            "pattern_cfg": {key: np.asarray(getattr(grid, key)).tolist() for key in keys},
        }
    }


def _action(env: Any, term: str, robots: Mapping[str, Description]) -> Description:
    action = env.action_manager.get_term(term)
    kind, path = _path(action)
    name, config = re.sub("(?<=[a-z])(?=[A-Z])", "_", kind).lower(), action.cfg
    shape = [int(action.action_dim)]
    entry: Description = {"name": name, "full_path": path, "term": term, "shape": shape}
    if name != POSITION_ACTION or not path.startswith(STOCK_MODULE):
        return entry | {"unsupported": "it is not Isaac Lab's JointPositionAction"}
    if config.asset_name not in robots:
        return entry | {"unsupported": f"it drives {config.asset_name}, which is not the robot"}
    robot = robots[config.asset_name]
    driven = env.scene[config.asset_name]
    joints = list(driven.find_joints(config.joint_names, preserve_order=config.preserve_order)[1])
    places = [robot["joint_names"].index(joint) for joint in joints]
    pose = [robot["default_joint_pos"][i] for i in places]
    entry |= {
        "joint_names": joints,
        "scale": _finite(_by_joint(config.scale, joints, 1)),
        "offset": pose
        if config.use_default_offset
        else _finite(_by_joint(config.offset, joints, 0)),
        "clip": _finite(_by_joint(config.clip, joints, (-np.inf, np.inf))) if config.clip else None,
    }
    if not all(robot["default_joint_stiffness"][i] > 0 for i in places):
        entry["unsupported"] = "its actuators have no PD gains to give a driver"
    return entry
