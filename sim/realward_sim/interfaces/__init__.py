"""What learners, tasks and twins agree on. Importing this loads no engine."""

from realward_sim.interfaces import candidates, marks
from realward_sim.interfaces.env import Env, EnvSpec, Mirror, StateTree, Step, Tensors
from realward_sim.interfaces.input_paths import InputPath
from realward_sim.interfaces.results import Animation, Evaluation, Plot, Series
from realward_sim.interfaces.settings import Command, Component, IdleKeys, Range, Settings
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
    "Animation",
    "Answers",
    "Command",
    "Component",
    "Controller",
    "Env",
    "EnvSpec",
    "Evaluation",
    "IdleKeys",
    "InputPath",
    "Mirror",
    "Plot",
    "Range",
    "Series",
    "Settings",
    "SimSettings",
    "StateTree",
    "Step",
    "Task",
    "TaskSettings",
    "Teacher",
    "Tensors",
    "Twin",
    "TwinSettings",
    "WiredTwin",
    "candidates",
    "marks",
    "offer_folder",
    "scoring_env",
]
