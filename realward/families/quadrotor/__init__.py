"""Quadrotors, and the Crazyflie, whose policy runs on board."""

from realward.families import Family, RealRobot
from realward.installation import library

FAMILY = Family(
    "quadrotor",
    kinds={
        "task": {"quadrotor": "realward_sim.quadrotor.task:QuadrotorTaskSettings"},
        "robot": {"quadrotor": "realward_sim.quadrotor.settings:QuadrotorSettings"},
        "twin": {"mujoco_crazyflie": "realward_sim.quadrotor.twin.crazyflie:CrazyflieTwinSettings"},
        "mission": {"flight": f"{__name__}.mission:FlightMission"},
    },
    robots={
        "crazyflie": RealRobot(
            "crazyflie.launch.xml",
            wiring=f"{__name__}.wiring:CrazyflieWiring",
            scenario=f"{__name__}.scenario:Flight",
        )
    },
    experiment="quadrotor",
    firmware=f"{__name__}.firmware:CrazyflieFirmware",
    watch=f"{__name__}.watch:FlightWatch",
    fit_model=f"{__name__}.fit_model:QuadrotorModel",
    log_formats=f"{__name__}.log_formats:FORMATS",
    checks={
        "Crazyflie": library("cflib", "crazyflie"),
        "MCU check": f"{__name__}.checks:microcontroller",
    },
    on_demand=("target_",),
    gym_ids={"realward/Quadrotor-v0": "quadrotor", "realward/QuadrotorL2F-v0": "quadrotor_l2f"},
)
