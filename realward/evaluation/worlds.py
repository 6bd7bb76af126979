"""An experiment's task alone, without its learner: to score a controller on, or to step by hand."""

from numbers import Integral
from typing import Any

from pydantic import SerializeAsAny

from realward import registry
from realward.evaluation.checked_env import CheckedEnv
from realward.experiment import composition, idle_keys
from realward.experiment.implied import with_implied
from realward.experiment.keys import Keys
from realward.experiment.settings import Seed, seed_for, typed, use_machine
from realward.identification.fit_file import Fit
from realward_hardware.errors import InputError, suggest
from realward_sim.interfaces import Component, Env, Settings, SimSettings, TaskSettings, scoring_env

MOST_WORLDS = 1_048_576
TASK_KEYS = ("experiment", "task", "task.*", "robot", "robot.*", "sim", "sim.*")
"""The keys that choose and adjust the worlds."""


class WorldSettings(Settings):
    """The keys of an experiment that decide what its worlds are, and where they run."""

    seed: Seed
    device: str
    task: SerializeAsAny[TaskSettings]
    robot: SerializeAsAny[Component]
    sim: SerializeAsAny[SimSettings]


def experiment_config(keys: Keys) -> dict[str, Any]:
    """The part of `train`'s config that scoring needs, with the experiment's plugins loaded."""
    needed = [*WorldSettings.model_fields, "name", "eval_episodes", "plugins"]
    values = composition.compose("train", with_implied(keys), only=needed)
    if isinstance(values["plugins"], list):
        registry.load_plugins(values["plugins"])
    if fit := keys.text("fit"):
        Fit.read(fit).require_robot(values["robot"])
    return values


def make_env(keys: Keys, num_envs: int) -> Env:
    """The worlds of the experiment that `keys` name. Their episodes run to their full length."""
    known = [*WorldSettings.model_fields, "fit", "plugins"]
    if others := keys.without(*TASK_KEYS, *known).names:
        raise InputError(f"make_env takes no key {others[0]!r}. {suggest(others[0], known)}")
    is_count = isinstance(num_envs, Integral) and not isinstance(num_envs, bool)
    if not (is_count and 1 <= num_envs <= MOST_WORLDS):
        raise InputError(f"num_envs={num_envs!r} is not a whole number from 1 to {MOST_WORLDS:,}.")
    values = experiment_config(keys)
    settings = typed(WorldSettings, {key: values[key] for key in WorldSettings.model_fields})
    idle_keys.refuse_idle("train", keys, settings)
    task = settings.task.build(settings.robot, settings.sim, use_machine(settings.device, None))
    return CheckedEnv(scoring_env(task, int(num_envs), seed_for("worlds", settings.seed)))
