"""A car, its twin and a town, from the shipped configs, with the rule-based expert as its pilot."""

import math

import numpy as np
import torch
import yaml

from helpers import ROOT
from realward_hardware.manifest import Manifest
from realward_sim.driving.expert import Expert
from realward_sim.driving.settings import CarSettings, Driving, Hazards
from realward_sim.driving.twin.car import CarTwinSettings


def config(name):
    return yaml.safe_load((ROOT / "configs" / f"{name}.yaml").read_text())


CAR = CarSettings(**config("robot/car"))
MANIFEST = Manifest("car", "car", 10.0, CAR.describe().inputs, CAR.describe().outputs, 0)
EMPTY = {"vehicles": 0, "pedestrians": 0, "hazards": dict.fromkeys(Hazards.model_fields)}


def driving(**changes):
    values = {k: v for k, v in config("task/driving").items() if k in Driving.model_fields}
    return Driving(**values | changes)


def twin(seed=0, **changes):
    return CarTwinSettings(**config("twin/car/mujoco") | changes).build(CAR, seed)


def orders(acceleration, steering=0.0):
    return {"acceleration": np.array([acceleration]), "steering_angle": np.array([steering])}


def expert(scene):
    commands = Expert(CAR).act({name: torch.from_numpy(v)[None] for name, v in scene.items()})
    return {name: value[0].numpy() for name, value in commands.items()}


def bend_map():
    """One lane: 80 m east, a quarter turn of 30 m radius to the left, and 60 m north."""
    shapes = [
        (0, 0, 0, 0, 80, "<line/>"),
        (80, 80, 0, 0, 15 * math.pi, f'<arc curvature="{1 / 30}"/>'),
        (80 + 15 * math.pi, 110, 30, math.pi / 2, 60, "<line/>"),
    ]
    plan = "".join(
        f'<geometry s="{s}" x="{x}" y="{y}" hdg="{heading}" length="{length}">{shape}</geometry>'
        for s, x, y, heading, length, shape in shapes
    )
    return f"""<OpenDRIVE><header revMajor="1" revMinor="4"/>
      <road id="1" junction="-1" length="{140 + 15 * math.pi}"><planView>{plan}</planView>
        <lanes><laneOffset s="0" a="1.75" b="0" c="0" d="0"/><laneSection s="0">
          <center><lane id="0" type="none"/></center>
          <right><lane id="-1" type="driving">
            <width sOffset="0" a="3.5" b="0" c="0" d="0"/></lane></right>
        </laneSection></lanes></road></OpenDRIVE>"""
