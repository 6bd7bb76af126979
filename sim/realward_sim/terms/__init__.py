"""Tasks as tables of named terms: rewards, terminations, events, commands, curricula and sensors.

A term is a torch function of a family's `State`. A decorator offers it to configs by its name.
"""

from realward_sim.terms import shared
from realward_sim.terms.env import Advanced, TermEnv
from realward_sim.terms.registry import (
    command,
    curriculum,
    event,
    fused,
    reward,
    sensor,
    termination,
)
from realward_sim.terms.simulation import Simulation, SimulationSettings
from realward_sim.terms.state import State
from realward_sim.terms.stored import left_out_warnings, mark_missing, require_channel_terms
from realward_sim.terms.tables import Table, TermTables

__all__ = [
    "Advanced",
    "Simulation",
    "SimulationSettings",
    "State",
    "Table",
    "TermEnv",
    "TermTables",
    "command",
    "curriculum",
    "event",
    "fused",
    "left_out_warnings",
    "mark_missing",
    "require_channel_terms",
    "reward",
    "sensor",
    "shared",
    "termination",
]
