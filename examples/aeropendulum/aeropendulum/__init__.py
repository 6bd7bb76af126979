"""The trainer's side: what Realward needs to know of this family. Its configs lie beside it."""

from pathlib import Path

from realward.families import Family, RealRobot

FAMILY = Family(
    "aeropendulum",
    kinds={
        "robot": {"aeropendulum": "aeropendulum.task:Rig"},
        "task": {"hold_angle": "aeropendulum.task:HoldAngle"},
        "twin": {"mujoco_pendulum": "aeropendulum.twin:PendulumTwinSettings"},
    },
    robots={"aeropendulum": RealRobot(Path(__file__).with_name("aeropendulum.launch.xml"))},
)
