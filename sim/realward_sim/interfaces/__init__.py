"""What learners, tasks and twins agree on. Importing this loads no engine."""

from realward_sim.interfaces import candidates, marks
from realward_sim.interfaces.clips import Clip, SceneLog, typical_and_worst
from realward_sim.interfaces.env import Env, EnvSpec, Mirror, StateTree, Step, Tape, Tensors
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.mujoco_scene import mujoco_scene
from realward_sim.interfaces.results import Evaluation, Plot, Series
from realward_sim.interfaces.scene import Floor, Frame, Marker, Scene, View, scene_of, snapshot_of
from realward_sim.interfaces.settings import Command, Component, IdleKeys, Range, Settings
from realward_sim.interfaces.shapes import Shape
from realward_sim.interfaces.task import (
    Controller,
    SimSettings,
    Task,
    TaskSettings,
    offer_folder,
    scoring_env,
)
from realward_sim.interfaces.teacher import Answers, Teacher
from realward_sim.interfaces.twin import Twin, TwinSettings, WiredTwin

__all__ = [
    "Answers",
    "Clip",
    "Command",
    "Component",
    "Controller",
    "Env",
    "EnvSpec",
    "Evaluation",
    "Floor",
    "Frame",
    "IdleKeys",
    "InputPath",
    "Marker",
    "Mirror",
    "Plot",
    "Range",
    "Scene",
    "SceneLog",
    "Series",
    "Settings",
    "Shape",
    "SimSettings",
    "StateTree",
    "Step",
    "Tape",
    "Task",
    "TaskSettings",
    "Teacher",
    "Tensors",
    "Twin",
    "TwinSettings",
    "View",
    "WiredTwin",
    "candidates",
    "marks",
    "mujoco_scene",
    "offer_folder",
    "scene_of",
    "scoring_env",
    "snapshot_of",
    "typical_and_worst",
]
