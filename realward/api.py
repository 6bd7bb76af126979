"""The verbs as Python functions. They run the same workflows as the command, with the same keys.

A key's value is a Python value, and `task={"x": 1}` means `task.x=1`. Bad input raises
`realward_hardware.errors.InputError`. Each function imports what it needs when it is called.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from realward.workflows import isolation

if TYPE_CHECKING:
    from realward.artifacts.results import Result
    from realward.evaluation.loaded_policy import LoadedPolicy
    from realward.experiment.keys import Keys
    from realward_sim.interfaces import Controller, Env

Location = str | os.PathLike[str]
"""A path; for a policy, also a pretrained name, an earlier result or a loaded policy."""


def train(
    experiment: str | None = None, *, config_dir: Location | None = None, **keys: Any
) -> Result:
    """Train a policy, or go on with the run `resume`. The result is that of its final evaluation.

    `config_dir` is a folder with more config groups, such as `experiment/mine.yaml`.
    """
    chosen = {} if experiment is None else {"experiment": experiment}
    return _run("train", _keys(chosen | keys, config_dir))


def evaluate(
    policy: Location | Controller, *, config_dir: Location | None = None, **keys: Any
) -> Result:
    """Score a policy in closed loop, on the task that it trained on or that of `experiment`.

    It may also be any object with the methods `start`, `forget` and `act`; that needs `experiment`.
    """
    with isolation.workflow("realward.workflows.evaluate") as workflow:
        from realward.evaluation.loaded_policy import LoadedPolicy

        if policy is not None and (
            isinstance(policy, LoadedPolicy) or not isinstance(policy, str | os.PathLike)
        ):
            job = workflow.parse(_keys(keys, config_dir), policy)
        else:
            job = workflow.parse(_keys({"policy": policy, **keys}, config_dir))
        result: Result = workflow.run(job)
        return result


def export(policy: Location, **keys: Any) -> Result:
    """Write a bundle into the result's folder, if each format agrees with the trained policy."""
    return _run("export", _keys({"policy": policy, **keys}))


def rehearse(policy: Location, **keys: Any) -> Result:
    """Run a bundle through the robot runtime against a twin. A run is exported first.

    A rehearsal that fails raises nothing: its result has `passed` false, and gives the `reasons`.
    """
    return _run("rehearse", _keys({"policy": policy, **keys}))


def load(policy: Location, **keys: Any) -> LoadedPolicy:
    """Open a pretrained name, a run, a checkpoint or a bundle as a batched controller.

    The keys are `device`, `sequence_length`, `plugins` and `moved`, as for `evaluate`.
    """
    with isolation.workflow("realward.evaluation.loaded_policy") as module:
        loaded: LoadedPolicy = module.load(_keys({"policy": policy, **keys}))
        return loaded


def make_env(
    experiment: str, num_envs: int, *, config_dir: Location | None = None, **keys: Any
) -> Env:
    """Make `num_envs` worlds of an experiment's task, which give a loaded policy its channels.

    The keys are `seed`, `device`, `fit`, `plugins`, and those of `task`, `robot` and `sim`.
    """
    with isolation.workflow("realward.evaluation.worlds") as module:
        env: Env = module.make_env(_keys({"experiment": experiment, **keys}, config_dir), num_envs)
        return env


def _keys(values: dict[str, Any], config_dir: Location | None = None) -> Keys:
    from realward.experiment.keys import Keys

    return Keys.of(values, None if config_dir is None else os.fspath(config_dir))


def _run(verb: str, keys: Keys) -> Result:
    with isolation.workflow(f"realward.workflows.{verb}") as workflow:
        result: Result = workflow.run(workflow.parse(keys))
        return result
