"""Cars, with their teachers and their learned traffic."""

from realward.families import Family, RealRobot, Scripted, Verb
from realward.installation import library

FAMILY = Family(
    "car",
    kinds={
        "task": {
            "driving": "realward_sim.driving.task:DrivingTaskSettings",
            "traffic": "realward_sim.driving.learned_traffic.task:TrafficTaskSettings",
        },
        "robot": {"car": "realward_sim.driving.settings:CarSettings"},
        "sim": {"carla": "realward_sim.driving.carla.settings:CarlaSettings"},
        "teacher": {"expert": f"{__name__}.teacher_settings:ExpertSettings"},
        "twin": {"mujoco_car": "realward_sim.driving.twin.car:CarTwinSettings"},
        "mission": {"drive": f"{__name__}.mission:DriveMission"},
    },
    robots={
        "car": RealRobot(
            "car.launch.xml",
            wiring=f"{__name__}.wiring:CarWiring",
            scenario=f"{__name__}.scenario:Drive",
        )
    },
    experiment="carl",
    taught_tasks=("driving",),
    watch=f"{__name__}.watch:DriveWatch",
    fit_model=f"{__name__}.fit_model:CarModel",
    log_formats=f"{__name__}.log_formats:FORMATS",
    checks={
        "CARLA": f"{__name__}.checks:carla",
        "CommonRoad": library("commonroad-io", "commonroad"),
    },
    scripted={"expert": Scripted("carl", "realward_sim.driving.expert:Expert")},
    verbs={
        "tune": Verb(
            f"{__name__}.tune",
            "fine-tune a VLM or a CLIP model on the expert's driving, as a teacher",
        ),
        "score": Verb(
            f"{__name__}.score", "recompute the scores in a CARLA leaderboard results file"
        ),
    },
    path_keys=(
        *("task.map", "task.routes", "task.traffic", "task.recordings", "sim.resume"),
        *("mission.map", "mission.routes", "mission.traffic"),
        *("adviser_model", "adviser_url", "results"),
    ),
)
