"""Legged robots, and the Unitree Go2."""

from realward.families import Family, RealRobot
from realward.installation import compiled, library

FAMILY = Family(
    "legged",
    kinds={
        "task": {
            "legged": "realward_sim.legged.task:LeggedTaskSettings",
            "legged_gym": "realward_sim.isaac.legged_gym:LeggedGymTaskSettings",
        },
        "robot": {"legged": "realward_sim.legged.robot:LeggedSettings"},
        "twin": {
            "mujoco_legged": "realward_sim.legged.twin.mujoco_twin:MujocoLeggedSettings",
            "pybullet_legged": "realward_sim.legged.twin.pybullet_twin:PyBulletLeggedSettings",
        },
        "mission": {"walk": f"{__name__}.mission:WalkMission"},
    },
    robots={
        "go2": RealRobot(
            "go2.launch.xml",
            wiring=f"{__name__}.wiring:Go2Wiring",
            scenario=f"{__name__}.scenario:Walk",
            chirp=f"{__name__}.chirp:Go2Rig",
        )
    },
    experiment="go2",
    experiment_for={"task=legged_gym": "legged_gym"},
    watch=f"{__name__}.watch:WalkWatch",
    fit_model=f"{__name__}.fit_model:LeggedModel",
    checks={
        "Go2 driver": library("cyclonedds", "go2"),
        "PyBullet twin": library("pybullet", "pybullet"),
        "Terrain scans": compiled("open3d", "scan"),
    },
    on_demand=("velocity_command", "height_scan"),
    gym_ids={"realward/Go2-v0": "go2", "realward/Go2Rough-v0": "go2_rough", "realward/G1-v0": "g1"},
    path_keys=("robot.model", "twin.model", "task.terrain.scan"),
)
