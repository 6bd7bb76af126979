"""The typed form of `train`'s keys: a new run's job, or a stored run to go on with."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from pydantic import BeforeValidator
from typing_extensions import override

from realward import registry
from realward.artifacts import sources
from realward.experiment import composition, idle_keys
from realward.experiment.keys import Key, Keys
from realward.experiment.settings import Experiment, typed
from realward.identification.fit_file import Fit
from realward.training import resuming
from realward.training.wandb_log import WandbSettings
from realward_hardware.errors import InputError
from realward_policies.policy import Policy
from realward_sim.interfaces import Command, IdleKeys, Settings, StateTree


class Launch(Settings):
    """The keys of `train` that are about this launch, and are not stored with the experiment."""

    out: str | None
    resume: str | None
    plugins: list[str]
    dataset: str | None  # stored as algo.dataset, by the algorithms that read one
    wandb: Annotated[WandbSettings, BeforeValidator(lambda keys: keys or {})]  # null: off
    fit: str | None  # its values are stored, and not its path
    moved: str | None
    cuda_graph: bool

    @override
    def idle_keys(self, command: Command) -> IdleKeys:
        if not self.resume:
            yield ["moved"], "it says where the input of a resumed run is now"
        if self.cuda_graph and command.value("device") == "cpu":
            yield ["cuda_graph"], "it needs device=cuda"


@dataclass(frozen=True)
class Job:
    """One run to train. `moved` says where the inputs of a resumed run may be now.

    `given` names the keys that the user typed.
    """

    experiment: Experiment
    launch: Launch
    moved: tuple[str, ...] = ()
    given: tuple[str, ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Job":
        """Check a composed config of `train`."""
        rest = dict(values)
        launch = typed(Launch, {key: rest.pop(key, None) for key in Launch.model_fields})
        registry.load_plugins(launch.plugins)
        if launch.fit:
            Fit.read(launch.fit).require_robot(rest["robot"])
        experiment = typed(Experiment, rest)
        if launch.dataset and launch.dataset != getattr(experiment.algo, "dataset", None):
            raise InputError(
                f"This run cannot take dataset={launch.dataset}. Only a new run of "
                "experiment=vla_sft reads one."
            )
        return cls(experiment, launch)

    def idle(self, keys: Keys) -> dict[str, str]:
        """For each typed key that cannot act on this run, the reason."""
        return idle_keys.found("train", keys, self.experiment, self.launch)

    def typed_as(self, keys: Keys) -> "Job":
        """The same job, knowing which of its keys the user typed."""
        return dataclasses.replace(self, given=tuple(idle_keys.typed_names(keys)))

    def refuse_idle_for(self, policy: Policy) -> None:
        """Raises InputError for a typed key that the policy, now that it is built, ignores."""
        idle = self.experiment.algo.idle_keys_for(policy, self.experiment.init is not None)
        reasons = {f"algo.{key}": reason for keys, reason in idle for key in keys}
        idle_keys.refuse_found({key: reasons[key] for key in self.given if key in reasons})


@dataclass(frozen=True)
class Resumption:
    """A run or checkpoint to go on from.

    Its keys are checked later, by `job_for`: only the first worker reads the stored config, and
    only once it holds the folder.
    """

    path: Path
    out: str | None
    keys: Keys

    def job_for(self, state: StateTree) -> Job:
        """The stored run with the user's keys applied. Those may change only what is harmless."""
        before = sources.stored_experiment(state["experiment"], self.path, to_resume=True)
        # The stored experiment stands in for the one of its name, whose file may have changed.
        keys = self.keys.where(lambda key: (key.name, key.text) != ("experiment", before.name))
        keys, moved = resuming.split_off_places(keys, state.get("inputs", {}))
        keys = keys.with_defaults({"experiment": composition.STORED})
        job = Job.of(composition.compose("train", keys, before.to_json()))
        idle_keys.refuse_found(job.idle(self.keys))
        resuming.require_same_run(before, job.experiment)
        return dataclasses.replace(job, moved=tuple(moved))


def prepared(experiment: Experiment) -> Experiment:
    """A new run's experiment, with whatever its robot's family adds before training."""
    prepare = registry.family(experiment.robot.kind).prepare_run
    return registry.resolve(prepare)(experiment) if prepare else experiment


def with_suitable_learner(keys: Keys) -> tuple[Keys, str | None]:
    """The keys of a new run, with the learner that `algo.otherwise` names if the run needs it.

    That is where the experiment's own learner would miss a key, or a part of the task. The text
    says why, unless the keys themselves speak of the other learner. A typed `algo=` always holds.
    """
    shared = keys.where(lambda key: not key.override.is_sweep_override())
    chosen = not (keys.text("algo") or "{").startswith("{")
    if chosen or keys.text("experiment") != shared.text("experiment"):
        return keys, None
    named = {n.split(".")[1] for n in idle_keys.typed_names(keys) if n.startswith("algo.")}
    for run in _one_run_of_each_task(keys.without("algo", "algo.*")):
        values = composition.compose("train", run)
        algo = values.get("algo")
        if not (isinstance(algo, Mapping) and (other := algo.get("otherwise"))):
            return keys, None
        changed = keys.with_defaults({"algo": other})
        known = registry.settings_class("algo", algo["kind"]).model_fields
        if "head" in keys or (named | algo.keys()) - known.keys():
            return changed, None
        job = Job.of(values)
        experiment = job.experiment
        reason = experiment.algo.obstacle(experiment.task, experiment.head, experiment.device)
        if reason := reason or next((f"{k} would have no effect" for k in job.idle(keys)), None):
            learners = f"algo={other}, and not algo={algo['kind']}"
            return changed, f"This run learns with {learners}: {reason}."
    return keys, None


def _one_run_of_each_task(keys: Keys) -> Iterator[Keys]:
    """The keys themselves, or those of a sweep's runs that differ in their task or device."""

    def choices(key: Key) -> list[Key]:
        if not (keys.multirun and key.override.is_sweep_override()):
            return [key]
        with composition.plain_errors("train", keys):
            runs = BasicSweeper.split_arguments([key.override], None)[0]
        matters = key.name.partition(".")[0] in ("task", "device")
        return [Key(word) for (word,) in (runs if matters else runs[:1])]

    return (Keys(items, keys.config_dir) for items in itertools.product(*map(choices, keys)))


def experiment_from(keys: Keys) -> Experiment:
    """The experiment that a new run with these keys would train, for use outside `train`."""
    values = composition.compose("train", with_suitable_learner(keys)[0])
    return prepared(Job.of(values).experiment)
