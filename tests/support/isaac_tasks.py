"""Variants of Isaac Lab 3.0's Go2 tasks, for `plugins=[isaaclab:isaac_tasks]`.

Their observations have no noise, so that Isaac Lab's own actions can be reproduced.
"""

import gymnasium
from isaaclab.envs import mdp
from isaaclab.managers import ObservationGroupCfg, ObservationTermCfg, SceneEntityCfg
from isaaclab.sensors import ImuCfg, PvaCfg
from isaaclab.utils import configclass
from isaaclab_tasks.core.velocity.config.go2.flat_env_cfg import UnitreeGo2FlatEnvCfg
from isaaclab_tasks.core.velocity.config.go2.rough_env_cfg import UnitreeGo2RoughEnvCfg

BASE = "{ENV_REGEX_NS}/Robot/base"
BACKWARDS = SceneEntityCfg(
    "robot", joint_names=[".*_calf_joint", "R.*_thigh_joint", "FR_hip_joint"], preserve_order=True
)


@configclass
class Privileged(ObservationGroupCfg):
    velocity = ObservationTermCfg(func=mdp.base_lin_vel)
    height = ObservationTermCfg(func=mdp.base_pos_z)


@configclass
class ShuffledGo2(UnitreeGo2FlatEnvCfg):
    """PhysX's joint order, real IMU sensors, and a scale, a clip or a history on most terms."""

    def __post_init__(self):
        super().__post_init__()
        self.episode_length_s = 1.0
        self.scene.robot.joint_ordering = "physx"
        self.scene.imu, self.scene.pva = ImuCfg(prim_path=BASE), PvaCfg(prim_path=BASE)
        self.actions.joint_pos.scale = {".*_hip_joint": 0.1, ".*_thigh_joint": 0.2, ".*calf.*": 0.3}
        self.actions.joint_pos.clip = {"F.*_thigh_joint": (0.75, 0.85)}
        self.observations.critic = Privileged()
        policy = self.observations.policy
        policy.enable_corruption, policy.base_lin_vel = False, None
        policy.base_ang_vel = ObservationTermCfg(func=mdp.imu_ang_vel, scale=0.25, history_length=3)
        policy.projected_gravity = ObservationTermCfg(func=mdp.pva_projected_gravity)
        policy.velocity_commands.scale = (2.0, 1.5, 0.25)
        policy.joint_vel.clip, policy.joint_vel.scale = (-2.0, 3.0), 0.05
        policy.actions.history_length = 2
        policy.some_joints = ObservationTermCfg(func=mdp.joint_pos, params={"asset_cfg": BACKWARDS})
        policy.turn = ObservationTermCfg(func=mdp.root_quat_w, params={"make_quat_unique": True})


@configclass
class BumpyGo2(UnitreeGo2RoughEnvCfg):
    """One tile of boxes under the height scanner."""

    def __post_init__(self):
        super().__post_init__()
        self.episode_length_s = 1.0
        terrain = self.scene.terrain
        tiles = terrain.terrain_generator
        terrain.visual_material = self.scene.sky_light = None  # these are not local
        tiles.num_rows, tiles.num_cols, tiles.border_width = 1, 1, 1.0
        tiles.sub_terrains = {"boxes": tiles.sub_terrains["boxes"]}
        tiles.sub_terrains["boxes"].platform_width = 0.3
        policy = self.observations.policy
        policy.enable_corruption, policy.base_lin_vel = False, None


for config in (ShuffledGo2, BumpyGo2):
    gymnasium.register(
        config.__name__,
        entry_point="isaaclab.envs:ManagerBasedRLEnv",
        kwargs={"env_cfg_entry_point": config},
    )
