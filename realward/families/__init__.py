"""What the core knows of a robot family: one record, which each folder here gives as `FAMILY`.

Importing a record loads no engine, because it may name its code as "module:name".
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Ref = str | Callable[..., Any]
"""A class or a function, or its "module:name", which `registry.resolve` imports on first use."""


@dataclass(frozen=True)
class RealRobot:
    """A robot that has a driver, so that `twin` and `rehearse ros=true` can stand in for it."""

    launch_file: str | Path
    """A path, or the name of one of Realward's own launch files."""
    wiring: Ref = "realward.rehearsal.ros.wiring:PlainWiring"
    """A `Wiring`, which puts the twin behind the protocol that the driver speaks."""
    scenario: Ref = "realward.rehearsal.ros.scenario:PlainScenario"
    """A `Scenario`: what it does through ROS 2, its faults, and the safe action after each."""
    chirp: Ref | None = None
    """A `ChirpRig`, for `mission=chirp`."""


@dataclass(frozen=True)
class Scripted:
    """A rule-based policy, which `eval policy=NAME` scores as a baseline."""

    experiment: str
    """The experiment whose task and robot it is given by default."""
    controller: Ref
    """Takes the robot's settings, and gives a `Controller` without memory."""


@dataclass(frozen=True)
class Verb:
    """A command of the family's own. Its keys are those of the config file `VERB.yaml`."""

    module: str
    summary: str


@dataclass(frozen=True)
class Family:
    """Everything that differs between robot families. Only the name is needed.

    The name is that of `Robot.family`, and the `kind` of the family's robot configs. A rehearsal's
    twins are the configs `twin/NAME/*.yaml`. Its mission is `mission/NAME.yaml`, or else the
    generic `mission/regulate.yaml`.
    """

    name: str
    kinds: Mapping[str, Mapping[str, Ref]] = field(default_factory=dict)
    """By config group and `kind`, the settings classes of its tasks, robots, twins and missions."""
    robots: Mapping[str, RealRobot] = field(default_factory=dict)
    """By `Robot.name`, those that have a driver."""
    experiment: str | None = None
    """What `train fit=DIR` runs, unless `experiment=` says."""
    experiment_for: Mapping[str, str] = field(default_factory=dict)
    """The experiment that a choice such as "task=NAME" implies, unless `experiment=` says."""
    taught_tasks: tuple[str, ...] = ()
    """The kinds of task on which a guided learner can ask a `teacher=`."""
    fit_model: Ref | None = None
    """The `Model` that `identify` fits to a log."""
    log_formats: str | None = None
    """The "module:name" of its `LogFormats`: signals and kinds of log that only it has."""
    scripted: Mapping[str, Scripted] = field(default_factory=dict)
    """Its rule-based policies, by name."""
    verbs: Mapping[str, Verb] = field(default_factory=dict)
    """Its own commands, by name."""
    gym_ids: Mapping[str, str] = field(default_factory=dict)
    """The experiment behind each Gymnasium id."""
    checks: Mapping[str, Ref] = field(default_factory=dict)
    """By heading, functions for `doctor`: each describes a part, or raises `UnavailableError`."""
    path_keys: tuple[str, ...] = ()
    """Config keys whose values are paths, and are taken as typed."""
    text_keys: tuple[str, ...] = ()
    """Config keys whose values are free text, and are taken as typed."""
    key_aliases: Mapping[str, str] = field(default_factory=dict)
    """For `rehearse`, which has no task: the key that stands for each of training's."""
    on_demand: tuple[str, ...] = ()
    """Prefixes of the inputs that may arrive more slowly than the policy runs, such as a goal."""
    terminates_on_success: bool = False
    """Whether a terminated episode of its tasks is a success, rather than a fall or a crash."""
    firmware: Ref | None = None
    """An `export.Firmware`, which adds to a bundle the program that runs the policy on board."""
    prepare_run: Ref | None = None
    """Takes a new run's `Experiment`, and gives the one to train and store."""
    wrap_controller: Ref | None = None
    """Takes a trained policy's `Controller` and `Manifest`, and gives the controller to score."""
    watch: Ref | None = None
    """A `Watch`, which runs its supervisor in the viewer. By default, a `SimpleDriver`'s is run."""
    migrate_fit: Ref | None = None
    """Brings the `training` and `twin` keys of an older `fit.yaml` up to date, in place."""
