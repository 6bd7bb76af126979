"""Which settings class stands behind each `kind` of each config group.

Configs name kinds, never import paths, so a stored config cannot make Realward run other code.
"""

import importlib
from collections.abc import Iterable

from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Component

_SIM = "realward_sim.interfaces:SimSettings"
# Built-in kinds are given as text, so that an engine is imported only when it is used.
_KINDS: dict[str, dict[str, str | type[Component]]] = {
    "task": {
        "quadrotor": "realward_sim.quadrotor.task:QuadrotorTaskSettings",
        "legged": "realward_sim.legged.task:LeggedTaskSettings",
        "driving": "realward_sim.driving.task:DrivingTaskSettings",
        "traffic": "realward_sim.driving.learned_traffic.task:TrafficTaskSettings",
        "gym": "realward_sim.gym.task:GymTaskSettings",
        "arm": "realward_sim.arm.task:ArmTaskSettings",
        "isaaclab": "realward_sim.isaac.lab:IsaacLabTaskSettings",
        "legged_gym": "realward_sim.isaac.legged_gym:LeggedGymTaskSettings",
    },
    "robot": {
        "quadrotor": "realward_sim.quadrotor.settings:QuadrotorSettings",
        "legged": "realward_sim.legged.robot:LeggedSettings",
        "car": "realward_sim.driving.settings:CarSettings",
        "arm": "realward_sim.arm.settings:ArmSettings",
        "none": "realward_sim.interfaces:Component",
    },
    "sim": {
        **{"auto": _SIM, "warp": _SIM, "mujoco": _SIM, "mujoco_warp": _SIM},
        "carla": "realward_sim.driving.carla.settings:CarlaSettings",
        "isaaclab": "realward_sim.isaac.lab:IsaacLabSettings",
    },
    "algo": {
        "ppo": "realward_policies.algorithms.ppo:PPOSettings",
        "td3": "realward_policies.algorithms.td3:TD3Settings",
        "sac": "realward_policies.algorithms.sac:SACSettings",
        "srl": "realward_policies.algorithms.srl:SRLSettings",
        "guided_sac": "realward_policies.algorithms.guided_sac:GuidedSACSettings",
        "drq": "realward_policies.algorithms.drq:DrQSettings",
        "imitation": "realward_policies.traffic.imitation:ImitationSettings",
        "rift": "realward_policies.traffic.rift:RiftSettings",
        "vla_sft": "realward_policies.vla.sft:SFTSettings",
        "vla_grpo": "realward_policies.vla.grpo:GRPOSettings",
        "vla_ppo": "realward_policies.vla.ppo:TokenPPOSettings",
    },
    "model": {
        "network": "realward_policies.networks:ModelSettings",
        "raster": "realward_policies.raster_network:RasterModelSettings",
        "planner": "realward_policies.traffic.planner:PlannerSettings",
        "vla_small": "realward_policies.vla.small:SmallSettings",
        "vla_smolvlm": "realward_policies.vla.smolvlm:SmolVLMSettings",
    },
    "teacher": {
        "none": "realward.teachers.settings:TeacherSettings",
        "expert": "realward.teachers.settings:ExpertSettings",
        "vlm": "realward.teachers.settings:VLMSettings",
        "remote": "realward.teachers.settings:RemoteSettings",
    },
    "twin": {
        "mujoco_arm": "realward_sim.arm.twin.so101:ArmTwinSettings",
        "mujoco_car": "realward_sim.driving.twin.car:CarTwinSettings",
        "mujoco_crazyflie": "realward_sim.quadrotor.twin.crazyflie:CrazyflieTwinSettings",
        "mujoco_legged": "realward_sim.legged.twin.mujoco_twin:MujocoLeggedSettings",
        "pybullet_legged": "realward_sim.legged.twin.pybullet_twin:PyBulletLeggedSettings",
    },
    "mission": {
        "chirp": "realward.rehearsal.chirp:ChirpMission",
        "drive": "realward.families.car.mission:DriveMission",
        "flight": "realward.families.quadrotor.mission:FlightMission",
        "manipulate": "realward.families.arm.mission:ManipulateMission",
        "walk": "realward.families.legged.mission:WalkMission",
    },
}
GROUPS = tuple(_KINDS)


def register(group: str, kind: str, settings: type[Component]) -> None:
    """Add a kind of your own. Call this from a module that `plugins=[...]` names."""
    if group not in _KINDS:
        raise InputError(f"There is no config group {group!r}. {suggest(group, _KINDS)}")
    if _KINDS[group].setdefault(kind, settings) is not settings:
        raise InputError(f"The {group} kind {kind!r} exists already. Choose another name.")


def settings_class(group: str, kind: str) -> type[Component]:
    if kind not in _KINDS[group]:
        raise InputError(
            f"There is no {group} of the kind {kind!r}. {suggest(kind, _KINDS[group])} "
            "For a kind of your own, name its module in plugins=[...]."
        )
    found = _KINDS[group][kind]
    if isinstance(found, str):
        module, name = found.split(":")
        loaded: type[Component] = getattr(importlib.import_module(module), name)
        return loaded
    return found


def load_plugins(modules: Iterable[str]) -> None:
    """`isaaclab:MODULE` is imported later, once Isaac Lab has started."""
    for plugin in modules:
        module = plugin.removeprefix("isaaclab:")
        if not all(part.isidentifier() for part in module.split(".")):
            raise InputError(f"plugins: {module!r} is not a module name, such as my_lab.tasks.")
        if module != plugin:
            from realward_sim.isaac.launch import import_once_started

            import_once_started(module)
            continue
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise InputError(
                f"plugins: cannot import {module!r} ({error}). Install it, or set PYTHONPATH."
            ) from None
