"""The arm's twin and a scripted policy for it, with no trained policy and no Hydra."""

import functools

import numpy as np
import yaml

from helpers import ROOT
from realward_hardware.manifest import Manifest
from realward_hardware.robots import arm
from realward_sim.arm import demonstrator
from realward_sim.arm.model import BOWL, ZONE
from realward_sim.arm.settings import SKILLS, ArmSettings
from realward_sim.arm.twin.so101 import ArmTwinSettings


@functools.cache
def config(name):
    return yaml.safe_load((ROOT / "configs" / f"{name}.yaml").read_text())


def default_twin(seed=0, **changes):
    trained = {"task": config("task/arm"), "instructions": "trained", "sentence": None}
    settings = ArmTwinSettings(**config("twin/arm/mujoco") | trained | changes)
    return settings.build(ArmSettings(**config("robot/so101")), seed)


def chunked(steps, decision_steps):
    chunk = arm.Channel(arm.JOINT_TARGET.name, (steps, 6), "rad", labels=arm.JOINTS)
    sizes = {"chunk_steps": steps, "decision_steps": decision_steps}
    return Manifest("so101", "arm", 30.0, (arm.JOINT_POSITION,), (chunk,), 0, **sizes)


def demonstrating(twin):
    """Chunks of one step, from the encoders' angles and the objects' true places."""

    def think(seen):
        layout = twin.layout
        thing = twin.truth()["qpos"][6:].reshape(-1, 7)[layout.named, :3]
        goal = {"push": layout.mocap_pos[ZONE], "place": layout.mocap_pos[BOWL]}
        skill = np.array([name == layout.skill for name in SKILLS], float)
        rows = (seen["joint_position"], thing, goal.get(layout.skill, thing), skill)
        return {"joint_target": demonstrator.targets(*(np.float64(row[None]) for row in rows))}

    return think
