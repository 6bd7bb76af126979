"""Arms that follow instructions, and the SO-101."""

from realward.families import Family, RealRobot, Verb
from realward.installation import compiled

FAMILY = Family(
    "arm",
    kinds={
        "task": {"arm": "realward_sim.arm.task:ArmTaskSettings"},
        "robot": {"arm": "realward_sim.arm.settings:ArmSettings"},
        "twin": {"mujoco_arm": "realward_sim.arm.twin.so101:ArmTwinSettings"},
        "mission": {"manipulate": f"{__name__}.mission:ManipulateMission"},
    },
    robots={
        "so101": RealRobot(
            "so101.launch.xml",
            wiring=f"{__name__}.wiring:So101Wiring",
            scenario=f"{__name__}.scenario:Manipulate",
            chirp=f"{__name__}.chirp:So101Rig",
        )
    },
    experiment="vla_sft",
    watch=f"{__name__}.watch:ArmWatch",
    fit_model=f"{__name__}.fit_model:ArmModel",
    migrate_fit=f"{__name__}.supply:separate_supply",
    checks={"Arm": compiled("pyarrow", "arm")},
    verbs={
        "demonstrate": Verb(
            f"{__name__}.demonstrate",
            "record the arm's scripted demonstrator as a LeRobot dataset",
        )
    },
    path_keys=("algo.recording.calibration", "task.encoder", "serial_port"),
    text_keys=("task.sentence", "twin.sentence"),
    key_aliases={"task.sentence": "twin.sentence"},
    terminates_on_success=True,
    prepare_run=f"{__name__}.requests:noted",
    wrap_controller="realward_sim.arm.holding:within_repertoire",
)
